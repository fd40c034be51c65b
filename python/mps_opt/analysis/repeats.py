"""Finds the stretches of a sequence that repeat back to back, as the layers of a model do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_PERIODS_TRIED = 64
# A period is proposed by the distances from each item to this many earlier ones like it.
_NEIGHBOURS = 4


class Repeat(NamedTuple):
    """From `start` to `stop`, each item equals the one `period` places later."""

    start: int
    stop: int
    period: int

    @property
    def layers(self) -> int:
        return (self.stop - self.start) // self.period


def longest_repeat(items: Sequence[int] | np.ndarray, least_saved: int) -> Repeat | None:
    """The repeat whose layers after the first hold the most items, and at least `least_saved`."""
    sequence = np.asarray(items, int)
    order = np.argsort(sequence, kind="stable")
    alike = sequence[order]
    distances = [
        (order[lag:] - order[:-lag])[alike[lag:] == alike[:-lag]]
        for lag in range(1, _NEIGHBOURS + 1)
    ]
    periods, counts = np.unique(np.concatenate(distances), return_counts=True)
    best, most = None, least_saved - 1
    for period in sorted(periods[np.argsort(-counts, kind="stable")[:_PERIODS_TRIED]].tolist()):
        breaks = np.flatnonzero(np.r_[True, sequence[period:] != sequence[:-period], True])
        widest = int(np.diff(breaks).argmax())
        repeat = Repeat(int(breaks[widest]), int(breaks[widest + 1]) - 1 + period, period)
        if (repeat.layers - 1) * period > most:
            best, most = repeat, (repeat.layers - 1) * period
    return best


def repeats(items: Sequence[int], least_saved: int) -> list[Repeat]:
    """Repeats that do not overlap, in order."""
    sequence, found, pending = np.asarray(items, int), [], [(0, len(items))]
    while pending:
        low, high = pending.pop()
        if high - low > least_saved and (one := longest_repeat(sequence[low:high], least_saved)):
            found.append(Repeat(low + one.start, low + one.stop, one.period))
            pending += [(low, low + one.start), (low + one.stop, high)]
    return sorted(found)
