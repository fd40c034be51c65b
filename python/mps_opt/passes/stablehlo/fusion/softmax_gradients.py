"""Fuses the gradients of softmax, log_softmax and cross entropy."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
from jaxlib.mlir import ir

from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr, users
from ....matching.algebra import Product
from ....matching.axes import Dim, among, extent, leaves
from ....matching.contractions import ARITHMETIC, Contractions, Terms, significant, span
from ....matching.polynomials import Monomial, Polynomial, TooLargeError
from ....matching.view import Site, Term, at_site, promote
from .labels import Labels, gathered_labels, one_hot_labels, scattered_labels
from .losses import levelled
from .score_flow import Exponentials, exponentials_behind

_DEPTH = 4


@at_site
def softmax_gradient(site: Site) -> Tensor | None:
    """y * (g - sum(y * g)), or g - y * sum(g) for a log_softmax, where y is a softmax."""
    for core, algebra, found in _expansions(site):
        layout, axis = _layout(site, core)
        direct = _besides_weights(core, found)
        if len(direct) != 1:
            continue
        [(monomial, number)] = direct.items()
        power = dict(monomial).get(core.term, 0)
        [weights] = algebra.times(*[core.weights()] * int(power)).terms
        factors = algebra.as_product(monomial - weights, number)
        if factors is None or not weights <= monomial:
            continue
        g = Polynomial.of(number, monomial)
        if significant(found - g + algebra.times(core.weights(), algebra.sum(g, core.axes))):
            continue
        if power == 0 and core.term.name == "mps.softmax":
            continue  # As this pattern leaves it.
        y = _softmax(core, layout, axis)
        cotangent = algebra.build(factors, layout).broadcast_to(y.shape)
        cotangent = math.prod([y] * int(power - 1), start=cotangent)
        if power:
            # The gradient through the maximum cancels on paper. In floats it mends the largest y's.
            refined = any(_varies_besides_weights(core, m) for m in found.terms if m != monomial)
            return site.result(mps.softmax_gradient(y, cotangent, axis, refined), layout)
        return site.result(
            cotangent - y * hlo.reduce("add", cotangent, [axis], 0, keepdims=True), layout
        )
    return None


@at_site
def cross_entropy_gradient(site: Site) -> Tensor | None:
    """g * (softmax(x) - one_hot(labels)), with the one-hot compared or scattered."""
    for core, algebra, found in _expansions(site):
        direct, classes = _besides_weights(core, found), leaves(core.axes)
        if len(direct) != 1 or core.scale != 1:
            continue
        [(monomial, number)] = direct.items()
        marks = [(x, n) for x, n in monomial if among(span([(x, n)]), classes)]
        if len(marks) != 1 or marks[0][1] != 1 or not isinstance(mark := marks[0][0], Term):
            continue
        is_compared = algebra.indicators.get(mark, False)
        labels = one_hot_labels(mark, classes) if is_compared else scattered_labels(mark, classes)
        if labels is None:
            continue
        own, marked = (
            Polynomial.of(-number, monomial - {(mark, 1)}),
            Polynomial.of(number, monomial),
        )
        g = own if labels.updates is None else algebra.times(own, algebra.expand(labels.updates))
        # A stray label marks no class. Either its row is then zero, or it keeps the softmax.
        keeps_row = not significant(found - marked - algebra.times(core.weights(), g))
        row_sum = algebra.times(core.weights(), algebra.sum(marked, classes))
        if not keeps_row and significant(found - marked + row_sum):
            continue
        terms = list(significant(g).items())
        factors = algebra.as_product(*terms[0]) if len(terms) == 1 else None
        if factors is not None:
            return _fuse_cross_entropy(site, core, algebra, labels, factors, keeps_row=keeps_row)
    return None


def _fuse_cross_entropy(
    site: Site,
    core: Exponentials,
    algebra: Contractions,
    labels: Labels,
    factors: Product[Term],
    *,
    keeps_row: bool,
) -> Tensor:
    layout = site.layout_ending_in(core.axes)
    rows, count = layout[:-1], extent(core.axes)
    chosen = labels.tensor(rows, count)
    g = algebra.build(factors, rows).broadcast_to(chosen.shape)
    if not keeps_row:
        inside = hlo.elementwise("clamp", 0, chosen, count - 1)
        chosen, g = inside, hlo.select(hlo.compare(inside, "EQ", chosen), g, 0)
    x = levelled(core.logits, layout, promote(core.logits.dtype, _read_as(site)))
    return site.result(mps.cross_entropy_gradient(x, chosen, g), layout)


def _read_as(site: Site) -> np.dtype:
    """The site's type, or the narrower one that it is only converted to."""
    readers = users(site.op.result)
    is_cast = len(readers) == 1 and readers[0].name == "stablehlo.convert"
    narrow = Tensor(readers[0].result).dtype if is_cast else site.dtype
    return narrow if narrow in (dtypes.BF16, dtypes.F16) else site.dtype


@at_site
def picked_log_probability(site: Site) -> Tensor | None:
    """log_softmax(x)[label], which is a cross entropy but for its sign."""
    if (found := gathered_labels(site.term)) is None:
        return None
    table, classes, labels = found
    if table.name != "mps.log_softmax" or leaves(table.dims[attr(table.op, "axis")]) != leaves(
        classes
    ):
        return None
    logits = Term(table.op.operands[0], table.dims)
    if len(users(table.value)) > 1 or not set(site.axes) <= set(logits.axes):
        return None
    chosen, count = labels.tensor(site.dims, extent(classes)), extent(classes)
    x = levelled(logits, [*site.dims, classes], promote(site.dtype, logits.dtype))
    inside = hlo.elementwise("clamp", 0, chosen, count - 1)
    picked = -mps.cross_entropy(x, inside).astype(site.dtype)
    if labels.updates is None:
        return picked
    return hlo.select(hlo.compare(inside, "EQ", chosen), picked, labels.updates.tensor(site.dims))


def _expansions(site: Site) -> Iterator[tuple[Exponentials, Contractions, Polynomial]]:
    """The site multiplied out, for each softmax that it reads."""
    for source in exponentials_behind([site.op.result], _DEPTH)[:2]:
        term = _find(site.term, source.result, _DEPTH + 1)
        if term is None or source.operation.block != site.op.operation.block:
            continue
        if (core := Exponentials.of(term)) is None or not leaves(core.axes):
            continue
        algebra = Contractions(source, term, through_dots=False, along=core.axes)
        with contextlib.suppress(TooLargeError):
            algebra.bind(site.term, term)
            yield core, algebra, algebra.expand(site.term)


def _find(term: Term, value: ir.Value, depth: int) -> Term | None:
    if term.value == value:
        return term
    args = term.args if depth and term.name in ARITHMETIC else []
    return next(filter(None, (_find(arg, value, depth - 1) for arg in args)), None)


def _besides_weights(core: Exponentials, found: Polynomial) -> Terms:
    return {m: n for m, n in significant(found).items() if _varies_besides_weights(core, m)}


def _varies_besides_weights(core: Exponentials, monomial: Monomial) -> bool:
    """Whether a term varies along the row otherwise than the softmax does."""
    return bool(among(span(monomial - {(core.term, 1)}), leaves(core.axes)))


def _layout(site: Site, core: Exponentials) -> tuple[list[Dim], int]:
    dims, axes = [leaves(dim) for dim in site.dims], leaves(core.axes)
    layout = dims if axes in dims else site.layout_ending_in(axes)
    return layout, layout.index(axes)


def _softmax(core: Exponentials, layout: list[Dim], axis: int) -> Tensor:
    if core.term.name == "mps.softmax":
        return core.term.tensor(layout, dtypes.F32)
    x = core.logits.tensor(layout, promote(core.logits.dtype, core.term.dtype))
    if core.scale != 1:
        x = (x - hlo.reduce("maximum", x, [axis], -math.inf, keepdims=True)) * core.scale
    return mps.softmax(x, axis).astype(dtypes.F32)
