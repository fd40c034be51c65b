"""Spares the CPU the work that a GPU's attention kernels skip by themselves."""

import itertools

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import attributes_of, group_operands
from ....dialects.array import Array
from ....dialects.build import rebuild

_FEWEST_QUERIES_OF_A_BLOCK, _MOST_BLOCKS = 32, 4


def attend_by_groups(op: ir.OpView) -> Array | None:
    """The CPU would otherwise read the keys and the values again for each head of a group."""
    q, k, v, mask, sinks = group_operands(op, Array.operands(op))
    (batch, heads, length, size), groups, options = q.shape, k.shape[1], attributes_of(op)
    reads_positions = options["causal"] or options["window_size"] != -1
    if length != 1 or not 0 < groups < heads or sinks is not None or reads_positions:
        return None
    if mask is not None and mask.ndim > 2 and mask.shape[-3] != 1:
        mask = mask.reshape([*mask.shape[:-3], groups, heads // groups, mask.shape[-1]])
    rows = q.reshape([batch, groups, heads // groups, size])
    result = mlx.fast_scaled_dot_product_attention(rows, k, v, mask, scale=options["scale"])
    return result.reshape(Array(op.result).shape)


def attend_in_blocks(op: ir.OpView) -> Array | None:
    if not attributes_of(op)["causal"]:
        return None
    q, k, v, *sinks = Array.operands(op)
    length, earlier = q.shape[2], k.shape[2] - q.shape[2]
    count = min(length // _FEWEST_QUERIES_OF_A_BLOCK, _MOST_BLOCKS)
    if count < 2 or not 0 <= earlier <= length:
        return None
    blocks = []
    for start, stop in itertools.pairwise(length * n // count for n in range(count + 1)):
        # MLX aligns the last query with the last key.
        seen = [x.along(2, slice(earlier + stop)) for x in (k, v)]
        blocks += rebuild(op, Array, [q.along(2, slice(start, stop)), *seen, *sinks])
    return mlx.concatenate(blocks, 2)
