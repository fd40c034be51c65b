"""Sliding windows over arrays, as views."""

import math
from collections.abc import Sequence

from ...dialects import mlx
from ...dialects.array import Array
from ...dialects.windows import Window
from ...ir.sizes import typical
from . import layout


def padded(x: Array, fill: Array, windows: Sequence[Window]) -> Array:
    """`x` dilated and padded as the windows say."""
    lows, highs = [w.low for w in windows], [w.high for w in windows]
    return layout.pad(x, fill, lows, highs, [w.base_dilation - 1 for w in windows])


def unpadded(windows: Sequence[Window]) -> list[Window]:
    """The same windows, for an array that has been through `padded`."""
    return [w._replace(low=0, high=0, base_dilation=1) for w in windows]


def taps(x: Array, windows: Sequence[Window], offsets: Sequence[int]) -> Array:
    """The element at `offsets` of every window. The windows have no padding, and fit."""
    picked = []
    for size, window, offset in zip(x.shape, windows, offsets, strict=True):
        start = offset * window.dilation
        picked.append(
            slice(start, start + (window.places(size) - 1) * window.stride + 1, window.stride)
        )
    return x[tuple(picked)]


def slide(x: Array, windows: Sequence[Window]) -> tuple[Array, list[int], dict[int, int]]:
    """A view in which each axis is replaced by its windows' places and then their taps.

    Also gives the axis of places for every axis of `x`, and the axis of taps for those whose
    window has several. The windows have no padding, and fit.
    """
    shape: list[int] = []
    strides: list[int] = []
    place_axes, tap_axes = [], {}
    for axis, (size, window) in enumerate(zip(x.shape, windows, strict=True)):
        step = math.prod(x.shape[axis + 1 :])
        place_axes.append(len(shape))
        shape.append(window.places(size))
        strides.append(step * window.stride)
        if window.size > 1:
            tap_axes[axis] = len(shape)
            shape.append(window.size)
            strides.append(step * window.dilation)
    if not tap_axes:
        view = taps(x, windows, [0] * x.ndim)
    elif all(map(tiles, windows, x.shape)):
        view = x.reshape(shape)
    else:
        view = mlx.as_strided(x, shape, strides)
    return view, place_axes, tap_axes


def tiles(window: Window, length: int) -> bool:
    """Whether the windows lie side by side and cover the axis."""
    places = window.places(length)
    abut = window.span == window.size and (places == 1 or window.stride == window.size)
    return abut and places * window.size == length


def overlap(window: Window, length: int) -> float:
    """How many times the windows read an element, on average."""
    return typical(window.places(length) * window.size) / max(typical(length), 1)
