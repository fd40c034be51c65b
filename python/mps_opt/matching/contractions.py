"""Multiplies out formulas in index notation, with sums over any axes, so that two can be compared.

A sum starts with axes of its own. `bind` names them after those of a known tensor that the sum
reads. Any names are sound as long as they are distinct and free, which `expand` checks.
"""

from __future__ import annotations

import copy
from collections.abc import Container, Iterable
from typing import NamedTuple

from jaxlib.mlir import ir

from ..dialects import hlo
from ..dialects.hlo import Tensor
from ..ir import dtypes
from ..ir.moves import TRANSPARENT
from ..ir.ops import attr, producer
from .algebra import Factor, Product, build_product, is_moderate, is_outer_product
from .axes import Axis, Dim, Layout, among, extent, identify, leaves, new_dims
from .polynomials import Atom, Monomial, Polynomial, RowSum, TooLargeError
from .reductions import Reduction, without_unit_sum
from .view import Term, same

_PRODUCTS = frozenset({"divide", "multiply", "negate", "power", "square"})
ARITHMETIC = _PRODUCTS | {"add", "subtract", "fma", "select", "mps.softmax_gradient"}
_SUMS = frozenset({"dot_general", "reduce"})
_MAX_DEPTH, _MAX_VISITS = 32, 4000
# What is left of coefficients that cancel, since they are multiplied in another order.
_PRECISION = 1e-12

Terms = dict[Monomial, float]


class _Sum(NamedTuple):
    factors: list[Term]
    axes: Dim


class Contractions:
    """The known tensors are atoms. What is computed from them after `start` is multiplied out.

    So is any product, and any sum that can be named after `along`. The rest are atoms too.
    """

    def __init__(
        self, start: ir.OpView | ir.Block, *known: Term, through_dots: bool = True, along: Dim = ()
    ) -> None:
        self._start = None if isinstance(start, ir.Block) else start.operation
        self._block, self._along = start if self._start is None else self._start.block, along
        self._passed = ARITHMETIC | TRANSPARENT | (_SUMS if through_dots else {"reduce"})
        self._atoms: list[Term] = []
        self._divisors: list[Term] = []
        self._known: set[ir.Value] = set()
        self._reaches: dict[ir.Value, bool] = {}
        self._sums: dict[Term, _Sum | None] = {}
        self._visits = 0
        # The atoms that are 1 where a boolean term has the given value, and 0 elsewhere.
        self.indicators: dict[Term, bool] = {}
        self._selecting: set[Atom] = set()
        self.know(*known)

    def know(self, *terms: Term) -> None:
        self._atoms += terms
        self._known.update(term.value for term in terms if term.scalar is None)
        self._reaches.clear()

    def view(self, value: ir.Value, shape: Iterable[int]) -> tuple[Term, tuple[Dim, ...]]:
        """`value` along new axes, which `bind` can name."""
        dims = new_dims(shape, self)
        return Term(value, dims), dims

    def is_bound(self, axis: Axis) -> bool:
        return axis.binder is not self

    def bind(self, term: Term, known: Term, within: Container[ir.Value] | None = None) -> None:
        self._count()
        if term.value == known.value:
            same(term, known, self, depth=0)
        elif within is None or term.value in within:
            for part in self.parts(term):
                self.bind(part, known, within)

    def parts(self, term: Term) -> list[Term]:
        """What `term` is multiplied out into. An atom has no parts."""
        if term.value in self._known or term.scalar is not None or term.name not in self._passed:
            return []
        if not dtypes.is_float(term.dtype) or term.name in TRANSPARENT:
            return []
        if term.name == "reduce" and self._along:
            found = self._sum_of(term)
            is_free = found is not None and not among(term.axes, leaves(self._along))
            if found and (not found.axes or (is_free and identify(found.axes, self._along, self))):
                return found.factors
        if term.name not in _PRODUCTS and not self._is_from_known(term.value, _MAX_DEPTH):
            return []
        if term.name in _SUMS or term.name == "mps.softmax_gradient":
            return found.factors if (found := self._sum_of(term)) else []
        if term.name == "power":
            return term.args[:1] if term.args[1].scalar in (-2, -1, 1, 2, 3) else []
        return term.args[1:] if term.name == "select" else term.args

    def summed_axes(self, term: Term) -> Dim:
        found = self._sum_of(term)
        return leaves(found.axes) if found else ()

    def expand(self, term: Term) -> Polynomial:
        self._count()
        if (number := term.scalar) is not None:
            return Polynomial.of(number)
        if not (parts := self.parts(term)):
            is_mask = term.name == "convert" and term.args[0].dtype == dtypes.BOOL
            if is_mask and term.value not in self._known:
                return self.indicator(term.args[0], True)
            return self.atom(term)
        first, last = self.expand(parts[0]), parts[-1]
        match term.name:
            case "negate":
                return first * -1
            case "square":
                return self.times(first, first)
            case "power":
                power = term.args[1].scalar or 0
                base = first if power > 0 else self._inverse(parts[0])
                return self.times(*[base] * int(abs(power)))
            case "add":
                return first + self.expand(last)
            case "subtract":
                return first - self.expand(last)
            case "multiply":
                return self.times(first, self.expand(last))
            case "fma":
                return self.times(first, self.expand(parts[1])) + self.expand(last)
            case "divide":
                return self.times(first, self._inverse(last))
            case "select":
                kept, other = (self.indicator(term.args[0], side) for side in (True, False))
                self._selecting.update(x for each in kept.terms for x, _ in each)
                return self.times(first, kept) + self.times(self.expand(last), other)
            case "mps.softmax_gradient":
                weighed = self.times(first, self.expand(last))
                return weighed - self.times(first, self.sum(weighed, self.summed_axes(term)))
        axes = self.summed_axes(term)
        if len(set(axes)) < len(axes) or not set(axes).isdisjoint(term.axes):
            return self.atom(term)
        return self.sum(self.times(first, *map(self.expand, parts[1:])), axes)

    def atom(self, term: Term, power: float = 1) -> Polynomial:
        known = next((atom for atom in self._atoms if same(atom, term, depth=0)), None)
        if known is None:
            self._atoms.append(known := term)
        return Polynomial.of(1, [(known, power)])

    def as_product(self, monomial: Monomial, number: float) -> Product[Term] | None:
        """The term as a product of plain tensors, in an order that is the same in every run."""
        factors = [Factor(x, power) for x, power in monomial if isinstance(x, Term)]
        if len(factors) < len(monomial) or not all(
            self.indicators.get(x, True) for x, _ in factors
        ):
            return None
        if not is_moderate(number):
            return None
        order = [*self._atoms, *self._divisors, *self.indicators]
        return Product(number, sorted(factors, key=lambda factor: order.index(factor.term)))

    def build(self, factors: Product[Term], layout: Layout) -> Tensor:
        """What `as_product` gave, in float32 and compact. A select stays one: it may hide a NaN."""
        others = [factor for factor in factors.factors if factor.term not in self._selecting]
        x = build_product(Product(factors.coefficient, others), layout, dtypes.F32)
        x = x or hlo.constant(1, dtypes.F32)
        for term, _ in factors.factors:
            if term in self._selecting:
                x = hlo.select(term.tensor(layout, compact=True), x, 0)
        return x

    def indicator(self, condition: Term, value: bool) -> Polynomial:
        while condition.name == "not":
            condition, value = condition.args[0], not value
        equal = (x for x, own in self.indicators.items() if own == value and same(x, condition))
        if (known := next(equal, None)) is None:
            self.indicators[known := copy.copy(condition)] = value
        return Polynomial.of(1, [(known, 1)])

    def times(self, *factors: Polynomial) -> Polynomial:
        result = Polynomial.of(1)
        for factor in factors:
            result = Polynomial(
                (frozenset((x, 1 if x in self.indicators else n) for x, n in monomial), number)
                for monomial, number in (result * factor).terms.items()
                if number.size
            )
        return result

    def sum(self, summed: Polynomial, axes: Iterable[Axis]) -> Polynomial:
        """What does not vary along `axes` moves out of the sum, and sums within it are merged."""
        result, over = Polynomial(), frozenset(leaves(axes))
        for monomial, number in summed.terms.items():
            inner = frozenset(pair for pair in monomial if span([pair]) & over)
            along = span(inner) & over
            total = Polynomial.of(
                extent(over - along), [(_merged(inner, along), 1)] if inner else []
            )
            result += Polynomial([(monomial - inner, number)]) * total
        return result

    def _inverse(self, term: Term) -> Polynomial:
        """A known tensor in a divisor stays there: where it is zero, nothing cancels it."""
        found = significant(self.expand(term))
        if len(found) == 1:
            [(monomial, number)] = found.items()
            atoms = [x for x, _ in monomial if isinstance(x, Term)]
            if not any(x.value in self._known or x in self.indicators for x in atoms):
                return Polynomial.of(1 / number, [(x, -power) for x, power in monomial])
        known = next((each for each in self._divisors if same(each, term, depth=0)), None)
        if known is None:
            self._divisors.append(known := copy.copy(term))
        return Polynomial.of(1, [(known, -1)])

    def _sum_of(self, term: Term) -> _Sum | None:
        if term not in self._sums:
            self._sums[term] = found = _as_sum(term)
            for axis in leaves(found.axes) if found and term.name in _SUMS else ():
                axis.binder = self
        return self._sums[term]

    def _is_from_known(self, value: ir.Value, depth: int) -> bool:
        if value in self._known:
            return True
        if value not in self._reaches:
            op = producer(value)
            self._reaches[value] = (
                depth > 0
                and op is not None
                and op.name.removeprefix("stablehlo.") in self._passed
                and op.operation.block == self._block
                and (self._start is None or self._start.is_before_in_block(op.operation))
                and any(self._is_from_known(x, depth - 1) for x in op.operands)
            )
        return self._reaches[value]

    def _count(self) -> None:
        self._visits += 1
        if self._visits > _MAX_VISITS:
            raise TooLargeError


def _as_sum(term: Term) -> _Sum | None:
    if term.name == "mps.softmax_gradient":
        return _Sum(
            [Term(x, term.dims) for x in term.op.operands], term.dims[attr(term.op, "axis")]
        )
    if term.name == "dot_general" and is_outer_product(term.op):
        return _Sum(list(term.dot_operands()[:2]), ())
    if (operand := without_unit_sum(term)) is not None:
        return _Sum([operand], ())
    over = Reduction.of(term, "add")
    return _Sum(over.operands, over.axes) if over else None


def span(powers: Iterable[tuple[Atom, float]]) -> frozenset[Axis]:
    """The axes that a product may vary along."""
    found: set[Axis] = set()
    for atom, _ in powers:
        found.update(span(atom.of) - atom.axes if isinstance(atom, RowSum) else atom.axes)
    return frozenset(found)


def _merged(summed: Monomial, axes: frozenset[Axis]) -> RowSum:
    for atom, power in summed:
        others = summed - {(atom, power)}
        if isinstance(atom, RowSum) and power == 1 and span(others).isdisjoint(atom.axes):
            [joined] = (Polynomial.of(1, atom.of) * Polynomial.of(1, others)).terms
            return _merged(joined, axes | atom.axes)
    return RowSum(summed, axes)


def significant(polynomial: Polynomial) -> Terms:
    """The terms that do not cancel."""
    terms = polynomial.terms.items()
    return {m: c.value for m, c in terms if not abs(c.value) < _PRECISION * c.size and c.size}


def is_near(found: Polynomial, formula: Polynomial, tolerance: float) -> bool:
    """Whether the two have the same terms, each within this relative error."""
    ours, theirs = significant(found), significant(formula)
    return ours.keys() == theirs.keys() and all(
        abs(ours[monomial] / theirs[monomial] - 1) <= tolerance for monomial in ours
    )


def ratio(found: Polynomial, formula: Polynomial) -> float | None:
    """The number, other than zero, by which `found` is a multiple of `formula`."""
    ours, theirs = significant(found), significant(formula)
    if not theirs or ours.keys() != theirs.keys():
        return None
    first = next(iter(theirs))
    number = ours[first] / theirs[first]
    return None if significant(found - formula * number) else number
