"""Matrix products of any layout and any dtype. MLX multiplies only floats and complex numbers."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from ...dialects import mlx
from ...dialects.array import Array
from ...dialects.hlo import DotDimensions
from ...ir import dtypes
from ...ir.sizes import bounds, larger, typical
from ...ir.types import Shape
from .layout import full_rank

_FLOAT32_BITS = 24
# Digits this narrow survive the reduced-precision inputs of the newest GPUs' matmul.
_WIDEST_DIGIT = 8
# Up to this many products, it is cheaper to hold them all than to split integers into digits.
_FEW_PRODUCTS = 1 << 18


def dot(x: Array, y: Array, shapes: Sequence[Shape], dims: DotDimensions, dtype: np.dtype) -> Array:
    """dot_general of operands that broadcast lazily to `shapes`. The result is lazy too."""
    if 0 in shapes[0] or 0 in shapes[1]:
        return mlx.constant(0, dtype)
    a, b, shape = as_matrices(x, y, shapes, dims)
    return matmul(a, b, dtype).reshape(shape)


def as_matrices(
    x: Array, y: Array, shapes: Sequence[Shape], dims: DotDimensions
) -> tuple[Array, Array, Shape]:
    """Operands for one `mx.matmul`, and the shape that makes its result the dot's.

    Only contracted axes are broadcast, and an operand that matmul can take is left as it is.
    """
    x_rank, y_rank = map(len, shapes)
    pairs = list(zip(dims.lhs_contracting, dims.rhs_contracting, strict=True))
    # Merging axes out of order makes a copy: spare the larger operand.
    pairs.sort(key=operator.itemgetter(0 if typical(x.size) >= typical(y.size) else 1))
    x_inner, y_inner = [i for i, _ in pairs], [j for _, j in pairs]
    x, y = _filled(x, shapes[0], x_inner), _filled(y, shapes[1], y_inner)
    x_sizes, y_sizes = full_rank(x, x_rank), full_rank(y, y_rank)
    rows, columns = dims.lhs_free(x_rank), dims.rhs_free(y_rank)
    x_batch, y_batch = [x_sizes[i] for i in dims.lhs_batch], [y_sizes[j] for j in dims.rhs_batch]
    row_sizes, column_sizes = [x_sizes[i] for i in rows], [y_sizes[j] for j in columns]
    shape = (*map(larger, x_batch, y_batch), *row_sizes, *column_sizes)
    depth = math.prod(x_sizes[i] for i in x_inner)

    b_shape = [depth, math.prod(column_sizes)]
    if math.prod(y_batch) != 1 or (y.ndim > 2 and y_batch and math.prod(x_batch) == 1):
        a_shape = [*x_batch, math.prod(row_sizes), depth]
        b_shape = [*y_batch, *b_shape]
        if x.ndim <= 2 and math.prod(x_batch) == 1:
            a_shape = a_shape[-2:]
    else:
        # Against one matrix or vector, MLX takes any number of row axes.
        a_shape = [*x_batch, *row_sizes, depth]
        b_shape = b_shape if columns else [depth]
    if len(x_inner) > 1 and x_rank - 1 in rows:
        # Merging these axes may copy. That is faster if the innermost one stays innermost.
        a = _ordered(x, x_rank, [*dims.lhs_batch, *x_inner, *rows])
        a = a.reshape([*x_batch, depth, math.prod(row_sizes)])
        a = a.transpose([*range(a.ndim - 2), a.ndim - 1, a.ndim - 2])
    else:
        a = _ordered(x, x_rank, [*dims.lhs_batch, *rows, *x_inner]).reshape(a_shape)
    b = _ordered(y, y_rank, [*dims.rhs_batch, *y_inner, *columns]).reshape(b_shape)
    return a, b, shape


def _filled(x: Array, shape: Shape, axes: Sequence[int]) -> Array:
    sizes = full_rank(x, len(shape))
    wanted = tuple(shape[axis] if axis in axes else size for axis, size in enumerate(sizes))
    return x if wanted == sizes else x.broadcast_to(wanted)


def _ordered(x: Array, rank: int, axes: Sequence[int]) -> Array:
    missing = rank - x.ndim
    return x.transpose([axis - missing for axis in axes if axis >= missing])


def working_type(x: np.dtype, y: np.dtype, result: np.dtype) -> np.dtype:
    """The type to multiply in: one that holds both operands and the result."""
    inexact = {t for t in (x, y, result) if dtypes.kind(t) in ("float", "complex")}
    if not inexact:
        return result
    if dtypes.C64 in inexact:
        return dtypes.C64
    if len(inexact) == 1:
        return inexact.pop()
    return dtypes.F64 if dtypes.F64 in inexact else dtypes.F32


def matmul(a: Array, b: Array, dtype: np.dtype) -> Array:
    """`a @ b` as `dtype`. Integers are exact and wrap; booleans use `and` and `or`."""
    working = working_type(a.dtype, b.dtype, dtype)
    if working == dtypes.BOOL:
        a, b = (x.astype(working).astype(dtypes.F32) for x in (a, b))
        return (a @ b) > 0
    if dtypes.is_integer(working):
        return _integer_matmul(a, b, dtype)
    a, b = a.astype(working), b.astype(working)
    is_outer = a.shape[-1] == 1 and b.ndim > 1 and a.ndim > 1
    return (a * b if is_outer else a @ b).astype(dtype)


def _integer_matmul(a: Array, b: Array, dtype: np.dtype) -> Array:
    """Sums in unsigned integers, whose overflow is defined in compiled kernels too."""
    total = dtypes.U64 if dtype.itemsize == 8 else dtypes.U32
    depth = a.shape[-1]
    room = _FLOAT32_BITS - (int(min(bounds(depth)[1], 2**62)) - 1).bit_length()
    if b.ndim == 1:
        return mlx.sum(a.astype(total) * b.astype(total), [a.ndim - 1]).astype(dtype)
    if room < 2 or typical(a.size * b.size // depth) <= _FEW_PRODUCTS:
        rows = a.astype(total).reshape((*a.shape, 1))
        columns = b.astype(total)
        if b.ndim > 2:
            columns = columns.reshape((*b.shape[:-2], 1, *b.shape[-2:]))
        products = rows * columns
        return mlx.sum(products, [products.ndim - 2]).astype(dtype)

    # Long multiplication, with digits so short that float32 adds their products exactly.
    a_width = min(_WIDEST_DIGIT, _magnitude_bits(a), max(room // 2, room - _magnitude_bits(b)))
    a_digits, b_digits = _digits(a, a_width), _digits(b, min(_WIDEST_DIGIT, room - a_width))
    terms = [
        _shifted((x @ y).astype(dtypes.I32).astype(total), i + j)
        for i, x in a_digits.items()
        for j, y in b_digits.items()
        if i + j < 8 * dtype.itemsize
    ]
    return functools.reduce(operator.add, terms).astype(dtype)


def _magnitude_bits(x: Array) -> int:
    return dtypes.bit_width(x.dtype) - (dtypes.kind(x.dtype) == "int")


def _digits(x: Array, width: int) -> dict[int, Array]:
    """Each digit as float32, by the bit at which it starts. The last one keeps the sign."""
    bits, digits = _magnitude_bits(x), {}
    for start in range(0, bits, width):
        digit = x >> start if start else x
        digit = digit & ((1 << width) - 1) if start + width < bits else digit
        digits[start] = digit.astype(dtypes.F32)
    return digits


def _shifted(x: Array, bits: int) -> Array:
    return x << bits if bits else x
