"""Recognises means, mean squares and variances."""

import math
from typing import NamedTuple

from ....ir import dtypes
from ....ir.ops import attr, enum_attr
from ....ir.sizes import exact_quotient, is_symbolic, proven
from ....matching.algebra import Sum, Summand, both_orders, close, is_value, scaled, total
from ....matching.axes import Dim, extent, same_axes
from ....matching.reductions import Reduction
from ....matching.view import Term, same


class Moment(NamedTuple):
    """weight * mean(x²), or for `centred` weight * mean((x - mean(x))²), with x not yet bound."""

    over: Reduction
    x: Term
    weight: float
    centred: bool


def _size_of(term: Term) -> int | None:
    """The symbolic size that a scalar holds, or a product with one."""
    if term.name == "mps.size":
        return attr(term.op, "value")
    if term.dtype not in (dtypes.F32, dtypes.I32, dtypes.I64):
        return None
    if term.name == "convert":
        return _size_of(term.args[0])
    if term.name == "multiply" and term.dtype != dtypes.F32:
        a, b = (_size_of(x) if x.scalar is None else int(x.scalar) for x in term.args)
        return None if a is None or b is None else a * b
    return None


def _as_mean(term: Term) -> tuple[Reduction, float] | None:
    """`term` as a multiple of a mean: a sum, over the number of its terms if that is symbolic."""
    count = _size_of(term.args[1]) if term.name == "divide" else 1
    if count is None or not (over := Reduction.of(term.args[0] if count != 1 else term, "add")):
        return None
    multiple = extent(over.axes) if count == 1 else exact_quotient(extent(over.axes), count)
    return None if multiple is None or is_symbolic([multiple]) else (over, multiple)


def _unless_empty(term: Term) -> Term:
    """Skips the NaN that `jnp.var` gives for a count of 0."""
    test = term.args[0] if term.name == "select" else term
    if test is term or test.name != "compare" or test.args[1].scalar != 0:
        return term
    count = _size_of(test.args[0])
    if count is None or enum_attr(test.op, "comparison_direction") != "GT":
        return term
    return term.args[1] if proven(count - 1) else term


def mean_axes(term: Term, x: Term, weight: float = 1) -> Dim | None:
    """The axes over which `weight * term` is the mean of x, if it is."""
    summed, outer = scaled(term)
    over, multiple = _as_mean(summed) or (None, 0)
    if over is None or over.operand is None:
        return None
    operand, inner = scaled(over.operand, is_value(x))
    is_mean = close(weight * outer * inner * multiple, 1, term.dtype)
    return over.axes if is_mean and over.binds(operand, x) else None


def centring_of(term: Term) -> tuple[Term, Dim] | None:
    """`term` as x - mean(x): x, and the axes."""
    choices = [(x, mean, -1) for x, mean in both_orders(term.args)] if term.name == "add" else []
    if term.name == "subtract":
        choices = [(term.args[0], term.args[1], 1)]
    for x, mean, sign in choices:
        if axes := mean_axes(mean, x, sign):
            return x, axes
    return None


def _squared(terms: list[Term]) -> Summand[Term] | None:
    """The product of `terms` as weight * y², for the outermost y that makes it one."""
    weight = 1.0
    if len(terms) == 1:
        term, weight = scaled(terms[0])
        if term.name == "square" or (term.name == "power" and term.args[1].scalar == 2):
            y = term.args[0]
            return Summand(y.args[0] if y.name == "abs" else y, weight)
        terms = term.args if term.name == "multiply" else []
    if len(terms) != 2:
        return None
    if same(terms[0], terms[1]):
        return Summand(terms[0], weight)
    for y, other in both_orders(terms):
        other, inner = scaled(other, is_value(y))
        if same(y, other):
            return Summand(y, weight * inner)
    return None


def _sum_of_squares(summand: Summand[Term]) -> Moment | None:
    over, multiple = _as_mean(_unless_empty(summand.term)) or (None, 0)
    square = over and _squared(over.operands)
    if not over or not square:
        return None
    weight, centring = summand.weight * square.weight * multiple, centring_of(square.term)
    if centring and over.runs_over(centring[1]):
        return Moment(over, centring[0], weight, True)
    return Moment(over, square.term, weight, False)


def moment_of(statistic: Sum[Term]) -> Moment | None:
    """The variance or mean square that `statistic` adds its constant to."""
    if len(statistic.summands) == 2:
        return _one_pass_variance(statistic.summands)
    if len(statistic.summands) != 1:
        return None
    term, weight = statistic.summands[0]
    if term.name == "maximum":
        # A clamp that guards against a variance that rounding has made negative.
        term = next((other for floor, other in both_orders(term.args) if floor.scalar == 0), term)
    if term is statistic.summands[0].term and term.name not in ("add", "subtract"):
        return _sum_of_squares(Summand(term, weight))
    inner = total(term, depth=1)
    moment = None if inner.constant else moment_of(inner)
    if moment is None or (moment.weight <= 0 and term is not statistic.summands[0].term):
        return None
    return moment._replace(weight=moment.weight * weight)


def _one_pass_variance(summands: list[Summand[Term]]) -> Moment | None:
    """mean(x²) - mean(x)²."""
    for first, second in (summands, summands[::-1]):
        moment, square = _sum_of_squares(first), _squared([second.term])
        if not moment or not square or moment.centred or moment.weight <= 0:
            continue
        ratio = -second.weight * square.weight / moment.weight
        if ratio > 0 and same_axes(
            mean_axes(square.term, moment.x, math.sqrt(ratio)), moment.over.axes
        ):
            return moment._replace(centred=True)
    return None
