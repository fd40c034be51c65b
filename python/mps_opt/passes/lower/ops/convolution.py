"""The lowering of convolution: `mx.conv_general` where it fits, else a dot with the patches."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.hlo import DotDimensions
from ....dialects.windows import Window, windows_of
from ....ir import dtypes
from ....ir.ops import attr
from ....ir.types import type_of
from .. import layout, products, sliding
from ..driver import current_target, lowers

_NATIVE_TYPES = (dtypes.F16, dtypes.BF16, dtypes.F32)
# The most elements of patches that one dot may copy.
_PATCH_LIMIT = 1 << 27
_LARGE_KERNEL = 1 << 16


class Convolution(NamedTuple):
    """The operands keep their own layouts. Their axes are listed in MLX's order.

    That is [batch, *spatial, feature] for `x` and [output, *spatial, input] for `kernel`.
    """

    x: Array
    x_axes: list[int]
    kernel: Array
    kernel_axes: list[int]
    windows: list[Window]
    feature_groups: int
    batch_groups: int

    @property
    def places(self) -> list[int]:
        lengths = [self.x.shape[axis] for axis in self.x_axes[1:-1]]
        return list(map(Window.places, self.windows, lengths))

    @property
    def taps(self) -> int:
        return math.prod(window.size for window in self.windows)

    @property
    def patch_size(self) -> int:
        others = self.x.shape[self.x_axes[0]] * self.x.shape[self.x_axes[-1]]
        return others * math.prod(self.places) * self.taps

    def per_axis(self, windows: Sequence[Window]) -> list[Window]:
        """Spatial windows, as one for each axis of `x`."""
        by_axis = dict(zip(self.x_axes[1:-1], windows, strict=True))
        return [by_axis.get(axis, Window()) for axis in range(self.x.ndim)]


@lowers("stablehlo.convolution")
def convolution(op: ir.OpView, x: Array, kernel: Array) -> Array:
    shape, dtype = type_of(op.result)
    if 0 in (*shape, x.size, kernel.size):
        return mlx.constant(0, dtype)
    dims = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
    spatial = dims.kernel_spatial_dimensions
    flipped = zip(spatial, attr(op, "window_reversal", ()), strict=False)
    conv = Convolution(
        x,
        [dims.input_batch_dimension, *dims.input_spatial_dimensions, dims.input_feature_dimension],
        layout.flip(kernel, [axis for axis, reverse in flipped if reverse]),
        [dims.kernel_output_feature_dimension, *spatial, dims.kernel_input_feature_dimension],
        windows_of(op, [kernel.shape[axis] for axis in spatial]),
        attr(op, "feature_group_count"),
        attr(op, "batch_group_count"),
    )
    working = products.working_type(x.dtype, kernel.dtype, dtype)
    result = (_native if _suits_mlx(conv, working) else _by_patches)(conv, working).astype(dtype)
    axes = [dims.output_batch_dimension, *dims.output_spatial_dimensions]
    return result.transpose(np.argsort([*axes, dims.output_feature_dimension]).tolist())


def _suits_mlx(conv: Convolution, dtype: np.dtype) -> bool:
    groups, rank = conv.feature_groups * conv.batch_groups, len(conv.windows)
    if dtype not in _NATIVE_TYPES or not 1 <= rank <= (3 if groups == 1 else 2):
        return False
    if groups == 1 and all(window == Window() for window in conv.windows):
        return False
    # A kernel's gradient has few places and many taps. MLX's own takes it by patches too.
    is_gradient = conv.x_axes[-1] < conv.x_axes[0] and conv.taps > math.prod(conv.places)
    # On the CPU, MLX has only a scalar loop for groups and dilations.
    most = max(groups, *(max(w.dilation, w.base_dilation) for w in conv.windows))
    # There it takes patches too, but first transposes a kernel that a dot could read as it is.
    is_in_order = conv.x_axes == sorted(conv.x_axes) and conv.kernel_axes[0] == rank + 1
    wastes_a_copy = is_in_order and conv.kernel.size >= _LARGE_KERNEL
    is_slow = (most > 1 or wastes_a_copy) and current_target().name == "cpu"
    return not (is_gradient or is_slow) or conv.patch_size > _PATCH_LIMIT


def _native(conv: Convolution, dtype: np.dtype) -> Array:
    x, windows = conv.x.astype(dtype).transpose(conv.x_axes), conv.windows
    groups = conv.feature_groups * conv.batch_groups
    if conv.batch_groups > 1:
        split = x.reshape((groups, x.shape[0] // groups, *x.shape[1:]))
        x = layout.merge_axes(split, [*([axis] for axis in range(1, x.ndim)), [0, x.ndim]])
    dilates = any(window.base_dilation > 1 for window in windows)
    # MLX crops before it dilates, and Metal's kernels for groups do not dilate.
    if any(min(window.low, window.high) < 0 for window in windows) or (dilates and groups > 1):
        x = sliding.padded(x, x.like(0), [Window(), *windows, Window()])
        windows = sliding.unpadded(windows)
    _, strides, lows, highs, dilations, base_dilations = zip(*windows, strict=True)
    kernel = conv.kernel.astype(dtype).transpose(conv.kernel_axes)
    return mlx.conv_general(x, kernel, strides, [lows, highs], dilations, base_dilations, groups)


def _by_patches(conv: Convolution, dtype: np.dtype) -> Array:
    x = sliding.padded(conv.x, conv.x.like(0), conv.per_axis(conv.windows))
    conv = conv._replace(x=x, windows=sliding.unpadded(conv.windows))
    if conv.patch_size <= _PATCH_LIMIT or conv.taps == 1:
        return _dot_with_patches(conv, dtype)
    add = mlx.bitwise_or if dtype == dtypes.BOOL else mlx.add
    wide = dtypes.accumulator(dtype)
    return functools.reduce(add, (_by_patches(half, wide) for half in _halves(conv)))


def _halves(conv: Convolution) -> list[Convolution]:
    """Two convolutions that add up to an unpadded one, each with half of its longest window."""
    index, window = max(enumerate(conv.windows), key=lambda entry: entry[1].size)
    halves = []
    for start, stop in ((0, window.size // 2), (window.size // 2, window.size)):
        low, high = start * window.dilation, (window.size - stop) * window.dilation
        windows = list(conv.windows)
        windows[index] = window._replace(size=stop - start, low=-low, high=-high)
        kernel = conv.kernel.along(conv.kernel_axes[1 + index], slice(start, stop))
        halves.append(conv._replace(kernel=kernel, windows=windows))
    return halves


def _dot_with_patches(conv: Convolution, dtype: np.dtype) -> Array:
    """Groups are the dot's batch axis. Gives [batch, *spatial, feature]."""
    groups = conv.feature_groups * conv.batch_groups
    patches, place_axes, tap_axes = sliding.slide(conv.x, conv.per_axis(conv.windows))
    x_roles = dict(zip((place_axes[axis] for axis in conv.x_axes), _roles(conv), strict=True))
    kernel_roles = dict(zip(conv.kernel_axes, _roles(conv, "output", "tap"), strict=True))
    x_roles |= {axis: f"tap {conv.x_axes.index(of)}" for of, axis in tap_axes.items()}
    grouped = "batch" if conv.batch_groups > 1 else "feature"
    a, a_roles = _split_groups(patches, x_roles, grouped, groups)
    b, b_roles = _split_groups(conv.kernel, kernel_roles, "output", groups)

    shared = ["group"] * (groups > 1)
    summed = [role for role in a_roles if role in b_roles and role != "group"]
    axes = [
        [roles.index(r) for r in each] for each in (shared, summed) for roles in (a_roles, b_roles)
    ]
    result = products.dot(a, b, [a.shape, b.shape], DotDimensions(*axes), dtype)
    # This leaves in the kernel's axes of a single tap, which have size 1.
    roles = shared + [role for role in a_roles + b_roles if role not in shared + summed]
    features = [*shared, *(role for role in roles if role.startswith("tap")), "output"]
    merged = [*([role] for role in _roles(conv)[:-1]), features]
    return layout.merge_axes(result, [list(map(roles.index, group)) for group in merged])


def _roles(conv: Convolution, first: str = "batch", spatial: str = "place") -> list[str]:
    return [first, *(f"{spatial} {i + 1}" for i in range(len(conv.windows))), "feature"]


def _split_groups(
    x: Array, by_axis: dict[int, str], role: str, groups: int
) -> tuple[Array, list[str]]:
    """Splits a `group` axis off the axis with this role, and lists the role of every axis."""
    roles = [by_axis[axis] for axis in range(x.ndim)]
    if groups == 1:
        return x, roles
    axis = roles.index(role)
    shape = (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    return x.reshape(shape), [*roles[:axis], "group", *roles[axis:]]
