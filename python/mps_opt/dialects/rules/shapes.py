"""Type rules of ops that move elements."""

import math
from collections.abc import Sequence

from ...ir.sizes import proven, proven_equal
from ...ir.spans import Span
from ...ir.types import Shape, TensorType, Typed
from . import check, type_rule
from .common import check_axes, check_broadcasts_to, check_same_dtype


@type_rule
def broadcast_to(x: Typed, *, shape: Shape) -> TensorType:
    check_broadcasts_to(x, shape, "a")
    return TensorType(shape, x.dtype)


@type_rule
def reshape(x: Typed, *, shape: Shape) -> TensorType:
    check(proven_equal(math.prod(shape), x.size), "cannot reshape {} to {}", x.shape, shape)
    return TensorType(shape, x.dtype)


@type_rule
def transpose(x: Typed, *, axes: Shape) -> TensorType:
    check(sorted(axes) == list(range(x.ndim)), "{} does not permute {} axes", axes, x.ndim)
    return TensorType(tuple(x.shape[axis] for axis in axes), x.dtype)


@type_rule
def getitem(x: Typed, *, starts: Shape, stops: Shape, steps: Shape) -> TensorType:
    check(len(starts) == len(stops) == len(steps) == x.ndim, "needs one range per axis")
    check(0 not in steps, "has a step of 0")
    spans = list(map(Span, starts, stops, steps))
    for taken, size in zip(spans, x.shape, strict=True):
        inside = taken.is_within(size) or not taken.length
        inside = inside or (0 <= taken.start < size and 0 <= taken.last < size)
        check(
            inside,
            "range{} leaves an axis of size {}",
            taken[:2] if taken.step == 1 else (*taken,),
            size,
        )
    return TensorType(tuple(span.length for span in spans), x.dtype)


@type_rule
def concatenate(arrays: Sequence[Typed], *, axis: int) -> TensorType:
    check(len(arrays) > 0, "needs an operand")
    check_same_dtype(*arrays)
    for x in arrays:
        check_axes(x, [axis])
    others = {(x.shape[:axis], x.shape[axis + 1 :]) for x in arrays}
    check(len(others) == 1, "operands differ outside axis {}", axis)
    before, after = others.pop()
    return TensorType((*before, sum(x.shape[axis] for x in arrays), *after), arrays[0].dtype)


@type_rule
def as_strided(x: Typed, *, shape: Shape, strides: Shape, offset: int) -> TensorType:
    check(len(shape) == len(strides), "needs one stride per axis")
    check(all(n >= 0 for n in (*shape, *strides, offset)), "has a negative size, stride or offset")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    check(0 in shape or not proven(last - x.size), "reads element {} of {}", last, x.size)
    return TensorType(shape, x.dtype)


@type_rule
def pad(x: Typed, fill: Typed, *, pad_width: Sequence[Shape]) -> TensorType:
    check_same_dtype(x, fill)
    check(fill.ndim == 0, "needs a scalar to pad with")
    check([len(pair) for pair in pad_width] == [2] * x.ndim, "needs two widths per axis")
    check(all(n >= 0 for pair in pad_width for n in pair), "has a negative width in {}", pad_width)
    sizes = (size + sum(pair) for size, pair in zip(x.shape, pad_width, strict=True))
    return TensorType(tuple(sizes), x.dtype)


@type_rule
def depends(x: Typed, dependencies: Sequence[Typed]) -> TensorType:
    return x.type
