"""Fuses the gradient of a norm with respect to its input.

Differentiation scatters it over a few dozen ops, in a way that depends on how the norm was
spelled. So the sum is multiplied out, and compared with the formula multiplied out.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import ml_dtypes
from jaxlib.mlir import ir

from ....analysis.arithmetic import COMPARISONS
from ....dialects import mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import enum_attr
from ....matching.algebra import Product, Sum, build_product, build_sum, close, product, total
from ....matching.axes import Dim, arrange, extent, same_axes
from ....matching.polynomials import Expander, Polynomial, TooLargeError
from ....matching.view import FUSED_DTYPES, Site, Term, at_site, feeds_only, same
from ....rewrite.driver import require
from .moments import moment_of

_SUM_DEPTH = 5
_MAX_BACKWARD_OPS = 256
# MLX raises the variance to the power -1.5, which overflows float32 a little below this.
_SMALLEST_EPS = 1e-25


class Gradient(NamedTuple):
    """That of x, less its mean if `centred`, over sqrt(variance), given the result's `cotangent`.

    `variance` is `weight` times the mean square, plus `eps`.
    """

    x: Term
    axes: Dim
    centred: bool
    variance: Term
    weight: float
    eps: float
    cotangent: Product[Term]


@at_site
def norm_gradient(site: Site) -> Tensor | None:
    """r * (g - mean(g) - x̂ * mean(g * x̂)), where x̂ is x normalised and r its 1 / sqrt(var)."""
    if site.term.name not in ("add", "subtract"):
        return None
    for gradient in _candidates(site):
        with contextlib.suppress(TooLargeError):
            if (others := _other_summands(site, gradient)) is not None:
                return _fuse(site, gradient, others)
    return None


def _candidates(site: Site) -> Iterator[Gradient]:
    """A gradient for each summand that could be its first, r * g. JAX adds the newest last."""
    for term, sign in reversed(total(site.term, depth=_SUM_DEPTH).summands):
        factors = product(term)
        for variance in factors.terms(-0.5):
            statistic = total(variance, depth=1)
            moment = moment_of(statistic)
            if moment is None or not moment.over.binds_among(site.axes):
                continue
            axes = moment.over.axes
            x, weight, eps = moment.x, moment.weight, statistic.constant
            cotangent = factors.without(variance)
            cotangent.coefficient *= sign
            is_norm = weight > 0 and 0 <= eps < math.inf and x.dtype in FUSED_DTYPES
            if is_norm and cotangent.factors and feeds_only(term.value, site.op):
                yield Gradient(x, axes, moment.centred, variance, weight, eps, cotangent)


def _other_summands(site: Site, gradient: Gradient) -> Sum[Term] | None:
    """What the site adds to the gradient, if it holds all of it."""
    x, variance = gradient.x, gradient.variance
    incoming = max((term for term, _ in gradient.cotangent.factors), key=lambda t: extent(t.axes))
    backward = _computed_from(incoming.value, site.op)
    whole = total(site.term, keep=lambda term: term.value not in backward, depth=_SUM_DEPTH)
    precision = float(ml_dtypes.finfo(variance.dtype).eps)

    def opens(term: Term) -> bool:
        return term.value in backward or any(same(arg, x) for arg in term.args)

    own = [summand for summand in whole.summands if summand.term.value in backward]
    for spread, slopes in _cases(variance):
        expander = Expander(gradient.axes, variance, [x, incoming], opens, spread.branch)
        parts = [(summand, expander.expand(summand.term)) for summand in own]
        if spread.sign:  # Each sign must judge the same summands, and at zero some vanish.
            own = [summand for summand, part in parts if part.mentions(variance)]
        found = sum((part * each.weight for each, part in parts if each in own), Polynomial())
        direct, through_variance = _formula(gradient, expander)
        if not any((found - direct - through_variance * s).vanishes(precision) for s in slopes):
            return None
    return Sum(whole.constant, [summand for summand in whole.summands if summand not in own])


def _formula(gradient: Gradient, expander: Expander) -> tuple[Polynomial, Polynomial]:
    """The gradient for a fixed variance, and what the variance adds to it."""

    def centre(row: Polynomial) -> Polynomial:
        return row - expander.row_mean(row) if gradient.centred else row

    g, r = expander.multiply(gradient.cotangent), expander.atom(gradient.variance, -0.5)
    unit = centre(expander.atom(gradient.x)) * r
    return r * centre(g), r * unit * expander.row_mean(g * unit) * -gradient.weight


def _computed_from(value: ir.Value, root: ir.OpView) -> set[ir.Value]:
    """The values that depend on `value`, in the root's block and up to it."""
    found: set[ir.Value] = set()
    pending, end = [value], root.operation
    while pending:
        for use in pending.pop().uses:
            user = use.owner.operation
            if user.block == end.block and not end.is_before_in_block(user):
                pending += [result for result in user.results if result not in found]
                found.update(user.results)
        if len(found) > _MAX_BACKWARD_OPS:
            raise TooLargeError
    return found


def _cases(variance: Term) -> list[tuple[_Spread, tuple[float, ...]]]:
    """A variance may be max(0, spread) + eps, whose derivative tests the spread's sign.

    Gives each sign, with the slopes that the clamp may have there. Where the spread is zero, so
    is what the variance adds to the gradient.
    """
    clamps = [term for term, _ in total(variance, depth=1).summands if term.name == "maximum"]
    terms = [term for clamp in clamps for term in (clamp, *clamp.args) if term.scalar is None]
    positive, zero = (_Spread(terms, 1), (1,)), (_Spread(terms, 0), (0, 0.5, 1))
    return [positive, zero] if clamps else [positive]


class _Spread(NamedTuple):
    terms: list[Term]
    sign: int

    def branch(self, term: Term) -> Term | None:
        """The side that a select on the spread's sign takes."""
        if term.name != "select" or (test := term.args[0]).name != "compare":
            return None
        left, right = map(self._sign, test.args)
        if left is None or right is None:
            return None
        holds = COMPARISONS[enum_attr(test.op, "comparison_direction")](left, right)
        return term.args[1 if holds else 2]

    def _sign(self, term: Term) -> int | None:
        if term.scalar == 0:
            return 0
        return self.sign if any(same(term, spread) for spread in self.terms) else None


def _fuse(site: Site, gradient: Gradient, others: Sum[Term]) -> Tensor:
    """In float32: the cotangent is a product that the program may never have rounded."""
    layout = site.layout_ending_in(gradient.axes)
    row = layout[-1]
    require(
        any(same_axes(axes[-len(row) :], row) for axes in (site.axes, gradient.x.axes)),
        "it normalises over outer axes, and the kernel would need three transposes",
    )
    weight = 1 if close(gradient.weight, 1, gradient.variance.dtype) else gradient.weight
    eps = gradient.eps / weight
    require(not 0 < eps < _SMALLEST_EPS, "eps is so small that a row of zeros would give NaN")
    gradient.cotangent.coefficient /= math.sqrt(weight)
    x = gradient.x.tensor(layout, dtypes.F32)
    cotangent = build_product(gradient.cotangent, layout, dtypes.F32)
    assert cotangent is not None
    build = mps.layer_norm_gradient if gradient.centred else mps.rms_norm_gradient
    result = build(x, cotangent.broadcast_to(x.shape), eps=eps)
    result = arrange(result, layout, site.dims)
    rest = build_sum(others, site.dims, dtypes.F32)
    return (result if rest is None else rest + result).astype(site.dtype)
