"""The functions that the dags in TableGen call. Vocabulary.td says what each one means."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ....analysis.ranges import dtype_range
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes


def _splat_test(test: Callable[[Any], object]) -> Callable[[ir.Value], bool]:
    def matches(value: ir.Value) -> bool:
        number = hlo.splat_value(value)
        return number is not None and _is_ordinary(number.dtype) and bool(test(number))

    return matches


def _is_ordinary(dtype: np.dtype) -> bool:
    return dtype in dtypes.MLX_DTYPES and dtype != dtypes.C64


is_splat = _splat_test(lambda c: True)
is_zero = _splat_test(lambda c: c == 0)
is_positive_zero = _splat_test(lambda c: c == 0 and not np.signbit(c))
is_negative_zero = _splat_test(lambda c: c == 0 and np.signbit(c) == dtypes.is_float(c.dtype))
is_one = _splat_test(lambda c: c == 1)
is_two = _splat_test(lambda c: c == 2)
is_all_ones = _splat_test(lambda c: not dtypes.is_float(c.dtype) and np.invert(c) == 0)
is_lowest = _splat_test(lambda c: c == _ends(c.dtype)[0])
is_highest = _splat_test(lambda c: c == _ends(c.dtype)[1])


def _ends(dtype: np.dtype) -> tuple[float, float]:
    return (-np.inf, np.inf) if dtypes.is_float(dtype) else dtype_range(dtype)


def is_bool(x: Tensor) -> bool:
    return x.dtype == dtypes.BOOL


def is_float(x: Tensor) -> bool:
    return dtypes.is_float(x.dtype)


def is_discrete(x: Tensor) -> bool:
    return is_bool(x) or dtypes.is_integer(x.dtype)


def is_varying(x: Tensor) -> bool:
    return not is_splat(x.value)


def has_reciprocal(c: Tensor) -> bool:
    if not is_float(c):
        return False
    tiny = float(ml_dtypes.finfo(c.dtype).tiny)
    return tiny <= abs(_number(c)) <= 1 / tiny


def has_one_use(x: Tensor) -> bool:
    return len(list(itertools.islice(x.value.uses, 2))) == 1


def same_type(x: Tensor, y: Tensor) -> bool:
    return x.value.type == y.value.type


def is_identity(order: Sequence[int]) -> bool:
    return list(order) == list(range(len(order)))


def can_skip_convert(x: Tensor, middle: Tensor, result: Tensor) -> bool:
    if not all(_is_ordinary(y.dtype) for y in (x, middle, result)):
        return False
    # Out of range, an integer wraps where a float saturates.
    saturates = is_discrete(x) and is_float(middle) and dtypes.is_integer(result.dtype)
    return _holds(middle.dtype, x.dtype) and (not saturates or _holds(result.dtype, x.dtype))


def _holds(wide: np.dtype, narrow: np.dtype) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    low, high = _ends(narrow)
    if not dtypes.is_float(wide):
        return _ends(wide)[0] <= low and high <= _ends(wide)[1]
    if dtypes.is_float(narrow):
        return wide == narrow or wide.itemsize > narrow.itemsize
    return max(-low, high) <= 2 ** (ml_dtypes.finfo(wide).nmant + 1)


def zeros_like(x: Tensor) -> Tensor:
    return hlo.full(x.shape, 0, x.dtype)


def reciprocal(c: Tensor) -> Tensor:
    return hlo.full(c.shape, 1 / _number(c), c.dtype)


def _number(c: Tensor) -> float:
    return np.asarray(hlo.splat_value(c.value)).item()


def pick(items: Sequence[int], indices: Sequence[int]) -> list[int]:
    return [items[index] for index in indices]


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def opposite(direction: str) -> str:
    return {"EQ": "NE", "NE": "EQ", "LT": "GE", "GE": "LT", "GT": "LE", "LE": "GT"}[direction]
