"""What the windows of a reduce_window amount to."""

from collections.abc import Sequence
from typing import NamedTuple

from ....dialects.windows import Window
from ....ir.sizes import identical
from ....ir.types import Shape


class Scan(NamedTuple):
    axis: int
    reverse: bool


def scan_of(windows: Sequence[Window], shape: Shape) -> Scan | None:
    """The scan, if each window covers its own element and all that come before, or after."""
    moving = [axis for axis, window in enumerate(windows) if not _equal(window, Window())]
    if len(moving) != 1:
        return None
    axis, window = moving[0], windows[moving[0]]
    if window.size >= shape[axis] > 0:
        for side in ("low", "high"):
            if _equal(window, Window(window.size, **{side: window.size - 1})):
                return Scan(axis, side == "high")
    return None


def _equal(a: Window, b: Window) -> bool:
    return all(map(identical, a, b))
