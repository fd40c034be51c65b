"""Finds the scan in a counted loop: arrays read a row per step, and arrays built that way.

A row read by a Python counter is a view, and rows are stacked once. A dynamic slice would copy
each row, and a dynamic update may copy the whole array.
"""

from typing import NamedTuple

from jaxlib.mlir import ir

from ..ir import dtypes
from ..ir.ops import body, producer, users
from ..ir.sizes import Size, proven
from ..ir.spans import Span
from ..ir.types import type_of
from . import loops
from .ranges import Ranges, dtype_range

_MAX_DEPTH = 12
_INDEX_ARITHMETIC = {
    f"stablehlo.{name}" for name in ("add", "subtract", "multiply", "convert", "compare", "select")
}


class Rows(NamedTuple):
    """Step k of the loop reads or writes, with `op`, entry number k of `entries` along `axis`."""

    op: ir.OpView
    axis: int
    entries: Span


class Scan:
    def __init__(self, loop: ir.OpView, steps: int | None) -> None:
        self._loop, self._steps, self._ranges = loop, steps or 0, Ranges()
        self.reads: list[Rows] = []
        # By the position of the carry that they fill.
        self.writes: dict[int, Rows] = {}
        if not steps:
            return
        for op in body(loop, 1).operations:
            name = op.operation.name
            if name == "stablehlo.dynamic_slice":
                self._find_read(op)
            elif name == "stablehlo.dynamic_update_slice":
                self._find_write(op)

    def _find_read(self, op: ir.OpView) -> None:
        if loops.is_defined_outside(loops.origin(op.operands[0]), self._loop):
            rows = self._rows(op, op.result, op.operands[1:])
            self.reads += [] if rows is None else [rows]

    def _find_write(self, op: ir.OpView) -> None:
        carry = loops.carry_of(op.operands[0])
        if carry is None or carry[0] != self._loop or loops.next_value(*carry) != op.result:
            return
        tested = users(body(self._loop, 0).arguments[carry[1]])
        if tested or len(users(op.operands[0])) != 1 or len(users(op.result)) != 1:
            return
        rows = self._rows(op, op.operands[1], op.operands[2:])
        if rows is not None and rows.entries.length == type_of(op.result).shape[rows.axis]:
            self.writes[carry[1]] = rows

    def _rows(self, op: ir.OpView, row: ir.Value, starts: list[ir.Value]) -> Rows | None:
        whole, part = type_of(op.operands[0]).shape, type_of(row).shape
        cut = [axis for axis, size in enumerate(whole) if part[axis] != size]
        if len(cut) != 1 or part[cut[0]] != 1 or 0 in whole:
            return None
        first, step = self._progression(starts[cut[0]], _MAX_DEPTH) or (0, 0)
        if isinstance(step, Size) or step == 0:
            return None
        entries = Span.counting(first, self._steps, step)
        return Rows(op, cut[0], entries) if entries.is_within(whole[cut[0]]) else None

    def _progression(self, value: ir.Value, depth: int) -> tuple[int, int] | None:
        """(first, step), if `value` is `first + k * step` at step k and never overflows."""
        dtype = type_of(value).dtype
        if depth == 0 or not dtypes.is_integer(dtype):
            return None
        found = self._derive(value, depth)
        if found is None:
            return None
        low, high = dtype_range(dtype)
        ends = (found[0], found[0] + (self._steps - 1) * found[1])
        return found if all(proven(end - low) and proven(high - end) for end in ends) else None

    def _derive(self, value: ir.Value, depth: int) -> tuple[int, int] | None:
        if (constant := loops.known_size(value)) is not None:
            return constant, 0
        if (carry := loops.carry_of(value)) is not None and carry[0] == self._loop:
            values = loops.counted_span(*carry, self._steps)
            return None if values is None else (values.start, values.step)
        op = producer(value, *_INDEX_ARITHMETIC)
        if op is None:
            return None
        if op.name == "stablehlo.select":
            side = self._ranges.of(op.operands[0]).only
            return None if side is None else self._progression(op.operands[2 - side], depth - 1)
        match op.name, [self._progression(x, depth - 1) for x in op.operands]:
            case "stablehlo.convert", [same]:
                return same
            case "stablehlo.add", [(a, da), (b, db)]:
                return a + b, da + db
            case "stablehlo.subtract", [(a, da), (b, db)]:
                return a - b, da - db
            case "stablehlo.multiply", [(a, da), (b, db)] if not (da and db):
                return a * b, a * db + b * da
        return None

    def only_counts(self, position: int) -> bool:
        """Whether a counter does nothing but count, and pick the rows of this scan."""
        block = body(self._loop, 1)
        picking = {rows.op.operation: 1 for rows in self.reads}
        picking |= {rows.op.operation: 2 for rows in self.writes.values()}
        pending, seen = [block.arguments[position]], set()
        while pending:
            for use in pending.pop().uses:
                op, number = use.owner.operation, use.operand_number
                if op.name in _INDEX_ARITHMETIC:
                    pending += [] if op in seen else [op.result]
                    seen.add(op)
                elif op.name == "stablehlo.return" and op.block == block:
                    if number != position:
                        return False
                elif op not in picking or number < picking[op]:
                    return False
        return True
