"""Tensor types, as plain Python values. A size in a shape may be symbolic: see sizes.py."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from jaxlib.mlir import ir

from ..errors import NotAStaticTensorError as NotAStaticTensorError
from . import dtypes, sizes

Shape = tuple[int, ...]

# NumPy cannot describe an array beyond these, not even a broadcast one.
_MAX_RANK, _MAX_ELEMENTS = 64, 1 << 58


class TensorType(NamedTuple):
    shape: Shape
    dtype: np.dtype

    def __str__(self) -> str:
        axes = "".join("?x" if isinstance(n, sizes.Size) else f"{n}x" for n in self.shape)
        named = ", ".join(str(n) for n in self.shape if isinstance(n, sizes.Size))
        encoding = f', "{named}"' if named else ""
        return f"tensor<{axes}{dtypes.MLIR_NAMES[self.dtype]}{encoding}>"


_caches: list[dict[Any, Any]] = []


def pass_cache() -> dict[Any, Any]:
    """A cache of types or attributes, emptied after each pass since they keep a context alive.

    Asking the bindings is the bulk of a pass's time.
    """
    _caches.append({})
    return _caches[-1]


def forget_cached_types() -> None:
    for cache in _caches:
        cache.clear()


_from_mlir: dict[ir.Type, TensorType] = pass_cache()
_to_mlir: dict[tuple[ir.Context, TensorType], ir.Type] = pass_cache()


def from_mlir(mlir_type: ir.Type) -> TensorType:
    known = _from_mlir.get(mlir_type)
    if known is None:
        if (shape := _shape_of(mlir_type)) is None:
            raise NotAStaticTensorError(f"{mlir_type} is not a tensor with a static shape")
        dtype = dtypes.BY_MLIR_NAME.get(str(mlir_type.element_type))
        if dtype is None:
            raise NotAStaticTensorError(f"the element type of {mlir_type} is not supported")
        fixed = (size for size in mlir_type.shape if size > 0)
        if len(shape) > _MAX_RANK or math.prod(fixed) > _MAX_ELEMENTS:
            raise NotAStaticTensorError(f"{mlir_type} is larger than any array can be")
        known = _from_mlir[mlir_type] = TensorType(shape, dtype)
    return known


def _shape_of(mlir_type: ir.Type) -> Shape | None:
    if not isinstance(mlir_type, ir.RankedTensorType):
        return None
    shape = tuple(mlir_type.shape)
    if mlir_type.has_static_shape:
        return shape
    if not isinstance(encoding := mlir_type.encoding, ir.StringAttr):
        return None
    try:
        named = list(sizes.parse(f"[{encoding.value}]"))
    except ValueError:
        return None
    if len(named) != sum(size < 0 for size in shape):
        return None
    return tuple(named.pop(0) if size < 0 else size for size in shape)


def to_mlir(tensor_type: TensorType) -> ir.Type:
    key = (ir.Context.current, tensor_type)
    known = _to_mlir.get(key)
    if known is None:
        known = _to_mlir[key] = ir.Type.parse(str(tensor_type))
    return known


def element_type(dtype: np.dtype) -> ir.Type:
    return to_mlir(TensorType((), dtype)).element_type


def type_of(value: ir.Value) -> TensorType:
    mlir_type = value.type
    return _from_mlir.get(mlir_type) or from_mlir(mlir_type)


class Typed:
    """An SSA value together with its shape and dtype."""

    __slots__ = ("dtype", "shape", "value")

    def __init__(self, value: ir.Value, known_type: TensorType | None = None) -> None:
        self.value = value
        self.shape, self.dtype = known_type or type_of(value)

    @classmethod
    def operands(cls, op: ir.OpView) -> list[Self]:
        return list(map(cls, op.operands))

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.type})"
