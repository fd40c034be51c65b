"""Start-up, threads, Ctrl-C and exit."""

import concurrent.futures
import os
import signal
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from jax import lax

from mps_opt_plugin import backend, evaluation


def test_installing_the_plugin_changes_nothing_until_it_is_asked_for(run_script):
    done = run_script(
        """
        import sys, jax
        print(jax.numpy.ones(2).device.platform, "mlx" in sys.modules, "mps_opt" in sys.modules)
        x = jax.device_put(20, jax.devices("mlx")[0]) + 1
        print(x.device.platform, x)
        """,
        JAX_PLATFORMS=None,
    )
    assert (done.stdout, done.stderr) == ("cpu False False\nmlx 21\n", "")


def test_threads_compile_run_and_share_arrays():
    shared = jnp.ones((64, 64)) @ jnp.ones((64, 64))
    step = jax.jit(lambda x: jnp.tanh(x * 0) + x + 1)

    def work(size):
        x = shared[:size]
        for _ in range(50):
            x = step(x)
        return x.block_until_ready() if size % 2 else x

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, [1, 2, 1, 2, 3, 2]))
    for result in results:  # The threads have ended by now.
        np.testing.assert_array_equal(result + 1, 115)


def test_a_wait_leaves_an_array_alone_while_a_call_is_reading_it(monkeypatch):
    """MLX crashes if one thread ends its wait for an array as another starts work on it."""
    import mlx.core as mx

    step = jax.jit(lambda x: x + 1)
    pending, async_eval, became_ready = step(step(np.ones(3))), mx.async_eval, []

    def start_slowly(arrays):
        if threading.current_thread() is threading.main_thread():
            pending.is_ready()
            time.sleep(0.05)
            became_ready.append(pending.is_ready())
        async_eval(arrays)

    monkeypatch.setattr(mx, "async_eval", start_slowly)
    result = step(pending)
    monkeypatch.undo()
    assert became_ready == [False]
    np.testing.assert_array_equal(result, 4)


def test_other_threads_run_during_a_long_wait(monkeypatch):
    import mlx.core as mx

    x, evaluate, results = jax.device_put(np.ones(3)), mx.eval, []
    pending, negate = jax.jit(lambda x: x + 1)(x), jax.jit(lambda x: -x).lower(x).compile()
    negate(x)

    def wait_for_another_thread(arrays):
        monkeypatch.undo()
        results.append(pool.submit(negate, x).result(timeout=60))
        evaluate(arrays)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(mx, "eval", wait_for_another_thread)
        pending.block_until_ready()
    np.testing.assert_array_equal(results, [[-1, -1, -1]])


@pytest.mark.parametrize(
    "program",
    [
        lambda x: lax.while_loop(lambda y: y < 9, lambda y: y * 2, x),
        lambda x: lax.fori_loop(0, 21_000, lambda _, y: jnp.sin(y), x),
        lambda x: jax.pure_callback(np.sin, x, x),
    ],
    ids=["while", "for", "callback"],
)
def test_other_threads_run_during_a_program_that_takes_its_time(program, monkeypatch):
    import mlx.core as mx

    compiled, held = jax.jit(program), []
    compiled(1.0)

    def watching(function):
        return lambda *arrays: (held.append(evaluation.turn._is_owned()), function(*arrays))[1]

    monkeypatch.setattr(evaluation, "wait", lambda *_: None)
    monkeypatch.setattr(backend, "start", mx.async_eval)
    for name in ("eval", "async_eval"):
        monkeypatch.setattr(mx, name, watching(getattr(mx, name)))
    compiled(1.0)
    assert held
    assert not any(held)


def test_a_signal_handler_that_raises_during_a_wait_spares_the_array(monkeypatch):
    def time_out(_):
        monkeypatch.undo()
        raise TimeoutError

    result = jax.jit(lambda x: x + 1)(np.arange(3))
    monkeypatch.setattr(backend, "wait", time_out)
    with pytest.raises(TimeoutError):
        np.asarray(result)
    np.testing.assert_array_equal(result, [1, 2, 3])


def interrupt_soon():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()


def test_ctrl_c_stops_an_endless_loop():
    endless = jax.jit(lambda x: lax.while_loop(lambda y: y > 0, lambda y: y * 1 + 0 * y, x))
    for _ in range(2):  # The second call takes JAX's fast path, and so will the third.
        endless(np.float32(0)).block_until_ready()
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        endless(np.float32(1))
    assert endless(np.float32(-2)) == -2


def test_ctrl_c_stops_a_wait_and_spares_the_array(monkeypatch):
    finished, wait = threading.Event(), backend.wait
    result = jnp.arange(3) + 1
    monkeypatch.setattr(backend, "wait", lambda array: (finished.wait(60), wait(array)))
    for read in (jax.block_until_ready, np.asarray):
        with pytest.raises(KeyboardInterrupt):
            interrupt_soon()
            if read is np.asarray:
                threading.Timer(0.4, finished.set).start()
            read(result)
    np.testing.assert_array_equal(result, [1, 2, 3])


def test_the_exit_is_clean_with_work_in_flight(run_script):
    done = run_script(
        """
        import atexit, sys, threading
        atexit.register(lambda: print((x + 1).block_until_ready()[0, 0]))
        import jax, jax.numpy as jnp

        def spin():
            while True:
                (x + 1).block_until_ready()
                spinning.set()

        x, spinning = jnp.ones((200, 200)), threading.Event()
        threading.Thread(target=spin, daemon=True).start()
        spinning.wait()
        pending = [x @ x for _ in range(5)]
        pending[-1].is_ready()
        sys.exit(3)
        """
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, "2.0\n", "")


def test_ctrl_c_during_a_compilation_ends_the_program(run_script):
    done = run_script(
        """
        import os, signal, time, jax
        from mps_opt_plugin import backend

        def endless_compilation(*_):
            os.kill(os.getpid(), signal.SIGINT)
            while True:
                time.sleep(0.001)

        backend.compile = endless_compilation
        jax.numpy.ones(2)
        """
    )
    assert done.returncode == -signal.SIGINT
    assert done.stderr.endswith("KeyboardInterrupt\n")


def test_compiling_starts_no_threads():
    def count_after(sizes):
        for size in sizes:
            jax.jit(lambda x: x + jnp.arange(x.size) * jnp.ones(x.size))(np.ones(size))
        return psutil.Process().num_threads()

    before = count_after(range(1, 4))
    assert count_after(range(4, 24)) < before + 5
