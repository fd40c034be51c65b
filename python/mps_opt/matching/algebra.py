"""Products and sums of terms, whatever the order and grouping they were written in."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ..dialects import hlo
from ..dialects.hlo import DotDimensions, Tensor
from ..ir import dtypes
from ..ir.types import type_of
from .axes import Layout
from .view import Site, Term, holds, once_per_site, promote

T = TypeVar("T", bound=Term)
Keep = Callable[[T], bool] | None

# How many ops deep a formula is followed. It keeps matching linear in the program's length.
_PRODUCT_DEPTH = 6
_SUM_DEPTH = 3
_SMALLEST, _LARGEST = 2.0**-126, 2.0**128
_POWERS = {"square": 2.0, "sqrt": 0.5, "rsqrt": -0.5}
# Those that formulas and their derivatives are written with.
_EXPONENTS = (1, 2, 3, -1, -2, 0.5, -0.5, -1.5)


class Factor(NamedTuple, Generic[T]):
    term: T
    power: float


class Summand(NamedTuple, Generic[T]):
    term: T
    weight: float


@dataclass
class Product(Generic[T]):
    coefficient: float = 1.0
    factors: list[Factor[T]] = field(default_factory=list)

    def terms(self, power: float) -> list[T]:
        return [factor.term for factor in self.factors if factor.power == power]

    @property
    def dtypes(self) -> list[np.dtype]:
        return [factor.term.dtype for factor in self.factors]

    def without(self, *terms: T) -> Product[T]:
        """The product less one factor for each of these terms."""
        factors = list(self.factors)
        for term in terms:
            factors.remove(next(factor for factor in factors if factor.term is term))
        return Product(self.coefficient, factors)


@dataclass
class Sum(Generic[T]):
    constant: float = 0.0
    summands: list[Summand[T]] = field(default_factory=list)


def product(*terms: T, keep: Keep[T] = None) -> Product[T]:
    """The product of `terms` as a coefficient and powers. What `keep` accepts stays whole."""
    found: Product[T] = Product()
    for term in terms:
        _collect_factors(term, 1.0, found, keep, _PRODUCT_DEPTH)
    return found


@once_per_site
def factors_at(site: Site) -> Product[Term]:
    """The product at the site, which most patterns start from. It is shared: copy it."""
    return product(site.term)


def is_moderate(number: float) -> bool:
    """Whether a factor can be applied in another order without leaving the range of float32."""
    return 1e-18 < abs(number) < 1e18


def _collect_factors(term: T, power: float, found: Product[T], keep: Keep[T], depth: int) -> None:
    number = term.scalar
    is_real = number and is_moderate(number) and abs(power) <= 4 and (number > 0 or power % 1 == 0)
    if number and is_real and is_moderate(coefficient := found.coefficient * number**power):
        found.coefficient = coefficient
        return
    parts = _parts(term) if depth and number is None and not (keep and keep(term)) else None
    # A root does not distribute: sqrt(x * x) is not x, and sqrt(x * y) is not sqrt(x) * sqrt(y).
    # Nor does it cancel: sqrt(x)² is NaN where x is negative.
    if parts is None or not power.is_integer() or (parts[0][1] % 1 and not power % 2):
        found.factors.append(Factor(term, power))
        return
    if term.name == "negate" and power % 2:
        found.coefficient *= -1
    for part, exponent in parts:
        _collect_factors(part, power * exponent, found, keep, depth - 1)


def _parts(term: T) -> list[tuple[T, float]] | None:
    name = term.name
    if name in ("multiply", "negate"):
        return [(arg, 1.0) for arg in term.args]
    if name == "divide" and term.dtype.kind not in "iu":
        return [(term.args[0], 1.0), (term.args[1], -1.0)]
    if name in _POWERS:
        return [(term.args[0], _POWERS[name])]
    if name == "power" and (exponent := term.args[1].scalar) in _EXPONENTS:
        return [(term.args[0], float(exponent or 0))]
    if name == "dot_general" and is_outer_product(term.op):
        return [(operand, 1.0) for operand in term.dot_operands()[:2]]
    return None


def is_outer_product(dot: ir.OpView) -> bool:
    """Whether a `dot_general` contracts nothing, which makes it a product."""
    shape = type_of(dot.operands[0]).shape
    return all(shape[axis] == 1 for axis in DotDimensions.of(dot).lhs_contracting)


def scaled(term: T, keep: Keep[T] = None) -> Summand[T]:
    """`term` as a constant multiple of another, leaving any other product whole."""
    weight = 1.0
    while term.name in ("multiply", "divide", "negate") and not (keep and keep(term)):
        if term.name == "negate":
            term, weight = term.args[0], -weight
            continue
        left, right = term.args
        if number := right.scalar:
            inner = Summand(left, weight * number if term.name == "multiply" else weight / number)
        elif term.name == "multiply" and (number := left.scalar):
            inner = Summand(right, weight * number)
        else:
            break
        if not _SMALLEST <= abs(inner.weight) < _LARGEST:
            break
        term, weight = inner
    return Summand(term, weight)


def total(term: T, keep: Keep[T] = None, depth: int = _SUM_DEPTH) -> Sum[T]:
    """`term` as a constant plus weighted terms. What `keep` accepts stays whole."""
    found: Sum[T] = Sum()
    pending = [(term, 1.0, depth)]
    while pending:
        term, weight, depth = pending.pop()
        term, inner = scaled(term, keep)
        weight *= inner
        if (number := term.scalar) is not None:
            found.constant += weight * number
        elif depth and term.name in ("add", "subtract") and not (keep and keep(term)):
            sign = 1 if term.name == "add" else -1
            pending += [(term.args[1], sign * weight, depth - 1), (term.args[0], weight, depth - 1)]
        else:
            found.summands.append(Summand(term, weight))
    return found


def both_orders(pair: Iterable[T]) -> list[tuple[T, T]]:
    first, second = pair
    return [(first, second), (second, first)]


def is_value(*kept: Term) -> Callable[[Term], bool]:
    """A `keep` that leaves these terms' values whole."""
    values = [term.value for term in kept]
    return lambda term: term.value in values


def close(number: float, exact: float, dtype: np.dtype) -> bool:
    """Whether `number` is what rounding to `dtype` could have made of `exact`."""
    return math.isclose(number, exact, rel_tol=max(float(ml_dtypes.finfo(dtype).eps) / 2, 3e-7))


def is_exact(factors: Product, dtype: np.dtype, powers: tuple[int, ...] = (1,)) -> bool:
    """Whether the product is one number, or one term to one of these powers, that `dtype` holds."""
    if not factors.factors:
        return holds(dtype, factors.coefficient)
    (term, power), *others = factors.factors
    is_plain = not others and factors.coefficient == 1 and power in powers
    return is_plain and promote(dtype, term.dtype) == dtype


def build_product(
    factors: Product, layout: Layout, dtype: np.dtype, start: Tensor | None = None
) -> Tensor | None:
    """`start` times the product, in this layout but compact. None if there is nothing to it.

    It has `dtype` where that holds it exactly, or where it is one step from `start`. Otherwise it
    is float32: the program may have multiplied in that type, and surely did in another order.
    """
    dtype = dtype if start is None else promote(dtype, start.dtype)
    if not is_exact(factors, dtype, (1,) if start is None else (1, -1)):
        dtype = dtypes.F32
    result = start and start.astype(dtype)
    for term, power in sorted(factors.factors, key=lambda factor: factor.power < 0):
        x = term.tensor(layout, dtype, compact=True)
        if abs(power) != 1:
            x = (
                hlo.elementwise("sqrt", x)
                if abs(power) == 0.5
                else hlo.elementwise("power", x, abs(power))
            )
        if power < 0:
            result = 1 / x if result is None else result / x
        else:
            result = x if result is None else result * x
    if factors.coefficient == 1:
        return result
    if result is None:
        return hlo.full([1] * len(layout), factors.coefficient, dtype)
    return result * factors.coefficient


def build_sum(terms: Sum, layout: Layout, dtype: np.dtype) -> Tensor | None:
    """The sum, in this layout but compact. None if there is nothing to it.

    It has `dtype` where that holds it exactly, and is otherwise float32.
    """
    steps = len(terms.summands) + bool(terms.constant)
    if steps > 1 or not holds(dtype, terms.constant) or any(abs(w) != 1 for _, w in terms.summands):
        dtype = dtypes.F32
    dtype = promote(dtype, *(term.dtype for term, _ in terms.summands))
    parts = [hlo.full([1] * len(layout), terms.constant, dtype)] if terms.constant else []
    for term, weight in terms.summands:
        x = term.tensor(layout, dtype, compact=True)
        parts.append(x if weight == 1 else x * weight)
    return functools.reduce(operator.add, parts) if parts else None


def dtype_for_moved(dtype: np.dtype, rounded_to: np.dtype) -> np.dtype:
    """The type of a kernel's operand into which a fusion multiplies a factor from elsewhere.

    The product is rounded to that type. bfloat16 will do if the program rounded its own product
    so, because it has the range of float32. In float16 one of them could overflow alone.
    """
    return dtype if dtype == rounded_to == dtypes.BF16 else dtypes.F32


def waits_for_operand(site: Site, others: Product, matches: Callable[[Term], object]) -> bool:
    """Whether the site only multiplies a match by other factors, and is best left as it is."""
    if others.coefficient == 1 and not others.factors:
        return False
    return site.op.name == "stablehlo.convert" or any(map(matches, site.term.args))
