"""Rewrites a layer that a function repeats only once."""

from collections.abc import Callable

from jaxlib.mlir import ir

from .... import settings
from ....ir.context import run_native, working_on
from ....ir.ops import attributes, body, entry_function, functions, is_public
from ....rewrite.report import Report
from ..inline import inline
from ..specialize import takes_dynamic_shapes
from . import finding
from .folding import Condense, Folded
from .listing import Listing

# Each may find a stack: an encoder and a decoder, say, and the stages of an optimiser.
_ATTEMPTS = 5


def rewrite_folded(
    module: ir.Module,
    report: Report,
    rewrite: Callable[[], object],
    *,
    dialect: str = "",
    condense: Condense | None = None,
) -> bool:
    """Calls `rewrite` on the module with its stacks of layers folded, and unfolds them.

    A folded layer must come out with the ops that a real one has, or at least those of `dialect`.
    If not, something would have crossed its edges: the layers are put back as they were, and the
    answer is False. `condense` may replace a layer's ops before they are copied.
    """
    with working_on(module):
        folded = _fold(module, report) if _may_fold(module, report) else []
        original = module.operation.clone(ip=False) if folded else None
    rewrite()
    if original is None:
        return True
    with working_on(module):
        block = body(entry_function(module))
        is_unfolded = all(each.unfold(block, dialect, condense) for each in reversed(folded))
        if not is_unfolded:
            _restore(module, original)
            for each in reversed(folded):
                each.put_back(body(entry_function(module)))
        original.erase()
    return is_unfolded


def _may_fold(module: ir.Module, report: Report) -> bool:
    """Not for anyone who watches the rewrites, or the module between them."""
    if report.explain or report.observers or report.rewrite_limit is not None:
        return False
    public = [function for function in functions(module).values() if is_public(function)]
    if [len(function.regions[0].blocks) for function in public] != [1] or settings.dump_directory():
        return False
    # Layers know arguments by position, and the lowering takes tuples apart.
    has_tuples = "tuple<" in str(public[0].attributes["function_type"])
    return not has_tuples and not takes_dynamic_shapes(public[0])


def _fold(module: ir.Module, report: Report) -> list[Folded]:
    folded: list[Folded] = []
    # Tables and constants that each layer makes anew are half of a module's ops.
    run_native(module, "cse")
    block = body(entry_function(module))
    for attempt in range(_ATTEMPTS):
        if attempt == 1:
            # It is quicker once most layers are gone, and shows what calls have hidden.
            inline(module, report)
        # With a stack gone, only another of some size is worth the search.
        is_long = len(block.operations) > finding.FEWEST_SAVED_OPS + sum(f.size for f in folded)
        if is_long and (stack := finding.find_stack(listing := Listing(block))):
            folded.append(Folded(listing, stack, str(attempt)))
        elif attempt or len(functions(module)) == 1:
            break
    return folded


def _restore(module: ir.Module, original: ir.OpView) -> None:
    for op in list(module.body.operations):
        op.erase()
    for op in list(body(original).operations):
        module.body.append(op)
    for name in attributes(module.operation).keys() - attributes(original).keys():
        del module.operation.attributes[name]
