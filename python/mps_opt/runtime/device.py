"""The switches that act on MLX's device: its stream, its memory, and GPU captures."""

import atexit
import functools
import importlib.metadata
import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import mlx.core as mx

from .. import blas, settings
from ..errors import OutOfMemoryError
from ..targets.records import Target
from .tiering import Tiered

T = TypeVar("T")

# A trace records every buffer, so a few steps of a real model already take gigabytes.
CAPTURED_CALLS = 8


def limit_buffer_cache() -> None:
    if (limit := settings.buffer_cache_limit()) is not None:
        mx.set_cache_limit(limit)


def warn_of_slow_installation() -> None:
    """Says how to mend an installation that computes the right numbers, only far more slowly."""
    if mx.is_available(mx.gpu):
        return
    for name in ("mlx-cuda-12", "mlx-cuda-13"):
        for package in importlib.metadata.distributions(name=name):
            warnings.warn(
                f"{name} is installed, but MLX runs on the CPU. If this machine has a GPU, mlx-cpu "
                "has replaced the library: "
                f"pip install --force-reinstall --no-deps {name}=={package.version}",
                stacklevel=1,
            )
    if blas.came_too_late():
        warnings.warn(
            "MLX was imported before mps_opt, so its matmuls use the slow reference BLAS. Import "
            f"mps_opt first, or set LD_PRELOAD={blas.LIBRARY}; MPS_OPT_NO_OPENBLAS=1 hides this",
            stacklevel=1,
        )


@functools.cache
def wire_memory() -> None:
    """Has macOS keep MLX's buffers resident. It would otherwise page weights out between calls."""
    if not mx.metal.is_available() or (limit := settings.wired_limit()) == 0:
        return
    ceiling = int(mx.device_info(mx.gpu)["max_recommended_working_set_size"])
    mx.synchronize()  # The limit must not change under running kernels.
    previous = mx.set_wired_limit(min(limit or ceiling, ceiling))
    if previous and limit is None:
        mx.set_wired_limit(previous)  # The program has made its own choice.


def memory_size() -> int:
    """Physical memory, or a discrete GPU's if that is more."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    info = mx.device_info(mx.gpu) if mx.is_available(mx.gpu) else {}
    return max(physical, int(info.get("total_memory", 0)))


def within_memory(main: Tiered, name: str, allocates: int) -> Tiered:
    """`main`, or a refusal. MLX's CPU build does not check its allocations, and would crash."""
    if not allocates or allocates <= (size := memory_size()):
        return main

    def refuse(*_: Any) -> None:
        raise OutOfMemoryError(
            f"{name} would allocate about {allocates / 1e9:,.1f} GB, and this machine has "
            f"{size / 1e9:,.1f} GB; use a smaller batch, or loop over parts of the largest array"
        )

    return Tiered(refuse, may_compile=False)


class _CpuAsDefault:
    """`mx.stream(mx.cpu)` for any number of threads. MLX has one default device for them all."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._usual = mx.default_device()
                mx.set_default_device(mx.cpu)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                mx.set_default_device(self._usual)


_cpu_as_default = _CpuAsDefault()


def on_device_of(target: Target, function: Callable[..., T]) -> Callable[..., T]:
    """Keeps the calls of code for the CPU there, on a machine that has a GPU."""
    if target.has_gpu or not mx.is_available(mx.gpu):
        return function

    def on_cpu(*arguments: Any) -> T:
        with _cpu_as_default:
            return function(*arguments)

    return on_cpu


def for_target(target: Target, main: Tiered) -> Tiered:
    """`main` on the target's device. The choice of when to compile it is made there too."""
    if target.has_gpu or not mx.is_available(mx.gpu):
        return main
    return Tiered(on_device_of(target, main), may_compile=False)


def with_capture(main: Tiered) -> Tiered:
    """`main`, made part of the process's GPU capture if one was asked for."""
    if not (path := settings.gpu_capture_path()):
        return main
    return Tiered(lambda *arrays: _capture_to(path).record(main.run, arrays), may_compile=False)


class Capture:
    """Records the first few calls of any executable."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._calls_left = CAPTURED_CALLS
        self._started = False
        self._lock = threading.RLock()

    def record(self, run: Callable[[Any], Any], arrays: Any) -> Any:
        if not self._calls_left:
            return run(arrays)
        with self._lock:
            if self._calls_left and not self._started:
                self._start()
        results = run(arrays)
        if self._started and results is not None:
            mx.eval(results)
            with self._lock:
                self._calls_left = max(self._calls_left - 1, 0)
                if not self._calls_left:
                    self._stop()
        return results

    def _start(self) -> None:
        if not mx.metal.is_available():
            return self._give_up("this MLX has no Metal backend")
        try:
            mx.metal.start_capture(self._path)
        except RuntimeError as error:
            return self._give_up(f"{error} (it needs MTL_CAPTURE_ENABLED=1 and a new file)")
        self._started = True
        atexit.register(self._stop)

    def _stop(self) -> None:
        if self._started:
            self._started = False
            mx.metal.stop_capture()

    def _give_up(self, reason: str) -> None:
        self._calls_left = 0
        print(f"mps-opt: MPS_OPT_GPU_CAPTURE is ignored: {reason}", file=sys.stderr)


_capture_to = functools.cache(Capture)
