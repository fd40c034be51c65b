"""A block of MLX calls as plain Python objects, since kernels ask about each op many times."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from jaxlib.mlir import ir

from ....dialects.access import SPECS, attributes_of
from ....dialects.devices import STREAM
from ....ir import dtypes
from ....ir.ops import blocks, listed, operands, producer
from ....ir.types import type_of

# A larger constant is an input of the kernel.
MOST_CONSTANT_ELEMENTS = 8
FREE = {"arange", "array", "as_strided", "broadcast_to", "getitem", "reshape", "transpose"}


class Var:
    """A value. `number` is its place among its call's results, or its block's arguments."""

    __slots__ = ("body", "call", "dtype", "number", "shape", "size", "users", "value")

    def __init__(self, value: ir.Value, body: Body, call: Call | None, number: int) -> None:
        self.value, self.body, self.call, self.number = value, body, call, number
        self.shape, self.dtype = type_of(value)
        self.size = math.prod(self.shape)
        # The calls of its own block that read it, in their regions too. The terminator is one.
        self.users: list[Call] = []

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Call:
    """An op. Its name is without the dialect."""

    def __init__(self, op: ir.OpView, body: Body, position: int) -> None:
        self.op, self.position = op, position
        self.name: str = op.name.removeprefix("mlx.")
        self.operands = list(map(body.var, operands(op)))
        self.regions = [Body(block, body) for block in blocks(op)] if len(op.regions) else []
        self.results = [Var(value, body, self, n) for n, value in enumerate(listed(op.results))]
        # Its operands, and what its regions read from outside.
        self.reads = self.operands
        if self.regions:
            inner = (x for region in self.regions for x in region.captures)
            self.reads = list(dict.fromkeys([*self.operands, *inner]))

    @functools.cached_property
    def attributes(self) -> dict[str, Any]:
        return attributes_of(self.op)

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether it runs on the target's device, on real numbers, and on at least one."""
        for x in self.operands + self.results:
            if not x.size or x.dtype == dtypes.C64:
                return False
        return STREAM not in self.op.attributes

    @functools.cached_property
    def is_free(self) -> bool:
        """Whether it launches nothing, so that every kernel that reads it has it."""
        if self.name == "array" and self.results[0].size > MOST_CONSTANT_ELEMENTS:
            return False
        return self.name in FREE and self.is_plain

    @property
    def has_effects(self) -> bool:
        """A kernel computes only what its results need, and so would drop a callback."""
        return any(not SPECS[call.op.name].pure for call in self.nested() if not call.regions)

    def nested(self) -> Iterator[Call]:
        """This call, and all in its regions but their terminators."""
        yield self
        for region in self.regions:
            for call in region.calls:
                yield from call.nested()


class Body:
    """A block. At the top, what it reads from further out counts as one of its arguments.

    With `ops`, the others are left out, and their results count as coming from further out.
    """

    def __init__(
        self,
        block: ir.Block | None = None,
        parent: Body | None = None,
        ops: Iterable[ir.OpView] | None = None,
    ) -> None:
        self.parent = parent
        self._vars: dict[ir.Value, Var] = {} if parent is None else parent._vars
        self.calls: list[Call] = []
        self.captures: dict[Var, None] = {}
        if block is not None:
            self._read(block, block.operations if ops is None else ops)

    def _read(self, block: ir.Block, ops: Iterable[ir.OpView]) -> None:
        self.arguments = [Var(value, self, None, n) for n, value in enumerate(block.arguments)]
        self._vars.update((x.value, x) for x in self.arguments)
        for position, op in enumerate(ops):
            self.calls.append(call := Call(op, self, position))
            for x in call.results:
                self._vars[x.value] = x
            for x in call.reads:
                if x.body is self:
                    x.users.append(call)
                else:
                    self.captures[x] = None
        self.end = self.calls.pop()
        self.yields = self.end.operands

    def var(self, value: ir.Value) -> Var:
        if (known := self._vars.get(value)) is not None:
            return known
        if self.parent is not None:
            return self.parent.var(value)
        constant = producer(value, "mlx.array")
        made = Call(constant, self, -1).results[0] if constant else Var(value, self, None, -1)
        self._vars[value] = made
        return made
