"""Reducing along axes: with MLX's own calls where it has one, and with any body otherwise."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.array import Array
from ...dialects.rules.common import broadcast_shapes
from ...ir import dtypes
from ...ir.types import type_of
from ..stablehlo.idioms.reducers import is_identity
from .driver import apply_elementwise, current_target
from .layout import merge_axes

Combine = Callable[[Sequence[Array], Sequence[Array]], list[Array]]

NATIVE = ("add", "multiply", "maximum", "minimum")
_SUM_BLOCK = 512
# So few elements are folded in order, as XLA does, which suits even a body that is not associative.
_SHORT_FOLD = 8


def combine_with(block: ir.Block) -> Combine:
    """A reducer's body as a function on whole arrays."""

    def combine(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        shape = broadcast_shapes(*(x.shape for x in (*left, *right)))
        return [x.broadcast_to(shape) for x in apply_elementwise(block, *left, *right)]

    return combine


def operands_and_inits(op: ir.OpView, operands: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    """Both in the types of the op's results, which may be wider than their own."""
    types = [type_of(result).dtype for result in op.results]
    promoted = [x.astype(dtype) for x, dtype in zip(operands, types * 2, strict=True)]
    return promoted[: len(types)], promoted[len(types) :]


def sum_drifts(dtype: np.dtype, length: int) -> bool:
    longest = current_target().longest_accurate_sum
    return dtype in (dtypes.F32, dtypes.C64) and longest is not None and length > longest


def native_reduce(kind: str, x: Array, axes: Sequence[int], *, keepdims: bool = False) -> Array:
    """Reduces axes that are not empty. Sums and products of 16-bit floats are kept in float32."""
    count = math.prod(x.shape[axis] for axis in axes)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    if count == 1:
        return x.reshape(shape)
    if kind == "xor":
        return (mlx.sum(x, axes, keepdims) & 1).astype(x.dtype)
    if kind in ("maximum", "minimum"):
        on_numbers, on_flags = (mlx.max, mlx.any) if kind == "maximum" else (mlx.min, mlx.all)
        return (on_flags if x.dtype == dtypes.BOOL else on_numbers)(x, axes, keepdims)
    wide = x.astype(dtypes.accumulator(x.dtype))
    if kind == "add" and sum_drifts(wide.dtype, count):
        return _sum_in_blocks(wide, axes).astype(x.dtype).reshape(shape)
    return (mlx.sum if kind == "add" else mlx.prod)(wide, axes, keepdims).astype(x.dtype)


def _sum_in_blocks(x: Array, axes: Sequence[int]) -> Array:
    axis = max(axes, key=x.shape.__getitem__)
    if len(axes) > 1:
        others = [other - (other > axis) for other in axes if other != axis]
        return native_reduce("add", native_reduce("add", x, [axis]), others)
    blocks, rest = divmod(x.shape[axis], _SUM_BLOCK)
    whole = x.along(axis, slice(rest, None))
    split = whole.reshape((*x.shape[:axis], blocks, _SUM_BLOCK, *x.shape[axis + 1 :]))
    total = native_reduce("add", mlx.sum(split, [axis + 1]), [axis])
    return total + mlx.sum(x.along(axis, slice(rest)), [axis]) if rest else total


def reduce(
    kind: str | None,
    combine: Combine,
    xs: Sequence[Array],
    inits: Sequence[Array],
    axes: Sequence[int],
) -> list[Array]:
    """Reduces from `inits`, in row-major order. The results broadcast to the axes that remain."""
    if 0 in xs[0].shape:
        return list(inits)
    if kind in NATIVE or (kind == "xor" and xs[0].dtype == dtypes.BOOL):
        results = [native_reduce(kind, xs[0], axes)]
        return results if is_identity(kind, inits[0].known) else combine(inits, results)
    kept = [axis for axis in range(xs[0].ndim) if axis not in axes]
    rows = [merge_axes(x, [sorted(axes), *([axis] for axis in kept)]) for x in xs]
    return [x.reshape(x.shape[1:]) for x in _fold(combine, rows, inits)]


def _fold(combine: Combine, xs: Sequence[Array], inits: Sequence[Array]) -> Sequence[Array]:
    """Combines neighbours along the first axis, as a tree, until it has one entry."""

    def rows(start: int, stop: int, step: int = 1) -> list[Array]:
        return [x[start:stop:step] for x in xs]

    length = xs[0].shape[0]
    if length <= _SHORT_FOLD:
        return functools.reduce(combine, (rows(i, i + 1) for i in range(length)), inits)
    leftovers = []
    while length > 1:
        if length % 2:
            leftovers.append(rows(length - 1, length))
        xs = combine(rows(0, length - 1, 2), rows(1, length, 2))
        length //= 2
    return functools.reduce(combine, [xs, *reversed(leftovers)], inits)
