"""DLPack export, which jaxlib offers only for the platforms that it knows.

The consumer gets a copy on JAX's CPU backend. MLX's own memory may be shared with other arrays.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

from . import PLATFORM, internals

# DLPack's number for main memory.
_CPU = 1


def register() -> None:
    array_class: Any = internals.ArrayImpl
    array_class.__dlpack__ = _exporting(array_class.__dlpack__)
    array_class.__dlpack_device__ = _locating(array_class.__dlpack_device__)


def _is_ours(array: jax.Array) -> bool:
    return [device.platform for device in array.devices()] == [PLATFORM]


def _exporting(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def export(array: jax.Array, **options: Any) -> Any:
        if not _is_ours(array):
            return original(array, **options)
        if options.get("copy") is False:
            raise BufferError("an array of the mlx platform is exported as a copy")
        copy = jax.device_put(jax.device_get(array), jax.local_devices(backend="cpu")[0])
        return original(copy, **options)

    return export


def _locating(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def locate(array: jax.Array) -> Any:
        return (_CPU, 0) if _is_ours(array) else original(array)

    return locate
