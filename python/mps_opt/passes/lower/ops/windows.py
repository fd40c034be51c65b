"""Lowerings of reductions over windows: scans, pools, and reduce_window with any body."""

import functools
import math
from collections.abc import Callable, Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.windows import Window, pool_windows, windows_of
from ....ir import dtypes
from ....ir.ops import body
from ....ir.types import type_of
from ...stablehlo.idioms.reducers import KINDS, identity, is_identity, reducer_kind
from ...stablehlo.idioms.windows import scan_of
from .. import reducers, sliding
from ..driver import lowers
from ..reducers import Combine

_SCANS: dict[str, Callable[[Array, int, bool], Array]] = {
    "add": mlx.cumsum,
    "multiply": mlx.cumprod,
    "maximum": mlx.cummax,
    "minimum": mlx.cummin,
    "logaddexp": mlx.logcumsumexp,
}
_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": mlx.add,
    "maximum": mlx.maximum,
    "minimum": mlx.minimum,
}
# Metal copies overlapping windows before it reduces them. This bounds that copy.
_MOST_OVERLAP = 16
_FEW_TAPS = 5


@lowers("mps.cumulative")
def cumulative(x: Array, *, kind: str, axis: int, reverse: bool) -> Array:
    return _scan(KINDS[kind], x, axis, reverse)


def _scan(kind: str, x: Array, axis: int, reverse: bool) -> Array:
    """MLX scans in the array's own type, in which a long sum stops growing."""
    wide = x.dtype
    if kind not in ("maximum", "minimum"):
        wide = dtypes.accumulator(x.dtype)
        if wide == dtypes.F32 and reducers.sum_drifts(wide, x.shape[axis]):
            wide = dtypes.F64
    return _SCANS[kind](x.astype(wide), axis, reverse).astype(x.dtype) if x.size else x


@lowers("mps.pool")
def pool(x: Array, *, kind: str, **geometry: Sequence[int]) -> Array:
    windows = pool_windows(x.ndim, **geometry)
    if kind == "mean":
        return _pool("add", x, windows) / math.prod(window.size for window in windows)
    return _pool(KINDS[kind], x, windows)


@lowers("stablehlo.reduce_window")
def reduce_window(op: ir.OpView, *operands: Array) -> Sequence[Array]:
    xs, inits = reducers.operands_and_inits(op, operands)
    if 0 in xs[0].shape or 0 in type_of(op.results[0]).shape:
        return inits
    kind, windows, combine = reducer_kind(op), windows_of(op), reducers.combine_with(body(op))
    if kind in _SCANS and (scan := scan_of(windows, xs[0].shape)) is not None:
        results = [_scan(kind, xs[0], *scan)]
    elif kind in _BINARY:
        results = [_pool(kind, xs[0], windows)]
    else:
        xs = [sliding.padded(x, init, windows) for x, init in zip(xs, inits, strict=True)]
        return combine(inits, combine_windows(combine, xs, sliding.unpadded(windows)))
    return results if is_identity(kind, inits[0].known) else combine(inits, results)


def _pool(kind: str, x: Array, windows: Sequence[Window]) -> Array:
    dtype = x.dtype
    if 0 in x.shape or not all(map(Window.places, windows, x.shape)):
        return mlx.constant(identity(kind, dtype), dtype)
    x = x.astype(dtypes.accumulator(dtype)) if kind == "add" else x
    x = sliding.padded(x, mlx.constant(identity(kind, x.dtype), x.dtype), windows)
    windows = sliding.unpadded(windows)
    for step in [windows] if _reducible(windows, x) else _one_axis_each(windows):
        if _reducible(step, x):
            view, _, tap_axes = sliding.slide(x, step)
            x = reducers.native_reduce(kind, view, list(tap_axes.values()))
        else:
            [x] = combine_windows(lambda a, b: [_BINARY[kind](a[0], b[0])], [x], step)
    return x.astype(dtype)


def _reducible(windows: Sequence[Window], x: Array) -> bool:
    """MLX reads the wrong elements when it reduces a view of dilated, overlapping windows."""
    dense = all(window.span == window.size for window in windows)
    return dense and math.prod(map(sliding.overlap, windows, x.shape)) <= _MOST_OVERLAP


def _one_axis_each(windows: Sequence[Window]) -> list[list[Window]]:
    """The last axis first, so that taps are combined in row-major order."""
    still = [Window()] * len(windows)
    moving = [(axis, window) for axis, window in enumerate(windows) if window != Window()]
    return [[*still[:axis], window, *still[axis + 1 :]] for axis, window in reversed(moving)]


def combine_windows(
    combine: Combine, xs: Sequence[Array], windows: Sequence[Window]
) -> Sequence[Array]:
    """Reduces unpadded windows with any associative body, an axis at a time."""
    for axis in reversed(range(len(windows))):
        xs = _combine_along(combine, xs, axis, windows[axis])
    return xs


def _combine_along(
    combine: Combine, xs: Sequence[Array], axis: int, window: Window
) -> Sequence[Array]:
    """A long window is put together from runs of 1, 2, 4... taps, each made of two of the last."""
    reach = (window.places(xs[0].shape[axis]) - 1) * window.stride + 1

    def part(arrays: Sequence[Array], *bounds: int | None) -> list[Array]:
        return [x.along(axis, slice(*bounds)) for x in arrays]

    def from_tap(arrays: Sequence[Array], tap: int) -> list[Array]:
        return part(arrays, tap * window.dilation, tap * window.dilation + reach, window.stride)

    if window.size <= _FEW_TAPS:
        return functools.reduce(combine, (from_tap(xs, tap) for tap in range(window.size)))
    pieces, run = [], 1
    while run <= window.size:
        if window.size & run:
            pieces.append(from_tap(xs, window.size & (run - 1)))
        if 2 * run <= window.size:
            shift = run * window.dilation
            xs = combine(part(xs, -shift), part(xs, shift, None))
        run *= 2
    return functools.reduce(combine, pieces)
