"""Recognises the pieces of the softmax family: x - max(x), and sums of its exponentials."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ....ir import dtypes
from ....ir.ops import attr
from ....matching.algebra import Product, both_orders, scaled
from ....matching.axes import Dim, leaves, same_axes
from ....matching.reductions import Reduction
from ....matching.view import Term, same
from ....rewrite.driver import Decline, require

_UNSHIFTED = "the exponent is not shifted by its maximum along the summed axis, so it can overflow"
# A sum of shifted exponentials is at least 1, so float32 rounds an eps below this away.
_NEGLIGIBLE = 2**-23
_BASES = {"exponential": 1.0, "exp2": math.log(2)}


class Shifted(NamedTuple):
    """scale * (logits - peak), where peak is the maximum of the logits, and of any sink."""

    logits: Term
    peak: Term
    axes: Dim
    scale: float
    sink: Term | None
    # Whether an infinite peak is replaced by 0.
    guarded: bool


@dataclass
class Softmax:
    """softmax(scale * logits) over `axes`. A sink is one more logit, whose weight is dropped."""

    logits: Term
    axes: Dim
    # The term that has the softmax's full size and holds its costly work.
    costly: Term
    scale: float = 1.0
    sink: Term | None = None


class LogSumExp(NamedTuple):
    shifted: Shifted
    exponentials: Term


def difference(term: Term) -> tuple[Term, Term] | None:
    """`term` as a - b."""
    if term.name == "subtract":
        return term.args[0], term.args[1]
    for a, b in both_orders(term.args) if term.name == "add" else ():
        negated, weight = scaled(b)
        if weight == -1:
            return a, negated
    return None


def _without_floor(term: Term) -> Term:
    """Skips the maximum with -inf that JAX puts after a reduction."""
    for floor, other in both_orders(term.args) if term.name == "maximum" else ():
        if floor.scalar == -math.inf:
            return other
    return term


def shifted(term: Term) -> Shifted | None:
    term, scale = scaled(term)
    if scale <= 0 or (parts := difference(term)) is None:
        return None
    logits, peak = parts
    highest, guarded = peak, False
    if peak.name == "select" and peak.args[0].name == "is_finite" and peak.args[2].scalar == 0:
        highest = peak.args[1]
        guarded = same(peak.args[0].args[0], highest)
    floored = highest if guarded else peak
    highest = _without_floor(floored)
    choices = both_orders(highest.args) if highest.name == "maximum" else [(highest, None)]
    for reduced, sink in choices:
        over = Reduction.of(_without_floor(reduced), "maximum")
        if over is None or not over.binds(over.operand, logits):
            continue
        # A maximum that is rounded otherwise than the logits can miss them by enough to overflow.
        steps = peak, floored, highest, reduced, over.result, *over.operands
        if {step.dtype for step in steps} - {dtypes.F32} == {logits.dtype} - {dtypes.F32}:
            return Shifted(logits, peak, over.axes, scale, sink, guarded)
    return None


def _summed_over(term: Term, exponentials: Term) -> Dim | None:
    """The axes along which `term` sums `exponentials`, if it does."""
    over = Reduction.of(term, "add")
    if over is None or (summed := over.operand) is None:
        return None
    if summed.name != "select" or summed.args[2].scalar != 0:
        return over.axes if over.binds(summed, exponentials) else None
    # jax.nn.softmax(where=...) zeroes terms that its mask has already made zero.
    if not over.binds(summed.args[1], exponentials):
        return None
    shift = shifted(exponentials.args[0])
    masked = shift is not None and shift.logits.name == "select"
    if shift is None or not masked or shift.logits.args[2].scalar != -math.inf:
        return None
    return over.axes if same(summed.args[0], shift.logits.args[0]) else None


def _quotient(exponentials: Term, denominator: Term) -> Softmax | None:
    choices = both_orders(denominator.args) if denominator.name == "add" else [(denominator, None)]
    for summed, extra in choices:
        if (axes := _summed_over(summed, exponentials)) is None:
            continue
        shift = shifted(exponentials.args[0])
        # A guard leaves 0 / 0 in a row of -inf, unless something is added to the sum.
        if shift is None or not same_axes(shift.axes, axes) or (shift.guarded and extra):
            raise Decline(_UNSHIFTED)
        scale = shift.scale * _BASES[exponentials.name]
        eps = 0 if extra is None else extra.scalar
        if eps is not None and abs(eps) <= _NEGLIGIBLE and shift.sink is None:
            return Softmax(_unshifted(shift.logits, axes), axes, exponentials, scale)
        parts = difference(extra.args[0]) if extra and extra.name == "exponential" else None
        if parts is None or scale != 1 or not same(parts[1], shift.peak):
            raise Decline("the sum of the exponentials has an extra term")
        is_sink = shift.sink is not None and same(parts[0], shift.sink)
        require(is_sink and set(parts[0].axes).isdisjoint(leaves(axes)), _UNSHIFTED)
        return Softmax(shift.logits, axes, exponentials, sink=parts[0])
    return None


def _unshifted(logits: Term, axes: Dim) -> Term:
    """Skips a subtraction of the maximum that a model makes before it calls softmax."""
    shift = shifted(logits)
    if shift is None or shift.scale != 1 or shift.sink or shift.guarded:
        return logits
    return shift.logits if same_axes(shift.axes, axes) else logits


def _fused(term: Term) -> Softmax:
    """An mps.softmax or mps.log_softmax, as the softmax of its operand."""
    return Softmax(Term(term.op.operands[0], term.dims), term.dims[attr(term.op, "axis")], term)


def find_softmax(factors: Product[Term]) -> tuple[Softmax, Product[Term]] | None:
    """A softmax among the factors, and the other factors."""
    for term in factors.terms(1):
        if term.name == "mps.softmax":
            return _fused(term), factors.without(term)
        if term.name not in _BASES:
            continue
        for denominator in factors.terms(-1):
            if found := _quotient(term, denominator):
                return found, factors.without(term, denominator)
        if term.name == "exponential" and (found := _log_probabilities(term.args[0])):
            found.costly = term.args[0]
            return found, factors.without(term)
    return None


def _log_probabilities(term: Term) -> Softmax | None:
    if term.name == "mps.log_softmax":
        return _fused(term)
    if found := log_softmax_of(term):
        return found
    parts = difference(term)
    normaliser = parts and logsumexp_of(parts[1], parts[0])
    if not parts or not normaliser:
        return None
    return Softmax(parts[0], normaliser.shifted.axes, term)


def _log_of_sum(term: Term) -> tuple[Reduction, Term, Shifted] | None:
    """`term` as log(sum(exp(x - max(x))))."""
    if term.name != "log":
        return None
    summed = term.args[0].args[0] if term.args[0].name == "abs" else term.args[0]
    over = Reduction.of(summed, "add")
    if over is None or (exponentials := over.operand) is None or exponentials.name != "exponential":
        return None
    shift = shifted(exponentials.args[0])
    if shift is None or not over.runs_over(shift.axes) or shift.sink is not None:
        raise Decline(_UNSHIFTED)
    return over, exponentials, shift


def log_softmax_of(term: Term) -> Softmax | None:
    """`term` as (x - max(x)) - log(sum(exp(x - max(x))))."""
    if (parts := difference(term)) is None or (found := _log_of_sum(parts[1])) is None:
        return None
    over, exponentials, inner = found
    outer = shifted(parts[0])
    if outer is None or inner.guarded or outer.guarded or outer.sink is not None:
        return None
    agree = over.binds(inner.logits, outer.logits) and over.runs_over(outer.axes)
    require(agree and inner.scale == outer.scale, "the sum is not over the same logits")
    return Softmax(outer.logits, outer.axes, exponentials, outer.scale)


def logsumexp_of(term: Term, logits: Term | None = None) -> LogSumExp | None:
    """`term` as log(sum(exp(x - max(x)))) + max(x), with x bound to `logits` if they are given."""
    for logarithm, peak in both_orders(term.args) if term.name == "add" else ():
        if (found := _log_of_sum(logarithm)) is None:
            continue
        over, exponentials, shift = found
        if (
            shift.scale == 1
            and same(peak, shift.peak)
            and (not logits or over.binds(shift.logits, logits))
        ):
            return LogSumExp(shift, exponentials)
    return None
