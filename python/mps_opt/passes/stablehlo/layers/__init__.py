"""Rewrites a layer that a function repeats only once."""

import enum
from collections.abc import Callable

from jaxlib.mlir import ir

from .... import settings
from ....ir.context import run_native, working_on
from ....ir.ops import attributes, body, entry_function, functions, is_public
from ....rewrite.report import Report
from ..inline import inline
from ..specialize import has_dynamic_shapes
from . import finding
from .folding import Condense, Folded
from .listing import Listing

# Each may find a stack: an encoder and a decoder, say, and the stages of an optimiser.
_ATTEMPTS = 5


class Outcome(enum.Enum):
    WHOLE = "nothing was folded"
    UNFOLDED = "layers were rewritten once, and copied"
    PUT_BACK = "the module is still to be rewritten"


def rewrite_folded(
    module: ir.Module,
    report: Report,
    rewrite: Callable[[], object],
    *,
    dialect: str = "",
    condense: Condense | None = None,
) -> Outcome:
    """Calls `rewrite` on the module with its stacks of layers folded, and unfolds them.

    A folded layer must come out with the ops that a real one has, or at least those of `dialect`.
    If not, something would have crossed its edges: the module is put back as it was.
    `condense` may replace a layer's ops before they are copied.
    """
    with working_on(module):
        original, folded = _fold(module, report) if _may_fold(module, report) else (None, [])
    rewrite()
    if original is None:
        return Outcome.WHOLE
    with working_on(module):
        block = body(entry_function(module))
        is_unfolded = all(each.unfold(block, dialect, condense) for each in reversed(folded))
        if not is_unfolded:
            _restore(module, original)
        original.erase()
    return Outcome.UNFOLDED if is_unfolded else Outcome.PUT_BACK


def _may_fold(module: ir.Module, report: Report) -> bool:
    """Not for anyone who watches the rewrites, or the module between them."""
    if report.explain or report.observers or report.rewrite_limit is not None:
        return False
    public = [function for function in functions(module).values() if is_public(function)]
    is_one_block = [len(function.regions[0].blocks) for function in public] == [1]
    return is_one_block and not settings.dump_directory() and not has_dynamic_shapes(module)


def _fold(module: ir.Module, report: Report) -> tuple[ir.OpView | None, list[Folded]]:
    """Also gives a copy of the module from before its first stack was folded."""
    folded: list[Folded] = []
    # Tables and constants that each layer makes anew are half of a module's ops.
    run_native(module, "cse")
    original, block = None, body(entry_function(module))
    for attempt in range(_ATTEMPTS):
        if attempt == 1:
            # It is quicker once most layers are gone, and shows what calls have hidden.
            inline(module, report)
        # With a stack gone, only another of some size is worth the search.
        is_long = len(block.operations) > finding.FEWEST_SAVED_OPS + sum(f.size for f in folded)
        if is_long and (stack := finding.find_stack(listing := Listing(block))):
            original = original or module.operation.clone(ip=False)
            folded.append(Folded(listing, stack, str(attempt)))
        elif attempt or len(functions(module)) == 1:
            break
    return original, folded


def _restore(module: ir.Module, original: ir.OpView) -> None:
    for op in list(module.body.operations):
        op.erase()
    for op in list(body(original).operations):
        module.body.append(op)
    for name in attributes(module.operation).keys() - attributes(original).keys():
        del module.operation.attributes[name]
