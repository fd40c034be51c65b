"""An export for the CPU widens its narrow matrices and its attention piece by piece."""

import ctypes
import runpy
from types import SimpleNamespace
from unittest import mock

import flax.linen as linen
import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from mlx import nn
from mlx.utils import tree_flatten, tree_unflatten

import mps_opt
from support.case import normal
from support.sources import assert_clean_under_ruff

# Several tiles by BLAS and two without it, of which the last is short.
INPUTS, OUTPUTS = 512, 2100
(ROWS,) = jax.export.symbolic_shape("rows")
PACKINGS = [{"bits": 4}, {"bits": 3, "group_size": 32}, {"mode": "mxfp4"}, {"mode": "nvfp4"}]


@pytest.fixture
def exported(tmp_path):
    def export(fn, *examples, **options):
        mps_opt.export(fn, *examples, path=tmp_path, target="cpu", **options)
        file = tmp_path / "model.py"
        return SimpleNamespace(**runpy.run_path(str(file)), source=file.read_text())

    mx.disable_compile()
    yield export
    mx.enable_compile()


@pytest.fixture(params=[True, False], ids=["openblas", "reference"])
def has_blas(request):
    library = SimpleNamespace(**{"openblas_get_config": None} if request.param else {})
    real = ctypes.CDLL
    with mock.patch.object(ctypes, "CDLL", lambda n, *a, **k: real(n, *a, **k) if n else library):
        yield request.param


def dense(exported, dtype=jnp.bfloat16, bias=True, **options):
    params = {"kernel": normal(INPUTS, OUTPUTS) / 16} | ({"bias": normal(OUTPUTS)} if bias else {})
    params = {"head": jax.tree.map(lambda x: jnp.asarray(x, dtype), params)}

    def apply(x):
        return linen.Dense(OUTPUTS, bias).apply({"params": params["head"]}, x)

    port = exported(apply, jax.ShapeDtypeStruct((ROWS, INPUTS), dtype), **options)
    assert "_dot(model." in port.source
    return port


def exact(x):
    return np.array(x.astype(mx.float32), np.float64)


def matrix_of(layer):
    if "scales" not in layer:
        return exact(layer.weight)
    parts = [layer[key] for key in ("scales", "biases") if key in layer]
    parts = [part.astype(mx.float32) for part in parts] if layer.mode == "affine" else parts
    how = {"group_size": layer.group_size, "bits": layer.bits, "mode": layer.mode}
    return exact(mx.dequantize(layer.weight, *parts, **how))


def only_layer(model):
    ((name, layer),) = tree_flatten(model.leaf_modules(), is_leaf=nn.Module.is_module)
    return name, layer


def assert_rounded_once(got, want, dtype):
    assert got.dtype == dtype
    np.testing.assert_allclose(exact(got), want, rtol=mx.finfo(dtype).eps / 1.9, atol=2e-5)


def assert_multiplies(model, dtype=mx.bfloat16, counts=(1, 3, 4, 7, 8, 19)):
    _, layer = only_layer(model)
    for count in counts:
        x = mx.array(normal(count, INPUTS), dtype)
        want = exact(x) @ matrix_of(layer).T + (exact(layer.bias) if "bias" in layer else 0)
        assert_rounded_once(model(x), want, dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_16_bit_layer_is_rounded_once(exported, has_blas, dtype):
    port = dense(exported, jnp.dtype(dtype), bias=False)
    assert_multiplies(port.Model(), getattr(mx, dtype))


@pytest.mark.parametrize("has_blas", [True], indirect=True)
def test_a_bias_is_added_before_the_rounding(exported, has_blas):
    assert_multiplies(dense(exported).Model(), counts=[4, 19])


@pytest.mark.parametrize("packing", PACKINGS, ids=str)
def test_a_packed_layer_is_rounded_once(exported, has_blas, packing):
    model = dense(exported, quantize=packing).Model()
    assert_multiplies(model)
    for count in 7, 8:
        with mock.patch.object(mx, "dequantize", wraps=mx.dequantize) as unpack:
            model(mx.zeros((count, INPUTS), mx.bfloat16))
        assert unpack.called == (has_blas and count == 8)
        assert all(len(call.args[0]) <= OUTPUTS // 8 for call in unpack.call_args_list)


def test_a_float32_program_keeps_its_precision(exported, has_blas):
    model = dense(exported, jnp.float32, quantize={}).Model()
    assert_multiplies(model, mx.float32, [1, 9])


def test_a_16_bit_export_is_quantized_and_compiled(exported):
    port = dense(exported)
    assert_clean_under_ruff(port.source)
    mx.enable_compile()
    nn.quantize(model := port.Model())
    assert_multiplies(model, counts=[1, 9])
    got = mx.grad(lambda x: model(x).astype(mx.float32).sum())(mx.ones((9, INPUTS), mx.bfloat16))
    assert_rounded_once(got[0], matrix_of(only_layer(model)[1]).sum(0), mx.bfloat16)


@pytest.mark.parametrize("packing", [None, *PACKINGS], ids=str)
def test_derivatives_pass_through_the_tiles(exported, has_blas, packing):
    model = dense(exported, quantize=packing).Model()
    name, layer = only_layer(model)
    x, weights = (mx.array(normal(9, n), mx.bfloat16) for n in (INPUTS, OUTPUTS))

    def loss(x):
        return (model(x) * weights).astype(mx.float32).sum()

    def assert_close(got, want):
        np.testing.assert_allclose(exact(got), want, atol=0.01 * abs(want).max())

    assert_close(mx.grad(loss)(x), exact(weights) @ matrix_of(layer))
    assert_close(mx.jvp(model, [x], [x])[1][0], exact(x) @ matrix_of(layer).T)
    of_matrix = exact(weights).T @ exact(x)
    layer.unfreeze(keys=["bias", "biases"])
    found = dict(tree_flatten(nn.value_and_grad(model, loss)(x)[1]))
    assert_close(found[f"{name}.bias"], exact(weights).sum(0))
    if "biases" in layer:
        by_group = of_matrix.reshape(OUTPUTS, -1, layer.group_size).sum(-1)
        assert_close(found[f"{name}.biases"], by_group)
    if packing is None:
        assert_close(found[f"{name}.kernel"], of_matrix.T)
        assert_close(mx.vmap(model)(mx.stack([x, x]))[1], exact(model(x)))


def test_a_replaced_layer_sums_in_float32(exported):
    class Doubled(nn.Module):
        def __init__(self, base):
            super().__init__()
            self.base = base

        def __call__(self, x):
            return 2 * self.base(x)

    model = dense(exported, bias=False, quantize={}).Model()
    name, layer = only_layer(model)
    model.update_modules(tree_unflatten([(name, Doubled(layer))]))
    x = mx.array(normal(9, INPUTS), mx.bfloat16)
    assert_rounded_once(model(x), 2 * exact(x) @ matrix_of(layer).T, mx.bfloat16)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("is_causal", [True, False])
def test_causal_attention_of_any_length_goes_by_blocks(exported, dtype, is_causal):
    def attend(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=is_causal)

    shapes = [jax.ShapeDtypeStruct((2, ROWS, heads, 16), dtype) for heads in (4, 2, 2)]
    port = exported(attend, *shapes)
    assert ("def _attend(" in port.source) == is_causal
    assert_clean_under_ruff(port.source)
    for length in 1, 63, 64, 65, 150:
        drawn = (normal(2, length, heads, 16, seed=n) for n, heads in enumerate((4, 2, 2)))
        arrays = [mx.array(x, getattr(mx, dtype)) for x in drawn]
        want = attend(*(exact(x).astype(np.float32) for x in arrays))
        assert_rounded_once(port.attend(*arrays), want, getattr(mx, dtype))
    gradient = mx.grad(lambda k: port.attend(arrays[0], k, arrays[2]).square().sum())(arrays[1])
    q, k, v = (exact(x).astype(np.float32) for x in arrays)
    want = jax.grad(lambda k: jnp.square(attend(q, k, v)).sum())(k)
    np.testing.assert_allclose(exact(gradient), want, atol=0.02 * abs(want).max())
