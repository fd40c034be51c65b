"""Type rules of ops that slide a window."""

from collections.abc import Sequence

from ...ir import dtypes
from ...ir.types import Shape, TensorType, Typed
from ..windows import Window, pool_windows
from . import check, type_rule
from .common import check_axes, check_same_dtype


@type_rule
def conv_general(
    x: Typed,
    weight: Typed,
    *,
    stride: Shape,
    padding: Sequence[Shape],
    kernel_dilation: Shape,
    input_dilation: Shape,
    groups: int,
    flip: bool,
) -> TensorType:
    check_same_dtype(x, weight)
    check(3 <= x.ndim == weight.ndim <= 5, "needs one to three spatial axes in both operands")
    check(len(padding) == 2, "needs a list of low and a list of high paddings")
    per_axis = (stride, *padding, kernel_dilation, input_dilation)
    check(all(len(each) == x.ndim - 2 for each in per_axis), "needs one entry per spatial axis")
    positive = min(*stride, *kernel_dilation, *input_dilation, groups) > 0
    check(positive, "needs positive strides, dilations and groups")
    fits = x.shape[-1] == weight.shape[-1] * groups and weight.shape[0] % groups == 0
    check(fits, "cannot apply {} to {} in {} groups", weight.shape, x.shape, groups)
    check(groups == 1 or x.ndim < 5, "has no groups in three dimensions")
    windows = map(Window, weight.shape[1:-1], *per_axis)
    counts = [window.places(size) for window, size in zip(windows, x.shape[1:-1], strict=True)]
    return TensorType((x.shape[0], *counts, weight.shape[0]), x.dtype)


@type_rule
def pool(x: Typed, *, kind: str, **geometry: Shape | None) -> TensorType:
    check(kind != "mean" or dtypes.is_float(x.dtype), "cannot average {}", x.dtype)
    _check_kind(kind, x)
    for name, values in geometry.items():
        check(values is None or len(values) == x.ndim, "`{}` needs one entry per axis", name)
        positive = name in ("low", "high") or min(values or [1]) > 0
        check(positive, "`{}` must be positive", name)
    windows = pool_windows(x.ndim, **geometry)
    return TensorType(tuple(map(Window.places, windows, x.shape)), x.dtype)


@type_rule
def cumulative(x: Typed, *, kind: str, axis: int, reverse: bool) -> TensorType:
    check_axes(x, [axis])
    check(kind != "logsumexp" or dtypes.is_float(x.dtype), "needs floats for a logsumexp")
    _check_kind(kind, x)
    return x.type


def _check_kind(kind: str, x: Typed) -> None:
    unfit = dtypes.C64 if kind in ("max", "min") else dtypes.BOOL
    check(x.dtype != unfit, "cannot take the {} of {}", kind, x.dtype)
