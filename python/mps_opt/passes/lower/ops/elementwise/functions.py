"""Transcendental and special functions: MLX's own where they are accurate, or else a formula."""

import functools
import math
from collections.abc import Callable

from jaxlib.mlir import ir

from .....dialects import mlx
from .....dialects.array import Array
from .....ir import dtypes
from .....ir.ops import attr
from ...driver import current_target, lowers
from ...precision import beyond_float16
from ..custom_calls import lowers_custom_call
from . import complex as complex_numbers
from .common import bits_of, check_kernel, in_float32, reinterpret
from .decomposition import decomposed
from .zeros import sign_of_zero_matters

Function = Callable[..., Array]


def exp(x: Array) -> Array:
    """MLX's CPU kernel gives up at 88, short of where float32 overflows."""
    if not current_target().exp_has_full_range and x.dtype in (dtypes.F32, dtypes.BF16):
        return in_float32(lambda x: mlx.square(mlx.exp(x * 0.5)), x)
    return mlx.exp(x)


def erf(x: Array) -> Array:
    """MLX's CPU kernel loses every digit near zero, except in float64."""
    if not current_target().erf_is_accurate_near_zero and x.dtype != dtypes.F64:
        return decomposed("chlo.erf", x)
    return mlx.erf(x)


def erf_inv(x: Array) -> Array:
    """MLX computes this in float32, whatever the type."""
    return decomposed("chlo.erf_inv", x) if x.dtype == dtypes.F64 else mlx.erfinv(x)


def lgamma(x: Array) -> Array:
    """The formula is a rounding error away from the zero at 2, which is log(1!)."""
    return mlx.select(x.equals(2), 0, decomposed("chlo.lgamma", x))


def cbrt(x: Array) -> Array:
    """A Newton step makes up for the rounding of 1/3, and makes the roots of cubes exact."""
    root = mlx.sign(x) * mlx.power(mlx.abs(x), x.like(1 / 3))
    refined = root - (root - x / mlx.square(root)) / 3
    return mlx.where(mlx.isnan(refined), x, refined)


def next_after(x: Array, y: Array) -> Array:
    bits, sign_bit = bits_of(x), 1 << (dtypes.bit_width(x.dtype) - 1)
    stepped = mlx.where((y > x).equals(x > 0), bits + 1, bits - 1)
    least = mlx.select(y < 0, bits.like(sign_bit | 1), 1)
    neighbour = reinterpret(mlx.where(x.equals(0), least, stepped), x.dtype)
    return mlx.where((x < y) | (x > y), neighbour, mlx.where(mlx.isnan(x), x, y))


def _formulas(*names: str) -> dict[str, Function]:
    return {name: functools.partial(decomposed, name) for name in names}


REAL: dict[str, Function] = {
    "stablehlo.atan2": mlx.arctan2,
    "stablehlo.cbrt": functools.partial(in_float32, cbrt),
    "stablehlo.cosine": mlx.cos,
    "stablehlo.exp2": lambda x: mlx.power(x.like(2), x),
    "stablehlo.exponential": exp,
    "stablehlo.exponential_minus_one": mlx.expm1,
    "stablehlo.log": mlx.log,
    "stablehlo.log2": mlx.log2,
    "stablehlo.log_plus_one": mlx.log1p,
    "stablehlo.logistic": beyond_float16(mlx.sigmoid),
    "stablehlo.rsqrt": mlx.rsqrt,
    "stablehlo.sine": mlx.sin,
    "stablehlo.sqrt": mlx.sqrt,
    "stablehlo.tan": mlx.tan,
    "stablehlo.tanh": mlx.tanh,
    "chlo.acos": mlx.arccos,
    "chlo.acosh": mlx.arccosh,
    "chlo.asin": mlx.arcsin,
    "chlo.asinh": mlx.arcsinh,
    "chlo.atan": mlx.arctan,
    "chlo.atanh": mlx.arctanh,
    "chlo.cosh": mlx.cosh,
    "chlo.erf": erf,
    "chlo.erf_inv": erf_inv,
    "chlo.is_inf": mlx.isinf,
    "chlo.is_neg_inf": lambda x: x.equals(-math.inf),
    "chlo.is_pos_inf": lambda x: x.equals(math.inf),
    "chlo.lgamma": lgamma,
    "chlo.next_after": next_after,
    "chlo.sinh": mlx.sinh,
    "chlo.tan": mlx.tan,
    **_formulas("chlo.bessel_i1e", "chlo.digamma", "chlo.erfc", "chlo.polygamma", "chlo.zeta"),
}

# Where complex numbers need something else. Metal's square root, and the inverse functions that
# are built on it, cancel near the real axis.
COMPLEX: dict[str, Function] = {
    "stablehlo.atan2": complex_numbers.atan2,
    "stablehlo.cbrt": lambda z: mlx.power(z, z.like(1 / 3)),
    "stablehlo.exponential_minus_one": complex_numbers.expm1,
    "stablehlo.logistic": lambda z: 1 / (1 + mlx.exp(-z)),
    "stablehlo.rsqrt": complex_numbers.rsqrt,
    **_formulas("stablehlo.sqrt", "chlo.acos", "chlo.acosh", "chlo.asin", "chlo.asinh"),
    **_formulas("chlo.atan", "chlo.atanh"),
}

# JAX's kernels, and the names under which XLA passes on the CHLO ops that it implements itself.
CUSTOM_CALLS = {
    **{f"{p}_{f}_ffi": f"chlo.{f}" for p in ("cpu", "cu", "hip") for f in ("lgamma", "digamma")},
    **{
        f"{dialect}.{name}": f"chlo.{name}"
        for dialect in ("chlo", "mhlo")
        for name in ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "tan")
    },
}


@lowers(*REAL, broadcasts=True)
def function(op: ir.OpView, *operands: Array) -> Array:
    """On the CPU, the sine of -0 is +0."""
    result = apply(op.name, *operands)
    if op.name == "stablehlo.sine" and sign_of_zero_matters(op):
        return mlx.where(operands[0].equals(0), operands[0], result)
    return result


@lowers_custom_call(*CUSTOM_CALLS)
def kernel(op: ir.OpView, *operands: Array) -> Array:
    name = CUSTOM_CALLS[attr(op, "call_target_name")]
    takes = (
        ("float",) if name in ("chlo.digamma", "chlo.erf", "chlo.lgamma") else ("float", "complex")
    )
    check_kernel(op, operands=1, results=1, kinds=takes)
    return apply(name, *operands)


def apply(name: str, *operands: Array) -> Array:
    is_complex = operands[0].dtype == dtypes.C64
    return (COMPLEX if is_complex and name in COMPLEX else REAL)[name](*operands)
