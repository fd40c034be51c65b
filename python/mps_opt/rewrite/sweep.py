"""Applies patterns in turn, each to every op once.

Tuning needs this, since its results often match again: a block of causal attention is causal too.
"""

from collections.abc import Iterable
from typing import Literal

from jaxlib.mlir import ir

from ..ir.ops import is_unused, operations
from ..ir.types import NotAStaticTensorError
from .driver import Decline, Pattern, Replacement, count_hit, replacing_values
from .report import Remark, Report

# True says that the pattern has changed the IR itself. It may erase the op, what the op's regions
# hold, and ops that come after it.
Outcome = Replacement | Literal[True]


def sweep_patterns(module: ir.Module, patterns: Iterable[Pattern], report: Report) -> bool:
    """Goes by benefit, and from the last op to the first. Says whether anything applied."""
    before, ops = report.hits.total(), _named_ops(module)
    for pattern in sorted(patterns, key=lambda pattern: -pattern.benefit):
        roots = [op for name, op in reversed(ops) if name in pattern.roots or not pattern.roots]
        if sum(_try(pattern, op.opview, report) for op in roots):
            ops = _named_ops(module)
    return report.hits.total() > before


def _named_ops(module: ir.Module) -> list[tuple[str, ir.Operation]]:
    return [(op.name, op) for op in operations(module.operation)]


def _try(pattern: Pattern, op: ir.OpView, report: Report) -> bool:
    if is_unused(op) or report.is_at_limit():
        return False
    location = op.location
    try:
        with ir.InsertionPoint(op), location:
            outcome: Outcome = pattern.function(op)
    except Decline as reason:
        if report.explain:
            report.remarks.append(Remark("declined", pattern.name, str(reason), location))
        return False
    except NotAStaticTensorError:
        return False
    if outcome is None:
        return False
    if outcome is not True:
        for old, new in zip(op.results, replacing_values(op, outcome, pattern), strict=True):
            old.replace_all_uses_with(new)
        op.erase()
    count_hit(pattern, location, report)
    return True
