"""Reads an index back to its source, through the wrapping, clamping and testing that JAX adds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..dialects.addressing import Dimensions, Handle
from ..dialects.hlo import combiner, splat_value
from ..ir import dtypes
from ..ir.moves import LAYOUT_OPS
from ..ir.ops import attr, enum_attr, producer
from ..ir.sizes import Size, identical, is_symbolic, larger, smaller
from ..ir.types import type_of
from .evaluate import compact, evaluate
from .loops import MIRRORED
from .ranges import Range, dtype_range, value_range

# Indices with more distinct elements than this are not worked out at compile time.
KNOWN_LIMIT = 1 << 16
_MAX_INDICES = 32


class Entry(NamedTuple):
    """Labels an axis of which one entry is taken, such as the axis of an index vector."""

    at: int


# What an axis of a value stands for: an axis of the grid of positions, one entry, or nothing.
Label = int | Entry | None


class GridValue(NamedTuple):
    """A value laid over the grid of positions. Equal ones are equal at every position."""

    value: ir.Value
    labels: tuple[Label, ...]

    @classmethod
    def of(cls, value: ir.Value, labels: Sequence[Label]) -> GridValue:
        """`value`, traced back through whatever only moves or widens elements."""
        while True:
            shape = type_of(value).shape
            labels = [None if n == 1 else label for n, label in zip(shape, labels, strict=True)]
            earlier = _step_back(value, labels)
            if earlier is None:
                return cls(value, tuple(labels))
            value, labels = earlier

    def operands(self, name: str) -> list[GridValue] | None:
        """The operands, if the elementwise op `name` makes this value."""
        op = producer(self.value, f"stablehlo.{name}")
        if op is None:
            return None
        return [GridValue.of(x, self.labels if type_of(x).shape else ()) for x in op.operands]

    def place(self, x: Handle, rank: int) -> Handle:
        """Lays `x`, which holds this value, over a grid of `rank` axes."""
        x = x[self._entries()]
        order, shape = self._layout(x.shape, rank)
        return x.transpose(order).reshape(shape)

    def known(self, rank: int) -> np.ndarray | None:
        """The elements over the grid, if they are known. Repeats are left to broadcasting."""
        array = evaluate(self.value, KNOWN_LIMIT)
        if array is None:
            return None
        array = compact(np.asarray(array[self._entries()]))
        order, shape = self._layout(array.shape, rank)
        return array.transpose(order).reshape(shape) if array.size <= KNOWN_LIMIT else None

    def constant(self) -> int | None:
        """The one integer or boolean at every position."""
        if dtypes.kind(type_of(self.value).dtype) not in ("bool", "int", "uint"):
            return None
        if (size := producer(self.value, "mps.size")) is not None:
            return attr(size, "value")
        array = self.known(1 + max((d for d in self.labels if isinstance(d, int)), default=-1))
        uniform = array is not None and array.size and (array == array.flat[0]).all()
        return int(array.flat[0]) if array is not None and uniform else None

    def is_always(self, number: int) -> bool:
        return (constant := self.constant()) is not None and identical(constant, number)

    def _entries(self) -> tuple[slice, ...]:
        return tuple(
            slice(label.at, label.at + 1) if isinstance(label, Entry) else slice(None)
            for label in self.labels
        )

    def _layout(self, shape: Sequence[int], rank: int) -> tuple[list[int], list[int]]:
        dims = [label if isinstance(label, int) else rank for label in self.labels]
        sizes = dict(zip(dims, shape, strict=True))
        order = sorted(range(len(dims)), key=dims.__getitem__)
        return order, [sizes.get(dim, 1) for dim in range(rank)]


def _step_back(value: ir.Value, labels: list[Label]) -> tuple[ir.Value, list[Label]] | None:
    op = producer(value)
    name = "" if op is None else op.name.removeprefix("stablehlo.")
    if op is None or name not in (*LAYOUT_OPS, "concatenate", "convert"):
        return None
    source = op.operands[0]
    (before, dtype), (after, result_dtype) = type_of(source), type_of(value)
    if name == "broadcast_in_dim":
        return source, [labels[dim] for dim in attr(op, "broadcast_dimensions")]
    if name == "transpose":
        return source, [labels[attr(op, "permutation").index(d)] for d in range(len(labels))]
    if name == "reshape":
        if [n for n in before if n != 1] != [n for n in after if n != 1]:
            return None
        kept = (label for n, label in zip(after, labels, strict=True) if n != 1)
        return source, [None if n == 1 else next(kept) for n in before]
    if name == "convert":
        plain = all(dtypes.is_integer(t) and t in dtypes.MLX_DTYPES for t in (dtype, result_dtype))
        widens = plain and dtype_range(dtype).within(*dtype_range(result_dtype))
        return (source, labels) if widens else None
    axis = attr(op, "dimension")
    if not isinstance(entry := labels[axis], Entry):
        return None
    at = entry.at
    for piece in op.operands:
        if isinstance(size := type_of(piece).shape[axis], Size):
            return None
        if at < size:
            return piece, [*labels[:axis], Entry(at), *labels[axis + 1 :]]
        at -= size
    return None


def index_terms(indices: ir.Value, dimensions: Dimensions) -> list[GridValue]:
    """One value per entry of a gather's or a scatter's index vector."""
    dims: list[Label] = [*range(len(dimensions.positions))]
    split = dimensions.index_vector_dim
    if len(type_of(indices).shape) == len(dims):
        return [GridValue.of(indices, dims)]
    return [
        GridValue.of(indices, [*dims[:split], Entry(k), *dims[split:]])
        for k in range(dimensions.index_count)
    ]


class Comparison(NamedTuple):
    """`term` is at least `low`, or at most `high`."""

    term: GridValue
    low: int | None
    high: int | None


def as_comparison(test: GridValue) -> Comparison | None:
    sides = test.operands("compare")
    if sides is None or not dtypes.is_integer(type_of(sides[0].value).dtype):
        return None
    direction = enum_attr(test.value.owner, "comparison_direction")
    left, right = sides
    for term, other, towards in [(left, right, direction), (right, left, MIRRORED[direction])]:
        if towards not in ("EQ", "NE") and (bound := other.constant()) is not None:
            if towards in ("GE", "GT"):
                return Comparison(term, bound + (towards == "GT"), None)
            return Comparison(term, None, bound - (towards == "LT"))
    return None


def before_wrapping(index: GridValue, size: int) -> GridValue | None:
    """`i`, if the index is `i + size if i < 0 else i`."""
    operands = index.operands("select")
    test = None if operands is None else as_comparison(operands[0])
    if operands is None or test is None or is_symbolic(test):
        return None
    if (test.low, test.high) not in ((None, -1), (0, None)):
        return None
    shifted, kept = operands[1:] if test.low is None else operands[:0:-1]
    addends = shifted.operands("add")
    if kept != test.term or addends is None or kept not in addends:
        return None
    return kept if addends[1 - addends.index(kept)].is_always(size) else None


def before_clamping(index: GridValue, last: int) -> GridValue | None:
    """`i`, if the index is `i` clamped to [0, last]."""
    if (operands := index.operands("clamp")) is not None:
        low, inner, high = operands
        return inner if low.is_always(0) and high.is_always(last) else None
    for steps in ([("minimum", last), ("maximum", 0)], [("maximum", 0), ("minimum", last)]):
        outer = _other_operand(index, *steps[0])
        if outer is not None and (found := _other_operand(outer, *steps[1])) is not None:
            return found
    return None


def _other_operand(term: GridValue, name: str, constant: int) -> GridValue | None:
    operands = term.operands(name) or []
    others = zip(operands, operands[::-1], strict=True)
    return next((x for x, other in others if other.is_always(constant)), None)


def tests_bounds(mask: GridValue, indices: Sequence[GridValue], lasts: Sequence[int]) -> bool:
    """Whether `mask` is true exactly where each index is in [0, its last start]."""
    ranges = {term: value_range(term.value) for term in indices}
    wanted, tested = dict(ranges), dict(ranges)
    for term, last in zip(indices, lasts, strict=True):
        wanted[term] = _narrowed(wanted[term], 0, last)
    pending, seen = [mask], set()
    while pending:
        part = pending.pop()
        if part in seen:
            continue
        seen.add(part)
        if (parts := _conjuncts(part)) is not None:
            pending += parts
        elif (test := as_comparison(part)) is not None and test.term in tested:
            tested[test.term] = _narrowed(tested[test.term], test.low, test.high)
        elif part.constant() != 1:
            return False
    return all(all(map(identical, tested[term], wanted[term])) for term in wanted)


def _narrowed(bounds: Range, low: int | None, high: int | None) -> Range:
    return Range(
        bounds.low if low is None else larger(bounds.low, low),
        bounds.high if high is None else smaller(bounds.high, high),
    )


def _conjuncts(mask: GridValue) -> list[GridValue] | None:
    op = producer(mask.value, "stablehlo.reduce")
    if op is None:
        return mask.operands("and")
    axes = attr(op, "dimensions")
    if combiner(op) != "and" or len(axes) != 1 or not splat_value(op.operands[1]):
        return None
    shape, (axis,) = type_of(op.operands[0]).shape, axes
    if shape[axis] > _MAX_INDICES:
        return None
    before, after = mask.labels[:axis], mask.labels[axis:]
    return [GridValue.of(op.operands[0], [*before, Entry(k), *after]) for k in range(shape[axis])]
