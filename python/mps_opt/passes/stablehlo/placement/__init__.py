"""--mps-place: gives XLA's CPU backend what MLX cannot do, or would only spend launches on.

`reasons` finds the ops that must or should go, `regions` grows them into as few regions as the flow
of data allows, and `outline` makes each an `mps.host`. docs/placement.md has the rules.
"""

from jaxlib.mlir import ir

from ....ir.ops import blocks, body, functions, is_unused, operations, walk
from ....ir.symbolic import has_symbols
from ....rewrite.report import Remark, Report
from ....targets.records import METAL
from ....targets.selection import lowered_target, resolve_target
from ..inline import inline
from . import kinds
from .outline import move_to_host
from .reasons import Judge, may_matter
from .regions import find_regions


def place(module: ir.Module, report: Report, *, target: str, early: bool) -> bool:
    if lowered_target(module) is not None or has_symbols(module):
        return False
    inline(module, report)
    defined = [f for f in functions(module).values() if len(f.regions[0].blocks) == 1]
    bodies = [body(f) for f in defined if may_matter(operations(f), early=early)]
    if not bodies:
        return False
    # A chain of tiny steps is as bad on MLX's CPU build, whose slow large ops must not count.
    record = resolve_target(target)
    judge = Judge(record if record.has_gpu else METAL, early=early)
    moved = [_place_in(block, judge, report) for block in bodies]
    for block in bodies:
        for op in reversed(walk(block.owner)):
            if kinds.is_copied(op) and is_unused(op):
                op.erase()
    return any(moved)


def _place_in(block: ir.Block, judge: Judge, report: Report) -> bool:
    regions = find_regions(block, judge)
    for region in regions:
        move_to_host(region)
        if report.explain:
            report.remarks.append(Remark("note", "on the host", region.reason, region.location))
    inner = [b for op in block.operations if op.name in kinds.CONTROL_FLOW for b in blocks(op)]
    return any([bool(regions), *(_place_in(each, judge, report) for each in inner)])
