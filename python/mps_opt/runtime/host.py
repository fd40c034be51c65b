"""Runs the regions that placement gave to the host, on XLA's CPU backend."""

import functools
import re
from collections.abc import Callable
from typing import Any

import mlx.core as mx

from ..artifact import HostProgram
from ..compiler import compiler_lock
from ..dialects.rules.host import signature_of
from ..errors import UnsupportedError
from ..ir import bindings
from ..ir.context import parse
from .arrays import to_mlx, view_as_numpy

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
        import numpy as np

        with compiler_lock:
            takes, gives = signature_of(self._program.text)
        executable, devices = self._compile(), _client().local_devices()
        sharding = jax.device_put(np.int32(0), devices[0]).sharding
        types = [jax.core.ShapedArray(shape, dtype) for shape, dtype in takes]
        put, execute = bindings.quick_device_put(), executable.execute

        def run(arrays: tuple[mx.array, ...]) -> list[mx.array]:
            mx.eval(arrays)
            buffers = [
                put(aval, sharding, [view_as_numpy(x, aval.dtype)], devices, enable_x64=True)
                for x, aval in zip(arrays, types, strict=True)
            ]
            if not gives:
                executable.execute_with_token(buffers)[1].block_until_ready()
                return []
            results = execute(buffers)
            results[0].block_until_ready()  # Unlike a read, this wait lets Ctrl-C in.
            return list(map(to_mlx, results))

        return run

    def _compile(self) -> Any:
        from jax.extend import backend

        text, client = self._program.text, _client()
        if "@lapack_" in text:
            bindings.initialize_lapack()
        count = 1 + max(map(int, _CALLBACK.findall(text)), default=-1)
        callbacks = [functools.partial(self._call_back, index) for index in range(count)]
        devices, options = bindings.device_list(client.devices()), backend.get_compile_options(1, 1)
        try:
            return client.compile_and_load(parse(text.encode()), devices, options, callbacks)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            message = f"{self._program.reason}, and XLA's CPU backend cannot run it either: {cause}"
            raise UnsupportedError(message, self._program.source) from None

    def _call_back(self, index: int, *arrays: Any) -> tuple[Any, ...]:
        return tuple(self._callbacks[index](*arrays) or ())
