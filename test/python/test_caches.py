"""A donated cache of many layers is updated where it lies, however the program holds it."""

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from support.case import normal

LAYERS = 16


def attend(keys, x):
    return jax.nn.softmax(x @ keys.mT / 8) @ keys


def stacked(cache, x, position):
    for i in range(len(cache)):
        cache = lax.dynamic_update_slice(cache, x[None], (i, 0, position, 0))
        x = attend(cache[i], x)
    return cache, x


def scanned(cache, x, position):
    def layer(x, keys):
        keys = lax.dynamic_update_slice(keys, x, (0, position, 0))
        return attend(keys, x), keys

    return lax.scan(layer, x, cache)[::-1]


def carried(cache, x, position):
    def layer(i, state):
        cache = lax.dynamic_update_slice(state[0], state[1][None], (i, 0, position, 0))
        return cache, attend(cache[i], state[1])

    return lax.fori_loop(0, len(cache), layer, (cache, x))


def restacked(cache, x, position, arrange=list):
    layers = []
    for pair in cache:
        keys = lax.dynamic_update_slice(pair[0], x[0], (position, 0))
        values = lax.dynamic_update_slice(pair[1], x[1], (position, 0))
        x = jax.nn.softmax(x @ keys.T / 8) @ values
        layers.append(jnp.stack([keys, values]))
    return jnp.stack(arrange(layers)), x


def scattered(cache, x, position):
    for i in range(len(cache)):
        cache = cache.at[i, :, position].set(x[:, 0])
        x = attend(cache[i], x)
    return cache, x


def reads_old_layers(cache, x, position):
    new, y = stacked(cache, x, position)
    return new, y + cache[3, :, :1] + new[:, :, 5].sum()


def arguments(position=3):
    return normal(LAYERS, 2, 256, 32), normal(2, 1, 32), np.int32(position)


def donating(step):
    return mps_opt.jit(step, donate_argnums=0, target="cpu", placement="mlx")


def assert_agrees(ours, step, position):
    cache, *others = arguments(position)
    got, want = ours(mps_opt.to_mlx(cache), *others), jax.jit(step)(cache, *others)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(np.array(a), b, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("step", [stacked, scanned, carried, restacked, scattered])
def test_the_cache_is_not_copied(step):
    ours = donating(step)
    for position in (3, -2, 1000):
        assert_agrees(ours, step, position)
    cache, *others = mps_opt.to_mlx(arguments())
    cache = cache + 0
    mx.eval(cache)
    mx.synchronize()
    held = mx.get_active_memory()
    mx.reset_peak_memory()
    mx.eval(ours(cache, *others))
    assert mx.get_peak_memory() - held < 0.3 * cache.nbytes


@pytest.mark.parametrize(
    "step",
    [
        reads_old_layers,
        lambda *given: restacked(*given, arrange=lambda layers: layers[::-1]),
        lambda *given: restacked(*given, arrange=lambda layers: [layers[1], *layers[1:]]),
    ],
    ids=["old_layers", "reversed", "repeated"],
)
def test_other_uses_of_the_layers_keep_their_values(step):
    assert_agrees(donating(step), step, 3)


def test_several_layers_share_a_wait():
    lowered = donating(stacked).lower(*mps_opt.to_mlx(arguments()))
    assert 0 < lowered.cost.waits <= LAYERS // 2


def test_nothing_waits_unless_the_cache_is_donated():
    lowered = mps_opt.jit(scanned, target="cpu", placement="mlx").lower(
        *mps_opt.to_mlx(arguments())
    )
    assert "_wait" not in lowered.source
