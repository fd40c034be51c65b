"""Attention, convolutions and dots stay on the GPUs' kernels, judged by their calls."""

import itertools
from unittest import mock

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from support.case import normal
from support.engines import after, count


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "never")


def calls_of(owner, name, function, *arrays, target="metal", tolerance=1e-4):
    """The calls of one MLX function, in a run that must agree with XLA."""
    with mock.patch.object(owner, name, wraps=getattr(owner, name)) as spy:
        [got] = mps_opt.compile(jax.jit(function).lower(*arrays), target=target)(*arrays)
    want = np.float32(jax.jit(function)(*arrays))
    np.testing.assert_allclose(np.array(got.astype(mx.float32)), want, tolerance, tolerance)
    return spy.call_args_list


@pytest.mark.parametrize(
    ("padding", "stride", "dilation", "groups"),
    [
        *itertools.product([(0, 3), (1, 2)], [1, 2], [1, 2], [1, 4]),
        *[((0, 1), 3, 1, 1), ((-1, 2), 1, 1, 1), ((2, 9), 4, 3, 1)],
    ],
)
def test_metal_gets_no_more_padding_at_the_high_end(padding, stride, dilation, groups):
    def function(x, w):
        layout = "NWC", "WIO", "NWC"
        return lax.conv_general_dilated(
            x, w, (stride,), [padding], (dilation,), None, layout, groups
        )

    [call] = calls_of(mx, "conv_general", function, normal(2, 7, 4), normal(3, 4 // groups, 4))
    [low], [high] = call.kwargs["padding"]
    assert high <= low


@pytest.mark.parametrize("optimize", [True, False])
def test_stored_metal_code_is_mended(optimize):
    x, y = "tensor<1x5x2xf32>", "tensor<2x3x1xf32>"
    module = f"""module attributes {{mlx.target = "metal"}} {{
      func.func @main(%x: {x}, %w: {y}) -> {x} {{
        %0 = "mlx.conv_general"(%x, %w) {{groups = 2, input_dilation = array<i64: 1>,
          kernel_dilation = array<i64: 1>, padding = [array<i64: 0>, array<i64: 2>],
          stride = array<i64: 1>}} : ({x}, {y}) -> {x}
        return %0 : {x}
      }}
    }}"""
    executable = mps_opt.compile(module, optimize=optimize)
    assert "padding=((0,), (0,))" in executable.source.replace("[", "(").replace("]", ")")
    [result] = executable(np.ones((1, 5, 2), "f"), np.ones((2, 3, 1), "f"))
    assert result[0, :, 0].tolist() == [3, 3, 3, 2, 1]


@pytest.mark.parametrize(("target", "groups"), [("cuda", 1), ("cuda", 2), ("metal", 1)])
def test_strided_input_gradients_flip_for_cudnn(target, groups):
    def gradient(x, w):
        def forward(x):
            layout = "NHWC", "HWIO", "NHWC"
            return lax.conv_general_dilated(x, w, (2, 2), "SAME", None, None, layout, groups)

        return jax.vjp(forward, x)[1](x[:, ::2, ::2])[0]

    arrays = normal(2, 6, 7, 4), normal(3, 2, 4 // groups, 4)
    [call] = calls_of(mx, "conv_general", gradient, *arrays, target=target)
    assert call.kwargs.get("flip", False) == (target == "cuda")
    assert call.kwargs["input_dilation"] == (2, 2)


def attention(q, k, v, mask):
    k, v = (jnp.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=jnp.float32) / 16
    weights = jax.nn.softmax(jnp.where(mask, scores, -1e30))
    return jnp.einsum("bhqk,bkhd->bqhd", weights.astype(v.dtype), v)


def attention_calls(batch, queries, keys, heads, size, dtype=np.float32, **options):
    q = normal(batch, queries, 2 * heads, size, dtype=dtype)
    k, v = (normal(batch, keys, heads, size, dtype=dtype, seed=seed) for seed in (1, 2))
    arrays = q, k, v, normal(batch, 1, queries, keys) > 0
    return calls_of(mx.fast, "scaled_dot_product_attention", attention, *arrays, **options)


@pytest.mark.parametrize(
    ("batch", "keys", "heads", "each"),
    [(2, 128, 3, (1, 3)), (5, 128, 2, (5, 1)), (2, 4, 3, (2, 3))],
)
def test_decoding_reads_a_large_cache_in_place(batch, keys, heads, each):
    calls = attention_calls(batch, 1, keys, heads, 64)
    assert {call.args[1].shape[:2] for call in calls} == {each}


@pytest.mark.parametrize(
    ("target", "queries", "size", "is_forced"),
    [("cuda", 12, 32, False), ("cuda", 1, 64, False), ("metal", 12, 256, True)],
)
def test_attention_stays_in_16_bits(target, queries, size, is_forced):
    [call] = attention_calls(1, queries, 12, 1, size, jnp.bfloat16, target=target, tolerance=4e-2)
    assert call.args[1].dtype == mx.bfloat16 and call.args[0].shape[2] > 1
    assert ("force_fused" in call.kwargs) == is_forced


def wide_dot(x, w):
    return jnp.einsum("bk,nk->bn", x, w, preferred_element_type=jnp.float32)


def test_a_large_weight_is_never_whole_in_float32():
    x, w = normal(2, 2049, dtype=jnp.bfloat16) / 32, normal(2048, 2049, dtype=jnp.bfloat16)
    casts = calls_of(mx, "depends", wide_dot, x.astype(w.dtype), w)
    assert [call.args[0].shape[0] for call in casts] == [512, 512, 513]


def test_a_result_that_is_rounded_back_needs_no_cast_of_the_weight():
    x, w = normal(2, 8, dtype=jnp.bfloat16), normal(6, 8, dtype=jnp.bfloat16)
    text = jax.jit(lambda x, w: wide_dot(x, w).T.astype(x.dtype)).lower(x, w).as_text()
    module = after(text, "lower-to-mlx=metal")
    assert count(module, "mlx.matmul") == 1 and "8xf32" not in module and "8x6xf32" not in module
