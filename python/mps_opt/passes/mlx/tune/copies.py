"""Spares a GPU whole copies of caches and weights."""

import itertools
import math

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import group_operands
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....ir import dtypes
from ....ir.ops import attr, producer, users
from ...lower.layout import full_rank
from .kernel_choice import kernel_of_attention

# A copy of this many bytes takes about as long as a launch.
_BYTES_OF_A_LAUNCH = 1 << 16
_BLOCK_ELEMENTS, _MOST_BLOCKS = 1 << 20, 8


def attend_to_cache_in_place(op: ir.OpView) -> Array | None:
    q, k, v, mask, sinks = group_operands(op, Array.operands(op))
    kernel = kernel_of_attention(op, q.shape[2])
    if kernel is None or not kernel.needs_flat_heads:
        return None
    copied = sum(2 * x.size * x.dtype.itemsize for x in (k, v) if _has_scattered_heads(x))
    # Each call is also a copy into the result. Queries that are cut by heads are copied too.
    launches = [2 * k.shape[0], 3 * k.shape[1]]
    axis = launches.index(min(launches))
    if not copied or copied <= (launches[axis] - 3) * _BYTES_OF_A_LAUNCH:
        return None

    def part(x: Array, axis: int, index: int) -> Array:
        size = x.shape[axis] // count
        return x.along(axis, slice(index * size, (index + 1) * size)) if size else x

    count, results = k.shape[axis], []
    arrays = [q, k, v, *([] if mask is None else [mask.reshape(full_rank(mask, 4))])]
    for index in range(count):
        operands = [part(x, axis, index) for x in arrays]
        if sinks is not None:
            operands.append(part(sinks, 0, index) if axis else sinks)
        results += rebuild(op, Array, operands)
    return mlx.concatenate(results, axis)


def _has_scattered_heads(x: Array) -> bool:
    """Whether only the layout of its batch and its heads would make the kernel copy `x`."""
    batch, head, _, feature = _strides(x)
    return 1 not in x.shape[:2] and feature == 1 and batch != head * x.shape[1]


def _strides(x: Array) -> list[int]:
    """In elements, if what `x` is a view of lies in order."""
    if (op := producer(x.value, "mlx.transpose")) is not None:
        before = _strides(Array(op.operands[0]))
        return [before[axis] for axis in attr(op, "axes")]
    if (op := producer(x.value, "mlx.getitem")) is not None:
        before = _strides(Array(op.operands[0]))
        return [stride * step for stride, step in zip(before, attr(op, "steps"), strict=True)]
    return [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]


def widen_weights_in_blocks(op: ir.OpView) -> Array | None:
    """MLX has no product of 16-bit floats with a float32 result, so the operands are cast."""
    x, wide = Array.operands(op)
    if (cast := producer(wide.value, "mlx.astype")) is None or len(users(wide.value)) > 1:
        return None
    weight = Array(cast.operands[0])
    if weight.ndim != 2 or weight.dtype.itemsize != 2 or wide.dtype != dtypes.F32:
        return None
    depth, count = weight.shape[0], min(weight.size // _BLOCK_ELEMENTS, _MOST_BLOCKS)
    # Each block reads and writes the whole result.
    if count < 4 or 4 * count * Array(op.result).size > weight.size or _is_prepared(weight):
        return None
    rows, total = x.reshape([x.size // depth, depth]), None
    for bounds in itertools.pairwise(depth * n // count for n in range(count + 1)):
        part, block = rows.along(1, slice(*bounds)), weight[slice(*bounds)]
        if total is None:
            total = part @ block.astype(wide.dtype)
        else:
            total = mlx.addmm(total, part, mlx.depends(block, [total]).astype(wide.dtype))
    assert total is not None
    return total.reshape(Array(op.result).shape)


def _is_prepared(weight: Array) -> bool:
    """Whether it is a constant or a fixed argument, which is cast once and for all."""
    value = weight.value
    while (op := producer(value, "mlx.transpose", "mlx.reshape", "mlx.getitem")) is not None:
        value = op.operands[0]
    if op := producer(value):
        return op.name == "mlx.array"
    argument = ir.BlockArgument(value)
    marks = attr(argument.owner.owner, "arg_attrs", ())
    return len(marks) > 0 and "mps.fixed" in marks[argument.arg_number]
