"""Definitions of gather and scatter."""

import functools
import operator
from collections.abc import Sequence

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects import hlo
from ....dialects.addressing import Addressing
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.types import Shape, TensorType, to_mlir
from . import expands


def _starts(
    x: Tensor, indices: Sequence[Tensor], addressing: Addressing, wrapped_axes: Shape | None
) -> tuple[Tensor, Tensor]:
    """The index vectors, moved into range, and the positions where they already were."""
    positions = addressing.positions(x.shape, [index.shape for index in indices])
    starts, tests = [], []
    for index, axis, window in zip(indices, addressing.axes, addressing.windows, strict=True):
        index = index.astype(dtypes.I32) if index.dtype.itemsize < 4 else index
        if axis in (wrapped_axes or ()):
            index = hlo.select(hlo.compare(index, "LT", 0), index + x.shape[axis], index)
        start = hlo.elementwise("clamp", 0, index, x.shape[axis] - window)
        tests.append(hlo.compare(start, "EQ", index).broadcast_to(positions))
        starts.append(start.astype(dtypes.I32).broadcast_to(positions).reshape((*positions, 1)))
    return hlo.concatenate(starts, len(positions)), functools.reduce(operator.and_, tests)


def _dimension_numbers(x: Tensor, addressing: Addressing, rank: int) -> list[object]:
    """The fields of either op's dimension numbers, which are in the same order."""
    batch = sorted(zip(addressing.batch_axes, addressing.batch_dims, strict=True))
    return [
        list(range(rank, rank + len(addressing.window_shape(x.shape)))),
        addressing.collapsed_axes(),
        [axis for axis, _ in batch],
        [dim for _, dim in batch],
        list(addressing.axes),
        rank,
    ]


@expands("mps.gather")
def gather(
    x: Tensor,
    indices: Sequence[Tensor],
    fill: Tensor | None,
    *,
    wrapped_axes: Shape | None,
    **addressed: Shape | None,
) -> Tensor:
    addressing = Addressing.of(addressed)
    starts, inside = _starts(x, indices, addressing, wrapped_axes)
    shape = inside.shape + addressing.window_shape(x.shape)
    numbers = stablehlo.GatherDimensionNumbers.get(*_dimension_numbers(x, addressing, inside.ndim))
    sizes = hlo.ints(addressing.slice_sizes(x.shape))
    taken = hlo.create(
        "gather", (shape, x.dtype), [x, starts], dimension_numbers=numbers, slice_sizes=sizes
    )
    if fill is None:
        return taken
    return hlo.select(inside.broadcast_in_dim(shape, range(inside.ndim)), taken, fill)


@expands("mps.scatter")
def scatter(
    x: Tensor,
    indices: Sequence[Tensor],
    updates: Tensor,
    *,
    method: str,
    wrapped_axes: Shape | None,
    clip: bool,
    **addressed: Shape | None,
) -> Tensor:
    addressing = Addressing.of(addressed)
    starts, inside = _starts(x, indices, addressing, wrapped_axes)
    if not clip:
        starts = hlo.select(inside.reshape((*inside.shape, 1)), starts, max(x.shape))
    numbers = stablehlo.ScatterDimensionNumbers.get(*_dimension_numbers(x, addressing, inside.ndim))
    op = ir.Operation.create(
        "stablehlo.scatter",
        [to_mlir(x.type)],
        [x.value, starts.value, updates.value],
        {"scatter_dimension_numbers": numbers},
        regions=1,
    )
    hlo.fill_region(
        op.regions[0],
        [TensorType((), x.dtype)] * 2,
        lambda old, new: [new if method == "set" else hlo.elementwise(method, old, new)],
    )
    return Tensor(op.result)
