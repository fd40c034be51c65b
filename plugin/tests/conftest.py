"""These tests need the plugin installed. They run on `mlx`, and compare with the CPU backend."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

os.environ["JAX_PLATFORMS"] = "mlx"
os.environ["MPS_OPT_DISK_CACHE_BYTES"] = "0"
# XLA agreeing with itself would show nothing. Tests of the host ask for it.
os.environ["MPS_OPT_PLACEMENT"] = "mlx"
# A shell starts a background job with SIGINT ignored, and then no Ctrl-C would end an endless loop.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def run_script():
    """Runs a program in a Python of its own, with the environment changed as given."""

    def run(source, **changes):
        environment = {k: v for k, v in (os.environ | changes).items() if v is not None}
        command = [sys.executable, "-c", textwrap.dedent(source)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def emitted(monkeypatch):
    """The MLX source of every program that the test compiles."""
    from mps_opt_plugin import backend

    sources, compile_module = [], backend.compile

    def recording(*arguments):
        program = compile_module(*arguments)
        sources.append(program.source)
        return program

    monkeypatch.setattr(backend, "compile", recording)
    return sources
