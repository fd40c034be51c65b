"""Lowerings of attention and rope."""

import functools
import math

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.rules.attention import absorbs_scores
from ....ir import dtypes
from ....targets.fast_kernels import attention_kernel
from ..driver import current_target, lowers
from ..precision import widened_on_cpu


@lowers("mps.fused_attention")
def fused_attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    sinks: Array | None,
    *,
    scale: float,
    causal: bool,
    window: int,
    masked_rows: str,
    narrow_scores: bool,
) -> Array:
    target, result_dtype, queries = current_target(), q.dtype, q.shape[2]
    kernel_for = functools.partial(
        attention_kernel,
        target.attention_kernels,
        k=k.shape,
        v=v.shape,
        dtype=q.dtype,
        has_mask=mask is not None,
        has_window=window > 0,
    )
    kernel = kernel_for(q.shape)
    doubled = (*q.shape[:2], 2, q.shape[3])
    if kernel is None and queries == 1 and not window and (kernel := kernel_for(doubled)):
        # Asking twice costs less than composing the call, which may cast all keys and values.
        q, causal = q.broadcast_to(doubled), False
    # Outside its kernels, MLX keeps the scores in the type of q.
    needs_kernel = q.dtype.itemsize < 4 and not (narrow_scores and target.fused_calls_compute_wide)
    if kernel is None and needs_kernel:
        q, k, v = (x.astype(dtypes.accumulator(x.dtype)) for x in (q, k, v))
    # Plain ops average a row with every key masked. Kernels give zeros, or worse.
    is_composed = not target.attention_kernels
    native_rows = ("unspecified", "mean") if is_composed else ("unspecified",)
    if mask is not None and mask.dtype != dtypes.BOOL:
        if sinks is None and not (is_composed and mask.dtype == q.dtype == dtypes.F32):
            q, mask = _rebased_bias(q, mask)
        mask = mask.astype(q.dtype)
    elif mask is not None and sinks is None and masked_rows not in native_rows:
        # Such a row sees every key instead, and its query of zeros weighs them alike.
        live = mlx.any(mask, [mask.ndim - 1], keepdims=True) if mask.ndim else mask
        takes_any_sink = kernel is not None and kernel.takes_any_sink and not kernel.must_be_forced
        if takes_any_sink and masked_rows == "nan" and live.size == queries == 1:
            # All layers share this sink.
            spoiled = mlx.select(live.reshape([1]), q.like(-math.inf), math.nan)
            sinks = mlx.contiguous(spoiled.broadcast_to(q.shape[1:2]))
        else:
            q, mask = mlx.select(live, q, 0 if masked_rows == "mean" else math.nan), mask | ~live
    result = mlx.fast_scaled_dot_product_attention(
        q,
        k,
        v,
        mask,
        None if sinks is None else sinks.astype(q.dtype),
        scale=scale,
        causal=causal,
        window_size=window or -1,
        force_fused=kernel is not None and kernel.must_be_forced and needs_kernel,
    )
    return result.along(2, slice(queries)).astype(result_dtype)


def _rebased_bias(q: Array, bias: Array) -> tuple[Array, Array]:
    """Moves each row's bias to a maximum of 0, where neither a cast nor the kernel overflows.

    A row whose bias had rounded its scores away gets a query of zeros; of NaN, if infinite.
    """
    wide = bias.astype(dtypes.F32).reshape(bias.shape or [1])
    peak = mlx.max(wide, [wide.ndim - 1], keepdims=True)
    has_scores = mlx.abs(peak) < absorbs_scores(bias.dtype)
    return mlx.where(has_scores, q, (peak * 0).astype(q.dtype)), mlx.select(
        mlx.isfinite(peak), wide - peak, 0
    )


@lowers("mps.rope")
def rope(
    x: Array,
    offset: Array,
    freqs: Array | None,
    *,
    dims: int,
    interleaved: bool,
    base: float | None,
    scale: float,
) -> Array:
    wide = widened_on_cpu(x)
    turned = mlx.fast_rope(wide, dims, interleaved, base, scale=scale, offset=offset, freqs=freqs)
    return turned.astype(x.dtype)
