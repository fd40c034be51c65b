"""Spells out large softmaxes and cross-entropies, so that a kernel for the CPU can take them.

MLX's CPU build takes one exponential at a time, and a kernel takes a vector of them.
"""

import math
from collections.abc import Callable

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.ops import attr

# Below this, a kernel does not make up for its launch.
_FEWEST_ELEMENTS = 1 << 17
# A row fills some vectors, and there are rows for all the workers.
_SHORTEST_SIDE = 64


def _top_and_powers(x: Array) -> tuple[Array, Array]:
    top = mlx.max(x, [x.ndim - 1], keepdims=True)
    return top, mlx.exp(x - top)


def _row_sums(x: Array) -> Array:
    return mlx.sum(x, [x.ndim - 1], keepdims=True)


def _softmax(x: Array) -> Array:
    _, powers = _top_and_powers(x)
    return powers / _row_sums(powers)


def _cross_entropy(logits: Array, labels: Array) -> Array:
    top, powers = _top_and_powers(logits)
    own = mlx.take_along_axis(logits, labels.reshape(top.shape), logits.ndim - 1)
    rest = mlx.select(mlx.abs(top).equals(math.inf), top.like(0), mlx.log(_row_sums(powers)))
    return (top + rest - own).reshape(labels.shape)


def _cross_entropy_gradient(logits: Array, labels: Array, cotangent: Array) -> Array:
    column = [*labels.shape, 1]
    is_own = mlx.arange(logits.shape[-1], dtypes.I32).equals(
        labels.astype(dtypes.I32).reshape(column)
    )
    return (_softmax(logits) - is_own.astype(logits.dtype)) * cotangent.reshape(column)


SPELLINGS: dict[str, Callable[..., Array]] = {
    "mlx.softmax": _softmax,
    "mlx.fast.cross_entropy": _cross_entropy,
    "mlx.vjp.cross_entropy": _cross_entropy_gradient,
}


def spell_out(op: ir.OpView) -> bool:
    x, *others = Array.operands(op)
    if x.dtype != dtypes.F32 or x.size < _FEWEST_ELEMENTS:
        return False
    is_by_rows = attr(op, "axis", -1) in (-1, x.ndim - 1)
    if not is_by_rows or min(x.shape[-1], x.size // x.shape[-1]) < _SHORTEST_SIDE:
        return False
    with ir.InsertionPoint(op), op.location:
        op.result.replace_all_uses_with(SPELLINGS[op.name](x, *others).value)
    return True
