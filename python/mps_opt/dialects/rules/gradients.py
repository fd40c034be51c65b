"""Type rules of gradients."""

from ...ir import dtypes
from ...ir.types import TensorType, Typed
from . import check, type_rule
from .attention import attention
from .common import check_axes, check_broadcasts_to, check_same_dtype
from .norms import mlx_cross_entropy, norm, same_types


def _check_cotangent(cotangent: Typed, result: TensorType) -> None:
    check(cotangent.type == result, "needs a cotangent of type {}", result)


@type_rule
def attention_gradient(
    q: Typed,
    k: Typed,
    v: Typed,
    cotangent: Typed,
    mask: Typed | None,
    keep: Typed | None,
    *,
    causal: bool,
    window: int,
    **_: object,
) -> list[TensorType]:
    _check_cotangent(cotangent, attention(q, k, v, mask, None, causal=causal, window=window))
    if keep is not None:
        check(keep.dtype == dtypes.BOOL, "needs a boolean `keep`")
        check_broadcasts_to(keep, (*q.shape[:3], k.shape[2]), "keep")
    return [q.type, k.type, v.type]


@type_rule
def mlx_attention_gradient(
    q: Typed,
    k: Typed,
    v: Typed,
    cotangent: Typed,
    output: Typed | None,
    *,
    causal: bool,
    **_: object,
) -> list[TensorType]:
    same_types(cotangent, cotangent if output is None else output)
    return attention_gradient(q, k, v, cotangent, None, None, causal=causal, window=0)


@type_rule
def softmax_gradient(y: Typed, cotangent: Typed, *, axis: int, refined: bool) -> TensorType:
    check_axes(y, [axis])
    return same_types(y, cotangent)


@type_rule
def cross_entropy_gradient(logits: Typed, labels: Typed, cotangent: Typed) -> TensorType:
    _check_cotangent(cotangent, mlx_cross_entropy(logits, labels))
    return logits.type


@type_rule
def scaled_norm_gradient(
    x: Typed, scale: Typed, cotangent: Typed, *, eps: float, centred: bool
) -> list[TensorType]:
    _check_cotangent(cotangent, norm(x, scale, eps=eps))
    return [x.type, scale.type]


@type_rule
def ragged_matmul_gradient(a: Typed, cotangent: Typed, sizes: Typed) -> TensorType:
    check_same_dtype(a, cotangent)
    fits = a.ndim == cotangent.ndim == 2 and a.shape[0] == cotangent.shape[0]
    check(fits and 0 not in (a.size, cotangent.size), "needs two matrices with the same rows")
    check(sizes.ndim == 1 and sizes.size > 0 and sizes.dtype == dtypes.I32, "needs i32 sizes")
    return TensorType((sizes.size, a.shape[1], cotangent.shape[1]), a.dtype)


@type_rule
def gather_matmul_gradient(a: Typed, cotangent: Typed, indices: Typed, *, count: int) -> TensorType:
    check(indices.shape == a.shape[:1] and count > 0, "needs an index for each row, and a matrix")
    return TensorType((count, *ragged_matmul_gradient(a, cotangent, indices).shape[1:]), a.dtype)


@type_rule
def segmented_mm(a: Typed, b: Typed, segments: Typed) -> TensorType:
    check_same_dtype(a, b)
    fits = a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0]
    check(fits, "cannot multiply shapes {} and {}", a.shape, b.shape)
    fits = segments.ndim == 2 and segments.shape[1] == 2 and segments.dtype == dtypes.U32
    check(fits, "needs a ui32 start and stop for each segment")
    return TensorType((segments.shape[0], a.shape[0], b.shape[1]), a.dtype)
