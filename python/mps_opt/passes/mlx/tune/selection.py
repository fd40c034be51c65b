"""Finds a few extreme elements by partitioning, which the CPU does faster than it sorts."""

import math

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.ops import attr, producer, users
from ...lower.layout import positions
from ...lower.ops.elementwise.comparisons import total_order_key

_SHORTEST_AXIS = 256


def partition_for_top_k(op: ir.OpView) -> Array | None:
    """Packs each element's rank above its index, as `mx.argpartition` promises nothing of ties."""
    sort = producer(op.operands[0], "mlx.argsort")
    if sort is None or len(users(sort.result)) > 1:
        return None
    x, result = Array(sort.operands[0]), Array(op.result)
    axis = attr(sort, "axis") % x.ndim
    length, k = x.shape[axis], result.shape[axis]
    if x.dtype.itemsize > 4 or length < max(_SHORTEST_AXIS, 4 * k) or not result.size:
        return None
    walks = list(zip(attr(op, "starts"), attr(op, "steps"), strict=True))
    walk = walks.pop(axis)
    is_whole = set(walks) <= {(0, 1)} and result.size // k == x.size // length
    if not is_whole or walk not in ((0, 1), (length - 1, -1)):
        return None
    if dtypes.is_float(x.dtype):
        x = total_order_key(mlx.select(mlx.isnan(x), math.nan, mlx.select(x.equals(0), 0, x)))
    descends = walk[1] < 0
    packed = x.astype(dtypes.I64) * (1 << 31) + positions(x, axis, dtypes.I64)
    packed = ~packed if descends else packed
    best = mlx.sort(mlx.partition(packed, k - 1, axis).along(axis, slice(k)), axis)
    return ((~best if descends else best) & ((1 << 31) - 1)).astype(result.dtype)
