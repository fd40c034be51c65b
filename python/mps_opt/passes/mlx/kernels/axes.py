"""Finds the axes along which some calls treat every position by itself."""

import math
from collections.abc import Iterable, Iterator

from .elementwise import ELEMENTWISE
from .graph import Call, Var
from .loops import carried_count, lane_conditions
from .reductions import REDUCTIONS, reduced_axes

Axis = tuple[Var, int]
# An axis of an operand, and the axis of the result that it becomes.
Links = Iterator[tuple[Var, int, int]]

_ALONG_ONE_AXIS = ("concatenate", "cummax", "cummin", "cumprod", "cumsum", "softmax")


class Axes:
    """Axes that run together form a class. One that nothing reads across is a lane axis."""

    def __init__(self, calls: Iterable[Call], equal: Iterable[tuple[Var, Var]] = ()) -> None:
        self._parents: dict[Axis, Axis] = {}
        self._crossed: list[Axis] = []
        self._vars: dict[Var, None] = {}
        for call in calls:
            self._add(call)
        for a, b in equal:
            self.join(a, b)
        for x in self._vars:
            classes = [self._find((x, axis)) for axis in range(len(x.shape))]
            self._crossed += [each for each in classes if classes.count(each) > 1]
        self._closed = set(map(self._find, self._crossed))

    def lane(self, x: Var, axis: int) -> Axis | None:
        """The class of an axis, if it is a lane axis."""
        found = self._find((x, axis))
        return None if found in self._closed or x.shape[axis] == 1 else found

    def lanes(self, x: Var) -> list[Axis | None]:
        return [self.lane(x, axis) for axis in range(len(x.shape))]

    def per_lane(self, x: Var) -> int:
        """How many elements of `x` one lane has."""
        return math.prod(n for n, lane in zip(x.shape, self.lanes(x), strict=True) if lane is None)

    def _find(self, axis: Axis) -> Axis:
        while (parent := self._parents.get(axis, axis)) != axis:
            self._parents[axis] = axis = self._parents.get(parent, parent)
        return axis

    def _join(self, a: Axis, b: Axis) -> None:
        self._parents[self._find(a)] = self._find(b)

    def join(self, a: Var, b: Var, skipped: int = 0) -> None:
        """`a` is `b`, or with `skipped` a stack of such arrays."""
        self._vars.update({a: None, b: None})
        self._crossed += [(a, 0)] * skipped
        for axis in range(len(b.shape)):
            self._join((a, axis + skipped), (b, axis))

    def _add(self, call: Call) -> None:
        if call.regions:
            self._add_regions(call)
            return
        self._vars.update(dict.fromkeys((*call.operands, *call.results)))
        links = [(x, a, b) for x, a, b in _links(call) if x.shape[a] > 1]
        for x, axis, into in links:
            self._join((x, axis), (call.results[0], into))
        for x in call.operands:
            # An operand that is given twice has to run along the axis both times.
            linked = [axis for other, axis, _ in links if other is x]
            times = call.operands.count(x)
            self._crossed += [(x, n) for n in range(len(x.shape)) if linked.count(n) < times]
        if call.name not in ("arange", "broadcast_to"):
            made = {into for _, _, into in links}
            results = ((x, axis) for x in call.results for axis in range(len(x.shape)))
            self._crossed += [(x, axis) for x, axis in results if axis not in made]

    def _add_regions(self, call: Call) -> None:
        carried = len(call.results) if call.name == "switch" else carried_count(call)
        test = call.regions[0].yields[0].call if lane_conditions(call) else None
        for region in call.regions:
            for inner in region.calls:
                if inner is not test:
                    self._add(inner)
            for number, (outer, x) in enumerate(zip(call.operands, region.arguments, strict=False)):
                self.join(outer, x, number >= carried)
                if number < carried:
                    self.join(call.results[number], x)
        for region in call.regions[call.name == "while" :]:
            for number, (result, x) in enumerate(zip(call.results, region.yields, strict=True)):
                self.join(result, x, number >= carried)


def _trailing(x: Var, rank: int, count: int | None = None) -> Links:
    """The first `count` axes of `x`, which broadcast to those that end at `rank`."""
    count = len(x.shape) if count is None else count
    return ((x, axis, axis + rank - count) for axis in range(count))


def _links(call: Call) -> Links:
    if not call.operands or len(call.results) != 1:
        return
    name, x, shape = call.name, call.operands[0], call.results[0].shape
    if name in ELEMENTWISE or name == "broadcast_to":
        for each in call.operands if name != "view" or x.shape == shape else ():
            yield from _trailing(each, len(shape))
    elif name == "reshape":
        places = {(math.prod(shape[:axis]), n): axis for axis, n in enumerate(shape)}
        for axis, n in enumerate(x.shape):
            if (place := (math.prod(x.shape[:axis]), n)) in places:
                yield x, axis, places[place]
    elif name == "transpose":
        yield from ((x, axis, into) for into, axis in enumerate(call.attributes["axes"]))
    elif name in REDUCTIONS or name == "logsumexp":
        kept = [axis for axis in range(len(x.shape)) if axis not in reduced_axes(call)]
        keeps_all = call.attributes["keepdims"]
        yield from ((x, axis, axis if keeps_all else into) for into, axis in enumerate(kept))
    elif name in ("addmm", "matmul"):
        yield from _product_links(call)
    elif name in ("index", "take"):
        yield from _gather_links(call)
    else:
        for each, axis in _unchanged_axes(call):
            yield each, axis, axis


def _unchanged_axes(call: Call) -> Iterator[Axis]:
    name, x, shape = call.name, call.operands[0], call.results[0].shape
    if name in (*_ALONG_ONE_AXIS, "take_along_axis"):
        along = call.attributes["axis"]
        yield from ((each, n) for each in call.operands for n in range(len(shape)) if n != along)
        if name == "take_along_axis":
            yield call.operands[1], along
    elif name in ("getitem", "pad", "slice", "slice_update"):
        parts = call.operands[: 1 + (name == "slice_update")]
        steps = call.attributes["steps"] if name == "getitem" else [1] * len(shape)
        for axis, size in enumerate(shape):
            if steps[axis] == 1 and all(part.shape[axis] == size for part in (x, *parts)):
                yield from ((part, axis) for part in parts)


def _product_links(call: Call) -> Links:
    (*addend, a, b), rank = call.operands, len(call.results[0].shape)
    row_end = rank - (len(b.shape) > 1)
    for each in addend:
        yield from _trailing(each, rank)
    yield from _trailing(a, row_end, len(a.shape) - 1)
    if len(b.shape) > 1:
        yield from _trailing(b, row_end - (len(a.shape) > 1), len(b.shape) - 2)
        yield b, len(b.shape) - 1, rank - 1


def _gather_links(call: Call) -> Links:
    (x, *indices), rank = call.operands, len(call.results[0].shape)
    first = call.attributes["axis"] if call.name == "take" else 0
    added = rank - len(x.shape)
    yield from ((x, axis, axis) for axis in range(first))
    yield from ((x, axis, axis + added) for axis in range(first + len(indices), len(x.shape)))
    for each in indices:
        yield from _trailing(each, first + len(indices) + added)
