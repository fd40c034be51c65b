"""A value of the mlx dialect, with the operators and methods of `mx.array`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..ir import dtypes
from ..ir.constants import constant_value
from ..ir.ops import attr, producer
from ..ir.sizes import Size
from ..ir.spans import Span
from ..ir.types import Typed
from .build import build, size_type

Scalar = bool | int | float | complex | np.generic


def constant(value: Scalar | Sequence[Scalar] | np.ndarray, dtype: np.dtype) -> Array:
    if isinstance(value, Size):
        return build("mlx.size", Array, [value, size_type(dtype)])[0].astype(dtype)
    return build("mlx.array", Array, [np.asarray(value, dtype)])[0]


def _operator(name: str, *, swapped: bool = False) -> Callable[[Array, Array | Scalar], Array]:
    def apply(self: Array, other: Array | Scalar) -> Array:
        operands = [self, self.like(other)]
        return build(f"mlx.{name}", Array, operands[::-1] if swapped else operands)[0]

    return apply


class Array(Typed):
    """Operators build the MLX call of the same name, with MLX's meaning: `//` floors.

    A Python scalar takes the dtype of the other operand. Methods that would change nothing
    build nothing.
    """

    __slots__ = ()
    __array_ufunc__ = None

    def like(self, other: Array | Scalar) -> Array:
        """`other` as an array, a scalar taking this one's dtype."""
        return other if isinstance(other, Array) else constant(other, self.dtype)

    @property
    def known(self) -> np.ndarray | None:
        """The elements, if this is a constant."""
        return constant_value(self.value)

    def astype(self, dtype: np.dtype) -> Array:
        if dtype == self.dtype:
            return self
        if self.dtype == dtypes.accumulator(dtype):
            widened = producer(self.value, "mlx.astype")
            if widened is not None and (source := Array(widened.operands[0])).dtype == dtype:
                return source
        return build("mlx.astype", Array, [self, dtype])[0]

    def view(self, dtype: np.dtype) -> Array:
        return self if dtype == self.dtype else build("mlx.view", Array, [self, dtype])[0]

    def reshape(self, shape: Sequence[int]) -> Array:
        earlier = producer(self.value, "mlx.reshape")
        source = self if earlier is None else Array(earlier.operands[0])
        if tuple(shape) == source.shape:
            return source
        return (
            self if tuple(shape) == self.shape else build("mlx.reshape", Array, [source, shape])[0]
        )

    def transpose(self, axes: Sequence[int]) -> Array:
        if list(axes) == list(range(self.ndim)):
            return self
        if (earlier := producer(self.value, "mlx.transpose")) is not None:
            first = attr(earlier, "axes")
            return Array(earlier.operands[0]).transpose([first[axis] for axis in axes])
        moved = [axis for axis in axes if self.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape([self.shape[axis] for axis in axes])
        return build("mlx.transpose", Array, [self, axes])[0]

    def broadcast_to(self, shape: Sequence[int]) -> Array:
        if tuple(shape) == self.shape:
            return self
        if (1,) * (len(shape) - self.ndim) + self.shape == tuple(shape):
            return self.reshape(shape)
        return build("mlx.broadcast_to", Array, [self, shape])[0]

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Array:
        slices = index if isinstance(index, tuple) else (index,)
        slices += (slice(None),) * (self.ndim - len(slices))
        bounds = [Span.of(s, size) for s, size in zip(slices, self.shape, strict=True)]
        if all(map(Span.is_whole, bounds, self.shape)):
            return self
        return build("mlx.getitem", Array, [self, *zip(*bounds, strict=True)])[0]

    def along(self, axis: int, taken: slice) -> Array:
        """A slice of one axis."""
        return self[(*[slice(None)] * axis, taken)]

    def __neg__(self) -> Array:
        return build("mlx.negative", Array, [self])[0]

    def __invert__(self) -> Array:
        name = "mlx.logical_not" if self.dtype == dtypes.BOOL else "mlx.bitwise_invert"
        return build(name, Array, [self])[0]

    def __bool__(self) -> bool:
        raise TypeError("an Array has no value at compile time; compare it with `is None`")

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("remainder")
    __matmul__ = _operator("matmul")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __xor__ = _operator("bitwise_xor")
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    equals, differs = _operator("equal"), _operator("not_equal")
