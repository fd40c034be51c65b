"""The exact GELU in plain arithmetic, which MLX's CPU build runs far faster than its own `erf`."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes

# Below this, the extra calls cost more than they save.
_FEWEST_ELEMENTS = 1 << 16

# Φ(x) = 1/2 + x P(x²) / Q(x²), a minimax fit that is within 1e-8 for |x| up to the reach.
_REACH = 5.5
_P = (0.39894226, 0.03370664, 0.004667681, 0.00016722923, 6.3310904e-06, 2.2805663e-08)
_Q = (1.0, 0.2511562, 0.028560555, 0.0018755901, 7.307874e-05, 1.1975593e-06)


def rational_gelu(op: ir.OpView) -> Array | None:
    x = Array(op.operands[0])
    if x.size < _FEWEST_ELEMENTS or x.dtype == dtypes.F64:
        return None
    wide = x.astype(dtypes.F32)
    square = mlx.square(wide)
    near = square * _quintic(_P, square) / _quintic(_Q, square) + wide * 0.5
    far = wide * (wide > 0).astype(dtypes.F32)
    return mlx.where(square < _REACH**2, near, far).astype(x.dtype)


def _quintic(c: Sequence[float], x: Array) -> Array:
    """Horner's form would be deeper than what `mx.compile` makes one kernel of."""
    square = mlx.square(x)
    low, middle, high = (x * c[i + 1] + c[i] for i in (0, 2, 4))
    return high * mlx.square(square) + (middle * square + low)
