"""Definitions of the fused gradients."""

from functools import partial

from ....dialects import derivatives, hlo
from ....dialects.hlo import DotDimensions, Tensor
from ....ir import dtypes
from . import activations, expands, norms
from .attention import repeated, weights_of
from .reductions import cumulative
from .softmax import softmax


def _wide(*tensors: Tensor) -> list[Tensor]:
    return [x.astype(dtypes.accumulator(x.dtype)) for x in tensors]


@expands("mps.attention_gradient")
def attention_gradient(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cotangent: Tensor,
    mask: Tensor | None,
    keep: Tensor | None,
    *,
    scale: float,
    causal: bool,
    window: int,
    masked_rows: str,
) -> list[Tensor]:
    dtype, (batch, heads, *_), kv_heads = q.dtype, q.shape, k.shape[1]

    def dot(x: Tensor, x_axis: int, y: Tensor, y_axis: int) -> Tensor:
        dims = DotDimensions([0, 1], [0, 1], [x_axis], [y_axis])
        return hlo.dot_general(x, repeated(y, heads), dims)

    def by_kv_head(x: Tensor) -> Tensor:
        grouped = x.reshape([batch, kv_heads, heads // kv_heads, *x.shape[2:]])
        return hlo.reduce("add", grouped, [2], 0)

    q, k, v, g = _wide(q, k, v, cotangent)
    weights = weights_of(q, k, mask, None, scale, causal, window, masked_rows)
    ds = softmax_gradient(weights, dot(g, 3, v, 3), axis=3) * scale
    ds = ds if keep is None else hlo.select(keep, ds, 0)
    results = dot(ds, 3, k, 2), by_kv_head(dot(ds, 2, q, 2)), by_kv_head(dot(weights, 2, g, 2))
    return [x.astype(dtype) for x in results]


@expands("mps.softmax_gradient")
def softmax_gradient(y: Tensor, cotangent: Tensor, *, axis: int, refined: bool = False) -> Tensor:
    p, g = _wide(y, cotangent)
    dx = p * (g - hlo.reduce("add", p * g, [axis], 0, keepdims=True))
    if refined:
        dx = dx + p * hlo.reduce("add", -dx, [axis], 0, keepdims=True)
    return dx.astype(y.dtype)


@expands("mps.cross_entropy_gradient")
def cross_entropy_gradient(logits: Tensor, labels: Tensor, cotangent: Tensor) -> Tensor:
    [x], axis, column = _wide(logits), labels.ndim, [*labels.shape, 1]
    chosen = hlo.compare(hlo.iota(x.shape, axis), "EQ", labels.reshape(column)).astype(x.dtype)
    g = cotangent.reshape(column).astype(x.dtype)
    return (g * (softmax(x, axis=axis) - chosen)).astype(logits.dtype)


@expands("mps.scaled_norm_gradient")
def scaled_norm_gradient(
    x: Tensor, scale: Tensor, cotangent: Tensor, *, eps: float, centred: bool
) -> list[Tensor]:
    dtype, (x, scale, g) = x.dtype, _wide(x, scale, cotangent)
    unit = norms.layer_norm(x, None, None, eps=eps) if centred else norms.rms_norm(x, None, eps=eps)
    gradient = norms.layer_norm_gradient if centred else norms.rms_norm_gradient
    dscale = hlo.reduce("add", g * unit, range(x.ndim - 1), 0)
    return [gradient(x, g * scale, eps=eps).astype(dtype), dscale.astype(dtype)]


@expands("mps.silu_gradient")
def silu_gradient(x: Tensor, cotangent: Tensor) -> Tensor:
    wide, g = _wide(x, cotangent)
    return derivatives.silu(wide, g, activations.sigmoid).astype(x.dtype)


@expands("mps.gelu_gradient")
def gelu_gradient(x: Tensor, cotangent: Tensor, *, approximate: bool) -> Tensor:
    wide, g = _wide(x, cotangent)
    tanh, erf, exp = (partial(hlo.elementwise, f) for f in ("tanh", "chlo.erf", "exponential"))
    if approximate:
        return derivatives.tanh_gelu(wide, g, tanh).astype(x.dtype)
    return derivatives.gelu(wide, g, erf, exp).astype(x.dtype)


@expands("mps.ragged_matmul_gradient")
def ragged_matmul_gradient(a: Tensor, cotangent: Tensor, sizes: Tensor) -> Tensor:
    ends = cumulative(sizes, kind="sum", axis=0, reverse=False).reshape((sizes.size, 1, 1))
    row = hlo.iota((1, a.shape[0], 1), 1)
    inside = hlo.compare(ends - sizes.reshape(ends.shape), "LE", row) & hlo.compare(row, "LT", ends)
    return _by_group(a, cotangent, inside)


@expands("mps.gather_matmul_gradient")
def gather_matmul_gradient(a: Tensor, cotangent: Tensor, indices: Tensor, *, count: int) -> Tensor:
    inside = hlo.compare(hlo.iota((count, 1, 1), 0), "EQ", indices.reshape((1, indices.size, 1)))
    return _by_group(a, cotangent, inside)


def _by_group(a: Tensor, cotangent: Tensor, inside: Tensor) -> Tensor:
    rows, g = (hlo.select(inside, x, 0) for x in (a, cotangent))
    return hlo.dot_general(rows, g, DotDimensions([0], [0], [1], [1]))
