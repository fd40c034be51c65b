"""Decides what the workers of a device share, and estimates the time that this takes.

Either each worker has a lane of its own, or a team has one lane and shares its long loops. A team
is a threadgroup on a GPU, and the elements of a vector on a CPU.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ....targets.kernels import KernelSupport
from .indices import Atom, Index
from .program import Program
from .scalars import Loop, Node, Store

# In additions. Any other operator counts as one.
WEIGHTS = {
    **dict.fromkeys(("div", "rem", "sqrt", "rsqrt", "bf16_bits", "f16_bits"), 4),
    **dict.fromkeys(("exp", "log", "log2", "sin", "cos", "tanh"), 16),
}
_OF_THE_LIBRARY = "acos acosh asin asinh atan atan2 atanh cosh erf fmod pow sinh tan"
_ONE_AT_A_TIME = frozenset(_OF_THE_LIBRARY.split())
_SHORTEST_SHARED_BY_THREADS = 64
_MOST_COPIES, _LONGEST_COPIED_CODE = 8, 800


class Schedule(NamedTuple):
    team: int
    # The lane variable that runs along a vector, or else the loops that a team shares.
    along: Atom | None = None
    shared: tuple[Loop, ...] = ()
    # How many vectors take each step together, to hide the wait for the last step's results.
    copies: int = 1

    @property
    def varying(self) -> int:
        """The scope of what differs within a team."""
        return sum(loop.bit for loop in self.shared) if self.along is None else self.along.scope

    def stride(self, index: Index) -> int | None:
        """How far apart the workers of a team are, if they are evenly spaced."""
        moving = [(x, n) for x, n in index.terms.items() if x.scope & self.varying]
        if any(x.name != "variable" for x, _ in moving):
            return None
        return sum(factor for _, factor in moving)


class Effort(NamedTuple):
    # Of all workers together, and of one, which has to do them in a row.
    flops: int
    depth: int


def schedule(program: Program, support: KernelSupport) -> Schedule:
    if support.has_vectors:
        best = min(_by_vectors(program, support), key=lambda s: effort(program, s, support).flops)
        return best._replace(copies=_copies(program, best))
    shared = tuple(_outermost(program, None, _SHORTEST_SHARED_BY_THREADS))
    if not shared:
        return Schedule(1)
    team = min(support.team, _power_of_two(max(loop.trips for loop in shared) // 2))
    together = Schedule(team, shared=shared)
    # Neighbouring threads should read neighbouring elements.
    reads_rows = any(together.stride(index) == 1 for index in _addresses(program))
    is_full = math.prod(program.lanes.values()) >= support.workers
    return Schedule(1) if is_full and not reads_rows else together


def _by_vectors(program: Program, support: KernelSupport) -> Iterator[Schedule]:
    for lane, extent in reversed(program.lanes.items()):
        yield Schedule(min(support.team, _power_of_two(extent)), along=lane)
    for shortest in (2, support.team):
        for shared in (_innermost(program, None, shortest), _outermost(program, None, shortest)):
            if loops := tuple(shared):
                least = min(loop.trips for loop in loops)
                yield Schedule(min(support.team, _power_of_two(least)), shared=loops)
    yield Schedule(1)


def _copies(program: Program, plan: Schedule) -> int:
    if plan.along is None or not any(loop.kind != "each" for loop in program.loops):
        return 1
    vectors = math.prod(program.lanes.values()) // plan.team
    length = sum(
        WEIGHTS.get(getattr(x, "name", ""), 1) for block in program.blocks.values() for x in block
    )
    return _power_of_two(max(1, min(_MOST_COPIES, vectors // 4, _LONGEST_COPIED_CODE // length)))


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() - 1


def _inner_loops(program: Program, outer: Loop | None) -> list[Loop]:
    return [item for item in program.blocks[outer] if isinstance(item, Loop)]


def _outermost(program: Program, outer: Loop | None, shortest: int) -> Iterator[Loop]:
    for loop in _inner_loops(program, outer):
        if loop.kind != "steps" and loop.trips >= shortest:
            yield loop
        else:
            yield from _outermost(program, loop, shortest)


def _innermost(program: Program, outer: Loop | None, shortest: int) -> Iterator[Loop]:
    for loop in _inner_loops(program, outer):
        if inner := list(_innermost(program, loop, shortest)):
            yield from inner
        elif loop.kind != "steps" and loop.trips >= shortest:
            yield loop


def address_of(item: object) -> Index | None:
    if isinstance(item, Store):
        return item.offset
    return item.args[0] if isinstance(item, Node) and item.name == "load" else None


def _addresses(program: Program) -> Iterator[Index]:
    items = (item for block in program.blocks.values() for item in block)
    return filter(None, map(address_of, items))


def effort(program: Program, plan: Schedule, support: KernelSupport) -> Effort:
    # What a vector cannot do at once, it does element by element.
    apart = plan.team if support.has_vectors else 1

    def weight(item: object) -> int:
        if isinstance(item, Loop):
            each = 2 + sum(map(weight, program.blocks[item]))
            if item not in plan.shared:
                return item.trips * each
            return -(-item.trips // plan.team) * each + 3 * plan.team.bit_length()
        if (address := address_of(item)) is not None:
            return 2 if plan.stride(address) in (0, 1) else 2 * apart + 2
        name = item.name if isinstance(item, Node | Atom) else ""
        return 30 * apart if name in _ONE_AT_A_TIME else WEIGHTS.get(name, 1)

    depth, teams = sum(map(weight, program.blocks[None])), math.prod(program.lanes.values())
    if plan.along is not None:
        extent = program.lanes[plan.along]
        teams = teams // extent * -(-extent // plan.team)
    return Effort(teams * depth * (support.team if support.has_vectors else plan.team), depth)
