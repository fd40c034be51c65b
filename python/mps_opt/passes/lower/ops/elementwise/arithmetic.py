"""Sums, products, quotients and powers."""

from collections.abc import Callable

import numpy as np
from jaxlib.mlir import ir

from .....dialects import mlx
from .....dialects.array import Array
from .....errors import UnsupportedError
from .....ir import dtypes
from .....ir.ops import producer
from ...driver import lowers
from ..custom_calls import lowers_custom_call
from . import integers
from .common import always, bits_of, check_kernel, in_float32, reinterpret
from .conversions import without_low_bits

RING: dict[str, Callable[..., Array]] = {
    "stablehlo.add": mlx.add,
    "stablehlo.subtract": mlx.subtract,
    "stablehlo.multiply": mlx.multiply,
    "stablehlo.negate": mlx.negative,
    "chlo.square": mlx.square,
}
ON_BOOLEANS: dict[str, Callable[..., Array]] = {
    "stablehlo.add": mlx.bitwise_or,
    "stablehlo.multiply": mlx.bitwise_and,
    "chlo.square": lambda x: x,
}


@lowers(*RING, broadcasts=True)
def ring(op: ir.OpView, *operands: Array) -> Array:
    dtype = operands[0].dtype
    if dtype == dtypes.BOOL:
        return ON_BOOLEANS[op.name](*operands)
    if dtypes.kind(dtype) == "int":
        return integers.wrapping(op, RING[op.name], *operands)
    return RING[op.name](*operands)


@lowers("stablehlo.fma", broadcasts=True)
def fma(op: ir.OpView, x: Array, y: Array, z: Array) -> Array:
    """MLX has no fused multiply-add. Rounding the product shows only where the sum cancels it.

    It is exact for 16-bit floats in float32, and harmless in a step of Horner's rule.
    """
    earlier_step = any(producer(factor, op.name) is not None for factor in list(op.operands)[:2])
    is_horner = _is_coefficient(z) and (earlier_step or _is_coefficient(x) or _is_coefficient(y))
    if x.dtype.itemsize < 4 or is_horner:
        return in_float32(lambda x, y, z: x * y + z, x, y, z)
    (x_high, x_low), (y_high, y_low), product = _halves(x), _halves(y), x * y
    exact = x_high * y_high + z + x_high * y_low + x_low * y_high + x_low * y_low
    return mlx.where(mlx.isfinite(exact) & product.differs(0), exact, product + z)


def _is_coefficient(x: Array) -> bool:
    """A constant, or a choice between two, as in a polynomial with two ranges."""
    choice = producer(x.value, "mlx.where")
    sides = [x] if choice is None else Array.operands(choice)[1:]
    return all(side.known is not None for side in sides)


def _halves(x: Array) -> tuple[Array, Array]:
    """Two floats that add up to `x`, short enough for their products to be exact."""
    dropped = np.finfo(x.dtype).nmant // 2 + 1
    high = reinterpret(without_low_bits(bits_of(x), dropped), x.dtype)
    return high, x - high


@lowers("stablehlo.abs", broadcasts=True)
def absolute(op: ir.OpView, x: Array) -> Array:
    return integers.absolute(op, x) if dtypes.is_integer(x.dtype) else mlx.abs(x)


@lowers("stablehlo.sign", broadcasts=True)
def sign(op: ir.OpView, x: Array) -> Array:
    """`mx.sign` turns NaN and -0 into +0."""
    signs = mlx.sign(x)
    return mlx.where(signs.equals(0), x, signs) if dtypes.is_float(x.dtype) else signs


@lowers("stablehlo.divide", broadcasts=True)
def divide(op: ir.OpView, x: Array, y: Array) -> Array:
    return integers.divide(op, x, y) if dtypes.is_integer(x.dtype) else x / y


@lowers("stablehlo.remainder", broadcasts=True)
def remainder(op: ir.OpView, x: Array, y: Array) -> Array:
    """MLX's remainder has the divisor's sign, so the divisor is given the dividend's."""
    if dtypes.is_integer(x.dtype):
        return integers.remainder(op, x, y)
    if x.dtype == dtypes.C64:
        raise UnsupportedError("StableHLO does not define the remainder of complex numbers")
    size = y if always(y, lambda known: known > 0) else mlx.abs(y)
    return x % mlx.where(x < 0, -size, size)


@lowers("stablehlo.power", broadcasts=True)
def power(op: ir.OpView, x: Array, y: Array) -> Array:
    if dtypes.is_integer(x.dtype):
        return integers.power(op, x, y)
    if always(y, lambda known: known == 2):
        return mlx.square(x)
    result = mlx.power(x, y)
    return mlx.select(y.equals(0), 1, result) if x.dtype == dtypes.C64 else result


@lowers_custom_call("chlo.mulhi", "mhlo.mulhi")
def multiply_high_kernel(op: ir.OpView, *operands: Array) -> Array:
    check_kernel(op, operands=2, results=1, kinds=("int", "uint"))
    return integers.multiply_high(*operands)


@lowers("chlo.mulhi", broadcasts=True)
def multiply_high(op: ir.OpView, x: Array, y: Array) -> Array:
    return integers.multiply_high(x, y)
