"""The profile of a program that runs on the platform."""

import jax
import jax.numpy as jnp
import pytest

import mps_opt


@pytest.mark.parametrize("donates", [True, False])
def test_it_finds_a_copy_and_a_recompilation(donates):
    def write(cache, x):
        with jax.named_scope("cache"):
            return jax.lax.dynamic_update_slice(cache, x, (x[0, 0].astype(int), 0))

    step = jax.jit(write, donate_argnums=[0] * donates)
    cache, rows = jnp.arange(4096.0).reshape(64, 64) + 1, [jnp.ones((n, 64)) for n in (1, 1, 2)]
    with mps_opt.profile() as profile:
        for x in rows:
            cache = step(cache, x)
    text = str(profile)
    assert cache[2, 0] == 1 and "write: 2 calls" in text and "  cache\n" in text
    assert "recompilation in write: x was tensor<1x64xf32> and is tensor<2x64xf32>" in text
    assert ("copy in write" in text) != donates
