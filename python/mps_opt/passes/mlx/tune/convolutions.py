"""Spares the CPU the slow paths of MLX's convolution."""

from jaxlib.mlir import ir

from ....dialects.array import Array
from ....dialects.windows import call_windows
from ....ir.ops import attr, producer
from ...lower import layout
from ...lower.patches import PATCH_LIMIT, Convolution, by_patches

_LARGE_KERNEL = 1 << 16


def convolve_by_patches(op: ir.OpView) -> Array | None:
    windows, groups = call_windows(op), attr(op, "groups", 1)
    (x, x_axes), (kernel, kernel_axes) = map(_untransposed, op.operands)
    conv = Convolution(x, x_axes, kernel, kernel_axes, windows, groups, 1)
    # MLX has only a scalar loop for groups and dilations.
    is_scalar = max(groups, *(max(w.dilation, w.base_dilation) for w in windows)) > 1
    # Otherwise it takes patches too, but first transposes a kernel that a dot could read as it is.
    is_in_order = x_axes == sorted(x_axes) and kernel_axes[0] == x.ndim - 1
    wastes_a_copy = is_in_order and kernel.size >= _LARGE_KERNEL
    crops = any(min(window.low, window.high) < 0 for window in windows)
    if not (is_scalar or wastes_a_copy) or crops or not 0 < conv.patch_size <= PATCH_LIMIT:
        return None
    if attr(op, "flip", False):
        conv = conv._replace(kernel=layout.flip(kernel, kernel_axes[1:-1]))
    return by_patches(conv, x.dtype)


def _untransposed(value: ir.Value) -> tuple[Array, list[int]]:
    if (transpose := producer(value, "mlx.transpose")) is None:
        return Array(value), list(range(Array(value).ndim))
    return Array(transpose.operands[0]), list(attr(transpose, "axes"))
