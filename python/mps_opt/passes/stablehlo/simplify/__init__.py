"""--mps-simplify: rewrites that keep every value. --mps-fast-math adds those that do not."""

import functools
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....ir.context import run_native
from ....ir.ops import body
from ....rewrite.driver import Pattern, Replacement, apply_patterns
from ....rewrite.report import Report
from ...cleanup import cleanup
from ...patterns import patterns_in
from ..inline import inline

# Programs settle in a handful. Stopping early leaves a correct module.
_MAX_SWEEPS = 64


def canonicalize(module: ir.Module, report: Report) -> None:
    """Inlines, and brings equal computations to one spelling and one value."""
    settle(module, patterns_in("canonical"), report)


def simplify(module: ir.Module, report: Report) -> None:
    settle(module, patterns_in("canonical", "simplify"), report)


def fast_math(module: ir.Module, report: Report) -> None:
    settle(module, patterns_in("canonical", "simplify", "fast_math"), report)


def settle(module: ir.Module, patterns: Sequence[Pattern], report: Report) -> None:
    """Inlines, then applies patterns and merges equal ops in turn, as each enables the other."""
    inline(module, report)
    # MLIR revisits a loop after each rewrite in its body, and the patterns of loops read it all.
    of_loops = [pattern for pattern in patterns if "stablehlo.while" in pattern.roots]
    others = [pattern for pattern in patterns if pattern not in of_loops]
    sweep = functools.partial(apply_patterns, module, report=report, top_down=True, sweeps=1)
    for _ in range(_MAX_SWEEPS):
        run_native(module, "cse")
        rewrote = sweep(others) | sweep(map(_once_per_loop, of_loops))
        if not rewrote and not cleanup(module, report):
            return


def _once_per_loop(pattern: Pattern) -> Pattern:
    seen: set[ir.Block] = set()

    def function(loop: ir.OpView) -> Replacement:
        if body(loop) in seen:
            return None
        seen.add(body(loop))
        return pattern.function(loop)

    return pattern._replace(function=function, narrow=None)
