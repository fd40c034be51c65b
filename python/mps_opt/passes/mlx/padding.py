"""Keeps a convolution from having more padding at the high end of an axis than at the low end.

Metal's kernels are told the low padding alone, and some then read past their input.
"""

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.array import Array
from ...dialects.build import rebuild
from ...dialects.windows import Window, call_windows
from ...ir.ops import attr


def balance_padding(op: ir.OpView) -> None:
    """Replaces an `mlx.conv_general` that needs it."""
    windows = call_windows(op)
    if all(window.high <= max(window.low, 0) for window in windows):
        return
    x, weight = Array.operands(op)
    windows = list(map(_without_unread_padding, windows, x.shape[1:-1]))
    excess = [max(window.high - max(window.low, 0), 0) for window in windows]
    skipped = [0] * len(windows)
    with ir.InsertionPoint(op), op.location:
        if attr(op, "groups", 1) > 1 and max(attr(op, "input_dilation")) == 1:
            # Such a convolution does little arithmetic, and its best kernel takes no padding.
            if any(excess):
                x = mlx.pad(x, [(0, 0), *((0, n) for n in excess), (0, 0)], x.like(0))
            windows = [w._replace(high=w.high - n) for w, n in zip(windows, excess, strict=True)]
        else:
            # A few more results at the low end, which a view drops, cost less than a copy.
            for axis, window in enumerate(windows):
                if excess[axis]:
                    skipped[axis] = -((window.low - window.high) // window.stride)
                    windows[axis] = window._replace(low=window.low + skipped[axis] * window.stride)
        padding = [[window.low for window in windows], [window.high for window in windows]]
        [result] = rebuild(op, Array, [x, weight], padding=padding)
        result = result[(slice(None), *(slice(count, None) for count in skipped))]
    op.result.replace_all_uses_with(result.value)
    op.erase()


def _without_unread_padding(window: Window, length: int) -> Window:
    unread = (window.padded(length) - window.span) % window.stride
    return window._replace(high=max(window.high - unread, min(window.high, 0)))
