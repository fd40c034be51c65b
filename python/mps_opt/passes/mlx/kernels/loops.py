"""The rules of loops and branches.

A lane keeps a register for each element of the state that it turns out to need, directly or in a
later step. That is right whatever the loop does, and it ends soon if the lanes are independent.
"""

from collections.abc import Callable

from ....dialects.access import group_operands
from ....rewrite.driver import require
from .frames import Asking, Element, Frame, element_of
from .graph import Call, Var
from .indices import LANES, Index, Point, scope_of
from .movement import chosen, replaced
from .numbers import held
from .reductions import MOST_UNROLLED_IN_A_LOOP
from .scalars import Node

MOST_REGISTERS = 128
# Threefry has 5 steps. Written out, its rotations are constants.
_MOST_UNROLLED_STEPS = 8


def carried_count(call: Call) -> int:
    return len(call.operands if call.name == "while" else group_operands(call.op, call.operands)[0])


def is_unrolled(call: Call) -> bool:
    if call.name != "for" or call.attributes["steps"] is None:
        return False
    is_short = call.attributes["steps"] <= _MOST_UNROLLED_STEPS
    return is_short and len(call.results) == carried_count(call)


def lane_conditions(call: Call) -> Var | None:
    """The array of conditions of a `while` that goes on as long as any of them holds."""
    test = call.regions[0].yields[0].call if call.name == "while" else None
    is_own = test is not None and test.results[0].body is call.regions[0]
    return test.operands[0] if test is not None and is_own and test.name == "any" else None


class Steps:
    """One loop of a lane."""

    def __init__(self, frame: Frame, call: Call, count: Index | None, scope: int) -> None:
        self.call, self._outside, self._carried = call, frame, carried_count(call)
        self.loop = frame.pool.loop("steps", count, scope)
        *first, self.step = (
            Frame(frame.pool, region, self._argument, frame, scope | self.loop.bit)
            for region in call.regions
        )
        self._test = first[0] if first else None
        self._registers: dict[tuple[int, Point], Node] = {}
        self._pending: list[tuple[int, Point]] = []

    def _argument(self, x: Var, point: Point) -> Node | Element | None:
        if x.call is not None:
            return None
        if x.number >= self._carried:
            return self._outside.read(self.call.operands[x.number], (self.loop.counter, *point))
        if self.step.body.yields[x.number] is self.step.body.arguments[x.number]:
            return self._outside.read(self.call.operands[x.number], point)
        return self._state(x, point)

    def _state(self, x: Var, point: Point) -> Element:
        for axis, index in enumerate(point):
            if index.scope & ~LANES & ~self.loop.scope:
                is_short = x.shape[axis] <= MOST_UNROLLED_IN_A_LOOP
                require(is_short, f"a step reads across {x.shape[axis]} elements of the state")
                return (yield from chosen(index, self._along(x, point, axis)))
        return self.register(x.number, point)

    def _along(self, x: Var, point: Point, axis: int) -> Callable[[int], Element]:
        return lambda place: self._state(x, replaced(point, axis, self.step.pool.index(place)))

    def register(self, number: int, point: Point) -> Node:
        if (key := (number, point)) not in self._registers:
            is_small = len(self._registers) < MOST_REGISTERS
            require(is_small, f"a lane would keep more than {MOST_REGISTERS} numbers")
            dtype, scope = held(self.call.operands[number].dtype), self.step.scope | scope_of(point)
            self._registers[key] = self.step.pool.leaf("register", dtype, self.loop, scope)
            self._pending.append(key)
        return self._registers[key]

    def settle(self) -> Asking[None]:
        """Gives each register its first and its next value, which may call for more registers."""
        while True:
            while self._pending:
                number, point = key = self._pending.pop()
                first = yield self._outside.at(self.call.operands[number], point)
                following = yield self.step.at(self.step.body.yields[number], point)
                self.loop.registers[self._registers[key]] = first, following
            if self._test is not None:
                self.loop.condition = yield from self._condition(self._test)
            if not self._pending:
                return

    def _condition(self, test: Frame) -> Element:
        """Under `vmap`, a lane whose condition fails keeps its state, and so may as well stop."""
        flags = lane_conditions(self.call)
        if flags is None or not self._has_lanes(flags):
            return (yield test.at(test.body.yields[0], ()))
        masks = {
            following.args[0]
            if following.name == "select" and following.args[2] is register
            else None: None
            for register, (_, following) in self.loop.registers.items()
            if following is not register
        }
        points = [
            point
            for (x, point), node in self.step.known.items()
            if node in masks and x.shape == flags.shape
        ]
        own: dict[Node, None] = {}
        for point in points:
            own[(yield test.at(flags, point))] = None
        are_kept = bool(masks) and masks.keys() <= own.keys()
        require(are_kept, "a lane's state changes after its own condition has failed")
        found, *others = own
        for other in others:
            found = found | other
        return found

    def _has_lanes(self, flags: Var) -> bool:
        """A lane that holds the whole of a small state can test all the conditions itself."""
        is_whole = not any(scope_of(point) for _, point in self._registers)
        return flags.size > MOST_UNROLLED_IN_A_LOOP or not is_whole


def steps_of(frame: Frame, call: Call, point: Point = ()) -> Asking[Steps]:
    """Elements share a loop, unless one's place is computed, perhaps from that very loop."""
    scope = (frame.scope | scope_of(point)) & ~LANES
    key = call, scope, *(index for index in point if index.reads_data)
    if key not in frame.kept:
        count = None
        if call.name == "for" and call.attributes["steps"] is not None:
            count = frame.pool.index(call.attributes["steps"])
        elif call.name == "for":
            # No GPU would finish more steps than this.
            count = frame.pool.position((yield frame.at(call.operands[-1], ())), (1 << 31) - 1)
        frame.kept[key] = Steps(frame, call, count, scope)
    return frame.kept[key]  # type: ignore[no-any-return]


@element_of("for", "while")
def last_state(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    require(result.number < carried_count(call), "the rows of an inner loop are read")
    if is_unrolled(call):
        return _unrolled(frame, call, call.attributes["steps"], result.number, point)
    return _after_the_loop(frame, call, result, point)


def _after_the_loop(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    steps = yield from steps_of(frame, call, point)
    register = steps.register(result.number, point)
    yield from steps.settle()
    scope = steps.loop.scope | scope_of(point)
    return frame.pool.leaf("result", register.dtype, (steps.loop, register), scope)


def _unrolled(frame: Frame, call: Call, steps: int, number: int, point: Point) -> Element:
    """An element of the state after so many steps."""
    if steps <= 0:
        return frame.read(call.operands[number], point)
    (region,), carried = call.regions, carried_count(call)

    def argument(x: Var, point: Point) -> Element | None:
        if x.call is not None:
            return None
        if x.number < carried:
            return _unrolled(frame, call, steps - 1, x.number, point)
        return frame.read(call.operands[x.number], (frame.pool.index(steps - 1), *point))

    if (call, steps) not in frame.kept:
        frame.kept[call, steps] = Frame(frame.pool, region, argument, frame, frame.scope)
    return frame.kept[call, steps].read(region.yields[number], point)  # type: ignore[no-any-return]


@element_of("switch")
def switch(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    """Runs every branch, which is safe for all but a loop that might not end."""
    is_open = any(
        inner.name in ("for", "while") and not is_unrolled(inner) for inner in call.nested()
    )
    require(not is_open, "a branch holds a loop")
    if call not in frame.kept:
        frame.kept[call] = [
            Frame(frame.pool, region, lambda x, point: None, frame, frame.scope)
            for region in call.regions
        ]
    index, (*earlier, last) = (yield frame.at(call.operands[0], ())), frame.kept[call]
    found = yield last.at(last.body.yields[result.number], point)
    for number, branch in enumerate(earlier[:2] if index.dtype.kind == "b" else earlier):
        value = yield branch.at(branch.body.yields[result.number], point)
        is_taken = (
            (index if number else ~index) if index.dtype.kind == "b" else index.equals(number)
        )
        found = is_taken.select(value, found)
    return found
