"""Fuses cross entropy with integer labels."""

import math
from collections.abc import Sequence

import numpy as np

from ....dialects import hlo, mps
from ....dialects.access import attributes_of, group_operands
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr
from ....matching.algebra import total
from ....matching.axes import Axis, Layout, leaves
from ....matching.reductions import Reduction
from ....matching.view import Site, Term, at_site, feeds_only, promote
from ....rewrite.driver import require
from .exponentials import difference


@at_site
def cross_entropy(site: Site) -> Tensor | None:
    """logsumexp(x) - x[label], or -log_softmax(x)[label]."""
    parts = (None, site.term.args[0]) if site.term.name == "negate" else difference(site.term)
    if parts is None or (picked := _past_unit_gathers(parts[1])).name != "mps.gather":
        return None
    table, indices, fill = group_operands(picked.op, Tensor.operands(picked.op))
    options = attributes_of(picked.op)
    if options["windows"] != (1,) or indices[0].dtype != dtypes.I32:
        return None
    axis, grid = options["axes"][0], picked.dims[: indices[0].ndim]
    classes, whole = (Axis(table.shape[axis]),), iter(picked.dims[len(grid) :])
    batch = zip(options["batch_axes"] or (), options["batch_dims"] or (), strict=True)
    placed = {axis: classes} | {own: grid[dimension] for own, dimension in batch}
    logits = Term(
        table.value, [placed[a] if a in placed else next(whole) for a in range(table.ndim)]
    )
    if (normaliser := parts[0]) is None:
        if logits.name != "mps.log_softmax" or leaves(
            logits.dims[attr(logits.op, "axis")]
        ) != leaves(classes):
            return None
        normaliser, logits = logits, Term(logits.op.operands[0], logits.dims)
    else:
        is_logsumexp = normaliser.name == "mps.logsumexp"
        over = Reduction.along(normaliser, (attr(normaliser.op, "axis"),)) if is_logsumexp else None
        if over is None or not over.binds(over.operand, logits) or not over.runs_over(classes):
            return None
    outside = None if fill is None else hlo.splat_value(fill.value)
    require(fill is None or outside != outside, "labels out of range give a value other than NaN")
    require(feeds_only(normaliser.value, site.op), "the normaliser is needed elsewhere")
    require(set(logits.axes) >= set(site.axes), "several labels share one row of logits")

    own = [dim if size != 1 else () for dim, size in zip(grid, indices[0].shape, strict=True)]
    labels = Term(indices[0].value, own).tensor(site.dims)
    if options["wrapped_axes"]:
        labels = hlo.select(hlo.compare(labels, "LT", 0), labels + table.shape[axis], labels)
    layout, dtype = [*site.dims, classes], promote(site.dtype, logits.dtype)
    x = levelled(logits, layout, dtype) if parts[0] is None else logits.tensor(layout, dtype)
    loss = mps.cross_entropy(x, labels)
    if outside is not None:
        inside = hlo.compare(labels, "GE", 0) & hlo.compare(labels, "LT", table.shape[axis])
        loss = hlo.select(inside, loss, outside.astype(loss.dtype))
    return site.result(loss, site.dims)


def levelled(logits: Term, layout: Layout, dtype: np.dtype) -> Tensor:
    """The logits for a kernel that stands for a softmax, less their maximum where that matters.

    The kernels subtract from the logsumexp, in which a mask's fill has rounded all else away.
    """
    if _has_no_mask(logits, layout[-1]):
        return logits.tensor(layout, dtype)
    x = logits.tensor(layout, dtypes.F32)
    return x - hlo.reduce("maximum", x, [x.ndim - 1], -math.inf, keepdims=True)


def _has_no_mask(logits: Term, classes: Sequence[Axis]) -> bool:
    """A model's last product, with a bias or a soft cap, is rounded as much as its logsumexp."""

    def is_product(term: Term) -> bool:
        if term.name != "mps.addmm":
            return term.name in ("dot_general", "mps.quantized_matmul", "tanh")
        bias = Tensor(term.op.operands[0])
        return math.prod(bias.shape[:-1]) == 1 and leaves(term.dims[-1]) == leaves(classes)

    whole = total(logits)
    others = [term for term, _ in whole.summands if not is_product(term)]
    is_biased = all(term.varies_only_along(classes) for term in others)
    return is_biased and len(others) < len(whole.summands) and not whole.constant


def _past_unit_gathers(term: Term) -> Term:
    """Optax drops the axis of size 1 that the labels leave by `take(0)`."""
    if term.name != "mps.gather":
        return term
    table, indices, fill = group_operands(term.op, Tensor.operands(term.op))
    axes = attr(term.op, "axes")
    if fill is not None or indices[0].ndim or len(axes) != 1 or table.shape[axes[0]] != 1:
        return term
    return Term(table.value, [*term.dims[: axes[0]], (), *term.dims[axes[0] :]])
