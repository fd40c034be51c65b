"""Turns a kernel's text into a function of MLX arrays."""

import concurrent.futures
import ctypes
import functools
import hashlib
import math
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from ...targets.kernels import prelude
from . import native

Arrays = list[mx.array]
Launch = Callable[..., Arrays]
Types = Sequence[tuple[tuple[int, ...], mx.Dtype]]

# Each core is given at least this much of a kernel's estimated time.
_LEAST_SECONDS_OF_A_PART = 100e-6
# MLX passes a smaller input in the `constant` address space.
_FEWEST_DEVICE_ELEMENTS = 8
_METAL_TYPES = {
    mx.float32: "float",
    mx.float16: "half",
    mx.bfloat16: "bfloat16_t",
    mx.bool_: "bool",
}
_POSITIONS = (
    "thread_position_in_grid",
    "threadgroup_position_in_grid",
    "thread_position_in_threadgroup",
)


class Text(NamedTuple):
    language: str
    source: str
    inputs: Types
    results: Types
    threads: int = 0
    threadgroup: int = 0
    # An estimate, by which a CPU kernel is shared among cores.
    seconds: float = 0.0

    @property
    def digest(self) -> str:
        return _digest(repr(self) + prelude(self.language))


@functools.lru_cache(1024)
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def is_lazy(text: Text) -> bool:
    """Whether MLX itself launches the kernel, as part of its graph."""
    return text.language != "cpu" and getattr(mx, text.language).is_available()


def can_run(text: Text, *, may_emulate: bool) -> bool:
    if is_lazy(text):
        return True
    is_native = text.language == "cpu" or (text.language == "metal" and may_emulate)
    return is_native and native.compiler() is not None


def launcher(text: Text) -> Launch:
    if is_lazy(text):
        return on_the_gpu(text)
    return _on_the_cpu(text) if text.language == "cpu" else _emulated(text)


def as_cpp(text: Text) -> tuple[str, ...]:
    """What a C++ compiler is given: the source of a function `run`, and flags."""
    if text.language == "cpu":
        return textwrap.dedent(text.source), "-O2", "-std=c++17"
    return _emulation_source(text), "-O1", "-std=c++20"


def on_the_gpu(text: Text) -> Launch:
    kernel = getattr(mx.fast, f"{text.language}_kernel")(
        name=f"generated_{text.digest[:12]}",
        input_names=[f"in{n}" for n in range(len(text.inputs))],
        output_names=[f"out{n}" for n in range(len(text.results))],
        source=text.source,
        header=prelude(text.language),
    )
    shapes, types = map(list, zip(*text.results, strict=True))
    options = {"grid": (text.threads, 1, 1), "threadgroup": (text.threadgroup, 1, 1)}
    return lambda *arrays: kernel(
        inputs=list(arrays), output_shapes=shapes, output_dtypes=types, stream=mx.gpu, **options
    )


def _address(x: mx.array | np.ndarray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memoryview(x)))  # type: ignore[arg-type]


def _in_order(arrays: Sequence[mx.array], outputs: Arrays) -> Arrays:
    """Evaluates both, and gives `arrays` in row-major order."""
    ordered = [mx.contiguous(x, stream=mx.cpu) for x in arrays]
    mx.eval(ordered, outputs)
    return ordered


def _allocated(text: Text) -> Arrays:
    return [mx.empty(shape, dtype, stream=mx.cpu) for shape, dtype in text.results]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _helpers(process: int) -> concurrent.futures.Executor:
    """A fork has none of its parent's threads."""
    return concurrent.futures.ThreadPoolExecutor(_cores(), "mps-opt-kernel")


def _in_parts(
    run: Callable[..., None], buffers: Sequence[mx.array | np.ndarray], parts: int
) -> None:
    """ctypes lets go of the GIL for each part."""
    table = (ctypes.c_void_p * len(buffers))(*map(_address, buffers))
    started = []
    try:
        for part in range(1, parts):
            # Each holds the buffers, in case this thread is interrupted.
            started.append(
                _helpers(os.getpid()).submit(lambda n, _: run(table, n, parts), part, buffers)
            )
    except RuntimeError:
        pass  # Python is shutting down, and starts no more threads.
    for part in (0, *range(len(started) + 1, parts)):
        run(table, part, parts)
    for part, future in enumerate(started, 1):
        # What no helper has begun is sooner done here.
        run(table, part, parts) if future.cancel() else future.result()


def _on_the_cpu(text: Text) -> Launch:
    run = native.build(*as_cpp(text))
    parts = max(1, min(_cores(), int(text.seconds / _LEAST_SECONDS_OF_A_PART)))

    def launch(*arrays: mx.array) -> Arrays:
        outputs = _allocated(text)
        _in_parts(run, [*_in_order(arrays, outputs), *outputs], parts)
        return outputs

    return launch


def _emulated(text: Text) -> Launch:
    """Metal's text as C++. It gets buffers of the exact size, which a sanitizer can watch."""
    run = native.build(*as_cpp(text))

    def launch(*arrays: mx.array) -> Arrays:
        outputs = _allocated(text)
        views = (memoryview(x) for x in _in_order(arrays, outputs))  # type: ignore[arg-type]
        given = [np.frombuffer(bytes(view), np.uint8).copy() for view in views]
        # Metal does not clear a buffer.
        made = [np.full(x.nbytes, 0xA5, np.uint8) for x in outputs]
        _in_parts(run, [*given, *made], 1)
        for x, data in zip(outputs, made, strict=True):
            ctypes.memmove(_address(x), _address(data), x.nbytes)
        return outputs

    return launch


def _emulation_source(text: Text) -> str:
    """The kernel with the signature that `mx.fast.metal_kernel` writes, and a loop to run it."""
    parameters, arguments = [], []
    for number, (shape, dtype) in enumerate([*text.inputs, *text.results]):
        is_input = number < len(text.inputs)
        name = f"in{number}" if is_input else f"out{number - len(text.inputs)}"
        element = _METAL_TYPES.get(dtype) or f"{str(dtype).rpartition('.')[2]}_t"
        space = "constant" if is_input and math.prod(shape) < _FEWEST_DEVICE_ELEMENTS else "device"
        is_scalar = is_input and not shape
        declared = f"{'const ' * is_input}{space} {element}{'&' if is_scalar else '*'}"
        parameters.append(f"{declared} {name} [[buffer({number})]]")
        arguments.append(f"{'*' * is_scalar}({element}*)buffers[{number}]")
    used = [name for name in _POSITIONS if name in text.source]
    parameters += [f"uint3 {name} [[{name}]]" for name in used]
    returned = "Thread" if "threadgroup_barrier" in text.source else "void"
    groups = -(-text.threads // text.threadgroup)
    positions = ", ".join(f"uint3 {name}" for name in _POSITIONS)
    return f"""\
#include "metal_on_cpu.h"
{prelude("metal")}
[[kernel]] static {returned} generated({", ".join(parameters)}) {{
{text.source}
}}

extern "C" void run(void** buffers, long, long) {{
  dispatch<{text.threadgroup}>(0, {groups}, [=]({positions}) {{
    return generated({", ".join([*arguments, *used])});
  }});
}}
"""
