"""The program of one lane: operations on numbers, in loops.

Equal operations are one node. A node is not put in a loop: it knows the variables that it depends
on, and so lives in the innermost of their loops. That hoists all that can be hoisted.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ....ir import dtypes
from ....ir.dtypes import BOOL
from ....rewrite.driver import require
from .indices import LANE_BITS, Atom, Index, Indices

MOST_NODES = 12_000

Number = bool | int | float

_ON_INTEGERS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "larger": max,
    "smaller": min,
}
_COMPARISONS = ("eq", "ne", "lt", "le")
_INVERSES = {"f16_bits": "of_f16_bits", "bf16_bits": "of_bf16_bits"}


def _operator(name: str, *, swapped: bool = False) -> Callable[[Node, Node | Number], Node]:
    def apply(self: Node, other: Node | Number) -> Node:
        a, b = (self.like(other), self) if swapped else (self, self.like(other))
        return self.pool.op(name, BOOL if name in _COMPARISONS else self.dtype, a, b)

    return apply


class Node:
    """A number: a boolean, or an integer or a float of 32 or 64 bits.

    Its operators mean what they do in C, so signed integers must not overflow.
    """

    __slots__ = ("args", "detail", "dtype", "name", "pool", "scope")

    def __init__(
        self, pool: Pool, name: str, dtype: np.dtype, args: tuple[Any, ...], detail: Any, scope: int
    ) -> None:
        self.pool, self.name, self.dtype, self.args, self.detail = pool, name, dtype, args, detail
        # A bit for each lane variable and each loop that it depends on.
        self.scope = scope

    def like(self, other: Node | Number) -> Node:
        return other if isinstance(other, Node) else self.pool.constant(other, self.dtype)

    @property
    def known(self) -> Any:
        return self.detail if self.name == "constant" else None

    def call(self, function: str, *others: Node | Number) -> Node:
        """A function of the prelude."""
        return self.pool.op(function, self.dtype, self, *map(self.like, others))

    def cast(self, dtype: np.dtype) -> Node:
        if dtype == self.dtype:
            return self
        if self.dtype == BOOL:
            return self.select(self.pool.constant(1, dtype), 0)
        return self.differs(0) if dtype == BOOL else self.pool.op("cast", dtype, self)

    def bits_as(self, dtype: np.dtype) -> Node:
        if dtypes.is_float(dtype) == dtypes.is_float(self.dtype):
            return self.cast(dtype)
        return self.pool.op("bits", dtype, self)

    def select(self, a: Node | Number, b: Node | Number) -> Node:
        typed = a if isinstance(a, Node) else b
        assert isinstance(typed, Node), "one side must give the dtype"
        return self.pool.op("select", typed.dtype, self, typed.like(a), typed.like(b))

    def __neg__(self) -> Node:
        return self.pool.op("neg", self.dtype, self)

    def __invert__(self) -> Node:
        return self ^ (True if self.dtype == BOOL else -1)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __mod__, __and__, __or__, __xor__ = map(_operator, ("rem", "and", "or", "xor"))
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    equals, differs = _operator("eq"), _operator("ne")


class Store(NamedTuple):
    result: int
    offset: Index
    value: Node


@dataclass(eq=False)
class Loop:
    """`each` stores a row, `reduce` combines terms in any order, and `steps` carries state."""

    kind: Literal["each", "reduce", "steps"]
    bit: int
    # None if it ends by its condition.
    count: Index | None
    counter: Index
    # The loops around it.
    scope: int = 0
    effects: list[Store | Loop] = field(default_factory=list)
    # The first and the next value of each register.
    registers: dict[Node, tuple[Node, Node]] = field(default_factory=dict)
    condition: Node | None = None
    # Of a reduction: the operation, its identity and the term.
    reduction: tuple[str, Node, Node] | None = None

    @property
    def trips(self) -> int:
        """As in the cost model, a loop whose length depends on data counts as one step."""
        return (self.count is not None and self.count.known) or 1

    @property
    def is_open(self) -> bool:
        return self.count is None or self.count.known is None


class Pool(Indices):
    """Makes the nodes and the loops of one kernel, and folds what is known."""

    def __init__(self) -> None:
        super().__init__()
        self.loops: list[Loop] = []
        self._nodes: dict[Hashable, Node] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def loop(
        self, kind: Literal["each", "reduce", "steps"], count: Index | None, scope: int = 0
    ) -> Loop:
        """A loop is made after those around it, so the highest bit of a scope is its home."""
        bit, most = 1 << (LANE_BITS + len(self.loops)), 1 if count is None else count.high
        loop = Loop(kind, bit, count, self.variable(bit, most), scope)
        self.loops.append(loop)
        return loop

    def home(self, scope: int) -> Loop | None:
        return self.loops[scope.bit_length() - 1 - LANE_BITS] if scope >> LANE_BITS else None

    def leaf(self, name: str, dtype: np.dtype, detail: Any, scope: int) -> Node:
        """A node that is equal to no other."""
        node = Node(self, name, dtype, (), detail, scope)
        return self._keep(node, node)

    def constant(self, value: Number, dtype: np.dtype) -> Node:
        if dtype == BOOL:
            value = bool(value)
        elif dtypes.is_float(dtype):
            value = dtype.type(value)
        else:
            span = 1 << 8 * dtype.itemsize
            low = -span // 2 if dtype.kind == "i" else 0
            value = (int(value) - low) % span + low
        key = dtype, value.tobytes() if isinstance(value, np.floating) else value
        return self._nodes.get(key) or self._keep(key, Node(self, "constant", dtype, (), value, 0))

    def op(self, name: str, dtype: np.dtype, *args: Node | Index, detail: Any = None) -> Node:
        key = name, dtype, args, detail
        if (node := self._nodes.get(key)) is None:
            scope = 0
            for arg in args:
                scope |= arg.scope
            node = self._folded(name, dtype, *args) or Node(self, name, dtype, args, detail, scope)
            self._keep(key, node)
        return node

    def _keep(self, key: Hashable, node: Node) -> Node:
        require(len(self._nodes) < MOST_NODES, "a lane would run too much code")
        self._nodes[key] = node
        return node

    def number(self, index: Index, dtype: np.dtype = dtypes.I32) -> Node:
        if index.known is not None:
            return self.constant(index.known, dtype)
        return self.op("number", dtype, index)

    def position(self, x: Node, size: int) -> Index:
        """An integer as an index below `size`, to which it is clamped."""
        if (index := self._as_index(x)) is not None:
            return index.clamp(size)
        inside = x.call("larger", 0).call("smaller", size - 1)
        return self.atom("data", inside, 0, 0, size - 1)

    def _as_index(self, x: Node) -> Index | None:
        if x.name == "number":
            return x.args[0]  # type: ignore[no-any-return]
        is_small = x.name == "constant" and x.dtype.kind in "iu" and abs(x.detail) < 1 << 31
        return self.index(x.detail) if is_small else None

    def _folded(self, name: str, dtype: np.dtype, *args: Any) -> Node | None:
        first = args[0]
        if name == "select":
            if first.known is not None:
                return args[1 if first.known else 2]  # type: ignore[no-any-return]
            return args[1] if args[1] is args[2] else None
        if isinstance(first, Index):
            return None
        if len(args) == 2 and first.dtype.kind != "f":
            return self._folded_integers(name, dtype, *args)
        if _INVERSES.get(name) == first.name:
            return first.args[0]  # type: ignore[no-any-return]
        if name in ("cast", "bits") and first.name == name and first.args[0].dtype == dtype:
            is_exact = name == "bits" or {dtype.kind, first.dtype.kind} <= {"i", "u"}
            return first.args[0] if is_exact and first.dtype.itemsize >= dtype.itemsize else None
        if name == "cast" and dtype.kind in "iu" and first.dtype.kind in "iu":
            if first.known is not None:
                return self.constant(first.known, dtype)
            return self._if_it_fits(self._as_index(first), dtype)
        return None

    def _folded_integers(self, name: str, dtype: np.dtype, a: Node, b: Node) -> Node | None:
        if a.known is not None and b.known is not None and name in _ON_INTEGERS:
            return self.constant(_ON_INTEGERS[name](a.known, b.known), dtype)
        if b.known == 0 and name in ("add", "sub", "or", "xor", "shl", "shr"):
            return a
        if a.known == 0 and name in ("add", "or", "xor"):
            return b
        if name == "and" and dtype == BOOL and (a.known is not None or b.known is not None):
            flag, other = (b, a) if a.known is None else (a, b)
            return other if flag.known else flag
        # Arithmetic on positions stays an index, whose range is known: an iota costs nothing.
        x, y = self._as_index(a), self._as_index(b)
        if x is None or y is None:
            return None
        if name in ("lt", "le"):
            gap = y - x - (name == "lt")
            return self.constant(gap.low >= 0, BOOL) if gap.low >= 0 or gap.high < 0 else None
        if name in ("add", "sub"):
            return self._if_it_fits(x + y if name == "add" else x - y, dtype)
        if name == "mul" and (factor := y.known if x.known is None else x.known) is not None:
            return self._if_it_fits((x if x.known is None else y) * factor, dtype)
        if name == "shr" and y.known is not None and x.low >= 0 and not x.high >> y.known:
            return self.constant(0, dtype)
        return None

    def _if_it_fits(self, index: Index | None, dtype: np.dtype) -> Node | None:
        least = 0 if dtype.kind == "u" else -(1 << 30)
        fits = index is not None and least <= index.low and index.high < 1 << 30
        return self.number(index, dtype) if index is not None and fits else None


Item = Node | Atom | Index | Store | Loop
