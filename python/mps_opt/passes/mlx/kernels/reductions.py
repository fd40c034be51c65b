"""The rules of reductions, and of the small products and scans inside a loop."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from ....ir import dtypes
from ....ir.types import Shape
from ....rewrite.driver import require
from .elementwise import absolute, is_nan
from .frames import Asking, Element, Frame, element_of
from .graph import Call, Var
from .indices import LANES, Point
from .movement import replaced
from .numbers import fitted, held, unsigned
from .scalars import Loop, Node, Pool

# So many terms are written out. In a loop that lets them be its registers.
_MOST_UNROLLED, MOST_UNROLLED_IN_A_LOOP = 4, 32
# Axes share a loop until it is this long, which is enough to share among a team.
_LONG_ENOUGH = 128
_MOST_PRODUCT_TERMS = 64

_OPERATIONS = {
    **dict.fromkeys(("sum", "cumsum"), "add"),
    **dict.fromkeys(("prod", "cumprod"), "mul"),
    **dict.fromkeys(("max", "cummax", "any", "argmax"), "larger"),
    **dict.fromkeys(("min", "cummin", "all", "argmin"), "smaller"),
}
REDUCTIONS = frozenset({"all", "any", "argmax", "argmin", "max", "min", "prod", "sum"})


def loops_over(
    pool: Pool, kind: Literal["each", "reduce"], shape: Shape
) -> tuple[list[Loop], Point]:
    """Nested loops, the outermost first, and the point that they visit."""
    runs: list[Shape] = []
    for size in reversed(shape):
        if runs and math.prod(runs[0]) < _LONG_ENOUGH:
            runs[0] = (size, *runs[0])
        else:
            runs.insert(0, (size,))
    loops = [pool.loop(kind, pool.index(math.prod(run))) for run in runs]
    parts = (pool.unravel(loop.counter, run) for loop, run in zip(loops, runs, strict=True))
    return loops, tuple(itertools.chain(*parts))


def _identity(operation: str, like: Node) -> Node:
    if operation in ("add", "mul"):
        return like.like(operation == "mul")
    if like.dtype.kind == "f":
        return like.like(-math.inf if operation == "larger" else math.inf)
    limits = np.iinfo(like.dtype)
    return like.like(limits.min if operation == "larger" else limits.max)


def _combinable(operation: str, x: Node) -> Node:
    x = x.cast(dtypes.U32) if x.dtype == dtypes.BOOL else x
    return unsigned(x) if operation in ("add", "mul") else x


def reduced(
    frame: Frame, operation: str, shape: Shape, term: Callable[[Point], Element]
) -> Element:
    """Combines the terms at all points of `shape`. Booleans come back as integers."""
    pool = frame.pool
    if math.prod(shape) <= (_MOST_UNROLLED if frame.parent is None else MOST_UNROLLED_IN_A_LOOP):
        terms = []
        for place in np.ndindex(shape):
            terms.append(_combinable(operation, (yield from term(tuple(map(pool.index, place))))))
        # A sum of negative zeros is +0.
        terms = [terms[0].like(0), *terms] if operation == "add" else terms
        return functools.reduce(lambda a, b: a.call(operation, b), terms)
    loops, point = loops_over(pool, "reduce", shape)
    total = _combinable(operation, (yield from term(point)))
    for loop in reversed(loops):
        loop.reduction = operation, _identity(operation, total), total
        loop.scope = total.scope & ~loop.bit & ~LANES
        total = pool.leaf("result", total.dtype, (loop, None), total.scope & ~loop.bit)
    return total


def reduced_axes(call: Call) -> list[int]:
    axes = call.attributes["axis"]
    return sorted(axes) if isinstance(axes, tuple) else [axes]


def _rows(call: Call, point: Point) -> tuple[Shape, Callable[[Point], Point]]:
    """The shape of what is reduced to `point`, and where each of its elements is."""
    shape, axes = call.operands[0].shape, reduced_axes(call)
    if call.attributes["keepdims"]:
        point = tuple([index for axis, index in enumerate(point) if axis not in axes])

    def place(inner: Point) -> Point:
        kept, taken = iter(point), iter(inner)
        return tuple([next(taken if axis in axes else kept) for axis in range(len(shape))])

    return tuple([shape[axis] for axis in axes]), place


@element_of("all", "any", "max", "min", "prod", "sum")
def reduction(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    (x,), (shape, place) = call.operands, _rows(call, point)

    def term(inner: Point) -> Element:
        return (yield frame.at(x, place(inner))).cast(held(result.dtype))

    return fitted((yield from reduced(frame, _OPERATIONS[call.name], shape, term)), result.dtype)


@element_of("argmax", "argmin")
def arg_extreme(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    """The first NaN, or else the first of the best."""
    (x,), (shape, place) = call.operands, _rows(call, point)
    operation = _OPERATIONS[call.name]
    best = yield from reduced(frame, operation, shape, lambda inner: frame.read(x, place(inner)))

    def candidate(inner: Point) -> Element:
        value = _combinable(operation, (yield frame.at(x, place(inner))))
        return (value.equals(best) | is_nan(value)).select(
            frame.pool.number(inner[0]), shape[0] - 1
        )

    return fitted((yield from reduced(frame, "smaller", shape, candidate)), result.dtype)


def _shift_and_sum(
    frame: Frame, x: Var, shape: Shape, place: Callable[[Point], Point]
) -> Asking[tuple[Node, Node]]:
    top = yield from reduced(frame, "larger", shape, lambda inner: frame.read(x, place(inner)))

    def power(inner: Point) -> Element:
        return ((yield frame.at(x, place(inner))) - top).call("exp")

    return top, (yield from reduced(frame, "add", shape, power))


@element_of("logsumexp")
def logsumexp(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    top, total = yield from _shift_and_sum(frame, call.operands[0], *_rows(call, point))
    return fitted(absolute(top).equals(math.inf).select(top, top + total.call("log")), result.dtype)


@element_of("softmax")
def softmax(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    (x,), axis = call.operands, call.attributes["axis"]
    require(x.shape[axis] <= MOST_UNROLLED_IN_A_LOOP, "a softmax is over a long row")
    row = (x.shape[axis],), lambda inner: replaced(point, axis, *inner)
    top, total = yield from _shift_and_sum(frame, x, *row)
    return fitted(((yield frame.at(x, point)) - top).call("exp") / total, result.dtype)


@element_of("cummax", "cummin", "cumprod", "cumsum")
def cumulative(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    (x,), axis, operation = call.operands, call.attributes["axis"], _OPERATIONS[call.name]
    require(x.shape[axis] <= MOST_UNROLLED_IN_A_LOOP, "a cumulative op is over a long row")
    here = frame.pool.number(point[axis])

    def term(inner: Point) -> Element:
        value = _combinable(operation, (yield frame.at(x, replaced(point, axis, *inner))))
        there = frame.pool.number(inner[0])
        counts = there >= here if call.attributes["reverse"] else there <= here
        return counts.select(value, _identity(operation, value))

    return fitted((yield from reduced(frame, operation, (x.shape[axis],), term)), result.dtype)


@element_of("addmm", "matmul")
def product(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    *addend, a, b = call.operands
    require(a.shape[-1] <= _MOST_PRODUCT_TERMS, f"a product has rows of {a.shape[-1]}")
    # A vector has no row or no column.
    row_end = len(point) - (len(b.shape) > 1)
    batch_end = row_end - (len(a.shape) > 1)

    def term(inner: Point) -> Element:
        left = yield frame.broadcast(a, (*point[:row_end], *inner))
        return left * (yield frame.broadcast(b, (*point[:batch_end], *inner, *point[row_end:])))

    total: Node = yield from reduced(frame, "add", a.shape[-1:], term)
    if addend:
        alpha, beta = call.attributes["alpha"], call.attributes["beta"]
        total = total if alpha == 1 else total * alpha
        if beta:
            term_c = yield frame.broadcast(addend[0], point)
            total = total + (term_c if beta == 1 else term_c * beta)
    return fitted(total, result.dtype)
