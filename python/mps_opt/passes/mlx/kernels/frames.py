"""Asks for one element of an array, and works back through the calls that make it.

A rule says what one element of a call's result is. It is a generator: it yields each element that
it needs, and is sent its node. So a chain of any length takes no room on Python's stack.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable
from typing import Any, TypeVar

from ....rewrite.driver import Decline
from .graph import Body, Call, Var
from .indices import Point
from .scalars import Node, Pool

T = TypeVar("T")
Asking = Generator[tuple["Frame", Var, Point], Node, T]
Element = Asking[Node]
# Takes the call, the result that is wanted, and the place in it.
Rule = Callable[["Frame", Call, Var, Point], Node | Element]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def element_of(*names: str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


class Frame:
    """One run of a block. `given` has the elements that no rule is to make, or else None."""

    def __init__(
        self,
        pool: Pool,
        body: Body,
        given: Callable[[Var, Point], Node | Element | None],
        parent: Frame | None = None,
        scope: int = 0,
    ) -> None:
        self.pool, self.body, self.parent, self.scope = pool, body, parent, scope
        self._given = given
        self.known: dict[tuple[Var, Point], Node] = {}
        # What the rules of loops keep.
        self.kept: dict[Hashable, Any] = {}

    def at(self, x: Var, point: Point) -> tuple[Frame, Var, Point]:
        frame = self
        while x.body is not frame.body and frame.parent is not None:
            frame = frame.parent
        return frame, x, point

    def broadcast(self, x: Var, point: Point) -> tuple[Frame, Var, Point]:
        """The element of `x` that broadcasts to `point`."""
        point = point[len(point) - len(x.shape) :]
        if 1 in x.shape:
            zero = self.pool.zero
            point = tuple([zero if n == 1 else i for i, n in zip(point, x.shape, strict=True)])
        return self.at(x, point)

    def read(self, x: Var, point: Point) -> Element:
        return (yield self.at(x, point))

    def define(self, x: Var, point: Point) -> Node | Element:
        if (given := self._given(x, point)) is not None:
            return given
        call = x.call
        assert call is not None
        if call.name not in RULES or not call.is_plain:
            raise Decline(f"a kernel cannot compute this {call.op.name}")
        return RULES[call.name](self, call, x, point)


def answer(asking: Asking[T]) -> T:
    """Runs a rule, and the rules of all that it asks for."""
    stack: list[tuple[Asking[Any], dict[Any, Node], Any]] = [(asking, {}, None)]
    found: Any = None
    while stack:
        rule, known, key = stack[-1]
        try:
            frame, x, point = rule.send(found)
        except StopIteration as done:
            found = known[key] = done.value
            stack.pop()
            continue
        if (found := frame.known.get((x, point))) is None:
            made = frame.define(x, point)
            if isinstance(made, Node):
                found = frame.known[x, point] = made
            else:
                stack.append((made, frame.known, (x, point)))
    return found  # type: ignore[no-any-return]
