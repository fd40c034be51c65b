"""Definitions of attention and rope."""

import math

import ml_dtypes
import numpy as np

from ....dialects import hlo
from ....dialects.hlo import DotDimensions, Tensor
from ....dialects.rules.attention import absorbs_scores
from ....ir import dtypes
from . import expands
from .softmax import softmax

_HEADS = [0, 1]


@expands("mps.fused_attention")
def fused_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    sinks: Tensor | None,
    *,
    scale: float,
    causal: bool,
    window: int,
    masked_rows: str,
    narrow_scores: bool,
) -> Tensor:
    weights = weights_of(q, k, mask, sinks, scale, causal, window, masked_rows)
    v = repeated(v.astype(weights.dtype), q.shape[1])
    return hlo.dot_general(weights, v, DotDimensions(_HEADS, _HEADS, [3], [2])).astype(q.dtype)


def weights_of(
    q: Tensor,
    k: Tensor,
    mask: Tensor | None,
    sinks: Tensor | None,
    scale: float,
    causal: bool,
    window: int,
    masked_rows: str,
) -> Tensor:
    wide, keys = dtypes.accumulator(q.dtype), k.shape[2]
    k = repeated(k.astype(wide), q.shape[1])
    scores = hlo.dot_general(q.astype(wide), k, DotDimensions(_HEADS, _HEADS, [3], [3])) * scale
    if causal or window:
        mask = _band(q.shape[2], keys, causal, window)
    if mask is not None and mask.dtype == dtypes.BOOL:
        scores = hlo.select(
            mask, scores, ml_dtypes.finfo(wide).min if masked_rows == "mean" else -math.inf
        )
    elif mask is not None:
        bias = mask.astype(wide)
        absorbed = hlo.compare(hlo.elementwise("abs", bias), "GE", absorbs_scores(mask.dtype))
        scores = hlo.select(absorbed, bias, scores + bias)
    if sinks is not None:
        sunk = sinks.astype(wide).broadcast_in_dim([*scores.shape[:3], 1], [1])
        scores = hlo.concatenate([scores, sunk], 3)
    return softmax(scores, axis=3).along(3, slice(keys))


def repeated(x: Tensor, heads: int) -> Tensor:
    batch, own, *rest = x.shape
    if own == heads:
        return x
    return x.broadcast_in_dim([batch, own, heads // own, *rest], [0, 1, 3, 4]).reshape(
        [batch, heads, *rest]
    )


def _band(queries: int, keys: int, causal: bool, window: int) -> Tensor:
    """Which keys each query sees, when the last query is level with the last key."""
    behind = hlo.iota([queries, keys], 0) + (keys - queries) - hlo.iota([queries, keys], 1)
    near = hlo.compare(hlo.elementwise("abs", behind), "LT", min(window or keys, keys))
    return near & hlo.compare(behind, "GE", 0) if causal else near


@expands("mps.rope")
def rope(
    x: Tensor,
    offset: Tensor,
    freqs: Tensor | None,
    *,
    dims: int,
    interleaved: bool,
    base: float | None,
    scale: float,
) -> Tensor:
    half, wide = dims // 2, x.astype(dtypes.accumulator(x.dtype))
    positions = offset.reshape([offset.size, 1, 1, 1]) + hlo.iota([x.shape[2], 1], 0)
    if freqs is None:
        assert base is not None
        freqs = hlo.constant(base ** (np.arange(half) / half), dtypes.F32)
    angles = (positions.astype(dtypes.F32) * scale / freqs).astype(wide.dtype)
    cos, sin = hlo.elementwise("cosine", angles), hlo.elementwise("sine", angles)
    halves = (
        (slice(0, dims, 2), slice(1, dims, 2)) if interleaved else (slice(half), slice(half, dims))
    )
    first, second = (wide.along(3, taken) for taken in halves)
    shape = [*first.shape, 1] if interleaved else first.shape
    turned = [
        (first * cos - second * sin).reshape(shape),
        (first * sin + second * cos).reshape(shape),
    ]
    rotated = hlo.concatenate(turned, len(shape) - 1).reshape([*x.shape[:3], dims]).astype(x.dtype)
    return (
        rotated
        if dims == x.shape[3]
        else hlo.concatenate([rotated, x.along(3, slice(dims, None))], 3)
    )
