"""--mps-update-in-place: a donated cache of many layers is written where it lies.

However the program holds it, the cache first becomes one chain of updates, from which each layer
reads its slice. MLX copies an array that a queued op reads, so --mlx-wait-for-readers then has the
host wait before an update. To wait less often, the updates are made a few layers at a time.
"""

import functools

from jaxlib.mlir import ir

from ....analysis.donation import donated_of
from ....analysis.loops import may_have_effects
from ....ir.ops import entry_function, is_unused
from ....rewrite.report import Report
from ....targets.selection import resolve_target
from ...cleanup import cleanup
from ..simplify import simplify
from .batching import write_in_batches
from .stacking import chain_restacked, unroll_loops_over


def update_in_place(module: ir.Module, report: Report, *, target: str) -> bool:
    rates = resolve_target(target).rates
    if not (
        caches := donated_of(entry_function(module), fewest_bytes=rates.bytes_copied_in_a_wait)
    ):
        return False
    if changed := unroll_loops_over(caches):
        simplify(module, report)
    for rewrite in (chain_restacked, functools.partial(write_in_batches, rates=rates)):
        for cache in caches:
            if rewrite(cache):
                _erase_unused(cache.owner)
                changed = True
    if changed:
        cleanup(module, report)
    return changed


def _erase_unused(block: ir.Block) -> None:
    for op in list(block.operations)[-2::-1]:
        if is_unused(op) and not may_have_effects(op):
            op.erase()
