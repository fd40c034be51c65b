"""Moves arrays between NumPy, JAX and MLX without changing a bit."""

import functools
import sys
from typing import Any

import mlx.core as mx
import numpy as np

from ..errors import UnsupportedError
from ..ir import dtypes
from ..ir.types import Shape, TensorType

TO_MLX_DTYPE = {d: getattr(mx, "bool_" if d == dtypes.BOOL else d.name) for d in dtypes.MLX_DTYPES}
_FROM_MLX_DTYPE = {ours: dtype for dtype, ours in TO_MLX_DTYPE.items()}


class WeakArray(mx.array):
    """An array that JAX promotes like a Python number. To MLX it is any other array."""

    __slots__ = ()


def weakened(array: mx.array) -> mx.array:
    array.__class__ = WeakArray
    return array


def is_mlx(array: Any) -> bool:
    return isinstance(array, mx.array)


def numpy_dtype(array: mx.array) -> np.dtype:
    return _FROM_MLX_DTYPE[array.dtype]


def mlx_dtype(dtype: np.dtype) -> mx.Dtype:
    """The MLX type that holds `dtype`. Float8 and int4 are held in bytes."""
    stored = dtypes.storage(dtype) if dtype in dtypes.MLIR_NAMES else dtype
    if stored not in TO_MLX_DTYPE:
        raise UnsupportedError(f"MLX has no {dtype}")
    return TO_MLX_DTYPE[stored]


def held_as(tensor_type: TensorType) -> tuple[Shape, mx.Dtype]:
    """A complex128 array, which only the host computes on, is held as pairs of float64."""
    shape, dtype = tensor_type
    return ((*shape, 2), mx.float64) if dtype == dtypes.C128 else (shape, mlx_dtype(dtype))


def on_host(array: Any) -> np.ndarray:
    """A NumPy or JAX array as a NumPy array in C order. PRNG keys give their bits."""
    if type(array).__name__ == "PRNGKeyArray":
        array = sys.modules["jax"].random.key_data(array)
    host = np.asarray(array, order="C")
    return host if host.dtype.isnative else host.astype(host.dtype.newbyteorder("="))


def to_mlx(array: Any) -> mx.array:
    if isinstance(array, mx.array):
        return array
    host = on_host(array)
    # Left to itself, MLX narrows float64.
    dtype = TO_MLX_DTYPE.get(host.dtype)
    if host.dtype == dtypes.C128:
        return mx.array(np.stack([host.real, host.imag], -1), mx.float64)
    if dtype is None:
        dtype = mlx_dtype(host.dtype)
        host = dtypes.to_storage(host)
    # NumPy calls an array contiguous whatever the strides of its unit axes, and MLX does not.
    return mx.array(host if min(host.strides, default=0) >= 0 else host.copy(), dtype)


def view_as_numpy(array: mx.array, dtype: np.dtype | None = None) -> np.ndarray:
    """Waits for `array` and shares its memory. `dtype` names the narrow type that it may hold."""
    if array.dtype == mx.bfloat16:
        return view_as_numpy(array.view(mx.uint16)).view(dtypes.BF16)
    # An error in the computation would be lost inside the buffer protocol.
    mx.eval(array)
    host = np.asarray(array)
    if dtype is not None and dtype == dtypes.C128:
        return np.ascontiguousarray(host).view(dtype).reshape(host.shape[:-1])
    return host if dtype is None or dtype in dtypes.MLX_DTYPES else dtypes.from_storage(host, dtype)


def to_numpy(array: mx.array, dtype: np.dtype | None = None) -> np.ndarray:
    return view_as_numpy(array, dtype).copy()


@functools.cache
def no_value() -> mx.array:
    """A scalar whose evaluation raises RuntimeError: a placeholder that has outlived its trace."""
    placeholders = []

    def keep(x: mx.array) -> mx.array:
        placeholders.append(x)
        return x

    mx.vmap(keep)(mx.array([False]))
    return placeholders[0]
