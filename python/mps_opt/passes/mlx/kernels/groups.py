"""Decides which calls of a block share a kernel.

It goes from the last call to the first. Each group knows which elements of its inputs it reads, and
how often. A call joins the group that reads it, unless too much work would then be repeated, or be
done by too few workers. A call that joins none is the root of a new group, and gives it its lanes.
"""

import functools
import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ....ir.dtypes import F64
from ....rewrite.driver import Decline
from ....targets.kernels import KernelSupport
from .axes import Axes
from .elementwise import ELEMENTWISE
from .frames import Frame, answer
from .graph import Body, Call, Var
from .indices import LANES, Point, scope_of
from .loops import carried_count, is_unrolled
from .numbers import held
from .program import MOST_UNROLLED_STORES, WHOLE, Writer
from .reductions import REDUCTIONS
from .scalars import Node, Pool
from .schedule import WEIGHTS

_GATHERS = ("concatenate", "index", "pad", "slice", "take", "take_along_axis")
# All else that has a rule is MLX's own, outside a loop.
FUSED = frozenset({*ELEMENTWISE, *REDUCTIONS, *_GATHERS, "for", "while"})
_WEIGHTS = {
    **WEIGHTS,
    **dict.fromkeys(("astype", "contiguous", "view"), 0),
    **dict.fromkeys((*_GATHERS, "divide", "floor_divide", "remainder"), 4),
    **dict.fromkeys(("log1p", "nn.gelu_approx", "nn.silu", "sigmoid"), 24),
    **dict.fromkeys(("erf", "erfinv", "expm1", "logaddexp", "nn.gelu", "power"), 48),
}
# For each element that it writes or reduces, a kernel may repeat so many operations.
_SPARE_OPERATIONS = 16
# Storing an element and reading it back is worth about so many.
_OPERATIONS_OF_A_ROUND_TRIP = 4
_MOST_CODE, _MOST_COPIES = 4000, 16
# A cheap array that is this many times larger than its sources is made again wherever it is read.
_LEAST_GROWTH, _MOST_REPEATED_OPERATIONS = 8, 24

# How often a kernel needs each element.
Reads = dict[Point, int]


@functools.lru_cache(1024)
def _count(extents: tuple[int, ...], scope: int) -> int:
    return math.prod(n for axis, n in enumerate(extents) if scope >> axis & 1)


class Output(NamedTuple):
    """A result is stored in `shape`, each axis of which has a variable of the group, or WHOLE."""

    shape: tuple[int, ...]
    variables: tuple[int, ...]


class Group:
    def __init__(self, root: Call, extents: tuple[int, ...], lanes: int) -> None:
        self.root, self.extents, self.pool = root, extents, Pool()
        self.variables = [self.pool.variable(1 << axis, n) for axis, n in enumerate(extents)]
        # A bit for each variable that is a lane. Each lane goes through the others by itself.
        self.lanes = lanes
        self.members = [root]
        self.outputs: dict[Var, Output] = {}
        self.inputs: dict[Var, Reads] = {}
        # The position of the first call that needs an output.
        self.needed_at = math.inf
        # In operations: its length, what its calls need, and how many more it may yet spend.
        self.code = self.work = 0
        self.allowance = 0.0

    @property
    def is_loop(self) -> bool:
        return bool(self.root.regions) and not is_unrolled(self.root)

    def count(self, scope: int) -> int:
        return _count(self.extents, scope)

    def lanes_of(self, x: Var) -> list[int]:
        axes = self.outputs[x].variables
        return [WHOLE if axis == WHOLE or not self.lanes >> axis & 1 else axis for axis in axes]

    def absorb(self, other: "Group") -> None:
        self.members += other.members
        self.outputs |= other.outputs
        self.inputs |= other.inputs
        self.needed_at = min(self.needed_at, other.needed_at)
        self.code, self.work = self.code + other.code, self.work + other.work


def groups_of(
    body: Body, support: KernelSupport, kept_out: Collection[Call]
) -> tuple[list[Group], dict[Call, str]]:
    """The groups in the order of their roots, and why each loop that has none was left out.

    A cheap call may be in several groups.
    """
    former = _Former(body, support, kept_out)
    for call in reversed(body.calls):
        former.visit(call)
    return _merged(former.groups[::-1], support), former.declined


def _obstacle(loop: Call, support: KernelSupport) -> str | None:
    if loop.has_effects:
        return "a step has an effect, such as a callback"
    # A loop that only passes such an array on is not marked for the CPU stream.
    is_wide = not support.has_vectors and any(x.dtype == F64 for x in loop.reads)
    return "the GPU has no float64" if is_wide else None


def _weight(call: Call) -> int:
    if not call.regions:
        return 0 if call.is_free else _WEIGHTS.get(call.name, 1)
    steps = call.attributes["steps"] if is_unrolled(call) else 1
    return steps * sum(_weight(inner) for region in call.regions for inner in region.calls)


def _work(call: Call) -> int:
    """The operations of a plain run."""
    if not call.regions:
        return (
            _weight(call) * (call.operands[0] if call.name in REDUCTIONS else call.results[0]).size
        )
    steps = call.attributes.get("steps") or 1
    return steps * sum(_work(inner) for region in call.regions for inner in region.calls)


def _length(call: Call) -> int:
    """The terms of each element."""
    return call.operands[0].size // call.results[0].size if call.name in REDUCTIONS else 1


def _repeatable(body: Body) -> set[Call]:
    """The elementwise calls that make a large array of small ones, in a few operations."""
    recipes: dict[Var, tuple[int, int]] = {}
    found = set()
    for call in body.calls:
        if not (call.is_free or call.name in ELEMENTWISE):
            continue
        operations, source, (result,) = _weight(call), 0, call.results
        for x in set(call.operands):
            count, size = recipes.get(x) or (0, x.size)
            operations, source = operations + count, max(source, size)
        is_larger = result.size >= max(_LEAST_GROWTH * source, 2)
        if call.is_free or (is_larger and operations <= _MOST_REPEATED_OPERATIONS):
            recipes[result] = operations, min(source, result.size)
            found.add(call)
    return found


class _Former:
    def __init__(self, body: Body, support: KernelSupport, kept_out: Collection[Call]) -> None:
        self._body, self._support, self._kept_out = body, support, kept_out
        self._repeatable = _repeatable(body)
        self.groups: list[Group] = []
        self.declined: dict[Call, str] = {}
        self._readers: dict[Var, dict[Group, None]] = {}
        # The first call outside all groups that reads a value, itself or through views.
        self._first_outside: dict[Var, float] = {}
        self._leave_out(body.end)

    def _leave_out(self, call: Call, position: float | None = None) -> None:
        position = call.position if position is None else position
        for x in call.reads:
            if position < self._first_outside.get(x, math.inf):
                self._first_outside[x] = position

    def visit(self, call: Call) -> None:
        if call.is_free:
            self._leave_out(call, self._first_outside.get(call.results[0], math.inf))
            return
        if call.name not in FUSED or not call.is_plain or call in self._kept_out:
            self._leave_out(call)
            return
        if call.regions and (obstacle := _obstacle(call, self._support)):
            self._leave_out(call)
            self.declined[call] = obstacle
            return
        readers = {group: None for x in call.results for group in self._readers.get(x, ())}
        if call in self._repeatable:
            readers = {group: None for group in readers if not self._join(group, call, {})}
            if not readers and self._first_outside.get(call.results[0], math.inf) == math.inf:
                return
        elif readers and (not call.regions or is_unrolled(call)):
            earliest = min(readers, key=lambda group: group.root.position)
            if self._join_with_outputs(earliest, call):
                return
        try:
            self._start(call)
        except Decline as reason:
            self._leave_out(call)
            if call.regions:
                self.declined[call] = str(reason)

    def _needed_at(self, x: Var, but: Group | None = None) -> float:
        readers = (group.root.position for group in self._readers.get(x, ()) if group is not but)
        return min([self._first_outside.get(x, math.inf), *readers])

    def _start(self, call: Call) -> None:
        results = [x for x in call.results if x.users]
        if not results:
            raise Decline("nothing reads it")
        group = _loop_group(call, results) if call.regions else _plain_group(call)
        if call.name in ELEMENTWISE:
            wanted = {results[0]: {tuple(group.variables): group.count(group.lanes)}}
            reads = self._reads(group, call, wanted, group.lanes)
        else:
            reads = self._reads_of_a_root(group, call, results)
        if len(dict(reads)) + len(results) > self._support.most_buffers:
            raise Decline("it has too many arrays")
        points = max(results[0].size * _length(call), self._support.workers)
        rates = self._support.rates
        group.allowance = _SPARE_OPERATIONS * points + rates.launch_seconds * rates.flops_per_second
        group.code, group.work = _weight(call), _work(call)
        group.needed_at = min(map(self._needed_at, results))
        self._add_inputs(group, reads)
        self.groups.append(group)

    def _reads_of_a_root(
        self, group: Group, call: Call, results: list[Var]
    ) -> list[tuple[Var, Reads]]:
        frame, found = self._recording(group, call)
        writer = Writer(frame)
        for x in results:
            lanes = [None if n == WHOLE else group.variables[n] for n in group.lanes_of(x)]
            if group.lanes_of(x) == _own_lanes(x) and not call.regions:
                answer(frame.read(x, tuple(group.variables)))  # No matter where it is stored.
            else:
                answer(writer.write(0, x, lanes))
        return list(_counted(group, found, 0, group.count(group.lanes)).items())

    def _recording(self, group: Group, call: Call) -> tuple[Frame, list[tuple[Var, Point]]]:
        """A frame that computes only `call` and free calls, and the list of what else it reads."""
        found: list[tuple[Var, Point]] = []

        def given(x: Var, point: Point) -> Node | None:
            if x.call is not None and (x.call is call or x.call.is_free):
                return None
            found.append((x, point))
            return group.pool.op("input", held(x.dtype), group.pool.zero, *point, detail=x)

        return Frame(group.pool, self._body, given), found

    def _add_inputs(self, group: Group, reads: Iterable[tuple[Var, Reads]]) -> None:
        for x, points in reads:
            known = group.inputs.setdefault(x, {})
            for point, times in points.items():
                known[point] = max(times, known.get(point, 0))
            self._readers.setdefault(x, {})[group] = None

    def _join_with_outputs(self, group: Group, call: Call) -> bool:
        """What others read too is stored, if the kernel runs before them."""
        outputs, needed_at = {}, math.inf
        for x in call.results:
            if (position := self._needed_at(x, but=group)) == math.inf:
                continue
            output = None if group.is_loop else _output(group, x)
            if output is None or position <= group.root.position:
                return False
            outputs[x], needed_at = output, min(needed_at, position)
        if not self._join(group, call, outputs):
            return False
        group.needed_at = min(group.needed_at, needed_at)
        return True

    def _join(self, group: Group, call: Call, outputs: dict[Var, Output]) -> bool:
        wanted = {x: group.inputs[x] for x in call.results if x in group.inputs}
        copies = max(map(len, wanted.values()))
        code = _weight(call) * copies
        if group.code + code > _MOST_CODE or (copies > _MOST_COPIES and not group.is_loop):
            return False
        lanes = self._lanes_with(group, call, wanted)
        waste = self._waste(group, call, wanted, lanes)
        if waste > group.allowance and call not in self._repeatable:
            return False
        try:
            reads = self._reads(group, call, wanted, lanes)
        except Decline:
            return False
        added = {x for x, _ in reads if x not in group.inputs}
        buffers = len(group.inputs) - len(wanted) + len(added) + len(group.outputs) + len(outputs)
        if buffers > self._support.most_buffers:
            return False
        for x in wanted:
            del group.inputs[x], self._readers[x][group]
        self._add_inputs(group, reads)
        group.members.append(call)
        group.outputs |= outputs
        group.lanes, group.code, group.work = lanes, group.code + code, group.work + _work(call)
        group.allowance -= min(waste, group.allowance)
        return True

    def _lanes_with(self, group: Group, call: Call, wanted: dict[Var, Reads]) -> int:
        """If a whole row reads one reduction, then one lane has the row, and reduces it once."""
        if call.name not in REDUCTIONS or group.is_loop:
            return group.lanes
        return group.lanes & scope_of(tuple(i for point in wanted[call.results[0]] for i in point))

    def _spread(self, times: int, lanes: int, is_serial: bool = False) -> float:
        """So many operations, and those that idle workers could have done meanwhile."""
        support = self._support
        workers = lanes * (1 if is_serial else max(1, min(support.team, times // lanes)))
        return times * max(1.0, support.workers / workers)

    def _waste(self, group: Group, call: Call, wanted: dict[Var, Reads], lanes: int) -> float:
        x = max(wanted, key=lambda each: each.size)
        count, length = group.count(lanes), _length(call)
        times = sum(_times(group, point, n, lanes) for point, n in wanted[x].items())
        here = self._spread(times * length, count, group.is_loop)
        weight = _OPERATIONS_OF_A_ROUND_TRIP if length > 1 else _weight(call)
        waste = weight * max(0.0, here - self._spread(x.size * length, x.size))
        if lanes != group.lanes:
            before = self._spread(group.work, group.count(group.lanes))
            waste += max(0.0, self._spread(group.work, count) - before)
        return waste

    def _reads(
        self, group: Group, call: Call, wanted: dict[Var, Reads], lanes: int
    ) -> list[tuple[Var, Reads]]:
        if call.name not in ELEMENTWISE or call.name == "view":
            return self._followed(group, call, wanted, lanes)
        # It reads where it is read. Only views and broadcasts need a closer look.
        shape, points = call.results[0].shape, wanted[call.results[0]]
        reads: list[tuple[Var, Reads]] = []
        for x in call.operands:
            if x.shape == shape and (x.call is None or not x.call.is_free):
                reads.append((x, points))
            elif x.shape or x.call is None or x.call.name != "array":
                reads += self._followed(group, call, {x: points}, lanes)
        return reads

    def _followed(
        self, group: Group, call: Call, wanted: dict[Var, Reads], lanes: int
    ) -> list[tuple[Var, Reads]]:
        """What is read for these elements of a call's results, or of its broadcast operands."""
        reads: list[tuple[Var, Reads]] = []
        frame, found = self._recording(group, call)
        for x, points in wanted.items():
            for point, times in points.items():
                first = len(group.pool.loops)
                answer(frame.read(x, point if x.call is call else frame.broadcast(x, point)[2]))
                reads += _counted(group, found, first, _times(group, point, times, lanes)).items()
                found.clear()
        return reads


def _times(group: Group, point: Point, times: int, lanes: int) -> int:
    """What depends on the lane alone is hoisted out of every loop."""
    return times if scope_of(point) & ~lanes else group.count(lanes)


def _counted(
    group: Group, found: list[tuple[Var, Point]], first: int, times: int
) -> dict[Var, Reads]:
    """Multiplies `times` by the trips of the loops from `first` on that are around each read."""
    reads: dict[Var, Reads] = {}
    for x, point in found:
        trips, scope = 1, scope_of(point)
        for loop in reversed(group.pool.loops[first:]):
            if scope & loop.bit:
                trips, scope = trips * loop.trips, scope | loop.scope
        reads.setdefault(x, {})[point] = times * trips
    return reads


def _own_lanes(x: Var) -> list[int]:
    return [axis if n > 1 else WHOLE for axis, n in enumerate(x.shape)]


def _plain_group(call: Call) -> Group:
    (x,) = call.results
    axes = _own_lanes(x)
    # A lane makes all the parts of a short join, rather than choosing among them.
    if call.name == "concatenate" and x.shape[call.attributes["axis"]] <= MOST_UNROLLED_STORES:
        axes[call.attributes["axis"]] = WHOLE
    return _group(call, x.shape, {x: axes})


def _loop_group(call: Call, results: list[Var]) -> Group:
    """The lanes are those of the largest part of the state."""
    axes, state = Axes([call]), call.results[: carried_count(call)] or call.results
    largest = max(state, key=lambda x: x.size)
    numbers = {lane: axis for axis, lane in enumerate(axes.lanes(largest)) if lane is not None}
    places = {x: [numbers.get(lane, WHOLE) for lane in axes.lanes(x)] for x in results}  # type: ignore[arg-type]
    return _group(call, largest.shape, places)


def _group(root: Call, extents: tuple[int, ...], places: dict[Var, list[int]]) -> Group:
    used = {axis for axes in places.values() for axis in axes if axis != WHOLE}
    group = Group(root, extents, sum(1 << axis for axis in used))
    group.outputs = {x: Output(x.shape, tuple(axes)) for x, axes in places.items()}
    return group


def _output(group: Group, x: Var) -> Output | None:
    """How to store `x`, if the group reads each of its elements at one point of its own."""
    if x.shape == group.extents and next(iter(group.inputs.get(x, ())), ()) == (*group.variables,):
        return Output(x.shape, tuple(_own_lanes(x)))
    for point in group.inputs.get(x, ()):
        offset = group.pool.ravel(point, x.shape)
        terms, stride = sorted(offset.terms.items(), key=lambda term: term[1]), 1
        for atom, factor in terms:
            is_next = atom.name == "variable" and atom.scope & LANES and factor == stride
            stride = stride * (atom.high + 1) if is_next else -1
        if stride == x.size == group.count(group.lanes | offset.scope) and not offset.offset:
            axes = tuple(atom.scope.bit_length() - 1 for atom, _ in reversed(terms))
            shape = tuple(group.extents[axis] for axis in axes)
            if shape != tuple(n for n in x.shape if n > 1):
                return Output(shape, axes)
            each = iter(axes)
            return Output(x.shape, tuple(next(each) if n > 1 else WHOLE for n in x.shape))
    return None


def _merged(groups: list[Group], support: KernelSupport) -> list[Group]:
    """Merges a kernel into a later one of its shape, if they are small or share an input."""
    kept: dict[Group, None] = {}
    # A pass over so many bytes takes no longer than its launch.
    small = support.rates.launch_seconds * support.rates.bytes_per_second
    waiting: dict[tuple[tuple[int, ...], int, int], list[Group]] = {}
    for group in groups:
        kept[group] = None
        if group.is_loop:
            continue
        earlier = waiting.setdefault((group.extents, group.lanes, _length(group.root)), [])
        earlier[:] = [each for each in earlier[-8:] if each.needed_at > group.root.position]
        for other in list(earlier):
            inputs, size = other.inputs.keys() | group.inputs.keys(), math.prod(group.extents)
            fits = len(inputs) + len(other.outputs) + len(group.outputs) <= support.most_buffers
            shares = any(x.size >= size for x in other.inputs.keys() & group.inputs.keys())
            is_small = all(x.nbytes <= small for x in (*inputs, *other.outputs, *group.outputs))
            is_apart = inputs.isdisjoint([*other.outputs, *group.outputs])
            is_short = other.code + group.code <= _MOST_CODE
            if (
                fits
                and is_short
                and is_apart
                and (shares or (is_small and not support.has_vectors))
            ):
                group.absorb(other)
                earlier.remove(other)
                del kept[other]
        earlier.append(group)
    return list(kept)
