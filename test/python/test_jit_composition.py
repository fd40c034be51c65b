"""mps_opt.jit under JAX's transformations, against jax.jit in its place."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import mps_opt
from mps_opt import compiler
from support.case import normal
from support.trees import assert_same

W, X, XS = normal(4, 4), normal(4), normal(3, 4)


def layer(w, x):
    return jnp.tanh(x @ w)


def loss(jit):
    return lambda w, x: jit(layer)(w, x).sum()


@jax.custom_vjp
def doubles_its_gradient(x):
    return x * x


doubles_its_gradient.defvjp(lambda x: (x * x, x), lambda x, g: (4 * x * g,))


def noisy(key, x):
    key, use = jax.random.split(key)
    return (x * x * jax.random.uniform(use, x.shape)).sum(), (key, x > 0)


def scanned(jit):
    return lambda w: lax.scan(lambda x, row: (jit(layer)(w, x + row), x), X, XS)[0].sum()


PROGRAMS = {
    "jit": lambda jit: jax.jit(lambda x: jit(layer)(W, x) + 1)(X),
    "jit_of_constants": lambda jit: jax.jit(lambda: jit(layer)(W, X))(),
    "nested": lambda jit: jit(lambda x: jit(layer)(W, x) * 2)(X),
    "grad": lambda jit: jax.grad(loss(jit), (0, 1))(W, X),
    "grad_inside": lambda jit: jit(jax.grad(loss(jit)))(W, X),
    "jit_of_grad": lambda jit: jax.jit(jax.value_and_grad(loss(jit)))(W, X),
    "jvp": lambda jit: jax.jvp(jit(layer), (W, X), (W.T, -X)),
    "hessian": lambda jit: jax.hessian(loss(jit), 1)(W, X),
    "grad_of_grad": lambda jit: jax.grad(jax.grad(jit(lambda x: jnp.sin(x) * x)))(0.5),
    "custom_vjp": lambda jit: jax.grad(jit(doubles_its_gradient))(3.0),
    "checkpoint": lambda jit: jax.grad(jax.checkpoint(loss(jit)))(W, X),
    "transpose": lambda jit: jax.linear_transpose(jit(lambda x: x @ W), X)(X),
    "vmap": lambda jit: jax.vmap(jit(layer), (None, 1))(W, XS.T),
    "vmap_of_grad": lambda jit: jax.vmap(jax.grad(loss(jit)), (None, 0))(W, XS),
    "unmapped_result": lambda jit: jax.vmap(jit(lambda w, x: (-w, -x)), (None, 0), (None, 0))(
        W, XS
    ),
    "named_axis": lambda jit: jax.vmap(jit(lambda x: x - lax.psum(x, "i")), axis_name="i")(XS),
    "scan": lambda jit: scanned(jit)(W),
    "grad_of_scan": lambda jit: jax.grad(scanned(jit))(W),
    "closed_over_tracer": lambda jit: jax.grad(lambda w: jit(lambda x: layer(w, x))(X).sum())(W),
    "keys": lambda jit: jax.jit(jax.grad(jit(noisy), 1, has_aux=True))(jax.random.key(0), X),
    "mapped_keys": lambda jit: jax.vmap(jit(noisy))(jax.random.split(jax.random.key(0), 3), XS),
    "narrow_floats": lambda jit: jax.jit(jit(jnp.negative))(X.astype(jnp.bfloat16)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_agrees_with_jax_jit(name):
    assert_same(PROGRAMS[name](mps_opt.jit), PROGRAMS[name](jax.jit))


def test_the_backward_pass_runs_on_mlx():
    text = jax.jit(jax.grad(loss(mps_opt.jit))).lower(W, X).as_text()
    assert text.count("python_cpu_callback") == 2
    assert "dot_general" not in text


def test_a_nested_call_is_inlined():
    assert "callback" not in mps_opt.jit(loss(mps_opt.jit)).lower(W, X).source


def test_a_second_gradient_compiles_nothing(monkeypatch):
    gradient = jax.grad(mps_opt.jit(lambda w: layer(w, X).sum()))
    first = gradient(W)
    monkeypatch.delattr(compiler, "emit")
    assert_same(gradient(W), first)


def test_a_closed_over_tracer_is_not_remembered():
    holder = {}
    scaled = mps_opt.jit(lambda x: x * holder["scale"])

    def fn(scale):
        holder["scale"] = scale
        return scaled(scale)

    assert [jax.grad(fn)(x) for x in (1.0, 3.0)] == [2.0, 6.0]


def test_mlx_weights_under_a_transformation():
    w = mps_opt.to_mlx(W)
    assert_same(jax.grad(loss(mps_opt.jit), 1)(w, X), jax.grad(loss(jax.jit), 1)(W, X))
