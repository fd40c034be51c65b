"""Bounds on the elements of integer and boolean StableHLO values.

A query looks at a fixed number of ops, so it takes constant time and needs no invalidation.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ..dialects.access import group_operands
from ..dialects.hlo import combiner
from ..ir import dtypes, sizes
from ..ir.constants import constant_value
from ..ir.moves import MOVES
from ..ir.ops import attr, blocks, body, enum_attr, producer, terminator
from ..ir.types import type_of
from . import loops
from .evaluate import compact

_BUDGET = 64


class Range(NamedTuple):
    """Every element is in [low, high]. False is 0 and true is 1."""

    low: int
    high: int

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high

    def union(self, *others: Range) -> Range:
        return Range(min(r.low for r in (self, *others)), max(r.high for r in (self, *others)))

    @property
    def only(self) -> int | None:
        """The one value that every element has, if there is one."""
        return self.low if self.low == self.high else None


@functools.cache
def dtype_range(dtype: np.dtype) -> Range:
    if dtype == dtypes.BOOL:
        return Range(0, 1)
    limits = ml_dtypes.iinfo(dtype)
    return Range(int(limits.min), int(limits.max))


def value_range(value: ir.Value) -> Range:
    """Bounds on an integer or boolean value: at worst, those of its type."""
    return Ranges().of(value)


class Ranges:
    """Lets queries build on each other, for as long as the ops that they read do not change."""

    def __init__(self, given: Mapping[ir.Value, Range] = {}) -> None:
        self._known = dict(given)

    def of(self, value: ir.Value) -> Range:
        return _Query(self._known).range(value)


class _Query:
    def __init__(self, known: dict[ir.Value, Range]) -> None:
        self._known, self._limit = known, len(known) + _BUDGET

    def range(self, value: ir.Value) -> Range:
        if value not in self._known:
            whole = self._known[value] = dtype_range(type_of(value).dtype)
            found = self._derive(value) if len(self._known) <= self._limit else None
            # A result that leaves its type wraps around, and may be anything.
            if found is not None and found.low <= found.high and found.within(*whole):
                self._known[value] = found
        return self._known[value]

    def _derive(self, value: ir.Value) -> Range | None:
        op = producer(value)
        if op is None:
            carry = loops.carry_of(value)
            return None if carry is None else self._carried(value, *carry)
        name = op.name.removeprefix("stablehlo.")
        if name in _ARITHMETIC:
            exact = all(_is_exact(x) for x in op.operands)
            return _ARITHMETIC[name](*map(self.range, op.operands)) if exact else None
        return _STRUCTURAL[name](self, op, value) if name in _STRUCTURAL else None

    def _carried(self, value: ir.Value, loop: ir.OpView, position: int) -> Range | None:
        if loops.is_invariant(loop, position):
            return self.range(loop.operands[position])
        bound = loops.bound_of(loop) if value.owner == body(loop, 1) else None
        if bound is None:
            return None
        if (steps := loops.trip_count(loop)) is not None:
            values = loops.counted_values(loop, position, steps)
            return Range(*sorted((values[0], values[-1]))) if values else None
        if position != bound.position or abs(bound.step) != 1 or bound.inclusive:
            return None
        start, limit = self.range(loop.operands[position]), self.range(bound.limit)
        if bound.step > 0:
            return Range(start.low, limit.high - 1)
        return Range(limit.low + 1, start.high)


def _is_exact(value: ir.Value) -> bool:
    return dtypes.kind(type_of(value).dtype) in ("bool", "int", "uint")


def _corners(function: Callable[[int, int], int], x: Range, y: Range) -> Range:
    values = [function(a, b) for a in x for b in y]
    return Range(min(values), max(values))


def _divide(x: Range, y: Range) -> Range | None:
    return _corners(lambda a, b: a // b if a >= 0 else -(-a // b), x, y) if y.low > 0 else None


def _remainder(x: Range, y: Range) -> Range | None:
    if y.low <= 0:
        return None
    return Range(max(min(x.low, 0), 1 - y.high), min(max(x.high, 0), y.high - 1))


def _and(x: Range, y: Range) -> Range | None:
    if x.only is not None and y.only is not None:
        return Range(x.only & y.only, x.only & y.only)
    masks = [side.high for side in (x, y) if side.low >= 0]
    return Range(0, min(masks)) if masks else None


def _or(x: Range, y: Range) -> Range | None:
    if min(x.low, y.low) < 0:
        return None
    return Range(max(x.low, y.low), (1 << max(x.high, y.high).bit_length()) - 1)


def _xor(x: Range, y: Range) -> Range | None:
    either = _or(x, y)
    return None if either is None else Range(0, either.high)


def _shift_right(x: Range, by: Range) -> Range | None:
    return _corners(operator.rshift, x, by) if x.low >= 0 and by.within(0, 63) else None


_ARITHMETIC: dict[str, Callable[..., Range | None]] = {
    "abs": lambda x: Range(max(x.low, -x.high, 0), max(x.high, -x.low)),
    "add": functools.partial(_corners, operator.add),
    "and": _and,
    "clamp": lambda low, x, high: _corners(min, _corners(max, x, low), high),
    "concatenate": Range.union,
    "convert": lambda x: x,
    "divide": _divide,
    "maximum": functools.partial(_corners, max),
    "minimum": functools.partial(_corners, min),
    "multiply": functools.partial(_corners, operator.mul),
    "negate": lambda x: Range(-x.high, -x.low),
    "or": _or,
    "pad": Range.union,
    "remainder": _remainder,
    "shift_right_logical": _shift_right,
    "subtract": functools.partial(_corners, operator.sub),
    "xor": _xor,
}


def _constant(query: _Query, op: ir.OpView, value: ir.Value) -> Range | None:
    array = constant_value(value)
    if array is None or array.size == 0:
        return None
    array = compact(array)
    return Range(int(array.min()), int(array.max()))


def _below(size: int) -> Range:
    return Range(0, int(min(_extremes(size)[1], sizes.LARGEST)) - 1)


def _extremes(size: int) -> tuple[float, float]:
    """A range is remembered, so it cannot rest on what is assumed for the moment."""
    with sizes.without_assumptions():
        return sizes.bounds(size)


def _size(query: _Query, op: ir.OpView, value: ir.Value) -> Range:
    (low, high), whole = _extremes(attr(op, "value")), dtype_range(type_of(value).dtype)
    return Range(int(max(low, whole.low)), int(min(high, whole.high)))


def _iota(query: _Query, op: ir.OpView, value: ir.Value) -> Range:
    return _below(type_of(value).shape[attr(op, "iota_dimension")])


def _moved(query: _Query, op: ir.OpView, value: ir.Value) -> Range | None:
    is_empty = not all(sizes.proven(size - 1) for size in type_of(op.operands[0]).shape)
    return None if is_empty else query.range(op.operands[0])


def _gathered(query: _Query, op: ir.OpView, value: ir.Value) -> Range:
    x, _, fill = group_operands(op, list(op.operands))
    return query.range(x) if fill is None else query.range(x).union(query.range(fill))


def _compare(query: _Query, op: ir.OpView, value: ir.Value) -> Range | None:
    if not _is_exact(op.operands[0]):
        return None
    gap = _corners(operator.sub, *map(query.range, op.operands))
    signs = {-1} if gap.low < 0 else set()
    signs |= ({0} if gap.low <= 0 <= gap.high else set()) | ({1} if gap.high > 0 else set())
    holds = getattr(operator, enum_attr(op, "comparison_direction").lower())
    outcomes = [int(holds(sign, 0)) for sign in signs]
    return Range(min(outcomes), max(outcomes))


def _shift_right_arithmetic(query: _Query, op: ir.OpView, value: ir.Value) -> Range | None:
    """It repeats the top bit of an unsigned integer too."""
    x, by = map(query.range, op.operands)
    return (
        _shift_right(x, by) if x.high < 1 << (dtypes.bit_width(type_of(value).dtype) - 1) else None
    )


def _select(query: _Query, op: ir.OpView, value: ir.Value) -> Range:
    condition, if_true, if_false = op.operands
    if (decided := query.range(condition).only) is not None:
        return query.range(if_true if decided else if_false)
    return query.range(if_true).union(query.range(if_false))


def _case(query: _Query, op: ir.OpView, value: ir.Value) -> Range:
    branches, chosen = list(blocks(op)), query.range(op.operands[0]).only
    if chosen is not None:
        branches = [branches[chosen if 0 <= chosen < len(branches) else -1]]
    position = ir.OpResult(value).result_number
    return Range.union(*(query.range(terminator(block).operands[position]) for block in branches))


def _sort(query: _Query, op: ir.OpView, value: ir.Value) -> Range:
    return query.range(op.operands[ir.OpResult(value).result_number])


def _top_k(query: _Query, op: ir.OpView, value: ir.Value) -> Range:
    if ir.OpResult(value).result_number == 0:
        return query.range(op.operands[0])
    return _below(type_of(op.operands[0]).shape[attr(op, "axis", -1)])


def _reduce(query: _Query, op: ir.OpView, value: ir.Value) -> Range | None:
    """A reduction that only ever picks one of its inputs, as min, max and argmax do."""
    position, count, block = ir.OpResult(value).result_number, len(op.results), body(op)
    choice = producer(terminator(block).operands[position], "stablehlo.select")
    candidates = (block.arguments[position], block.arguments[position + count])
    selects = choice is not None and all(choice.operands[k] in candidates for k in (1, 2))
    if not selects and combiner(op) not in ("maximum", "minimum"):
        return None
    return query.range(op.operands[position]).union(query.range(op.operands[position + count]))


_STRUCTURAL: dict[str, Callable[[_Query, ir.OpView, ir.Value], Range | None]] = {
    **dict.fromkeys(MOVES, _moved),
    "case": _case,
    "chlo.top_k": _top_k,
    "compare": _compare,
    "constant": _constant,
    "iota": _iota,
    "mps.gather": _gathered,
    "mps.size": _size,
    "mps.top_k": _top_k,
    "reduce": _reduce,
    "select": _select,
    "shift_right_arithmetic": _shift_right_arithmetic,
    "sort": _sort,
}
