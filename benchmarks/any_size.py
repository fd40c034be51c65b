"""Exports each inference model once with symbolic sizes, and checks it against JAX at 20 sizes.

python -m benchmarks.any_size [--sizes 20] [--target metal] [MODEL ...]
"""

import argparse
import functools
import re
import runpy
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from examples.gpt2 import model as gpt2
from examples.smollm2 import model as smollm2

import mps_opt

from .workload import random_variables
from .workloads import experts, resnet, transformer

Sizes = dict[str, Any]


class Model(NamedTuple):
    function: Callable[..., Any]
    # The types of the arguments, for sizes that are numbers or symbols.
    types: Callable[..., tuple[Any, ...]]
    # The largest value that is tried for each symbol.
    largest: dict[str, int]
    constraints: tuple[str, ...] = ()


def _floats(*shape: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def _integers(*shape: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)


def _prefill(example: ModuleType) -> Model:
    config = example.TINY
    read = functools.partial(example.prefill, config, jax.device_put(example.random_params(config)))
    return Model(
        lambda tokens: read(tokens, config.positions),
        lambda b, t: (_integers(b, t),),
        {"b": 4, "t": config.positions},
        (f"t <= {config.positions}",),
    )


def _decode(example: ModuleType) -> Model:
    config = example.TINY
    heads, size = getattr(config, "kv_heads", config.heads), config.width // config.heads

    def types(b: Any, capacity: Any) -> tuple[Any, ...]:
        cache = [(_floats(b, heads, capacity, size),) * 2] * config.layers
        return _integers(b, 1), cache, _integers()

    step = functools.partial(example.decode, config, jax.device_put(example.random_params(config)))
    return Model(step, types, {"b": 4, "capacity": 70})


def _encoder() -> Model:
    model = transformer.Encoder(32, 16, 2, 2, 4)
    variables = random_variables(model, np.ones((1, 4), np.int32))["params"]

    def encode(tokens: jax.Array, positions: jax.Array) -> Any:
        return model.apply({"params": variables | {"positions": positions}}, tokens)

    return Model(encode, lambda b, t: (_integers(b, t), _floats(t, 16)), {"b": 4, "t": 70})


def _closed(model: Any, *example: int) -> Callable[..., Any]:
    return functools.partial(model.apply, random_variables(model, np.ones(example, np.float32)))


def _lstm() -> Model:
    import flax.linen as flax

    model = _closed(flax.RNN(flax.OptimizedLSTMCell(4)), 1, 2, 4)
    return Model(model, lambda b, t: (_floats(b, t, 4),), {"b": 4, "t": 70})


MODELS: dict[str, Callable[[], Model]] = {
    "smollm2-prefill": functools.partial(_prefill, smollm2),
    "smollm2-decode": functools.partial(_decode, smollm2),
    "gpt2-prefill": functools.partial(_prefill, gpt2),
    "gpt2-decode": functools.partial(_decode, gpt2),
    "encoder": _encoder,
    "resnet": lambda: Model(
        _closed(resnet.ResNet(((4, 1), (8, 2), (8, 2))), 1, 16, 16, 3),
        lambda b, h, w: (_floats(b, h, w, 3),),
        {"b": 3, "h": 40, "w": 40},
    ),
    "lstm": _lstm,
    "experts": lambda: Model(
        _closed(experts.Experts(4, 8), 6, 8), lambda n: (_floats(n, 8),), {"n": 70}
    ),
}


def _fusions(model: Model, sizes: Sizes) -> Counter[str]:
    fused = mps_opt.jit(model.function, placement="mlx").lower(*model.types(**sizes)).fused
    return Counter(name for name in re.findall(r'"mps\.(\w+)"\(', fused) if name != "size")


def _drawn(model: Model, count: int, rng: np.random.Generator) -> list[Sizes]:
    """All ones first, then all twos, where sizes coincide, and then any."""
    drawn = [
        {name: int(rng.integers(1, most + 1)) for name, most in model.largest.items()}
        for _ in range(count)
    ]
    return [*(dict.fromkeys(model.largest, n) for n in (1, 2)), *drawn][:count]


def check(model: Model, count: int, target: str) -> tuple[float, Counter[str], str]:
    """The largest relative error, the fusions that only a fixed size has, and the source."""
    symbols = jax.export.symbolic_shape(", ".join(model.largest), constraints=model.constraints)
    symbolic, rng = dict(zip(model.largest, symbols, strict=True)), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as parent:
        folder = mps_opt.export(
            model.function, *model.types(**symbolic), path=Path(parent) / "port", target=target
        )
        main, source = (
            runpy.run_path(str(folder / "model.py"))["main"],
            (folder / "model.py").read_text(),
        )

    def draw(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        is_index = leaf.dtype == np.int32
        return np.asarray(
            rng.integers(0, 16, leaf.shape) if is_index else rng.standard_normal(leaf.shape),
            leaf.dtype,
        )

    worst = 0.0
    for sizes in _drawn(model, count, rng):
        arguments = jax.tree.map(draw, model.types(**sizes))
        wanted = jax.tree.leaves(jax.jit(model.function)(*arguments))
        for got, want in zip(
            main(*jax.tree.leaves(mps_opt.to_mlx(arguments))), wanted, strict=True
        ):
            error = np.abs(np.array(got) - want).max() / max(np.abs(want).max(), 1e-9)
            worst = max(
                worst, float(error) if got.shape == want.shape and error == error else np.inf
            )
    fixed = {name: most - 1 for name, most in model.largest.items()}
    return worst, _fusions(model, fixed) - _fusions(model, symbolic), source


def main() -> int:
    import mlx.core as mx

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--sizes", type=int, default=20)
    parser.add_argument("--target", default="metal")
    options, passed = parser.parse_args(), True
    if mx.default_device() == mx.cpu:
        mx.disable_compile()  # Each kernel would take the C++ compiler a second.
    for name in options.models:
        error, lost, source = check(MODELS[name](), options.sizes, options.target)
        passed &= error < 1e-4 and not lost
        lines = len(source.splitlines())
        print(
            f"{name:16} error {error:.1e}, {lines} lines, fusions lost: {dict(lost) or 'none'}",
            flush=True,
        )
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
