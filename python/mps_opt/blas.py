"""Gives MLX the system's OpenBLAS. Its Linux wheel links the slow reference BLAS.

The dynamic linker binds MLX's calls when `mlx.core` is imported, to a global library first.
"""

import contextlib
import ctypes
import sys

from . import settings

LIBRARY = "libopenblas.so.0"


def load_openblas() -> None:
    if _is_wanted() and "mlx.core" not in sys.modules:
        with contextlib.suppress(OSError):
            ctypes.CDLL(LIBRARY, ctypes.RTLD_GLOBAL)


def came_too_late() -> bool:
    """Whether OpenBLAS is installed, and MLX does without it because it was imported first."""
    try:
        return _is_wanted() and bool(ctypes.CDLL(LIBRARY))
    except OSError:
        return False


def _is_wanted() -> bool:
    """A BLAS that the user preloaded is left in place."""
    is_slow = sys.platform == "linux" and not hasattr(ctypes.CDLL(None), "cblas_sgemm")
    return is_slow and settings.openblas_wanted()
