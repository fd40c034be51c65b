"""Sees through views to how the matrix of a product is stored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ...dialects.array import Array
from ...ir import dtypes
from ...ir.ops import attr, producer
from ...ir.types import Shape
from ...matching.axes import extent, flatten, new_dims, regroup

LAYOUTS = ("mlx.reshape", "mlx.transpose")


class Viewed(NamedTuple):
    """`source`, and the reshapes, transposes and float casts that lead from it to a value."""

    source: Array
    steps: Sequence[ir.OpView]

    @classmethod
    def of(cls, x: Array) -> "Viewed":
        steps: list[ir.OpView] = []
        while (op := producer(x.value)) is not None and keeps_elements(op):
            steps.insert(0, op)
            x = Array(op.operands[0])
        return cls(x, steps)

    @property
    def is_cast(self) -> bool:
        return any(op.name not in LAYOUTS for op in self.steps)

    @property
    def shape(self) -> Shape:
        return Array(self.steps[-1].result).shape if self.steps else self.source.shape

    def storage(self) -> tuple[Shape, bool] | None:
        """The source as matrices in its own order, and whether the value is their transpose."""
        if len(self.shape) < 2 or not self.source.size:
            return None
        dims = wanted = new_dims(self.shape)
        for op in reversed(self.steps):
            if op.name == "mlx.transpose":
                axes = attr(op, "axes")
                dims = tuple(dims[axes.index(axis)] for axis in range(len(dims)))
            elif (regrouped := regroup(dims, Array(op.operands[0]).shape)) is None:
                return None
            else:
                dims = regrouped
        *stack, rows, columns = wanted
        # A single row or column is both, and MLX's layers hold transposes.
        for layout, is_transposed in ([*stack, columns, rows], True), (list(wanted), False):
            if flatten(layout) == flatten(dims):
                return tuple(map(extent, layout)), is_transposed
        return None


def keeps_elements(op: ir.OpView) -> bool:
    if op.name == "mlx.astype":
        return all(dtypes.is_float(Array(x).dtype) for x in (op.operands[0], op.result))
    return op.name in LAYOUTS


class Side(NamedTuple):
    """One way to read a product: as `other` times a matrix on the right, or on the left."""

    matrix: Viewed
    other: Array
    is_left: bool

    def rows(self) -> Array:
        """Builds `other` as rows. A matrix that was on the left must then be transposed."""
        return swapped(self.other) if self.is_left and self.other.ndim > 1 else self.other

    def result(self, rows: Array) -> Array:
        return swapped(rows) if self.is_left and self.other.ndim > 1 else rows


def sides(a: Array, b: Array) -> Iterator[Side]:
    yield Side(Viewed.of(b), a, False)
    yield Side(Viewed.of(a), b, True)


def swapped(x: Array) -> Array:
    return x.transpose([*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def plus_addend(addmm: ir.OpView, product: Array) -> Array:
    """What an `mlx.addmm` makes of its product."""
    addend, alpha, beta = Array(addmm.operands[0]), attr(addmm, "alpha", 1), attr(addmm, "beta", 1)
    if alpha == beta == 1:
        return product + addend
    wide = dtypes.accumulator(product.dtype)
    return (product.astype(wide) * alpha + addend.astype(wide) * beta).astype(product.dtype)
