"""Fuses a matrix product whose weights are dequantised from integers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxlib.mlir.dialects import stablehlo

from ....analysis.evaluate import evaluate
from ....analysis.ranges import value_range
from ....dialects import hlo, mps
from ....dialects.access import attributes_of
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr
from ....ir.types import type_of
from ....matching.algebra import (
    Factor,
    Product,
    Sum,
    Summand,
    both_orders,
    build_product,
    build_sum,
    dtype_for_moved,
    factors_at,
    is_exact,
    product,
    total,
)
from ....matching.axes import Layout, among, extent, regroup, without
from ....matching.reductions import Reduction
from ....matching.view import FUSED_DTYPES, Site, Term, at_site, feeds_only, promote
from ....rewrite.driver import require
from .addmm import as_matmul
from .screens import may_be_ragged, may_multiply_codes


class Dequantised(NamedTuple):
    """(codes + shift) * scale + offset."""

    codes: Term
    shift: Sum[Term]
    scale: Product[Term]
    offset: Sum[Term]

    @property
    def parameters(self) -> list[Term]:
        parts = *self.shift.summands, *self.offset.summands, *self.scale.factors
        return [term for term, _ in parts]

    @property
    def is_scaled(self) -> bool:
        return bool(self.scale.factors) or self.scale.coefficient != 1

    def affine(self, layout: Layout) -> tuple[Tensor, Tensor | None]:
        """Builds the float32 scales and biases of `codes * scales + biases`, compact."""
        scales = build_product(self.scale, layout, dtypes.F32)
        biases = build_sum(self.shift, layout, dtypes.F32)
        biases = biases and (biases * scales if scales else biases)
        if (extra := build_sum(self.offset, layout, dtypes.F32)) is not None:
            biases = extra if biases is None else biases + extra
        return scales or hlo.full([1] * len(layout), 1, dtypes.F32), biases


@at_site
def quantized_matmul(site: Site) -> Tensor | None:
    """x · ((codes - zero) * scale), with the scale on the weights or on the result."""
    if not may_multiply_codes(site):
        return None
    outside = factors_at(site)
    for candidate in outside.terms(1):
        dot = Reduction.of(candidate, "add")
        for x, weights in both_orders(dot.operands) if dot and dot.operand is None else ():
            if dot is None or x.dtype not in FUSED_DTYPES or not (found := dequantised(weights)):
                continue
            scale = outside.without(candidate)
            on_channels = all(term.varies_only_along(found.codes.axes) for term, _ in scale.factors)
            if (
                on_channels
                and feeds_only(candidate.value, site.op)
                and not may_be_ragged(candidate.op)
            ):
                return _fuse(site, dot, x, found, scale, weights.dtype)
    return None


def _codes(term: Term) -> Term | None:
    """The integers of at most 8 bits that `term` was converted from."""
    while term.name == "convert":
        source = term.args[0]
        if not dtypes.is_integer(source.dtype) or not _holds(term.dtype, source.dtype):
            break
        term = source
    return term if dtypes.is_integer(term.dtype) and dtypes.bit_width(term.dtype) <= 8 else None


def _holds(wide: np.dtype, narrow: np.dtype) -> bool:
    if dtypes.is_float(wide):
        return wide in FUSED_DTYPES
    keeps_sign = dtypes.kind(wide) == "int" or dtypes.kind(narrow) == "uint"
    return keeps_sign and dtypes.bit_width(wide) > dtypes.bit_width(narrow)


def dequantised(
    weights: Term, codes_of: Callable[[Term], Term | None] = _codes
) -> Dequantised | None:
    if dtypes.is_integer(weights.dtype):
        codes = codes_of(weights)
        return Dequantised(codes, Sum(), Product(), Sum()) if codes else None
    if not weights.args:
        return None
    outer = total(weights, depth=1)
    for summand in outer.summands:
        factors = product(summand.term, keep=lambda term: dtypes.is_integer(term.dtype))
        for factor in factors.terms(1):
            inner = _shifted(factor)
            for term, weight in inner.summands:
                codes = codes_of(term)
                if codes is None or weight != 1 or not set(weights.axes) <= set(codes.axes):
                    continue
                scale = factors.without(factor)
                scale.coefficient *= summand.weight
                shift = Sum(inner.constant, [s for s in inner.summands if s.term is not term])
                offset = Sum(outer.constant, [s for s in outer.summands if s is not summand])
                scale.factors = [Factor(_ungathered(t), power) for t, power in scale.factors]
                return Dequantised(codes, _ungathered_sum(shift), scale, _ungathered_sum(offset))
    return None


def _shifted(term: Term) -> Sum[Term]:
    """`term` as a sum. A zero point may be subtracted in integers wide enough not to wrap."""
    source = term.args[0] if term.name == "convert" else term
    if (
        source.name == "subtract"
        and source.dtype in (dtypes.I16, dtypes.I32)
        and _codes(source.args[0])
    ):
        codes, zero = source.args
        if _codes(zero) or abs(zero.scalar or 1e9) <= 256:
            return Sum(0, [Summand(codes, 1), Summand(zero, -1)])
    return total(term, depth=1) if dtypes.is_float(term.dtype) else Sum()


def _ungathered_sum(terms: Sum[Term]) -> Sum[Term]:
    return Sum(terms.constant, [Summand(_ungathered(t), weight) for t, weight in terms.summands])


def _whole_rows(gather: Term) -> tuple[int, int] | None:
    """For a gather of a matrix's rows or columns: its axis, and the one of the result's rest."""
    op, shape = gather.op, type_of(gather.op.operands[0]).shape
    if len(shape) != 2:
        return None
    if gather.name == "mps.gather":
        addressing = attributes_of(op)
        is_plain = addressing["windows"] == (1,) and not addressing["batch_axes"]
        return (addressing["axes"][0], 1) if is_plain else None
    numbers = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    if len(numbers.start_index_map) != 1 or len(numbers.offset_dims) != 1:
        return None
    axis = numbers.start_index_map[0]
    is_whole = attr(op, "slice_sizes")[1 - axis] == shape[1 - axis]
    return (
        (axis, numbers.offset_dims[0])
        if is_whole and numbers.collapsed_slice_dims == [axis]
        else None
    )


def _ungathered(term: Term) -> Term:
    """Sees a gather that repeats each group's row, `scales[arange(k) // size]`, as a broadcast."""
    source = term.args[0] if term.name == "convert" and dtypes.is_float(term.dtype) else term
    if source.name == "select":
        # With one group, only the gather's test of its indices is left.
        inside = evaluate(source.args[0].value, 1 << 20, tables=True)
        return source.args[1] if inside is not None and inside.all() else term
    if source.name not in ("gather", "mps.gather") or len(source.dims) != 2:
        return term
    if (axes := _whole_rows(source)) is None:
        return term
    (axis, kept), (table, indices, *_) = axes, source.op.operands
    shape, rows = type_of(table).shape, evaluate(indices, 1 << 20, tables=True)
    if rows is None:
        return term
    size, rest = divmod(rows.size, shape[axis])
    if rest or not np.array_equal(rows.ravel(), np.arange(rows.size) // size):
        return term
    if (split := regroup([source.dims[1 - kept]], (shape[axis], size))) is None:
        return term
    found = Term(table, [split[0], source.dims[kept]][:: -1 if axis else 1])
    found.dtype = source.dtype
    return found


def kernel_dtype(
    weights: Dequantised, outside: Product[Term], dtype: np.dtype, rounded_to: np.dtype
) -> np.dtype:
    """The kernel takes scales and biases in the type of x: `dtype` if that holds them, or float32.

    The error of a rounded bias is the same for a whole group, so it adds up over x. `rounded_to`
    is the type of the dequantised weights.
    """
    shift, scale, offset = weights.shift, weights.scale, weights.offset
    whole = Product(scale.coefficient * outside.coefficient, scale.factors + outside.factors)
    # The lowering makes signed codes unsigned, which adds to their zero point.
    is_signed = dtypes.kind(weights.codes.dtype) == "int"
    if offset != Sum():
        is_given = [(t.dtype, w) for t, w in offset.summands] == [
            (dtype, 1)
        ] and not offset.constant
        is_all = shift == Sum() and outside == Product() and not is_signed
        return dtype if is_given and is_all and is_exact(whole, dtype) else dtypes.F32
    is_power_of_two = abs(math.frexp(shift.constant)[0]) == 0.5
    if shift.summands or (shift.constant and (is_signed or not is_power_of_two)):
        return dtypes.F32
    return dtype if is_exact(whole, dtype) else dtype_for_moved(dtype, rounded_to)


def _fuse(
    site: Site,
    dot: Reduction,
    x: Term,
    weights: Dequantised,
    outside: Product[Term],
    rounded_to: np.dtype,
) -> Tensor | None:
    codes, found = weights.codes, as_matmul(site, dot, x, weights.codes)
    parameters = [*weights.parameters, *(term for term, _ in outside.factors)]
    # Integers that are never scaled are data, such as a one-hot, rather than quantised weights.
    if (
        found is None
        or not found.columns
        or not (weights.is_scaled or outside.factors or outside.coefficient != 1)
    ):
        return None
    require(not found.batch, "the quantised weights have a batch axis")
    groups = among(found.inner, {axis for term in parameters for axis in term.axes})
    within = without(found.inner, groups)
    require(within, "there is a scale for every weight along the contracted axis")

    signed, known = dtypes.kind(codes.dtype) == "int", value_range(codes.value)
    dtype = kernel_dtype(weights, outside, promote(site.dtype, x.dtype), rounded_to)
    layout = [found.columns, groups]
    scales, biases = weights.affine(layout)
    if (channel := build_product(outside, layout, dtypes.F32)) is not None:
        scales, biases = scales * channel, biases and biases * channel
    shape = [extent(dim) for dim in layout]
    nibbles = dtypes.bit_width(codes.dtype) <= 4 or known.within(*((-8, 7) if signed else (0, 15)))
    result = mps.quantized_matmul(
        x.tensor([*found.rows, groups + within], dtype),
        codes.tensor([found.columns, groups + within], dtypes.I8 if signed else dtypes.U8),
        scales.broadcast_to(shape),
        biases and biases.broadcast_to(shape),
        bits=4 if nibbles else 8,
    )
    return site.result(result, found.result)
