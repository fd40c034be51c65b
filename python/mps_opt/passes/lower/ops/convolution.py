"""The lowering of convolution: `mx.conv_general` where it fits, else a dot with the patches."""

import math

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.windows import Window, windows_of
from ....ir import dtypes
from ....ir.ops import attr
from ....ir.sizes import is_symbolic
from ....ir.types import type_of
from .. import layout, products, sliding
from ..driver import current_target, lowers
from ..kernel_gradients import Form, by_shifts, cheapest, commuted
from ..patches import Convolution, by_patches

_NATIVE_TYPES = (dtypes.F16, dtypes.BF16, dtypes.F32)
# A kernel's gradient has a place for each of the kernel's taps.
_MOST_PLACES = 49


@lowers("stablehlo.convolution")
def convolution(op: ir.OpView, x: Array, kernel: Array) -> Array:
    shape, dtype = type_of(op.result)
    if 0 in (*shape, *x.shape, *kernel.shape):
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
    first, *others = _forms(conv, working)
    result = cheapest([first, *others], conv, working) if others else first(conv, working)
    result = result.astype(dtype)
    axes = [dims.output_batch_dimension, *dims.output_spatial_dimensions]
    return result.transpose(np.argsort([*axes, dims.output_feature_dimension]).tolist())


def _forms(conv: Convolution, dtype: np.dtype) -> list[Form]:
    groups, rank = conv.feature_groups * conv.batch_groups, len(conv.windows)
    is_pointwise = groups == 1 and all(window == Window() for window in conv.windows)
    if dtype not in _NATIVE_TYPES or not rank or is_pointwise:
        return [by_patches]
    has_kernel = rank <= (3 if groups == 1 else 2)
    # A kernel's gradient sums over the images, which come before the channels.
    is_gradient = conv.x_axes[-1] < conv.x_axes[0] and conv.feature_groups == 1
    is_gradient = is_gradient and math.prod(conv.places) <= max(conv.taps, _MOST_PLACES)
    if not is_gradient or is_symbolic((*conv.x.shape, *conv.kernel.shape)):
        return [_native if has_kernel else by_patches]
    forms: list[Form] = [by_patches, by_shifts]
    if groups == 1 and all(window.stride == 1 for window in conv.windows):
        forms.append(commuted)
    return forms


def _native(conv: Convolution, dtype: np.dtype) -> Array:
    x, windows = conv.x.astype(dtype).transpose(conv.x_axes), conv.windows
    groups, target = conv.feature_groups * conv.batch_groups, current_target()
    if conv.batch_groups > 1:
        split = x.reshape((groups, x.shape[0] // groups, *x.shape[1:]))
        x = layout.merge_axes(split, [*([axis] for axis in range(1, x.ndim)), [0, x.ndim]])
    dilates = any(window.base_dilation > 1 for window in windows)
    # MLX crops before it dilates.
    crops = any(min(window.low, window.high) < 0 for window in windows)
    if crops or (dilates and groups > 1 and not target.convolution_dilates_groups):
        x = sliding.padded(x, x.like(0), [Window(), *windows, Window()])
        windows = sliding.unpadded(windows)
    _, strides, lows, highs, dilations, base_dilations = zip(*windows, strict=True)
    # cuDNN takes a flipped convolution for an input's gradient, which has no strides.
    flips = target.transposed_convolution_flips and max(base_dilations) > max(strides) == 1
    # With padding, Metal takes the same kernel either way, and the CPU build then makes no patches.
    is_depthwise = len(windows) == 1 and 1 < groups == x.shape[-1] and lows[0] > 0
    flips = flips or (is_depthwise and not target.transposed_convolution_flips)
    kernel = layout.flip(conv.kernel, conv.kernel_axes[1:-1] if flips else [])
    kernel = kernel.astype(dtype).transpose(conv.kernel_axes)
    return mlx.conv_general(
        x, kernel, strides, [lows, highs], dilations, base_dilations, groups, flips
    )
