"""--mps-fusion: recognises computations, however they are spelled, as mps ops."""

import functools
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....rewrite.driver import Pattern, apply_patterns
from ....rewrite.report import Report
from ...patterns import patterns_in
from ..full_precision import note_full_precision
from ..layers import rewrite_folded
from ..simplify import canonicalize
from ..symbolic import name_sizes_if_possible
from .notes import kernel_notes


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
    for stage in ([p for p in patterns if p.benefit > 0], [p for p in patterns if p.benefit == 0]):
        changed |= bool(stage) and apply_patterns(module, stage, report)
    if changed and tidy:
        canonicalize(module, report)
    if report.explain:
        report.remarks += kernel_notes(module)
