"""--mlx-tune: rearranges MLX calls so that they do less work. Only rounding may change."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....rewrite.driver import Pattern
from ....rewrite.report import Report
from ....rewrite.sweep import sweep_patterns
from ....targets.selection import lowered_target
from ...cleanup import cleanup
from ...patterns import patterns_in
from ..gpu import legalize

_CUT_UP_A_WEIGHT = ("multiply_by_tiles",)


def tune(module: ir.Module, report: Report, *, as_module: bool = False) -> bool:
    target = lowered_target(module)
    patterns = patterns_in(*(target.tuning if target else ["tune"]))
    return tune_with(
        module, [p for p in patterns if not (as_module and p.name in _CUT_UP_A_WEIGHT)], report
    )


def tune_with(module: ir.Module, patterns: Sequence[Pattern], report: Report) -> bool:
    if not sweep_patterns(module, patterns, report):
        return False
    cleanup(module, report)
    if (target := lowered_target(module)) and target.has_gpu:
        legalize(module, target)
    return True
