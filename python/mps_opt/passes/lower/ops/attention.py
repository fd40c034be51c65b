"""Lowerings of attention and rope."""

import math

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.rules.attention import absorbs_scores
from ....ir import dtypes
from ....targets.fast_kernels import attention_kernel_miss
from ..driver import current_target, lowers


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
    target, result_dtype = current_target().name, q.dtype
    # Outside Metal's fused kernels, MLX keeps the scores in the type of q.
    has_kernel = target == "metal" and not attention_kernel_miss(q.shape, k.shape, v.shape)
    if not has_kernel and (target == "cpu" or not narrow_scores):
        q, k, v = (x.astype(dtypes.accumulator(x.dtype)) for x in (q, k, v))
    # The CPU build averages a row with every key masked. GPU kernels give zeros, or worse.
    native_rows = ("unspecified", "mean") if target == "cpu" else ("unspecified",)
    if mask is not None and mask.dtype != dtypes.BOOL:
        if sinks is None and not (target == "cpu" and mask.dtype == q.dtype == dtypes.F32):
            q, mask = _rebased_bias(q, mask)
        mask = mask.astype(q.dtype)
    elif mask is not None and sinks is None and masked_rows not in native_rows:
        # Such a row sees every key instead, and its query of zeros weighs them alike.
        live = mlx.any(mask, [mask.ndim - 1], keepdims=True) if mask.ndim else mask
        if has_kernel and masked_rows == "nan" and live.size == 1 and q.shape[2] == 1:
            # A sink of -inf is none, and one of NaN spoils the row. All layers share it.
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
    )
    return result.astype(result_dtype)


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
    return mlx.fast_rope(x, dims, interleaved, base, scale=scale, offset=offset, freqs=freqs)
