"""Integer arithmetic that wraps, truncates and never traps.

`mx.compile` hands a fused kernel to a C++ compiler, which assumes that signed integers do not
overflow. MLX's quotient floors, and dividing the least integer by -1 kills the process.
Unsigned arithmetic has none of these faults.
"""

from collections.abc import Callable

import numpy as np
from jaxlib.mlir import ir

from .....analysis.ranges import dtype_range
from .....dialects import mlx
from .....dialects.array import Array
from .....ir import dtypes
from .....ir.ops import users
from ...driver import range_of
from .common import always, bits_of, in_unsigned, reinterpret


def wrapping(op: ir.OpView, function: Callable[..., Array], *operands: Array) -> Array:
    return (
        in_unsigned(function, *operands)
        if _overflow_shows(op, operands[0])
        else function(*operands)
    )


def _overflow_shows(op: ir.OpView, x: Array) -> bool:
    """C++ computes narrow integers as `int`, and the hardware wraps what is only stored."""
    if x.dtype.itemsize < 4 or all(map(_only_stores, users(op.result))):
        return False
    return range_of(op.result) == dtype_range(x.dtype)


def _only_stores(op: ir.OpView) -> bool:
    """What a loop or a branch returns may be fused with the ops that follow it."""
    if op.name == "stablehlo.return":
        return op.operation.parent.name not in ("stablehlo.case", "stablehlo.if", "stablehlo.while")
    return op.name == "func.return"


def is_nonnegative(op: ir.OpView, index: int, x: Array) -> bool:
    return dtypes.kind(x.dtype) == "uint" or range_of(op.operands[index]).low >= 0


def absolute(op: ir.OpView, x: Array) -> Array:
    if is_nonnegative(op, 0, x):
        return x
    return reinterpret(_magnitude(x), x.dtype) if _overflow_shows(op, x) else mlx.abs(x)


def _magnitude(x: Array) -> Array:
    return _negated_where(x < 0, bits_of(x))


def _negated_where(condition: Array, x: Array) -> Array:
    return mlx.where(condition, -x, x)


def divide(op: ir.OpView, x: Array, y: Array) -> Array:
    """Truncates. As in XLA, dividing by zero sets every bit."""
    if is_nonnegative(op, 0, x) and is_nonnegative(op, 1, y):
        quotient = x // y
    elif (known := y.known) is not None and (known > 0).all():
        quotient = (x + mlx.select(x < 0, mlx.constant(known - 1, y.dtype), 0)) // y
    else:
        signed = _negated_where((x ^ y) < 0, _magnitude(x) // _magnitude(y))
        quotient = reinterpret(signed, x.dtype)
    return _unless_zero(
        op, y, quotient, reinterpret(mlx.constant(-1, dtypes.signed(x.dtype)), x.dtype)
    )


def remainder(op: ir.OpView, x: Array, y: Array) -> Array:
    """Has the dividend's sign. As in XLA, dividing by zero leaves the dividend."""
    if is_nonnegative(op, 0, x) and is_nonnegative(op, 1, y):
        rest = x % y
    elif (known := y.known) is not None and (known > 1).all():
        rest = x % mlx.where(x < 0, mlx.constant(-known, y.dtype), y)
    else:
        rest = reinterpret(_negated_where(x < 0, _magnitude(x) % _magnitude(y)), x.dtype)
    return _unless_zero(op, y, rest, x)


def _unless_zero(op: ir.OpView, divisor: Array, result: Array, otherwise: Array) -> Array:
    if always(divisor, lambda known: known != 0) or range_of(op.operands[1]).low > 0:
        return result
    return mlx.where(divisor.equals(0), otherwise, result)


def power(op: ir.OpView, x: Array, y: Array) -> Array:
    """A negative power truncates to 0, unless the base is 1 or -1."""
    result = in_unsigned(mlx.power, x, y)
    if is_nonnegative(op, 1, y):
        return result
    return mlx.select((y < 0) & x.differs(1) & x.differs(-1), 0, result)


def multiply_high(x: Array, y: Array) -> Array:
    """The upper half of the product at twice the width."""
    width = dtypes.bit_width(x.dtype)
    if width < 64:
        wide = np.dtype(f"{dtypes.kind(x.dtype)}{2 * width}")
        return ((x.astype(wide) * y.astype(wide)) >> width).astype(x.dtype)
    a, b, low = bits_of(x), bits_of(y), 2**32 - 1
    first = (a >> 32) * (b & low) + (((a & low) * (b & low)) >> 32)
    second = (a & low) * (b >> 32) + (first & low)
    high = (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)
    if x.dtype == dtypes.I64:
        high = high - mlx.select(x < 0, b, 0) - mlx.select(y < 0, a, 0)
    return reinterpret(high, x.dtype)
