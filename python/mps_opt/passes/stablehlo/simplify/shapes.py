"""Composes reshapes, transposes and broadcasts."""

import math

from jaxlib.mlir import ir

from ....analysis.evaluate import reshape_groups
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir.ops import attr, attributes, producer
from ....ir.types import type_of
from . import natives

_IS_IDENTITY_OF = {
    "add": natives.is_zero,
    "multiply": natives.is_one,
    "maximum": natives.is_lowest,
    "minimum": natives.is_highest,
    "and": natives.is_all_ones,
    "or": natives.is_zero,
}


def _in_order(axes: list[int]) -> bool:
    return axes == sorted(axes)


def reshape_of_broadcast(op: ir.OpView) -> Tensor | None:
    broadcast = op.operands[0].owner
    x, dims = Tensor(broadcast.operands[0]), attr(broadcast, "broadcast_dimensions")
    middle, shape = type_of(broadcast.result).shape, type_of(op.result).shape
    varying = [dim for dim, size in zip(dims, x.shape, strict=True) if size != 1]
    if 0 in shape:
        return None
    if x.size == math.prod(shape) and _in_order(varying):
        return x.reshape(shape)
    groups = reshape_groups(middle, shape)
    moved = {old[0]: new[0] for old, new in groups if len(old) == len(new) == 1}
    # A unit axis of x may go to any axis that is left. Keeping the order saves a transpose.
    spare = [axis for axis in range(len(shape)) if axis not in map(moved.get, varying)]
    if not all(dim in moved for dim in varying) or x.ndim > len(shape):
        return None
    placed: list[int] = []
    for dim in dims:
        later = [axis for axis in spare if axis > max(placed, default=-1) and axis not in placed]
        if dim not in varying and not later:
            return None
        placed.append(moved[dim] if dim in varying else later[0])
    return x.broadcast_in_dim(shape, placed) if _in_order(placed) else None


def broadcast_of_reshape(op: ir.OpView) -> Tensor | None:
    reshape = op.operands[0].owner
    x, middle = Tensor(reshape.operands[0]), type_of(reshape.result).shape
    # Finds the axes of x, in order, among those of the reshape. The others must be unit axes.
    axes = iter(zip(attr(op, "broadcast_dimensions"), middle, strict=True))
    dims = [next((dim for dim, found in axes if found == size), -1) for size in x.shape]
    if -1 in dims or x.size == 0:
        return None
    return x.broadcast_in_dim(type_of(op.result).shape, dims)


def transpose_unit_axes(op: ir.OpView) -> Tensor | None:
    x = Tensor(op.operands[0])
    moved = [axis for axis in attr(op, "permutation") if x.shape[axis] != 1]
    return x.reshape(type_of(op.result).shape) if _in_order(moved) else None


def reduce_unit_axes(op: ir.OpView) -> Tensor | None:
    """StableHLO leaves open whether the initial value is used, so a sum may keep a -0."""
    x = Tensor(op.operands[0])
    if any(x.shape[axis] != 1 for axis in attr(op, "dimensions")):
        return None
    is_identity = _IS_IDENTITY_OF.get(hlo.combiner(op) or "")
    shape, dtype = type_of(op.results[0])
    return (
        x.reshape(shape)
        if is_identity and is_identity(op.operands[1]) and dtype == x.dtype
        else None
    )


def sink_broadcast(op: ir.OpView) -> Tensor | None:
    shape, dtype = type_of(op.result)
    operands = Tensor.operands(op)
    numbers = [hlo.splat_value(x.value) for x in operands]
    sources: dict[int, tuple[Tensor, tuple[int, ...]]] = {}
    for index, x in enumerate(operands):
        if numbers[index] is None:
            broadcast = producer(x.value, "stablehlo.broadcast_in_dim")
            if broadcast is None or x.shape != shape:
                return None
            sources[index] = Tensor(broadcast.operands[0]), attr(broadcast, "broadcast_dimensions")
    layouts = {(x.shape, dims) for x, dims in sources.values()}
    if len(layouts) != 1:
        return None
    small, dims = layouts.pop()
    if math.prod(small) == math.prod(shape) or 0 in shape:
        return None
    shrunk = [
        sources[index][0] if number is None else hlo.full(small, number, operands[index].dtype)
        for index, number in enumerate(numbers)
    ]
    result = hlo.create(op.name, (small, dtype), shrunk, **attributes(op))
    return result.broadcast_in_dim(shape, dims)
