"""Reductions in the view, and the proof that one runs over the axes of a given tensor."""

from __future__ import annotations

import math

from ..dialects.hlo import combiner
from ..ir.ops import attr
from ..ir.types import type_of
from .axes import Axis, Dim, extent, identify, leaves, new_dims, same_axes, without
from .view import Term, same

_IDENTITIES = {"add": 0.0, "maximum": -math.inf, "or": 0.0}


class Reduction:
    """`result` reduces the product of `operands` over `axes`, which start as new ones.

    `binds` identifies them with axes of the formula around it. It can be tried once, so make a
    new reduction for another attempt.
    """

    def __init__(self, result: Term) -> None:
        self.result = result
        self.operands: list[Term] = []
        self._axes: Dim = ()

    @classmethod
    def of(cls, term: Term, kind: str) -> Reduction | None:
        """`term` as a sum ("add"), dots included, as a "maximum" or as an "or"."""
        if term.name == "dot_general" and kind == "add":
            found = cls(term)
            *found.operands, found._axes = term.dot_operands(found)
            return found if found._axes and extent(found._axes) else None
        return cls.along(term, attr(term.op, "dimensions")) if _reduces(term, kind) else None

    @classmethod
    def along(cls, term: Term, reduced: tuple[int, ...]) -> Reduction | None:
        """`term` as an op that removes these dimensions from its first operand."""
        found, source = cls(term), term.op.operands[0]
        shape, kept = type_of(source).shape, iter(term.dims)
        if 0 in shape:
            return None
        fresh = new_dims(shape, found)
        dims = [fresh[axis] if axis in reduced else next(kept) for axis in range(len(shape))]
        found.operands = [Term(source, dims)]
        found._axes = tuple(axis for index in sorted(reduced) for axis in fresh[index])
        return found if found._axes else None

    @property
    def axes(self) -> Dim:
        return leaves(self._axes)

    @property
    def operand(self) -> Term | None:
        return self.operands[0] if len(self.operands) == 1 else None

    def runs_over(self, axes: tuple[Axis, ...]) -> bool:
        return same_axes(self._axes, axes)

    def binds_among(self, axes: Dim) -> bool:
        """Renames the summed axes to the last run of `axes` that is free and has their extent.

        Any free axes are a sound name for them, and a poor guess only makes a comparison fail.
        """
        free = without(axes, self.result.axes)
        runs = (free[start:end] for end in range(len(free), 0, -1) for start in range(end))
        run = next((run for run in runs if extent(run) == extent(self.axes)), None)
        return run is not None and identify(self.axes, run, self)

    def binds(self, inner: Term | None, outer: Term) -> bool:
        """Whether `inner`, a part of the operand, is `outer`, with every other axis in place."""
        if inner is None or not same(inner, outer, self):
            return False
        axes = self.axes
        return (
            all(axis.binder is not self for axis in axes)
            and len(set(axes)) == len(axes)
            and set(axes).isdisjoint(self.result.axes)
        )


def _reduces(term: Term, kind: str) -> bool:
    """Whether `term` is a plain `reduce` of this kind, which starts from its identity."""
    if term.name != "reduce" or len(term.op.results) != 1 or combiner(term.op) != kind:
        return False
    return Term(term.op.operands[1], ()).scalar == _IDENTITIES[kind]


def without_unit_sum(term: Term, kind: str = "add") -> Term | None:
    """The operand, if `term` reduces it over dimensions of size 1, as JAX's gradients do."""
    if not _reduces(term, kind):
        return None
    source, reduced = term.op.operands[0], attr(term.op, "dimensions")
    shape, kept = type_of(source).shape, iter(term.dims)
    if any(shape[axis] != 1 for axis in reduced):
        return None
    return Term(source, [() if axis in reduced else next(kept) for axis in range(len(shape))])
