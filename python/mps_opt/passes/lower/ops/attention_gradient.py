"""The lowering of attention's gradient: MLX's kernel, or else one block of queries at a time."""

import math

import ml_dtypes

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.rules.attention import absorbs_scores
from ....ir import dtypes
from ....ir.ops import users
from ....targets.fast_kernels import attention_kernel
from .. import layout
from ..driver import current_op, current_target, lowers
from ..query_blocks import query_blocks
from .gradients import softmax_gradient


@lowers("mps.attention_gradient")
def attention_gradient(
    q: Array,
    k: Array,
    v: Array,
    cotangent: Array,
    mask: Array | None,
    keep: Array | None,
    *,
    scale: float,
    causal: bool,
    window: int,
    masked_rows: str,
) -> list[Array]:
    kernel = attention_kernel(
        current_target().attention_gradient_kernels,
        *(q.shape, k.shape, v.shape, q.dtype),
        has_mask=mask is not None or keep is not None,
        has_window=window > 0,
    )
    needs_dq, needs_dk, needs_dv = (bool(users(x)) for x in current_op().results)
    if kernel is not None and (needs_dq or needs_dk):
        return mlx.vjp_attention(
            q, k, v, cotangent, scale=scale, causal=causal, force_fused=kernel.must_be_forced
        )

    (batch, heads, queries, _), (_, kv_heads, keys, _) = q.shape, k.shape
    wide = dtypes.accumulator(q.dtype)
    fill = float(ml_dtypes.finfo(wide).min) if masked_rows == "mean" else -math.inf

    def by_kv_head(x: Array) -> Array:
        """The heads that share keys become rows, so that a product also sums over them."""
        return x.reshape([batch, kv_heads, heads // kv_heads * x.shape[2], x.shape[3]])

    def by_head(x: Array) -> Array:
        return x.reshape([batch, heads, x.shape[2] * kv_heads // heads, x.shape[3]])

    dq: list[Array] = []
    dk, dv, finished = _KeySum(), _KeySum(), [cotangent]
    for block in query_blocks(queries, keys, causal, window):
        # Left to itself, MLX would run the blocks side by side, or reuse the forward scores.
        own_q = by_kv_head(mlx.depends(q.along(2, block.queries), finished).astype(wide))
        g = by_kv_head(cotangent.along(2, block.queries).astype(wide))
        own_k, own_v = (x.astype(wide).along(2, block.keys) for x in (k, v))
        scores = by_head(own_q @ _transposed(own_k)) * scale
        if causal or window:
            scores = mlx.select(block.band(queries, keys, causal, window), scores, -math.inf)
        elif mask is not None:
            scores = _masked(scores, block.of(mask), fill)
        weights = mlx.softmax(scores, 3)
        dp = by_head(mlx.depends(g, [weights]) @ _transposed(own_v))
        ds = softmax_gradient(weights, dp, axis=3) * scale
        ds = by_kv_head(ds if keep is None else mlx.select(block.of(keep), ds, 0))
        dq.append(by_head(ds @ own_k))
        parts = [
            dq[-1],
            dk.add(_transposed(ds), own_q, block.keys),
            dv.add(_transposed(by_kv_head(weights)), g, block.keys),
        ]
        finished = [x for x, n in zip(parts, (needs_dq, needs_dk, needs_dv), strict=True) if n]
    joined = _joined(dq), dk.total(keys), dv.total(keys)
    return [x.astype(q.dtype) for x in joined]


def _transposed(x: Array) -> Array:
    return x.transpose([0, 1, 3, 2])


def _joined(parts: list[Array]) -> Array:
    return mlx.concatenate(parts, 2) if len(parts) > 1 else parts[0]


def _masked(scores: Array, mask: Array, fill: float) -> Array:
    if mask.dtype == dtypes.BOOL:
        return mlx.select(mask, scores, fill)
    bias = mask.astype(scores.dtype)
    if mask.dtype == scores.dtype:
        return scores + bias
    return mlx.where(mlx.abs(bias) >= absorbs_scores(mask.dtype), bias, scores + bias)


class _KeySum:
    """A sum of products, each for a run of keys that starts and ends no sooner than the last."""

    def __init__(self) -> None:
        # The last part is for `_keys`, and no product will add to those before it.
        self._parts: list[Array] = []
        self._keys = slice(0, 0)

    def add(self, a: Array, b: Array, keys: slice) -> Array:
        if not self._parts:
            self._parts = [a @ b]
        else:
            passed, running = keys.start - self._keys.start, self._parts.pop()
            if passed:
                self._parts.append(running.along(2, slice(passed)))
            self._parts.append(
                mlx.addmm(_padded(running, -passed, keys.stop - self._keys.stop), a, b)
            )
        self._keys = keys
        return self._parts[-1]

    def total(self, keys: int) -> Array:
        seen = _joined(self._parts)
        return _padded(seen, keys - seen.shape[2], 0)


def _padded(x: Array, low: int, high: int) -> Array:
    return layout.pad(x, x.like(0), [0, 0, low, 0], [0, 0, high, 0])
