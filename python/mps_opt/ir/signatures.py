"""Finds the values of symbols from the shapes of a function's arguments."""

from collections.abc import Sequence
from typing import NamedTuple

from . import sizes
from .types import Shape


class Solution(NamedTuple):
    """`symbol` is the size of `axis` of `argument`, less `rest`, over `slope`."""

    symbol: str
    argument: int
    axis: int
    slope: int
    rest: int


def solve(shapes: Sequence[Shape]) -> list[Solution]:
    """The symbols that the shapes give, each after those that it takes to find it."""
    places: dict[int, tuple[int, int]] = {}
    for argument, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            if isinstance(size, sizes.Size):
                places.setdefault(size, (argument, axis))
    found: dict[str, Solution] = {}
    for _ in places:
        for size in sorted(places, key=lambda size: not str(size).isidentifier()):
            unknown = [name for name in sizes.symbols_of(size) if name not in found]
            if len(unknown) == 1 and (line := sizes.linear_in(size, unknown[0])):
                found[unknown[0]] = Solution(unknown[0], *places[size], *line)
    return list(found.values())


def bind(
    declared: Sequence[Shape], given: Sequence[Shape], margins: Sequence[int]
) -> dict[str, int]:
    """The value of each symbol. Raises ValueError, with the reason, if the shapes do not fit."""
    for index, (ours, theirs) in enumerate(zip(declared, given, strict=True)):
        if len(ours) != len(theirs):
            raise ValueError(
                f"argument {index} must have the shape {list(ours)}, not {list(theirs)}"
            )
    values: dict[str, int] = {}
    for name, argument, axis, slope, rest in solve(declared):
        values[name] = (given[argument][axis] - sizes.substituted(rest, values)) // slope
    known = ", ".join(f"{name} = {value}" for name, value in values.items())
    for margin in (*(sizes.symbol(name) - 1 for name in values), *margins):
        if sizes.substituted(margin, values) < 0:
            raise ValueError(f"it needs {sizes.condition(margin)}, and has {known}")
    for index, (ours, theirs) in enumerate(zip(declared, given, strict=True)):
        if tuple(sizes.substituted(size, values) for size in ours) != tuple(theirs):
            shapes = f"{list(ours)}, not {list(theirs)}"
            raise ValueError(f"argument {index} must have the shape {shapes}, where {known}")
    return values
