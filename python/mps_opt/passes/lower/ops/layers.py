"""Lowerings of the fused norms, activations and matrix products."""

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....targets.fast_kernels import quantized_group_size
from ..driver import lowers
from ..precision import beyond_float16, widened_on_cpu

lowers("mps.silu", broadcasts=True)(beyond_float16(mlx.nn_silu))
lowers("mps.sigmoid", broadcasts=True)(beyond_float16(mlx.sigmoid))
lowers("mps.logaddexp", broadcasts=True)(mlx.logaddexp)


@lowers("mps.rms_norm")
def rms_norm(x: Array, scale: Array | None, *, eps: float) -> Array:
    return mlx.fast_rms_norm(widened_on_cpu(x), _optional(scale), eps=eps).astype(x.dtype)


@lowers("mps.layer_norm")
def layer_norm(x: Array, scale: Array | None, bias: Array | None, *, eps: float) -> Array:
    vectors = _optional(scale), _optional(bias)
    return mlx.fast_layer_norm(widened_on_cpu(x), *vectors, eps=eps).astype(x.dtype)


@lowers("mps.rms_norm_gradient")
def rms_norm_gradient(x: Array, cotangent: Array, *, eps: float) -> Array:
    return mlx.vjp_rms_norm(widened_on_cpu(x), widened_on_cpu(cotangent), eps).astype(x.dtype)


@lowers("mps.layer_norm_gradient")
def layer_norm_gradient(x: Array, cotangent: Array, *, eps: float) -> Array:
    return mlx.vjp_layer_norm(widened_on_cpu(x), widened_on_cpu(cotangent), eps).astype(x.dtype)


def _optional(vector: Array | None) -> Array | None:
    return None if vector is None else widened_on_cpu(vector)


@lowers("mps.gelu", broadcasts=True)
def gelu(x: Array, *, approximate: bool) -> Array:
    if approximate:
        return mlx.nn_gelu_approx(x)
    return beyond_float16(mlx.nn_gelu)(x)  # It doubles x before it halves it.


@lowers("mps.relu", broadcasts=True)
def relu(x: Array) -> Array:
    return mlx.maximum(x, x.like(0))


@lowers("mps.softplus", broadcasts=True)
def softplus(x: Array) -> Array:
    return mlx.logaddexp(x, x.like(0))


@lowers("mps.addmm")
def addmm(c: Array, a: Array, b: Array, *, alpha: float, beta: float) -> Array:
    if beta == 0:
        c, beta = c * 0, 1  # MLX would ignore a NaN in c.
    while c.ndim > 1 and c.shape[0] == 1:
        c = c.reshape(c.shape[1:])
    return mlx.addmm(c, a, b, alpha, beta)


@lowers("mps.quantized_matmul")
def quantized_matmul(
    x: Array, codes: Array, scales: Array, biases: Array | None, *, bits: int
) -> Array:
    (columns, inner), groups = codes.shape, scales.shape[1]
    size = quantized_group_size(inner // groups)
    if size is None:
        grouped = codes.reshape([columns, groups, inner // groups]).astype(scales.dtype)
        weights = grouped * scales.reshape([columns, groups, 1])
        weights = weights if biases is None else weights + biases.reshape([columns, groups, 1])
        return x @ weights.astype(x.dtype).reshape(codes.shape).transpose([1, 0])
    if codes.dtype == dtypes.I8:
        # MLX's codes are unsigned.
        middle = 1 << (bits - 1)
        codes = codes.view(dtypes.U8) + middle
        biases = scales * -middle if biases is None else biases - scales * middle
    if bits == 4:
        codes = codes[:, 0::2] | (codes[:, 1::2] << 4)
    wide = widened_on_cpu(x)

    def per_kernel_group(values: Array) -> Array:
        repeated = values.astype(wide.dtype).reshape([columns, groups, 1])
        return repeated.broadcast_to([columns, groups, inner // groups // size]).reshape(
            [columns, inner // size]
        )

    product = mlx.quantized_matmul(
        wide.reshape(x.shape if x.ndim > 1 else [1, inner]),
        codes.view(dtypes.U32),
        per_kernel_group(scales),
        per_kernel_group(mlx.full(scales.type, 0) if biases is None else biases),
        group_size=size,
        bits=bits,
    )
    return product.astype(x.dtype).reshape([*x.shape[:-1], columns])
