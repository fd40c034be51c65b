"""--mlx-tune: rearranges MLX calls so that they do less work. Only rounding may change."""

from jaxlib.mlir import ir

from ....ir.ops import walk
from ....rewrite.report import Report
from ....targets.selection import lowered_target
from ...cleanup import cleanup
from ..gpu import legalize
from .attention import attend_by_groups, attend_in_blocks
from .barriers import keep_small_results_small
from .scans import batch_row_products, group_light_steps
from .slices import compute_only_what_is_sliced
from .vectors import multiply_by_tiles
from .views import transpose_with_unit_axes


def tune(module: ir.Module, report: Report) -> bool:
    rewrites = [
        compute_only_what_is_sliced,
        group_light_steps,
        batch_row_products,
        transpose_with_unit_axes,
    ]
    if (target := lowered_target(module)) and not target.has_gpu:
        rewrites += [
            attend_by_groups,
            attend_in_blocks,
            keep_small_results_small,
            multiply_by_tiles,
        ]
    ops, changed = walk(module.operation), False
    for rewrite in rewrites:
        if rewrite(ops):
            ops, changed = walk(module.operation), True
    if changed:
        cleanup(module, report)
        if target and target.has_gpu:
            legalize(module, target)
    return changed
