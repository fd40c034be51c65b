"""Index arithmetic: sums of multiples of variables, simplified by what is known of their ranges."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from ....ir.types import Shape

# The low bits of a scope are for the lane variables, and the rest for loops.
LANE_BITS = 64
LANES = (1 << LANE_BITS) - 1


class Atom:
    """A `variable`, the `div`, `mod` or `clamp` of an index by `constant`, or some `data`."""

    __slots__ = ("constant", "high", "low", "name", "number", "reads_data", "scope", "source")

    def __init__(
        self, name: str, source: Any, constant: int, low: int, high: int, number: int
    ) -> None:
        self.name, self.source, self.constant = name, source, constant
        self.low, self.high, self.number = low, high, number
        self.scope: int = constant if source is None else source.scope
        self.reads_data: bool = name == "data" or (source is not None and source.reads_data)


class Index:
    """`offset` plus a multiple of each of some atoms. Equal indices are one object."""

    __slots__ = ("high", "low", "offset", "pool", "reads_data", "scope", "terms")

    def __init__(self, pool: Indices, terms: dict[Atom, int], offset: int) -> None:
        self.pool, self.terms, self.offset = pool, terms, offset
        self.low = self.high = offset
        self.scope, self.reads_data = 0, False
        for atom, factor in terms.items():
            self.low += factor * (atom.low if factor > 0 else atom.high)
            self.high += factor * (atom.high if factor > 0 else atom.low)
            self.scope |= atom.scope
            self.reads_data |= atom.reads_data

    @property
    def known(self) -> int | None:
        return None if self.terms else self.offset

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return self.pool.index(self.offset + other, self.terms.items()) if other else self
        if self is self.pool.zero:
            return other
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return self.pool.index(self.offset + other.offset, terms.items())

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, by: int) -> Index:
        if by == 1 or self is self.pool.zero:
            return self
        return self.pool.index(self.offset * by, ((x, n * by) for x, n in self.terms.items()))

    def __divmod__(self, divisor: int) -> tuple[Index, Index]:
        pool = self.pool
        whole, rest = self._split(divisor)
        if rest.high < divisor:
            return whole, rest
        # (4 i + j) // 8 is i // 2, if j is below 4.
        for factor in sorted({math.gcd(n, divisor) for n in rest.terms.values()}, reverse=True):
            upper, lower = rest._split(factor)
            if factor > 1 and lower.high < factor:
                quotient, remainder = divmod(upper, divisor // factor)
                return whole + quotient, remainder * factor + lower
        return whole + rest._quotient(divisor), pool.atom("mod", rest, divisor, 0, divisor - 1)

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """`whole * divisor + rest`, where `rest` is never negative and starts below `divisor`."""
        pool, terms = self.pool, self.terms.items()
        rest = pool.index(self.offset, ((x, n) for x, n in terms if n % divisor))
        carry = rest.low // divisor
        whole = pool.index(carry, ((x, n // divisor) for x, n in terms if n % divisor == 0))
        return whole, rest - carry * divisor

    def _quotient(self, divisor: int) -> Index:
        if (atom := self.lone_atom) is not None and atom.name == "div":
            return atom.source._quotient(atom.constant * divisor)  # type: ignore[no-any-return]
        return self.pool.atom("div", self, divisor, self.low // divisor, self.high // divisor)

    @property
    def lone_atom(self) -> Atom | None:
        is_lone = not self.offset and list(self.terms.values()) == [1]
        return next(iter(self.terms)) if is_lone else None

    def clamp(self, size: int) -> Index:
        if self.low >= 0 and self.high < size:
            return self
        low, high = (min(max(end, 0), size - 1) for end in (self.low, self.high))
        return self.pool.atom("clamp", self, size - 1, low, high)

    def rejoined(self) -> Index:
        """With each `i // n * n + i % n` as `i`."""
        for atom, factor in self.terms.items():
            if atom.name == "mod":
                quotient = atom.source._quotient(atom.constant)
                if self.terms.get(quotient.lone_atom) == factor * atom.constant:
                    parts = quotient * atom.constant + self.pool.index(0, [(atom, 1)])
                    return (self + (atom.source - parts) * factor).rejoined()  # type: ignore[no-any-return]
        return self


# An index for each axis of an array.
Point = tuple[Index, ...]


def scope_of(point: Point) -> int:
    scope = 0
    for index in point:
        scope |= index.scope
    return scope


class Indices:
    def __init__(self) -> None:
        self._indices: dict[Hashable, Index] = {}
        self._atoms: dict[Hashable, Index] = {}
        self._offsets: dict[Hashable, Index] = {}
        self.zero = self.index(0)

    def index(self, offset: int, terms: Iterable[tuple[Atom, int]] = ()) -> Index:
        ordered = [term for term in terms if term[1]]
        if len(ordered) > 1:
            ordered.sort(key=lambda term: term[0].number)
        key = offset, *ordered
        if (index := self._indices.get(key)) is None:
            index = self._indices[key] = Index(self, dict(ordered), offset)
        return index

    def atom(self, name: str, source: Any, constant: int, low: int, high: int) -> Index:
        if low == high:
            return self.index(low)
        key = name, source, constant
        if key not in self._atoms:
            atom = Atom(name, source, constant, low, high, len(self._atoms))
            self._atoms[key] = self.index(0, [(atom, 1)])
        return self._atoms[key]

    def variable(self, bit: int, extent: int) -> Index:
        return self.atom("variable", None, bit, 0, max(extent, 1) - 1)

    def ravel(self, point: Sequence[Index], shape: Shape) -> Index:
        """The offset of an element in row-major order."""
        if (offset := self._offsets.get(key := (*point, shape))) is None:
            offset = self.zero
            for index, size in zip(point, shape, strict=True):
                offset = (offset * size + index).rejoined() if size > 1 else offset
            self._offsets[key] = offset
        return offset

    def unravel(self, offset: Index, shape: Shape) -> Point:
        point = [self.zero] * len(shape)
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        for axis in reversed(axes[1:]):
            offset, point[axis] = divmod(offset, shape[axis])
        if axes:
            point[axes[0]] = offset
        return tuple(point)
