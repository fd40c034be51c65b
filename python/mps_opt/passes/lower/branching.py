"""Lowers an op whose code depends on a symbolic size: once for each case, under an `mlx.if`.

So a lowering may compare sizes as if they were numbers. Cases that give the same code are merged.
"""

import functools
from collections.abc import Callable, Sequence

from jaxlib.mlir import ir

from ...dialects.access import SPECS
from ...dialects.array import Array
from ...dialects.rules import RuleError
from ...dialects.rules.common import broadcast_shapes
from ...errors import UnsupportedError
from ...ir import sizes
from ...ir.constants import read_constant
from ...ir.ops import attributes, blocks, body, operations, producer, size_attribute, terminator

Build = Callable[[], Sequence[Array]]

_DEEPEST = 6


def in_each_case(build: Build, depth: int = 0) -> Sequence[Array]:
    """`build` may be called again and again, and what a call that fails has built is erased."""
    scratch = ir.Operation.create("mlx.if", regions=2)
    try:
        try:
            return _inlined(_fill(scratch.regions[0], build), scratch)
        except sizes.Undecided as question:
            if depth == _DEEPEST:
                raise UnsupportedError("its code differs from one size to the next") from None
            margin = question.margin
    finally:
        scratch.erase()
    return _branched(margin, functools.partial(in_each_case, build, depth + 1))


def _branched(margin: int, build: Build) -> Sequence[Array]:
    scratch, cases = ir.Operation.create("mlx.if", regions=2), []
    try:
        for region, assumed in zip(scratch.regions, (margin, -margin - 1), strict=True):
            with sizes.assuming(assumed):
                try:
                    cases.append(_fill(region, build))
                except (UnsupportedError, RuleError) as error:
                    # A rule can fail in a case that is impossible, though not provably so.
                    raise UnsupportedError(f"where {sizes.condition(assumed)}, {error}") from None
        same = _Comparison()
        if _is_pure(scratch) and all(same(a.value, b.value) for a, b in zip(*cases, strict=True)):
            return _inlined(cases[0], scratch)
        shapes = [broadcast_shapes(a.shape, b.shape) for a, b in zip(*cases, strict=True)]
        for block, results in zip(blocks(scratch), cases, strict=True):
            with ir.InsertionPoint(block):
                yielded = [x.broadcast_to(s).value for x, s in zip(results, shapes, strict=True)]
                ir.Operation.create("mlx.yield", [], yielded)
        named = {"margin": size_attribute(margin)}
        op = ir.Operation.create("mlx.if", [x.type for x in yielded], [], named, regions=2)
        for block, region in zip(list(blocks(scratch)), op.regions, strict=True):
            block.append_to(region)
        return list(map(Array, op.results))
    finally:
        scratch.erase()


def _fill(region: ir.Region, build: Build) -> Sequence[Array]:
    with ir.InsertionPoint(region.blocks.append()):
        return build()


def _inlined(results: Sequence[Array], scratch: ir.Operation) -> Sequence[Array]:
    for op in list(body(scratch).operations):
        op.move_before(scratch)
    return results


def _is_pure(scratch: ir.Operation) -> bool:
    specs = (SPECS.get(op.name) for op in operations(scratch))
    return all(s and (s.pure or s.has_regions or s.name == "mlx.yield") for s in specs)


class _Comparison:
    """Whether two values are made by the same calls."""

    def __init__(self) -> None:
        self._known: dict[tuple[ir.Value, ir.Value], bool] = {}

    def __call__(self, a: ir.Value, b: ir.Value) -> bool:
        if a == b:
            return True
        if (a, b) not in self._known:
            self._known[a, b] = self._compare(a, b)
        return self._known[a, b]

    def _compare(self, a: ir.Value, b: ir.Value) -> bool:
        ours, theirs = producer(a), producer(b)
        if ours is None or theirs is None or _outline(ours, a) != _outline(theirs, b):
            return False
        if len(ours.regions) and ours.name != "mlx.if":
            return False
        pairs = list(zip(ours.operands, theirs.operands, strict=True))
        for x, y in zip(blocks(ours), blocks(theirs), strict=True):
            pairs += zip(terminator(x).operands, terminator(y).operands, strict=True)
        return all(self(x, y) for x, y in pairs)


def _outline(op: ir.OpView, result: ir.Value) -> tuple[object, ...]:
    named = read_constant(op).tobytes() if op.name == "mlx.array" else attributes(op)
    return op.name, len(op.operands), len(op.results), result.result_number, result.type, named
