"""In `auto`, a kernel runs only once it has built, agreed with the plain calls, and been faster."""

import re
from pathlib import Path

import jax
import mlx.core as mx
import numpy as np
import pytest

import mps_opt
from cases.kernels import nearest, recurrence
from mps_opt.runtime import kernels
from mps_opt.runtime.kernels import launchers, native, trial
from support.case import normal

POINTS = normal(300, 32), normal(400, 32, seed=1)


@pytest.fixture(autouse=True)
def a_new_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "auto")
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(trial, "_verdicts", {})
    monkeypatch.setattr(kernels, "SECONDS_OF_A_BUILD", 0)


@pytest.fixture
def launches(monkeypatch):
    """Counts launches. Its `change` may spoil their results, and `seconds` is what they take."""

    class Launches:
        count, seconds, change = 0, 0.0, staticmethod(lambda x: x)

    real, real_timer = launchers.launcher, trial._best_seconds

    def launcher(text):
        launch = real(text)

        def counted(*arrays):
            Launches.count += 1
            return list(map(Launches.change, launch(*arrays)))

        counted.is_kernel = True
        return counted

    def timer(function, arrays):
        return Launches.seconds if hasattr(function, "is_kernel") else real_timer(function, arrays)

    monkeypatch.setattr(launchers, "launcher", launcher)
    monkeypatch.setattr(trial, "_best_seconds", timer)
    return Launches


def check(function=None, target="cpu"):
    function = function or mps_opt.jit(lambda *points: nearest(*points), target=target)
    np.testing.assert_allclose(function(*POINTS), jax.jit(nearest)(*POINTS), rtol=1e-5)
    return function


def test_a_verdict_is_kept_on_disk(launches, monkeypatch):
    check()
    assert launches.count == 2
    monkeypatch.setattr(trial, "_verdicts", {})
    check()
    assert launches.count == 3
    monkeypatch.setattr(trial, "_version", lambda: "another")
    check()
    assert launches.count == 5


def test_the_trial_does_not_need_the_memory_that_the_kernel_saves(launches):
    x, y = mx.array(normal(1500, 32)), mx.array(normal(1000, 32))
    function = mps_opt.jit(nearest, target="cpu")
    mx.reset_peak_memory()
    held = mx.get_active_memory()
    mx.eval(function(x, y))
    assert launches.count == 2 and mx.get_peak_memory() - held < 1500 * 1000 * 32 * 4 / 10


def test_a_wrong_kernel_warns_once_and_is_not_used(launches):
    launches.change = lambda x: x * 1.01
    with pytest.warns(trial.KernelWarning, match="differ") as caught:
        check(check())
        check()
    assert len(caught) == launches.count == 1
    report = Path(re.search(r"send (\S+),", str(caught[0].message))[1]).read_text()
    assert "k_smaller" in report and mx.__version__ in report


def test_a_kernel_that_does_not_build_warns(monkeypatch):
    monkeypatch.setenv("CXX", "c++ -DOffset=")
    assert native.compiler() is not None
    with pytest.warns(trial.KernelWarning, match="does not build"):
        check()


def test_a_slower_kernel_is_dropped_in_silence(launches, recwarn):
    launches.seconds = 1e3
    check(check())
    assert launches.count == 1 and not recwarn


def test_a_cpu_kernel_waits_until_its_build_has_been_paid_for(launches, monkeypatch):
    monkeypatch.setattr(kernels, "SECONDS_OF_A_BUILD", 100)
    clock = iter(range(0, 10_000, 60))
    monkeypatch.setattr(kernels, "time", type("Clock", (), {"perf_counter": clock.__next__}))
    function = check(check())
    assert launches.count == 0
    check(function)
    assert launches.count == 2


def test_a_small_program_has_no_kernel_for_the_cpu():
    lowered = mps_opt.jit(nearest, target="cpu").lower(normal(30, 8), normal(30, 8))
    assert "kernel" not in lowered.source


def test_on_a_gpu_the_trial_is_held_outside_the_trace(monkeypatch):
    """A lazy launch stands in for the GPU's. The second call is compiled, with the kernel in it."""
    traced = []

    def on_the_gpu(text):
        def launch(x, y):
            traced.append(kernels.is_tracing())
            return [mx.square(x[:, None] - y).sum(-1).min(1)]

        return launch

    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "always")
    monkeypatch.setattr(launchers, "is_lazy", lambda text: True)
    monkeypatch.setattr(launchers, "on_the_gpu", on_the_gpu)
    monkeypatch.setattr(trial, "_device", lambda language: "a GPU")
    monkeypatch.setattr(
        trial, "_best_seconds", lambda function, _: float(function.__name__ != "launch") * 1e-9
    )
    mx.disable_compile()
    try:
        check(check(target="metal"))
    finally:
        mx.enable_compile()
    assert traced == [False, False, True]


def test_the_sample_of_a_loop_has_its_first_lanes(launches):
    rows = normal(200, 8192) - 2, normal(200, 8192, seed=1)
    function = mps_opt.jit(recurrence, target="cpu")
    assert "sample=" in function.lower(*rows).source
    np.testing.assert_allclose(function(*rows), jax.jit(recurrence)(*rows), atol=1e-4)
    assert launches.count == 2
