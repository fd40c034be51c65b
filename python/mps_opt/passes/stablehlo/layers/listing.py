"""A function's ops as arrays of numbers, in which repetition is quick to find."""

import functools
from collections.abc import Hashable

import numpy as np
from jaxlib.mlir import ir

from ....ir.constants import CONSTANT_OPS
from ....ir.ops import blocks, operations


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
        self._read = read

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
    nested = [op, *operations(op)]
    own = [value for each in nested for block in blocks(each) for value in block.arguments]
    own += [value for each in nested[1:] for value in each.results]
    numbers = dict(zip(own, range(len(own)), strict=True))
    look: list[Hashable] = [tuple(value.type for value in own)]
    uses = []
    for each in nested:
        operands = each.operands
        wiring = [numbers.get(value) for value in operands]
        sizes = [(len(block.arguments), len(block.operations)) for block in blocks(each)]
        look += [_look(each, each.name, len(wiring), list(each.results)), *wiring, *sizes]
        uses += [(each, position) for position, number in enumerate(wiring) if number is None]
    return tuple(look), uses
