"""Runs the regions that placement gave to the host, on XLA's CPU backend."""

import functools
import re
from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np
from jaxlib.mlir import ir

from ..artifact import HostProgram
from ..compiler import compiler_lock
from ..dialects.rules.host import signature_of
from ..errors import UnsupportedError
from ..ir import bindings
from ..ir.context import parse, working_on
from .arrays import view_as_numpy
from .host_results import PLAIN, Results

_CALLBACK = re.compile(r"_callback\(.*?\bindex = (\d+)")


@functools.cache
def _client() -> Any:
    """One of our own, since JAX's may be left out of its platforms, or span several processes."""
    return bindings.make_cpu_client()


class HostRegion:
    """A function of MLX arrays. XLA compiles it at the first call, which may never come."""

    def __init__(self, program: HostProgram, callbacks: Any) -> None:
        self._program, self._callbacks = program, callbacks

    def __call__(self, *arrays: mx.array) -> Any:
        results = self._run(arrays)
        return results[0] if len(results) == 1 else results

    @functools.cached_property
    def _run(self) -> Callable[[tuple[mx.array, ...]], list[mx.array]]:
        import jax

        with compiler_lock:
            takes, gives = signature_of(self._program.text)
            module, results = parse(self._program.text.encode()), Results(gives)
            with working_on(module):
                results.join_in(module)
        executable, devices = self._compile(module), _client().local_devices()
        sharding = jax.device_put(np.int32(0), devices[0]).sharding
        types = [jax.core.ShapedArray(shape, dtype) for shape, dtype in takes]
        put = bindings.quick_device_put()

        # The general conversions would be most of the time of a small region.
        viewers = [
            np.asarray if dtype in PLAIN else functools.partial(view_as_numpy, dtype=dtype)
            for _, dtype in takes
        ]

        def run(arrays: tuple[mx.array, ...]) -> list[mx.array]:
            mx.eval(arrays)
            buffers = [
                put(aval, sharding, [view(x)], devices, enable_x64=True)
                for x, view, aval in zip(arrays, viewers, types, strict=True)
            ]
            if not gives:
                executable.execute_with_token(buffers)[1].block_until_ready()
                return []
            made = executable.execute_sharded(buffers).disassemble_into_single_device_arrays()
            made[0][0].block_until_ready()  # Unlike a read, this wait lets Ctrl-C in.
            return results.to_mlx([y for (y,) in made])

        return run

    def _compile(self, module: ir.Module) -> Any:
        from jax.extend import backend

        text, client = self._program.text, _client()
        if "@lapack_" in text:
            bindings.initialize_lapack()
        count = 1 + max(map(int, _CALLBACK.findall(text)), default=-1)
        callbacks = [functools.partial(self._call_back, index) for index in range(count)]
        devices, options = bindings.device_list(client.devices()), backend.get_compile_options(1, 1)
        try:
            return client.compile_and_load(module, devices, options, callbacks)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            message = f"{self._program.reason}, and XLA's CPU backend cannot run it either: {cause}"
            raise UnsupportedError(message, self._program.source) from None

    def _call_back(self, index: int, *arrays: Any) -> tuple[Any, ...]:
        return tuple(self._callbacks[index](*arrays) or ())
