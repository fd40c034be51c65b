"""The windows that a gather, a scatter or a dynamic slice selects, made safe for MLX.

MLX checks no index, so each is moved into range here, unless its range is proven.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ...analysis.indices import GridValue, before_wrapping, index_terms
from ...analysis.ranges import Range, dtype_range
from ...dialects import mlx
from ...dialects.addressing import Addressing, Dimensions
from ...dialects.array import Array
from ...ir import dtypes
from ...ir.sizes import is_symbolic, larger, proven, smaller
from ...ir.types import Shape, type_of
from .driver import lowered, range_of


class Index(NamedTuple):
    """Where windows start along one axis, over the grid of positions. It may be out of range."""

    start: Array | np.ndarray
    bounds: Range
    wraps: bool

    @classmethod
    def of(cls, term: GridValue, rank: int, wraps: bool = False) -> Index:
        bounds = range_of(term.value)
        if bounds.only is not None:
            return cls(np.full((1,) * rank, bounds.only), bounds, wraps)
        # Evaluating may walk a long chain, and an index without bounds is hardly ever constant.
        is_bounded = bounds != dtype_range(type_of(term.value).dtype)
        if is_bounded and (known := term.known(rank)) is not None:
            return cls(known, bounds, wraps)
        whole = lowered(term.value).broadcast_to(type_of(term.value).shape)
        return cls(term.place(whole, rank), bounds, wraps and bounds.low < 0)

    @classmethod
    def unwrapped(cls, term: GridValue, rank: int, size: int) -> Index:
        source = before_wrapping(term, size)
        return cls.of(source or term, rank, wraps=source is not None)


class Window(NamedTuple):
    """A start that is in range, as int32, and how many elements are taken from there."""

    start: Array | np.ndarray
    width: int

    @property
    def fixed(self) -> int | None:
        """The start, if it is known and the same at every position."""
        known = isinstance(self.start, np.ndarray) and self.start.size == 1
        return int(self.start.item()) if known else None  # type: ignore[union-attr]

    @property
    def array(self) -> Array:
        start = self.start
        return start if isinstance(start, Array) else mlx.constant(start, dtypes.I32)


class Selection(NamedTuple):
    operand: Shape
    addressing: Addressing
    positions: Shape
    indices: Sequence[Index]

    @classmethod
    def of_stablehlo(cls, op: ir.OpView, indices: ir.Value, dimensions: Dimensions) -> Selection:
        operand, rank = type_of(op.operands[0]).shape, len(dimensions.positions)
        axes = dimensions.addressing.axes
        found = [
            Index.unwrapped(term, rank, operand[axis])
            for term, axis in zip(index_terms(indices, dimensions), axes, strict=False)
        ]
        found += [Index(np.zeros((1,) * rank, int), Range(0, 0), False)] * (len(axes) - len(found))
        return cls(operand, dimensions.addressing, dimensions.positions, found)

    @classmethod
    def of_mps(cls, op: ir.OpView, addressing: Addressing, wrapped_axes: Shape | None) -> Selection:
        operand, values = type_of(op.operands[0]).shape, op.operands[1 : 1 + len(addressing.axes)]
        positions = addressing.positions(operand, [type_of(value).shape for value in values])
        rank, wrapped = len(positions), wrapped_axes or ()
        found = [
            Index.of(GridValue.of(value, range(rank)), rank, axis in wrapped)
            for value, axis in zip(values, addressing.axes, strict=True)
        ]
        return cls(operand, addressing, positions, found)

    @classmethod
    def of_starts(cls, operand: Shape, starts: Sequence[ir.Value], sizes: Shape) -> Selection:
        """The one window of a dynamic slice or its update."""
        axes = tuple(axis for axis, size in enumerate(operand) if sizes[axis] != size)
        found = [Index.unwrapped(GridValue.of(starts[axis], ()), 0, operand[axis]) for axis in axes]
        return cls(operand, Addressing(axes, tuple(sizes[axis] for axis in axes)), (), found)

    @property
    def block_shape(self) -> Shape:
        return self.positions + self.addressing.window_shape(self.operand)

    @property
    def batch(self) -> dict[int, int]:
        """The axis of the grid that each batch axis of the operand runs along."""
        return dict(zip(self.addressing.batch_axes, self.addressing.batch_dims, strict=True))

    @property
    def is_single(self) -> bool:
        return math.prod(self.positions) == 1

    @property
    def is_disjoint(self) -> bool:
        """Whether every position has a batch of the operand to itself."""
        return math.prod(self.positions) == math.prod(self.operand[axis] for axis in self.batch)

    @property
    def takes_elements(self) -> bool:
        """Whether every index that is not known takes a window of 1."""
        pairs = zip(self.indices, self.addressing.windows, strict=True)
        return all(width == 1 or isinstance(index.start, np.ndarray) for index, width in pairs)

    def windows(self, *, may_be_negative: bool) -> tuple[dict[int, Window], Array | None]:
        """The window along each axis that is not taken whole, and where none had to be moved.

        The mask is None if no window can have been moved. With `may_be_negative`, a window of 1
        may count from the end, as it can in MLX's own indexing.
        """
        windows, tests = {}, []
        for index, axis, width in zip(self.indices, *self.addressing[:2], strict=True):
            size = self.operand[axis]
            start: Array | np.ndarray
            if isinstance(index.start, np.ndarray) and is_symbolic((size, width)):
                start, inside = _known_at_any_size(index.start, index, size, width)
            elif isinstance(index.start, np.ndarray):
                start, inside = _known_in_range(index.start, index.wraps, size, width)
            else:
                start, inside = _in_range(index.start, index, size, width, may_be_negative)
            if width != size:
                windows[axis] = Window(start, width)
            tests += [] if inside is None else [inside]
        return windows, functools.reduce(operator.and_, tests) if tests else None

    def leading_indices(self, axes: Sequence[int], windows: dict[int, Window]) -> list[Array]:
        """Arrays that index `axes`. They span the grid, and then each window that is not 1."""
        batch, rank = self.batch, len(self.positions)
        wide = [axis for axis in axes if self.width(axis, windows) != 1]
        arrays = []
        for axis in axes:
            if axis in batch:
                arrays.append(_counting(self.operand[axis], batch[axis], rank + len(wide)))
                continue
            window = windows.get(axis, Window(np.zeros((), int), self.operand[axis]))
            start = trailing_units(window.array, rank + len(wide))
            if axis in wide:
                offsets = _counting(window.width, rank + wide.index(axis), rank + len(wide))
                start = offsets if window.fixed == 0 else start + offsets
            arrays.append(start)
        return arrays

    def width(self, axis: int, windows: dict[int, Window]) -> int:
        """How many elements one position takes along an axis."""
        if axis in self.addressing.batch_axes:
            return 1
        return windows[axis].width if axis in windows else self.operand[axis]


def trailing_units(x: Array, rank: int) -> Array:
    return x.reshape(x.shape + (1,) * (rank - x.ndim))


def start_vector(windows: Sequence[Window]) -> Array:
    """The `start_indices` of `mx.slice` and `mx.slice_update`."""
    fixed = [window.fixed for window in windows]
    if None not in fixed:
        return mlx.constant(np.array(fixed), dtypes.I32)
    if len(windows) == 1:
        start = windows[0].array
        return start if start.ndim <= 1 else start.reshape((1,))
    return mlx.concatenate([window.array.reshape((1,)) for window in windows])


def _counting(size: int, axis: int, rank: int) -> Array:
    shape = [size if dim == axis else 1 for dim in range(rank)]
    return mlx.arange(size, dtypes.I32).reshape(shape)


def _known_in_range(
    start: np.ndarray, wraps: bool, size: int, width: int
) -> tuple[np.ndarray, Array | None]:
    # Whatever float64 rounds is far out of range.
    exact = start.astype(np.float64)
    exact = np.where(exact < 0, exact + size, exact) if wraps else exact
    moved = np.asarray(np.clip(exact, 0, size - width))
    inside = None if (moved == exact).all() else mlx.constant(moved == exact, dtypes.BOOL)
    if moved.size and (moved == moved.flat[0]).all():
        moved = moved.flat[:1].reshape((1,) * moved.ndim)
    return moved.astype(np.int32), inside


def _known_at_any_size(
    start: np.ndarray, index: Index, size: int, width: int
) -> tuple[Array | np.ndarray, Array | None]:
    if start.min() >= 0 and proven(size - width - int(start.max())):
        return _known_in_range(start, False, int(start.max()) + 1, 1)
    # Whatever float64 rounds is far out of range.
    wide = mlx.constant(np.clip(start.astype(np.float64), -(2**40), 2**40), dtypes.I64)
    return _in_range(wide, index, size, width, False)


def _in_range(
    start: Array, index: Index, size: int, width: int, may_be_negative: bool
) -> tuple[Array, Array | None]:
    start = start.astype(dtypes.I32) if start.dtype.itemsize < 4 else start
    (low, high), first, last = index.bounds, 0, size - width
    if index.wraps and width == 1 and may_be_negative:
        first = -size
    elif index.wraps:
        start = mlx.where(start < 0, start + size, start)
        low, high = smaller(low + size, 0), larger(high, size - 1)
    above_first, below_last = proven(low - first), proven(last - high)
    if above_first and below_last:
        return start.astype(dtypes.I32), None
    if above_first:
        moved = mlx.minimum(start, start.like(last))
    elif below_last:
        moved = mlx.maximum(start, start.like(first))
    else:
        moved = mlx.clip(start, start.like(first), start.like(last))
    return moved.astype(dtypes.I32), moved.equals(start)
