"""What can be proven about a `stablehlo.while`: what never changes, and what counts."""

from typing import NamedTuple

import ml_dtypes
from jaxlib.mlir import ir

from ..ir import dtypes
from ..ir.ops import attr, body, enum_attr, producer, terminator, walk
from ..ir.sizes import larger, proven
from ..ir.spans import Span
from ..ir.types import type_of
from .evaluate import evaluate

MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ", "NE": "NE"}
_EFFECTS = ("custom_call", "infeed", "outfeed", "send", "recv", "rng", "host")
_MOST_BOUNDS = 8


class Bound(NamedTuple):
    """The loop runs until carry `position`, which moves by `step`, reaches `limit`.

    `limit` is the same at every step. If `inclusive`, the carry has to pass it.
    """

    position: int
    step: int
    limit: ir.Value
    inclusive: bool


def has_effects(op: ir.OpView) -> bool:
    """Whether something inside `op` may do more than compute its results."""
    return any(inner.operation.name.partition(".")[2] in _EFFECTS for inner in walk(op))


def carry_of(value: ir.Value) -> tuple[ir.OpView, int] | None:
    """The loop and the position of a value that is an argument of a loop's region."""
    block = value.owner
    if not isinstance(block, ir.Block) or block.owner.operation.name != "stablehlo.while":
        return None
    return block.owner, ir.BlockArgument(value).arg_number


def next_value(loop: ir.OpView, position: int) -> ir.Value:
    return terminator(body(loop, 1)).operands[position]


def is_invariant(loop: ir.OpView, position: int) -> bool:
    following = next_value(loop, position)
    return following in (body(loop, 1).arguments[position], loop.operands[position])


def origin(value: ir.Value) -> ir.Value:
    """`value`, or what it was before loops carried it along unchanged."""
    while (carry := carry_of(value)) is not None and is_invariant(*carry):
        value = carry[0].operands[carry[1]]
    return value


def is_defined_outside(value: ir.Value, loop: ir.OpView) -> bool:
    owner = value.owner
    parent = owner.owner.operation if isinstance(owner, ir.Block) else owner.operation.parent
    while parent is not None and parent != loop.operation:
        parent = parent.parent
    return parent is None


def known_integer(value: ir.Value) -> int | None:
    """The value of an integer scalar, if it is known at compile time."""
    shape, dtype = type_of(value)
    if shape or not dtypes.is_integer(dtype):
        return None
    known = evaluate(origin(value), 64)
    return None if known is None else int(known)


def known_size(value: ir.Value) -> int | None:
    """`known_integer`, which may also be a symbolic size."""
    size = producer(origin(value), "mps.size")
    return known_integer(value) if size is None else attr(size, "value")


def step_of(loop: ir.OpView, position: int) -> int | None:
    """The constant that each step adds to a carry, if it is a counter."""
    update = producer(next_value(loop, position), "stablehlo.add", "stablehlo.subtract")
    if update is None:
        return None
    counter, (left, right) = body(loop, 1).arguments[position], update.operands
    if update.name == "stablehlo.add" and right == counter:
        left, right = right, left
    amount = known_integer(right) if left == counter else None
    if not amount:
        return None
    return amount if update.name == "stablehlo.add" else -amount


def bound_of(loop: ir.OpView) -> Bound | None:
    """The bound of a loop whose whole condition compares a counter with a fixed limit."""
    bounds = bounds_of(loop)
    return bounds[0] if len(bounds) == 1 else None


def bounds_of(loop: ir.OpView) -> list[Bound]:
    """The bounds of a loop that ends at the first of them, and for no other reason."""
    condition = body(loop, 0)
    if any(may_have_effects(op) for op in condition.operations):
        return []
    bounds = [_bound(test, loop) for test in _conjuncts(terminator(condition).operands[0])]
    return [] if None in bounds else list(filter(None, bounds))


def _conjuncts(condition: ir.Value) -> list[ir.Value]:
    """Equinox writes each test as `test != False`."""
    found: list[ir.Value] = []
    pending = [condition]
    while pending and len(found) < _MOST_BOUNDS:
        op = producer(value := pending.pop(), "stablehlo.and", "stablehlo.compare")
        if op is not None and op.name == "stablehlo.and":
            pending += op.operands
        elif (
            op is not None
            and enum_attr(op, "comparison_direction") == "NE"
            and _is_false(op.operands[1])
        ):
            pending.append(op.operands[0])
        else:
            found.append(value)
    return found + pending


def _is_false(value: ir.Value) -> bool:
    known = evaluate(origin(value), 64) if type_of(value) == ((), dtypes.BOOL) else None
    return known is not None and not known


def _bound(condition: ir.Value, loop: ir.OpView) -> Bound | None:
    if (test := producer(condition, "stablehlo.compare")) is None:
        return None
    direction, (left, right) = enum_attr(test, "comparison_direction"), test.operands
    for counter, limit, towards in [(left, right, direction), (right, left, MIRRORED[direction])]:
        carry = carry_of(counter)
        if carry is None or carry[0] != loop or not _is_fixed(limit, loop):
            continue
        step = step_of(*carry)
        if step is not None and towards in (("LT", "LE") if step > 0 else ("GT", "GE")):
            return Bound(carry[1], step, limit, towards in ("LE", "GE"))
    return None


def may_have_effects(op: ir.OpView) -> bool:
    """Like `has_effects`, but counts `op` itself, calls, and ops of unknown dialects too."""
    for inner in (op, *walk(op)) if len(op.regions) else (op,):
        dialect, _, name = inner.operation.name.partition(".")
        if dialect not in ("stablehlo", "chlo", "mps") or name in (*_EFFECTS, "composite"):
            return True
    return False


def _is_fixed(value: ir.Value, loop: ir.OpView) -> bool:
    pending, seen = [value], set()
    while pending:
        current = origin(pending.pop())
        if current in seen or is_defined_outside(current, loop):
            continue
        seen.add(current)
        op = producer(current)
        if op is None or len(op.regions):
            return False
        pending += op.operands
    return True


def trip_count(loop: ir.OpView) -> int | None:
    """How many steps the loop takes, if that is known at compile time."""
    counts = [_steps_until(bound, loop) for bound in bounds_of(loop)]
    return None if None in counts else min((count or 0 for count in counts), default=None)


def _steps_until(bound: Bound, loop: ir.OpView) -> int | None:
    start, limit = known_integer(loop.operands[bound.position]), known_integer(bound.limit)
    if start is None or limit is None:
        return None
    distance = (limit - start if bound.step > 0 else start - limit) + bound.inclusive
    steps = max(0, -(-distance // abs(bound.step)))
    return steps if counted_values(loop, bound.position, steps) is not None else None


def steps_taken(loop: ir.OpView) -> int | None:
    """`trip_count`, which may also be a symbolic size."""
    if (steps := trip_count(loop)) is not None:
        return steps
    # Such a counter stops at its limit, and so cannot overflow.
    if (bound := bound_of(loop)) is None or abs(bound.step) != 1 or bound.inclusive:
        return None
    start, limit = known_size(loop.operands[bound.position]), known_size(bound.limit)
    return None if start is None or limit is None else larger((limit - start) * bound.step, 0)


def counted_span(loop: ir.OpView, position: int, steps: int) -> Span | None:
    """`counted_values`, for a start or a number of steps that may be symbolic."""
    step, start = step_of(loop, position), known_size(loop.operands[position])
    if start is None or step is None:
        return None
    span = Span.counting(start, steps, step)
    limits = ml_dtypes.iinfo(type_of(loop.operands[position]).dtype)
    return span if proven(span.stop - limits.min) and proven(limits.max - span.stop) else None


def counted_values(loop: ir.OpView, position: int, steps: int) -> range | None:
    """The values that a counter has during `steps` steps, provided that it never overflows.

    The range's `stop` is its value after the loop.
    """
    step = step_of(loop, position)
    start = None if step is None else known_integer(loop.operands[position])
    if start is None or step is None:
        return None
    limits, stop = ml_dtypes.iinfo(type_of(loop.operands[position]).dtype), start + steps * step
    return range(start, stop, step) if limits.min <= stop <= limits.max else None
