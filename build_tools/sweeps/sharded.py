"""Shards small programs at random, and compares them with XLA on one device.

The processes are threads, so this checks the partitioning and the lowering, not the transport.
"""

import argparse
import contextlib
import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

Argument = tuple[np.ndarray, P]

MESHES = [(2, 2), (2, 3), (4, 1), (3, 2), (1, 2)]
XY = "x", "y"


def _floats(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed + sum(shape)).standard_normal(shape, np.float32)


def _indices(limit: int, *shape: int) -> np.ndarray:
    """Some are out of range."""
    return np.random.default_rng(1).integers(-2, limit + 2, shape, np.int32)


def _gradient(function: Callable[..., jax.Array]) -> Callable[..., Any]:
    def gradient(*arrays: jax.Array) -> Any:
        floats = [k for k, x in enumerate(arrays) if x.dtype == np.float32]
        return jax.value_and_grad(lambda *xs: (function(*xs) ** 2).sum(), floats)(*arrays)

    return gradient


def _convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    layout, groups = ("NHWC", "HWIO", "NHWC"), x.shape[3] // kernel.shape[2]
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layout, groups)


def _pool(x: jax.Array) -> jax.Array:
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def _updates(x: jax.Array, rows: jax.Array, new: jax.Array) -> Any:
    at = x.at[rows]
    return at.set(new), at.add(new), at.max(new), at.mul(new), x.at[:, 1].set(0)


def _dynamic(x: jax.Array, k: jax.Array) -> Any:
    blocks: list[Any] = [((k, k), (4, 4)), ((0, k), (8, 2)), ((k, k), (8, 12))]
    cut = [lax.dynamic_slice(x, start, shape) for start, shape in blocks]
    return cut, [lax.dynamic_update_slice(x, 2 * part, (k - 1, k + 2)) for part in cut]


def _random(x: jax.Array) -> jax.Array:
    keys = jax.random.key(1), jax.random.key(2, impl="rbg")
    return x + jax.random.normal(keys[0], x.shape) + jax.random.uniform(keys[1], x.shape)


def _reducers(x: jax.Array) -> Any:
    whole = (x * 9).astype(np.int32)
    plain = x.sum(), x.max(0), x.min(1), x.prod(0), (x > -2).all(1), (x > 1).any(0), x.var(0)
    return plain, lax.reduce(x, 1.0, lax.max, [0]), lax.reduce(whole, 0, lax.bitwise_xor, [0, 1])


def _layers(x: jax.Array, weights: jax.Array) -> jax.Array:
    return lax.scan(lambda x, w: (jnp.tanh(x @ w / 3), None), x, weights)[0]


_X, _ROWS = (_floats(8, 12), P(*XY)), (_floats(8, 12, seed=1), P(XY))
_COLUMNS, _IMAGE = (_floats(8, 12, seed=2), P(None, XY)), (_floats(4, 6, 8, 4), P(*XY))
_HEADS = [(_floats(2, 4, 4, 6, seed=seed), P("x", None, "y")) for seed in range(3)]

# A function, and its arguments with the sharding that the tests give them on a 2 x 2 mesh.
PROGRAMS: dict[str, tuple[Any, ...]] = {
    "activations": (lambda x: (jax.nn.gelu(x, False), jnp.arcsinh(x), lax.top_k(x, 3)), _X),
    "argmax": (lambda x: (x.argmax(0), x.argmin(1), x.argmax()), _X),
    "attention": (_gradient(jax.nn.dot_product_attention), *_HEADS),
    "bits": (lambda x: (lax.bitcast_convert_type(x, np.uint8), lax.optimization_barrier(x)), _X),
    "branch": (lambda x, y: lax.cond(x.sum() > 0, lambda: x @ y.T, lambda: y @ x.T), _X, _COLUMNS),
    "concatenate": (lambda x, y: (jnp.vstack([x, y]), jnp.stack([x, y], 1)), _X, _ROWS),
    "convolution": (_gradient(_convolve), _IMAGE, (_floats(3, 3, 4, 4), P())),
    "depthwise": (_gradient(_convolve), _IMAGE, (_floats(3, 3, 1, 4), P())),
    "dot": (_gradient(lambda x, w: jnp.tanh(x @ w)), _X, (_floats(12, 4), P("x"))),
    "dynamic": (_dynamic, _X, (np.array(3, np.int32), P())),
    "elementwise": (lambda x, y, z: jnp.where(x > 0, y, z) + jnp.tril(x), _X, _ROWS, _COLUMNS),
    "embedding": (_gradient(lambda w, t: w[t]), _X, (_indices(8, 4, 6), P("x"))),
    "empty": (lambda x: (x[:0], x[:0].sum(), jnp.zeros((8, 12)), x), _X),
    "fft": (lambda x: (jnp.fft.fft(x), jnp.fft.rfft2(x)), _X),
    "grouped": (_gradient(_convolve), _IMAGE, (_floats(1, 2, 2, 12), P())),
    "labels": (
        _gradient(lambda x, t: jnp.take_along_axis(jax.nn.log_softmax(x), t, 1, mode="clip")),
        *(_X, (_indices(12, 8, 2), P("x"))),
    ),
    "loop": (lambda x: lax.while_loop(lambda x: (x * x).sum() < 1e3, lambda x: x * 2, x), _X),
    "pad": (lambda x: (jnp.pad(x, ((1, 3), (0, 0))), lax.pad(x, 1.0, ((0, 0, 1), (-1, 1, 0)))), _X),
    "pool": (_gradient(_pool), _IMAGE),
    "random": (_random, _X),
    "reducers": (_reducers, _X),
    "reshape": (lambda x: [x.reshape(s) for s in (96, (12, 8), (2, 4, 3, 4), (3, 32, 1))], _X),
    "running": (lambda x: (x.cumsum(0), lax.cummax(x, 1, reverse=True)), _X),
    "scan": (_gradient(_layers), _X, (_floats(2, 12, 12), P(None, *XY))),
    "slices": (lambda x: (x[1:], x[:, ::2], x[2:6, 3:9], x[::-1], x[3], jnp.roll(x, 3, 1)), _X),
    "solve": (lambda x: jnp.linalg.solve(x + 9 * jnp.eye(4), x), (_floats(6, 4, 4), P(*XY))),
    "sort": (lambda x: (jnp.sort(x, 0), jnp.argsort(x, 1)), _X),
    "uneven": (lambda x: (x[:7, :5] @ x[:5, :3]).sum(0), _X),
    "updates": (_updates, _X, (np.int32([5, 0, 9, 2]), P("x")), (_floats(4, 12), P("x"))),
}


def lower_on(
    mesh: AbstractMesh, function: Callable[..., Any], arguments: Sequence[Argument]
) -> str:
    """Needs no devices."""
    types = [
        jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, spec))
        for x, spec in arguments
    ]
    traced = jax.jit(function, keep_unused=True).trace(*types)
    return traced.lower(lowering_platforms=("cpu",)).as_text()


def check(
    mesh: AbstractMesh,
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    sharded: Callable[..., Any] | None = None,
) -> None:
    from support.ring import run_sharded  # type: ignore[import-not-found]

    arrays = [x for x, _ in arguments]
    results = run_sharded(lower_on(mesh, sharded or function, arguments), *arrays)
    for got, want in zip(results, jax.tree.leaves(jax.jit(function)(*arrays)), strict=True):
        margin = 2e-5 * np.abs(np.asarray(want, complex)).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=margin * (want.dtype.kind in "fc"))


def _draw_spec(rng: random.Random, mesh: AbstractMesh, shape: Sequence[int], even: bool) -> P:
    spec: list[tuple[str, ...]] = [()] * len(shape)
    left = list(shape)
    for axis in rng.sample(XY, 2):
        with contextlib.suppress(IndexError):
            fitting = [k for k, size in enumerate(left) if not even or size % mesh.shape[axis] == 0]
            if rng.random() < 0.8 and left[k := rng.choice(fitting)]:
                spec[k], left[k] = (*spec[k], axis), max(left[k] // mesh.shape[axis], 1)
    return P(*(axes or None for axes in spec))


def check_seed(seed: int) -> None:
    rng = random.Random(seed)
    function, *given = PROGRAMS[list(PROGRAMS)[seed % len(PROGRAMS)]]
    mesh = AbstractMesh(rng.choice(MESHES), XY, (AxisType.Auto,) * 2)

    def constrain(y: jax.Array) -> jax.Array:
        sharding = NamedSharding(mesh, _draw_spec(rng, mesh, y.shape, rng.random() < 0.7))
        return lax.with_sharding_constraint(y, sharding) if rng.random() < 0.5 else y

    arguments = [(x, _draw_spec(rng, mesh, x.shape, True)) for x, _ in given]
    check(mesh, function, arguments, lambda *xs: jax.tree.map(constrain, function(*xs)))


def main() -> int:
    parser = argparse.ArgumentParser("python -m build_tools.sweeps.sharded", description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10 * len(PROGRAMS))
    options, failed = parser.parse_args(), 0
    sys.path.append(str(Path(__file__).parents[2] / "test/python"))
    for seed in range(options.start, options.start + options.count):
        try:
            check_seed(seed)
        except Exception as error:
            failed += 1
            reason = " ".join(str(error).split())[:300]
            print(f"seed {seed}, {list(PROGRAMS)[seed % len(PROGRAMS)]}: {reason}", flush=True)
    print(f"{options.count - failed} of {options.count} agree")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
