"""Fuses rotary position embeddings.

The result is read twice, once for each feature of a pair. However the halves were sliced, negated
and joined, the two readings must come to x₀·cos - x₁·sin and x₀·sin + x₁·cos.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....analysis.strides import strided
from ....dialects import hlo, mps
from ....dialects.access import attributes_of, group_operands
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr
from ....ir.sizes import divides, smaller, typical
from ....ir.types import type_of
from ....matching.algebra import both_orders, product, scaled, total
from ....matching.axes import (
    Axis,
    Dim,
    Layout,
    among,
    arrange,
    extent,
    flatten,
    leaves,
    new_dims,
    without,
)
from ....matching.elements import Element, Index, Reading, common_sources
from ....matching.view import FUSED_DTYPES, Site, Term, at_site, promote
from ....rewrite.driver import Decline, require
from .complex_parts import part_of
from .rope_angles import NOT_A_ROTATION, Angles, base_and_scale, explain_angles, is_multiple
from .rope_tables import Coefficient, coefficient_of, table_of


class Scaled(NamedTuple):
    x: Element
    by: Coefficient | None


class Row(NamedTuple):
    """a·x₀ + b·x₁, where x₀ and x₁ are `x` at the two positions of the pair axis."""

    x: Reading
    dtype: np.dtype
    a: Coefficient | None
    b: Coefficient | None


@at_site
def rope(site: Site) -> Tensor | None:
    term = site.term
    if site.op.name == "stablehlo.concatenate" and len(site.op.operands) == 3:
        return _with_unrotated_features(site)
    if term.name == "scatter" or (term.name == "concatenate" and len(term.op.operands) == 2):
        pairs = _pair_axes(term)
    elif term.name in ("add", "subtract"):
        factors = (factor for arg in term.args for factor in product(arg).terms(1))
        pairs = (pair for factor in factors for pair in _pair_axes(factor, site.axes))
    else:
        return None
    for pair in pairs:
        if not pair.parts and (found := _rotation(site.op.result, site.dims, pair, site.dtype)):
            return found
    return None


def _with_unrotated_features(site: Site) -> Tensor | None:
    axis, (first, second, rest) = attr(site.op, "dimension"), Tensor.operands(site.op)
    if first.shape != second.shape:
        return None
    pair, dims = Axis(2), list(new_dims(first.shape))
    dims[axis] = (pair, *dims[axis])
    rotated = _rotation(site.op.result, dims, pair, site.dtype)
    return rotated and hlo.concatenate([rotated, rest], axis)


def _pair_axes(term: Term, axes: Dim = ()) -> Iterator[Axis]:
    """The axis along which `term` joins or swaps two halves, or that of `axes` which it lacks."""
    if term.name == "concatenate":
        axis = attr(term.op, "dimension")
        sizes = [type_of(operand).shape[axis] for operand in term.op.operands]
        halves = leaves(term.dims[axis]) if sizes == [sizes[0]] * 2 else ()
    elif term.name == "reverse":
        halves = flatten([term.dims[axis] for axis in attr(term.op, "dimensions")])
    elif term.name == "scatter" and (access := strided(term.op)):
        halves = leaves(term.dims[access.axis])
        if access.visited.step == 2 and halves[-1].size % 2 == 0:
            halves = (
                halves[-1:] if halves[-1].size == 2 else halves[-1].split(halves[-1].size // 2)[1:]
            )
    elif term.name == "slice":
        # One feature of each pair, which meets a column of a rotation matrix.
        halves = tuple(axis for axis in without(axes[-1:], term.axes) if axis.size == 2)
    else:
        return
    if halves and divides(2, halves[0].size):
        yield halves[0] if halves[0].size == 2 else halves[0].split(2)[0]


def _rotation(value: ir.Value, dims: Layout, pair: Axis, dtype: np.dtype) -> Tensor | None:
    axes = without(flatten(dims), [pair])
    rows = []
    for position in range(2):
        row = _row(Element(value, [Index.of(dim, {pair: position}) for dim in dims]), pair, axes)
        if row is None:
            return None
        rows.append(row)
    first, second = rows
    if not first.x.equals(second.x) or first.dtype not in FUSED_DTYPES:
        return None
    if not (first.a and first.b and second.a and second.b):
        raise Decline(
            "the sines and cosines come from elsewhere, and the kernel needs their positions; "
            "close over the tables, or compute them here from the positions, and do not pass them"
        )
    is_rotation = is_multiple(first.a, second.b, 1, axes) and is_multiple(
        first.b, second.a, -1, axes
    )
    require(is_rotation, NOT_A_ROTATION)
    reason = None
    for features in _feature_candidates(first.x, dims, pair):
        try:
            angles = explain_angles(first.a, second.a, without(axes, features), features, dtype)
        except Decline as declined:
            reason = reason or declined
        else:
            widest = first._replace(dtype=promote(first.dtype, second.dtype))
            return _fuse(widest, angles, dims, pair, leaves(features), dtype)
    if reason is not None:
        raise reason
    return None


def _row(element: Element, pair: Axis, axes: Dim) -> Row | None:
    for first, second in _two_products(element, axes):
        for low, high, dimension in common_sources(first.x, second.x):
            if low.indices[dimension].offset > high.indices[dimension].offset:
                first, second, low, high = second, first, high, low
            index, gap = (
                low.indices[dimension],
                high.indices[dimension].offset - low.indices[dimension].offset,
            )
            x = low.with_index(dimension, Index(index.offset, (*index.strides, (pair, gap))))
            if gap and index.steps == high.indices[dimension].steps and x.is_slice:
                return Row(x, promote(first.x.dtype, second.x.dtype), first.by, second.by)
    return None


def _two_products(element: Element, axes: Dim) -> Iterator[tuple[Scaled, Scaled]]:
    """The ways to read `element` as a sum of two scaled elements."""
    if element.name in ("real", "imag") and element.args[0].name == "multiply":
        for z, turn in both_orders(element.args[0].args):
            if (real := part_of(z, "real")) and (imag := part_of(z, "imag")):
                cos, sin = (coefficient_of(turn, axes, part) for part in ("real", "imag"))
                by = (cos, sin and sin.times(-1)) if element.name == "real" else (sin, cos)
                yield Scaled(real, by[0]), Scaled(imag, by[1])
        return
    whole = total(element, depth=1)
    if len(whole.summands) == 2 and not whole.constant:
        left, right = ([*_scalings(*summand, axes)] for summand in whole.summands)
        yield from itertools.product(left, right)


def _scalings(element: Element, weight: float, axes: Dim) -> Iterator[Scaled]:
    if element.name != "multiply":
        return
    for x, factor in both_orders(element.args):
        if (sign := _uniform(factor, axes)) is not None:
            yield from _scalings(x, weight * sign, axes)
        elif (by := coefficient_of(factor, axes)) is not None:
            x, inner = _without_signs(x, axes)
            yield Scaled(x, by.times(weight * inner))
            return
    yield from (Scaled(scaled(x).term, None) for x in element.args)


def _uniform(element: Element, axes: Dim) -> float | None:
    """The value of a half of a vector of signs."""
    could_be_signs = len(element.axes) <= 1 and element.name != "cosine"
    table = table_of(element, axes) if could_be_signs else None
    if (
        table is None
        or table.lookup
        or not np.isin(table.values, (1, -1)).all()
        or np.ptp(table.values)
    ):
        return None
    return float(table.values.flat[0])


def _without_signs(element: Element, axes: Dim) -> tuple[Element, float]:
    element, weight = scaled(element)
    for x, factor in both_orders(element.args) if element.name == "multiply" else ():
        if (sign := _uniform(factor, axes)) is not None:
            return x, weight * sign
    return element, weight


def _feature_candidates(x: Reading, dims: Layout, pair: Axis) -> list[Dim]:
    """The features are stored next to the pair axis, in x or in the result."""
    found: list[Dim] = []
    for layout in ([tuple(index.steps) for index in x.indices], dims):
        own, order = next(leaves(dim) for dim in layout if pair in leaves(dim)), flatten(layout)
        at = order.index(pair)
        found += [own[own.index(pair) + 1 :], order[max(at - 1, 0) : at], order[at + 1 : at + 2]]
    return [dim for dim in dict.fromkeys(found) if dim]


def _fuse(
    row: Row, angles: Angles, dims: Layout, pair: Axis, features: Dim, dtype: np.dtype
) -> Tensor:
    others, lookup = without(flatten(dims), [pair, *features]), angles.lookup
    moving = [*angles.moving, *([lookup.start] if lookup else [])]
    dependencies = [*moving, *([lookup.valid] if lookup and lookup.valid else [])]
    usable = all(each.reading.is_slice and each.varies_only_along(others) for each in dependencies)
    require(
        usable and angles.positions.ndim == len(others), "the positions vary along the features"
    )

    # The kernel counts along one axis, from an offset for each row of its batch.
    varying = {axis for each in moving for axis in each.reading.axes}
    counting = [
        axis
        for at, axis in enumerate(others)
        if axis not in varying
        and angles.positions.shape[at] > 1
        and (np.diff(angles.positions, axis=at) == 1).all()
    ]
    time = tuple(sorted(counting, key=lambda axis: typical(axis.size))[-1:])
    if angles.counted:
        steady = angles.counted in others and angles.counted not in varying
        steady = steady and angles.positions.shape[others.index(angles.counted)] == 1
        require(steady, "the positions count along an axis on which their offset varies too")
        time = (angles.counted,)
    starts = angles.positions[tuple(slice(1 if axis in time else None) for axis in others)]
    starts = starts if np.ptp(starts) else starts[(slice(1),) * starts.ndim]
    varying |= {axis for axis, size in zip(others, starts.shape, strict=True) if size > 1}
    batch = among(others, varying) or without(among(dims[0], others), time)
    interleaved = row.x.axes.index(pair) > row.x.axes.index(features[0])
    last = (*features, pair) if interleaved else (pair, *features)
    layout = [batch, without(others, [*batch, *time]), time, last]

    own = [(axis,) if size > 1 else () for axis, size in zip(others, starts.shape, strict=True)]
    offsets = [each.reading.tensor([batch], dtypes.I32, compact=True) for each in angles.moving]
    if lookup:
        start = lookup.start.reading.tensor([batch], lookup.start.dtype, compact=True)
        offsets.append(_clamped(start, lookup.last))
    if starts.any() or not offsets:
        offsets.append(arrange(hlo.constant(starts, dtypes.I32), own, [batch], compact=True))
    offset = functools.reduce(operator.add, offsets)

    wide = promote(dtype, row.dtype)
    x = row.x.tensor(layout, row.dtype).astype(wide)
    base, scale = (None if angles.factors.factors else base_and_scale(angles.frequencies)) or (
        None,
        1.0,
    )
    result = mps.rope(
        x,
        offset.reshape([]) if offset.size == 1 else offset,
        None if base else _periods(angles, features),
        dims=extent(last),
        interleaved=interleaved,
        base=base,
        scale=scale,
    )
    if angles.amplitude != 1:
        result = result.astype(dtypes.F32) * angles.amplitude
    if lookup and lookup.valid:
        result = hlo.select(
            lookup.valid.reading.tensor(layout, dtypes.BOOL, compact=True), result, math.nan
        )
    return arrange(result.astype(dtype), layout, dims)


def _clamped(start: Tensor, last: int) -> Tensor:
    last = smaller(last, np.iinfo(start.dtype).max)
    return hlo.elementwise("clamp", 0, start, last).astype(dtypes.I32)


def _periods(angles: Angles, features: Dim) -> Tensor:
    """What the kernel divides positions by."""
    with np.errstate(divide="ignore", over="ignore"):
        periods = hlo.constant(1 / angles.frequencies, dtypes.F32)
    for term, power in angles.factors.factors:
        x = term.reading.tensor([features], term.dtype).astype(dtypes.F32)
        periods = periods / (x if power == 1 else hlo.elementwise("power", x, power))
    return periods


@at_site
def partial_rope(site: Site) -> Tensor | None:
    """concatenate(rope(x[..., :n]), x[..., n:]) is a rope of x's first n features."""
    if len(site.op.operands) != 2:
        return None
    axis, (head, tail) = attr(site.op, "dimension"), Tensor.operands(site.op)
    turned, passed, dims = Axis(head.shape[axis]), new_dims(tail.shape)[axis], list(site.dims)
    rotated = Term(head.value, [*dims[:axis], (turned,), *dims[axis + 1 :]])
    if rotated.name != "mps.rope" or leaves(rotated.dims[-1]) != leaves([turned]):
        return None
    inner, *operands = group_operands(rotated.op, Tensor.operands(rotated.op))
    first = Element(inner.value, [Index.of(dim) for dim in rotated.dims])
    rest = Element(tail.value, [Index.of(dim) for dim in [*dims[:axis], passed, *dims[axis + 1 :]]])
    for low, high, dimension in (
        common_sources(first, rest) if rest.dtype == inner.dtype == site.dtype else ()
    ):
        start = low.indices[dimension].offset
        wanted = (
            Index.of([turned]).affine(1, start),
            Index.of(passed).affine(1, start + turned.size),
        )
        x = low.with_index(dimension, Index.of(dims[axis]).affine(1, start))
        if (
            low.indices[dimension].equals(wanted[0])
            and high.indices[dimension].equals(wanted[1])
            and x.is_slice
        ):
            layout = [*rotated.dims[:-1], dims[axis]]
            result = mps.rope(x.tensor(layout, site.dtype), *operands, **attributes_of(rotated.op))
            return site.result(result, layout)
    return None
