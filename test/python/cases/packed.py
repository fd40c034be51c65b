"""Programs that dequantise their weights for themselves."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from support.case import Case, in_each_float, integers, normal

X, CHOSEN = normal(3, 64), np.int32([[0, 3], [2, 1], [3, 3]])
WORDS, BYTES = integers(0, 2**32, 8, 8, dtype=np.uint32), integers(0, 256, 8, 32, dtype=np.uint8)
SCALES, BIASES = normal(8, 2) / 8, normal(8, 2, seed=1)
EXPERTS, EXPERT_SCALES = integers(-8, 8, 4, 8, 2, 32, dtype=jnp.int4), normal(4, 8, 2, 1)
FP4, FP8 = (normal(8, 64, dtype=dtype) for dtype in (jnp.float4_e2m1fn, jnp.float8_e4m3fn))
POWERS = (2.0 ** integers(-3, 3, 8, 2)).astype(jnp.float8_e8m0fnu)

PACKED = {"mps.dequantize": 1}
PRODUCT = {"fused": PACKED, "calls": {"mlx.quantized_matmul": 1, "mlx.dequantize": 0}}
AS_THEY_ARE = {"fused": PACKED, "calls": PRODUCT["calls"] | {"mlx.right_shift": 0}}
ROUTED = {"fused": PACKED, "calls": {"mlx.gather_qmm": 1, "mlx.dequantize": 0}}
DENSE = {"fused": {"mps.dequantize": 0}}


def affine(codes, scales, biases):
    grouped = codes.astype(scales.dtype).reshape(*scales.shape, -1)
    return (grouped * scales[..., None] + biases[..., None]).reshape(len(scales), -1)


def from_words(shifts, mask=15):
    def dense(x, words, scales, biases):
        return x @ affine((words[..., None] >> np.uint32(shifts)) & mask, scales, biases).T

    return dense


def from_bytes(order):
    def dense(x, data, scales, biases):
        return x @ affine(jnp.stack([data & 15, data >> 4][::order], -1), scales, biases).T

    return dense


def microscaled(x, codes, scales):
    grouped = codes.astype(x.dtype).reshape(*scales.shape, -1) * scales.astype(x.dtype)[..., None]
    return x @ grouped.reshape(codes.shape).T


def with_a_scale_for_all(x, codes, scales, overall):
    grouped = (
        codes.astype(x.dtype).reshape(8, 4, 16) * (scales.astype(x.dtype) * overall)[..., None]
    )
    return x @ grouped.reshape(codes.shape).T


def experts(codes, scales):
    return (codes.astype(scales.dtype) * scales).reshape(4, 8, 64)


def routed(x, codes, scales, chosen):
    return jnp.einsum("tk,tenk->ten", x, experts(codes, scales)[chosen])


def ragged(x, codes, scales, sizes):
    return lax.ragged_dot(x, experts(codes, scales).mT, sizes)


def as_keras_does(x, data, scales, zeros):
    halves = [((half & 15) ^ 8) - 8 for half in (data, data >> 4)]
    codes = jnp.stack(halves, -1).reshape(64, 8).astype(x.dtype)
    scales, zeros = (jnp.take(table, jnp.arange(64) // 32, 0) for table in (scales, zeros))
    return x @ ((codes - zeros.astype(x.dtype)) * scales)


NIBBLES, AFFINE = np.arange(0, 32, 4), (SCALES, BIASES)

CASES = [
    *in_each_float("words", from_words(NIBBLES), X, WORDS, *AFFINE, **AS_THEY_ARE),
    Case("two_bits", from_words(np.arange(0, 32, 2), 3), (X, WORDS[:, :4], *AFFINE), **AS_THEY_ARE),
    Case("high_bits_first", from_words(NIBBLES[::-1]), (X, WORDS, *AFFINE), **PRODUCT),
    Case("overlapping_fields", from_words(NIBBLES, 255), (X, WORDS, *AFFINE), **PRODUCT),
    Case("wide_fields", from_words(NIBBLES, 511), (X, WORDS, *AFFINE), **DENSE),
    Case("stacked_nibbles", from_bytes(1), (X, BYTES, *AFFINE), **AS_THEY_ARE),
    Case("high_nibble_first", from_bytes(-1), (X, BYTES, *AFFINE), calls=PRODUCT["calls"]),
    Case("mxfp4", microscaled, (X, FP4, POWERS), **PRODUCT),
    Case("mxfp8", microscaled, (X.astype(jnp.bfloat16), FP8, POWERS), **PRODUCT),
    Case("nvfp4", with_a_scale_for_all, (X, FP4, FP8[:, :4], np.float32(0.3)), **PRODUCT),
    Case("groups_of_no_mode", microscaled, (X, FP4, np.tile(POWERS, 2)), **DENSE),
    *in_each_float("routed", routed, X, EXPERTS, EXPERT_SCALES, CHOSEN, **ROUTED),
    Case("ragged", ragged, (X, EXPERTS, EXPERT_SCALES, np.int32([1, 0, 2, 0])), **ROUTED),
    *in_each_float(
        "lookup",
        lambda codes, scales, rows: (codes.astype(scales.dtype) * scales)[rows],
        integers(-128, 128, 4, 64, dtype=np.int8),
        normal(4, 1),
        CHOSEN,
        fused=PACKED,
        calls={"mlx.take": 3},
    ),
    Case(
        "keras",
        as_keras_does,
        (
            X,
            integers(-128, 128, 64, 4, dtype=np.int8),
            SCALES.T,
            integers(-8, 8, 2, 8, dtype=np.int8),
        ),
        calls=PRODUCT["calls"],
    ),
]
