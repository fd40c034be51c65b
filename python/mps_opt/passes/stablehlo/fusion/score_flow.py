"""Follows the arrays of a softmax's size through a program, on both passes."""

from collections.abc import Iterable
from typing import NamedTuple

from jaxlib.mlir import ir

from ....ir.moves import TRANSPARENT
from ....ir.ops import attr, name_of, short_name, users
from ....ir.types import Typed
from ....matching.axes import Dim, leaves
from ....matching.contractions import ARITHMETIC, Contractions
from ....matching.polynomials import Atom, Polynomial, RowSum
from ....matching.view import ELEMENTWISE, Term
from .exponentials import shifted

_EXPONENTIALS = ("stablehlo.exponential", "mps.softmax")
_MAX_FLOW = 96


class Exponentials(NamedTuple):
    """`term`, over its sum along `axes`, is softmax(scale * logits)."""

    term: Term
    logits: Term
    axes: Dim
    scale: float

    @classmethod
    def of(cls, term: Term) -> "Exponentials | None":
        if term.name == "mps.softmax":
            logits = Term(term.op.operands[0], term.dims)
            return cls(term, logits, term.dims[attr(term.op, "axis")], 1)
        shift = shifted(term.args[0]) if term.name == "exponential" else None
        if shift is None or shift.sink is not None or shift.guarded:
            return None
        return cls(term, shift.logits, shift.axes, shift.scale)

    def total(self) -> RowSum:
        return RowSum(frozenset([(self.term, 1.0)]), frozenset(leaves(self.axes)))

    def weights(self) -> Polynomial:
        powers: list[tuple[Atom, float]] = [(self.term, 1), (self.total(), -1)]
        return Polynomial.of(1, powers[: 1 if self.term.name == "mps.softmax" else 2])

    def gradient(self, algebra: Contractions, cotangent: Polynomial) -> Polynomial:
        """At the logits that are exponentiated, given that at the weights."""
        weighed = algebra.times(self.weights(), cotangent)
        return weighed - algebra.times(self.weights(), algebra.sum(weighed, self.axes))


def exponentials_behind(values: Iterable[ir.Value], depth: int) -> list[ir.OpView]:
    """Those that `values` are computed from by so many steps of arithmetic, the nearest first."""
    found, seen = [], set()
    pending = [(value, depth) for value in values]
    for value, left in pending:
        if value in seen:
            continue
        seen.add(value)
        name = name_of(op := value.owner)
        if name in _EXPONENTIALS:
            found.append(op)
        elif (short := short_name(name)) in TRANSPARENT:
            pending.append((op.operands[0], left))
        elif left and short in ARITHMETIC:
            pending += [(operand, left - 1) for operand in op.operands]
    return found


class Flow(NamedTuple):
    """What is computed from one array, element by element, and the other ops that read it."""

    values: set[ir.Value]
    readers: list[ir.OpView]


def flow_from(source: ir.Value) -> Flow:
    size, values, readers, pending = Typed(source).size, {source}, {}, [source]
    while pending:
        for user in users(pending.pop()):
            name = short_name(user.name)
            is_step = name in ELEMENTWISE | TRANSPARENT or name.startswith("mps.softmax")
            if is_step and Typed(user.result).size == size and len(values) < _MAX_FLOW:
                pending += [] if user.result in values else [user.result]
                values.add(user.result)
            else:
                readers[user.results[0] if len(user.results) else source] = user
    return Flow(values, list(readers.values()))
