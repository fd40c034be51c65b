"""An MLIR optimizer that compiles JAX programs to MLX."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# As `import jax` does, but we may load jaxlib first. Without it XLA logs every device it finds.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
# On CUDA, MLX raises after a few hundred different graphs or convolutions unless told not to.
os.environ.setdefault("MLX_ENABLE_CACHE_THRASHING_CHECK", "0")

from . import blas, settings
from .api import compile, explain, optimize
from .errors import (
    ArgumentError,
    DonatedError,
    InvalidModuleError,
    MpsOptError,
    OutOfMemoryError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from .hook.export import export
    from .hook.jit import jit
    from .hook.packed import quantize
    from .hook.transfer import to_jax, to_mlx
    from .profiling import profile
    from .runtime.executable import Executable

blas.load_openblas()

if settings.profile_wanted():
    importlib.import_module(".profiling", __name__).profile_until_exit(settings.trace_path())

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "DonatedError",
    "Executable",
    "InvalidModuleError",
    "MpsOptError",
    "OutOfMemoryError",
    "UnsupportedError",
    "compile",
    "explain",
    "export",
    "jit",
    "optimize",
    "profile",
    "quantize",
    "to_jax",
    "to_mlx",
]

# These import jax or mlx, which the compiler itself does without.
_LAZY = {
    "Executable": "runtime.executable",
    "export": "hook.export",
    "jit": "hook.jit",
    "profile": "profiling",
    "quantize": "hook.packed",
    "to_jax": "hook.transfer",
    "to_mlx": "hook.transfer",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    globals()[name] = getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
