"""Follows an attention's logits back to q·k, through its scales, masks and biases."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....ir import dtypes
from ....ir.sizes import typical
from ....matching.algebra import Product, both_orders, product, scaled, total
from ....matching.axes import Dim, extent, leaves
from ....matching.reductions import Reduction
from ....matching.view import Term, same
from ....rewrite.driver import Decline, require

# exp(score + LARGE_NEGATIVE) is 0 beside any score of an ordinary size.
LARGE_NEGATIVE = -5000.0
_MAX_STEPS = 6


class Condition(NamedTuple):
    """A boolean term, and the value that it has where the score is kept."""

    term: Term
    keeps: bool

    def negated(self) -> "Condition":
        return Condition(self.term, not self.keeps)

    def equals(self, other: "Condition") -> bool:
        return self.keeps == other.keeps and same(self.term, other.term)


class Step(NamedTuple):
    """gain * select(condition, s, fill), or gain * (s + weight * bias), computed in `dtype`."""

    dtype: np.dtype
    gain: float
    condition: Condition | None = None
    fill: float = 0
    bias: Term | None = None
    weight: float = 1

    @property
    def term(self) -> Term:
        found = self.condition.term if self.condition else self.bias
        assert found is not None
        return found


@dataclass
class Scores:
    """`steps`, innermost first, applied to `factors` * q·k. `scale` is q·k's final coefficient."""

    dot: Reduction
    q: Term
    k: Term
    scale: float
    factors: Product[Term]
    steps: list[Step] = field(default_factory=list)


def condition_of(term: Term) -> Condition:
    keeps = True
    while term.name == "not":
        term, keeps = term.args[0], not keeps
    return Condition(term, keeps)


def selected(term: Term) -> tuple[Condition, Term, float] | None:
    """`term` as a select between a term and a scalar."""
    if term.name != "select":
        return None
    condition = condition_of(term.args[0])
    if (number := term.args[2].scalar) is not None:
        return condition, term.args[1], number
    if (number := term.args[1].scalar) is not None:
        return condition.negated(), term.args[2], number
    return None


def gated(term: Term) -> tuple[Condition, float] | None:
    """`term` as 0 where a condition keeps the score, and one other number elsewhere."""
    whole = total(term, depth=2)
    if len(whole.summands) != 1:
        return None
    inner, weight = whole.summands[0]
    if inner.name == "convert" and inner.args[0].dtype == dtypes.BOOL:
        condition, values = condition_of(inner.args[0]), (1.0, 0.0)
    elif (found := selected(inner)) and (other := found[1].scalar) is not None:
        condition, values = found[0], (other, found[2])
    else:
        return None
    kept, fill = (whole.constant + weight * value for value in values)
    if fill == 0:
        condition, kept, fill = condition.negated(), fill, kept
    return (condition, fill) if kept == 0 else None


def _blended(scores: Term, filler: Term) -> tuple[Condition, Term, float] | None:
    """`scores + filler` as a select that is written s * mask + fill * (1 - mask)."""
    if scores.name != "multiply" or (filled := gated(filler)) is None:
        return None
    for kept, factor in both_orders(scores.args):
        gate = gated(factor)
        if gate and gate[1] == 1 and gate[0].negated().equals(filled[0]):
            return filled[0], kept, filled[1]
    return None


def _masking(term: Term) -> tuple[Condition, Term, float] | None:
    """`term` as scores of which some are replaced by a number."""
    if term.name not in ("add", "subtract"):
        return selected(term)
    left, right = term.args
    if (found := _blended(left, right)) is None:
        return _blended(right, left) if term.name == "add" else None
    return found if term.name == "add" else (*found[:2], -found[2])


def dot_of(term: Term) -> tuple[Reduction, list[Term]] | None:
    """`term` as a sum of products of two terms, by a dot or by a multiply and a reduce."""
    over = Reduction.of(term, "add")
    if over is None:
        return None
    if over.operand is None:
        return over, over.operands
    return (over, over.operand.args) if over.operand.name == "multiply" else None


def trace_scores(
    logits: Term, keys: Dim, gain: float = 1, depth: int = _MAX_STEPS
) -> Scores | None:
    """The scores behind `gain * logits`, which a softmax normalises over the axes `keys`."""
    term, weight = scaled(logits)
    gain *= weight
    dtype = logits.dtype if logits.dtype != dtypes.F32 else term.dtype
    if depth and (found := _masking(term)):
        condition, kept, fill = found
        step = Step(dtype, gain, condition, fill)
        scores = _through(step, kept, 1, keys, depth)
        is_mask = gain > 0 and fill * gain <= LARGE_NEGATIVE
        require(
            not scores or is_mask,
            f"masked scores are filled with {fill:g}, which still gets weight",
        )
        return scores
    if depth and term.name in ("add", "subtract"):
        sign = 1 if term.name == "add" else -1
        left, right = term.args
        choices = [
            _through(Step(dtype, gain, bias=right, weight=sign), left, 1, keys, depth),
            _through(Step(dtype, gain, bias=left), right, sign, keys, depth),
        ]
        # A relative position bias can be a dot too, but with far more keys.
        return min(filter(None, choices), key=lambda s: typical(extent(s.k.axes)), default=None)
    if depth and term.name == "select":
        masked = any(trace_scores(arg, keys, 1, depth - 1) for arg in term.args[1:])
        require(not masked, "what fills the masked scores is not a constant")
    if depth and term.name == "tanh" and trace_scores(term.args[0], keys, 1, depth - 1):
        raise Decline("the scores pass through a tanh, and the kernel has no soft cap")
    return _dot_product(term, keys, gain)


def _through(step: Step, inner: Term, sign: int, keys: Dim, depth: int) -> Scores | None:
    scores = trace_scores(inner, keys, sign * step.gain, depth - 1)
    if scores is not None:
        scores.steps.append(step)
    return scores


def _dot_product(term: Term, keys: Dim, gain: float) -> Scores | None:
    factors = product(term)
    for candidate in factors.terms(1):
        if (found := dot_of(candidate)) is None:
            continue
        dot, operands = found
        for q, k in both_orders(operands):
            (q, q_scale), (k, k_scale) = scaled(q), scaled(k)
            if set(leaves(keys)) <= set(k.axes) and set(leaves(keys)).isdisjoint(q.axes):
                scale = gain * factors.coefficient * q_scale * k_scale
                return Scores(dot, q, k, scale, Product(1, factors.without(candidate).factors))
    return None
