"""Spares the reshapes beside a transpose that only add or drop unit axes, such as a batch of 1."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects.array import Array
from ....dialects.build import build
from ....dialects.devices import STREAM
from ....ir.ops import attr, producer, users


def transpose_with_unit_axes(op: ir.OpView) -> Array | None:
    transpose = producer(op.operands[0], "mlx.transpose")
    if transpose is None or STREAM in transpose.attributes or len(users(transpose.result)) > 1:
        return None
    before = producer(transpose.operands[0], "mlx.reshape")
    if before is None or len(users(before.result)) > 1:
        return None
    return _in_two_calls(Array(before.operands[0]), transpose, Array(op.result).shape)


def copy_transpose_once(op: ir.OpView) -> Array | None:
    if producer(op.operands[0], "mlx.transpose") is None or STREAM in op.attributes:
        return None
    shape = Array(op.result).shape
    for other in users(op.operands[0]):
        if (
            other.name == op.name
            and users(other.result)
            and other.operation.block == op.operation.block
            and other.operation.is_before_in_block(op.operation)
            and _without_units(Array(other.result).shape) == _without_units(shape)
        ):
            # The method would look through the first reshape.
            return build("mlx.reshape", Array, [Array(other.result), shape])[0]
    return None


def _in_two_calls(x: Array, transpose: ir.OpView, shape: Sequence[int]) -> Array | None:
    middle = Array(transpose.operands[0]).shape
    moved = [axis for axis in attr(transpose, "axes") if middle[axis] != 1]
    if _without_units(shape) == [middle[axis] for axis in moved]:
        axes = _same_move(moved, shape)
        return x.reshape([shape[axes.index(axis)] for axis in range(len(shape))]).transpose(axes)
    if _without_units(x.shape) == _without_units(middle):
        return x.transpose(_same_move(moved, x.shape)).reshape(shape)
    return None


def _without_units(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _same_move(moved: list[int], shape: Sequence[int]) -> list[int]:
    """Orders the other axes of `shape` as in `moved`, and leaves its unit axes where they are."""
    places = [axis for axis, size in enumerate(shape) if size != 1]
    sources = iter(places[sorted(moved).index(axis)] for axis in moved)
    return [axis if size == 1 else next(sources) for axis, size in enumerate(shape)]
