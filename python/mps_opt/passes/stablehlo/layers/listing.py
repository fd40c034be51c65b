"""A function's ops as arrays of numbers, in which repetition is quick to find."""

import functools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....analysis.loops import may_have_effects
from ....ir.constants import CONSTANT_OPS
from ....ir.ops import listed

_SLICE = "stablehlo.slice"
_KEEP_THE_TYPE = {f"stablehlo.{name}" for name in ("add", "divide", "multiply", "subtract")}


class Listing:
    """Values are numbered in order: the block's arguments, those of `hoisted` ops, then the rest.

    Op i reads `reads[first_read[i]:first_read[i + 1]]`, and gives the values from `first_result[i]`
    on. Two ops with the same look differ only in what they read, and not in the constants among
    that. The terminator is the last op.
    """

    def __init__(self, block: ir.Block) -> None:
        self.ops: list[ir.Operation] = []
        # These would make layers differ. The first one makes the constants and tables that all
        # share, and each slices a stacked array of weights elsewhere.
        self.hoisted: list[ir.Operation] = []
        self.looks: list[int] = []
        known: dict[Hashable, int] = {}
        inputs: list[ir.Value] = list(block.arguments)
        given: list[ir.Value] = []
        # Until the inputs are counted, they are numbered downwards.
        numbers = {value: ~number for number, value in enumerate(inputs)}
        number_of = numbers.__getitem__
        constants: set[int] = set()
        reads: list[int] = []
        first_read, first_result = [0], [0]

        # This runs on every op of a large module. Views would double its time.
        def visit(op: ir.Operation) -> ir.WalkResult:
            name = op.name
            if name == "func.func":
                return ir.WalkResult.ADVANCE
            results = listed(op.results)
            if len(op.regions):
                look, uses = _with_regions(op)
                read = [numbers[user.operands[position]] for user, position in uses]
            else:
                read = [*map(number_of, listed(op.operands))]
                is_constant = constants.issuperset(read) and not may_have_effects(op)
                if is_constant or (name == _SLICE and 0 <= ~read[0] < self.argument_count):
                    self.hoisted.append(op)
                    for value in results:
                        numbers[value] = ~len(inputs)
                        inputs.append(value)
                    if is_constant:
                        constants.update(map(number_of, results))
                    return skip
                look = _look(op, name, len(read), results)
            if not constants.isdisjoint(read):
                look = look, *filter(constants.__contains__, read)
            self.ops.append(op)
            self.looks.append(known.setdefault(look, len(known)))
            for value in results:
                numbers[value] = len(given)
                given.append(value)
            reads.extend(read)
            first_read.append(len(reads))
            first_result.append(len(given))
            return skip

        skip, self.argument_count = ir.WalkResult.SKIP, len(inputs)
        block.owner.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
        self.values = inputs + given
        self.first_read = np.array(first_read)
        self.first_result = np.array(first_result) + len(inputs)
        signed = np.array(reads, int)
        self.reads = np.where(signed < 0, ~signed, signed + len(inputs))

    @functools.cached_property
    def read_counts(self) -> np.ndarray:
        """How often each value is read."""
        return np.bincount(self.reads)

    @functools.cached_property
    def readers(self) -> np.ndarray:
        """The op of each read."""
        return np.repeat(np.arange(len(self.ops)), np.diff(self.first_read))

    @functools.cached_property
    def definers(self) -> np.ndarray:
        """The op of each value, or -1 for an input."""
        return np.repeat(np.arange(-1, len(self.ops)), np.diff(self.first_result, prepend=0))


# One value for each layer, by their numbers in the listing.
Column = tuple[int, ...]


class Part(NamedTuple):
    """Layer j has the `length` ops from `starts[j]` on."""

    starts: np.ndarray
    length: int

    def of_layers(self, low: int, high: int) -> "Part":
        return Part(self.starts[low:high], self.length)

    def reads(self, listing: Listing) -> np.ndarray:
        """The positions in `listing.reads`, with a row for each layer."""
        return _rows(listing.first_read, self)

    def results(self, listing: Listing) -> np.ndarray:
        return _rows(listing.first_result, self)


def _rows(first: np.ndarray, part: Part) -> np.ndarray:
    start = part.starts[0]
    return first[part.starts, None] + np.arange(first[start + part.length] - first[start])


def outer_uses(op: ir.OpView) -> list[tuple[ir.OpView, int]]:
    """Where an op, or one inside it, reads a value from outside, in the order of `reads`."""
    return _with_regions(op)[1] if len(op.regions) else [(op, n) for n in range(len(op.operands))]


def _look(op: ir.Operation, name: str, operands: int, results: list[ir.Value]) -> Hashable:
    attributes = op.attributes
    if name in _KEEP_THE_TYPE and not len(attributes):
        return name
    types = results[0].type if len(results) == 1 else tuple([y.type for y in results])
    if name not in CONSTANT_OPS:
        return name, types, operands, *attributes.items()
    # Only the constants inside regions come here, as the others are hoisted.
    if isinstance(results[0].type.element_type, ir.ComplexType):
        return op.get_asm(use_local_scope=True).partition("=")[2]  # The bindings can only print it.
    return name, attributes["value"]


def _with_regions(op: ir.OpView) -> tuple[Hashable, list[tuple[ir.OpView, int]]]:
    look: list[Hashable] = []
    own: list[ir.Value] = []
    reads: list[tuple[ir.OpView, int, ir.Value]] = []

    def visit(each: ir.Operation) -> ir.WalkResult:
        operands, results = listed(each.operands), listed(each.results)
        look.append(_look(each, each.name, len(operands), results))
        reads.extend([(each, position, value) for position, value in enumerate(operands)])
        own.extend(results)
        for region in listed(each.regions):
            for block in region.blocks:
                own.extend(arguments := listed(block.arguments))
                look.append((len(block.operations), *[value.type for value in arguments]))
            look.append(None)
        return ir.WalkResult.ADVANCE

    op.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    numbers = dict(zip(own, range(len(own)), strict=True))
    wiring = [numbers.get(value) for _, _, value in reads]
    uses = [read[:2] for read, number in zip(reads, wiring, strict=True) if number is None]
    return (*look, *wiring), uses
