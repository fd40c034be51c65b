"""The rules of calls that make or move elements. They become index arithmetic."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ....ir import dtypes
from ....ir.constants import read_constant
from ....rewrite.driver import require
from .frames import Asking, Element, Frame, element_of
from .graph import Call, Var
from .indices import Index, Point
from .numbers import fitted, held
from .scalars import Node


def chosen(index: Index, element: Callable[[int], Element]) -> Element:
    """One of a few elements that have no address: all are made, and one is selected."""
    found = yield from element(index.high)
    for place in range(index.low, index.high):
        is_here = index.pool.number(index).equals(place)  # type: ignore[attr-defined]
        found = is_here.select((yield from element(place)), found)
    return found


@element_of("array")
def constant(frame: Frame, call: Call, result: Var, point: Point) -> Node:
    require(call.is_free, "a loop holds a large constant")
    pool, dtype = frame.pool, held(result.dtype)
    values = [pool.constant(x, dtype) for x in read_constant(call.op).astype(dtype).flat]
    offset = pool.ravel(point, result.shape).clamp(result.size)
    found = values[offset.high]
    for place in range(offset.low, offset.high):
        found = pool.number(offset).equals(place).select(values[place], found)
    return found


@element_of("arange")
def arange(frame: Frame, call: Call, result: Var, point: Point) -> Node:
    require(result.dtype.itemsize >= 4, "MLX counts in narrow types in its own way")
    return fitted(frame.pool.number(point[0]), result.dtype)


@element_of("broadcast_to")
def broadcast_to(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    return (yield frame.broadcast(call.operands[0], point))


@element_of("reshape")
def reshape(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    (x,), pool = call.operands, frame.pool
    if [n for n in x.shape if n > 1] == [n for n in result.shape if n > 1]:
        kept = (index for index, n in zip(point, result.shape, strict=True) if n > 1)
        return (yield frame.at(x, tuple([next(kept) if n > 1 else pool.zero for n in x.shape])))
    return (yield frame.at(x, pool.unravel(pool.ravel(point, result.shape), x.shape)))


@element_of("transpose")
def transpose(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    axes = call.attributes["axes"]
    moved = tuple([point[axes.index(axis)] for axis in range(len(axes))])
    return (yield frame.at(call.operands[0], moved))


@element_of("getitem")
def getitem(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    bounds = zip(point, call.attributes["starts"], call.attributes["steps"], strict=True)
    return (yield frame.at(call.operands[0], tuple([i * step + at for i, at, step in bounds])))


@element_of("as_strided")
def as_strided(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    (x,), offset = call.operands, frame.pool.index(call.attributes["offset"])
    for index, stride in zip(point, call.attributes["strides"], strict=True):
        offset += index * stride
    return (yield frame.at(x, frame.pool.unravel(offset.clamp(x.size), x.shape)))


def replaced(point: Point, axis: int, *indices: Index) -> Point:
    return (*point[:axis], *indices, *point[axis + 1 :])


@element_of("concatenate")
def concatenate(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    axis = call.attributes["axis"]
    index, found = point[axis], None
    stops = itertools.accumulate(x.shape[axis] for x in call.operands)
    for x, stop in reversed(list(zip(call.operands, stops, strict=True))):
        size = x.shape[axis]
        if index.low < stop and index.high >= stop - size:
            part = yield frame.at(x, replaced(point, axis, (index - (stop - size)).clamp(size)))
            found = part if found is None else (frame.pool.number(index) < stop).select(part, found)
    assert found is not None
    return found


def _overlay(frame: Frame, x: Var, point: Sequence[Index], elsewhere: Element) -> Element:
    """The element of `x` at `point`, which may lie outside it."""
    inside, sized = frame.pool.constant(True, dtypes.BOOL), list(zip(point, x.shape, strict=True))
    for index, size in sized:
        number = frame.pool.number(index)
        inside = inside & (number >= 0) & (number < size)
    if inside.known is False:
        return (yield from elsewhere)
    found = yield frame.at(x, tuple([index.clamp(size) for index, size in sized]))
    return found if inside.known else inside.select(found, (yield from elsewhere))


@element_of("pad")
def pad(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    x, fill = call.operands
    require(fill.size == 1, "the padding is not one value")
    widths = zip(point, call.attributes["pad_width"], strict=True)
    padding = frame.read(fill, (frame.pool.zero,) * len(fill.shape))
    return _overlay(frame, x, [index - low for index, (low, _) in widths], padding)


def _position(index: Node, size: int) -> Index:
    """A negative index counts from the end. None is trusted to be in range."""
    if index.dtype.kind == "i":
        index = index + (index < 0).select(index.like(size), 0)
    return index.pool.position(index, size)


@element_of("take")
def take(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    (x, indices), axis = call.operands, call.attributes["axis"]
    end = axis + len(indices.shape)
    index = _position((yield frame.at(indices, point[axis:end])), x.shape[axis])
    return (yield frame.at(x, (*point[:axis], index, *point[end:])))


@element_of("take_along_axis")
def take_along_axis(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    (x, indices), axis = call.operands, call.attributes["axis"]
    index = _position((yield frame.broadcast(indices, point)), x.shape[axis])
    return (yield frame.broadcast(x, replaced(point, axis, index)))


@element_of("index")
def index(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    x, *arrays = call.operands
    rank, leading = len(np.broadcast_shapes(*(each.shape for each in arrays))), []
    for indices, size in zip(arrays, x.shape, strict=False):
        leading.append(_position((yield frame.broadcast(indices, point[:rank])), size))
    return (yield frame.at(x, (*leading, *point[rank:])))


def _window_starts(frame: Frame, call: Call, window: Var) -> Asking[list[Index]]:
    (x, *_, starts), pool = call.operands, frame.pool
    found = [pool.zero] * len(x.shape)
    for number, axis in enumerate(call.attributes["axes"]):
        start = yield frame.at(starts, (pool.index(number),) * len(starts.shape))
        found[axis] = pool.position(start, x.shape[axis] - window.shape[axis] + 1)
    return found


@element_of("slice")
def dynamic_slice(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    starts = yield from _window_starts(frame, call, result)
    return (yield frame.at(call.operands[0], tuple(map(Index.__add__, point, starts))))


@element_of("slice_update")
def slice_update(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    x, update, _ = call.operands
    starts = yield from _window_starts(frame, call, update)
    within = list(map(Index.__sub__, point, starts))
    return (yield from _overlay(frame, update, within, frame.read(x, point)))
