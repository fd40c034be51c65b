"""What the PJRT plugin costs: `python -m benchmarks.plugin [first|repeated|memory|examples ...]`.

Contenders take turns within one process, and each figure is the best of its rounds.
"""

import argparse
import functools
import gc
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ["JAX_PLATFORMS"] = "mlx"
os.environ["MPS_OPT_PLACEMENT"] = "mlx"
os.environ.setdefault("MPS_OPT_DISK_CACHE_BYTES", "0")

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
from examples import backends, decoding
from examples.gpt2 import model as gpt2
from examples.smollm2 import model as smollm2
from examples.train import model as sorter

import mps_opt
import mps_opt.runtime
from mps_opt_plugin import backend as plugin
from mps_opt_plugin.program import Program

# Each op on a square matrix, in JAX and in MLX.
OPS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "x + x": (lambda x: x + x, lambda x: x + x),
    "x * 2": (lambda x: x * 2, lambda x: x * 2),
    "exp": (jnp.exp, mx.exp),
    "x @ x": (lambda x: x @ x, lambda x: x @ x),
    "sum": (lambda x: x.sum(0), lambda x: x.sum(0)),
    "astype": (lambda x: x.astype(jnp.bfloat16), lambda x: x.astype(mx.bfloat16)),
    "concatenate": (lambda x: jnp.concatenate([x, x]), lambda x: mx.concatenate([x, x])),
    "cumsum": (lambda x: jnp.cumsum(x, 0), lambda x: mx.cumsum(x, 0)),
    "argmax": (lambda x: x.argmax(0), lambda x: x.argmax(0)),
    "sort": (jnp.sort, mx.sort),
    "transpose": (lambda x: x.T, lambda x: mx.contiguous(x.T)),
    "reshape": (lambda x: x.reshape(-1), lambda x: x.reshape(-1)),
    "x[1:3]": (lambda x: x[1:3], lambda x: x[1:3]),
}


clock = time.perf_counter


def best_times(*contenders: Callable[[], Any], rounds: int) -> list[float]:
    """Seconds for one call of each contender."""
    best = [float("inf")] * len(contenders)
    for _ in range(rounds):
        for index, contender in enumerate(contenders):
            started = clock()
            contender()
            best[index] = min(best[index], clock() - started)
    return best


def print_row(name: str, ours: float, theirs: float, *others: float) -> None:
    extra = "".join(f"{other:10.1f}" for other in others)
    print(f"  {name:14}{ours:10.1f}{theirs:10.1f}{ours / theirs:8.2f}{extra}", flush=True)


def first() -> None:
    print("An op at a new shape, in ms: mlx, JAX's CPU backend, ratio")

    def at_a_new_shape(op: Callable[[Any], Any], arrays: list[jax.Array]) -> None:
        op(arrays.pop()).block_until_ready()

    for name, (op, _) in OPS.items():
        contenders = []
        for platform in ("mlx", "cpu"):
            # JAX would let the second platform reuse the tracing of equal shapes.
            sizes = range(8 + (platform == "cpu"), 32, 2)
            device = jax.devices(platform)[0]
            arrays = [jax.device_put(np.ones((n, n), np.float32), device) for n in sizes]
            contenders.append(functools.partial(at_a_new_shape, op, arrays))
        print_row(name, *(1e3 * seconds for seconds in best_times(*contenders, rounds=12)))


def in_jax_alone(op: Callable[[Any], Any]) -> Callable[[], None]:
    """`op` on the platform with every call into MLX taken out, which leaves JAX's dispatch."""

    def compile_nothing(module: bytes) -> Program:
        program = Program(module)
        program.run = lambda *_: [None] * len(program.outputs)  # type: ignore[assignment,list-item]
        return program

    idle: dict[str, Any] = dict.fromkeys(
        ("from_host", "start", "wait", "wait_alone", "wait_briefly"), id
    )
    idle["compile"] = compile_nothing
    working = {name: getattr(plugin, name) for name in idle}
    # A shape of its own keeps these programs apart from the real ones.
    x = jax.device_put(np.ones((33, 33), np.float32))

    def run() -> None:
        vars(plugin).update(idle)
        op(x).block_until_ready()
        vars(plugin).update(working)

    return run


def repeated() -> None:
    print(
        "A repeated op on 32 x 32 floats, in µs: "
        "mlx, MLX alone, ratio, JAX's CPU backend, JAX alone"
    )
    host = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
    ours, theirs = jax.device_put(host), mx.array(host)
    on_cpu = jax.device_put(host, jax.devices("cpu")[0])

    def measure(in_jax: Callable[[Any], Any], in_mlx: Callable[[Any], Any]) -> list[float]:
        return best_times(
            lambda: in_jax(ours).block_until_ready(),
            lambda: mx.eval(in_mlx(theirs)),
            lambda: in_jax(on_cpu).block_until_ready(),
            in_jax_alone(in_jax),
            rounds=1000,
        )

    for name, ops in OPS.items():
        print_row(name, *(1e6 * seconds for seconds in measure(*ops)))


def trainer(backend: backends.Backend, **size: int) -> Callable[[], float]:
    """A function that takes one training step and returns its loss."""
    model = sorter.Sorter(**size)
    digits = backend.place(np.random.default_rng(0).integers(0, 10, (32, sorter.LENGTH), np.int32))
    initial = jax.jit(sorter.initial_state, static_argnums=0)(model, jax.random.key(0))
    state = backend.place(jax.device_get(initial))
    step = backend.jit(functools.partial(sorter.train_step, model), donate_argnums=0)

    def advance() -> float:
        nonlocal state
        state, loss = step(state, digits)
        return loss.item()

    return advance


def peak_resident_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def memory() -> None:
    print("Growth after a warm-up, in MB: MLX's arrays, the process's peak")
    x = jnp.zeros(256)

    def eager_op() -> None:
        nonlocal x
        x = x + 1

    def use_after(step: Callable[[], Any], count: int) -> np.ndarray:
        for _ in range(count):
            step()
        mx.synchronize()
        gc.collect()
        return np.array([x.device.memory_stats()["bytes_in_use"] / 1e6, peak_resident_megabytes()])

    def report(name: str, step: Callable[[], Any], count: int) -> None:
        before = use_after(step, count // 4)
        arrays, process = use_after(step, count) - before
        print(f"  {f'{count:,} {name}':24}{arrays:8.2f}{process:8.2f}", flush=True)

    report("eager ops", eager_op, 100_000)
    report("training steps", trainer(backends.backend_named("jax"), width=16, layers=1), 1000)


def generator(model: Any, backend: backends.Backend) -> Callable[[], int]:
    """A function that decodes the next token, at the model's real size with random weights."""
    config = model.Config()
    params = jax.tree.map(lambda weight: weight / 16, model.random_params(config))
    decoder = decoding.Decoder(model, config, params, backend)
    return decoder.generate(range(1, 17), 48).__next__


def examples() -> None:
    print("A step of each example, in ms: jax.jit on mlx, mps_opt.jit on MLX arrays, ratio")
    # Otherwise one contender could turn hot, and be compiled, before the other.
    os.environ.setdefault("MPS_OPT_COMPILE_KERNELS", "always")
    workloads = {
        "GPT-2": (functools.partial(generator, gpt2), 30),
        "SmolLM2": (functools.partial(generator, smollm2), 30),
        "training": (trainer, 30),
    }
    for name, (make, rounds) in workloads.items():
        ours, theirs = (make(backends.backend_named(backend)) for backend in ("jax", "mlx"))
        for _ in range(5):
            np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
        print_row(name, *(1e3 * seconds for seconds in best_times(ours, theirs, rounds=rounds)))


def main() -> None:
    sections = {section.__name__: section for section in (first, repeated, memory, examples)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(sections))
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    options = parser.parse_args()
    chosen = options.sections or list(sections)
    if options.cpu_time:
        global clock
        clock = time.process_time
    if unknown := set(chosen) - set(sections):
        parser.error(f"there is no section {', '.join(unknown)}")
    print(
        f"mps-opt {mps_opt.__version__}, jax {jax.__version__}, {mx.device_info()['device_name']}"
    )
    for name in chosen:
        sections[name]()


if __name__ == "__main__":
    main()
