"""Follows rare ops downstream, so that a pattern is tried only near the one that it needs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..ir.moves import TRANSPARENT


class Stretch(NamedTuple):
    """One of the ops `first`, and then at most `steps` of the ops `later`."""

    first: tuple[str, ...]
    later: tuple[str, ...]
    steps: int


# A path to a pattern's root, on which each stretch reads the one before.
Anchor = tuple[Stretch, ...]


class Paths:
    """Follows all anchors at once, in the bits of one integer for each value.

    Each stretch has a field of bits. Its first op sets the highest, and each step shifts it down.
    """

    def __init__(self, anchors: Iterable[Anchor]) -> None:
        self._fields: dict[Anchor, int] = {}
        # By an op's name: the bits that a step may reach, and each bit that the op sets, with the
        # field that it must read for that, if any.
        self._steps: dict[str, int] = defaultdict(int)
        self._starts: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._width = 0
        for anchor in anchors:
            self.field(anchor)

    def field(self, anchor: Anchor) -> int:
        """The bits of which one is set at the end of such a path."""
        if anchor and anchor not in self._fields:
            before, (first, later, steps) = self.field(anchor[:-1]), anchor[-1]
            lowest, highest = 1 << self._width, 1 << (self._width + steps)
            self._width += steps + 1
            self._fields[anchor] = 2 * highest - lowest
            for name in first:
                self._starts[name].append((highest, before))
            for name in later:
                self._steps[name] |= highest - lowest
        return self._fields.get(anchor, 0)

    def after(self, name: str, read: int) -> int:
        """The bits of an op's results, given those of all its operands."""
        if name in TRANSPARENT:
            return read
        bits = read >> 1 & self._steps[name]
        for bit, before in self._starts[name]:
            if not before or read & before:
                bits |= bit
        return bits
