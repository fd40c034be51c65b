"""--mps-simplify: rewrites that keep every value. --mps-fast-math adds those that do not."""

import functools
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....ir.context import run_native
from ....ir.ops import body, has_op
from ....ir.types import pass_cache
from ....rewrite.driver import Pattern, Replacement, apply_patterns
from ....rewrite.report import Report
from ...cleanup import cleanup
from ...patterns import patterns_in
from ..inline import inline

# Programs settle in a handful. Stopping early leaves a correct module.
_MAX_SWEEPS = 64
_LOOP = "stablehlo.while"
_tried: dict[tuple[str, ir.Block], None] = pass_cache()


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
    of_loops = [pattern for pattern in patterns if _LOOP in pattern.roots]
    others = [pattern for pattern in patterns if _LOOP not in pattern.roots]
    sweep = functools.partial(apply_patterns, module, report=report, top_down=True, sweeps=1)
    for _ in range(_MAX_SWEEPS):
        run_native(module, "cse")
        rewrote = sweep(others)
        if of_loops and has_op(module.operation, _LOOP):
            _tried.clear()
            rewrote |= sweep(map(_once_per_loop, of_loops))
        if not rewrote and not cleanup(module, report):
            return


@functools.cache
def _once_per_loop(pattern: Pattern) -> Pattern:
    def function(loop: ir.OpView) -> Replacement:
        if (key := (pattern.name, body(loop))) in _tried:
            return None
        _tried[key] = None
        return pattern.function(loop)

    return pattern._replace(function=function, narrow=None)
