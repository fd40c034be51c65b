"""`range`, for bounds that may be symbolic."""

from __future__ import annotations

from typing import NamedTuple

from .sizes import identical, is_symbolic, larger, proven, smaller


class Span(NamedTuple):
    """The indices of `range(start, stop, step)`. The step is a number."""

    start: int
    stop: int
    step: int = 1

    @classmethod
    def of(cls, taken: slice, size: int) -> Span:
        """What a slice takes of an axis of this size."""
        if not is_symbolic((taken.start, taken.stop, size)):
            return cls(*taken.indices(size))
        step = 1 if taken.step is None else int(taken.step)
        first, last = (0, size) if step > 0 else (-1, size - 1)

        def clamped(index: int | None, default: int) -> int:
            if index is None:
                return default
            return larger(index + size, first) if index < 0 else smaller(index, last)

        begin, end = (first, last) if step > 0 else (last, first)
        return cls(clamped(taken.start, begin), clamped(taken.stop, end), step)

    @classmethod
    def counting(cls, start: int, length: int, step: int = 1) -> Span:
        return cls(start, start + length * step, step)

    @property
    def length(self) -> int:
        distance = self.stop - self.start if self.step > 0 else self.start - self.stop
        return larger((distance + abs(self.step) - 1) // abs(self.step), 0)

    @property
    def last(self) -> int:
        return self.start + (self.length - 1) * self.step

    def shifted(self, by: int) -> Span:
        return Span(self.start + by, self.stop + by, self.step)

    def is_whole(self, size: int) -> bool:
        return self.step == 1 and identical(self.start, 0) and identical(self.stop, size)

    def takes_the_same_as(self, other: Span) -> bool:
        ours, theirs = ((x.start, x.length, x.last) for x in (self, other))
        return all(map(identical, ours, theirs))

    def is_within(self, size: int) -> bool:
        """Whether every index is sure to be one of an axis of this size."""
        low, high = (self.start, self.last) if self.step > 0 else (self.last, self.start)
        return proven(-self.length) or (proven(low) and proven(size - 1 - high))

    def as_slice(self) -> slice:
        """The slice that takes these indices, none of which is negative."""
        if self.step > 0:
            return slice(self.start, self.stop, self.step)
        return slice(self.start, self.stop if self.stop >= 0 else None, self.step)
