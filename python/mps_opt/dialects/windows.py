"""The geometry that convolutions, pools and their gradients share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..ir.ops import attr
from ..ir.sizes import larger, proven
from ..ir.types import type_of
from .access import attributes_of


class Window(NamedTuple):
    """How a window slides along one axis, which is first dilated and then padded."""

    size: int = 1
    stride: int = 1
    low: int = 0
    high: int = 0
    dilation: int = 1
    base_dilation: int = 1

    @property
    def span(self) -> int:
        return _dilated(self.size, self.dilation)

    def padded(self, length: int) -> int:
        return self.low + _dilated(length, self.base_dilation) + self.high

    def places(self, length: int) -> int:
        """The number of places that the window takes on an axis of this length."""
        padded = self.padded(length)
        return 0 if proven(-padded) else larger((padded - self.span) // self.stride + 1, 0)


def _dilated(length: int, dilation: int) -> int:
    return length + larger(length - 1, 0) * (dilation - 1)


def windows_of(op: ir.OpView, sizes: Sequence[int] | None = None) -> list[Window]:
    """The windows of a reduce_window, a select_and_scatter or, given its kernel, a convolution."""
    dilations = ("rhs_dilation", "lhs_dilation")
    if sizes is None:
        sizes, dilations = attr(op, "window_dimensions", ()), ("window_dilations", "base_dilations")
    ones = (1,) * len(sizes)
    padding = np.zeros((len(sizes), 2), int)
    if sizes and "padding" in op.attributes:
        padding[:] = np.asarray(op.attributes["padding"])
    strides, *dilated = (attr(op, name) or ones for name in ("window_strides", *dilations))
    return list(map(Window, sizes, strides, *padding.T.tolist(), *dilated))


def call_windows(op: ir.OpView) -> list[Window]:
    """The windows of an mlx.conv_general."""
    sizes = type_of(op.operands[1]).shape[1:-1]
    dilations = attr(op, "kernel_dilation"), attr(op, "input_dilation")
    return list(map(Window, sizes, attr(op, "stride"), *attributes_of(op)["padding"], *dilations))


def pool_windows(rank: int, **geometry: Sequence[int] | None) -> list[Window]:
    """The windows of an mps.pool, from its attributes."""
    defaults = {"window": 1, "strides": 1, "low": 0, "high": 0, "dilations": 1}
    return list(map(Window, *(geometry[name] or [n] * rank for name, n in defaults.items())))
