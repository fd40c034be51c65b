"""Trains the small transformer of examples/train on all devices."""

import argparse
import functools
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from ..train.model import DIGITS, LENGTH, Sorter, State, initial_state, train_step

STRATEGIES = {
    "data": "every device has all parameters, and a part of the batch",
    "full": "the parameters and the optimiser's state are divided too",
    "tensor": "heads and hidden units are divided along the mesh's second axis",
}
BOTH_AXES = "data", "model"


def parameter_spec(strategy: str, mesh: Mesh, path: str, shape: Sequence[int]) -> P:
    if strategy == "full":
        even = [axis for axis, size in enumerate(shape) if size % mesh.size == 0]
        return P(*[None] * max(even, key=lambda axis: shape[axis]), BOTH_AXES) if even else P()
    if strategy == "tensor" and "kernel" in path:
        if "Attention" in path:
            return P("model") if "out" in path else P(None, "model")
        if shape[1] == 4 * shape[0]:
            return P(None, "model")
        if shape[0] == 4 * shape[1]:
            return P("model")
    return P()


def train(
    model: Sorter, mesh: Mesh, strategy: str, steps: int, batch: int = 64
) -> Iterator[tuple[float, State]]:
    """Yields the loss and the state after each step."""

    def sharding_of(path: jax.tree_util.KeyPath, x: jax.ShapeDtypeStruct) -> NamedSharding:
        spec = parameter_spec(strategy, mesh, jax.tree_util.keystr(path), x.shape)
        return NamedSharding(mesh, spec)

    def create() -> State:
        return initial_state(model, jax.random.key(0))

    of_state = jax.tree.map_with_path(sharding_of, jax.eval_shape(create))
    of_batch = NamedSharding(mesh, P("data" if strategy == "tensor" else BOTH_AXES))
    step = jax.jit(
        functools.partial(train_step, model),
        out_shardings=(of_state, NamedSharding(mesh, P())),
        donate_argnames="state",
    )
    state, rng = jax.jit(create, out_shardings=of_state)(), np.random.default_rng(0)
    for _ in range(steps):
        digits = rng.integers(DIGITS, size=(batch, LENGTH), dtype=np.int32)
        divided = jax.make_array_from_callback(digits.shape, of_batch, digits.__getitem__)
        state, loss = step(state, divided)
        yield loss.item(), state


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.machines.train", description=__doc__)
    explained = "; ".join(f"{name}: {text}" for name, text in STRATEGIES.items())
    parser.add_argument("--strategy", choices=STRATEGIES, default="data", help=explained)
    parser.add_argument("--model-axis", type=int, help="default: all devices for tensor, else 1")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--width", type=int, choices=[16, 32, 64, 128, 256], default=64)
    parser.add_argument("--layers", type=int, default=2)
    options = parser.parse_args(argv)

    count = jax.device_count()
    columns = options.model_axis or (count if options.strategy == "tensor" else 1)
    if columns < 1 or count % columns:
        parser.error(f"--model-axis must divide the number of devices, which is {count}")
    mesh = Mesh(np.reshape(jax.devices(), (-1, columns)), BOTH_AXES)
    model = Sorter(options.width, options.layers)
    for number, (loss, _) in enumerate(train(model, mesh, options.strategy, options.steps), 1):
        if jax.process_index() == 0 and (number % 10 == 0 or number in (1, options.steps)):
            print(f"step {number}: loss {loss:.4f}", flush=True)


if __name__ == "__main__":
    main()
