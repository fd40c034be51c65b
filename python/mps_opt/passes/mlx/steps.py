"""A training step as its products, and what can be made to wait for each."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.access import SPECS
from ...dialects.array import Array
from ...ir import dtypes
from ...ir.ops import attr, body, listed, operands, producer, terminator, walk
from ...ir.types import type_of

# The call of a layer counts as one product.
PRODUCTS = frozenset(
    {"mlx.addmm", "mlx.call", "mlx.conv_general", "mlx.gather_mm", "mlx.matmul"}
    | {"mlx.quantized_matmul", "mlx.segmented_mm"}
)
_REDUCTIONS = {name for name, spec in SPECS.items() if spec.rule in ("reduce", "widening_reduce")}
# MLX computes a value in time by itself if one of the next few products reads it.
_NEAR = (1 << 12) - 1
SMALLEST_GAIN_BYTES = 1 << 16


def inputs_of(op: ir.OpView) -> Iterable[ir.Value]:
    if len(op.regions):
        return [x for each in (op, *walk(op)) for x in each.operands]
    return operands(op)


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


class Edges(NamedTuple):
    """Of a layer's arguments, which are activations. Of its results, which a later layer needs."""

    activations: list[bool]
    needed: list[bool]


class Step:
    """A function's ops, and its products by number. A set of products is the bits of an integer."""

    def __init__(self, function: ir.OpView, edges: Edges | None = None) -> None:
        """A layer's step also has a product for all before its `edges`, and one for all after."""
        self._block = body(function)
        self._links: dict[ir.Value, _Links] = defaultdict(_Links)
        links_of = self._links.__getitem__
        self._calls = [
            _Call(
                op, op.name, [*map(links_of, inputs_of(op))], [*map(links_of, listed(op.results))]
            )
            for op in list(self._block.operations)[:-1]
        ]
        self._before, self._after = list[_Call](), list[_Call]()
        if edges is not None:
            end = terminator(self._block)
            given = map(links_of, itertools.compress(self._block.arguments, edges.activations))
            pairs = zip(end.operands, edges.needed, strict=True)
            taken = [links_of(x) if is_needed else _Links() for x, is_needed in pairs]
            self._before = [_Call(function, "mlx.call", [], list(given))]
            self._after = [_Call(end, "mlx.call", taken, [_Links()])]
        self._link()

    def _link(self) -> None:
        calls = [*self._before, *self._calls, *self._after]
        self._products = [call for call in calls if call.name in PRODUCTS]
        own = {call: 1 << number for number, call in enumerate(self._products)}
        for call in calls:
            bits = own.get(call, 0)
            for x in call.reads:
                bits |= x.after
                x.before = 0
            for x in call.results:
                x.after = bits
        for call in reversed(calls):
            bits = own.get(call, 0)
            for x in call.results:
                bits |= x.before
            for x in call.reads:
                x.before |= bits

    def last_products(self) -> list[_Call]:
        """Those with a result that no other product needs."""
        products = (call for call in self._calls if call.name in PRODUCTS)
        return [call for call in products if not all(x.before for x in call.results)]

    def backward_layers(self) -> Iterator[tuple[str, Edges]]:
        """For each call that gives gradients, its function and its edges."""
        for call in self.last_products():
            if call.name == "mlx.call" and _has_two_activations(call):
                activations = [bool(x.after) for x in call.reads]
                needed = [bool(x.before) for x in call.results]
                yield attr(call.op, "function"), Edges(activations, needed)

    def is_a_gradient(self) -> bool:
        """Whether one of them multiplies two activations, as a weight's gradient does."""
        return any(map(_has_two_activations, self.last_products()))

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
        number = len(self._before)
        for call in self._calls:
            number += call.name in PRODUCTS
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
                if Array(result).size * Array(result).dtype.itemsize >= SMALLEST_GAIN_BYTES:
                    number = max(number, *map(self._last_reader, overwritten)) + 1
                if number < len(self._products):
                    yield number, result, overwritten

    def _last_reader(self, value: ir.Value) -> int:
        """How many products there are up to the last one that reads `value`, or a view of it."""
        last = 0
        for use in value.uses:
            op = use.owner
            if op.name in PRODUCTS:
                last = max(last, self._links[op.results[0]].after.bit_length())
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


def _has_two_activations(call: _Call) -> bool:
    return sum(bool(x.after) for x in call.reads) > 1


def _frees_memory(call: _Call) -> bool:
    """Whether the op is a product, a gradient's kernel, or a sum such as a bias's gradient."""
    if call.name in _REDUCTIONS:
        return Array(call.op.operands[0]).size >= 1024 and Array(call.op.result).ndim > 0
    return call.name in PRODUCTS or call.name.startswith("mlx.vjp.")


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
            if op == later or op.name in PRODUCTS or not SPECS[op.name].pure or len(op.regions):
                return False
            moved[op.results[0]] = op
            pending += op.operands
    for op in sorted(moved.values(), key=functools.cmp_to_key(_compare)):
        op.move_before(later)
    return True


def _compare(first: ir.OpView, second: ir.OpView) -> int:
    return -1 if first.operation.is_before_in_block(second.operation) else 1
