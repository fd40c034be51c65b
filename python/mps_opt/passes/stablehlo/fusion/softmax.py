"""Fuses softmax, log_softmax and logsumexp."""

import math
from collections.abc import Callable

from jaxlib.mlir import ir

from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....matching.algebra import Product, build_product, factors_at, product, waits_for_operand
from ....matching.axes import Dim, leaves
from ....matching.view import Site, Term, at_site, feeds_only, promote
from ....rewrite.driver import require
from .exponentials import Softmax, find_softmax, log_softmax_of, logsumexp_of


@at_site
def softmax(site: Site) -> Tensor | None:
    """exp(x - max(x)) / sum(exp(x - max(x)))."""
    if (found := find_softmax(factors_at(site))) is None:
        return None
    core, others = found
    if (
        core.costly.name == "mps.softmax"
        or core.sink
        or waits_for_operand(site, others, _has_softmax)
    ):
        return None
    return _fuse(site, core, mps.softmax, others)


def _has_softmax(term: Term) -> bool:
    return find_softmax(product(term)) is not None


@at_site
def log_softmax(site: Site) -> Tensor | None:
    """(x - max(x)) - log(sum(exp(x - max(x))))."""
    if (core := log_softmax_of(site.term)) is None:
        return None
    return _fuse(site, core, mps.log_softmax, Product())


@at_site
def logsumexp(site: Site) -> Tensor | None:
    """log(sum(exp(x - max(x)))) + max(x)."""
    if (found := logsumexp_of(site.term)) is None:
        return None
    _require_saving(found.exponentials, site.op)
    x = found.shifted.logits
    layout = [*site.dims, leaves(found.shifted.axes)]
    result = mps.logsumexp(x.tensor(layout, promote(x.dtype, site.dtype)), len(site.dims))
    if not found.shifted.guarded:
        # Subtracting an infinite maximum gave NaN.
        is_finite = hlo.create("is_finite", (result.shape, dtypes.BOOL), [result])
        result = hlo.select(is_finite, result, math.nan)
    return site.result(result, site.dims)


def _require_saving(costly: Term, op: ir.OpView) -> None:
    require(
        feeds_only(costly.value, op, "stablehlo.reduce"),
        "the exponentials are needed elsewhere, so fusing would compute them twice",
    )


def _fuse(
    site: Site, core: Softmax, build: Callable[[Tensor, int], Tensor], others: Product
) -> Tensor:
    _require_saving(core.costly, site.op)
    layout, axis = _layout_with_one_dimension(site, leaves(core.axes))
    x = core.logits.tensor(layout, promote(core.logits.dtype, site.dtype, *others.dtypes))
    if core.scale != 1:
        # Scaling before the shift could overflow.
        x = x.astype(dtypes.F32)
        x = (x - hlo.reduce("maximum", x, [axis], -math.inf, keepdims=True)) * core.scale
    result = build_product(others, layout, x.dtype, build(x, axis))
    assert result is not None
    return site.result(result, layout)


def _layout_with_one_dimension(site: Site, axes: Dim) -> tuple[list[Dim], int]:
    dims = [leaves(dim) for dim in site.dims]
    if axes in dims:
        return dims, dims.index(axes)
    layout = site.layout_ending_in(axes)
    return layout, len(layout) - 1
