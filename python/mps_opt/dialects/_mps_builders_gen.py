# Generated from TableGen by `python -m build_tools.tblgen`. Do not edit.

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .build import build
from .hlo import Tensor


def addmm(c: Tensor, a: Tensor, b: Tensor, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    'alpha * (a @ b) + beta * c'
    return build('mps.addmm', Tensor, (c, a, b, alpha, beta, ))[0]


def argmax(x: Tensor, axis: int, index_type: np.dtype) -> list[Tensor]:
    'The largest element along one axis, and its index'
    return build('mps.argmax', Tensor, (x, axis, index_type, ))


def argmin(x: Tensor, axis: int, index_type: np.dtype) -> list[Tensor]:
    'The smallest element along one axis, and its index'
    return build('mps.argmin', Tensor, (x, axis, index_type, ))


def attention_gradient(q: Tensor, k: Tensor, v: Tensor, cotangent: Tensor, mask: Tensor | None = None, keep: Tensor | None = None, *, scale: float, causal: bool = False, window: int = 0, masked_rows: str = 'mean') -> list[Tensor]:
    'The gradients of mps.fused_attention at q, k and v'
    return build('mps.attention_gradient', Tensor, (q, k, v, cotangent, mask, keep, scale, causal, window, masked_rows, ))


def cross_entropy_gradient(logits: Tensor, labels: Tensor, cotangent: Tensor) -> Tensor:
    'cotangent * (softmax(logits) - one_hot(label)) along the last axis'
    return build('mps.cross_entropy_gradient', Tensor, (logits, labels, cotangent, ))[0]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    'logsumexp(logits) - logits[label] along the last axis'
    return build('mps.cross_entropy', Tensor, (logits, labels, ))[0]


def cumulative(x: Tensor, kind: str, axis: int, reverse: bool = False) -> Tensor:
    'A running sum, product, maximum, minimum or logsumexp along one axis'
    return build('mps.cumulative', Tensor, (x, kind, axis, reverse, ))[0]


def dequantize(w: Tensor, scales: Tensor, biases: Tensor | None = None, *, group_size: int, bits: int, mode: str = 'affine', dtype: np.dtype) -> Tensor:
    "The floats that weights in MLX's packed layout stand for"
    return build('mps.dequantize', Tensor, (w, scales, biases, group_size, bits, mode, dtype, ))[0]


def fused_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, sinks: Tensor | None = None, *, scale: float, causal: bool = False, window: int = 0, masked_rows: str = 'mean', narrow_scores: bool = False) -> Tensor:
    'softmax(scale * q k^T + mask) v'
    return build('mps.fused_attention', Tensor, (q, k, v, mask, sinks, scale, causal, window, masked_rows, narrow_scores, ))[0]


def gated_delta_gradient(q: Tensor, k: Tensor, v: Tensor, gamma: Tensor, beta: Tensor, state: Tensor, cotangent: Tensor, state_cotangent: Tensor, decays: bool = False) -> list[Tensor]:
    'The gradients of mps.gated_delta_rule at all its operands, where Hk is Hv'
    return build('mps.gated_delta_gradient', Tensor, (q, k, v, gamma, beta, state, cotangent, state_cotangent, decays, ))


def gated_delta_rule(q: Tensor, k: Tensor, v: Tensor, gamma: Tensor, beta: Tensor, state: Tensor, decays: bool = False) -> list[Tensor]:
    'For each token: S *= gamma; S += beta (v - S k) k^T; y = S q'
    return build('mps.gated_delta_rule', Tensor, (q, k, v, gamma, beta, state, decays, ))


def gather_matmul_gradient(a: Tensor, cotangent: Tensor, indices: Tensor, count: int) -> Tensor:
    'For each of `count` matrices, a^T cotangent over the rows whose index picks it'
    return build('mps.gather_matmul_gradient', Tensor, (a, cotangent, indices, count, ))[0]


def gather_matmul(a: Tensor, b: Tensor, indices: Tensor) -> Tensor:
    'a @ b[indices], without a copy of the matrices'
    return build('mps.gather_matmul', Tensor, (a, b, indices, ))[0]


def gather(x: Tensor, indices: Sequence[Tensor], fill: Tensor | None = None, *, axes: Sequence[int], windows: Sequence[int], batch_axes: Sequence[int] | None = None, batch_dims: Sequence[int] | None = None, wrapped_axes: Sequence[int] | None = None) -> Tensor:
    "x[indices], with JAX's treatment of indices that are out of range"
    return build('mps.gather', Tensor, (x, indices, fill, axes, windows, batch_axes, batch_dims, wrapped_axes, ))[0]


def gelu_gradient(x: Tensor, cotangent: Tensor, approximate: bool = False) -> Tensor:
    'cotangent times the derivative of mps.gelu at x'
    return build('mps.gelu_gradient', Tensor, (x, cotangent, approximate, ))[0]


def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    'x times the normal distribution function of x'
    return build('mps.gelu', Tensor, (x, approximate, ))[0]


def host(inputs: Sequence[Tensor], program: str, reason: str, seconds: float) -> list[Tensor]:
    "A region that XLA's CPU backend runs"
    return build('mps.host', Tensor, (inputs, program, reason, seconds, ))


def layer_norm_gradient(x: Tensor, cotangent: Tensor, eps: float) -> Tensor:
    'The gradient at x of mps.layer_norm with no scale, given that of its result'
    return build('mps.layer_norm_gradient', Tensor, (x, cotangent, eps, ))[0]


def layer_norm(x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, eps: float) -> Tensor:
    '(x - mean(x)) / sqrt(var(x) + eps) * scale + bias along the last axis'
    return build('mps.layer_norm', Tensor, (x, scale, bias, eps, ))[0]


def log_softmax(x: Tensor, axis: int) -> Tensor:
    'The logarithm of a softmax along one axis'
    return build('mps.log_softmax', Tensor, (x, axis, ))[0]


def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    'log(exp(a) + exp(b)), without overflow'
    return build('mps.logaddexp', Tensor, (a, b, ))[0]


def logsumexp(x: Tensor, axis: int) -> Tensor:
    'log(sum(exp(x))) along one axis, without overflow'
    return build('mps.logsumexp', Tensor, (x, axis, ))[0]


def pool(x: Tensor, kind: str, window: Sequence[int], strides: Sequence[int], low: Sequence[int] | None = None, high: Sequence[int] | None = None, dilations: Sequence[int] | None = None) -> Tensor:
    'The maximum, minimum, sum or mean of each window'
    return build('mps.pool', Tensor, (x, kind, window, strides, low, high, dilations, ))[0]


def quantized_matmul(x: Tensor, codes: Tensor, scales: Tensor, biases: Tensor | None = None, *, bits: int) -> Tensor:
    'x @ (codes * scales + biases)^T'
    return build('mps.quantized_matmul', Tensor, (x, codes, scales, biases, bits, ))[0]


def ragged_matmul_gradient(a: Tensor, cotangent: Tensor, sizes: Tensor) -> Tensor:
    "The gradient of mps.ragged_matmul at b: a^T cotangent over each group's rows"
    return build('mps.ragged_matmul_gradient', Tensor, (a, cotangent, sizes, ))[0]


def ragged_matmul(a: Tensor, b: Tensor, sizes: Tensor) -> Tensor:
    'Multiplies the first sizes[0] rows of a by b[0], the next sizes[1] by b[1], and so on'
    return build('mps.ragged_matmul', Tensor, (a, b, sizes, ))[0]


def relu(x: Tensor) -> Tensor:
    'max(x, 0)'
    return build('mps.relu', Tensor, (x, ))[0]


def rms_norm_gradient(x: Tensor, cotangent: Tensor, eps: float) -> Tensor:
    'The gradient at x of mps.rms_norm with no scale, given that of its result'
    return build('mps.rms_norm_gradient', Tensor, (x, cotangent, eps, ))[0]


def rms_norm(x: Tensor, scale: Tensor | None = None, *, eps: float) -> Tensor:
    'x / sqrt(mean(x * x) + eps) * scale along the last axis'
    return build('mps.rms_norm', Tensor, (x, scale, eps, ))[0]


def rope(x: Tensor, offset: Tensor, freqs: Tensor | None = None, *, dims: int, interleaved: bool = False, base: float | None = None, scale: float = 1.0) -> Tensor:
    'Rotates pairs of features by angles that grow with the position'
    return build('mps.rope', Tensor, (x, offset, freqs, dims, interleaved, base, scale, ))[0]


def scaled_norm_gradient(x: Tensor, scale: Tensor, cotangent: Tensor, eps: float, centred: bool) -> list[Tensor]:
    'The gradients at x and scale of mps.layer_norm if `centred`, else of mps.rms_norm'
    return build('mps.scaled_norm_gradient', Tensor, (x, scale, cotangent, eps, centred, ))


def scatter(x: Tensor, indices: Sequence[Tensor], updates: Tensor, method: str, axes: Sequence[int], windows: Sequence[int], batch_axes: Sequence[int] | None = None, batch_dims: Sequence[int] | None = None, wrapped_axes: Sequence[int] | None = None, clip: bool = False) -> Tensor:
    'x.at[indices].set(updates), or add, multiply, maximum or minimum'
    return build('mps.scatter', Tensor, (x, indices, updates, method, axes, windows, batch_axes, batch_dims, wrapped_axes, clip, ))[0]


def sigmoid(x: Tensor) -> Tensor:
    '1 / (1 + exp(-x))'
    return build('mps.sigmoid', Tensor, (x, ))[0]


def silu_gradient(x: Tensor, cotangent: Tensor) -> Tensor:
    'cotangent times the derivative of mps.silu at x'
    return build('mps.silu_gradient', Tensor, (x, cotangent, ))[0]


def silu(x: Tensor) -> Tensor:
    'x * sigmoid(x)'
    return build('mps.silu', Tensor, (x, ))[0]


def size(value: int, dtype: np.dtype) -> list[Tensor]:
    'A symbolic size, as a scalar'
    return build('mps.size', Tensor, (value, dtype, ))


def softmax_gradient(y: Tensor, cotangent: Tensor, axis: int, refined: bool = False) -> Tensor:
    "y * (cotangent - sum(y * cotangent)) along one axis, for a softmax's result y"
    return build('mps.softmax_gradient', Tensor, (y, cotangent, axis, refined, ))[0]


def softmax(x: Tensor, axis: int) -> Tensor:
    'exp(x - max(x)) / sum(exp(x - max(x))) along one axis'
    return build('mps.softmax', Tensor, (x, axis, ))[0]


def softplus(x: Tensor) -> Tensor:
    'log(1 + exp(x)), without overflow'
    return build('mps.softplus', Tensor, (x, ))[0]


def top_k(x: Tensor, k: int, axis: int, order: str) -> list[Tensor]:
    'The first `k` elements of a sorted axis, and their indices'
    return build('mps.top_k', Tensor, (x, k, axis, order, ))
