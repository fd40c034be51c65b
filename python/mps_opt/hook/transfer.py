"""Moves arrays between JAX's world and MLX's."""

from collections.abc import Sequence
from typing import Any

import jax
import mlx.core as mx
import numpy as np

from ..errors import ArgumentError
from ..ir import dtypes
from ..runtime import arrays
from .arguments import is_key
from .internals import weaken, wrap_key


def to_mlx(tree: Any) -> Any:
    """Moves every array of a pytree to MLX, where `mps_opt.jit` reads it without a copy.

    Other leaves stay as they are, and so do arrays of types that MLX lacks, such as PRNG keys.
    """

    def move(leaf: Any) -> Any:
        movable = isinstance(leaf, jax.Array | np.ndarray) and mlx_can_hold(leaf)
        if not movable:
            return leaf
        moved = arrays.to_mlx(leaf)
        return arrays.weakened(moved) if getattr(leaf, "weak_type", False) else moved

    return jax.tree.map(move, tree)


def to_jax(tree: Any) -> Any:
    """Moves every MLX array of a pytree to JAX."""

    def move(leaf: Any) -> Any:
        if not arrays.is_mlx(leaf):
            return leaf
        moved = jax.device_put(arrays.to_numpy(leaf))
        return weaken(moved) if type(leaf) is arrays.WeakArray else moved

    return jax.tree.map(move, tree)


def mlx_can_hold(value: Any) -> bool:
    """Whether MLX has the very dtype of an array or an abstract value."""
    return not is_key(value) and value.dtype in dtypes.MLX_DTYPES


def as_argument(leaf: Any, aval: Any) -> mx.array:
    """`leaf` in the dtype that JAX gave it, which without x64 is at most 32 bits wide."""
    if arrays.is_mlx(leaf):
        dtype = arrays.mlx_dtype(aval.dtype)
        return leaf if leaf.dtype == dtype else leaf.astype(dtype, stream=mx.cpu)
    if isinstance(leaf, jax.Array):
        return arrays.to_mlx(leaf)
    if isinstance(leaf, jax.ShapeDtypeStruct):
        raise ArgumentError(
            "a ShapeDtypeStruct has no data; only `lower` and `eval_shape` take one"
        )
    if aval.dtype == jax.dtypes.float0:  # The tangent of an integer, which a module holds as bool.
        return mx.zeros(aval.shape, mx.bool_)
    return arrays.to_mlx(np.asarray(leaf, aval.dtype))


def as_host_results(results: Sequence[mx.array], avals: Sequence[Any]) -> list[np.ndarray]:
    """NumPy views of `results`. Keys give their bits."""
    dense = [mx.contiguous(x, stream=mx.cpu) for x in results]
    mx.eval(dense)
    return [
        arrays.view_as_numpy(x, aval.dtype if aval.dtype in dtypes.MLIR_NAMES else None)
        for x, aval in zip(dense, avals, strict=True)
    ]


def as_jax_results(on_host: Sequence[np.ndarray], avals: Sequence[Any]) -> list[jax.Array]:
    placed = jax.device_put(on_host)
    return [_with_type(x, aval) for x, aval in zip(placed, avals, strict=True)]


def _with_type(array: jax.Array, aval: Any) -> Any:
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, aval.dtype)
    if is_key(aval):
        return wrap_key(array, aval.dtype)
    return weaken(array) if aval.weak_type else array


def to_jax_value(array: mx.array) -> Any:
    """A constant for a function that JAX is tracing."""
    host = arrays.to_numpy(array)
    return weaken(host) if type(array) is arrays.WeakArray else host  # type: ignore[arg-type]
