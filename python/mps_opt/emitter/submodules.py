"""Lets a repeated layer take one submodule of a model, rather than each of its weights."""

from collections.abc import Mapping, Sequence

from jaxlib.mlir import ir

from .function import Place

# For some operands of a function, by number, how each is reached from the submodule.
Submodule = dict[int, str]


def submodules(calls: Sequence[ir.OpView], places: Mapping[ir.Value, Place]) -> list[Submodule]:
    """The groups of operands that, in every call, are the same members of some submodule."""
    groups: dict[tuple[tuple[str, ...], ...], Submodule] = {}
    for number, column in enumerate(zip(*(call.operands for call in calls), strict=True)):
        paths = [places[value].steps if value in places else () for value in column]
        if not all(paths) or len(set(map(len, paths))) > 1:
            continue
        varying = [at for at, steps in enumerate(zip(*paths, strict=True)) if len(set(steps)) > 1]
        if varying:
            end = varying[-1] + 1
            groups.setdefault(tuple(path[:end] for path in paths), {})[number] = "".join(
                paths[0][end:]
            )
    return [group for group in groups.values() if len(group) > 1]
