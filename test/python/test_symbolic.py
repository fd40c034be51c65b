"""One program for symbolic sizes agrees with JAX at each size, and keeps its fusions."""

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from support.case import integers, normal
from support.sources import call_main, imported_export

SIZES = [(1, 1), (2, 2), (5, 9)]
KERNEL = normal(3, 3, 1, 2)


def matrix():
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape("a, b"), np.float32)


@pytest.fixture
def assert_general(tmp_path):
    def check(fn, examples, *calls):
        model = imported_export(mps_opt.export(fn, *examples, path=tmp_path, target="metal"))
        for arrays in calls:
            wanted = jax.tree.leaves(jax.jit(fn)(*arrays))
            for got, want in zip(call_main(model, *arrays), wanted, strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)

    mx.disable_compile()
    yield check
    mx.enable_compile()


def fusions(fn, *examples):
    return str(mps_opt.optimize(jax.export.export(jax.jit(fn))(*examples)))


def convolve(x, stride, padding):
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(
        x[None, ..., None], KERNEL, (stride, stride), padding, dimension_numbers=layout
    )


PROGRAMS = {
    "argmax": lambda x: (x.argmax(1), x.argmin(0), jnp.argsort(x)),
    "padding_by_remainder": lambda x: jnp.pad(x, ((0, -x.shape[0] % 4), (1, 0))),
    "strided_convolution": lambda x: convolve(x, 2, "SAME"),
    "strided_pool": lambda x: lax.reduce_window(x, 0.0, lax.add, (3, 3), (2, 2), "SAME"),
    "running": lambda x: (x.cumsum(0), x.cumprod(1), lax.cummax(x, 1, reverse=True)),
    "perhaps_empty_convolution": lambda x: convolve(x, 1, "VALID"),
    "perhaps_empty_padding": lambda x: lax.pad(x[1:], 1.0, ((1, 1, 2), (0, 0, 0))),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_export_takes_every_size(assert_general, name):
    assert_general(PROGRAMS[name], [matrix()], *([normal(*shape)] for shape in SIZES))


def test_a_factorization_finds_its_diagonal(assert_general):
    square = jax.ShapeDtypeStruct(jax.export.symbolic_shape("a, a"), np.float32)

    def factor(x):
        return jnp.linalg.cholesky(x @ x.T + jnp.eye(x.shape[0]))

    assert_general(factor, [square], [normal(1, 1)], [normal(4, 4)])


def layer_norm(x, ddof=0):
    variance = x.var(1, keepdims=True, ddof=ddof)
    return (x - x.mean(1, keepdims=True)) * lax.rsqrt(variance + 0.01)


def rms_norm(x, axis=1):
    return x * lax.rsqrt((x * x).sum(1, keepdims=True) / x.shape[axis] + 0.01)


@pytest.mark.parametrize(
    ("norm", "name", "near_miss"),
    [
        (layer_norm, "mps.layer_norm", lambda x: layer_norm(x, ddof=1)),
        (rms_norm, "mps.rms_norm", lambda x: rms_norm(x, axis=0)),
    ],
    ids=["layer_norm", "rms_norm"],
)
def test_a_norm_fuses_only_if_it_divides_by_its_own_size(assert_general, norm, name, near_miss):
    assert name in fusions(norm, matrix())
    assert '_norm"(' not in fusions(near_miss, matrix())
    assert_general(norm, [matrix()], *([normal(*shape)] for shape in SIZES))


def test_cross_entropy_fuses_for_any_number_of_rows(assert_general):
    @jax.value_and_grad
    def loss(x, labels):
        return -jax.nn.log_softmax(x)[jnp.arange(x.shape[0]), labels].sum()

    x = matrix()
    examples = [x, jax.ShapeDtypeStruct(x.shape[:1], np.int32)]
    assert "cross_entropy" in fusions(loss, *examples)
    assert_general(loss, examples, *([normal(a, b), integers(-b, b, a)] for a, b in SIZES))


def test_sizes_that_are_not_provably_equal_are_refused(tmp_path):
    @jax.grad
    def gradient(x):
        return (lax.reduce_window(x, -np.inf, lax.max, (3, 1), (2, 1), "SAME") ** 2).sum()

    with pytest.raises(mps_opt.UnsupportedError, match="cannot have these symbolic sizes"):
        mps_opt.export(gradient, matrix(), path=tmp_path, target="metal")
