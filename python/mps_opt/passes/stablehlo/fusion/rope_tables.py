"""The cosines and sines of a rotation: computed in the graph, constant, or looked up."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from jaxlib.mlir.dialects import stablehlo

from ....ir import dtypes
from ....ir.ops import attr
from ....ir.sizes import most
from ....ir.types import type_of
from ....matching.algebra import scaled
from ....matching.axes import Axis, Dim, leaves
from ....matching.elements import Element, Index, Reading, same_element
from .complex_parts import is_zero, part_of


@dataclass
class Lookup:
    """Reads row clamp(start, 0, last) + within, or gives NaN where `valid` is false."""

    start: Element
    last: int
    within: Index
    valid: Element | None = None

    def equals(self, other: "Lookup") -> bool:
        if self.valid and other.valid:
            same_validity = same_element(self.valid, other.valid)
        else:
            same_validity = self.valid is other.valid
        same_rows = self.last == other.last and self.within.equals(other.within)
        return same_validity and same_rows and same_element(self.start, other.start)


@dataclass
class Wave:
    """weight * cos(angle), or weight * sin(angle)."""

    function: str
    angle: Element
    weight: float = 1

    def times(self, factor: float) -> "Wave":
        return replace(self, weight=self.weight * factor)

    def tabulated(self, axes: Dim) -> "Table | None":
        if (angles := table_of(self.angle, axes)) is None:
            return None
        function = np.cos if self.function == "cosine" else np.sin
        return replace(angles, values=function(angles.values), dtype=dtypes.F32).times(self.weight)


@dataclass
class Table:
    """Constants, with one dimension for each of `axes`. With a lookup, the first is the row."""

    values: np.ndarray
    axes: Dim
    dtype: np.dtype
    lookup: Lookup | None = field(default=None)

    def times(self, factor: float) -> "Table":
        return self if factor == 1 else replace(self, values=self.values * factor)

    def over(self, axes: Dim) -> np.ndarray:
        """The values by `axes`, which may have been split since they were read."""
        own = self.axes[bool(self.lookup) :]
        sizes = self.values.shape[bool(self.lookup) :]
        shape = [
            most(leaf.size) if n > 1 else 1
            for a, n in zip(own, sizes, strict=True)
            for leaf in leaves([a])
        ]
        values = self.values.reshape(-1, *shape)
        return values.transpose(0, *(1 + leaves(own).index(axis) for axis in axes))


Coefficient = Wave | Table


def coefficient_of(element: Element, axes: Dim, part: str = "") -> Coefficient | None:
    """`element` as a wave or a table over `axes`. `part` picks from a complex one."""
    element, weight = (element, 1.0) if part else scaled(element)
    found: Coefficient | None
    if element.name in ("cosine", "sine") and not part:
        found = Wave(element.name, element.args[0])
    elif part and (inner := part_of(element, part)):
        found = coefficient_of(inner, axes)
    elif (
        element.name == "exponential"
        and part
        and is_zero(element.args[0], "real")
        and (angle := part_of(element.args[0], "imag"))
    ):
        found = Wave("sine" if part == "imag" else "cosine", angle)
    else:
        found = table_of(element, axes, part)
    return found and found.times(weight)


def table_of(element: Element, axes: Dim, part: str = "") -> Table | None:
    dtype, lookup, axes = dtypes.real_part(element.dtype), None, leaves(axes)
    values = element.reading.known(axes)
    if values is None and (found := _looked_up(element)):
        reading, row, lookup = found
        axes = (row, *leaves(axes))
        values = reading.known(axes)
    if values is None or not dtypes.is_float(dtype):
        return None
    return Table(
        (getattr(values, part) if part else values).astype(dtype).astype(np.float32),
        axes,
        dtype,
        lookup,
    )


def _looked_up(element: Element) -> tuple[Reading, Axis, Lookup] | None:
    """The table that a gather or a dynamic slice reads, with a new axis for its rows."""
    valid = None
    if element.name == "select" and math.isnan(element.args[2].scalar or 0):
        valid, element = element.args[:2]
    if element.name == "dynamic_slice":
        sizes, window = attr(element.op, "slice_sizes"), list(element.dims)
        starts = {
            axis: Element(start, ()) for axis, start in enumerate(list(element.op.operands)[1:])
        }
    elif element.name == "gather" and (gathered := _gathered(element)):
        sizes, (window, starts) = attr(element.op, "slice_sizes"), gathered
    else:
        return None
    table = element.op.operands[0]
    shape = type_of(table).shape
    moving = [
        axis for axis, start in starts.items() if sizes[axis] != shape[axis] and start.scalar != 0
    ]
    if len(moving) != 1:
        return None
    axis, row = moving[0], Axis(shape[moving[0]])
    lookup = Lookup(starts[axis], shape[axis] - sizes[axis], window[axis], valid)
    return Reading(table, tuple(window)).with_index(axis, Index.of([row])), row, lookup


def _gathered(element: Element) -> tuple[list[Index], dict[int, Element]] | None:
    """Where a gather reads in its window, and the window's start in each indexed dimension."""
    numbers = stablehlo.GatherDimensionNumbers(element.op.attributes["dimension_numbers"])
    if numbers.operand_batching_dims:
        return None
    table, indices = element.op.operands
    offsets = iter(element.dims[axis] for axis in numbers.offset_dims)
    collapsed = numbers.collapsed_slice_dims
    window = [
        Index() if axis in collapsed else next(offsets) for axis in range(len(type_of(table).shape))
    ]
    batch = [index for axis, index in enumerate(element.dims) if axis not in numbers.offset_dims]
    split, explicit = numbers.index_vector_dim, len(type_of(indices).shape) > len(batch)
    starts = {
        axis: Element(indices, [*batch[:split], *[Index(component)] * explicit, *batch[split:]])
        for component, axis in enumerate(numbers.start_index_map)
    }
    return window, starts
