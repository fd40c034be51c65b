"""Simplifies what a forward pass hands to its backward pass, through a barrier or in stacks."""

import numpy as np
from jaxlib.mlir import ir

from ....analysis import loops
from ....analysis.evaluate import RULES
from ....analysis.fixed_arguments import is_fixed
from ....analysis.scans import Rows, Scan
from ....dialects import hlo
from ....dialects.hlo import DotDimensions, Tensor
from ....ir import dtypes
from ....ir.moves import LAYOUT_OPS
from ....ir.ops import attr, attributes, body, enum_attr, operands, producer, users
from ....ir.spans import Span
from ....ir.types import Typed
from ....matching.view import ELEMENTWISE
from .control_flow import carrying
from .natives import is_positive_zero

_MAX_CONSTANT_OPS = 128
_MAX_DEPTH = 48
_CHEAP = frozenset(
    f"stablehlo.{name}"
    for name in (*ELEMENTWISE, *LAYOUT_OPS, "bitcast_convert", "constant", "iota", "reduce")
) | {"chlo.erf", "chlo.erfc", "chlo.square"}


def constants_pass_barrier(op: ir.OpView) -> list[Tensor] | None:
    results = Tensor.operands(op)
    held = [index for index, x in enumerate(results) if not _is_known(x.value)]
    if len(held) == len(results):
        return None
    if held:
        values = [results[index].value for index in held]
        barrier = ir.Operation.create(op.name, [x.type for x in values], values, attributes(op))
        for index, result in zip(held, barrier.results, strict=True):
            results[index] = Tensor(result)
    return results


def _is_known(value: ir.Value) -> bool:
    seen, pending = {value}, [value]
    for current in pending:
        op = producer(current)
        if op is None and not is_fixed(ir.BlockArgument(current)):
            return False
        if op is not None:
            if op.name not in RULES or len(seen) > _MAX_CONSTANT_OPS:
                return False
            pending += [x for x in op.operands if x not in seen]
            seen.update(op.operands)
    return True


def sign_of_exponentials(op: ir.OpView) -> Tensor | None:
    """select(s >= 0, g / |s|, 0) + -select(s >= 0, 0, g / |s|)."""
    if (negated := producer(op.operands[1], "stablehlo.negate")) is None:
        return None
    up, down = (producer(x.operands[0], "stablehlo.select") for x in (op, negated))
    if up is None or down is None or operands(down) != [up.operands[n] for n in (0, 2, 1)]:
        return None
    test = producer(up.operands[0], "stablehlo.compare")
    quotient = producer(up.operands[1], "stablehlo.divide")
    size = quotient and producer(quotient.operands[1], "stablehlo.abs")
    if test is None or quotient is None or size is None or size.operands[0] != test.operands[0]:
        return None
    are_zeros = is_positive_zero(up.operands[2]) and is_positive_zero(test.operands[1])
    is_sign = are_zeros and enum_attr(test, "comparison_direction") == "GE"
    if not (is_sign and _is_of_exponentials(size.operands[0])):
        return None
    return Tensor(quotient.operands[0]) / Tensor(size.operands[0])


def _is_of_exponentials(value: ir.Value) -> bool:
    """Whether it is a sum of them, in any layout and float type, and so is never negative."""
    while (op := producer(value)) is not None and dtypes.is_float(Typed(value).dtype):
        name = op.name.removeprefix("stablehlo.")
        is_sum = name == "reduce" and hlo.combiner(op) == "add" and is_positive_zero(op.operands[1])
        if not (is_sum or name in (*LAYOUT_OPS, "convert")):
            return name == "exponential"
        value = op.operands[0]
    return False


def recompute_stacked_rows(loop: ir.OpView) -> list[Tensor] | None:
    slices = (op for op in body(loop, 1).operations if op.name == "stablehlo.dynamic_slice")
    earlier = next(filter(None, (producer(op.operands[0], loop.name) for op in slices)), None)
    if earlier is None or earlier.operation.block != loop.operation.block:
        return None
    count = len(Tensor.operands(loop))  # Declines tokens before anything has changed.
    written, changed = Scan(earlier, loops.trip_count(earlier)), False
    steps: dict[Span, _Step] = {}
    for read in Scan(loop, loops.trip_count(loop)).reads:
        stack = read.op.operands[0]
        if stack not in list(earlier.results) or read.axis or len(users(stack)) > 1:
            continue
        write = written.writes.get(ir.OpResult(stack).result_number)
        if write is None or write.axis:
            continue
        step = steps.setdefault(read.entries, _Step(earlier, written, write.entries, read))
        if step.entries == write.entries and step.can_derive(_unmoved(write.op.operands[1])):
            with ir.InsertionPoint(read.op):
                read.op.result.replace_all_uses_with(step.value(write.op.operands[1]))
            changed = changed or bool(users(step.value(write.op.operands[1])))
    return carrying(loop, range(count)) if changed else None


def _is_move(op: ir.OpView) -> bool:
    """Whether the op lays its operand out anew, and repeats none of it."""
    is_layout = op.name.removeprefix("stablehlo.") in LAYOUT_OPS
    return is_layout and Typed(op.result).size == Typed(op.operands[0]).size


def _unmoved(value: ir.Value) -> ir.Value:
    while (op := producer(value)) is not None and _is_move(op):
        value = op.operands[0]
    return value


class _Step:
    """The values that one step of the `earlier` loop had: that whose row `read` takes."""

    def __init__(self, earlier: ir.OpView, scan: Scan, entries: Span, read: Rows) -> None:
        self.entries, self._loop, self._read = entries, earlier, read.op

        def is_level(rows: Rows) -> bool:
            return rows.entries == entries and not rows.axis

        # The stack that has each value among its rows, and the row that it is laid out as.
        self._stored = {
            _unmoved(write.op.operands[1]): (earlier.results[position], write.op.operands[1])
            for position, write in scan.writes.items()
            if is_level(write) and users(earlier.results[position])
        }
        self._given = {
            rows.op.result: (loops.origin(rows.op.operands[0]), rows.op.result)
            for rows in filter(is_level, scan.reads)
        }
        self._derivable: dict[ir.Value, bool] = {}
        self._values: dict[ir.Value, ir.Value] = {}

    def can_derive(self, value: ir.Value, depth: int = _MAX_DEPTH) -> bool:
        """Whether it can be had without a stack of its own."""
        if value in self._given or loops.is_defined_outside(value, self._loop):
            return True
        if value not in self._derivable:
            op = producer(value)
            self._derivable[value] = (
                depth > 0
                and op is not None
                and len(op.results) == 1
                and (op.name in _CHEAP or _gives_scores(op))
                and all(x in self._stored or self.can_derive(x, depth - 1) for x in op.operands)
            )
        return self._derivable[value]

    def value(self, earlier: ir.Value) -> ir.Value:
        if loops.is_defined_outside(earlier, self._loop):
            return earlier
        if earlier not in self._values:
            if earlier in self._given or not self.can_derive(earlier):
                self._values[earlier] = self._row(earlier)
            else:
                inputs = [self.value(x) for x in operands(earlier.owner)]
                copy = earlier.owner.clone()
                for index, x in enumerate(inputs):
                    copy.operands[index] = x
                self._values[earlier] = copy.result
        return self._values[earlier]

    def _row(self, value: ir.Value) -> ir.Value:
        stack, row = self._given.get(value) or self._stored[value]
        shape, dtype = Typed(row).type
        start = Tensor(self._read.operands[1])
        starts = [start, *[hlo.constant(0, start.dtype)] * (len(shape) - 1)]
        x = hlo.create(
            "dynamic_slice", (shape, dtype), [Tensor(stack), *starts], slice_sizes=hlo.ints(shape)
        )
        while row != value:
            x, row = _undone(row.owner, x), row.owner.operands[0]
        return x.value


def _undone(move: ir.OpView, x: Tensor) -> Tensor:
    shape = Typed(move.operands[0]).shape
    if move.name == "stablehlo.transpose":
        return x.transpose(np.argsort(attr(move, "permutation")).tolist())
    if move.name == "stablehlo.broadcast_in_dim":
        kept = attr(move, "broadcast_dimensions")
        x = x.transpose([*kept, *(axis for axis in range(x.ndim) if axis not in kept)])
    return x.reshape(shape)


def _gives_scores(op: ir.OpView) -> bool:
    """Whether the op is a dot of two activations, whose result goes into an exponential."""
    if op.name != "stablehlo.dot_general" or not dtypes.is_float(Typed(op.result).dtype):
        return False
    is_weight = [producer(_unmoved(x), "stablehlo.dynamic_slice") for x in op.operands]
    if any(is_weight) and not DotDimensions.of(op).lhs_batch:
        return False
    readers, maxima = users(op.result), False
    for reader in readers:
        maxima = maxima or (reader.name == "stablehlo.reduce" and hlo.combiner(reader) == "maximum")
        if reader.name in _CHEAP - {"stablehlo.reduce"} and len(readers) < 16:
            readers += users(reader.result)
    return maxima
