"""Lowerings of products in which each row has its own matrix."""

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.hlo import splat_value
from ....ir import dtypes
from ....ir.ops import attr, producer
from ..driver import current_op, lowers, range_of
from ..precision import widened_on_cpu


@lowers("mps.gather_matmul")
def gather_matmul(a: Array, b: Array, indices: Array) -> Array:
    if not range_of(current_op().operands[2]).within(0, b.shape[0] - 1):
        indices = clipped(indices, b.shape[0])
    if a.dtype == dtypes.F64:
        return a @ mlx.take(b, indices, 0)  # No backend gathers float64 matrices as it multiplies.
    return _gather_mm(a, b, indices, is_sorted=False)


@lowers("mps.ragged_matmul")
def ragged_matmul(a: Array, b: Array, sizes: Array) -> Array:
    (count, depth), (groups, _, columns) = a.shape, b.shape
    ends = mlx.cumsum(sizes, 0)
    group = group_of_each(count, ends)
    if _counts_rows(current_op().operands[2], count):
        result = _gather_mm(a.reshape((count, 1, depth)), b, group, is_sorted=True)
        return result.reshape((count, columns))
    chosen = mlx.minimum(group, group.like(groups - 1))
    result = _gather_mm(a.reshape((count, 1, depth)), b, chosen, is_sorted=True)
    return mlx.select((group < groups).reshape((count, 1)), result.reshape((count, columns)), 0)


def _counts_rows(sizes: ir.Value, rows: int) -> bool:
    """Whether the sizes are a `bincount` of as many indices as there are rows, all in range."""
    op = producer(sizes, "mps.scatter")
    if op is None or attr(op, "method") != "add" or len(op.operands) != 3:
        return False
    zeros, indices, ones = Array.operands(op)
    is_count = (splat_value(zeros.value), splat_value(ones.value)) == (0, 1) and ones.size == rows
    is_inside = range_of(indices.value).within(0, zeros.size - 1)
    return is_count and is_inside and attr(op, "windows") == (1,) and zeros.ndim == 1


def _gather_mm(a: Array, b: Array, indices: Array, *, is_sorted: bool) -> Array:
    product = mlx.gather_mm(widened_on_cpu(a), widened_on_cpu(b), indices, sorted_indices=is_sorted)
    return product.astype(a.dtype)


def group_of_each(count: int, ends: Array) -> Array:
    """For each of `count` places, how many groups end before it."""
    return mlx.sum(mlx.arange(count, dtypes.I32).reshape((count, 1)) >= ends, [1])


def clipped(indices: Array, size: int) -> Array:
    return mlx.clip(indices, indices.like(0), indices.like(size - 1))
