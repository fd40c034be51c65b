"""Recognises weights that a program dequantises for itself, and gives them MLX's packed layout."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....analysis.evaluate import evaluate
from ....analysis.ranges import value_range
from ....dialects import hlo, mps
from ....dialects.access import attributes_of
from ....dialects.build import rebuild
from ....dialects.hlo import Tensor
from ....dialects.packing import MICROSCALED, WORD_BITS
from ....ir import dtypes
from ....ir.ops import attr, attributes
from ....matching.algebra import Product, both_orders, build_product, product
from ....matching.axes import (
    Axis,
    Dim,
    Layout,
    arrange,
    extent,
    flatten,
    leaves,
    new_dims,
    without,
)
from ....matching.view import FUSED_DTYPES, Term, feeds_only
from ....rewrite.driver import require
from ....targets.fast_kernels import quantized_group_size
from .quantized import dequantised, kernel_dtype
from .screens import may_be_dequantised, may_be_ragged


class _Fields(NamedTuple):
    """Codes that are the bit fields of `words`, low bits first along the axes `fields`."""

    words: Term
    fields: Dim
    bits: int


def packed_weights(op: ir.OpView) -> Tensor | None:
    """Builds the op anew, on weights that come from `mps.dequantize`."""
    operands = Tensor.operands(op)
    for number in {"stablehlo.dot_general": (1, 0), "mps.gather": (0,)}.get(op.name, (1,)):
        weights = operands[number]
        if weights.dtype not in FUSED_DTYPES or not may_be_dequantised(weights.value):
            continue
        if weights.ndim < 2 or not weights.size:
            continue
        dims = new_dims(weights.shape)
        term = Term(weights.value, dims)
        for index, layout in enumerate(_layouts(op, number, dims)):
            found = _microscaled(op, term, layout) or _affine(
                op, term, layout, keeps_groups=index > 0
            )
            if found is None:
                continue
            packed, factor = found
            operands[number] = arrange(packed.astype(weights.dtype), layout, dims)
            if op.name.startswith("mps."):
                (result,) = rebuild(op, Tensor, operands)
            else:
                result = hlo.create(op.name, Tensor(op.result).type, operands, **attributes(op))
            if factor is None:
                return result
            return (result.astype(dtypes.F32) * factor.reshape([])).astype(result.dtype)
    return None


def _layouts(op: ir.OpView, number: int, dims: Layout) -> Iterator[Layout]:
    """The weights as matrices, along whose rows the groups could lie."""
    if op.name == "mps.gather":
        addressing = attributes_of(op)
        is_lookup = addressing["axes"] == (0,) and addressing["windows"] == (1,)
        if is_lookup and not addressing["batch_axes"]:
            yield [dims[0], flatten(dims[1:])]
        return
    *stack, inner, outer = dims
    if op.name == "stablehlo.dot_general":
        if may_be_ragged(op):
            return
        numbers = hlo.DotDimensions.of(op)
        batch, summed = numbers[number], numbers[2 + number]
        stack, inner = [dims[axis] for axis in batch], flatten([dims[a] for a in sorted(summed)])
        outer = without(flatten(dims), flatten([*stack, inner]))
    yield [*stack, outer, inner]
    yield [*stack, inner, outer]


def _groups(layout: Layout, parameters: list[Term]) -> tuple[Layout, int]:
    """The layout of the scales, and how many consecutive weights share each."""
    *rows, columns = map(leaves, layout)
    varying = {axis for term in parameters for axis in term.axes}
    count = max((index + 1 for index, axis in enumerate(columns) if axis in varying), default=0)
    return [*rows, columns[:count]], extent(columns[count:])


def _microscaled(
    op: ir.OpView, weights: Term, layout: Layout
) -> tuple[Tensor, Tensor | None] | None:
    """codes * scales in narrow floats, and the scale of the whole tensor, if there is one."""
    factors = product(weights)
    narrow = [(t, t.args[0]) for t in factors.terms(1) if t.name == "convert" and _is_narrow(t)]
    if len(narrow) != 2:
        return None
    rest = factors.without(*(term for term, _ in narrow))
    # What a lookup fills in must not be scaled.
    if any(term.axes for term, _ in rest.factors) or (
        op.name == "mps.gather" and rest != Product()
    ):
        return None
    for (_, codes), (_, scales) in narrow, narrow[::-1]:
        grouped, shared = _groups(layout, [scales])
        for mode, (code_type, scale_type, size) in MICROSCALED.items():
            if (codes.dtype, scales.dtype) != (code_type, scale_type) or shared % size:
                continue
            # Float16 holds neither all the scales nor all their products.
            if dtypes.F16 in (weights.dtype, *(term.dtype for term, _ in narrow)):
                continue
            bits = dtypes.bit_width(code_type)
            packed = mps.dequantize(
                _words(_bits_of(codes.tensor(layout)), bits),
                _repeated(_bits_of(scales.tensor(grouped)), shared // size),
                group_size=size,
                bits=bits,
                mode=mode,
                dtype=weights.dtype,
            )
            return packed, build_product(rest, [], dtypes.F32)
    return None


def _is_narrow(convert: Term) -> bool:
    return dtypes.is_narrow_float(convert.args[0].dtype)


def _bits_of(x: Tensor) -> Tensor:
    unsigned = np.dtype(f"uint{dtypes.bit_width(x.dtype)}")
    return hlo.create("bitcast_convert", (x.shape, unsigned), [x]).astype(dtypes.U8)


def _affine(
    op: ir.OpView, weights: Term, layout: Layout, keeps_groups: bool
) -> tuple[Tensor, None] | None:
    found = dequantised(weights, _codes)
    if found is None or not found.is_scaled or set(found.codes.axes) != set(flatten(layout)):
        return None
    fields = _fields(found.codes)
    if fields is not None and not _end(layout[-1], fields.fields):
        fields = None
    if (
        fields is None
        and op.name == "stablehlo.dot_general"
        and _is_for_one_matrix(weights, layout)
        and not (keeps_groups and _is_for_a_gradient(op, weights, layout, found.parameters))
    ):
        return None
    grouped, shared = _groups(layout, found.parameters)
    if (size := quantized_group_size(shared)) is None:
        require(shared == 1, f"a group of {shared} weights is no multiple of 32")
        return None
    scales, biases = found.affine(grouped)
    if fields is not None:
        bits, words = fields.bits, _stored_words(fields, layout)
    else:
        bits, low = _width(found.codes) or (8, 0)
        codes = found.codes.tensor(layout).astype(dtypes.I16) - low
        words = _words(codes.astype(dtypes.U8), bits)
        if low:
            biases = scales * low if biases is None else biases + scales * low
    shape = [extent(dim) for dim in grouped]
    # A product sums in float32. A lookup would round code * scale before the bias cancels it.
    dtype = kernel_dtype(found, Product(), weights.dtype, weights.dtype)
    dtype = dtypes.F32 if op.name == "mps.gather" else dtype
    scales, biases = (
        _repeated(x.astype(dtype).broadcast_to(shape), shared // size)
        for x in (scales, hlo.constant(0, dtypes.F32) if biases is None else biases)
    )
    return mps.dequantize(words, scales, biases, group_size=size, bits=bits, dtype=dtype), None


def _is_for_one_matrix(weights: Term, layout: Layout) -> bool:
    """Whether the pattern `quantized_matmul` covers this product, or has reason not to."""
    return extent(flatten(layout[:-2])) == 1 and dequantised(weights) is not None


def _is_for_a_gradient(op: ir.OpView, weights: Term, layout: Layout, scales: list[Term]) -> bool:
    """Whether shared weights are summed along an axis with a scale for each, as in QLoRA."""
    *_, summed, kept = layout
    is_grouped = quantized_group_size(_groups(layout, scales)[1]) is not None
    return (
        is_grouped and _groups([kept, summed], scales)[1] == 1 and not feeds_only(weights.value, op)
    )


def _codes(term: Term) -> Term | None:
    """The integers that `term` was converted from, if 8 bits hold their range."""
    if term.name == "convert" and dtypes.is_float(term.dtype):
        term = term.args[0]
    return term if dtypes.is_integer(term.dtype) and _width(term) else None


def _width(codes: Term) -> tuple[int, int] | None:
    """The fewest bits that hold the codes, and the lowest code of that width."""
    known = value_range(codes.value)
    widths = ((bits, low) for bits in (2, 4, 8) for low in (0, -(1 << bits - 1)))
    return next(((n, low) for n, low in widths if known.within(low, low + (1 << n) - 1)), None)


def _end(columns: Sequence[Axis], axes: Dim) -> bool:
    columns, axes = leaves(columns), leaves(axes)
    return columns[len(columns) - len(axes) :] == axes


def _fields(codes: Term) -> _Fields | None:
    """(words >> shifts) & mask, where the shifts count along one axis or are stacked along it."""
    while codes.name == "convert" and dtypes.is_integer(codes.args[0].dtype):
        if value_range(codes.args[0].value) != value_range(codes.value):
            return None
        codes = codes.args[0]
    if codes.name == "concatenate":
        return _stacked_fields(codes)
    if (field := _field(codes)) is None:
        return None
    words, shifts, bits = field
    if shifts is None or set(shifts.axes) & set(words.axes):
        return None
    known = evaluate(shifts.value, WORD_BITS)
    places = np.arange(0, dtypes.bit_width(words.dtype), bits)
    is_in_order = known is not None and np.array_equal(known.ravel(), places)
    return _Fields(words, shifts.axes, bits) if is_in_order else None


def _field(term: Term) -> tuple[Term, Term | None, int] | None:
    """The words, the shift and the width of a bit field."""
    mask = None
    for masked, other in both_orders(term.args) if term.name == "and" else ():
        if other.scalar in (3, 15, 255):
            term, mask = masked, int(other.scalar or 0)
    shift = None
    if term.name == "shift_right_logical" or (term.name == "shift_right_arithmetic" and mask):
        term, shift = (Term(x, term.dims) for x in term.op.operands)
    width = dtypes.bit_width(term.dtype)
    if mask is not None:
        bits = mask.bit_length()
    else:
        bits = width - int(shift.scalar) if shift and shift.scalar else 0
    is_field = bits in (2, 4, 8) and bits <= width and width in (8, 16, 32)
    return (term, shift, bits) if is_field and dtypes.is_integer(term.dtype) else None


def _stacked_fields(codes: Term) -> _Fields | None:
    axis, parts = attr(codes.op, "dimension"), list(codes.op.operands)
    if extent(codes.dims[axis]) != len(parts) or any(Tensor(x).shape[axis] != 1 for x in parts):
        return None
    dims = [() if index == axis else dim for index, dim in enumerate(codes.dims)]
    found = [field for x in parts if (field := _field(Term(x, dims))) is not None]
    if len(found) != len(parts):
        return None
    first, _, bits = found[0]
    seen = [(w.value, w.axes, shift.scalar if shift else 0, n) for w, shift, n in found]
    places = range(0, dtypes.bit_width(first.dtype), bits)
    is_in_order = seen == [(first.value, first.axes, place, bits) for place in places]
    return _Fields(first, codes.dims[axis], bits) if is_in_order else None


def _stored_words(fields: _Fields, layout: Layout) -> Tensor:
    words = fields.words.tensor([*layout[:-1], without(layout[-1], leaves(fields.fields))])
    return _as_words(words)


def _words(codes: Tensor, bits: int) -> Tensor:
    """Packs codes that are one to a byte."""
    count = 8 // bits
    columns = [codes.along(codes.ndim - 1, slice(first, None, count)) for first in range(count)]
    shifted = [
        hlo.elementwise("shift_left", x, n * bits) if n else x for n, x in enumerate(columns)
    ]
    return _as_words(functools.reduce(operator.or_, shifted))


def _as_words(x: Tensor) -> Tensor:
    if x.dtype == dtypes.U32:
        return x
    count = WORD_BITS // dtypes.bit_width(x.dtype)
    shape = [*x.shape[:-1], x.shape[-1] // count]
    parts = x.reshape([*shape, count]) if count > 1 else x
    return hlo.create("bitcast_convert", (shape, dtypes.U32), [parts])


def _repeated(x: Tensor, count: int) -> Tensor:
    copies = x.broadcast_in_dim([*x.shape, count], range(x.ndim)) if count > 1 else x
    return copies.reshape([*x.shape[:-1], x.shape[-1] * count])
