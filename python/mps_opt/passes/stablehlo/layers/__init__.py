"""Rewrites a layer that a function repeats only once."""

from collections.abc import Callable

from jaxlib.mlir import ir

from ....ir.ops import body, entry_function, functions, is_public
from ....ir.symbolic import has_symbols
from ....rewrite.report import Report
from ..inline import inline
from . import finding
from .folding import Folded
from .listing import Listing

# An encoder and a decoder, say, and the stages of an optimiser.
_ATTEMPTS = 5


def once_for_each_stack(module: ir.Module, report: Report, rewrite: Callable[[], object]) -> None:
    """Calls `rewrite` on the module with its stacks of layers folded, and unfolds them.

    If a fusion would have crossed the edge of a layer, it starts again on the module as it was.
    """
    public = [function for function in functions(module).values() if is_public(function)]
    if has_symbols(module) or [len(function.regions[0].blocks) for function in public] != [1]:
        rewrite()
        return
    original, folded = None, list[Folded]()
    block = body(public[0])
    for attempt in range(_ATTEMPTS):
        if attempt == 1:
            # It is quicker once most layers are gone, and shows what calls have hidden.
            inline(module, report)
        is_long = len(block.operations) > finding.FEWEST_SAVED_OPS
        if is_long and (stack := finding.find_stack(listing := Listing(block))):
            original = original or module.operation.clone(ip=False)
            folded.append(Folded(listing, stack, str(attempt)))
        elif attempt or len(functions(module)) == 1:
            break
    rewrite()
    if original is None:
        return
    block = body(entry_function(module))
    is_unfolded = all(each.unfold(block) for each in reversed(folded))
    if not is_unfolded:
        for op in list(module.body.operations):
            op.erase()
        for op in list(body(original).operations):
            module.body.append(op)
    original.erase()
    if not is_unfolded:
        rewrite()
