"""What the C++ layer calls to compile, run and transfer. src/backend.h is the other side."""

import mps_opt  # noqa: F401  Before MLX, which then gets OpenBLAS.

# isort: split
import mlx.core as mx
import numpy as np

from mps_opt import UnsupportedError
from mps_opt.runtime.arrays import to_mlx, view_as_numpy

from .element_types import dtype_of
from .evaluation import start, wait, wait_alone, wait_briefly
from .partitioning import partitioning_for
from .program import Program

__all__ = [
    "address",
    "compile",
    "deserialize",
    "dtype_of",
    "from_host",
    "memory_use",
    "start",
    "to_host",
    "wait",
    "wait_alone",
    "wait_briefly",
]


# It copies, as it must: the array that it is given borrows JAX's memory.
from_host = to_mlx


def compile(module: bytes, options: bytes) -> Program:
    return Program(module, partitioning_for(options))


def deserialize(serialized: bytes) -> Program:
    return Program.from_serialized(serialized)


def address(array: mx.array) -> int:
    view = view_as_numpy(array)
    if not view.flags.c_contiguous:
        raise UnsupportedError("the array is a strided view, which no pointer describes")
    return view.ctypes.data


def to_host(array: mx.array, destination: np.ndarray) -> None:
    destination[...] = view_as_numpy(array, destination.dtype)


def memory_use() -> tuple[int, int, int, int]:
    return (
        mx.get_active_memory(),
        mx.get_peak_memory(),
        mx.get_memory_limit(),
        mx.get_cache_memory(),
    )
