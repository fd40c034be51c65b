"""--mlx-schedule: orders a training step so that it holds less memory.

MLX evaluates breadth first from the results, and so leaves until last whatever only they need: each
weight's gradient, which keeps its layer's activations alive, and then each update, which keeps the
gradient alive. JAX's own order has the gradient beside its layer. This pass keeps it there with
`mx.depends`, and moves up each update, which overwrites its arrays if they were donated.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.access import SPECS
from ...dialects.array import Array
from ...ir import dtypes
from ...ir.ops import body, functions, is_public, operands, producer, terminator, walk
from ...ir.symbolic import symbols_in
from ...rewrite.report import Report
from ...targets.cost import cost_of_ops
from ...targets.records import Target
from ...targets.selection import lowered_target

_PRODUCTS = frozenset(
    f"mlx.{name}"
    for name in ("addmm", "conv_general", "gather_mm", "matmul", "quantized_matmul", "segmented_mm")
)
# MLX computes a value in time by itself if one of the next few products reads it.
_NEAR = (1 << 12) - 1
_FEWEST_LOOSE_ENDS = 3
_SMALLEST_GAIN = 1 << 16
_DEEP = 32


def schedule(module: ir.Module, report: Report) -> bool:
    target = lowered_target(module)
    if target is None or symbols_in(module.operation):
        return False
    public = filter(is_public, functions(module).values())
    changes = [_schedule(function, target) for function in public]
    return any(changes)


def _schedule(function: ir.OpView, target: Target) -> bool:
    step = _Step(function)
    if len(step.last_products()) < _FEWEST_LOOSE_ENDS or not step.is_a_gradient():
        return False
    if step.move_up_last_products():
        step = _Step(function)
    waits, overwritten = step.loose_ends(), set[ir.Value]()
    for number, update, arguments in step.updates():
        waits[number].append(update)
        overwritten |= arguments

    def peak_bytes() -> int:
        return cost_of_ops(list(body(function).operations)[:-1], target, overwritten).peak_bytes

    # In a deep step the gain is certain, and to count it would take a third of the compile time.
    held = sum(Array(x).size for each in waits.values() for y in each for x in y.owner.operands)
    before = None if len(waits) > _DEEP and held > _DEEP * _SMALLEST_GAIN else peak_bytes()
    added = list(filter(None, [step.wait(number, waits[number]) for number in sorted(waits)]))
    if before is not None and before - peak_bytes() < _SMALLEST_GAIN:
        for each in added:
            each.result.replace_all_uses_with(each.operands[0])
            each.erase()
    return True


def _inputs(op: ir.OpView) -> list[ir.Value]:
    return [x for each in (op, *(walk(op) if len(op.regions) else ())) for x in each.operands]


class _Step:
    """A function's ops, and its products by number. A set of products is the bits of an integer."""

    def __init__(self, function: ir.OpView) -> None:
        self._function, self._ops = function, list(body(function).operations)[:-1]
        self._products = [op for op in self._ops if op.name in _PRODUCTS]
        numbers = {op.result: number for number, op in enumerate(self._products)}
        # The products that each value is computed from, and those that are computed from it.
        self._after: dict[ir.Value, int] = defaultdict(int)
        self._before: dict[ir.Value, int] = defaultdict(int)
        inputs = list(map(_inputs, self._ops))
        own = [1 << numbers[op.result] if op.name in _PRODUCTS else 0 for op in self._ops]
        for op, read, bits in zip(self._ops, inputs, own, strict=True):
            for x in read:
                bits |= self._after[x]
            self._after.update(dict.fromkeys(op.results, bits))
        for op, read, bits in zip(self._ops[::-1], inputs[::-1], own[::-1], strict=True):
            for result in op.results:
                bits |= self._before[result]
            for x in read:
                self._before[x] |= bits

    def last_products(self) -> list[ir.OpView]:
        """Those that no other product needs."""
        return [op for op in self._products if not self._before[op.result]]

    def is_a_gradient(self) -> bool:
        """Whether one of them multiplies two activations, as a weight's gradient does."""
        return any(
            sum(bool(self._after[x]) for x in op.operands) > 1 for op in self.last_products()
        )

    def move_up_last_products(self) -> bool:
        """A gradient that was fused with its update stands where the update did."""
        moved = False
        for op in self.last_products():
            own = self._after[op.result].bit_length() - 1
            first = max(self._after[x] for x in op.operands).bit_length()
            if first and own - first > 2:
                later = self._products[first]
                if all(_move_before(x, later) for x in op.operands):
                    op.move_before(later)
                    moved = True
        return moved

    def loose_ends(self) -> dict[int, list[ir.Value]]:
        """For each product, the earlier results that would otherwise be put off for long."""
        waits: dict[int, list[ir.Value]] = defaultdict(list)
        number = 0
        for op in self._ops:
            number += op.name in _PRODUCTS
            if number < len(self._products) and _frees_memory(op):
                is_near = any(self._before[x] >> number & _NEAR for x in op.results)
                if not is_near and Array(op.results[0]).dtype != dtypes.F64:
                    waits[number].append(op.results[0])
        return waits

    def updates(self) -> Iterator[tuple[int, ir.Value, set[ir.Value]]]:
        """The first product that can wait for each update, the update, and what it replaces."""
        block = body(self._function)
        arguments = set(block.arguments)
        for result in dict.fromkeys(operands(terminator(block))):
            op = producer(result)
            if op is None or not self._after[result] or len(list(result.uses)) > 1:
                continue
            overwritten = arguments.intersection(_elementwise_sources(result))
            if overwritten and Array(result).dtype != dtypes.F64:
                # One more, so that the last product to read the old array has finished. A small
                # array need not be overwritten, and shares a kernel with its gradient's sum.
                number = self._after[result].bit_length()
                if Array(result).size * Array(result).dtype.itemsize >= _SMALLEST_GAIN:
                    number = max(number, *map(self._last_reader, overwritten)) + 1
                if number < len(self._products):
                    yield number, result, overwritten

    def _last_reader(self, value: ir.Value) -> int:
        """How many products there are up to the last one that reads `value`, or a view of it."""
        last = 0
        for use in value.uses:
            op = use.owner
            if op.name in _PRODUCTS:
                last = max(last, self._after[op.result].bit_length())
            elif op.name in SPECS and (SPECS[op.name].is_view or op.name == "mlx.astype"):
                last = max(last, self._last_reader(op.result))
            elif len(op.results) and (later := self._before[op.results[0]]):
                last = max(last, (later & -later).bit_length())
        return last

    def wait(self, number: int, values: list[ir.Value]) -> ir.OpView | None:
        product = self._products[number]
        ready = [x for x in values if _move_before(x, product)]
        # An activation, since what is done to a weight may yet be prepared or shared.
        index = max(range(len(product.operands)), key=lambda i: self._after[product.operands[i]])
        x = Array(product.operands[index])
        if not ready or x.dtype == dtypes.F64 or not self._after[x.value]:
            return None
        with ir.InsertionPoint(product), product.location:
            product.operands[index] = mlx.depends(x, list(map(Array, ready))).value
        return product.operands[index].owner


def _frees_memory(op: ir.OpView) -> bool:
    """Whether the op is a product, a gradient's kernel, or a sum such as a bias's gradient."""
    if op.name in _PRODUCTS or op.name.startswith("mlx.vjp."):
        return True
    spec = SPECS.get(op.name)
    is_reduction = spec is not None and spec.rule in ("reduce", "widening_reduce")
    return is_reduction and Array(op.operands[0]).size >= 1024 and Array(op.result).ndim > 0


def _elementwise_sources(value: ir.Value) -> set[ir.Value]:
    size, found, pending = Array(value).size, {value}, [value]
    for current in pending:
        op = producer(current)
        if op is not None and op.name in SPECS and SPECS[op.name].is_elementwise:
            pending += [x for x in op.operands if x not in found and Array(x).size == size]
            found.update(op.operands)
    return found


def _move_before(value: ir.Value, later: ir.OpView) -> bool:
    """Moves up what `value` needs, unless that has an effect or a region."""
    moved, pending = {}, [value]
    for current in pending:
        op = producer(current)
        if (
            op is not None
            and op.results[0] not in moved
            and not op.operation.is_before_in_block(later.operation)
        ):
            if op == later or op.name in _PRODUCTS or not SPECS[op.name].pure or len(op.regions):
                return False
            moved[op.results[0]] = op
            pending += op.operands
    for op in sorted(moved.values(), key=functools.cmp_to_key(_compare)):
        op.move_before(later)
    return True


def _compare(first: ir.OpView, second: ir.OpView) -> int:
    return -1 if first.operation.is_before_in_block(second.operation) else 1
