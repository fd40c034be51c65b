"""What `mps_opt.compile` returns."""

import jax
import jax.numpy as jnp
import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest

import mps_opt
from mps_opt.runtime.arrays import to_numpy
from support.case import normal
from support.trees import assert_same


@pytest.fixture(autouse=True, params=["never", "always"])
def eager_and_compiled(request, monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", request.param)


def compiled(fn, *arguments):
    with jax.enable_x64():
        return mps_opt.compile(jax.jit(fn, keep_unused=True).lower(*arguments))


X = normal(2, 3)
WRONG = {
    "expected 2 arguments, got 1$": (X,),
    "expected 2 arguments, got 3$": (X, X, X),
    "one by one": ([X, X],),
    "argument 1 must be tensor<2x3xf32>, but is tensor<1x3xf32>": (X, X[:1]),
    "argument 0 must be tensor<2x3xf32>, but is tensor<2x3xf16>": (X.astype(np.float16), X),
    "argument 1 must be an array, but is a str": (X, "x"),
    "argument 1 must be an array, but is a NoneType": (X, None),
    "argument 1 must be an array, but is a list": (X, [X]),
    "argument 1 must be tensor<2x3xf32>, but is tensor<f32>": (X, 1.0),
}


@pytest.mark.parametrize("move", [lambda tree: tree, mps_opt.to_mlx])
def test_wrong_arguments_are_refused_before_and_after_good_calls(move):
    for message, arguments in WRONG.items():
        add = compiled(jnp.add, X, X)
        for _ in range(2):
            with pytest.raises(mps_opt.ArgumentError, match=message):
                add(*move(arguments))
            assert_same(add(*move((X, X))), [X + X])


def test_arrays_of_every_library_may_be_mixed():
    add = compiled(jnp.add, X, X)
    for first in (mx.array(X), X, jnp.asarray(X), mx.array(X)):
        assert_same(add(first, mx.array(X)), [X + X])


def test_float64_is_never_narrowed():
    x = np.array([1 + 2.0**-40])
    assert to_numpy(compiled(jnp.negative, x)(x)[0]) == -x
    with pytest.raises(mps_opt.ArgumentError, match="f32>, but is tensor<1xf64>"):
        compiled(jnp.negative, x.astype(np.float32))(x)


def test_any_memory_layout_is_read():
    for x in (X[::-1], X.T, X[:1][::-1], np.broadcast_to(X[0], (2, 3)), X.astype(">f4"), X[:0]):
        want = -np.array(x, np.float32)
        assert_same(compiled(jnp.negative, want)(x), [want])


def test_python_numbers_take_the_declared_type_if_they_fit():
    negate = compiled(jnp.negative, np.int8(0))
    assert_same(negate(5), [np.int8(-5)])
    for number in (300, 0.5):
        with pytest.raises(mps_opt.ArgumentError):
            negate(number)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.bfloat16])
def test_narrow_types_travel_unchanged(dtype):
    x = np.array([-3, 0, 2]).astype(dtype)
    reverse = compiled(lambda x: x[::-1], x)
    assert_same(to_numpy(reverse(x)[0], reverse.results[0].dtype), x[::-1])
    assert_same(mps_opt.jit(lambda x: x[::-1])(x), x[::-1])
    with pytest.raises(mps_opt.ArgumentError):
        reverse(np.zeros(3, ml_dtypes.float8_e5m2))


def test_changing_a_result_changes_nothing_else():
    table, x = np.arange(3, dtype=np.float32), mx.ones(3)
    run = compiled(lambda x: (x, x, -x, -x, table), np.ones(3, np.float32))
    for _ in range(3):
        for result, want in zip(run(x), [1, 1, -1, -1, table], strict=True):
            np.testing.assert_array_equal(result, want)
            result[0] = 99
        assert x.tolist() == [1, 1, 1]


def test_changing_an_argument_afterwards_does_not_reach_a_lazy_result():
    host, device = X.copy(), mx.array(X)
    (total,) = compiled(jnp.add, X, X)(host, device)
    host[0] = device[0] = 99
    assert_same(total, X + X)


def test_it_can_be_called_inside_mlxs_own_transformations():
    square = compiled(lambda x: x * x, X)
    gradient = mx.compile(mx.grad(lambda x: square(x)[0].sum()))
    assert gradient(mx.array(X)).shape == X.shape
    assert_same(square(mx.array(X)), [X * X])


def test_dynamic_shapes_are_compiled_once():
    (rows,) = jax.export.symbolic_shape("2 * n")
    export = jax.export.export(jax.jit(lambda x: x.reshape(2, -1)))
    halve = mps_opt.compile(export(jax.ShapeDtypeStruct((rows,), np.float32)))
    assert "reshape(2, n)" in halve.source
    for size in (4, 6, 4):
        assert_same(halve(normal(size)), [normal(size).reshape(2, -1)])
    assert halve.specialize(normal(4)) is halve.specialize(mx.zeros(4))
    assert "reshape(2, 2)" in halve.source
    with pytest.raises(mps_opt.MpsOptError):
        halve(normal(5))
