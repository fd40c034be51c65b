"""What a GPU, or its absence, asks of the process. A mock stands in for each GPU."""

import ctypes.util
import os
import subprocess
import sys
import types
from unittest import mock

import mlx.core as mx
import pytest

from mps_opt.runtime import device
from mps_opt.targets import selection

WORKING_SET = 12 << 30


@pytest.fixture
def mac(monkeypatch):
    """MLX as it answers on a Mac. Gives the mock of `set_wired_limit`."""
    monkeypatch.setattr(mx.metal, "is_available", lambda: True)
    monkeypatch.setattr(mx, "is_available", lambda _: True)
    facts = {"max_recommended_working_set_size": WORKING_SET}
    monkeypatch.setattr(mx, "device_info", lambda *_: facts)
    monkeypatch.setattr(mx, "set_wired_limit", mock.Mock(return_value=0))
    device.wire_memory.cache_clear()
    yield mx.set_wired_limit
    device.wire_memory.cache_clear()


@pytest.mark.parametrize(
    ("default", "has_metal", "backend"),
    [
        (mx.gpu, True, "metal"),
        (mx.gpu, False, "cuda"),
        (mx.cpu, True, "cpu"),
        (mx.cpu, False, "cpu"),
    ],
)
def test_auto_is_where_mlx_runs(default, has_metal, backend, monkeypatch):
    monkeypatch.setattr(mx, "default_device", lambda: mx.Device(default))
    monkeypatch.setattr(mx.metal, "is_available", lambda: has_metal)
    assert selection._running_backend() == backend


@pytest.mark.parametrize(
    ("setting", "previous", "limits"),
    [
        ("", 0, [WORKING_SET]),
        ("", 5, [WORKING_SET, 5]),
        ("7", 5, [7]),
        (str(2 * WORKING_SET), 0, [WORKING_SET]),
        ("0", 0, []),
    ],
)
def test_memory_is_wired_once_as_the_user_chose(setting, previous, limits, mac, monkeypatch):
    monkeypatch.setenv("MPS_OPT_WIRED_LIMIT_BYTES", setting)
    mac.return_value = previous
    device.wire_memory()
    device.wire_memory()
    assert mac.call_args_list == list(map(mock.call, limits))


def test_a_cuda_library_that_was_replaced_is_reported(monkeypatch):
    installed = {"mlx-cuda-13": [types.SimpleNamespace(version="0.32.5")]}
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: installed.get(name, []))
    monkeypatch.setattr(mx, "is_available", lambda _: False)
    with pytest.warns(UserWarning, match="--force-reinstall --no-deps mlx-cuda-13==0.32.5"):
        device.warn_of_slow_installation()


def run_python(code, **changes):
    ours = ("LD_PRELOAD", "MLX_ENABLE_CACHE_THRASHING_CHECK", "MPS_OPT_NO_OPENBLAS")
    environment = {k: v for k, v in os.environ.items() if k not in ours} | changes
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_the_check_for_cache_thrashing_is_off():
    code = "print(mx.config.get('MLX_ENABLE_CACHE_THRASHING_CHECK', 1))"
    assert run_python(f"import mlx.core as mx, mps_opt; {code}").stdout == "0\n"


@pytest.mark.skipif(not ctypes.util.find_library("openblas"), reason="OpenBLAS is not installed")
@pytest.mark.skipif(sys.platform != "linux" or mx.is_available(mx.gpu), reason="MLX has a GPU")
@pytest.mark.parametrize(
    ("imports", "changes", "is_used", "warnings"),
    [
        ("mps_opt, mlx.core", {}, True, 0),
        ("mlx.core, mps_opt", {}, False, 1),
        ("mlx.core, mps_opt", {"LD_PRELOAD": "libopenblas.so.0"}, True, 0),
        ("mps_opt, mlx.core", {"MPS_OPT_NO_OPENBLAS": "1"}, False, 0),
    ],
)
def test_mlx_gets_openblas_or_the_user_is_told_how(imports, changes, is_used, warnings):
    done = run_python(f"import {imports}, mps_opt.runtime", LD_DEBUG="bindings", **changes)
    lines = done.stderr.splitlines()
    (binding,) = [line for line in lines if "/libmlx.so" in line and "`cblas_sgemm'" in line]
    assert ("libopenblas" in binding) == is_used
    assert done.stderr.count("UserWarning: MLX was imported before") == warnings
