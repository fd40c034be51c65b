"""Proves, for every number of queries and keys, that a mask keeps a band of diagonals.

A mask of fixed sizes is simply computed. One of symbolic sizes is read as a table of values, with
an entry for each outcome of its comparisons between a query's and a key's position.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....analysis.arithmetic import COMPARISONS, ELEMENTWISE, NotEvaluable, convert, need
from ....analysis.evaluate import evaluate
from ....ir import dtypes, sizes
from ....ir.ops import attr, enum_attr
from ....ir.types import type_of
from ....matching.axes import Dim
from ....matching.elements import Element, Index
from ....matching.view import Term

_DEEPEST, _MOST_LIMITS = 12, 4
_MOST_ELEMENTS = 1 << 26
# Positions are assumed to leave this much room in their type.
_FURTHEST_SHIFT = 1 << 24


class Band(NamedTuple):
    """Query i sees the keys from i + first to i + last. None is no limit."""

    first: int | None
    last: int | None


class _Position(NamedTuple):
    """`queries` times the query's position, and `keys` times the key's, plus `offset`."""

    queries: int
    keys: int
    offset: int


class Diagonals:
    """Each table has an axis for each of `limits`: whether key - query is at most that."""

    def __init__(self, queries: Dim, keys: Dim) -> None:
        self._queries, self._keys = Index.of(queries), Index.of(keys)
        self._limits: list[int] = []

    def table(self, term: Term) -> np.ndarray | None:
        try:
            values = self._table(Element(term.value, list(map(Index.of, term.dims))), _DEEPEST)
        except NotEvaluable:
            return None
        with np.errstate(over="ignore"):
            return values.astype(term.dtype)

    def band(self, keep: np.ndarray) -> Band | None:
        """The diagonals that a table of flags keeps, if they are side by side."""
        limits, kept = self._limits, []
        keep = np.broadcast_to(keep, (2,) * _MOST_LIMITS)
        try:
            ordered = sorted(limits)
        except sizes.Undecided:
            return None
        # Between two limits, every comparison has one outcome.
        for rank in range(len(limits) + 1):
            outcomes = [int(ordered.index(limit) >= rank) for limit in limits]
            kept += [rank] * bool(keep[(*outcomes, *[0] * (_MOST_LIMITS - len(limits)))])
        if not kept or kept != list(range(kept[0], kept[-1] + 1)):
            return None
        first = ordered[kept[0] - 1] + 1 if kept[0] else None
        return Band(first, ordered[kept[-1]] if kept[-1] < len(ordered) else None)

    def _at_most(self, limit: int) -> np.ndarray:
        known = [at for at, other in enumerate(self._limits) if sizes.identical(limit, other)]
        if not known:
            need(len(self._limits) < _MOST_LIMITS)
            self._limits.append(limit)
        axis = known[0] if known else len(self._limits) - 1
        return np.array([False, True]).reshape([1 + (axis == n) for n in range(_MOST_LIMITS)])

    def _table(self, x: Element, depth: int) -> np.ndarray:
        need(depth and x.dtype in dtypes.MLX_DTYPES)
        if (number := x.scalar) is not None:
            return np.asarray(number).astype(x.dtype)
        if (stored := self._stored(x)) is not None:
            return stored
        if x.name == "compare" and (compared := self._compared(x, depth)) is not None:
            return compared
        need(x.args and x.name in (*ELEMENTWISE, "compare", "convert"))
        own = zip(x.args, x.op.operands, strict=True)
        operands = [self._table(arg, depth - 1).astype(type_of(value).dtype) for arg, value in own]
        with np.errstate(all="ignore"):
            if x.name == "compare":
                need(enum_attr(x.op, "compare_type") != "TOTALORDER")
                return COMPARISONS[enum_attr(x.op, "comparison_direction")](*operands)
            dtype = type_of(x.value).dtype
            found = (
                convert(operands[0], dtype)
                if x.name == "convert"
                else ELEMENTWISE[x.name](*operands)
            )
            return np.asarray(found).astype(dtype).astype(x.dtype)

    def _compared(self, x: Element, depth: int) -> np.ndarray | None:
        left, right = (self._position(arg, depth) for arg in x.args)
        if left is None or right is None:
            return None
        queries, keys, offset = (a - b for a, b in zip(left, right, strict=True))
        need((queries, keys) in ((1, -1), (-1, 1)))
        # left - right is keys * (key - query + keys * offset).
        direction, zero = enum_attr(x.op, "comparison_direction"), -keys * offset
        signs = COMPARISONS[direction](keys * np.array([-1, 0, 1]), 0)
        below, at, above = signs
        table = np.asarray(above) if at == above else np.where(self._at_most(zero), at, above)
        return table if below == at else np.where(self._at_most(zero - 1), below, table)

    def _position(self, x: Element, depth: int) -> _Position | None:
        if x.dtype not in (dtypes.I32, dtypes.I64, dtypes.F32) or not depth:
            return None
        if (number := x.scalar) is not None:
            return (
                _Position(0, 0, int(number))
                if number % 1 == 0 and abs(number) <= _FURTHEST_SHIFT
                else None
            )
        if x.name == "mps.size":
            return _Position(0, 0, attr(x.op, "value"))
        if x.name == "iota":
            return self._along(x.dims[attr(x.op, "iota_dimension")])
        if x.name not in ("add", "subtract", "convert", "negate"):
            return None
        parts = [self._position(arg, depth - 1) for arg in x.args]
        if x.name == "convert" or None in parts:
            return parts[0] if x.name == "convert" else None
        a, b = parts if len(parts) == 2 else (_Position(0, 0, 0), *parts)
        sign = 1 if x.name == "add" else -1
        return _Position(*(m + sign * n for m, n in zip(a or (), b or (), strict=True)))

    def _along(self, index: Index) -> _Position | None:
        if not index.strides:
            return _Position(0, 0, index.offset)
        for whole, factors in ((self._queries, (1, 0)), (self._keys, (0, 1))):
            if index.steps == whole.steps:
                return _Position(*factors, index.offset)
        return None

    def _stored(self, x: Element) -> np.ndarray | None:
        """A corner of a constant matrix, which has one value on either side of a diagonal."""
        shape = type_of(x.value).shape
        if sizes.is_symbolic(shape):
            return None
        array = evaluate(x.value, _MOST_ELEMENTS, tables=True)
        if array is None:
            return None
        places = list(map(self._along, x.dims))
        need(
            None not in places
            and not sizes.is_symbolic(p.offset for p in places if p and p[:2] == (0, 0))
        )
        varying: Sequence[_Position] = [p for p in places if p and p[:2] != (0, 0)]
        need(sorted(p[:2] for p in varying) == [(0, 1), (1, 0)])
        matrix = array[tuple(p.offset if p and p[:2] == (0, 0) else slice(None) for p in places)]
        rows, columns = varying if varying[0].queries else varying[::-1]
        matrix = matrix if varying[0].queries else matrix.T
        below, above = matrix[-1, 0], matrix[0, -1]
        if below == above:
            need((matrix == below).all())
            return np.asarray(below)
        limit = int((matrix[0] == below).sum() or 1 - (matrix[:, 0] != below).sum()) - 1
        triangle = np.tri(matrix.shape[0], matrix.shape[1], limit, bool)
        need(np.array_equal(matrix, np.where(triangle, below, above)))
        return np.where(self._at_most(limit + rows.offset - columns.offset), below, above)
