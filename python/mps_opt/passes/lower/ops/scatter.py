"""Lowerings of scatter and dynamic_update_slice."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxlib.mlir import ir

from ....analysis.ranges import dtype_range
from ....dialects import mlx
from ....dialects.addressing import Addressing, Dimensions, update_method
from ....dialects.array import Array, Scalar
from ....dialects.rules.common import broadcast_shapes
from ....ir import dtypes
from ....ir.ops import attr, body
from ....ir.types import Shape, TensorType, type_of
from ..driver import apply_elementwise, current_op, current_target, lowers, once_per_block
from ..selection import Selection, Window, start_vector, trailing_units
from .elementwise.conversions import converted
from .gather import read_window

# Takes the current values of every operand and then their updates, and gives the new values.
Combine = Callable[..., Sequence[Array]]
# The starts and the axes that `mx.slice_update` takes.
Place = tuple[Array, list[int]]

# Up to this many updates take a round each, so that the device is not asked how many collide.
_FEW_UPDATES = 8
# A copy costs more than a second scatter from this many elements, and this many per update.
_LARGE, _LARGE_RATIO = 1 << 18, 32


@lowers("stablehlo.dynamic_update_slice")
def dynamic_update_slice(op: ir.OpView, x: Array, update: Array, *starts: Array) -> Array:
    if update.size == 0:
        return x
    place = _clamped_place(x.shape, tuple(op.operands[2:]), update.shape)
    return update if place is None else mlx.slice_update(x, update, *place)


@once_per_block  # Every layer of a model writes its cache at the same position.
def _clamped_place(shape: Shape, starts: tuple[ir.Value, ...], sizes: Shape) -> Place | None:
    windows, _ = Selection.of_starts(shape, starts, sizes).windows(may_be_negative=False)
    return _place(windows)


def _place(windows: dict[int, Window]) -> Place | None:
    """None if the update is the whole result."""
    moved = {axis: window for axis, window in windows.items() if window.fixed != 0} or windows
    return (start_vector(list(moved.values())), list(moved)) if moved else None


@lowers("mps.scatter")
def fused_scatter(
    x: Array,
    indices: Sequence[Array],
    updates: Array,
    *,
    method: str,
    wrapped_axes: Shape | None,
    clip: bool,
    **addressed: Shape | None,
) -> Array:
    if updates.size == 0:
        return x
    selection = Selection.of_mps(current_op(), Addressing.of(addressed), wrapped_axes)
    return _scatter(x, selection, updates, method, clip)


@lowers("stablehlo.scatter")
def scatter(op: ir.OpView, *operands: Array) -> Sequence[Array]:
    count, dimensions = len(op.results), Dimensions.of(op)
    xs, updates = list(operands[:count]), list(operands[count + 1 :])
    for k, result in enumerate(op.results):
        if (dtype := type_of(result).dtype) != type_of(op.operands[k]).dtype:
            xs[k], updates[k] = converted(xs[k], dtype), converted(updates[k], dtype)
    if xs[0].size == 0 or updates[0].size == 0:
        return xs
    selection = Selection.of_stablehlo(op, op.operands[count], dimensions)
    updates = list(map(dimensions.positions_first, updates))
    method = update_method(op)
    if method == "subtract":
        return [_scatter(xs[0], selection, -updates[0], "add", clip=False)]
    if method is not None:
        return [_scatter(xs[0], selection, updates[0], method, clip=False)]
    combine = functools.partial(apply_elementwise, body(op))
    if selection.is_single:
        return _update_window(xs, selection, updates, combine, clip=False)
    unique = selection.is_disjoint or attr(op, "unique_indices", False)
    return _scatter_in_rounds(xs, selection, updates, combine, unique)


def _update_window(
    xs: Sequence[Array],
    selection: Selection,
    updates: Sequence[Array],
    combine: Combine,
    clip: bool,
) -> list[Array]:
    """One position: reads its window, combines, and writes the window back."""
    windows, inside = selection.windows(may_be_negative=False)
    olds = [read_window(x, windows) for x in xs]
    shape, results = olds[0].shape, []
    news = combine(*olds, *(update.reshape(shape) for update in updates))
    for x, old, new in zip(xs, olds, news, strict=True):
        if inside is not None and not clip:
            new = mlx.where(inside.reshape(()), new, old)
        new = new.broadcast_to(shape)
        place = _place(windows)
        results.append(new if place is None else mlx.slice_update(x, new, *place))
    return results


def _scatter(x: Array, selection: Selection, updates: Array, method: str, clip: bool) -> Array:
    """A scatter that MLX has a call for."""
    if x.dtype == dtypes.BOOL:
        method = {"add": "maximum", "multiply": "minimum"}.get(method, method)
    if method == "set" and not clip and selection.is_disjoint and _is_costly_to_copy(x, updates):
        indices, inside, shape = _element_indices(selection, may_be_negative=True)
        if inside is not None:
            updates = updates.reshape(shape + x.shape[len(indices) :])
            return _set_unread(x, indices, updates, trailing_units(inside, updates.ndim))
    moves = any(isinstance(index.start, Array) for index in selection.indices)
    if selection.is_single and not (method == "add" and moves and selection.takes_elements):

        def combine(old: Array, new: Array) -> list[Array]:
            return [new if method == "set" else getattr(mlx, method)(old, new)]

        return _update_window([x], selection, [updates], combine, clip)[0]
    if x.ndim == 0:
        return _scatter(x.reshape((1,)), _as_vector(selection), updates, method, clip).reshape(())
    identity = _identity(method, x.dtype)
    keeps_shape = clip or identity is not None or (method == "set" and selection.is_disjoint)
    indices, inside, shape = _element_indices(selection, may_be_negative=keeps_shape)
    updates = updates.reshape(shape + x.shape[len(indices) :])
    if clip or inside is None:
        return _write(x, indices, updates, method)
    if keeps_shape:
        harmless = mlx.index(x, indices) if identity is None else x.like(identity)
        updates = mlx.where(trailing_units(inside, updates.ndim), updates, harmless)
        return _write(x, indices, updates, method)
    indices[0] = mlx.select(trailing_units(inside, len(shape)), indices[0], x.shape[0])
    return _write(_with_spare_row(x), indices, updates, method)[:-1]


def _is_costly_to_copy(x: Array, updates: Array) -> bool:
    has_atomics = x.dtype != dtypes.BOOL and x.dtype.itemsize <= 4
    return has_atomics and x.size >= max(_LARGE, _LARGE_RATIO * updates.size)


def _set_unread(x: Array, indices: Sequence[Array], updates: Array, inside: Array) -> Array:
    """Sets where `inside`, by clearing the old bits and then raising the new ones.

    Putting the old values back instead would read `x`, and MLX copies an array that is being read.
    """
    bits = dtypes.unsigned(x.dtype)
    kept = mlx.select(inside, 0, mlx.constant(dtype_range(bits).high, bits))
    cleared = mlx.at(x.view(bits), indices, kept, "minimum")
    raised = mlx.at(cleared, indices, mlx.select(inside, updates.view(bits), 0), "maximum")
    return raised.view(x.dtype)


def _as_vector(selection: Selection) -> Selection:
    return selection._replace(operand=(1,))


def _element_indices(
    selection: Selection, *, may_be_negative: bool
) -> tuple[list[Array], Array | None, Shape]:
    """An index array for each leading axis, the positions in range, and the shape they span."""
    windows, inside = selection.windows(may_be_negative=may_be_negative)
    axes = range(1 + max([0, *windows, *selection.batch]))
    indices = selection.leading_indices(axes, windows)
    spanned = broadcast_shapes(*(index.shape for index in indices))
    shape = selection.positions + spanned[len(selection.positions) :]
    if spanned != shape:
        indices[0] = indices[0].broadcast_to(shape)
    return indices, inside, shape


def _identity(method: str, dtype: np.dtype) -> Scalar | None:
    """An update that leaves every value as it is, infinities and signed zeros included."""
    is_complex = dtypes.kind(dtype) == "complex"
    if method == "add":
        return complex(-0.0, -0.0) if is_complex else -0.0 if dtypes.is_float(dtype) else 0
    if method == "set" or is_complex:
        return None
    low, high = (-math.inf, math.inf) if dtypes.is_float(dtype) else dtype_range(dtype)
    return {"multiply": 1, "maximum": low, "minimum": high}[method]


def _with_spare_row(x: Array) -> Array:
    """`x` with a row at the end, for the updates that have to be dropped."""
    return mlx.concatenate([x, x[:1]])


def _write(x: Array, indices: Sequence[Array], updates: Array, method: str) -> Array:
    if method == "set":
        return mlx.setitem(x, indices, updates)
    if method == "multiply" and not current_target().narrow_scatter_multiplies_zeros:
        # Metal's 16-bit atomics leave a zero as it is, even times infinity.
        wide = dtypes.accumulator(x.dtype)
        return mlx.at(x.astype(wide), indices, updates.astype(wide), method).astype(x.dtype)
    written = mlx.at(x, indices, updates, method)
    if method in ("maximum", "minimum") and dtypes.is_float(x.dtype):
        # MLX lets a number replace a NaN.
        met_nan = mlx.at(mlx.isnan(x), indices, mlx.isnan(updates), "maximum")
        return mlx.select(met_nan, math.nan, written)
    return written


def _scatter_in_rounds(
    xs: Sequence[Array],
    selection: Selection,
    updates: Sequence[Array],
    combine: Combine,
    unique: bool,
) -> list[Array]:
    """Any body. Each round applies, to every row of the operands, its earliest update left."""
    shape = xs[0].shape
    rows, count, row_shape = _row_numbers(selection if shape else _as_vector(selection))
    tables = [_with_spare_row(x.reshape((count, *row_shape))) for x in xs]
    updates = [update.reshape((rows.size, *row_shape)) for update in updates]

    def apply(tables: Sequence[Array], targets: Array) -> list[Array]:
        news = combine(*(mlx.take(table, targets, 0) for table in tables), *updates)
        return [mlx.setitem(t, [targets], new) for t, new in zip(tables, news, strict=True)]

    def one_round(waiting: Array, *tables: Array) -> list[Array]:
        order = mlx.arange(rows.size, dtypes.I32)
        nobody = mlx.full(TensorType((count + 1,), dtypes.I32), rows.size)
        due = mlx.take(mlx.at(nobody, [waiting], order, "minimum"), waiting, 0).equals(order)
        return [mlx.select(due, count, waiting), *apply(tables, mlx.select(due, waiting, count))]

    if unique:
        tables = apply(tables, rows)
    else:
        _, *tables = mlx.for_loop(_round_count(rows, count), [rows, *tables], one_round)
    return [table[:-1].reshape(shape) for table in tables]


def _row_numbers(selection: Selection) -> tuple[Array, int, Shape]:
    """Sees the operand as a table: the row of each update, the number of rows, and their shape.

    An update that is out of range gets the row after the last.
    """
    indices, inside, shape = _element_indices(selection, may_be_negative=False)
    rows, count = indices[0], math.prod(selection.operand[: len(indices)])
    for index, size in zip(indices[1:], selection.operand[1:], strict=False):
        rows = rows * size + index
    if inside is not None:
        rows = mlx.select(trailing_units(inside, len(shape)), rows, count)
    return rows.reshape((rows.size,)), count, selection.operand[len(indices) :]


def _round_count(rows: Array, count: int) -> int | Array:
    if rows.size <= _FEW_UPDATES:
        return rows.size
    zeros = mlx.full(TensorType((count + 1,), dtypes.I32), 0)
    return mlx.max(mlx.at(zeros, [rows], rows.like(1), "add")[:-1], [0])
