"""Checks arguments against the types that a program takes."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from ..errors import ArgumentError, DonatedError
from ..ir import dtypes
from ..ir.signatures import bind
from ..ir.sizes import is_symbolic
from ..ir.types import Shape, TensorType
from .arrays import WeakArray, held_as, numpy_dtype, on_host, to_mlx
from .donation import Donated

_HANDLES = frozenset({mx.array, WeakArray})
_shape_and_dtype = operator.attrgetter("shape", "dtype")


class Signature:
    """`noun` is what an error calls one of the arrays."""

    def __init__(
        self, types: Sequence[TensorType], noun: str = "argument", constraints: Sequence[int] = ()
    ) -> None:
        self._types, self._noun, self._constraints = types, noun, constraints
        self._is_symbolic = any(is_symbolic(shape) for shape, _ in types)
        if self._is_symbolic:
            self._fixed = functools.lru_cache(1024)(self._fix)
        self._expected = list(map(held_as, types))

    def matches(self, arrays: Sequence[Any]) -> bool:
        """Whether `arrays` are all MLX arrays of exactly the right types."""
        all_mlx = _HANDLES.issuperset(map(type, arrays))
        if all_mlx and self._is_symbolic:
            return self.admits(arrays) and self.at_sizes_of(arrays).matches(arrays)
        return all_mlx and list(map(_shape_and_dtype, arrays)) == self._expected

    def admits(self, arrays: Sequence[Any]) -> bool:
        """Whether the shapes of `arrays` are among those that symbolic types stand for."""
        try:
            self.at_sizes_of(arrays)
        except ArgumentError:
            return False
        return True

    def at_sizes_of(self, arrays: Sequence[Any]) -> "Signature":
        return self._fixed(tuple(tuple(getattr(x, "shape", ())) for x in arrays))

    def _fix(self, shapes: tuple[Shape, ...]) -> "Signature":
        check_count(len(self._types), shapes, self._noun)
        try:
            bind([shape for shape, _ in self._types], shapes, self._constraints)
        except ValueError as error:
            raise ArgumentError(str(error)) from None
        types = [TensorType(shape, x.dtype) for shape, x in zip(shapes, self._types, strict=True)]
        return Signature(types, self._noun)

    def convert(self, arrays: Sequence[Any]) -> tuple[mx.array, ...]:
        """Moves `arrays` to MLX. Those that are there already are left to `matches`."""
        check_count(len(self._types), arrays, self._noun)
        if self._is_symbolic:
            return self.at_sizes_of(arrays).convert(arrays)
        return tuple(
            x if type(x) is mx.array else self._checked(i, x) for i, x in enumerate(arrays)
        )

    def check(self, arrays: Sequence[Any]) -> tuple[mx.array, ...]:
        """Moves `arrays` to MLX, and raises `ArgumentError` for the first of a wrong type."""
        check_count(len(self._types), arrays, self._noun)
        if self._is_symbolic:
            return self.at_sizes_of(arrays).check(arrays)
        return tuple(self._checked(i, x) for i, x in enumerate(arrays))

    def _checked(self, index: int, array: Any) -> mx.array:
        expected, name = self._types[index], f"{self._noun} {index}"
        if isinstance(array, mx.array) and type(array) is not Donated:
            if _shape_and_dtype(array) == self._expected[index]:
                return mx.array.__copy__(array)
        elif type(array) in (bool, int, float, complex):
            array = _typed_scalar(array, expected.dtype, name)
        given = type_of_array(array, name)
        if given != expected:
            raise ArgumentError(f"{name} must be {_spelled(expected)}, but is {_spelled(given)}")
        return to_mlx(array)


def check_count(count: int, arrays: Sequence[Any], noun: str = "argument") -> None:
    if len(arrays) != count:
        packed = len(arrays) == 1 and isinstance(arrays[0], list | tuple)
        hint = "; pass them one by one, as in exe(*arrays)" if packed else ""
        raise ArgumentError(f"expected {count} {noun}{'s' * (count != 1)}, got {len(arrays)}{hint}")


def type_of_array(array: Any, name: str) -> TensorType:
    if type(array) is Donated:
        raise DonatedError(f"{name} was donated to an earlier call")
    if isinstance(array, mx.array):
        return TensorType(tuple(array.shape), numpy_dtype(array))
    if not hasattr(array, "__array__"):
        raise ArgumentError(f"{name} must be an array, but is a {type(array).__name__}")
    host = on_host(array)
    return TensorType(host.shape, host.dtype)


def _typed_scalar(number: complex, dtype: np.dtype, name: str) -> np.ndarray:
    """A Python number has no width of its own, so it takes any type of its kind or above."""
    ranks = {"bool": 0, "int": 1, "uint": 1, "float": 2, "complex": 3}
    fits = ranks[type(number).__name__] <= ranks[dtypes.kind(dtype)]
    try:
        return np.asarray(number, dtype if fits else None)
    except OverflowError:
        raise ArgumentError(f"{name} is {number}, which does not fit {dtype}") from None


def _spelled(tensor_type: TensorType) -> str:
    known = tensor_type.dtype in dtypes.MLIR_NAMES
    return str(tensor_type) if known else f"an array of {tensor_type.dtype}"
