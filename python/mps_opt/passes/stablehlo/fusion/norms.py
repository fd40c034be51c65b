"""Fuses layer norm and RMS norm."""

import math
from dataclasses import dataclass, field

from ....dialects import mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import users
from ....ir.types import type_of
from ....matching.algebra import (
    Product,
    Sum,
    Summand,
    both_orders,
    build_product,
    build_sum,
    close,
    dtype_for_moved,
    is_moderate,
    is_outer_product,
    is_value,
    product,
    total,
    waits_for_operand,
)
from ....matching.axes import Dim, among, extent, leaves, same_axes
from ....matching.view import Site, Term, at_site, once_per_site, promote, same
from ....rewrite.driver import Decline, require
from .moments import Moment, centring_of, mean_axes, moment_of


@dataclass
class Norm:
    """x, less its mean if `centred`, over sqrt(mean(that²) + eps), times `scale`, plus `bias`."""

    x: Term
    axes: Dim
    centred: bool
    eps: float
    scale: Product[Term]
    variance: Term
    bias: Sum[Term] = field(default_factory=Sum)

    def split_scale(self) -> tuple[Product[Term], Product[Term]]:
        """The factors that the kernel can apply, and the rest."""
        own, rest = Product[Term](self.scale.coefficient), Product[Term]()
        for factor in self.scale.factors:
            (own if factor.term.varies_only_along(self.axes) else rest).factors.append(factor)
        return own, rest


@at_site
def layer_norm(site: Site) -> Tensor | None:
    """(x - mean(x)) / sqrt(var(x) + eps) * scale + bias."""
    return _fuse_if(site, centred=True)


@at_site
def rms_norm(site: Site) -> Tensor | None:
    """x / sqrt(mean(x²) + eps) * scale."""
    return _fuse_if(site, centred=False)


def _fuse_if(site: Site, *, centred: bool) -> Tensor | None:
    found = _search(site)
    if isinstance(found, _Miss):
        require(found.centred != centred, str(found))
        return None
    return _fuse(site, found) if found and found.centred == centred else None


class _Miss(Decline):
    """A near miss, which only the pattern that it nearly matched reports."""

    def __init__(self, reason: str, centred: bool) -> None:
        super().__init__(reason)
        self.centred = centred


@once_per_site
def _search(site: Site) -> Norm | _Miss | None:
    if site.op.name == "stablehlo.dot_general" and not is_outer_product(site.op):
        return None
    try:
        if site.term.name in ("add", "subtract"):
            norm = _with_bias(site.term)
        else:
            norm = _normalised(site.term)
            if norm and waits_for_operand(site, norm.split_scale()[1], _is_norm):
                return None
    except _Miss as miss:
        return miss
    return norm


def _is_norm(term: Term) -> bool:
    try:
        return _normalised(term) is not None
    except _Miss:
        return False


def _with_bias(term: Term) -> Norm | None:
    """A layer norm plus a bias, or one multiplied out: x * s + (bias - mean(x) * s)."""
    whole = total(term, depth=2)
    for summand in whole.summands:
        others = [other for other in whole.summands if other is not summand]
        norm = _normalised(summand.term, summand.weight, others)
        if norm is None or not norm.centred:
            continue
        if all(other.term.varies_only_along(norm.axes) for other in others):
            norm.bias = Sum(whole.constant, others)
            return None if norm.split_scale()[1].factors and (others or whole.constant) else norm
    return None


def _normalised(
    term: Term, weight: float = 1, others: list[Summand[Term]] | None = None
) -> Norm | None:
    """`weight * term` as a norm. A summand in `others` that subtracts the mean is removed."""
    factors = product(term)
    for root in factors.terms(-0.5):
        statistic = total(root, depth=1)
        if (moment := moment_of(statistic)) is not None:
            return _numerator(term, weight, root, statistic, moment, others or [])
        for eps, spread in both_orders(root.args) if root.name == "add" else ():
            is_scalar = eps.scalar is None and not eps.axes
            if is_scalar and (moment := moment_of(total(spread, depth=1))):
                raise _Miss("eps is not a constant, and the kernel takes a number", moment.centred)
    for divisor in factors.terms(-1):
        roots = (
            [each.term for each in total(divisor, depth=1).summands]
            if divisor.name == "add"
            else []
        )
        if (
            len(roots) == 1
            and roots[0].name == "sqrt"
            and (m := moment_of(total(roots[0].args[0], depth=1)))
        ):
            raise _Miss("eps is added outside the square root", m.centred)
    return None


def _numerator(
    term: Term,
    weight: float,
    root: Term,
    statistic: Sum[Term],
    first: Moment,
    others: list[Summand[Term]],
) -> Norm | None:
    # x may be a product itself, so take the factors again with x left whole.
    factors = product(term, keep=is_value(first.x))
    divisor = next((each for each in factors.terms(-0.5) if each.value == root.value), None)
    if divisor is None:
        return None
    for attempt, candidate in enumerate(factors.terms(1)):
        # An attempt to bind a moment uses it up.
        if (moment := moment_of(statistic) if attempt else first) is None:
            return None
        centring = centring_of(candidate) if moment.centred else None
        x = centring[0] if centring else candidate
        if not moment.over.binds(moment.x, x):
            continue
        axes, scale = moment.over.axes, factors.without(candidate, divisor)
        if centring and not moment.over.runs_over(centring[1]):
            raise _Miss("the mean and the variance are over different axes", True)
        whole = Product(weight * factors.coefficient, factors.without(candidate).factors)
        if moment.centred and not centring and not _take_mean(others, x, axes, whole):
            return None
        count = moment.weight
        if count <= 0 or not 0 <= statistic.constant < math.inf:
            raise _Miss("the variance or eps is negative", moment.centred)
        if not is_moderate(count):
            raise _Miss(
                "the squares are scaled so far that the kernel's could overflow", moment.centred
            )
        count = 1 if close(count, 1, root.dtype) else count
        scale.coefficient *= weight / math.sqrt(count)
        return Norm(x, axes, moment.centred, statistic.constant / count, scale, root)
    return None


def _take_mean(others: list[Summand[Term]], x: Term, axes: Dim, multiplier: Product[Term]) -> bool:
    """Removes -mean(x) * multiplier from `others`, if it is there."""
    for summand in others:
        rest = product(summand.term, keep=is_value(x))
        for term, power in multiplier.factors:
            twin = next((each for each in rest.terms(power) if same(each, term)), None)
            if twin is None:
                break
            rest = rest.without(twin)
        else:
            weight = -summand.weight * rest.coefficient / multiplier.coefficient
            means = rest.terms(1)
            if len(means) == len(rest.factors) == 1 and same_axes(
                mean_axes(means[0], x, weight), axes
            ):
                others.remove(summand)
                return True
    return False


def _fuse(site: Site, norm: Norm) -> Tensor:
    axes = among(site.axes, leaves(norm.axes))
    spanned = [dim for dim in norm.x.dims if among(dim, axes)]
    innermost = {*site.axes[-1:], *norm.x.axes[-1:]}
    require(
        len(spanned) == 1 or not innermost.isdisjoint(axes),
        "it normalises over several outer axes, and the kernel would need two transposes",
    )
    require(
        not _is_differentiated(norm.variance),
        "a backward pass needs its statistics, so fusing would compute them twice",
    )
    scale, rest = norm.split_scale()
    given = [*norm.scale.dtypes, *(term.dtype for term, _ in norm.bias.summands)]
    dtype = promote(site.dtype, norm.x.dtype, *given)
    if close(scale.coefficient, 1, dtypes.F32):
        scale.coefficient = 1
    vectors = build_product(scale, [axes], dtype), build_sum(norm.bias, [axes], dtype)
    if any(vector and vector.dtype != dtype for vector in vectors):
        dtype = dtype_for_moved(dtype, type_of(site.term.value).dtype)
    weight, bias = (v and v.astype(dtype).broadcast_to([extent(axes)]) for v in vectors)
    layout = site.layout_ending_in(axes)
    x = norm.x.tensor(layout, dtype)
    if norm.centred:
        result = mps.layer_norm(x, weight, bias, eps=norm.eps)
    else:
        result = mps.rms_norm(x, weight, eps=norm.eps)
    return site.result(build_product(rest, layout, dtype, result) or result, layout)


def _is_differentiated(variance: Term) -> bool:
    """JAX writes the derivative of rsqrt(v) as a multiple of rsqrt(v) / v."""
    return any(user.name == "stablehlo.divide" for user in users(variance.value))
