# Generated from TableGen by `python -m build_tools.tblgen`. Do not edit.

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .build import build
from .array import Array


def abs(a: Array) -> Array:
    'Calls `mx.abs`'
    return build('mlx.abs', Array, (a, ))[0]


def add(a: Array, b: Array) -> Array:
    'Calls `mx.add`'
    return build('mlx.add', Array, (a, b, ))[0]


def addmm(c: Array, a: Array, b: Array, alpha: float = 1.0, beta: float = 1.0) -> Array:
    'Calls `mx.addmm`'
    return build('mlx.addmm', Array, (c, a, b, alpha, beta, ))[0]


def distributed_all_gather(x: Array, processes: int) -> Array:
    'Stacks the `x` of every process, with `mx.distributed.all_gather`'
    return build('mlx.distributed.all_gather', Array, (x, processes, ))[0]


def distributed_all_max(x: Array) -> Array:
    'Calls `mx.distributed.all_max`'
    return build('mlx.distributed.all_max', Array, (x, ))[0]


def distributed_all_min(x: Array) -> Array:
    'Calls `mx.distributed.all_min`'
    return build('mlx.distributed.all_min', Array, (x, ))[0]


def all(a: Array, axis: Sequence[int], keepdims: bool = False) -> Array:
    'Calls `mx.all`'
    return build('mlx.all', Array, (a, axis, keepdims, ))[0]


def distributed_all_sum(x: Array) -> Array:
    'Calls `mx.distributed.all_sum`'
    return build('mlx.distributed.all_sum', Array, (x, ))[0]


def any(a: Array, axis: Sequence[int], keepdims: bool = False) -> Array:
    'Calls `mx.any`'
    return build('mlx.any', Array, (a, axis, keepdims, ))[0]


def arange(stop: int, dtype: np.dtype) -> Array:
    'Calls `mx.arange`'
    return build('mlx.arange', Array, (stop, dtype, ))[0]


def arccos(a: Array) -> Array:
    'Calls `mx.arccos`'
    return build('mlx.arccos', Array, (a, ))[0]


def arccosh(a: Array) -> Array:
    'Calls `mx.arccosh`'
    return build('mlx.arccosh', Array, (a, ))[0]


def arcsin(a: Array) -> Array:
    'Calls `mx.arcsin`'
    return build('mlx.arcsin', Array, (a, ))[0]


def arcsinh(a: Array) -> Array:
    'Calls `mx.arcsinh`'
    return build('mlx.arcsinh', Array, (a, ))[0]


def arctan2(a: Array, b: Array) -> Array:
    'Calls `mx.arctan2`'
    return build('mlx.arctan2', Array, (a, b, ))[0]


def arctan(a: Array) -> Array:
    'Calls `mx.arctan`'
    return build('mlx.arctan', Array, (a, ))[0]


def arctanh(a: Array) -> Array:
    'Calls `mx.arctanh`'
    return build('mlx.arctanh', Array, (a, ))[0]


def argmax(a: Array, axis: int, keepdims: bool = False) -> Array:
    'Calls `mx.argmax`'
    return build('mlx.argmax', Array, (a, axis, keepdims, ))[0]


def argmin(a: Array, axis: int, keepdims: bool = False) -> Array:
    'Calls `mx.argmin`'
    return build('mlx.argmin', Array, (a, axis, keepdims, ))[0]


def argsort(a: Array, axis: int) -> Array:
    'Calls `mx.argsort`'
    return build('mlx.argsort', Array, (a, axis, ))[0]


def array(value: np.ndarray) -> Array:
    'A constant'
    return build('mlx.array', Array, (value, ))[0]


def as_strided(a: Array, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Array:
    'Calls `mx.as_strided`'
    return build('mlx.as_strided', Array, (a, shape, strides, offset, ))[0]


def astype(a: Array, dtype: np.dtype) -> Array:
    'Calls `mx.astype`'
    return build('mlx.astype', Array, (a, dtype, ))[0]


def at(a: Array, indices: Sequence[Array], updates: Array, method: str) -> Array:
    'Combines updates into the leading axes, `a.at[i, j].add(updates)`'
    return build('mlx.at', Array, (a, indices, updates, method, ))[0]


def attend_in_blocks(q: Array, k: Array, v: Array, scale: float) -> Array:
    'Causal attention in float32, in as many blocks of queries as its length calls for'
    return build('mlx.attend_in_blocks', Array, (q, k, v, scale, ))[0]


def fast_scaled_dot_product_attention(q: Array, k: Array, v: Array, mask: Array | None = None, sinks: Array | None = None, *, scale: float, causal: bool = False, window_size: int = -1, force_fused: bool = False, for_gradient: bool = False) -> Array:
    'Calls `mx.fast.scaled_dot_product_attention`'
    return build('mlx.fast.scaled_dot_product_attention', Array, (q, k, v, mask, sinks, scale, causal, window_size, force_fused, for_gradient, ))[0]


def vjp_attention(q: Array, k: Array, v: Array, cotangent: Array, output: Array | None = None, *, scale: float, causal: bool = False, force_fused: bool = False) -> list[Array]:
    'Calls `mx.vjp` of `mx.fast.scaled_dot_product_attention`'
    return build('mlx.vjp.attention', Array, (q, k, v, cotangent, output, scale, causal, force_fused, ))


def distributed_begin(processes: int, digest: str) -> list[Array]:
    'Waits for all processes, and raises unless each begins the program with this digest'
    return build('mlx.distributed.begin', Array, (processes, digest, ))


def bitwise_and(a: Array, b: Array) -> Array:
    'Calls `mx.bitwise_and`'
    return build('mlx.bitwise_and', Array, (a, b, ))[0]


def bitwise_invert(a: Array) -> Array:
    'Calls `mx.bitwise_invert`'
    return build('mlx.bitwise_invert', Array, (a, ))[0]


def bitwise_or(a: Array, b: Array) -> Array:
    'Calls `mx.bitwise_or`'
    return build('mlx.bitwise_or', Array, (a, b, ))[0]


def bitwise_xor(a: Array, b: Array) -> Array:
    'Calls `mx.bitwise_xor`'
    return build('mlx.bitwise_xor', Array, (a, b, ))[0]


def broadcast_to(a: Array, shape: Sequence[int]) -> Array:
    'Calls `mx.broadcast_to`'
    return build('mlx.broadcast_to', Array, (a, shape, ))[0]


def ceil(a: Array) -> Array:
    'Calls `mx.ceil`'
    return build('mlx.ceil', Array, (a, ))[0]


def linalg_cholesky(a: Array) -> Array:
    'Calls `mx.linalg.cholesky`'
    return build('mlx.linalg.cholesky', Array, (a, ))[0]


def clip(a: Array, a_min: Array, a_max: Array) -> Array:
    'Calls `mx.clip`'
    return build('mlx.clip', Array, (a, a_min, a_max, ))[0]


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    'Calls `mx.concatenate`'
    return build('mlx.concatenate', Array, (arrays, axis, ))[0]


def conjugate(a: Array) -> Array:
    'Calls `mx.conjugate`'
    return build('mlx.conjugate', Array, (a, ))[0]


def contiguous(a: Array) -> Array:
    'Calls `mx.contiguous`'
    return build('mlx.contiguous', Array, (a, ))[0]


def conv_general(input: Array, weight: Array, stride: Sequence[int], padding: Sequence[Sequence[int]], kernel_dilation: Sequence[int], input_dilation: Sequence[int], groups: int = 1, flip: bool = False) -> Array:
    'Calls `mx.conv_general`'
    return build('mlx.conv_general', Array, (input, weight, stride, padding, kernel_dilation, input_dilation, groups, flip, ))[0]


def cos(a: Array) -> Array:
    'Calls `mx.cos`'
    return build('mlx.cos', Array, (a, ))[0]


def cosh(a: Array) -> Array:
    'Calls `mx.cosh`'
    return build('mlx.cosh', Array, (a, ))[0]


def fast_cross_entropy(logits: Array, targets: Array) -> Array:
    'Calls `mx.fast.cross_entropy`'
    return build('mlx.fast.cross_entropy', Array, (logits, targets, ))[0]


def vjp_cross_entropy(logits: Array, targets: Array, cotangent: Array) -> Array:
    'Calls `mx.vjp` of `mx.fast.cross_entropy`'
    return build('mlx.vjp.cross_entropy', Array, (logits, targets, cotangent, ))[0]


def cummax(a: Array, axis: int, reverse: bool = False) -> Array:
    'Calls `mx.cummax`'
    return build('mlx.cummax', Array, (a, axis, reverse, ))[0]


def cummin(a: Array, axis: int, reverse: bool = False) -> Array:
    'Calls `mx.cummin`'
    return build('mlx.cummin', Array, (a, axis, reverse, ))[0]


def cumprod(a: Array, axis: int, reverse: bool = False) -> Array:
    'Calls `mx.cumprod`'
    return build('mlx.cumprod', Array, (a, axis, reverse, ))[0]


def cumsum(a: Array, axis: int, reverse: bool = False) -> Array:
    'Calls `mx.cumsum`'
    return build('mlx.cumsum', Array, (a, axis, reverse, ))[0]


def depends(input: Array, dependencies: Sequence[Array]) -> Array:
    'Calls `mx.depends`'
    return build('mlx.depends', Array, (input, dependencies, ))[0]


def dequantize(w: Array, scales: Array, biases: Array | None = None, *, group_size: int, bits: int, mode: str = 'affine', dtype: np.dtype) -> Array:
    'Calls `mx.dequantize`'
    return build('mlx.dequantize', Array, (w, scales, biases, group_size, bits, mode, dtype, ))[0]


def divide(a: Array, b: Array) -> Array:
    'Calls `mx.divide`'
    return build('mlx.divide', Array, (a, b, ))[0]


def linalg_eig(a: Array) -> list[Array]:
    'Calls `mx.linalg.eig`'
    return build('mlx.linalg.eig', Array, (a, ))


def linalg_eigh(a: Array, UPLO: str) -> list[Array]:
    'Calls `mx.linalg.eigh`'
    return build('mlx.linalg.eigh', Array, (a, UPLO, ))


def linalg_eigvals(a: Array) -> Array:
    'Calls `mx.linalg.eigvals`'
    return build('mlx.linalg.eigvals', Array, (a, ))[0]


def distributed_end() -> list[Array]:
    'Starts every collective so far, since another process may be waiting for one'
    return build('mlx.distributed.end', Array, ())


def equal(a: Array, b: Array) -> Array:
    'Calls `mx.equal`'
    return build('mlx.equal', Array, (a, b, ))[0]


def erf(a: Array) -> Array:
    'Calls `mx.erf`'
    return build('mlx.erf', Array, (a, ))[0]


def erfinv(a: Array) -> Array:
    'Calls `mx.erfinv`'
    return build('mlx.erfinv', Array, (a, ))[0]


def exp(a: Array) -> Array:
    'Calls `mx.exp`'
    return build('mlx.exp', Array, (a, ))[0]


def expm1(a: Array) -> Array:
    'Calls `mx.expm1`'
    return build('mlx.expm1', Array, (a, ))[0]


def fft_fftn(a: Array, s: Sequence[int], axes: Sequence[int]) -> Array:
    'Calls `mx.fft.fftn`'
    return build('mlx.fft.fftn', Array, (a, s, axes, ))[0]


def floor_divide(a: Array, b: Array) -> Array:
    'Calls `mx.floor_divide`'
    return build('mlx.floor_divide', Array, (a, b, ))[0]


def floor(a: Array) -> Array:
    'Calls `mx.floor`'
    return build('mlx.floor', Array, (a, ))[0]


def fast_gated_delta_update(q: Array, k: Array, v: Array, gamma: Array, beta: Array, state: Array) -> list[Array]:
    'Calls `mx.fast.gated_delta_update`'
    return build('mlx.fast.gated_delta_update', Array, (q, k, v, gamma, beta, state, ))


def vjp_gated_delta_update(q: Array, k: Array, v: Array, gamma: Array, beta: Array, state: Array, cotangent: Array, state_cotangent: Array) -> list[Array]:
    'Calls `mx.vjp` of `mx.fast.gated_delta_update`'
    return build('mlx.vjp.gated_delta_update', Array, (q, k, v, gamma, beta, state, cotangent, state_cotangent, ))


def gather_mm(a: Array, b: Array, rhs_indices: Array, sorted_indices: bool = False) -> Array:
    'Calls `mx.gather_mm`'
    return build('mlx.gather_mm', Array, (a, b, rhs_indices, sorted_indices, ))[0]


def gather_qmm(x: Array, w: Array, scales: Array, biases: Array | None = None, *, rhs_indices: Array, group_size: int, bits: int, mode: str = 'affine', transpose: bool = True, sorted_indices: bool = False) -> Array:
    'Calls `mx.gather_qmm`'
    return build('mlx.gather_qmm', Array, (x, w, scales, biases, rhs_indices, group_size, bits, mode, transpose, sorted_indices, ))[0]


def nn_gelu_approx(x: Array) -> Array:
    'Calls `nn.gelu_approx`'
    return build('mlx.nn.gelu_approx', Array, (x, ))[0]


def nn_gelu(x: Array) -> Array:
    'Calls `nn.gelu`'
    return build('mlx.nn.gelu', Array, (x, ))[0]


def getitem(a: Array, starts: Sequence[int], stops: Sequence[int], steps: Sequence[int]) -> Array:
    'A static slice, `a[start:stop:step, ...]`'
    return build('mlx.getitem', Array, (a, starts, stops, steps, ))[0]


def greater_equal(a: Array, b: Array) -> Array:
    'Calls `mx.greater_equal`'
    return build('mlx.greater_equal', Array, (a, b, ))[0]


def greater(a: Array, b: Array) -> Array:
    'Calls `mx.greater`'
    return build('mlx.greater', Array, (a, b, ))[0]


def host_call(inputs: Sequence[Array], program: str, reason: str, seconds: float) -> list[Array]:
    "Waits for its inputs, and has XLA's CPU backend run a program on them"
    return build('mlx.host_call', Array, (inputs, program, reason, seconds, ))


def host_callback(inputs: Sequence[Array], like: Sequence[Array], index: int) -> list[Array]:
    'Waits for its inputs, and calls a Python function of the running process'
    return build('mlx.host_callback', Array, (inputs, like, index, ))


def fft_ifftn(a: Array, s: Sequence[int], axes: Sequence[int]) -> Array:
    'Calls `mx.fft.ifftn`'
    return build('mlx.fft.ifftn', Array, (a, s, axes, ))[0]


def imag(a: Array) -> Array:
    'Calls `mx.imag`'
    return build('mlx.imag', Array, (a, ))[0]


def index(a: Array, indices: Sequence[Array]) -> Array:
    'Indexes the leading axes with arrays, `a[i, j]`'
    return build('mlx.index', Array, (a, indices, ))[0]


def fft_irfftn(a: Array, s: Sequence[int], axes: Sequence[int]) -> Array:
    'Calls `mx.fft.irfftn`'
    return build('mlx.fft.irfftn', Array, (a, s, axes, ))[0]


def isfinite(a: Array) -> Array:
    'Calls `mx.isfinite`'
    return build('mlx.isfinite', Array, (a, ))[0]


def isinf(a: Array) -> Array:
    'Calls `mx.isinf`'
    return build('mlx.isinf', Array, (a, ))[0]


def isnan(a: Array) -> Array:
    'Calls `mx.isnan`'
    return build('mlx.isnan', Array, (a, ))[0]


def fast_layer_norm(x: Array, weight: Array | None = None, bias: Array | None = None, *, eps: float) -> Array:
    'Calls `mx.fast.layer_norm`'
    return build('mlx.fast.layer_norm', Array, (x, weight, bias, eps, ))[0]


def vjp_layer_norm(x: Array, cotangent: Array, eps: float) -> Array:
    'Calls `mx.vjp` of `mx.fast.layer_norm` without parameters'
    return build('mlx.vjp.layer_norm', Array, (x, cotangent, eps, ))[0]


def layer(x: Array, weight: Array, addend: Array | None = None, *, kind: str, features: int, dtype: np.dtype, widens: bool = False) -> Array:
    'Calls a layer of an exported `mlx.nn.Module`'
    return build('mlx.layer', Array, (x, weight, addend, kind, features, dtype, widens, ))[0]


def left_shift(a: Array, b: Array) -> Array:
    'Calls `mx.left_shift`'
    return build('mlx.left_shift', Array, (a, b, ))[0]


def less_equal(a: Array, b: Array) -> Array:
    'Calls `mx.less_equal`'
    return build('mlx.less_equal', Array, (a, b, ))[0]


def less(a: Array, b: Array) -> Array:
    'Calls `mx.less`'
    return build('mlx.less', Array, (a, b, ))[0]


def log1p(a: Array) -> Array:
    'Calls `mx.log1p`'
    return build('mlx.log1p', Array, (a, ))[0]


def log2(a: Array) -> Array:
    'Calls `mx.log2`'
    return build('mlx.log2', Array, (a, ))[0]


def log(a: Array) -> Array:
    'Calls `mx.log`'
    return build('mlx.log', Array, (a, ))[0]


def logaddexp(a: Array, b: Array) -> Array:
    'Calls `mx.logaddexp`'
    return build('mlx.logaddexp', Array, (a, b, ))[0]


def logcumsumexp(a: Array, axis: int, reverse: bool = False) -> Array:
    'Calls `mx.logcumsumexp`'
    return build('mlx.logcumsumexp', Array, (a, axis, reverse, ))[0]


def logical_not(a: Array) -> Array:
    'Calls `mx.logical_not`'
    return build('mlx.logical_not', Array, (a, ))[0]


def logsumexp(a: Array, axis: Sequence[int], keepdims: bool = False) -> Array:
    'Calls `mx.logsumexp`'
    return build('mlx.logsumexp', Array, (a, axis, keepdims, ))[0]


def linalg_lu_factor(a: Array) -> list[Array]:
    'Calls `mx.linalg.lu_factor`'
    return build('mlx.linalg.lu_factor', Array, (a, ))


def matmul(a: Array, b: Array) -> Array:
    'Calls `mx.matmul`'
    return build('mlx.matmul', Array, (a, b, ))[0]


def max(a: Array, axis: Sequence[int], keepdims: bool = False) -> Array:
    'Calls `mx.max`'
    return build('mlx.max', Array, (a, axis, keepdims, ))[0]


def maximum(a: Array, b: Array) -> Array:
    'Calls `mx.maximum`'
    return build('mlx.maximum', Array, (a, b, ))[0]


def min(a: Array, axis: Sequence[int], keepdims: bool = False) -> Array:
    'Calls `mx.min`'
    return build('mlx.min', Array, (a, axis, keepdims, ))[0]


def minimum(a: Array, b: Array) -> Array:
    'Calls `mx.minimum`'
    return build('mlx.minimum', Array, (a, b, ))[0]


def multiply(a: Array, b: Array) -> Array:
    'Calls `mx.multiply`'
    return build('mlx.multiply', Array, (a, b, ))[0]


def negative(a: Array) -> Array:
    'Calls `mx.negative`'
    return build('mlx.negative', Array, (a, ))[0]


def not_equal(a: Array, b: Array) -> Array:
    'Calls `mx.not_equal`'
    return build('mlx.not_equal', Array, (a, b, ))[0]


def pad(a: Array, pad_width: Sequence[Sequence[int]], constant_values: Array) -> Array:
    'Calls `mx.pad`'
    return build('mlx.pad', Array, (a, pad_width, constant_values, ))[0]


def partition(a: Array, kth: int, axis: int) -> Array:
    'Calls `mx.partition`'
    return build('mlx.partition', Array, (a, kth, axis, ))[0]


def distributed_permute(x: Array, pairs: Sequence[Sequence[int]]) -> Array:
    'Sends `x` from the first rank of each pair to the second'
    return build('mlx.distributed.permute', Array, (x, pairs, ))[0]


def power(a: Array, b: Array) -> Array:
    'Calls `mx.power`'
    return build('mlx.power', Array, (a, b, ))[0]


def prod(a: Array, axis: Sequence[int], keepdims: bool = False) -> Array:
    'Calls `mx.prod`'
    return build('mlx.prod', Array, (a, axis, keepdims, ))[0]


def put_along_axis(a: Array, indices: Array, values: Array, axis: int) -> Array:
    'Calls `mx.put_along_axis`'
    return build('mlx.put_along_axis', Array, (a, indices, values, axis, ))[0]


def linalg_qr(a: Array) -> list[Array]:
    'Calls `mx.linalg.qr`'
    return build('mlx.linalg.qr', Array, (a, ))


def quantized_matmul(x: Array, w: Array, scales: Array, biases: Array | None = None, *, group_size: int, bits: int, mode: str = 'affine', transpose: bool = True) -> Array:
    'Calls `mx.quantized_matmul`'
    return build('mlx.quantized_matmul', Array, (x, w, scales, biases, group_size, bits, mode, transpose, ))[0]


def random_normal(shape: Sequence[int]) -> Array:
    'Calls `mx.random.normal`'
    return build('mlx.random.normal', Array, (shape, ))[0]


def random_uniform(shape: Sequence[int]) -> Array:
    'Calls `mx.random.uniform`'
    return build('mlx.random.uniform', Array, (shape, ))[0]


def distributed_rank(processes: int) -> Array:
    'The rank of this process, as a uint32 scalar'
    return build('mlx.distributed.rank', Array, (processes, ))[0]


def real(a: Array) -> Array:
    'Calls `mx.real`'
    return build('mlx.real', Array, (a, ))[0]


def remainder(a: Array, b: Array) -> Array:
    'Calls `mx.remainder`'
    return build('mlx.remainder', Array, (a, b, ))[0]


def reshape(a: Array, shape: Sequence[int]) -> Array:
    'Calls `mx.reshape`'
    return build('mlx.reshape', Array, (a, shape, ))[0]


def fft_rfftn(a: Array, s: Sequence[int], axes: Sequence[int]) -> Array:
    'Calls `mx.fft.rfftn`'
    return build('mlx.fft.rfftn', Array, (a, s, axes, ))[0]


def right_shift(a: Array, b: Array) -> Array:
    'Calls `mx.right_shift`'
    return build('mlx.right_shift', Array, (a, b, ))[0]


def fast_rms_norm(x: Array, weight: Array | None = None, *, eps: float) -> Array:
    'Calls `mx.fast.rms_norm`'
    return build('mlx.fast.rms_norm', Array, (x, weight, eps, ))[0]


def vjp_rms_norm(x: Array, cotangent: Array, eps: float) -> Array:
    'Calls `mx.vjp` of `mx.fast.rms_norm` without parameters'
    return build('mlx.vjp.rms_norm', Array, (x, cotangent, eps, ))[0]


def fast_rope(a: Array, dims: int, traditional: bool, base: float | None = None, *, scale: float, offset: Array, freqs: Array | None = None) -> Array:
    'Calls `mx.fast.rope`'
    return build('mlx.fast.rope', Array, (a, dims, traditional, base, scale, offset, freqs, ))[0]


def round(a: Array) -> Array:
    'Calls `mx.round`'
    return build('mlx.round', Array, (a, ))[0]


def rsqrt(a: Array) -> Array:
    'Calls `mx.rsqrt`'
    return build('mlx.rsqrt', Array, (a, ))[0]


def vjp_scaled_norm(x: Array, weight: Array, cotangent: Array, eps: float, centred: bool) -> list[Array]:
    'Calls `mx.vjp` of `mx.fast.layer_norm` or `mx.fast.rms_norm`, with a weight'
    return build('mlx.vjp.scaled_norm', Array, (x, weight, cotangent, eps, centred, ))


def segmented_mm(a: Array, b: Array, segments: Array) -> Array:
    'Calls `mx.segmented_mm`'
    return build('mlx.segmented_mm', Array, (a, b, segments, ))[0]


def setitem(a: Array, indices: Sequence[Array], updates: Array) -> Array:
    'Assigns into the leading axes, `result[i, j] = updates`'
    return build('mlx.setitem', Array, (a, indices, updates, ))[0]


def sigmoid(a: Array) -> Array:
    'Calls `mx.sigmoid`'
    return build('mlx.sigmoid', Array, (a, ))[0]


def sign(a: Array) -> Array:
    'Calls `mx.sign`'
    return build('mlx.sign', Array, (a, ))[0]


def nn_silu(x: Array) -> Array:
    'Calls `nn.silu`'
    return build('mlx.nn.silu', Array, (x, ))[0]


def sin(a: Array) -> Array:
    'Calls `mx.sin`'
    return build('mlx.sin', Array, (a, ))[0]


def sinh(a: Array) -> Array:
    'Calls `mx.sinh`'
    return build('mlx.sinh', Array, (a, ))[0]


def size(value: int, dtype: np.dtype) -> Array:
    'A symbolic size, as a scalar'
    return build('mlx.size', Array, (value, dtype, ))[0]


def slice(a: Array, start_indices: Array, axes: Sequence[int], slice_size: Sequence[int]) -> Array:
    'Calls `mx.slice`'
    return build('mlx.slice', Array, (a, start_indices, axes, slice_size, ))[0]


def slice_update(a: Array, update: Array, start_indices: Array, axes: Sequence[int]) -> Array:
    'Calls `mx.slice_update`'
    return build('mlx.slice_update', Array, (a, update, start_indices, axes, ))[0]


def softmax(a: Array, axis: int, precise: bool = False) -> Array:
    'Calls `mx.softmax`'
    return build('mlx.softmax', Array, (a, axis, precise, ))[0]


def sort(a: Array, axis: int) -> Array:
    'Calls `mx.sort`'
    return build('mlx.sort', Array, (a, axis, ))[0]


def sqrt(a: Array) -> Array:
    'Calls `mx.sqrt`'
    return build('mlx.sqrt', Array, (a, ))[0]


def square(a: Array) -> Array:
    'Calls `mx.square`'
    return build('mlx.square', Array, (a, ))[0]


def subtract(a: Array, b: Array) -> Array:
    'Calls `mx.subtract`'
    return build('mlx.subtract', Array, (a, b, ))[0]


def sum(a: Array, axis: Sequence[int], keepdims: bool = False) -> Array:
    'Calls `mx.sum`'
    return build('mlx.sum', Array, (a, axis, keepdims, ))[0]


def linalg_svd(a: Array, compute_uv: bool = True) -> list[Array]:
    'Calls `mx.linalg.svd`'
    return build('mlx.linalg.svd', Array, (a, compute_uv, ))


def take_along_axis(a: Array, indices: Array, axis: int) -> Array:
    'Calls `mx.take_along_axis`'
    return build('mlx.take_along_axis', Array, (a, indices, axis, ))[0]


def take(a: Array, indices: Array, axis: int) -> Array:
    'Calls `mx.take`'
    return build('mlx.take', Array, (a, indices, axis, ))[0]


def take_over(a: Array) -> Array:
    "Gives an argument's only handle, if the caller has donated it"
    return build('mlx.take_over', Array, (a, ))[0]


def tan(a: Array) -> Array:
    'Calls `mx.tan`'
    return build('mlx.tan', Array, (a, ))[0]


def tanh(a: Array) -> Array:
    'Calls `mx.tanh`'
    return build('mlx.tanh', Array, (a, ))[0]


def transpose(a: Array, axes: Sequence[int]) -> Array:
    'Calls `mx.transpose`'
    return build('mlx.transpose', Array, (a, axes, ))[0]


def linalg_tri_inv(a: Array) -> Array:
    'Calls `mx.linalg.tri_inv`'
    return build('mlx.linalg.tri_inv', Array, (a, ))[0]


def distributed_unanimous(x: Array) -> Array:
    'Waits for a scalar, and raises unless it is the same in every process'
    return build('mlx.distributed.unanimous', Array, (x, ))[0]


def view(a: Array, dtype: np.dtype) -> Array:
    'Calls `mx.view`'
    return build('mlx.view', Array, (a, dtype, ))[0]


def wait(inputs: Sequence[Array]) -> list[Array]:
    'Computes its inputs and waits, so that the buffers that they read are free'
    return build('mlx.wait', Array, (inputs, ))


def where(condition: Array, x: Array, y: Array) -> Array:
    'Calls `mx.where`'
    return build('mlx.where', Array, (condition, x, y, ))[0]
