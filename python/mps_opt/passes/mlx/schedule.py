"""--mlx-schedule: orders a training step so that it holds less memory.

MLX evaluates breadth first from the results, and so leaves until last whatever only they need: each
weight's gradient, which keeps its layer's activations alive, and then each update, which keeps the
gradient alive. JAX's own order has the gradient beside its layer. This pass keeps it there with
`mx.depends`, and moves up each update, which overwrites its arrays if they were donated.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.access import SPECS
from ...dialects.array import Array
from ...ir import dtypes
from ...ir.ops import body, functions, is_public, listed, operands, producer, terminator, walk
from ...ir.symbolic import symbols_in
from ...ir.types import type_of
from ...rewrite.report import Report
from ...targets.cost import cost_of_ops
from ...targets.records import Target
from ...targets.selection import lowered_target

_PRODUCTS = frozenset(
    f"mlx.{name}"
    for name in ("addmm", "conv_general", "gather_mm", "matmul", "quantized_matmul", "segmented_mm")
)
_REDUCTIONS = {name for name, spec in SPECS.items() if spec.rule in ("reduce", "widening_reduce")}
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
    if not _ends_in_several_products(body(function)):
        return False
    step = _Step(function)
    if len(step.last_products()) < _FEWEST_LOOSE_ENDS or not step.is_a_gradient():
        return False
    step.move_up_last_products()
    waits, overwritten = step.loose_ends(), set[ir.Value]()
    for number, update, arguments in step.updates():
        waits[number].append(update)
        overwritten |= arguments

    def peak_bytes() -> int:
        return cost_of_ops(list(body(function).operations)[:-1], target, overwritten).peak_bytes

    # In a deep step the gain is certain, and to count it would take a third of the compile time.
    read = (x for each in waits.values() for y in each for x in y.owner.operands)
    held = itertools.accumulate(Array(x).size for x in read)
    is_deep = len(waits) > _DEEP and any(size > _DEEP * _SMALLEST_GAIN for size in held)
    before = None if is_deep else peak_bytes()
    added = list(filter(None, [step.wait(number, waits[number]) for number in sorted(waits)]))
    if before is not None and before - peak_bytes() < _SMALLEST_GAIN:
        for each in added:
            each.result.replace_all_uses_with(each.operands[0])
            each.erase()
    return True


def _inputs(op: ir.OpView) -> Iterable[ir.Value]:
    if len(op.regions):
        return [x for each in (op, *walk(op)) for x in each.operands]
    return operands(op)


def _ends_in_several_products(block: ir.Block) -> bool:
    """A look back from the results, which spares most other programs the whole analysis."""
    pending, products = list(dict.fromkeys(terminator(block).operands)), 0
    seen = set(pending)
    for op in filter(None, map(producer, pending)):
        if op.name not in _PRODUCTS:
            pending += (new := set(_inputs(op)) - seen)
            seen |= new
        elif (products := products + 1) == _FEWEST_LOOSE_ENDS:
            return True
    return False


@dataclass(eq=False, slots=True)
class _Links:
    """The products that a value is computed from, and those that are computed from it."""

    after: int = 0
    before: int = 0


@dataclass(eq=False, slots=True)
class _Call:
    op: ir.OpView
    name: str
    reads: list[_Links]
    results: list[_Links]


class _Step:
    """A function's ops, and its products by number. A set of products is the bits of an integer."""

    def __init__(self, function: ir.OpView) -> None:
        self._block = body(function)
        self._links: dict[ir.Value, _Links] = defaultdict(_Links)
        links_of = self._links.__getitem__
        self._calls = [
            _Call(op, op.name, [*map(links_of, _inputs(op))], [*map(links_of, listed(op.results))])
            for op in list(self._block.operations)[:-1]
        ]
        self._link()

    def _link(self) -> None:
        self._products = [call for call in self._calls if call.name in _PRODUCTS]
        own = {call: 1 << number for number, call in enumerate(self._products)}
        for call in self._calls:
            bits = own.get(call, 0)
            for x in call.reads:
                bits |= x.after
                x.before = 0
            for x in call.results:
                x.after = bits
        for call in reversed(self._calls):
            bits = own.get(call, 0)
            for x in call.results:
                bits |= x.before
            for x in call.reads:
                x.before |= bits

    def last_products(self) -> list[_Call]:
        """Those that no other product needs."""
        return [call for call in self._products if not call.results[0].before]

    def is_a_gradient(self) -> bool:
        """Whether one of them multiplies two activations, as a weight's gradient does."""
        return any(sum(bool(x.after) for x in call.reads) > 1 for call in self.last_products())

    def move_up_last_products(self) -> None:
        """A gradient that was fused with its update stands where the update did."""
        moved = False
        for call in self.last_products():
            own = call.results[0].after.bit_length() - 1
            first = max(x.after for x in call.reads).bit_length()
            if first and own - first > 2:
                later = self._products[first].op
                if all(_move_before(x, later) for x in call.op.operands):
                    call.op.move_before(later)
                    moved = True
        if moved:
            calls = {call.op: call for call in self._calls}
            self._calls = [calls[op] for op in list(self._block.operations)[:-1]]
            self._link()

    def loose_ends(self) -> dict[int, list[ir.Value]]:
        """For each product, the earlier results that would otherwise be put off for long."""
        waits: dict[int, list[ir.Value]] = defaultdict(list)
        number = 0
        for call in self._calls:
            number += call.name in _PRODUCTS
            if number < len(self._products) and _frees_memory(call):
                is_near = any(x.before >> number & _NEAR for x in call.results)
                if not is_near and type_of(value := call.op.results[0]).dtype != dtypes.F64:
                    waits[number].append(value)
        return waits

    def updates(self) -> Iterator[tuple[int, ir.Value, set[ir.Value]]]:
        """The first product that can wait for each update, the update, and what it replaces."""
        arguments = set(self._block.arguments)
        for result in dict.fromkeys(operands(terminator(self._block))):
            after = self._links[result].after
            if not after or len(list(result.uses)) > 1:
                continue
            overwritten = arguments.intersection(_elementwise_sources(result))
            if overwritten and Array(result).dtype != dtypes.F64:
                # One more, so that the last product to read the old array has finished. A small
                # array need not be overwritten, and shares a kernel with its gradient's sum.
                number = after.bit_length()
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
                last = max(last, self._links[op.result].after.bit_length())
            elif op.name in SPECS and (SPECS[op.name].is_view or op.name == "mlx.astype"):
                last = max(last, self._last_reader(op.result))
            elif len(op.results) and (later := self._links[op.results[0]].before):
                last = max(last, (later & -later).bit_length())
        return last

    def wait(self, number: int, values: list[ir.Value]) -> ir.OpView | None:
        product, after = self._products[number].op, [x.after for x in self._products[number].reads]
        ready = [x for x in values if _move_before(x, product)]
        # An activation, since what is done to a weight may yet be prepared or shared.
        index = after.index(max(after))
        x = Array(product.operands[index])
        if not ready or x.dtype == dtypes.F64 or not after[index]:
            return None
        with ir.InsertionPoint(product), product.location:
            waiting = product.operands[index] = mlx.depends(x, list(map(Array, ready))).value
        return waiting.owner


def _frees_memory(call: _Call) -> bool:
    """Whether the op is a product, a gradient's kernel, or a sum such as a bias's gradient."""
    if call.name in _REDUCTIONS:
        return Array(call.op.operands[0]).size >= 1024 and Array(call.op.result).ndim > 0
    return call.name in _PRODUCTS or call.name.startswith("mlx.vjp.")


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
