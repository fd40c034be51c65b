"""The platform with its default placement, and the rules that it borrows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


@pytest.fixture(autouse=True)
def by_default(monkeypatch):
    monkeypatch.delenv("MPS_OPT_PLACEMENT")
    yield
    jax.clear_caches()  # JAX's cache does not know of the variable.


def on_both(fn, *args):
    devices = [jax.devices(platform)[0] for platform in ("mlx", "cpu")]
    return [jax.jit(fn)(*jax.device_put(args, device)) for device in devices]


def test_a_chain_draws_the_bits_of_the_cpu_backend(emitted):
    def chain(seed):
        def step(key, _):
            key, own = jax.random.split(key)
            return key, jax.random.bits(own, (3,))

        return lax.scan(step, jax.random.key(seed), length=50)[1]

    ours, theirs = on_both(chain, np.uint32(7))
    np.testing.assert_array_equal(ours, theirs)
    assert ours.device.platform == "mlx" and "_host[" in emitted[-1]
    assert jax.jit(chain)(np.uint32(8)).is_ready()


def test_complex128_stays_on_the_platform_between_calls():
    z = np.array([[1 + 2j, 3j], [-1e-30, 4]])
    with jax.enable_x64():
        ours = jnp.exp(jax.device_put(z)).T[::-1]
        assert ours.device.platform == "mlx"
        np.testing.assert_allclose(ours, np.exp(z).T[::-1], 1e-14)
        assert (1j * jnp.ones(2, jnp.float32)).dtype == jnp.complex64


def test_a_sparse_solve():
    from jax.experimental.sparse.linalg import spsolve

    matrix = np.float32([2, 1, 4]), np.int32([0, 1, 1]), np.int32([0, 2, 3])
    np.testing.assert_allclose(spsolve(*matrix, np.float32([4, 8])), [1, 2])


def test_a_buffer_callback():
    from jax.experimental.buffer_callback import buffer_callback

    def double(context, out, x):
        np.asarray(out)[...] = 2 * np.asarray(x)

    x = jnp.arange(3.0)
    assert buffer_callback(double, x)(x).tolist() == [0, 2, 4]


def test_a_pallas_kernel_is_interpreted():
    from jax.experimental import pallas as pl

    def scale(x, out):
        out[...] = x[...] * (pl.program_id(0) + 1)

    x, block = jnp.ones(8), pl.BlockSpec((4,), lambda i: (i,))
    call = pl.pallas_call(scale, x, grid=(2,), in_specs=[block], out_specs=block)
    assert call(x).tolist() == [1] * 4 + [2] * 4


def test_gamma_functions_reach_the_compiler_whole(emitted):
    x = np.float32([1, 2, 0.5, 30])
    ours, theirs = on_both(lambda x: (lax.lgamma(x), lax.digamma(x)), x)
    np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6)
    assert "== 2.0" in emitted[-1] and ours[0][1] == 0


def test_first_use_leaves_the_configuration_alone():
    assert jax.devices("cpu") and jax.config.jax_platforms == "mlx"
