"""`mps_opt.quantize`: packed weights act as their arrays, and stay packed."""

import gc
import runpy
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from support.case import integers, normal
from support.engines import count

X, TOKENS, CHOSEN = normal(3, 64), integers(0, 96, 2, 5), integers(0, 4, 3, 2)
MATRIX, STACK = normal(96, 64) / 8, normal(4, 64, 64) / 8
PACKINGS = [{"bits": bits, "group_size": 32} for bits in (2, 3, 4, 5, 6, 8)]
PACKINGS += [{"mode": mode} for mode in ("mxfp4", "mxfp8", "nvfp4")]


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "never")


def as_mlx_reads_it(array, **packing):
    parts = mx.quantize(mx.array(array), **packing)
    return np.array(mx.dequantize(*parts, **packing, dtype=mx.float32))


def assert_close(got, want, tolerance=1e-5):
    got, want = (np.asarray(x, np.float32) for x in (mps_opt.to_jax(got), want))
    np.testing.assert_allclose(got, want, atol=tolerance * abs(want).max())


def tied(table, tokens):
    return jnp.tanh(table[tokens]) @ table.T


@pytest.mark.parametrize("packing", PACKINGS, ids=str)
def test_every_mode_is_read_as_mlx_wrote_it(packing):
    packed, dense = mps_opt.quantize(MATRIX, **packing), as_mlx_reads_it(MATRIX, **packing)
    assert_close(np.asarray(packed), dense)
    jitted = mps_opt.jit(tied, target="metal")
    assert_close(jitted(packed, TOKENS), tied(dense, TOKENS))
    lowered = jitted.lower(packed, TOKENS)
    assert count(lowered.mlx, "mlx.quantized_matmul") == 1
    assert "96x64xf32" not in lowered.mlx


def scanned(stack, x):
    return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, stack)[0]


PRODUCTS = {
    "transposed": (lambda w, x: x @ w.T + 1.5 * x[:, :1], MATRIX),
    "as_stored": (lambda w, x: jnp.tile(x, 2)[:, :96] @ w, MATRIX),
    "on_the_left": (lambda w, x: w @ x.T, MATRIX),
    "one_vector": (lambda w, x: w @ x[0] + x[1] @ w.T, MATRIX),
    "heads": (lambda w, x: jnp.einsum("tk,hdk->thd", x, w), STACK),
    "batched": (lambda w, x: jnp.einsum("etk,ekn->etn", jnp.stack([x, -x, x, 2 * x]), w), STACK),
    "sliced": (lambda w, x: x @ w[1] @ w[3].T, STACK),
    "picked": (lambda w, x: x @ w[x.argmax() % 4], STACK),
    "scanned": (scanned, STACK),
    "routed": (lambda w, x: jnp.einsum("tk,tekn->ten", x, w[(x[:, :2] > 0) * 3]), STACK),
    "gradient": (lambda w, x: jax.grad(lambda x: jnp.tanh(x @ w.T).sum())(x), MATRIX),
}


@pytest.mark.parametrize("closed_over", [False, True])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_unpack_nothing(name, closed_over):
    fn, weights = PRODUCTS[name]
    packed = mps_opt.quantize(weights)
    arguments = (X,) if closed_over else (packed, X)
    jitted = mps_opt.jit((lambda x: fn(packed, x)) if closed_over else fn, target="metal")
    assert_close(jitted(*arguments), jax.jit(fn)(as_mlx_reads_it(weights), X))
    assert "dequantize" not in jitted.lower(*arguments).source


def test_experts_are_sorted_when_the_tokens_turn_out_many(tmp_path):
    stack = jnp.asarray(STACK)

    def experts(x, chosen, stack=stack):
        hidden = jax.nn.gelu(jnp.einsum("tk,tenk->ten", x, stack[chosen]))
        return jnp.einsum("ten,tekn->tek", hidden, stack[chosen])

    (tokens,) = jax.export.symbolic_shape("tokens")
    shapes = jax.ShapeDtypeStruct((tokens, 64), "f"), jax.ShapeDtypeStruct((tokens, 2), "i")
    mps_opt.export(experts, *shapes, path=tmp_path, target="metal", quantize={})
    port = runpy.run_path(str(tmp_path / "model.py"))
    for tokens, is_sorted in (1, False), (31, False), (32, True):
        x, chosen = normal(tokens, 64), integers(0, 4, tokens, 2)
        with mock.patch.object(mx, "gather_qmm", wraps=mx.gather_qmm) as product:
            mx.disable_compile()
            try:
                got = port["experts"](mx.array(x), mx.array(chosen))
            finally:
                mx.enable_compile()
        assert [c.kwargs.get("sorted_indices", False) for c in product.mock_calls] == [
            is_sorted
        ] * 2
        assert_close(got, jax.jit(experts)(x, chosen, as_mlx_reads_it(STACK)))


@pytest.mark.parametrize("target", ["cpu", "metal"])
@pytest.mark.parametrize(("stored", "used"), [(jnp.bfloat16,) * 2, (np.float32, jnp.bfloat16)])
def test_sixteen_bits(stored, used, target):
    packed, x = mps_opt.quantize(MATRIX.astype(stored)), X.astype(used)
    got = mps_opt.to_jax(mps_opt.jit(lambda w, x: x @ w.astype(used).T, target=target)(packed, x))
    assert got.dtype == used
    assert_close(got, x @ np.asarray(packed).astype(used).T, 0.04)


def test_any_other_use_gets_the_whole_array():
    def uses(w):
        return jnp.concatenate(
            [jnp.exp(w).sum(0), w[5:2:-1, 3:].ravel(), X[0, :32] @ w.reshape(-1, 32).T]
        )

    assert_close(mps_opt.jit(uses)(mps_opt.quantize(MATRIX)), uses(as_mlx_reads_it(MATRIX)))


@pytest.mark.parametrize("closed_over", [False, True])
def test_flax_takes_packed_parameters(closed_over):
    model = nn.Sequential([nn.Embed(96, 64), nn.Dense(40), nn.LayerNorm(), nn.Dense(7)])
    packed = mps_opt.quantize(model.init(jax.random.key(0), TOKENS))
    dense = jax.tree.map(np.asarray, packed, is_leaf=lambda node: hasattr(node, "shape"))
    arguments = (TOKENS,) if closed_over else (packed, TOKENS)
    jitted = mps_opt.jit((lambda t: model.apply(packed, t)) if closed_over else model.apply)
    assert_close(jitted(*arguments), model.apply(dense, TOKENS))
    lowered = jitted.lower(*arguments)
    assert "quantized_matmul" in lowered.source and "transpose=False" not in lowered.source
    assert "tensor<40x7xf32> stays dense" in lowered.explanation


def test_a_closure_makes_no_second_copy():
    mps_opt.jit(jnp.negative, donate_argnums=0)(mx.ones(2))  # It changes how views are made.
    packed = mps_opt.quantize(normal(512, 512, dtype=jnp.bfloat16))
    jitted = mps_opt.jit(lambda x: x @ packed.T, target="metal")
    gc.collect()
    before = mx.get_active_memory()
    for rows in 1, 2:
        jitted(normal(rows, 512, dtype=jnp.bfloat16))
    assert mx.get_active_memory() - before < packed.nbytes / 10


def test_what_is_no_matrix_is_left_alone():
    params = {"w": MATRIX, "bias": STACK[0], "norm": STACK[1], "ids": integers(0, 9, 2, 64), "n": 3}
    packed = mps_opt.quantize(params)
    assert [name for name in params if packed[name] is not params[name]] == ["w"]
    assert (packed["w"].shape, packed["w"].nbytes) == (MATRIX.shape, MATRIX.size * 5 // 8)
    assert mps_opt.quantize(packed)["w"] is packed["w"]
    assert mps_opt.quantize(params, only=lambda name, _: name == "bias")["w"] is MATRIX
    with pytest.warns(UserWarning, match="stays dense"):
        mps_opt.quantize(normal(8, 48))


@pytest.mark.parametrize(
    "options", [{"bits": 7}, {"group_size": 48}, {"mode": "int4"}, {"mode": "mxfp4", "bits": 8}]
)
def test_a_packing_that_mlx_lacks_is_refused(options):
    with pytest.raises(mps_opt.ArgumentError, match="MLX cannot pack"):
        mps_opt.quantize(MATRIX, **options)
