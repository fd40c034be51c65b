"""From the body of a kernel to the statements of one lane, in order and each in its loop."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....rewrite.driver import require
from . import elementwise, movement  # noqa: F401  They register rules.
from .frames import Asking, Frame, answer
from .graph import Body, Var
from .indices import Atom, Index, Point
from .loops import carried_count, is_unrolled, steps_of
from .numbers import from_stored, stored, to_stored
from .reductions import loops_over
from .scalars import Item, Loop, Node, Pool, Store

# Stands for the lane axis of a result's axis that each lane goes through by itself.
WHOLE = -1
# The axes that a lane goes through are written out, if they have no more elements than this.
MOST_UNROLLED_STORES = 4

# For each axis of each result, the number of its lane axis.
Lanes = Sequence[Sequence[int]]
# None stands for the place where a loop tests its condition.
Statement = Node | Atom | Store | Loop | None


@dataclass
class Program:
    pool: Pool
    body: Body
    # The extent of each lane variable, the outermost first.
    lanes: dict[Atom, int]
    # The statements of each loop, and under None those outside all loops.
    blocks: dict[Loop | None, list[Statement]]
    indices: list[Index]

    @property
    def loops(self) -> list[Loop]:
        return [loop for loop in self.blocks if loop is not None]

    @property
    def needs_wide_offsets(self) -> bool:
        """Whether 32 bits might overflow. A loop's counter passes its end by up to a team."""
        sizes = (
            abs(i.offset) + sum(abs(n) * max(x.high, 1) for x, n in i.terms.items())
            for i in self.indices
        )
        return max([*sizes, math.prod(self.lanes.values())]) >= (1 << 31) - 1024


def program_of(body: Body, lanes: Lanes) -> Program:
    """Raises `Decline` for a body that no kernel can compute."""
    pool, extents = Pool(), dict[int, int]()
    require(len(lanes) == len(body.yields) > 0, "`lanes` needs an entry for each result")
    for x, axes in zip(body.yields, lanes, strict=True):
        own = [axis for axis in axes if axis != WHOLE]
        fits = len(axes) == len(x.shape) and len(set(own)) == len(own) and x.size > 0
        require(fits and all(0 <= axis < 64 for axis in own), "`lanes` does not fit a result")
        for axis, size in zip(axes, x.shape, strict=True):
            require(axis == WHOLE or extents.setdefault(axis, size) == size, "lanes differ in size")
    variables = {axis: pool.variable(1 << axis, extents[axis]) for axis in sorted(extents)}

    def load(x: Var, point: Point) -> Node | None:
        if x.call is not None:
            return None
        require(x.size > 0 and x.dtype.kind != "c", "an input is empty or complex")
        loaded = pool.op("load", stored(x.dtype), pool.ravel(point, x.shape), detail=x.number)
        return from_stored(loaded, x.dtype)

    writer = Writer(Frame(pool, body, load))
    for number, (x, axes) in enumerate(zip(body.yields, lanes, strict=True)):
        answer(writer.write(number, x, [variables.get(axis) for axis in axes]))
    atoms = {variables[axis].lone_atom: extents[axis] for axis in variables if extents[axis] > 1}
    program = Program(pool, body, atoms, {None: []}, [])  # type: ignore[arg-type]
    _place(program, writer.effects)
    _merge_lanes(program)
    return program


def _is_of_a_loop(x: Var) -> bool:
    return x.call is not None and x.call.name in ("for", "while") and not is_unrolled(x.call)


def _step_axes(x: Var) -> int:
    """How many of the first axes count the steps of loops."""
    if x.call is None or x.call.name != "for" or x.number < carried_count(x.call):
        return 0
    row = x.call.regions[0].yields[x.number]
    return 1 + (_step_axes(row) if row.body is x.call.regions[0] else 0)


class Writer:
    """Makes the stores of results."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._pool = frame, frame.pool
        self.effects: list[Store | Loop] = []
        self._shape: tuple[int, ...] = ()
        self._rows: dict[tuple[int, ...], tuple[list[Store | Loop], Point]] = {}

    def write(self, number: int, x: Var, lanes: list[Index | None]) -> Asking[None]:
        self._shape = x.shape
        steps = _step_axes(x)
        require(not any(lanes[:steps]), "the steps of a loop are not lanes")
        sizes = tuple(n for n, lane in zip(x.shape, lanes, strict=True) if lane is None)[steps:]
        if _is_of_a_loop(x) or math.prod(sizes) <= MOST_UNROLLED_STORES:
            effects = self.effects
            places: Iterator[Point] = (tuple(map(self._pool.index, at)) for at in np.ndindex(sizes))
        else:
            effects, place = self._row(sizes)
            places = iter([place])
        for place in places:
            own = iter(place)
            point = tuple([lane or next(own) for lane in lanes[steps:]])
            yield from self._store(self._frame, effects, number, x, (), point, steps)

    def _row(self, sizes: tuple[int, ...]) -> tuple[list[Store | Loop], Point]:
        """Results with equal rows share their loops, and so their work."""
        if sizes not in self._rows:
            (loops, point), effects, scope = loops_over(self._pool, "each", sizes), self.effects, 0
            for loop in loops:
                effects.append(loop)
                loop.scope, effects, scope = scope, loop.effects, scope | loop.bit
            self._rows[sizes] = effects, point
        return self._rows[sizes]

    def _store(
        self,
        frame: Frame,
        effects: list[Store | Loop],
        number: int,
        x: Var,
        counters: Point,
        point: Point,
        depth: int,
    ) -> Asking[None]:
        """The rows of a loop are stored by that loop, `depth` loops further in."""
        if depth == 0:
            offset = self._pool.ravel((*counters, *point), self._shape)
            effects.append(Store(number, offset, to_stored((yield frame.at(x, point)), x.dtype)))
            return
        assert x.call is not None
        steps = yield from steps_of(frame, x.call)
        if steps.loop not in effects:
            effects.append(steps.loop)
        row, counters = steps.step.body.yields[x.number], (*counters, steps.loop.counter)
        yield from self._store(
            steps.step, steps.loop.effects, number, row, counters, point, depth - 1
        )
        yield from steps.settle()


class _Test:
    """Stands for the place in a loop where its condition is known."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


def _needs(item: Item | _Test) -> Sequence[Item | _Test]:
    if isinstance(item, Node):
        return [item.detail[0]] if item.name == "result" else item.args
    if isinstance(item, Index):
        return list(item.terms)
    if isinstance(item, Atom):
        return [] if item.source is None else [item.source]
    if isinstance(item, Store):
        return [item.offset, item.value]
    if isinstance(item, _Test):
        return []
    # A step that is not taken must not run, since it might never end.
    test = [] if item.condition is None else [item.condition, _Test(item)]
    parts: list[Any] = [
        item.count,
        *test,
        *item.effects,
        *itertools.chain(*item.registers.values()),
    ]
    parts += (item.reduction or ())[1:]
    return [part for part in parts if part is not None]


def _place(program: Program, effects: list[Store | Loop]) -> None:
    """Puts what the stores need into `program.blocks`, each thing after what it needs."""
    seen: set[int] = set()
    stack: list[tuple[Item | _Test | None, Iterator[Item | _Test]]] = [(None, iter(effects))]
    while stack:
        item, needs = stack[-1]
        for need in needs:
            if id(need) not in seen:
                if not isinstance(need, _Test):
                    seen.add(id(need))
                stack.append((need, iter(_needs(need))))
                break
        else:
            stack.pop()
            if item is not None:
                _add(program, item, stack[-1][0])


def _add(program: Program, item: Item | _Test, needed_by: Item | _Test | None) -> None:
    blocks, home = program.blocks, program.pool.home
    if isinstance(item, (Node, Atom)):
        if item.name not in ("constant", "register", "result", "variable"):
            blocks.setdefault(home(item.scope), []).append(item)
    elif isinstance(item, Index):
        program.indices.append(item)
    elif isinstance(item, _Test):
        blocks.setdefault(item.loop, []).append(None)
    elif isinstance(item, Store):
        blocks.setdefault(needed_by, []).append(item)  # type: ignore[arg-type]
    else:
        blocks.setdefault(item, [])
        blocks.setdefault(home(item.scope), []).append(item)


def _merge_lanes(program: Program) -> None:
    """Two lane variables that only ever occur as `n * i + j` become one, which is `j`."""
    lanes = program.lanes
    for outer, inner in itertools.pairwise(list(lanes)):
        size = lanes[inner]
        if all(i.terms.get(outer, 0) == size * i.terms.get(inner, 0) for i in program.indices):
            lanes[inner] *= lanes.pop(outer)
