"""Type rules of constants and elementwise ops."""

import numpy as np

from ...ir import dtypes
from ...ir.types import Shape, TensorType, Typed
from . import check, type_rule
from .common import broadcast_shapes, check_same_dtype


@type_rule
def dense_value(*, value: np.ndarray) -> TensorType:
    check(value.dtype in dtypes.MLX_DTYPES, "cannot hold {}, which MLX lacks", value.dtype)
    return TensorType(value.shape, value.dtype)


@type_rule
def size_value(*, value: int, dtype: np.dtype) -> TensorType:
    check(dtype in (dtypes.I32, dtypes.I64), "gives i32 or i64, not {}", dtype)
    return TensorType((), dtype)


@type_rule
def arange(*, stop: int, dtype: np.dtype) -> TensorType:
    check(stop >= 0, "cannot count up to {}", stop)
    return TensorType((stop,), dtype)


@type_rule
def broadcast(*operands: Typed, **_: object) -> TensorType:
    check_same_dtype(*operands)
    return TensorType(broadcast_shapes(*(x.shape for x in operands)), operands[0].dtype)


@type_rule
def predicate(*operands: Typed) -> TensorType:
    return TensorType(broadcast(*operands).shape, dtypes.BOOL)


@type_rule
def real_valued(x: Typed) -> TensorType:
    return TensorType(x.shape, dtypes.real_part(x.dtype))


@type_rule
def where(condition: Typed, x: Typed, y: Typed) -> TensorType:
    check_same_dtype(x, y)
    return TensorType(broadcast_shapes(condition.shape, x.shape, y.shape), x.dtype)


@type_rule
def with_dtype(x: Typed, *, dtype: np.dtype) -> TensorType:
    return TensorType(x.shape, dtype)


@type_rule
def view(x: Typed, *, dtype: np.dtype) -> TensorType:
    if dtype.itemsize == x.dtype.itemsize:
        return TensorType(x.shape, dtype)
    check(x.ndim > 0, "cannot change the width of a scalar")
    length, rest = divmod(x.shape[-1] * x.dtype.itemsize, dtype.itemsize)
    check(rest == 0, "cannot view the last axis of {} as {}", x.type, dtype)
    return TensorType((*x.shape[:-1], length), dtype)


@type_rule
def random(*, shape: Shape) -> TensorType:
    check(all(size >= 0 for size in shape), "cannot draw an array of shape {}", shape)
    return TensorType(shape, dtypes.F32)
