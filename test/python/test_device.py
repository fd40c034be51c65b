"""What a GPU, or its absence, asks of the process. A mock stands in for each GPU."""

import ctypes.util
import dataclasses
import os
import subprocess
import sys
import types
from unittest import mock

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest

import mps_opt
from mps_opt.runtime import device
from mps_opt.targets import records, selection
from support.metal import RefusedByMetalError, like_metal
from support.sources import assert_clean_under_ruff, imported_export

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


@pytest.mark.parametrize(("rows", "is_wired"), [(1 << 10, False), (1 << 16, True)])
def test_only_large_weights_are_wired(rows, is_wired, mac):
    weights = jax.ShapeDtypeStruct((rows, 1 << 10), np.float32)
    mps_opt.jit(jnp.sum, target="metal").lower(weights).compile()
    assert mac.called == is_wired


@pytest.mark.parametrize("target", records.TARGETS)
def test_an_export_prepares_its_own_process(target, mac, tmp_path, monkeypatch):
    small = dataclasses.replace(records.METAL, wires_memory_from=256)
    monkeypatch.setitem(records.TARGETS, "metal", small)
    monkeypatch.setattr(mx.config, "update", mock.Mock())
    w = jnp.eye(8)
    mps_opt.export(lambda x: x @ w, w, path=tmp_path, target=target)
    imported_export(tmp_path)
    assert_clean_under_ruff((tmp_path / "model.py").read_text())
    assert mac.call_args_list == [mock.call(WORKING_SET)] * (target == "metal")
    switched_off = [mock.call("MLX_ENABLE_CACHE_THRASHING_CHECK", 0)] * (target == "cuda")
    assert mx.config.update.call_args_list == switched_off


def test_code_for_the_cpu_stays_off_the_gpu(mac, tmp_path, monkeypatch):
    x = np.arange(4.0)
    with jax.enable_x64():
        lowered = jax.jit(jnp.cumsum).lower(x)
        mps_opt.export(jnp.cumsum, x, path=tmp_path, target="cpu")
    x, streams = mx.array(x, mx.float64), []

    def set_default_device(chosen):
        """`like_metal` knows the CPU stream only through `mx.stream`."""
        if streams:
            streams.pop().__exit__(None, None, None)
        else:
            streams.append(mx.stream(chosen))
            streams[0].__enter__()

    monkeypatch.setattr(mx, "set_default_device", set_default_device)
    with like_metal():
        for function in (mps_opt.compile(lowered, target="cpu"), imported_export(tmp_path).main):
            assert function(x)[0].tolist() == [0, 1, 3, 6]
        with pytest.raises(RefusedByMetalError):
            mx.cumsum(x)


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
@pytest.mark.skipif(
    sys.platform != "linux" or mx.is_available(mx.gpu),
    reason="the warning is for MLX's CPU build on Linux",
)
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
