"""Builders for StableHLO that infer result types and broadcast as NumPy does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ..ir import dtypes
from ..ir.constants import CONSTANT_OPS, constant_value, dense_attribute
from ..ir.ops import body, name_of, set_aside
from ..ir.sizes import Size, identical, is_symbolic, larger
from ..ir.spans import Span
from ..ir.symbolic import SIZED_OPS
from ..ir.types import Shape, TensorType, Typed, pass_cache, to_mlir, type_of
from .build import TO_ATTRIBUTE, build, size_type
from .rules.common import broadcast_shapes

Scalar = bool | int | float | complex | np.generic
ints, integer = TO_ATTRIBUTE["ints"], TO_ATTRIBUTE["int"]
_MAY_BE_SIZED = {*SIZED_OPS, *(f"stablehlo.{name}" for name in SIZED_OPS)}


def _operator(name: str, *, swapped: bool = False) -> Callable[[Tensor, Tensor | Scalar], Tensor]:
    def apply(self: Tensor, other: Tensor | Scalar) -> Tensor:
        return elementwise(name, other, self) if swapped else elementwise(name, self, other)

    return apply


class Tensor(Typed):
    """A StableHLO value. Methods that would change nothing build nothing."""

    __slots__ = ()
    __array_ufunc__ = None

    def astype(self, dtype: np.dtype) -> Tensor:
        return self if dtype == self.dtype else create("convert", (self.shape, dtype), [self])

    def reshape(self, shape: Sequence[int]) -> Tensor:
        if tuple(shape) == self.shape:
            return self
        return create("reshape", (shape, self.dtype), [self])

    def transpose(self, axes: Sequence[int]) -> Tensor:
        if list(axes) == list(range(self.ndim)):
            return self
        shape = [self.shape[axis] for axis in axes]
        return create("transpose", (shape, self.dtype), [self], permutation=ints(list(axes)))

    def broadcast_in_dim(self, shape: Sequence[int], dims: Sequence[int]) -> Tensor:
        if tuple(shape) == self.shape and list(dims) == list(range(self.ndim)):
            return self
        dimensions = ints(list(dims))
        return create(
            "broadcast_in_dim", (shape, self.dtype), [self], broadcast_dimensions=dimensions
        )

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        return self.broadcast_in_dim(shape, range(len(shape) - self.ndim, len(shape)))

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Tensor:
        """A slice with positive steps."""
        slices = index if isinstance(index, tuple) else (index,)
        slices += (slice(None),) * (self.ndim - len(slices))
        spans = [Span.of(s, size) for s, size in zip(slices, self.shape, strict=True)]
        shape = [span.length for span in spans]
        if all(map(identical, shape, self.shape)):
            return self
        return create(
            "slice",
            (shape, self.dtype),
            [self],
            start_indices=ints([span.start for span in spans]),
            limit_indices=ints([larger(span.start, span.stop) for span in spans]),
            strides=ints([span.step for span in spans]),
        )

    def along(self, axis: int, taken: slice) -> Tensor:
        """A slice of one axis."""
        return self[(*[slice(None)] * axis, taken)]

    def __neg__(self) -> Tensor:
        return elementwise("negate", self)

    def __invert__(self) -> Tensor:
        return elementwise("not", self)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __and__, __or__ = _operator("and"), _operator("or")


def create(
    name: str,
    result: tuple[Sequence[int], np.dtype],
    operands: Sequence[Typed],
    **attributes: ir.Attribute,
) -> Tensor:
    """Any op with one result. A name without a dialect is StableHLO's."""
    result_type = TensorType(tuple(result[0]), result[1])
    full_name = name if "." in name else f"stablehlo.{name}"
    values = [x.value for x in operands]
    if name in _MAY_BE_SIZED:
        attributes = set_aside(attributes)
    op = ir.Operation.create(full_name, [to_mlir(result_type)], values, attributes)
    return Tensor(op.result, result_type)


def constant(value: Scalar | Sequence[Scalar] | np.ndarray, dtype: np.dtype) -> Tensor:
    if isinstance(value, Size):
        return build("mps.size", Tensor, [value, size_type(dtype)])[0].astype(dtype)
    array = np.asarray(value, dtype)
    return create("constant", (array.shape, dtype), [], value=dense_attribute(array))


def full(shape: Sequence[int], value: Scalar, dtype: np.dtype) -> Tensor:
    if is_symbolic((*shape, value)):
        return constant(value, dtype).broadcast_to(shape)
    return constant(np.broadcast_to(np.asarray(value, dtype), tuple(shape)), dtype)


_REAL_DTYPES = dtypes.MLX_DTYPES - {dtypes.C64}
_splats: dict[ir.Attribute, np.generic] = pass_cache()


def splat_value(value: ir.Value) -> np.generic | None:
    """The one number in every element of `value`, seen through broadcasts and reshapes."""
    op = value.owner
    while (name := name_of(op)) in ("stablehlo.broadcast_in_dim", "stablehlo.reshape"):
        value = op.operands[0]
        op = value.owner
    if name not in CONSTANT_OPS:
        return None
    if name == "stablehlo.constant":
        shape, dtype = type_of(value)
        if dtype in _REAL_DTYPES and 0 not in shape:  # Reads one element, however many there are.
            data = op.attributes["value"]
            if (number := _splats.get(data)) is None and getattr(data, "is_splat", False):
                number = _splats[data] = dtype.type(data.get_splat_value().value)
            return number
    array = constant_value(value)
    if array is None or array.size == 0 or (array.size > 1 and any(array.strides)):
        return None
    return array.flat[0]


def iota(shape: Sequence[int], axis: int, dtype: np.dtype = dtypes.I32) -> Tensor:
    return create("iota", (shape, dtype), [], iota_dimension=integer(axis))


def _aligned(operands: Sequence[Tensor | Scalar], shape: Shape = ()) -> list[Tensor]:
    """The operands at one shape, scalars taking the dtype of the tensors."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    shape = broadcast_shapes(shape, *(x.shape for x in tensors))
    return [
        x.broadcast_to(shape) if isinstance(x, Tensor) else full(shape, x, tensors[0].dtype)
        for x in operands
    ]


def elementwise(name: str, *operands: Tensor | Scalar) -> Tensor:
    """An op whose operands and result have one type, such as `tanh` or `maximum`."""
    aligned = _aligned(operands)
    return create(name, aligned[0].type, aligned)


def compare(x: Tensor | Scalar, direction: str, y: Tensor | Scalar) -> Tensor:
    aligned = _aligned([x, y])
    attribute = stablehlo.ComparisonDirectionAttr.get(direction)
    return create(
        "compare", (aligned[0].shape, dtypes.BOOL), aligned, comparison_direction=attribute
    )


def select(condition: Tensor, x: Tensor | Scalar, y: Tensor | Scalar) -> Tensor:
    sides = _aligned([x, y], condition.shape)
    return create("select", sides[0].type, [condition.broadcast_to(sides[0].shape), *sides])


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    if len(tensors) == 1:
        return tensors[0]
    shape = list(tensors[0].shape)
    shape[axis] = sum(x.shape[axis] for x in tensors)
    return create("concatenate", (shape, tensors[0].dtype), tensors, dimension=integer(axis))


def fill_region(
    region: ir.Region, parameters: Sequence[TensorType], function: Callable[..., Sequence[Tensor]]
) -> None:
    block = region.blocks.append(*map(to_mlir, parameters))
    with ir.InsertionPoint(block):
        results = function(*map(Tensor, block.arguments))
        ir.Operation.create("stablehlo.return", [], [x.value for x in results])


def reduce(
    name: str, x: Tensor, axes: Sequence[int], init: Scalar, *, keepdims: bool = False
) -> Tensor:
    """Reduces with the binary op `name`."""
    result = TensorType(tuple(n for i, n in enumerate(x.shape) if i not in axes), x.dtype)
    operands = [x.value, constant(init, x.dtype).value]
    attributes = {"dimensions": ints(list(axes))}
    op = ir.Operation.create("stablehlo.reduce", [to_mlir(result)], operands, attributes, regions=1)
    fill_region(
        op.regions[0], [TensorType((), x.dtype)] * 2, lambda a, b: [elementwise(name, a, b)]
    )
    kept = [1 if i in axes else n for i, n in enumerate(x.shape)]
    return Tensor(op.result).reshape(kept if keepdims else result.shape)


def combiner(op: ir.OpView, region: int = 0) -> str | None:
    """The name of the op, such as `add`, if the op's region only applies it to its two arguments.

    The arguments may be in either order only where that cannot matter.
    """
    block = body(op, region)
    if len(block.arguments) != 2 or len(block.operations) != 2:
        return None
    inner, end = block.operations
    name = inner.operation.name.removeprefix("stablehlo.")
    if list(end.operands) != list(inner.results):
        return None
    operands, arguments = list(inner.operands), list(block.arguments)
    commutes = name in ("add", "multiply", "maximum", "minimum", "and", "or", "xor")
    return name if operands == arguments or (commutes and operands[::-1] == arguments) else None


class DotDimensions(NamedTuple):
    lhs_batch: Sequence[int]
    rhs_batch: Sequence[int]
    lhs_contracting: Sequence[int]
    rhs_contracting: Sequence[int]

    @classmethod
    def of(cls, op: ir.OpView) -> DotDimensions:
        attribute = op.attributes["dot_dimension_numbers"]
        if (known := _dot_dimensions.get(attribute)) is None:
            numbers = stablehlo.DotDimensionNumbers(attribute)
            known = _dot_dimensions[attribute] = cls(
                tuple(numbers.lhs_batching_dimensions),
                tuple(numbers.rhs_batching_dimensions),
                tuple(numbers.lhs_contracting_dimensions),
                tuple(numbers.rhs_contracting_dimensions),
            )
        return known

    def lhs_free(self, rank: int) -> list[int]:
        return [i for i in range(rank) if i not in (*self.lhs_batch, *self.lhs_contracting)]

    def rhs_free(self, rank: int) -> list[int]:
        return [i for i in range(rank) if i not in (*self.rhs_batch, *self.rhs_contracting)]


_dot_dimensions: dict[ir.Attribute, DotDimensions] = pass_cache()


def dot_general(x: Tensor, y: Tensor, dims: DotDimensions, dtype: np.dtype | None = None) -> Tensor:
    shape = [x.shape[i] for i in (*dims.lhs_batch, *dims.lhs_free(x.ndim))]
    shape += [y.shape[i] for i in dims.rhs_free(y.ndim)]
    numbers = stablehlo.DotDimensionNumbers.get(*map(list, dims))
    result = (shape, x.dtype if dtype is None else dtype)
    return create("dot_general", result, [x, y], dot_dimension_numbers=numbers)
