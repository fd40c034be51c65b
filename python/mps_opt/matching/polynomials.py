"""Multiplies a formula out, so that two arrangements of it can be compared.

An atom is a term that is left whole, or the sum of a monomial along some axes of one row.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .algebra import Product, product
from .axes import Axis, Dim, among, extent, leaves
from .reductions import Reduction, without_unit_sum
from .view import Term, same

# How many terms a formula may have. It keeps a failed match cheap.
_MAX_MONOMIALS = 64
_MAX_DEPTH = 16


class RowSum(NamedTuple):
    of: Monomial
    axes: frozenset[Axis]


Atom = Term | RowSum
Monomial = frozenset[tuple[Atom, float]]


class TooLargeError(Exception):
    """The formula is deeper or longer than any that is looked for."""


class Coefficient(NamedTuple):
    """`size` is what `value` would be if nothing in it cancelled. It scales the rounding error."""

    value: float
    size: float

    def times(self, other: Coefficient) -> Coefficient:
        return Coefficient(self.value * other.value, self.size * other.size)


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Monomial, Coefficient]] = ()) -> None:
        self.terms: dict[Monomial, Coefficient] = {}
        for monomial, (value, size) in terms:
            earlier = self.terms.get(monomial, Coefficient(0, 0))
            self.terms[monomial] = Coefficient(earlier.value + value, earlier.size + size)
        if len(self.terms) > _MAX_MONOMIALS:
            raise TooLargeError

    @classmethod
    def of(cls, number: float, powers: Iterable[tuple[Atom, float]] = ()) -> Polynomial:
        return cls([(frozenset(powers), Coefficient(number, abs(number)))])

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * -1

    def __mul__(self, other: Polynomial | float) -> Polynomial:
        other = other if isinstance(other, Polynomial) else Polynomial.of(other)
        pairs = itertools.product(self.terms.items(), other.terms.items())
        return Polynomial((_times(m, n), a.times(b)) for (m, a), (n, b) in pairs)

    def mentions(self, atom: Atom) -> bool:
        return any(each is atom for monomial in self.terms for each, _ in monomial)

    def vanishes(self, precision: float) -> bool:
        """Whether it is zero, but for constants that were rounded to this relative precision."""
        return all(abs(value) <= precision * size < math.inf for value, size in self.terms.values())


def _times(first: Monomial, second: Monomial) -> Monomial:
    powers = dict(first)
    for atom, power in second:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset((atom, power) for atom, power in powers.items() if power)


class Expander:
    """Multiplies out products, sums along `axes`, and the sums that `opens` accepts.

    `statistic` and `whole` are atoms whatever they are made of. The first has one value for each
    row, even if it is stored along the row. `decided` may give a simpler term for a term.
    """

    def __init__(
        self,
        axes: Dim,
        statistic: Term,
        whole: Iterable[Term],
        opens: Callable[[Term], bool],
        decided: Callable[[Term], Term | None],
    ) -> None:
        self._axes, self._opens, self._decided = axes, opens, decided
        self._statistic, self._atoms = statistic, [statistic, *whole]
        self._whole = {term.value for term in self._atoms}

    def atom(self, term: Term, power: float = 1) -> Polynomial:
        known = next((atom for atom in self._atoms if same(atom, term, depth=0)), None)
        if known is None:
            self._atoms.append(known := term)
        return Polynomial.of(1, [(known, power)])

    def expand(self, term: Term, depth: int = _MAX_DEPTH) -> Polynomial:
        if not depth:
            raise TooLargeError
        if (number := term.scalar) is not None:
            return Polynomial.of(number)
        if self._is_whole(term):
            return self.atom(term)
        if (simpler := self._decided(term) or without_unit_sum(term)) is not None:
            return self.expand(simpler, depth - 1)
        if term.name in ("add", "subtract") and self._opens(term):
            left, right = (self.expand(arg, depth - 1) for arg in term.args)
            return left + right if term.name == "add" else left - right
        if (over := Reduction.of(term, "add")) is not None and over.binds_among(self._axes):
            summed = self.multiply(product(*over.operands, keep=self._is_whole), depth)
            return self._sum(summed, over.axes)
        factors = product(term, keep=self._is_whole)
        return self.atom(term) if term in factors.terms(1) else self.multiply(factors, depth)

    def multiply(self, factors: Product[Term], depth: int = _MAX_DEPTH) -> Polynomial:
        result = Polynomial.of(factors.coefficient)
        for term, power in factors.factors:
            result *= self._power(term, power, depth - 1)
        return result

    def row_mean(self, summed: Polynomial) -> Polynomial:
        return self._sum(summed, leaves(self._axes)) * (1 / extent(self._axes))

    def _sum(self, summed: Polynomial, axes: Dim) -> Polynomial:
        result = Polynomial()
        for monomial, coefficient in summed.terms.items():
            inner = frozenset(pair for pair in monomial if self._span([pair]).intersection(axes))
            along = self._span(inner).intersection(axes)
            repeats = extent(axes) // extent(along)
            total = Polynomial.of(repeats, [(self._merged(inner, along), 1)] if inner else [])
            result += Polynomial([(monomial - inner, coefficient)]) * total
        return result

    def _merged(self, summed: Monomial, axes: frozenset[Axis]) -> RowSum:
        """A sum of a multiple of a sum is one sum, if the multiple is constant in the inner one."""
        for atom, power in summed:
            others = summed - {(atom, power)}
            if isinstance(atom, RowSum) and power == 1:
                earlier = leaves(atom.axes)
                if self._span(others).isdisjoint(earlier):
                    return RowSum(_times(atom.of, others), axes.union(earlier))
        return RowSum(summed, axes)

    def _power(self, term: Term, power: float, depth: int) -> Polynomial:
        if power % 1:  # A root distributes over nothing.
            return self.atom(term, power)
        base = self.expand(term, depth)
        if power == 1:
            return base
        (monomial, (number, _)), *others = base.terms.items()
        if others or not 1e-18 < abs(number) < 1e18 or abs(power) > 4:
            return self.atom(term, power)
        return Polynomial.of(number**power, [(atom, own * power) for atom, own in monomial])

    def _is_whole(self, term: Term) -> bool:
        return term.value in self._whole

    def _span(self, powers: Iterable[tuple[Atom, float]]) -> frozenset[Axis]:
        """The axes of the row that a product may vary along."""
        found: set[Axis] = set()
        for atom, _ in powers:
            if isinstance(atom, RowSum):
                found |= self._span(atom.of).difference(leaves(atom.axes))
            elif atom is not self._statistic:
                found.update(among(self._axes, atom.axes))
        return frozenset(found)
