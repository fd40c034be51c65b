"""Ordinary JAX programs give on `mlx` what they give on the CPU backend."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

MATRIX = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)


def key():
    return jax.random.key(7)


def positive_definite(x):
    return x @ x.T + jnp.eye(4)


def on_one_device(x):
    mesh = Mesh(np.array(list(x.devices())), ("i",))
    total = jax.shard_map(lambda x: lax.psum(x * 2, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
    return jax.jit(total)(x)


def with_a_reference(x):
    reference = jax.new_ref(x)
    jax.jit(lambda r: jax.ref.addupdate(r, 1, x[0]))(reference)
    return reference[...]


PROGRAMS = {
    "reference": with_a_reference,
    "eager": lambda x: jnp.tanh(x @ x + 1)[1:, ::-1].sum(0),
    "jit": jax.jit(lambda x: {"a": x * 2, "same": x, "constant": jnp.arange(3), "none": None}),
    "empty": lambda x: (x[:0] + 1, x[:0].sum()),
    "grad": jax.grad(lambda x: jax.nn.logsumexp(x @ x)),
    "vmap": jax.vmap(lambda row: jnp.outer(row, row)),
    "scan": lambda x: lax.scan(lambda total, row: (total + row, total), x[0], x),
    "while": lambda x: lax.while_loop(lambda y: jnp.abs(y).sum() < 100, lambda y: y * 2, x),
    "cond": lambda x: lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
    "indexing": lambda x: x.at[jnp.array([0, 0, 9])].add(1.0)[jnp.array([3, 0])],
    "random_bits": lambda x: jax.random.bits(jax.random.split(key())[1], (5,)),
    "random_normal": lambda x: jax.random.normal(key(), (3, 5)),
    "random_rbg": lambda x: jax.random.bits(jax.random.key(7, impl="rbg"), (5,)),
    "special": lambda x: [f(x / 4) for f in (lax.erf, lax.erfc, lax.erf_inv, lax.lgamma, lax.asin)],
    "top_k": lambda x: lax.top_k(x, 2),
    "cumulative": lambda x: (jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True)),
    "solve": lambda x: jnp.linalg.solve(x, x[0]),
    "cholesky": lambda x: jnp.linalg.cholesky(positive_definite(x)),
    "qr": lambda x: jnp.abs(jnp.linalg.qr(x)[1]),
    "svd": lambda x: jnp.linalg.svd(x)[1],
    "eigh": lambda x: jnp.linalg.eigh(positive_definite(x))[0],
    "eig": lambda x: jnp.sort(jnp.abs(jnp.linalg.eigvals(x))),
    "shard_map": on_one_device,
    "pmap": lambda x: jax.pmap(lambda y: lax.psum(y, "i"), "i", devices=list(x.devices()))(x[None]),
}


def test_any_algorithm_may_be_asked_for():
    x, jacobi = positive_definite(MATRIX), lax.linalg.EighImplementation.JACOBI
    found = jax.jit(lambda x: lax.linalg.eigh(x, implementation=jacobi)[1])(x)
    assert found.device.platform == "mlx"
    np.testing.assert_allclose(found, np.linalg.eigvalsh(x), rtol=1e-4)


def run_on(platform, program):
    (device,) = jax.devices(platform)
    with jax.default_device(device):
        results = program(jax.device_put(MATRIX, device))
    assert all(leaf.devices() == {device} for leaf in jax.tree.leaves(results))
    return results


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_the_cpu_backend(name):
    def compare(actual, expected):
        tolerance = 2e-5 if expected.dtype == np.float32 else 0
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)

    jax.tree.map(compare, run_on("mlx", PROGRAMS[name]), run_on("cpu", PROGRAMS[name]))


def attention(x):
    heads = x.reshape(1, 4, 2, 2)
    return jax.nn.dot_product_attention(heads, heads, heads, is_causal=True)


@pytest.mark.parametrize(
    ("function", "call"),
    [
        (attention, "mx.fast.scaled_dot_product_attention("),
        (lambda x: jax.nn.gelu(x, approximate=False), "nn.gelu("),
        (lax.erf_inv, "mx.erfinv("),
        (lax.sinh, "mx.sinh("),
        (jnp.cumsum, "mx.cumsum("),
        (jnp.linalg.cholesky, "mx.linalg.cholesky("),
    ],
)
def test_high_level_ops_reach_mlx_whole(function, call, emitted):
    jax.jit(lambda x: function(x)).lower(MATRIX).compile()
    assert call in emitted[-1]


def test_random_bits_are_one_op():
    lowered = jax.jit(lambda key: jax.random.bits(key, (4,))).lower(key())
    assert "threefry2x32_ffi" in lowered.as_text()


def test_an_exported_function_runs():
    exported = jax.export.export(jax.jit(lambda x: lax.erfc(x) + 1))(MATRIX)
    again = jax.export.deserialize(exported.serialize())
    np.testing.assert_allclose(again.call(MATRIX), lax.erfc(MATRIX) + 1, rtol=1e-6)


def test_a_function_exported_for_any_shape_runs():
    def special(x):
        return lax.erfc(x) + lax.erf_inv(x / 4)

    any_rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 4"), np.float32)
    exported = jax.export.export(jax.jit(special))(any_rows)
    np.testing.assert_allclose(exported.call(MATRIX), special(MATRIX), rtol=1e-5)


def test_an_orbax_checkpoint_comes_back_on_the_device(tmp_path):
    import orbax.checkpoint as ocp

    state = {"w": jnp.asarray(MATRIX) * 2, "b": jnp.ones(3, jnp.bfloat16), "step": jnp.int32(5)}
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "state", state)
    for name, array in state.items():
        assert restored[name].devices() == array.devices()
        np.testing.assert_array_equal(restored[name], array, strict=True)
