"""Fuses attention."""

from dataclasses import dataclass, field

import numpy as np
from jaxlib.mlir import ir

from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr
from ....ir.types import type_of
from ....matching.algebra import (
    Product,
    both_orders,
    build_product,
    dtype_for_moved,
    factors_at,
    is_moderate,
    product,
)
from ....matching.axes import Axis, Dim, among, leaves, same_axes
from ....matching.view import FUSED_DTYPES, Site, Term, at_site, feeds_only, promote
from ....rewrite.driver import Decline, require
from .attention_axes import Roles, assign_roles
from .exponentials import Softmax, find_softmax
from .joined import Extra, without_extra_logits
from .masks import Mask, Zeroing, any_key, build_mask, keeping
from .scores import Condition, Scores, Step, condition_of, dot_of, selected, trace_scores

_SMALLEST_FLOAT16_SCALE = 2**-8


@dataclass
class Weights:
    """A softmax times `factors`, and zero wherever one of `conditions` does not keep it."""

    softmax: Softmax
    factors: Product[Term]
    conditions: list[Condition] = field(default_factory=list)


@dataclass
class Adjustments:
    """What scales or zeroes the weights, moved to one side of the kernel."""

    factors: Product[Term] = field(default_factory=Product)
    conditions: list[Condition] = field(default_factory=list)

    def apply(self, x: Tensor, layout: list[Dim]) -> Tensor:
        x = build_product(self.factors, layout, x.dtype, x) or x
        for condition in self.conditions:
            x = hlo.select(keeping(condition, layout), x, 0)
        return x


@at_site
def fused_attention(site: Site) -> Tensor | None:
    """softmax(scale * q·k + mask) · v, normalised before or after the second dot."""
    outside = factors_at(site)
    for candidate in outside.terms(1):
        mix, operands = dot_of(candidate) or (None, [])
        for mixed, v in both_orders(operands) if mix else ():
            weights = _weights(mixed, outside.without(candidate))
            if mix is None or weights is None:
                continue
            core = weights.softmax
            if (scores := trace_scores(core.logits, core.axes, core.scale)) is None:
                if mix.runs_over(core.axes) and (fused := _with_extra_logits(site, weights, v)):
                    return fused
                continue
            if not mix.runs_over(core.axes) and not feeds_only(scores.dot.result.value, site.op):
                continue  # The gradient of v.
            require(
                mix.runs_over(core.axes), "the softmax is not over the axis that mixes the values"
            )
            return _fuse(site, scores, weights, v)
    return None


def _with_extra_logits(site: Site, weights: Weights, v: Term) -> Tensor | None:
    if weights.conditions or weights.factors != Product():
        return None
    for core, values, extra in without_extra_logits(weights.softmax, v):
        if (scores := trace_scores(core.logits, core.axes)) is not None:
            return _fuse(site, scores, Weights(core, Product()), values, extra)
    return None


def _weights(term: Term, outside: Product[Term]) -> Weights | None:
    if not term.args and term.name not in ("mps.softmax", "slice", "dot_general"):
        return None
    inside = product(term)
    if outside.terms(-1) and not find_softmax(inside):
        both = Product(inside.coefficient * outside.coefficient, inside.factors + outside.factors)
        found = find_softmax(both)
        # The exponentials must be inside the dot, and their sum outside it.
        return Weights(*found) if found and found[0].costly in inside.terms(1) else None
    if outside.factors or outside.coefficient != 1:
        return None  # The dot itself is the better place to fuse.
    if found := find_softmax(inside):
        return Weights(*found)
    for factor in inside.terms(1):
        zeroed = selected(factor)
        if zeroed and zeroed[2] == 0 and (weights := _weights(zeroed[1], Product())):
            weights.conditions.append(zeroed[0])
            weights.factors.coefficient *= inside.coefficient
            weights.factors.factors += inside.without(factor).factors
            return weights
        if factor.name == "slice" and len(inside.factors) == 1 and (core := _with_sink(factor)):
            return Weights(core, inside.without(factor))
    return None


def _with_sink(term: Term) -> Softmax | None:
    """A softmax over the scores joined with one more logit, whose weight is then sliced off."""
    source = term.op.operands[0]
    full, kept = type_of(source).shape, type_of(term.value).shape
    cut = [axis for axis in range(len(full)) if full[axis] != kept[axis]]
    if len(cut) != 1 or full[cut[0]] != kept[cut[0]] + 1 or set(attr(term.op, "strides")) != {1}:
        return None
    joined, dims = Axis(full[cut[0]]), list(term.dims)
    keys, dims[cut[0]] = dims[cut[0]], (joined,)
    found = find_softmax(product(Term(source, dims)))
    if not found or found[1] != Product() or found[0].sink or found[0].scale != 1:
        return None
    core, logits = found[0], found[0].logits
    if logits.name != "concatenate" or len(logits.op.operands) != 2:
        return None
    axis = attr(logits.op, "dimension")
    if not same_axes(core.axes, [joined]) or leaves(logits.dims[axis]) != leaves([joined]):
        return None
    scores, sink = list(logits.op.operands)[:: -1 if attr(term.op, "start_indices")[cut[0]] else 1]
    if type_of(sink).shape[axis] != 1:
        return None
    before, after = logits.dims[:axis], logits.dims[axis + 1 :]
    sunk = Term(sink, [*before, (), *after])
    return Softmax(Term(scores, [*before, keys, *after]), keys, core.costly, sink=sunk)


def _fuse(
    site: Site, scores: Scores, weights: Weights, v: Term, extra: Extra | None = None
) -> Tensor:
    core, q, k = weights.softmax, scores.q, scores.k
    require(all(x.dtype in FUSED_DTYPES for x in (q, k, v)), "q, k or v is not a float")
    require(
        feeds_only(scores.dot.result.value, site.op),
        "the scores or probabilities are needed elsewhere, so fusing would compute them twice",
    )
    require(
        not repeats_in_a_loop(site.op, scores.dot.result.op),
        "the scores are computed once, outside the loop that uses them",
    )
    roles = assign_roles(site.axes, scores, v.axes, core.axes, core.sink)
    if extra is not None:
        rows = [*roles.batch, *roles.heads, *roles.queries, *extra.axes]
        require(extra.logits.varies_only_along(rows), "a sink varies along the values' features")
    on_q, on_k = Adjustments(), Adjustments()
    for factor in scores.factors.factors:
        _side(factor.term, roles, on_q, on_k, "the scale").factors.factors.append(factor)
    on_rows, on_v, zeroing = _place_adjustments(weights, scores, roles)

    require(is_moderate(scores.scale), "the scale is so far from 1 that q·k could overflow")
    if extra is None:
        mask = build_mask(scores.steps, roles.scores, zeroing)
    else:
        mask = extra.mask(scores.steps, roles.scores)
    dtype = _kernel_dtype(promote(site.dtype, v.dtype), scores, core, mask, on_v)
    visible = slice(mask.visible_keys)
    queries = on_q.apply(q.tensor(roles.q, dtype), roles.q).astype(dtype)
    if mask.live_rows is not None:
        queries = hlo.select(mask.live_rows, queries, 0)
    drops_empty_rows = zeroing and zeroing.selects and mask.share is None
    keys = on_k.apply(k.tensor(roles.k, dtype), roles.k).astype(dtype).along(2, visible)
    of_v = roles.v if extra is None else roles._replace(keys=extra.joined).v
    result = mps.fused_attention(
        queries,
        keys if extra is None else extra.keys(keys),
        on_v.apply(v.tensor(of_v, dtype), of_v).astype(dtype).along(2, visible),
        mask.tensor,
        None if core.sink is None else core.sink.tensor([roles.heads], dtype),
        scale=scores.scale,
        causal=mask.causal,
        window=mask.window,
        masked_rows="unspecified" if drops_empty_rows else mask.masked_rows,
        narrow_scores=_may_be_narrow(scores, core, mask),
    )
    if zeroing:
        result = _without_masked_weight(result, mask, zeroing)
    return site.result(on_rows.apply(result, roles.result), roles.result)


def _kernel_dtype(
    dtype: np.dtype, scores: Scores, core: Softmax, mask: Mask, on_v: Adjustments
) -> np.dtype:
    """The kernel takes q, k, v, the bias and the sinks in one type, which must hold them all."""
    given = [term.dtype for term in (scores.q, scores.k, core.sink) if term is not None]
    dtype = promote(dtype, *given, *mask.needs)
    if scores.factors.factors:
        is_rounded = dtype in (scores.dot.result.dtype, core.logits.dtype)
        dtype = dtype_for_moved(dtype, dtype if is_rounded else dtypes.F32)
    only_zeroes = on_v.factors.terms(1) if len(on_v.factors.factors) == 1 else []
    if on_v.factors.factors and not any(map(_is_boolean, only_zeroes)):
        dtype = dtype_for_moved(dtype, dtype)
    return dtype


def _is_boolean(term: Term) -> bool:
    return term.name == "convert" and term.args[0].dtype == dtypes.BOOL


def _may_be_narrow(scores: Scores, core: Softmax, mask: Mask) -> bool:
    """MLX adds a bias in the type of the scores."""
    return has_narrow_scores(scores) and not (mask.needs and core.logits.dtype == dtypes.F32)


def has_narrow_scores(scores: Scores) -> bool:
    """Whether the program rounded its scores as MLX would, which scales q in its own type."""
    dtype = scores.dot.result.dtype
    is_in_range = _SMALLEST_FLOAT16_SCALE <= abs(scores.scale) <= 1
    return dtype == dtypes.BF16 or (dtype != dtypes.F32 and is_in_range)


def repeats_in_a_loop(op: ir.OpView, earlier: ir.OpView) -> bool:
    inner = op.operation
    while inner.block != earlier.operation.block:
        inner = inner.parent
        if inner.name == "stablehlo.while":
            return True
    return False


def _without_masked_weight(result: Tensor, mask: Mask, zeroing: Zeroing) -> Tensor:
    if mask.share is not None:
        weighed = result.astype(dtypes.F32) * mask.share
        return hlo.select(hlo.compare(mask.share, "NE", 0), weighed, 0)
    if mask.tensor is None or mask.masked_rows == "unspecified":
        return result
    live = any_key(mask.tensor)
    return hlo.select(live, result, 0) if zeroing.selects else result * live.astype(result.dtype)


def _side(term: Term, roles: Roles, rows: Adjustments, keys: Adjustments, what: str) -> Adjustments:
    """Where a factor of the scores or the weights can be applied instead."""
    if not among(term.axes, roles.keys):
        return rows
    if term.varies_only_along([*roles.batch, *roles.kv_heads, *roles.keys]):
        return keys
    raise Decline(f"{what} varies along both queries and keys")


def _place_adjustments(
    weights: Weights, scores: Scores, roles: Roles
) -> tuple[Adjustments, Adjustments, Zeroing | None]:
    """What goes on the result and on v, and how the mask itself zeroes the weights, if it does."""
    on_rows, on_v = Adjustments(Product(weights.factors.coefficient)), Adjustments()
    zeroing: Zeroing | None = None
    # A sink takes a share of the weight too, which the bias does not show.
    masks = scores.steps if len(scores.steps) == 1 or not weights.softmax.sink else []

    def mask_with(condition: Condition) -> Step | None:
        found = next((s for s in masks if s.condition and s.condition.equals(condition)), None)
        return found if zeroing is None or zeroing.step is found else None

    what = "a factor on the probabilities, such as dropout,"
    for factor in weights.factors.factors:
        term = factor.term
        is_mask = factor.power == 1 and term.name == "convert"
        if is_mask and (step := mask_with(condition_of(term.args[0]))):
            zeroing = Zeroing(step, selects=False)
        else:
            _side(term, roles, on_rows, on_v, what).factors.factors.append(factor)
    for condition in weights.conditions:
        if step := mask_with(condition):
            zeroing = Zeroing(step, selects=True)
        else:
            _side(condition.term, roles, on_rows, on_v, what).conditions.append(condition)
    return on_rows, on_v, zeroing
