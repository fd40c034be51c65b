"""The lowering of select_and_scatter, the gradient of max and min pooling."""

import functools
import itertools
import math
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import hlo, mlx
from ....dialects.array import Array
from ....dialects.windows import Window, windows_of
from ....ir import dtypes
from ....ir.ops import body
from ....ir.types import type_of
from ...stablehlo.idioms.reducers import is_identity
from .. import layout, sliding
from ..driver import apply_elementwise, lowers
from .windows import combine_windows

# Up to this many taps are tried in XLA's order, which decides the winner among NaNs.
_FEW_TAPS = 16


@lowers("stablehlo.select_and_scatter")
def select_and_scatter(op: ir.OpView, x: Array, source: Array, init: Array) -> Array:
    dtype, windows = type_of(op.result).dtype, windows_of(op)
    source, init = source.astype(dtype), init.astype(dtype)
    if 0 in x.shape or 0 in source.shape:
        return init
    index_type = dtypes.I32 if x.size < 1 << 31 else dtypes.I64
    # An element is known by its flat index, and padding by -1.
    names = mlx.arange(x.size, index_type).reshape(x.shape)
    padded = [sliding.padded(y, y.like(fill), windows) for y, fill in ((x, 0), (names, -1))]
    chosen = _choose(body(op), padded, windows)
    adds = hlo.combiner(op, 1) == "add" and dtype != dtypes.BOOL

    def scatter(total: Array, hit: Array, update: Array) -> Array:
        if not (adds and total is init and is_identity("add", init.known)):
            [update] = apply_elementwise(body(op, 1), total, update)
        return mlx.where(hit, update, total)

    if list(windows) == sliding.unpadded(windows) and all(map(sliding.tiles, windows, x.shape)):
        tiled, _, tap_axes = sliding.slide(names, windows)
        shape = [1 if axis in tap_axes.values() else n for axis, n in enumerate(tiled.shape)]
        hit = tiled.equals(chosen.reshape(shape))
        return scatter(init, hit, source.reshape(shape)).reshape(x.shape)
    if adds:
        # Index -1 is the spare slot at the end.
        spare = any(w.low > 0 or w.high > 0 for w in windows)
        flat = mlx.at(init.broadcast_to([x.size + spare]), [chosen], source, "add")
        return flat[: x.size].reshape(x.shape)
    total = init
    # An element meets the windows in order when it takes their taps in reverse.
    for offsets in reversed(_offsets(windows)):
        hit = _laid_at(chosen, -1, offsets, windows, x.shape).equals(names)
        total = scatter(total, hit, _laid_at(source, 0, offsets, windows, x.shape))
    return total


def _offsets(windows: Sequence[Window]) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(window.size) for window in windows)))


def _choose(select: ir.Block, padded: Sequence[Array], windows: Sequence[Window]) -> Array:
    """The flat index that each window selects."""
    has_padding = any(w.low > 0 or w.high > 0 for w in windows)
    windows = sliding.unpadded(windows)

    def better(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        [keep] = apply_elementwise(select, left[0], right[0])
        if has_padding:
            keep = (left[1] >= 0) & (keep | (right[1] < 0))
        return [mlx.where(keep, a, b) for a, b in zip(left, right, strict=True)]

    if math.prod(window.size for window in windows) > _FEW_TAPS:
        return combine_windows(better, padded, windows)[1]
    taps = ([sliding.taps(y, windows, at) for y in padded] for at in _offsets(windows))
    return functools.reduce(better, taps)[1]


def _laid_at(
    per_window: Array,
    fill: int,
    offsets: Sequence[int],
    windows: Sequence[Window],
    shape: Sequence[int],
) -> Array:
    """An array of `shape` with each window's entry at the place of its tap `offsets`."""
    lows = [offset - window.low for offset, window in zip(offsets, windows, strict=True)]
    spans = [(n - 1) * w.stride + 1 for n, w in zip(per_window.shape, windows, strict=True)]
    highs = [size - low - span for size, low, span in zip(shape, lows, spans, strict=True)]
    gaps = [window.stride - 1 for window in windows]
    return layout.pad(per_window, per_window.like(fill), lows, highs, gaps)
