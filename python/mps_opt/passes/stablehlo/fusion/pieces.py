"""Recognises one softmax whose keys come in several pieces, as those of a ring buffer do.

The pieces share a maximum and a sum, or they update a running maximum and sum in turn.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ....ir.ops import enum_attr
from ....matching.algebra import both_orders, is_outer_product
from ....matching.axes import Dim
from ....matching.reductions import Reduction, without_unit_sum
from ....matching.view import Term, same
from .scores import LARGE_NEGATIVE, Condition, dot_of, selected

_MOST_PIECES = 8


class Piece(NamedTuple):
    """The sum over `keys` of exp(logits - peak) * v, before it is normalised."""

    exponentials: Term
    v: Term
    keys: Dim
    # The piece's weights are zeroed where this does not keep them.
    zeroing: Condition | None = None
    # The piece is skipped for the rows where this is false.
    guard: Term | None = None

    @property
    def logits(self) -> Term:
        return self.exponentials.args[0].args[0]

    @property
    def peak(self) -> Term:
        return self.exponentials.args[0].args[1]

    def is_reduced_by(self, term: Term, kind: str, operand: Term) -> bool:
        """Whether `term` is the "add", "maximum" or "or" of `operand` over the keys."""
        if not self.keys:
            return same(without_unit_sum(term, kind) or term, operand)
        over = Reduction.of(term, kind)
        return over is not None and over.binds(over.operand, operand) and over.runs_over(self.keys)


class Pieces(NamedTuple):
    each: list[Piece]
    # What a running maximum starts from.
    floor: float = -math.inf
    is_running: bool = False


def _is_shifted_exponential(term: Term) -> bool:
    return term.name == "exponential" and term.args[0].name == "subtract"


def _mixes(term: Term) -> Iterator[tuple[Term, Term, Dim]]:
    """The ways to read a term as weights, values and the keys between them. One key has no axis."""
    if (found := dot_of(term)) is not None:
        operands, keys = found[1], found[0].axes
    elif term.name == "dot_general" and is_outer_product(term.op):
        operands, keys = list(term.dot_operands()[:2]), ()
    elif term.name == "multiply":
        operands, keys = term.args, ()
    else:
        return
    for weights, v in both_orders(operands):
        yield weights, v, keys


def _flattened(term: Term, name: str, depth: int = _MOST_PIECES) -> Iterator[Term]:
    if term.name != name or not depth:
        yield term
        return
    for arg in term.args[::-1]:
        yield from _flattened(arg, name, depth - 1)


# A shared maximum and sum


def with_shared_sum(term: Term) -> Pieces | None:
    """`term` as the sum of exp(logits - peak) / total · v over the pieces."""
    pieces: list[Piece] = []
    totals = []
    for summand in _flattened(term, "add") if term.name == "add" else ():
        if (found := _normalised(summand)) is None or len(pieces) == _MOST_PIECES:
            return None
        pieces.insert(0, found[0])
        totals.append(found[1])
    if not pieces or not all(same(each, totals[0]) for each in totals):
        return None
    peak = pieces[0].peak
    peaks = [each for each in _flattened(peak, "maximum") if each.scalar != -math.inf]
    is_one_softmax = (
        all(same(piece.peak, peak) for piece in pieces)
        and _pair_up(peaks, "maximum", [(piece, piece.logits) for piece in pieces])
        and _pair_up(
            list(_flattened(totals[0], "add")), "add", [(p, p.exponentials) for p in pieces]
        )
    )
    return Pieces(pieces) if is_one_softmax else None


def _normalised(term: Term) -> tuple[Piece, Term] | None:
    for weights, v, keys in _mixes(term):
        zeroing = None
        if (zeroed := selected(weights)) and zeroed[2] == 0:
            zeroing, weights = zeroed[:2]
        if weights.name == "divide" and _is_shifted_exponential(weights.args[0]):
            return Piece(weights.args[0], v, keys, zeroing), weights.args[1]
    return None


def _pair_up(terms: list[Term], kind: str, operands: list[tuple[Piece, Term]]) -> bool:
    """Whether the terms are the reductions of these operands, one each."""
    for piece, operand in operands:
        found = next((term for term in terms if piece.is_reduced_by(term, kind, operand)), None)
        if found is None:
            return False
        terms = [term for term in terms if term is not found]
    return not terms


# A running maximum and sum


class _State(NamedTuple):
    mixed: Term
    total: Term
    # Nothing reads the last one.
    peak: Term | None = None

    def equals(self, other: "_State") -> bool:
        return all(a is None or (b and same(a, b)) for a, b in zip(self, other, strict=True))


def with_running_sum(term: Term) -> Pieces | None:
    """`term` as an online softmax. If it skips pieces, a row that has none must give zeros."""
    if term.name != "divide" or term.args[1].name not in ("add", "select"):
        return None
    zeroed = _without_empty_rows(*term.args)
    state, pieces = zeroed or _State(*term.args), list[Piece]()
    while not pieces or state.mixed.scalar != 0 or state.total.scalar != 0:
        if (found := _guarded_step(state) if zeroed else _step(state)) is None:
            return None
        pieces.insert(0, found[0])
        state = found[1]
        if len(pieces) > _MOST_PIECES:
            return None
    floor = state.peak.scalar if state.peak else None
    return Pieces(pieces, floor, True) if floor is not None and floor <= LARGE_NEGATIVE else None


def _without_empty_rows(mixed: Term, total: Term) -> _State | None:
    """The operands of select(total == 0, 0, mixed) / select(total == 0, 1, total)."""
    if not mixed.name == total.name == "select":
        return None
    (test, zero, mixed), (again, one, total) = mixed.args, total.args
    is_guard = (
        test.name == "compare"
        and enum_attr(test.op, "comparison_direction") == "EQ"
        and (zero.scalar, one.scalar, test.args[1].scalar) == (0, 1, 0)
        and same(test, again)
        and same(test.args[0], total)
    )
    return _State(mixed, total) if is_guard else None


def _guarded_step(state: _State) -> tuple[Piece, _State] | None:
    parts = [part for part in state if part is not None]
    if not all(part.name == "select" and same(part.args[0], parts[0].args[0]) for part in parts):
        return None
    found = _step(_State(*(part.args[1] for part in parts)))
    if found is None or not _State(*(part.args[2] for part in parts)).equals(found[1]):
        return None
    return found[0]._replace(guard=parts[0].args[0]), found[1]


def _step(state: _State) -> tuple[Piece, _State] | None:
    """The piece that was added last, and the state before it."""
    for mixed, correction, added in _corrected(state.mixed):
        pieces = (Piece(*mix) for mix in _mixes(added) if _is_shifted_exponential(mix[0]))
        if (piece := next(pieces, None)) is None:
            continue
        earlier, peak = correction.args[0].args
        if not (same(peak, piece.peak) and same(state.peak or peak, peak)):
            continue
        if not _raises_peak(piece, earlier):
            continue
        for total, again, summed in _corrected(state.total):
            if same(again, correction) and piece.is_reduced_by(summed, "add", piece.exponentials):
                return piece, _State(mixed, total, earlier)
    return None


def _raises_peak(piece: Piece, earlier: Term) -> bool:
    """Whether the piece's peak is the greater of the earlier one and its own maximum."""
    choices = both_orders(piece.peak.args) if piece.peak.name == "maximum" else []
    own = [new for old, new in choices if same(old, earlier)]
    own += [piece.peak] if earlier.scalar == -math.inf else []
    return any(piece.is_reduced_by(each, "maximum", piece.logits) for each in own)


def _corrected(term: Term) -> Iterator[tuple[Term, Term, Term]]:
    """The ways to read a term as earlier * exp(a - b) + added."""
    for scaled, added in both_orders(term.args) if term.name == "add" else ():
        for earlier, correction in both_orders(scaled.args) if scaled.name == "multiply" else ():
            if _is_shifted_exponential(correction):
                yield earlier, correction, added
