"""Spares a GPU some launches in each layer of a language model."""

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....dialects.devices import STREAM
from ....ir import dtypes
from ....ir.ops import attr, producer, users
from ....matching.view import FUSED_DTYPES
from ..matrices import Viewed


def rope_in_sixteen_bits(op: ir.OpView) -> Array | None:
    x, *others = Array.operands(op)
    source, steps = Viewed.of(x)
    if x.dtype != dtypes.F32 or source.dtype.itemsize != 2:
        return None
    casts = [Array(step.result).dtype for step in steps if step.name == "mlx.astype"]
    rounded_to = {
        Array(use.result).dtype if use.name == "mlx.astype" else "" for use in users(op.result)
    }
    if casts != [dtypes.F32] or rounded_to != {source.dtype}:
        return None
    for step in steps:
        if step.name != "mlx.astype":
            (source,) = rebuild(step, Array, [source])
    (turned,) = rebuild(op, Array, [source, *others])
    for user in users(op.result):
        user.result.replace_all_uses_with(turned.value)
    return turned.astype(x.dtype)


def write_one_position(op: ir.OpView) -> Array | None:
    (x, update, start), (axis, *other_axes) = Array.operands(op), attr(op, "axes")
    if other_axes or x.ndim < 3 or x.dtype not in FUSED_DTYPES or STREAM in op.attributes:
        return None
    if update.shape != tuple(1 if own == axis else n for own, n in enumerate(x.shape)):
        return None
    return mlx.put_along_axis(x, start.reshape([1] * x.ndim), update, axis)


def bound_once(op: ir.OpView) -> Array | None:
    operands = Array.operands(op)
    for x, bound in operands, operands[::-1]:
        earlier = producer(x.value, "mlx.minimum")
        if earlier is not None and dtypes.is_integer(x.dtype) and bound.value in earlier.operands:
            return x
    return None
