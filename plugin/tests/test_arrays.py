"""The life of an array: transfers, readiness, donation and deletion."""

import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from mps_opt_plugin import backend

DTYPES = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (2, 4, 8, 16, 32, 64)),
    *("bool", "bfloat16", "float16", "float32", "float64", "complex64", "float4_e2m1fn"),
    *(f"float8_{kind}" for kind in ("e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz")),
    *(f"float8_{kind}" for kind in ("e5m2", "e5m2fnuz", "e8m0fnu")),
]

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
MEGABYTE = 2**20


def bytes_in_use():
    return jax.devices()[0].memory_stats()["bytes_in_use"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_survives_a_round_trip(dtype):
    host = np.array([[-2, 1, 0], [1, -1, 1]]).astype(dtype)
    with jax.enable_x64():
        array = jax.device_put(host)
        assert array.on_device_size_in_bytes() == host.nbytes
        back = np.asarray(array.T)
    assert (back.dtype, back.tobytes()) == (host.dtype, host.T.tobytes())


@pytest.mark.parametrize(
    "host",
    [
        GRID,
        GRID.T,
        GRID[::-1, :, ::2],
        np.broadcast_to(GRID, (2, 2, 3, 4)),
        GRID[:0],
        GRID[0, 0, 1],
    ],
    ids=["dense", "transposed", "reversed", "broadcast", "empty", "scalar"],
)
def test_any_strides_can_be_put(host):
    np.testing.assert_array_equal(jax.device_put(host), host, strict=True)


def test_results_that_are_views_come_back_dense():
    stepped, repeated = jax.jit(lambda x: (x[::-1, :, ::2], jnp.broadcast_to(x, (2, 2, 3, 4))))(
        GRID
    )
    np.testing.assert_array_equal(stepped, GRID[::-1, :, ::2], strict=True)
    np.testing.assert_array_equal(repeated, np.stack([GRID, GRID]), strict=True)


def test_an_array_does_not_follow_its_source():
    host = GRID.copy()
    array = jax.device_put(host)
    host[...] = 0
    np.testing.assert_array_equal(array, GRID)


def test_a_repeated_scalar_is_copied_once(monkeypatch):
    first = jax.device_put(np.float32(1.5))
    assert jax.jit(lambda x: x + 1, donate_argnums=0)(first) == 2.5
    jax.device_put(np.float32(1.5)).delete()
    monkeypatch.setattr(backend, "from_host", None)
    assert jax.device_put(np.float32(1.5)).item() == 1.5


def test_scalars_that_look_alike_stay_apart():
    scalars = [np.float32(0), np.float32(-0.0), np.int32(0), np.int8(0), np.False_, np.int32(2**16)]
    for host in [*scalars, *np.arange(300, dtype=np.int32), *scalars]:
        array = jax.device_put(host)
        assert (array.dtype, np.asarray(array).tobytes()) == (host.dtype, host.tobytes())


def test_arrays_move_to_and_from_the_cpu_backend():
    (mlx,), (cpu,) = jax.devices(), jax.devices("cpu")
    there = jax.device_put(jnp.asarray(GRID) + 1, cpu)
    back = jax.device_put(there + 1, mlx)
    assert (there.devices(), back.devices()) == ({cpu}, {mlx})
    np.testing.assert_array_equal(back + 1, GRID + 3)


def test_arrays_can_be_offloaded_to_host_memory():
    pinned = jnp.zeros(1).sharding.with_memory_kind("pinned_host")
    moved = jax.device_put(jnp.asarray(GRID), pinned)
    computed = jax.jit(lambda x: x + 1, out_shardings=pinned)(GRID)
    assert moved.sharding.memory_kind == computed.sharding.memory_kind == "pinned_host"
    np.testing.assert_array_equal(moved, GRID)
    np.testing.assert_array_equal(computed, GRID + 1)


def test_dispatch_does_not_wait_and_block_until_ready_does(monkeypatch):
    finished, wait = threading.Event(), backend.wait
    monkeypatch.setattr(backend, "wait", lambda array: (finished.wait(60), wait(array)))
    result = jnp.asarray(GRID) + 1
    assert not result.is_ready()
    threading.Timer(0.05, finished.set).start()
    result.block_until_ready()
    assert finished.is_set()
    assert result.is_ready()


def waiting_threads(monkeypatch):
    threads = []

    def recording(wait):
        return lambda x: (threads.append(threading.get_ident()), wait(x))

    for name in ("wait", "wait_briefly"):
        monkeypatch.setattr(backend, name, recording(getattr(backend, name)))
    return threads


def test_only_a_brief_op_with_nothing_ahead_is_waited_for_in_place(monkeypatch):
    threads, here = waiting_threads(monkeypatch), threading.get_ident()
    brief, x = jax.jit(lambda x: x + 1), jax.device_put(GRID)

    def until_it_is_known_to_be_brief():
        threads.clear()
        while here not in threads:
            assert len(threads) < 1000
            brief(x).block_until_ready()

    until_it_is_known_to_be_brief()
    jnp.negative(x)
    brief(x).block_until_ready()
    assert threads[-1] != here

    until_it_is_known_to_be_brief()
    polled = brief(x)
    polled.is_ready()
    polled.block_until_ready()
    assert threads[-1] != here


def test_a_slow_op_is_never_waited_for_in_place(monkeypatch):
    monkeypatch.setattr(backend, "wait", lambda x, wait=backend.wait: (time.sleep(0.02), wait(x)))
    threads, slow = waiting_threads(monkeypatch), jax.jit(lambda x: x + 1)
    for _ in range(4):
        slow(GRID).block_until_ready()
    assert threading.get_ident() not in threads


def test_a_result_becomes_ready_without_being_waited_for():
    result = jnp.asarray(GRID) * 2
    deadline = time.monotonic() + 60
    while not result.is_ready():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_deleting_frees_the_memory():
    array = jax.device_put(np.ones(4 * MEGABYTE, np.uint8))
    before = bytes_in_use()
    array.delete()
    assert array.is_deleted()
    assert bytes_in_use() <= before - 4 * MEGABYTE
    with pytest.raises(RuntimeError, match="deleted"):
        array + 1


def test_memory_statistics_follow_allocations():
    before = bytes_in_use()
    array = jax.device_put(np.ones(4 * MEGABYTE, np.uint8))
    stats = array.device.memory_stats()
    assert before + 3 * MEGABYTE < stats["bytes_in_use"] <= stats["peak_bytes_in_use"]
    assert stats["bytes_in_use"] < stats["bytes_limit"]


def test_a_donated_array_is_deleted_and_its_memory_reused():
    import mlx.core as mx

    step = jax.jit(lambda x, y: x + y, donate_argnums=0)
    x, y = (jax.device_put(np.ones(MEGABYTE, np.float32)) for _ in range(2))
    before = bytes_in_use()
    mx.reset_peak_memory()
    result = step(x, y).block_until_ready()
    assert (x.is_deleted(), y.is_deleted()) == (True, False)
    assert mx.get_peak_memory() < before + MEGABYTE
    np.testing.assert_array_equal(result, 2)


def through_layers(cache, x):
    def layer(x, keys):
        keys = lax.dynamic_update_slice(keys, x, (0, x.argmax(), 0))
        return jax.nn.softmax(x @ keys.mT / 8) @ keys, keys

    return lax.scan(layer, x, cache)[::-1]


@pytest.mark.parametrize("has_a_copy", [False, True])
def test_a_donated_stack_of_caches_is_updated_in_place_unless_a_copy_shares_it(has_a_copy):
    import mlx.core as mx

    rng = np.random.default_rng(0)
    stack, x = (rng.standard_normal(s, np.float32) for s in [(16, 2, 256, 32), (2, 1, 32)])
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.device_get(jax.jit(through_layers)(stack, x))
    cache = jax.device_put(stack)
    copy = jax.device_put(cache, may_alias=False) if has_a_copy else stack
    before = bytes_in_use()
    mx.reset_peak_memory()
    results = jax.block_until_ready(jax.jit(through_layers, donate_argnums=0)(cache, x))
    assert (mx.get_peak_memory() - before > stack.nbytes / 2) == has_a_copy
    assert cache.is_deleted()
    np.testing.assert_array_equal(copy, stack)
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_an_array_that_was_waited_for_can_still_give_up_its_memory():
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    states = [step(jax.device_put(np.ones(MEGABYTE, np.float32))).block_until_ready()]
    before = bytes_in_use()
    for _ in range(4):
        states.append(step(states[-1]).block_until_ready())
    assert bytes_in_use() < before + MEGABYTE


@pytest.mark.parametrize(
    "part",
    [
        lambda x: x[-1],
        lambda x: x[:4].reshape(2, 2).T,
        lambda x: jnp.split(x, [3])[0],
        lambda x: jax.jit(lambda y: y[:2])(x),
        lambda x: lax.cond(x[0] > 0, lambda: x[:2], lambda: x[2:4]),
    ],
    ids=["index", "rearranged", "split", "call", "branch"],
)
def test_a_small_result_does_not_keep_a_large_array_alive(part):
    import mlx.core as mx

    host = np.ones(MEGABYTE, np.int32)
    before = bytes_in_use()
    result = jax.jit(lambda x: part(jnp.cumsum(x)))(host).block_until_ready()
    mx.synchronize()
    assert bytes_in_use() < before + MEGABYTE
    np.testing.assert_array_equal(result, part(np.cumsum(host)))


def test_donating_an_array_leaves_its_copies_and_views_alone():
    x = jnp.asarray(GRID) + 0
    copy, view = jax.device_put(x, may_alias=False), x.reshape(-1)
    jax.jit(lambda x: x.at[0].set(-1) * 2, donate_argnums=0)(x).block_until_ready()
    np.testing.assert_array_equal(copy, GRID)
    np.testing.assert_array_equal(view, GRID.reshape(-1))


def test_eager_ops_leave_nothing_behind():
    def count(x, steps):
        for _ in range(steps):
            x = x + 1
        return x.block_until_ready()

    x = count(jnp.zeros(1024), 10)
    before = bytes_in_use()
    x = count(x, 2000)
    assert bytes_in_use() <= before + 16 * x.nbytes
