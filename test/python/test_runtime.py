"""When kernels are compiled, threads, and the device's switches."""

import _thread
import io
import os
import queue
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest

import mps_opt
from mps_opt.runtime import device, threads, tiering
from mps_opt.runtime.tiering import Tiered
from support.case import normal
from support.trees import assert_same

on_the_cpu = pytest.mark.skipif(mx.default_device() != mx.cpu, reason="a GPU compiles at once")

CHAIN = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %square = stablehlo.multiply %x, %x : tensor<4xf32>
  %sum = stablehlo.add %square, %x : tensor<4xf32>
  return %sum : tensor<4xf32>
}
"""


def run_python(code, **environment):
    command = [sys.executable, "-c", f"CHAIN = {CHAIN!r}\n{textwrap.dedent(code)}"]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@on_the_cpu
@pytest.mark.parametrize(("pause", "calls"), [(0.125, 9), (3600, 5)])
def test_a_kernel_is_built_once_the_function_has_been_called_for_as_long(pause, calls, monkeypatch):
    clock = iter(np.arange(20) * pause)
    monkeypatch.setattr(tiering, "time", mock.Mock(monotonic=lambda: next(clock)))
    chain = Tiered(lambda x: x * x + x)
    for _ in range(calls):
        assert not chain.is_compiled
        assert chain(mx.full(4, 2.0)).tolist() == [6] * 4
    assert chain.is_compiled


@on_the_cpu
def test_a_function_with_nothing_to_fuse_is_compiled_on_its_second_call():
    product = Tiered(lambda x: x @ x)
    for _ in range(2):
        assert not product.is_compiled
        product(mx.eye(2))
    assert product.is_compiled


@on_the_cpu
@pytest.mark.parametrize("activation", [jax.nn.silu, jax.nn.gelu])
def test_an_activation_builds_no_kernel_at_its_first_call(activation):
    lowered = mps_opt.jit(activation).lower(normal(4))
    results, graph = lowered.compile().executable(normal(4)), io.StringIO()
    mx.export_to_dot(graph, results)
    assert "nn." in lowered.source and "Compiled" not in graph.getvalue()
    assert_same(results, [activation(normal(4))])


def test_a_gpu_compiles_on_the_first_call(monkeypatch):
    monkeypatch.setattr(mx, "default_device", lambda: mx.gpu)
    chain = Tiered(lambda x: x * x + x)
    chain(mx.ones(4))
    assert chain.is_compiled


def test_a_broken_cpp_compiler_costs_only_speed(tmp_path):
    compiler = tmp_path / "g++"
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] || { echo broken; exit 1; }\n')
    compiler.chmod(0o755)
    code = """
        import mlx.core as mx, mps_opt
        chain = mps_opt.compile(CHAIN)
        assert [chain(mx.ones(4))[0].tolist() for _ in range(3)] == [[2] * 4] * 3
    """
    path = f"{tmp_path}:{os.environ['PATH']}"
    run_python(code, PATH=path, TMPDIR=tmp_path, MPS_OPT_COMPILE_KERNELS="always")


@pytest.mark.parametrize("outer", [lambda f: f, jax.jit])
def test_threads_share_one_function(outer):
    w = jnp.asarray(normal(8, 8))
    product = outer(mps_opt.jit(lambda x: x @ w))
    inputs = [normal(1 + i % 3, 8, seed=i) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(product, inputs)), [x @ w for x in inputs])


def test_a_thread_that_python_did_not_start_can_call_again_and_again():
    negate, answers = mps_opt.jit(jnp.negative), queue.Queue()

    def work():
        for function in (negate, jax.jit(negate)) * 2:
            answers.put(np.asarray(function(normal(3))))
            vars(threads._local).clear()  # As happens each time that C++ has called Python.

    _thread.start_new_thread(work, ())
    assert_same([answers.get(timeout=120) for _ in range(4)], [-normal(3)] * 4)


def test_a_new_function_never_runs_a_dead_ones_graph_in_another_thread(monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "always")
    x = mx.array(list(range(8)))
    with ThreadPoolExecutor(1) as pool:
        for i in range(8):
            take = Tiered(lambda x, i=i: x[i : i + 1])
            assert pool.submit(lambda f: f(x).item(), take).result() == take(x).item() == i
            take.run = None  # Breaks the cycle, so that the function dies now.
            del take
        pool.submit(mx.clear_streams)


def test_the_first_use_may_come_after_the_main_thread_has_ended():
    code = """
        import threading, numpy as np, mps_opt
        def work():
            threading.main_thread().join()
            print(mps_opt.compile(CHAIN)(np.ones(4, np.float32))[0].tolist())
        threading.Thread(target=work).start()
    """
    assert run_python(code).stdout == "[2.0, 2.0, 2.0, 2.0]\n"


def test_results_outlive_their_threads_and_the_process_exits_cleanly():
    code = """
        import threading, time, numpy as np, mps_opt
        chain, results = mps_opt.compile(CHAIN), []
        def work(linger=0):
            results.extend(chain(np.ones(4, np.float32))[0] for _ in range(5))
            time.sleep(linger)
        threading.Thread(target=work, args=[1000], daemon=True).start()
        workers = [threading.Thread(target=work) for _ in range(4)]
        [t.start() for t in workers], [t.join() for t in workers]
        while len(results) < 25: time.sleep(0.01)
        assert [(y + 1).tolist() for y in results] == [[3] * 4] * 25
        threading.Thread(target=work).start()

        import jax
        # Parallel products make XLA call back from its own pool.
        x, flip = np.eye(500, dtype=np.float32), mps_opt.jit(lambda x: x.T)
        both = jax.jit(lambda x: flip(x @ x) + jax.pure_callback(flip, x, x.T @ x))
        assert [both(x)[0, 0] for _ in range(10)] == [2] * 10
    """
    assert run_python(code, MPS_OPT_COMPILE_KERNELS="always").stderr == ""


def test_the_buffer_cache_limit(monkeypatch):
    before = mx.set_cache_limit(0)
    monkeypatch.setenv("MPS_OPT_CACHE_LIMIT_BYTES", "12345")
    device.limit_buffer_cache()
    assert mx.set_cache_limit(before) == 12345
    monkeypatch.setenv("MPS_OPT_CACHE_LIMIT_BYTES", "2G")
    with pytest.raises(mps_opt.MpsOptError, match="number of bytes; got '2G'"):
        device.limit_buffer_cache()


@pytest.mark.parametrize("trouble", [None, "no Metal", "refused"])
def test_a_gpu_capture_is_bounded_or_gives_one_notice(trouble, tmp_path, monkeypatch, capsys):
    metal = mock.Mock(is_available=lambda: trouble != "no Metal")
    metal.start_capture.side_effect = RuntimeError(trouble) if trouble else None
    monkeypatch.setattr(mx, "metal", metal)
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "never")
    monkeypatch.setenv("MPS_OPT_GPU_CAPTURE", str(tmp_path / "run.gputrace"))
    chain = mps_opt.compile(CHAIN)
    for call in range(1, 12):
        assert chain(np.ones(4, np.float32))[0].tolist() == [2] * 4
        assert metal.stop_capture.call_count == (not trouble and call >= device.CAPTURED_CALLS)
    assert metal.start_capture.call_count == (trouble != "no Metal")
    assert capsys.readouterr().err.count("MPS_OPT_GPU_CAPTURE is ignored") == bool(trouble)
