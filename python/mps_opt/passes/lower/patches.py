"""A convolution as a dot with the patches of its input."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...dialects import mlx
from ...dialects.array import Array
from ...dialects.hlo import DotDimensions
from ...dialects.windows import Window
from ...ir import dtypes
from . import layout, products, sliding

# The most elements of patches that one dot may copy.
PATCH_LIMIT = 1 << 27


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


def by_patches(conv: Convolution, dtype: np.dtype) -> Array:
    x = sliding.padded(conv.x, conv.x.like(0), conv.per_axis(conv.windows))
    conv = conv._replace(x=x, windows=sliding.unpadded(conv.windows))
    if conv.patch_size <= PATCH_LIMIT or conv.taps == 1:
        return _dot_with_patches(conv, dtype)
    add = mlx.bitwise_or if dtype == dtypes.BOOL else mlx.add
    wide = dtypes.accumulator(dtype)
    return functools.reduce(add, (by_patches(half, wide) for half in _halves(conv)))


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
