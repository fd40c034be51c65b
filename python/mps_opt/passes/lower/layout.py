"""Rearranging and padding arrays in as few MLX calls as possible."""

import math
from collections.abc import Sequence

import numpy as np

from ...dialects import mlx
from ...dialects.array import Array
from ...ir.ops import attr, producer
from ...ir.sizes import larger, proven, smaller
from ...ir.spans import Span


def full_rank(x: Array, rank: int) -> tuple[int, ...]:
    """The shape of a lazily broadcast array, with the leading axes that it leaves out."""
    return (1,) * (rank - x.ndim) + x.shape


def merge_axes(x: Array, groups: Sequence[Sequence[int]]) -> Array:
    """Makes one axis of each group of axes. An empty group gives a new unit axis."""
    moved = x.transpose([axis for group in groups for axis in group])
    return moved.reshape([math.prod(x.shape[axis] for axis in group) for group in groups])


def flip(x: Array, axes: Sequence[int]) -> Array:
    steps = [-1 if axis in axes and size != 1 else 1 for axis, size in enumerate(x.shape)]
    earlier = producer(x.value, "mlx.getitem")
    if earlier is not None and list(attr(earlier, "steps")) == steps:
        source = Array(earlier.operands[0])
        if source.shape == x.shape:
            return source
    return x[tuple(slice(None, None, step) for step in steps)] if not proven(-x.size) else x


def positions(x: Array, axis: int, dtype: np.dtype) -> Array:
    """The index along `axis`, shaped to broadcast against `x`."""
    size = x.shape[axis]
    return mlx.arange(size, dtype).reshape((size,) + (1,) * (x.ndim - axis - 1))


def pad(
    x: Array, fill: Array, lows: Sequence[int], highs: Sequence[int], interiors: Sequence[int] = ()
) -> Array:
    """StableHLO's pad. MLX's has no negative widths and nothing between elements."""
    gaps = interiors or [0] * x.ndim
    gaps = [gap if gap and size > 1 else 0 for gap, size in zip(gaps, x.shape, strict=True)]
    # Spreading leaves a gap after the last element too, which counts towards the high side.
    highs = [high - gap for high, gap in zip(highs, gaps, strict=True)]
    spread = [size * (gap + 1) for size, gap in zip(x.shape, gaps, strict=True)]
    sides = list(zip(spread, lows, highs, strict=True))
    kept = [Span(larger(-low, 0), size + smaller(high, 0)) for size, low, high in sides]
    if not all(span.length for span in kept):
        return fill.broadcast_to([larger(sum(side), 0) for side in sides])
    x = _spread(x, fill, gaps)[tuple(slice(r.start, r.stop) for r in kept)]
    widths = [(larger(low, 0), larger(high, 0)) for _, low, high in sides]
    return mlx.pad(x, widths, fill) if not all(proven(-sum(pair)) for pair in widths) else x


def _spread(x: Array, fill: Array, gaps: Sequence[int]) -> Array:
    """Puts `gap` fills after every element of each axis."""
    if not any(gaps):
        return x
    split: list[int] = []
    widths: list[tuple[int, int]] = []
    for size, gap in zip(x.shape, gaps, strict=True):
        split += [size, 1] if gap else [size]
        widths += [(0, 0), (0, gap)] if gap else [(0, 0)]
    padded = mlx.pad(x.reshape(split), widths, fill)
    return padded.reshape([size * (gap + 1) for size, gap in zip(x.shape, gaps, strict=True)])
