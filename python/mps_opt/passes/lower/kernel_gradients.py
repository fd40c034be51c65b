"""The forms of a convolution that is a kernel's gradient, and the choice among them.

It has few places, and a window as large as the cotangent. MLX's kernels are slow at that, and its
patches can be many times the size of the input.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.array import Array
from ...dialects.windows import Window
from ...ir import dtypes
from ...ir.ops import producer
from ...targets.cost import cost_of_ops
from . import layout, sliding
from .driver import current_target
from .patches import Convolution, by_patches

Form = Callable[[Convolution, np.dtype], Array]

# A batch of products fills a GPU if it has this many tiles of this side.
_ENOUGH_TILES, _TILE = 256, 64
# Holding a byte is weighed as moving so many.
_PRICE_OF_MEMORY = 2


def cheapest(forms: Sequence[Form], conv: Convolution, dtype: np.dtype) -> Array:
    """Builds every form. Cleanup erases those that lose."""
    target = current_target()

    def price(result: Array) -> float:
        reader = ir.Operation.create("mlx.yield", [], [result.value])
        cost = cost_of_ops(_ops_between([conv.x.value, conv.kernel.value], result.value), target)
        reader.erase()
        return cost.seconds + target.rates.seconds(bytes=_PRICE_OF_MEMORY * cost.peak_bytes)

    return min((form(conv, dtype) for form in forms), key=price)


def _ops_between(sources: list[ir.Value], result: ir.Value) -> list[ir.OpView]:
    """In an order in which they can run. The views that give the sources count too."""
    found: dict[ir.Value, ir.OpView] = {}

    def visit(value: ir.Value, is_source: bool) -> None:
        is_source = is_source or value in sources
        op = producer(value, *["mlx.reshape", "mlx.transpose"] * is_source)
        if op is not None and value not in found:
            for operand in op.operands:
                visit(operand, is_source)
            found[value] = op

    visit(result, False)
    return list(found.values())


def commuted(conv: Convolution, dtype: np.dtype) -> Array:
    """Slides the input over the cotangent, whose patches may be far smaller. Needs unit strides."""
    windows = []
    lengths = (conv.x.shape[axis] for axis in conv.x_axes[1:-1])
    for window, length, places in zip(conv.windows, lengths, conv.places, strict=True):
        low = places - 1 - window.low
        own = Window(length, 1, low, 0, window.base_dilation, window.dilation)
        windows.append(own._replace(high=own.span + places - 1 - low - window.span))
    swapped = Convolution(conv.kernel, conv.kernel_axes, conv.x, conv.x_axes, windows, 1, 1)
    spatial = range(1, len(windows) + 1)
    return layout.flip(by_patches(swapped, dtype), spatial).transpose(
        [len(windows) + 1, *spatial, 0]
    )


def by_shifts(conv: Convolution, dtype: np.dtype) -> Array:
    """One product for each place, all views of one padded input. Needs no feature groups.

    With the cotangent padded to the input's size and both flattened, a place is just an offset.
    """
    groups, windows = conv.batch_groups, conv.windows
    x, g = (
        _by_groups(y.astype(dtype), axes, groups)
        for y, axes in ((conv.x, conv.x_axes), (conv.kernel, conv.kernel_axes))
    )
    x = sliding.padded(x, x.like(0), [Window(), Window(), *windows, Window()])
    (_, images, *lengths, inputs), outputs, places = x.shape, g.shape[-1], conv.places
    tiles = groups * math.prod(places) * -(-inputs // _TILE) * -(-outputs // _TILE)
    parts = next(
        (n for n in range(1, images) if not images % n and n * tiles >= _ENOUGH_TILES), images
    )

    room = [length - window.span for length, window in zip(lengths, windows, strict=True)]
    room[0] *= parts < images
    gaps = [window.dilation - 1 for window in windows]
    g = layout.pad(g, g.like(0), [0] * g.ndim, [0, 0, *room, 0], [0, 0, *gaps, 0])
    units = [math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))]
    part = images // parts * math.prod(lengths)
    depth = part - sum(
        (n - w.span) * unit for n, w, unit in zip(lengths, windows, units, strict=True)
    )

    # MLX would copy a vector that it had to broadcast.
    each = g.size // (groups * parts)
    strides = [*[0] * len(places), parts * each, each, outputs, 1]
    g = mlx.as_strided(g, [*places, groups, parts, depth, outputs], strides)
    steps = [window.stride * unit * inputs for window, unit in zip(windows, units, strict=True)]
    strides = [*steps, parts * part * inputs, part * inputs, 1, inputs]
    shares = mlx.as_strided(x, [*places, groups, parts, inputs, depth], strides) @ g
    rank = len(places)
    if parts > 1:
        shares = mlx.sum(shares.astype(dtypes.F32), [rank + 1])
    total = shares.reshape([*places, groups, inputs, outputs])
    return layout.merge_axes(
        total, [[rank + 1], *([axis] for axis in range(rank)), [rank, rank + 2]]
    )


def _by_groups(x: Array, axes: list[int], groups: int) -> Array:
    """As [group, image, *spatial, channel]. The convolution calls the images its features."""
    x = x.transpose([axes[-1], *axes[1:-1], axes[0]])
    x = x.reshape([*x.shape[:-1], groups, x.shape[-1] // groups])
    return x.transpose([x.ndim - 2, *range(x.ndim - 2), x.ndim - 1])
