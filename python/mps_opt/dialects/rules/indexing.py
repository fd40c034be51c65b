"""Type rules of ops that read or write at run-time positions."""

from collections.abc import Sequence
from typing import Any

from ...ir import dtypes
from ...ir.types import Shape, TensorType, Typed
from ..addressing import Addressing
from . import check, type_rule
from .common import broadcast_shapes, check_axes, check_broadcasts_to, check_same_dtype


@type_rule
def take(x: Typed, indices: Typed, *, axis: int) -> TensorType:
    check_axes(x, [axis])
    check(x.size > 0, "cannot take from an empty array")
    return TensorType((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)


@type_rule
def index(x: Typed, indices: Sequence[Typed]) -> TensorType:
    check(0 < len(indices) <= x.ndim, "has {} indices for rank {}", len(indices), x.ndim)
    check(x.size > 0, "cannot index an empty array")
    positions = broadcast_shapes(*(i.shape for i in indices))
    return TensorType((*positions, *x.shape[len(indices) :]), x.dtype)


@type_rule
def index_update(x: Typed, indices: Sequence[Typed], updates: Typed, **_: object) -> TensorType:
    check_same_dtype(x, updates)
    check_broadcasts_to(updates, index(x, indices).shape, "updates")
    return x.type


def _check_window(x: Typed, starts: Typed, axes: Shape, window: Shape) -> None:
    check_axes(x, axes)
    check(starts.ndim <= 1 and starts.size == len(axes), "needs one start for each of {}", axes)
    fits = len(window) == x.ndim and all(0 <= w <= n for w, n in zip(window, x.shape, strict=True))
    check(fits, "a window of {} does not fit in {}", window, x.shape)


@type_rule
def dynamic_slice(x: Typed, starts: Typed, *, axes: Shape, slice_size: Shape) -> TensorType:
    _check_window(x, starts, axes, slice_size)
    return TensorType(slice_size, x.dtype)


@type_rule
def slice_update(x: Typed, update: Typed, starts: Typed, *, axes: Shape) -> TensorType:
    check_same_dtype(x, update)
    _check_window(x, starts, axes, update.shape)
    return x.type


@type_rule
def put_along_axis(x: Typed, indices: Typed, values: Typed, *, axis: int) -> TensorType:
    check_same_dtype(x, values)
    check_axes(x, (axis,))
    check(x.ndim == indices.ndim == values.ndim, "needs operands of one rank")
    check_broadcasts_to(indices, values.shape, "indices")
    others = [(*each.shape[:axis], *each.shape[axis + 1 :]) for each in (x, values)]
    check(others[0] == others[1], "cannot put {} into {}", values.shape, x.shape)
    return x.type


@type_rule
def gather(
    x: Typed,
    indices: Sequence[Typed],
    fill: Typed | None,
    *,
    wrapped_axes: Shape | None,
    **addressed: Shape | None,
) -> TensorType:
    addressing = Addressing.of(addressed)
    axes, windows, batch_axes, batch_dims = addressing
    check_same_dtype(x, fill)
    check(fill is None or fill.ndim == 0, "needs a scalar fill")
    check(0 < len(indices) == len(axes) == len(windows), "needs an axis and a window per index")
    check(len({i.ndim for i in indices}) == 1, "needs indices of one rank")
    check(len(batch_axes) == len(batch_dims), "needs a batch dim per batch axis")
    check_axes(x, (*axes, *batch_axes))
    check_axes(indices[0], batch_dims)
    check(set(wrapped_axes or ()) <= set(axes), "wraps an axis that it does not index")
    for axis, window in zip(axes, windows, strict=True):
        check(0 < window <= x.shape[axis], "a window of {} does not fit axis {}", window, axis)
    positions = addressing.positions(x.shape, [i.shape for i in indices])
    for axis, dim in zip(batch_axes, batch_dims, strict=True):
        check(x.shape[axis] == positions[dim], "batch axis {} differs from its batch dim", axis)
    return TensorType(positions + addressing.window_shape(x.shape), x.dtype)


@type_rule
def scatter(
    x: Typed, indices: Sequence[Typed], updates: Typed, *, method: str, clip: bool, **rest: Any
) -> TensorType:
    expected = gather(x, indices, None, **rest)
    check(updates.type == expected, "needs updates of {}, not {}", expected, updates.type)
    ordered = dtypes.kind(x.dtype) != "complex"
    check(ordered or method not in ("maximum", "minimum"), "cannot order complex numbers")
    return x.type
