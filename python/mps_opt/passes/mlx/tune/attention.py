"""Spares the CPU the work that a GPU's attention kernels skip by themselves."""

import itertools
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import attributes_of, group_operands
from ....dialects.array import Array
from ....dialects.build import rebuild

_ATTENTION = "mlx.fast.scaled_dot_product_attention"
_FEWEST_QUERIES_OF_A_BLOCK, _MOST_BLOCKS = 32, 4


def attend_by_groups(ops: Sequence[ir.OpView]) -> bool:
    """One token's query heads that share a key head become the rows of one head.

    The CPU would otherwise read the keys and the values again for each of them.
    """
    changed = False
    for op in ops:
        if op.name != _ATTENTION:
            continue
        q, k, v, mask, sinks = group_operands(op, Array.operands(op))
        (batch, heads, length, size), groups, options = q.shape, k.shape[1], attributes_of(op)
        reads_positions = options["causal"] or options["window_size"] != -1
        if length != 1 or not 0 < groups < heads or sinks is not None or reads_positions:
            continue
        with ir.InsertionPoint(op), op.location:
            if mask is not None and mask.ndim > 2 and mask.shape[-3] != 1:
                mask = mask.reshape([*mask.shape[:-3], groups, heads // groups, mask.shape[-1]])
            rows = q.reshape([batch, groups, heads // groups, size])
            result = mlx.fast_scaled_dot_product_attention(rows, k, v, mask, scale=options["scale"])
            op.result.replace_all_uses_with(result.reshape(Array(op.result).shape).value)
        changed = True
    return changed


def attend_in_blocks(ops: Sequence[ir.OpView]) -> bool:
    """Causal attention for a few blocks of queries, each without the keys that come after it."""
    changed = False
    for op in ops:
        if op.name != _ATTENTION or not attributes_of(op)["causal"]:
            continue
        q, k, v, *sinks = Array.operands(op)
        length, earlier = q.shape[2], k.shape[2] - q.shape[2]
        count = min(length // _FEWEST_QUERIES_OF_A_BLOCK, _MOST_BLOCKS)
        if count < 2 or not 0 <= earlier <= length:
            continue
        blocks = []
        with ir.InsertionPoint(op), op.location:
            for start, stop in itertools.pairwise(length * n // count for n in range(count + 1)):
                # MLX aligns the last query with the last key.
                seen = [x.along(2, slice(earlier + stop)) for x in (k, v)]
                blocks += rebuild(op, Array, [q.along(2, slice(start, stop)), *seen, *sinks])
            op.result.replace_all_uses_with(mlx.concatenate(blocks, 2).value)
        changed = True
    return changed
