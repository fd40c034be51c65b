"""StableHLO's elementwise ops in NumPy. Where the spec leaves a result open, they refuse."""

import math
from collections.abc import Callable

import numpy as np

from ..ir import dtypes


class NotEvaluable(Exception):
    """The result is unknown at compile time, implementation-defined, or too large."""


def need(holds: object) -> None:
    if not holds:
        raise NotEvaluable


def convert(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    need(x.dtype != dtypes.C64)
    if dtypes.is_float(x.dtype) and dtypes.is_integer(dtype):
        x = np.trunc(x.astype(dtypes.F64))
        bounds = np.iinfo(dtype)
        need(np.all((x >= bounds.min) & (x < float(bounds.max + 1))))
    return x.astype(dtype)


def _in_float64(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def apply(*operands: np.ndarray) -> np.ndarray:
        need(dtypes.is_float(operands[0].dtype))
        return function(*(x.astype(dtypes.F64) for x in operands))

    return apply


def _remainder(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if dtypes.is_float(x.dtype):
        return _in_float64(np.fmod)(x, y)
    need(np.all(y != 0) and not np.any((y == -1) & (x == np.iinfo(x.dtype).min)))
    return np.fmod(x, y)


def _divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x / y if dtypes.is_float(x.dtype) else (x - _remainder(x, y)) // y


def _power(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if dtypes.is_float(x.dtype):
        return _in_float64(np.power)(x, y)
    need(np.all((y >= 0) & (y < 64)))
    return np.power(x, y)


def _maximum(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if not dtypes.is_float(x.dtype):
        return np.maximum(x, y)
    return np.where((x == 0) & (y == 0), x + y, np.maximum(x, y))  # +0 is above -0.


def _minimum(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -_maximum(-x, -y) if dtypes.is_float(x.dtype) else np.minimum(x, y)


def _shift(
    function: np.ufunc, seen_as: Callable[[np.dtype], np.dtype]
) -> Callable[..., np.ndarray]:
    def apply(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        need(np.all((y >= 0) & (y < dtypes.bit_width(x.dtype))))
        return function(x.astype(seen_as(x.dtype)), y.astype(seen_as(x.dtype)))

    return apply


def _round_away(x: np.ndarray) -> np.ndarray:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


COMPARISONS: dict[str, Callable[..., np.ndarray]] = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}

# The caller casts each result to the op's element type.
ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "cbrt": _in_float64(np.cbrt),
    "ceil": _in_float64(np.ceil),
    "clamp": lambda low, x, high: _minimum(_maximum(x, low), high),
    "complex": lambda x, y: (
        np.stack(np.broadcast_arrays(x, y), -1).astype(dtypes.F32).view(dtypes.C64)[..., 0]
    ),
    "cosine": _in_float64(np.cos),
    "divide": _divide,
    "exp2": _in_float64(np.exp2),
    "exponential": lambda x: np.exp(x.astype(dtypes.C128 if x.dtype == dtypes.C64 else dtypes.F64)),
    "exponential_minus_one": _in_float64(np.expm1),
    "floor": _in_float64(np.floor),
    "imag": np.imag,
    "is_finite": np.isfinite,
    "log": _in_float64(np.log),
    "log_plus_one": _in_float64(np.log1p),
    "logistic": _in_float64(lambda x: 1 / (1 + np.exp(-x))),
    "maximum": _maximum,
    "minimum": _minimum,
    "multiply": np.multiply,
    "negate": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "power": _power,
    "real": np.real,
    "remainder": _remainder,
    "round_nearest_afz": _in_float64(_round_away),
    "round_nearest_even": _in_float64(np.rint),
    "rsqrt": _in_float64(lambda x: 1 / np.sqrt(x)),
    "select": np.where,
    "shift_left": _shift(np.left_shift, dtypes.unsigned),
    "shift_right_arithmetic": _shift(np.right_shift, dtypes.signed),
    "shift_right_logical": _shift(np.right_shift, dtypes.unsigned),
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
    "sine": _in_float64(np.sin),
    "sqrt": _in_float64(np.sqrt),
    "subtract": np.subtract,
    "tan": _in_float64(np.tan),
    "tanh": _in_float64(np.tanh),
    "xor": np.bitwise_xor,
}

# Ops that formulas are read through, but that are never folded.
COMPOSITE: dict[str, Callable[..., np.ndarray]] = {
    "erf": _in_float64(np.vectorize(math.erf)),
    "erfc": _in_float64(np.vectorize(math.erfc)),
    "fma": _in_float64(lambda a, b, c: a * b + c),
    "mps.relu": lambda x: np.maximum(x, 0),
    "mps.sigmoid": ELEMENTWISE["logistic"],
    "square": np.square,
}
