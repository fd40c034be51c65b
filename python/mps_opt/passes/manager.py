"""Runs passes by name."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jaxlib.mlir import ir

from ..ir import dumps
from ..ir.context import run_native, working_on
from ..ir.symbolic import close_sized_ops, open_sized_ops
from ..registry import named_function
from ..rewrite.report import Report
from ..targets.legality import verify
from ._passes_gen import PASSES

NATIVE_PASSES = {
    "canonicalize": "Apply the folders and canonical forms that the dialects define",
    "cse": "Merge equal ops",
    "symbol-dce": "Erase unused private functions",
    "strip-debuginfo": "Forget all locations",
    "chlo-legalize-to-stablehlo": "Decompose CHLO ops",
    "stablehlo-complex-math-expander": "Write complex functions with real ones",
    "stablehlo-legalize-composite-to-call": "Replace each composite with a call",
    "stablehlo-legalize-deprecated-ops": "Replace deprecated ops",
    "stablehlo-refine-shapes": "Propagate static shapes",
}
_ON_FUNCTIONS = frozenset(
    {
        "chlo-legalize-to-stablehlo",
        "stablehlo-complex-math-expander",
        "stablehlo-legalize-composite-to-call",
        "stablehlo-legalize-deprecated-ops",
    }
)


def option_names(flag: str) -> set[str]:
    """The keywords that a pass takes."""
    declared = PASSES[flag].options if flag in PASSES else ()
    return {option.name.replace("-", "_") for option in declared}


def run_pass(
    flag: str, module: ir.Module, report: Report, *, verifies: bool = True, **options: Any
) -> bool:
    """Runs one pass in place. Says whether it may have changed anything, and verifies if so."""
    with _running(flag, module, report, options) as changed:
        dumps.dump_module(module, flag)
        if changed and verifies:
            verify(module, is_input=False)
    return changed


def run_step(flag: str, module: ir.Module, report: Report, **options: Any) -> None:
    """Runs one pass as a step of another, which is verified once, at its end."""
    with _running(flag, module, report, options) as changed:
        if changed:
            dumps.dump_module(module, flag)
    open_sized_ops(module)


@contextlib.contextmanager
def _running(
    flag: str, module: ir.Module, report: Report, options: dict[str, Any]
) -> Iterator[bool]:
    with contextlib.ExitStack() as stack:
        for observer in report.observers:
            stack.enter_context(observer(flag, module))
        stack.enter_context(working_on(module))
        changed = None
        if flag in NATIVE_PASSES:
            run_native(module, f"func.func({flag})" if flag in _ON_FUNCTIONS else flag)
        else:
            spec = PASSES[flag]
            defaults = {option.name.replace("-", "_"): option.default for option in spec.options}
            function = named_function(__package__, spec.implementation)
            open_sized_ops(module)
            changed = function(module, report, **(defaults | options))
            close_sized_ops(module)
        yield changed is not False
