"""The engine under test: MLX, from NumPy arrays to NumPy arrays."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import mlx.core as mx
import numpy as np

from .. import api
from ..runtime.arrays import to_numpy
from ..runtime.executable import Executable


def full_precision() -> AbstractContextManager[object]:
    """A context without the newest GPUs' coarse float32 matmul, which no tolerance allows for."""
    return mx.config.scoped_update(MLX_ENABLE_TF32=0)


def run_on_mlx(module: Any, arrays: Sequence[np.ndarray], **options: Any) -> list[np.ndarray]:
    """`options` are those of `mps_opt.compile`."""
    return run_executable(api.compile(module, **options), arrays)


def run_executable(executable: Executable, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    with full_precision():
        typed = zip(executable(*arrays), executable.results, strict=True)
        return [to_numpy(y, dtype) for y, (_, dtype) in typed]
