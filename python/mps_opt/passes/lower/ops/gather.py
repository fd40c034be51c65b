"""Lowerings of gather and dynamic_slice."""

import math
from collections.abc import Sequence

import numpy as np
from jaxlib.mlir import ir

from ....analysis.indices import GridValue
from ....dialects import mlx
from ....dialects.addressing import Addressing, Dimensions
from ....dialects.array import Array
from ....ir.ops import attr
from ....ir.types import Shape, type_of
from ..driver import current_op, lowers
from ..selection import Index, Selection, Window, start_vector, trailing_units


@lowers("stablehlo.gather")
def gather(op: ir.OpView, x: Array, indices: Array) -> Array:
    dimensions = Dimensions.of(op)
    if 0 in (*x.shape, *dimensions.block_shape, *dimensions.addressing.windows):
        return mlx.constant(0, x.dtype)
    selection = Selection.of_stablehlo(op, op.operands[1], dimensions)
    return dimensions.in_block_order(_read(x, selection))


@lowers("mps.gather")
def fused_gather(
    x: Array,
    indices: Sequence[Array],
    fill: Array | None,
    *,
    wrapped_axes: Shape | None,
    **addressed: Shape | None,
) -> Array:
    if 0 in type_of(current_op().result).shape:
        return mlx.constant(0, x.dtype)
    return _read(x, Selection.of_mps(current_op(), Addressing.of(addressed), wrapped_axes), fill)


@lowers("stablehlo.dynamic_slice")
def dynamic_slice(op: ir.OpView, x: Array, *starts: Array) -> Array:
    sizes = type_of(op.result).shape
    if 0 in sizes:
        return mlx.constant(0, x.dtype)
    return _read(x, Selection.of_starts(x.shape, op.operands[1:], sizes)).reshape(sizes)


@lowers("stablehlo.torch_index_select")
def torch_index_select(op: ir.OpView, x: Array, index: Array) -> Array:
    if 0 in (x.size, index.size):
        return mlx.constant(0, x.dtype)
    axis, batched = attr(op, "dim") % x.ndim, attr(op, "batch_dims")
    batch, rank = tuple(range(batched + index.ndim * (batched < 0))), index.ndim
    found = Index.of(GridValue.of(op.operands[1], range(rank)), rank)
    selection = Selection(x.shape, Addressing((axis,), (1,), batch, batch), index.shape, [found])
    taken, end = _read(x, selection), rank + axis - len(batch)
    order = [*batch, *range(rank, end), *range(len(batch), rank), *range(end, taken.ndim)]
    return taken.transpose(order)


def _read(x: Array, selection: Selection, fill: Array | None = None) -> Array:
    """The selected block. Along axes of the grid that no index varies on, it has size 1."""
    rank = len(selection.positions)
    windows, inside = selection.windows(may_be_negative=selection.takes_elements)
    x, moving = _cut_fixed(x, windows)
    selection_left = selection._replace(operand=x.shape)
    if selection.is_single and not selection.takes_elements:
        taken = read_window(x, moving).reshape(selection.block_shape)
    elif not moving and not selection.batch:
        taken = x.reshape((1,) * rank + x.shape)
    elif [window.width for window in moving.values()] != [1]:
        taken = _index(x, selection_left, moving)
    elif not selection.batch:
        taken = _take(x, *moving.popitem())
    elif len(selection.batch) + 1 == x.ndim:
        taken = _take_along_axis(x, selection, *moving.popitem())
    else:
        taken = _index(x, selection_left, moving)
    taken = taken.reshape(taken.shape[:rank] + selection.block_shape[rank:])
    if fill is None or inside is None:
        return taken
    return mlx.where(trailing_units(inside, taken.ndim), taken, fill)


def _cut_fixed(x: Array, windows: dict[int, Window]) -> tuple[Array, dict[int, Window]]:
    """Takes the windows with a fixed start as a view, and gives the others back."""
    slices, moving = [slice(None)] * x.ndim, {}
    for axis, window in windows.items():
        if window.fixed is None:
            moving[axis] = window
        else:
            slices[axis] = slice(window.fixed, window.fixed + window.width)
    return x[tuple(slices)], moving


def read_window(x: Array, windows: dict[int, Window]) -> Array:
    """The one window of a single position, at the rank of `x`."""
    x, moving = _cut_fixed(x, windows)
    if not moving:
        return x
    sizes = [moving[axis].width if axis in moving else n for axis, n in enumerate(x.shape)]
    return mlx.slice(x, start_vector(list(moving.values())), list(moving), sizes)


def _take(x: Array, axis: int, window: Window) -> Array:
    start, rank = window.start, window.start.ndim
    if isinstance(start, np.ndarray) and (evenly := _as_slice(start.ravel())) is not None:
        taken = x.along(axis, evenly).reshape((*x.shape[:axis], *start.shape, *x.shape[axis + 1 :]))
    else:
        taken = mlx.take(x, window.array, axis)
    grid = range(axis, axis + rank)
    return taken.transpose([*grid, *(dim for dim in range(taken.ndim) if dim not in grid)])


def _as_slice(starts: np.ndarray) -> slice | None:
    steps = np.diff(starts)
    if not steps[0] or (steps != steps[0]).any():
        return None
    stop = int(starts[-1] + np.sign(steps[0]))
    return slice(int(starts[0]), stop if stop >= 0 else None, int(steps[0]))


def _take_along_axis(x: Array, selection: Selection, axis: int, window: Window) -> Array:
    """Lines the grid up with `x`: its batch axes in place, and the others merged along `axis`."""
    batch, start = selection.batch, window.array
    free = [dim for dim in range(start.ndim) if dim not in batch.values()]
    order = [dim for a in range(x.ndim) for dim in (free if a == axis else [batch[a]])]
    lined_up = [start.shape[batch[a]] if a in batch else 1 for a in range(x.ndim)]
    lined_up[axis] = start.size // math.prod(lined_up)
    taken = mlx.take_along_axis(x, start.transpose(order).reshape(lined_up), axis)
    split = [start.shape[dim] if dim in free else selection.positions[dim] for dim in order]
    return taken.reshape(split).transpose([order.index(dim) for dim in range(start.ndim)])


def _index(x: Array, selection: Selection, windows: dict[int, Window]) -> Array:
    """The general form: moves the addressed axes to the front, and gives each an index array."""
    front = sorted({*windows, *selection.batch})
    rest = [axis for axis in range(x.ndim) if axis not in front]
    taken = mlx.index(x.transpose(front + rest), selection.leading_indices(front, windows))
    kept = [axis for axis in front if selection.width(axis, windows) != 1] + rest
    rank = len(selection.positions)
    return taken.transpose([*range(rank), *(rank + kept.index(axis) for axis in sorted(kept))])
