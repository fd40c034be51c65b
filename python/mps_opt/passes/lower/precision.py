"""Widens 16-bit floats where MLX would lose precision or range."""

from collections.abc import Callable

from ...dialects.array import Array
from ...ir import dtypes
from .driver import current_target


def widened_on_cpu(x: Array) -> Array:
    """A GPU's fused kernels compute in float32. The CPU build rounds to x's type at every step."""
    return x if current_target().fused_calls_compute_wide else x.astype(dtypes.accumulator(x.dtype))


def beyond_float16(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Computes float16 in float32, for an MLX function whose inner values would overflow."""

    def widened(x: Array) -> Array:
        return function(x.astype(dtypes.F32) if x.dtype == dtypes.F16 else x).astype(x.dtype)

    return widened
