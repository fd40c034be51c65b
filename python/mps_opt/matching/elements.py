"""A finer view, which also sees through slices, concatenations, reversals and strided updates.

Where a `Term` reads a dimension whole, an `Element` reads it at an affine index, such as
`x[b, t, 2 * i + 1]`. So it can follow one half of a tensor back to where it came from.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..analysis.evaluate import evaluate
from ..analysis.strides import Strided, strided
from ..dialects.hlo import Tensor
from ..ir.ops import attr
from ..ir.sizes import divides, identical, is_symbolic, most, proven, smaller, typical
from ..ir.types import Shape, type_of
from .axes import Axis, Dim, Layout, arrange, leaves
from .view import Term

# The largest table that is read at compile time.
_MAX_ELEMENTS = 1 << 25
_SELECTIONS = frozenset({"concatenate", "gather", "reverse", "scatter", "slice"})


class Index(NamedTuple):
    """offset + the sum of stride * axis."""

    offset: int = 0
    strides: tuple[tuple[Axis, int], ...] = ()

    @classmethod
    def of(cls, dim: Sequence[Axis], fixed: dict[Axis, int] | None = None) -> Index:
        """The index that runs over a whole dimension, but for the axes with a fixed position."""
        if not dim:
            return cls()
        offset, strides, stride = 0, [], 1
        for axis in reversed(leaves(dim)):
            if fixed and axis in fixed:
                offset += fixed[axis] * stride
            else:
                strides.append((axis, stride))
            stride *= axis.size
        return cls(offset, tuple(strides))

    @property
    def steps(self) -> dict[Axis, int]:
        """The stride of each leaf axis, largest first."""
        if len(self.strides) < 2 and not (self.strides and self.strides[0][0].parts):
            return dict(self.strides)
        found = [
            (leaf, stride * inner)
            for axis, stride in self.strides
            for leaf, inner in Index.of([axis]).strides
        ]
        return dict(sorted(found, key=lambda pair: -abs(typical(pair[1]))))

    @property
    def bounds(self) -> tuple[int, int]:
        reaches = [(axis.size - 1) * stride for axis, stride in self.strides]
        low = self.offset + sum(smaller(reach, 0) for reach in reaches)
        return low, low + sum(map(abs, reaches))

    def affine(self, stride: int, offset: int) -> Index:
        if stride == 1:
            return Index(self.offset + offset, self.strides)
        scaled = tuple((axis, own * stride) for axis, own in self.strides)
        return Index(self.offset * stride + offset, scaled)

    def equals(self, other: Index) -> bool:
        return identical(self.offset, other.offset) and self.steps == other.steps

    def as_slice(self) -> slice | None:
        """The slice that visits the same positions in the order of `steps`, if there is one."""
        steps = self.steps
        step = expected = min(steps.values(), key=typical, default=1)
        for axis, stride in reversed(steps.items()):
            if stride != expected or stride < 0:
                return None
            expected *= axis.size
        stop = self.offset + expected - step + 1
        return None if is_symbolic([step]) else slice(self.offset, stop, step)

    def positions(self, axes: Sequence[Axis]) -> np.ndarray:
        """The index at every position, with one dimension for each of `axes`.

        A symbolic axis has as many positions as its constraints allow.
        """
        grid = np.full([1] * len(axes), self.offset)
        for axis, stride in self.steps.items():
            grid = grid + stride * np.arange(most(axis.size)).reshape(
                [-1 if a is axis else 1 for a in axes]
            )
        return grid


class Reading(NamedTuple):
    """A value, and the index at which each of its dimensions is read."""

    value: ir.Value
    indices: tuple[Index, ...]

    @property
    def axes(self) -> Dim:
        return tuple(axis for index in self.indices for axis in index.steps)

    @property
    def is_slice(self) -> bool:
        return all(index.as_slice() for index in self.indices)

    def equals(self, other: Reading) -> bool:
        return self.value == other.value and all(map(Index.equals, self.indices, other.indices))

    def with_index(self, dimension: int, index: Index) -> Reading:
        return Reading(
            self.value, (*self.indices[:dimension], index, *self.indices[dimension + 1 :])
        )

    def known(self, axes: Sequence[Axis]) -> np.ndarray | None:
        """The elements, if they are constant, with one dimension for each of `axes`."""
        if (array := evaluate(self.value, _MAX_ELEMENTS, tables=True)) is None:
            return None
        read = [
            i if stride else Index() for i, stride in zip(self.indices, array.strides, strict=True)
        ]
        places = tuple(index.positions(axes) for index in read)
        if any(place.max() >= size for place, size in zip(places, array.shape, strict=True)):
            return None
        elements = array[places]
        return np.reshape(elements, np.shape(elements) or [1] * len(axes))

    def tensor(self, layout: Layout, dtype: np.dtype, *, compact: bool = False) -> Tensor:
        """Builds the elements in this layout. The reading must be a slice."""
        x = Tensor(self.value)[tuple(index.as_slice() or slice(0) for index in self.indices)]
        own = [tuple(index.steps) for index in self.indices]
        return arrange(x.astype(dtype), own, layout, compact=compact)


class Element(Term):
    """`trail` holds every reading that was looked through, the nearest first."""

    __slots__ = ("trail",)

    def __init__(self, value: ir.Value, dims: Sequence[Index]) -> None:
        self.trail: list[Reading] = []
        super().__init__(value, dims)

    @property
    def reading(self) -> Reading:
        return self.trail[-1]

    @property
    def axes(self) -> Dim:
        return () if self._splat() is not None else self.reading.axes

    def _has_axes(self) -> bool:
        return any(index.strides for index in self.dims)

    def _unit(self) -> Index:
        return Index()

    def _look_through(self) -> tuple[ir.Value, Sequence[Any]] | None:
        self.trail.append(Reading(self.value, self.dims))
        if self.name not in _SELECTIONS:
            return super()._look_through()
        op, dims = self.op, list(self.dims)
        if self.name == "slice":
            moves = zip(dims, attr(op, "strides"), attr(op, "start_indices"), strict=True)
            return op.operands[0], [index.affine(stride, start) for index, stride, start in moves]
        if self.name == "reverse":
            for axis in attr(op, "dimensions"):
                dims[axis] = dims[axis].affine(-1, type_of(self.value).shape[axis] - 1)
            return op.operands[0], dims
        if self.name in ("gather", "scatter"):
            read = self._gathered if self.name == "gather" else self._scattered
            return read(access) if (access := strided(op)) else None
        axis = attr(op, "dimension")
        for operand in op.operands:
            size, (low, high) = type_of(operand).shape[axis], dims[axis].bounds
            if proven(low) and proven(size - 1 - high):
                return operand, dims
            dims[axis] = dims[axis].affine(1, -size)
        return None

    def _gathered(self, access: Strided) -> tuple[ir.Value, list[Index]]:
        source, (axis, visited, block_dims) = self.op.operands[0], access
        dims = [
            self.dims[block_dims[own]] if own in block_dims else Index()
            for own in range(len(type_of(source).shape))
        ]
        dims[axis] = dims[axis].affine(visited.step, visited.start)
        return source, dims

    def _scattered(self, access: Strided) -> tuple[ir.Value, list[Index]] | None:
        """The update or the operand, if every element that is read comes from one of them."""
        (source, _, update), (axis, visited, block_dims) = self.op.operands, access
        dims, step = list(self.dims), visited.step
        index = dims[axis].affine(1, -visited.start)
        if any(stride % step for _, stride in index.strides):
            return None
        low, high = dims[axis].bounds
        if index.offset % step or high < visited[0] or low > visited[-1]:
            return source, dims
        if low < visited[0] or high > visited[-1]:
            return None
        dims[axis] = Index(index.offset // step, tuple((a, n // step) for a, n in index.strides))
        placed = {dim: dims[own] for own, dim in block_dims.items()}
        return update, [placed.get(dim, Index()) for dim in range(len(type_of(update).shape))]

    def _regroup(self, shape: Shape) -> list[Index] | None:
        offset, pending, stride = 0, [], 1
        for index, size in zip(self.dims[::-1], type_of(self.value).shape[::-1], strict=True):
            flat = index.affine(stride, 0)
            offset, stride = offset + flat.offset, stride * size
            pending += flat.steps.items()
        regrouped = []
        for size in reversed(shape):
            own, outer = [], []
            for axis, stride in pending:
                if divides(size, stride):
                    outer.append((axis, stride // size))
                elif (
                    stride > 0
                    and stride * axis.size != size
                    and divides(stride, size)
                    and divides(size, stride * axis.size)
                ):
                    major, minor = axis.split(stride * axis.size // size)
                    own.append((minor, stride))
                    outer.append((major, 1))
                else:
                    own.append((axis, stride))
            regrouped.append(Index(offset % size, tuple(own)))
            low, high = regrouped[-1].bounds
            if not (proven(low) and proven(size - 1 - high)):
                return None
            offset, pending = offset // size, outer
        return regrouped[::-1]


def same_element(a: Element, b: Element, depth: int = 3) -> bool:
    if a.reading.equals(b.reading) or (a.scalar is not None and a.scalar == b.scalar):
        return True
    comparable = depth and a.name == b.name and a.args and a.name not in ("compare", "convert")
    return bool(comparable) and all(
        same_element(x, y, depth - 1) for x, y in zip(a.args, b.args, strict=True)
    )


def common_sources(a: Element, b: Element) -> Iterator[tuple[Reading, Reading, int]]:
    """Where both elements read one value, and differ in one dimension only. The nearest first."""
    for first in a.trail:
        for second in b.trail:
            if first.value == second.value:
                pairs = enumerate(zip(first.indices, second.indices, strict=True))
                differing = [dimension for dimension, (i, j) in pairs if not i.equals(j)]
                if len(differing) == 1:
                    yield first, second, differing[0]
