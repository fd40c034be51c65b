"""Absorbs transposes into the dimension numbers of dots and convolutions."""

from collections.abc import Sequence

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects import hlo
from ....dialects.hlo import DotDimensions, Tensor
from ....ir.ops import attr, attributes, producer
from ....ir.types import type_of
from .natives import has_one_use, inverse, pick

_CONVOLUTION_AXES = {
    "input": ("batch_dimension", "feature_dimension"),
    "kernel": ("input_feature_dimension", "output_feature_dimension"),
    "output": ("batch_dimension", "feature_dimension"),
}


def _untransposed(x: Tensor) -> tuple[Tensor, Sequence[int]]:
    """A tensor, and the permutation that makes `x` of it."""
    transpose = producer(x.value, "stablehlo.transpose")
    if transpose is None:
        return x, range(x.ndim)
    return Tensor(transpose.operands[0]), attr(transpose, "permutation")


def _dot_numbers(dims: DotDimensions) -> dict[str, ir.Attribute]:
    return {"dot_dimension_numbers": stablehlo.DotDimensionNumbers.get(*map(list, dims))}


def dot_of_transpose(op: ir.OpView) -> Tensor | None:
    operands, dims = Tensor.operands(op), DotDimensions.of(op)
    if len(dims.lhs_contracting) > 1:
        return None  # The lowering merges these axes, and does best with the order it was given.
    for side, free_axes in enumerate((dims.lhs_free, dims.rhs_free)):
        source, order = _untransposed(operands[side])
        free = pick(order, free_axes(source.ndim))
        if source is not operands[side] and free == sorted(free):
            operands[side] = source
            # The left operand's axes are the even fields.
            fields = (pick(order, axes) if i % 2 == side else axes for i, axes in enumerate(dims))
            changed = attributes(op) | _dot_numbers(DotDimensions(*fields))
            return hlo.create(op.name, type_of(op.result), operands, **changed)
    return None


def transpose_of_dot(op: ir.OpView) -> Tensor | None:
    dot = op.operands[0].owner
    (x, y), dims, order = Tensor.operands(dot), DotDimensions.of(dot), attr(op, "permutation")
    rows = len(dims.lhs_batch)
    columns = rows + len(dims.lhs_free(x.ndim))
    if order != (*range(rows), *range(columns, len(order)), *range(rows, columns)):
        return None
    if not has_one_use(Tensor(dot.result)) or "algorithm" in dot.attributes:
        return None
    swapped = DotDimensions(
        dims.rhs_batch, dims.lhs_batch, dims.rhs_contracting, dims.lhs_contracting
    )
    changed = attributes(dot) | _dot_numbers(swapped)
    if "precision_config" in changed:
        changed["precision_config"] = ir.ArrayAttr.get(list(changed["precision_config"])[::-1])
    with dot.location:
        return hlo.create(dot.name, type_of(op.result), [y, x], **changed)


def _renumbered(convolution: ir.OpView, **orders: Sequence[int]) -> dict[str, ir.Attribute]:
    """The op's attributes, with axis i of its input, kernel or output moved to `order[i]`."""
    numbers = stablehlo.ConvDimensionNumbers(convolution.attributes["dimension_numbers"])
    fields = {}
    for tensor, names in _CONVOLUTION_AXES.items():
        spatial = getattr(numbers, f"{tensor}_spatial_dimensions")
        order = orders.get(tensor, range(len(spatial) + 2))
        fields[f"{tensor}_spatial_dimensions"] = pick(order, spatial)
        for name in names:
            fields[f"{tensor}_{name}"] = order[getattr(numbers, f"{tensor}_{name}")]
    renumbered = stablehlo.ConvDimensionNumbers.get(**fields)
    return attributes(convolution) | {"dimension_numbers": renumbered}


def convolution_of_transpose(op: ir.OpView) -> Tensor:
    (x, x_order), (kernel, kernel_order) = map(_untransposed, Tensor.operands(op))
    changed = _renumbered(op, input=x_order, kernel=kernel_order)
    return hlo.create(op.name, type_of(op.result), [x, kernel], **changed)


def transpose_of_convolution(op: ir.OpView) -> Tensor | None:
    convolution = op.operands[0].owner
    if not has_one_use(Tensor(convolution.result)):
        return None
    changed = _renumbered(convolution, output=inverse(attr(op, "permutation")))
    with convolution.location:
        operands = Tensor.operands(convolution)
        return hlo.create(convolution.name, type_of(op.result), operands, **changed)
