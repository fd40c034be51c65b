"""Work on the arrays that a function closes over is done once."""

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from support.case import integers, normal
from support.sources import call_main, imported_export

X, IMAGES = normal(3, 128), normal(1, 6, 6, 16)
W, OTHER, KERNEL = map(jnp.asarray, [normal(128, 64), normal(128, 64, seed=1), normal(3, 3, 16, 8)])
CODES, SCALE = jnp.asarray(integers(-128, 128, 128, 64, dtype=np.int8)), abs(W[0]) / 64


def quantized(x):
    return x @ (CODES.astype(x.dtype) * SCALE)


def convolved(x):
    return lax.conv_general_dilated(x, KERNEL, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))


def looped(x):
    return lax.while_loop(lambda y: y.max() < 50, lambda y: abs(y @ jnp.tanh(W) @ W.T), x)


def parts(fn, x, **options):
    """The source of what runs once, and of the rest."""
    once, _, rest = mps_opt.jit(fn, **options).lower(x).source.partition("def main")
    return once, rest


@pytest.mark.parametrize(
    ("fn", "x", "call"),
    [
        (quantized, X, ".view("),
        (convolved, IMAGES, "mx.contiguous("),
        (lambda x: (x @ jnp.exp(W), x @ W, jnp.exp(W)), X, "mx.exp("),
        (lambda x: x @ (W * -0.0 - OTHER), X, " - "),
        (looped, X, "mx.tanh("),
    ],
)
def test_weights_are_prepared_once(fn, x, call):
    once, rest = parts(fn, x)
    assert "def prepare" in once and call in once and call not in rest
    jitted = mps_opt.jit(fn)
    for _ in range(3):
        for got, want in zip(*map(jax.tree.leaves, (jitted(x), jax.jit(fn)(x))), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-5 * abs(want).max())


def test_views_are_left_alone():
    assert "def prepare" not in parts(lambda x: x @ W @ W.T, X)[0]


def test_a_much_larger_result_is_not_kept():
    vector = W.ravel()[:1024]
    assert "def prepare" not in parts(lambda x: x.sum() + jnp.outer(vector, vector), X)[0]


def test_shapes_share_what_is_prepared():
    jitted = mps_opt.jit(lambda x: x @ jnp.exp(W))
    jitted(X)
    mx.synchronize()
    before = mx.get_active_memory()
    jitted(X[:2])
    mx.synchronize()
    assert mx.get_active_memory() - before < W.nbytes / 2


def test_different_work_is_not_shared():
    programs = [
        lambda x: x @ (W - OTHER),
        lambda x: x @ (OTHER - W),
        lambda x: x @ (W * 2),
        lambda x: x @ (W * 3),
        lambda x: x @ (OTHER * 3),
    ]
    alive = list(map(mps_opt.jit, programs))
    for jitted, fn in zip(alive, programs, strict=True):
        np.testing.assert_allclose(jitted(X), fn(X), atol=1e-3)


def test_a_result_cannot_change_what_is_prepared():
    jitted = mps_opt.jit(lambda x: jnp.exp(W))
    jitted(mx.array(X))[0] = 0
    np.testing.assert_allclose(jitted(mx.array(X)), np.exp(W), rtol=1e-4)


def test_an_export_prepares_its_weights_too(tmp_path):
    source = (mps_opt.export(quantized, X, path=tmp_path) / "model.py").read_text()
    once, _, rest = source.partition("def run_quantized")
    assert ".view(" in once and ".view(" not in rest
    (got,) = call_main(imported_export(tmp_path), X)
    np.testing.assert_allclose(got, quantized(X), atol=1e-3)


def test_weights_are_prepared_beside_a_token():
    def noisy(x):
        jax.debug.callback(lambda: None, ordered=True)
        return x @ jnp.exp(W)

    assert "mx.exp(" in parts(noisy, X)[0]
    np.testing.assert_allclose(mps_opt.jit(noisy)(X), X @ jnp.exp(W), atol=1e-3)


def test_a_stored_stage_takes_its_weights_as_arguments():
    text = mps_opt.jit(lambda x: x @ jnp.exp(W)).lower(X).fused
    assert "mps.fixed" in text
    np.testing.assert_allclose(mps_opt.compile(text)(OTHER, X)[0], X @ jnp.exp(OTHER), atol=1e-3)
