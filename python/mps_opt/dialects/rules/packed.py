"""Type rules of the ops on packed weights."""

from typing import Any

import numpy as np

from ...ir import dtypes
from ...ir.types import Shape, TensorType, Typed
from ..packing import AFFINE, WORD_BITS, Packing
from . import check, type_rule
from .common import broadcast_shapes, check_same_dtype


def _unpacked(w: Typed, scales: Typed, biases: Typed | None, packing: Packing) -> Shape:
    size, bits, mode = packing
    check(not (why := packing.refusal()), "cannot use groups of {} at {} bits: {}", size, bits, why)
    check(w.dtype == dtypes.U32 and w.ndim > 1 and w.size > 0, "needs matrices of ui32 words")
    groups, rest = divmod(w.shape[-1] * WORD_BITS, size * bits)
    check(not rest, "needs whole groups")
    check(scales.shape == (*w.shape[:-1], groups), "needs {} scales for each row", groups)
    if mode == AFFINE:
        check(biases is not None and biases.type == scales.type, "needs `biases` like `scales`")
        check(scales.dtype != dtypes.F64, "has no kernel for float64")
    else:
        check(biases is None and scales.dtype == dtypes.U8, "takes ui8 scales, and no biases")
    return *w.shape[:-1], groups * size


@type_rule
def dequantize(
    w: Typed, scales: Typed, biases: Typed | None, *, dtype: np.dtype, **packing: Any
) -> TensorType:
    shape = _unpacked(w, scales, biases, Packing(**packing))
    check(dtype in (dtypes.F32, dtypes.BF16, dtypes.F16), "cannot give {}", dtype)
    check(biases is None or dtype == biases.dtype, "gives the type of its scales")
    return TensorType(shape, dtype)


def _product(
    x: Typed, w: Typed, scales: Typed, biases: Typed | None, transpose: bool, packing: Packing
) -> Shape:
    """The rows and the columns of the result."""
    *_, inner, columns = shape = _unpacked(w, scales, biases, packing)
    if transpose:
        inner, columns = columns, inner
    check(x.ndim > 1 and x.shape[-1] == inner, "cannot multiply {} by {}", x.shape, shape)
    check(x.dtype != dtypes.F64, "has no kernel for float64")
    if biases is not None and x.dtype != dtypes.F32:
        check_same_dtype(x, scales)
    return x.shape[-2], columns


@type_rule
def mlx_quantized_matmul(
    x: Typed, w: Typed, scales: Typed, biases: Typed | None, *, transpose: bool, **packing: Any
) -> TensorType:
    matrix = _product(x, w, scales, biases, transpose, Packing(**packing))
    return TensorType((*broadcast_shapes(x.shape[:-2], w.shape[:-2]), *matrix), x.dtype)


@type_rule
def gather_qmm(
    x: Typed,
    w: Typed,
    scales: Typed,
    biases: Typed | None,
    rhs_indices: Typed,
    *,
    transpose: bool,
    sorted_indices: bool,
    **packing: Any,
) -> TensorType:
    matrix = _product(x, w, scales, biases, transpose, Packing(**packing))
    return TensorType((*broadcast_shapes(x.shape[:-2], rhs_indices.shape), *matrix), x.dtype)
