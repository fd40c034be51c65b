"""Type rules of matrix products."""

from ...ir import dtypes
from ...ir.types import TensorType, Typed
from . import check, type_rule
from .common import broadcast_shapes, check_broadcasts_to, check_same_dtype


@type_rule
def matmul(a: Typed, b: Typed) -> TensorType:
    check_same_dtype(a, b)
    check(a.ndim > 0 and b.ndim > 0, "cannot multiply a scalar")
    inner = b.shape[-2] if b.ndim > 1 else b.shape[0]
    check(a.shape[-1] == inner, "cannot multiply shapes {} and {}", a.shape, b.shape)
    columns = b.shape[-1:] if b.ndim > 1 else ()
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return TensorType((*batch, *a.shape[-2:-1], *columns), a.dtype)


@type_rule
def gather_mm(a: Typed, b: Typed, rhs_indices: Typed, *, sorted_indices: bool) -> TensorType:
    check_same_dtype(a, b)
    fits = min(a.ndim, b.ndim) >= 2 and a.shape[-1] == b.shape[-2]
    check(fits, "cannot multiply shapes {} and {}", a.shape, b.shape)
    batch = broadcast_shapes(a.shape[:-2], rhs_indices.shape)
    return TensorType((*batch, a.shape[-2], b.shape[-1]), a.dtype)


@type_rule
def gather_matmul(a: Typed, b: Typed, indices: Typed) -> TensorType:
    check(b.ndim == 3 and 0 not in (a.size, b.size, indices.size), "needs a stack of matrices")
    check(indices.dtype == dtypes.I32, "needs i32 indices")
    return gather_mm(a, b, indices, sorted_indices=False)


@type_rule
def ragged_matmul(a: Typed, b: Typed, sizes: Typed) -> TensorType:
    check(
        (a.ndim, b.ndim) == (2, 3) and 0 not in (a.size, b.size),
        "needs a matrix and a stack of them",
    )
    check(sizes.type == (b.shape[:1], dtypes.I32), "needs an i32 size for each of {}", b.shape[0])
    return TensorType(matmul(a, b).shape[1:], a.dtype)


@type_rule
def addmm(c: Typed, a: Typed, b: Typed, **_: object) -> TensorType:
    check(a.ndim >= 2 and b.ndim >= 2, "needs matrices")
    check(b.ndim == 2 or a.shape[:-2] == b.shape[:-2], "needs one matrix `b`, or one for each `a`")
    result = matmul(a, b)
    check_same_dtype(a, c)
    check_broadcasts_to(c, result.shape, "c")
    return result


@type_rule
def quantized_matmul(
    x: Typed, codes: Typed, scales: Typed, biases: Typed | None, *, bits: int
) -> TensorType:
    check(bits in (4, 8) and codes.dtype.itemsize == 1, "needs codes of 4 or 8 bits, one to a byte")
    fits = x.ndim > 0 and codes.ndim == 2 and codes.shape[1] == x.shape[-1] and codes.size > 0
    check(fits, "cannot multiply {} by the transpose of {}", x.shape, codes.shape)
    fits = scales.ndim == 2 and scales.shape[0] == codes.shape[0] and scales.size > 0
    check(
        fits and codes.shape[1] % scales.shape[1] == 0,
        "cannot group {} by {}",
        codes.shape,
        scales.shape,
    )
    check(biases is None or biases.type == scales.type, "needs `biases` of the type of `scales`")
    return TensorType((*x.shape[:-1], codes.shape[0]), x.dtype)
