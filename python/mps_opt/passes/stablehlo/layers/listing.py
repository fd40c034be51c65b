"""A function's ops as arrays of numbers, in which repetition is quick to find."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....ir.constants import CONSTANT_OPS


class Listing:
    """Values are numbered in order: the block's arguments, slices of those, then all results.

    Op i reads `reads[first_read[i]:first_read[i + 1]]`, and gives the values from `first_result[i]`
    on. Two ops with the same look differ only in what they read. The terminator is the last op.
    """

    def __init__(self, block: ir.Block) -> None:
        self.ops: list[ir.Operation] = []
        # Layers that take their weights from one stacked array each slice it elsewhere.
        self.slices: list[ir.Operation] = []
        self.looks: list[int] = []
        known: dict[Hashable, int] = {}
        read: list[ir.Value] = []
        given: list[ir.Value] = []
        first_read, first_result = [0], [0]

        # This runs on every op of a large module. Views and iterators would double its time.
        def visit(op: ir.Operation) -> ir.WalkResult:
            name, operands, results = op.name, op.operands, op.results
            if name == "func.func":
                return ir.WalkResult.ADVANCE
            if name == "stablehlo.slice" and type(operands[0].owner) is ir.Block:
                self.slices.append(op)
                return skip
            own = [results[0]] if len(results) == 1 else list(results)
            if len(op.regions):
                look, uses = _with_regions(op)
                read.extend([user.operands[position] for user, position in uses])
            else:
                look = _look(op, name, len(operands), own)
                read.extend([operands[n] for n in range(len(operands))])
            self.ops.append(op)
            self.looks.append(known.setdefault(look, len(known)))
            given.extend(own)
            first_read.append(len(read))
            first_result.append(len(given))
            return skip

        skip = ir.WalkResult.SKIP
        block.owner.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
        self.values: list[ir.Value] = [*block.arguments, *(op.result for op in self.slices), *given]
        self.first_read, self.first_result = (
            np.array(first_read),
            np.array(first_result) + len(self.values) - len(given),
        )
        self.argument_count, self._read = len(block.arguments), read

    @functools.cached_property
    def reads(self) -> np.ndarray:
        numbers = dict(zip(self.values, range(len(self.values)), strict=True))
        return np.array([numbers[value] for value in self._read], int)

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
    types = results[0].type if len(results) == 1 else tuple(y.type for y in results)
    attributes = op.attributes
    if not len(attributes):
        return name, types, operands
    if name not in CONSTANT_OPS:
        return name, types, operands, *attributes.items()
    if isinstance(results[0].type.element_type, ir.ComplexType):
        return op.get_asm(use_local_scope=True).partition("=")[2]  # The bindings can only print it.
    return name, attributes["value"]


def _with_regions(op: ir.OpView) -> tuple[Hashable, list[tuple[ir.OpView, int]]]:
    look: list[Hashable] = []
    own: list[ir.Value] = []
    reads: list[tuple[ir.OpView, int, ir.Value]] = []

    def visit(each: ir.Operation) -> ir.WalkResult:
        operands, results = _listed(each.operands), _listed(each.results)
        look.append(_look(each, each.name, len(operands), results))
        reads.extend([(each, position, value) for position, value in enumerate(operands)])
        own.extend(results)
        for region in _listed(each.regions):
            for block in region.blocks:
                own.extend(arguments := _listed(block.arguments))
                look.append((len(block.operations), *[value.type for value in arguments]))
            look.append(None)
        return ir.WalkResult.ADVANCE

    op.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    numbers = dict(zip(own, range(len(own)), strict=True))
    wiring = [numbers.get(value) for _, _, value in reads]
    uses = [read[:2] for read, number in zip(reads, wiring, strict=True) if number is None]
    return (*look, *wiring), uses


def _listed(sequence: Any) -> list[Any]:
    """Indexing is quicker than the bindings' iterators."""
    return [sequence[n] for n in range(len(sequence))]
