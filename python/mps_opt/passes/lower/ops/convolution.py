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
from ....ir.types import type_of
from .. import layout, products, sliding
from ..driver import current_target, lowers
from ..patches import PATCH_LIMIT, Convolution, by_patches

_NATIVE_TYPES = (dtypes.F16, dtypes.BF16, dtypes.F32)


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
    result = (_native if _suits_mlx(conv, working) else by_patches)(conv, working).astype(dtype)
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
    return not is_gradient or conv.patch_size > PATCH_LIMIT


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
    kernel = layout.flip(conv.kernel, conv.kernel_axes[1:-1] if flips else [])
    kernel = kernel.astype(dtype).transpose(conv.kernel_axes)
    return mlx.conv_general(
        x, kernel, strides, [lows, highs], dilations, base_dilations, groups, flips
    )
