"""--mps-fusion: recognises computations, however they are spelled, as mps ops."""

import functools
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....ir.ops import has_op
from ....rewrite.driver import Pattern, apply_patterns
from ....rewrite.report import Report
from ...patterns import patterns_in
from ..full_precision import note_full_precision
from ..layers import rewrite_folded
from ..simplify import canonicalize
from ..symbolic import name_sizes_if_possible
from .notes import kernel_notes

_LOOP = "stablehlo.while"


def fuse(module: ir.Module, report: Report, *, tidy: bool, second_stage: bool, fold: bool) -> None:
    patterns = [p for p in patterns_in("fusion") if second_stage or p.benefit > 0]
    rewrite = functools.partial(fuse_with, module, patterns, report, tidy=tidy)
    if not (fold and rewrite_folded(module, report, rewrite, dialect="mps.")):
        rewrite()


def fuse_with(
    module: ir.Module, patterns: Sequence[Pattern], report: Report, *, tidy: bool = True
) -> None:
    """Without `tidy`, canonicalising the result is left to the next pass."""
    name_sizes_if_possible(module, report)
    note_full_precision(module, report)
    canonicalize(module, report)
    changed = False
    for stage in _stages(module, patterns):
        changed |= bool(stage) and apply_patterns(module, stage, report)
    if changed and tidy:
        canonicalize(module, report)
    if report.explain:
        report.remarks += kernel_notes(module)


def _stages(module: ir.Module, patterns: Sequence[Pattern]) -> list[list[Pattern]]:
    """Patterns of whole loops come first, while the loops still hold plain ops."""
    of_loops = [p for p in patterns if p.roots == (_LOOP,)]
    others = [p for p in patterns if p.roots != (_LOOP,)]
    has_loops = has_op(module.operation, _LOOP)
    stages = [p for p in others if p.benefit > 0], [p for p in others if p.benefit == 0]
    return [of_loops if has_loops else [], *stages]
