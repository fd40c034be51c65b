"""Grows the ops that belong on the host into regions, between which values cross rarely."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ....dialects import hlo
from ....ir import dtypes
from ....ir.ops import operands, producer, terminator
from . import kinds
from .reasons import MARKED, Judge


class Region(NamedTuple):
    """Ops that stand side by side in their block, and the first of them that had a reason."""

    ops: Sequence[ir.OpView]
    reason: str
    location: ir.Location


def find_regions(block: ir.Block, judge: Judge) -> list[Region]:
    """Reorders the block, so that each region is one stretch of it."""
    _compute_returned_constants(block)
    *everything, _ = block.operations
    # Ops are numbered, because their hashes change with their operands.
    ops = [op for op in everything if not kinds.is_copied(op)]
    reasons = {number: reason for number, op in enumerate(ops) if (reason := judge.reason(op))}
    if not reasons:
        return []
    makers = {result: number for number, op in enumerate(ops) for result in op.results}
    sources = [{makers[x] for x in kinds.inputs_of(op) if x in makers} for op in ops]
    on_host = _grown(ops, sources, reasons, judge)
    phases: dict[int, list[int]] = defaultdict(list)
    for number, phase in enumerate(_phases(ops, sources, on_host)):
        phases[phase].append(number)
    in_order = [ops[number] for phase in sorted(phases) for number in phases[phase]]
    end = terminator(block)
    for op in in_order:
        op.move_before(end)
    regions = []
    for _, numbers in sorted(phases.items()):
        if (first := next((n for n in numbers if n in reasons), None)) is not None:
            regions.append(Region([ops[n] for n in numbers], reasons[first], ops[first].location))
    return regions


def _grown(
    ops: Sequence[ir.OpView], sources: Sequence[set[int]], reasons: dict[int, str], judge: Judge
) -> set[int]:
    """The ops with a reason, and the light ones that data joins to them. Marks attract nothing."""
    pending = [number for number, reason in reasons.items() if reason != MARKED]
    if not pending:
        return set(reasons)
    light = {n for n, op in enumerate(ops) if n not in reasons and judge.is_light(op)}
    if len(light) + len(reasons) == len(ops):
        return set(range(len(ops)))
    neighbours = [set(each) for each in sources]
    for number, each in enumerate(sources):
        for source in each:
            neighbours[source].add(number)
    found = set(reasons)
    while pending:
        joining = (neighbours[pending.pop()] & light) - found
        found |= joining
        pending += joining
    return found


def _phases(ops: Sequence[ir.OpView], sources: Sequence[set[int]], on_host: set[int]) -> list[int]:
    """The earliest phase of each op. MLX has the even ones, and the host the odd."""
    phases: list[int] = []
    last_effect = 0
    for number, op in enumerate(ops):
        is_ordered = kinds.is_ordered(op)
        phase = max([last_effect * is_ordered, *(phases[source] for source in sources[number])])
        phases.append(phase + (phase % 2 != (number in on_host)))
        if is_ordered:
            last_effect = phases[-1]
    return phases


def _compute_returned_constants(block: ir.Block) -> None:
    """MLX cannot hold a complex128 constant, so one that is a result needs an op for a region."""
    end = terminator(block)
    for index, value in enumerate(operands(end)):
        source, found = producer(value), kinds.tensor_type(value)
        if source is not None and found and found.dtype == dtypes.C128 and kinds.is_copied(source):
            with ir.InsertionPoint(end), source.location:
                end.operands[index] = hlo.create("convert", found, [hlo.Tensor(value)]).value
