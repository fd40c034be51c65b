"""Cuts attention into blocks of queries, so that its scores take memory linear in the length."""

import itertools
from typing import NamedTuple

from ...dialects import mlx
from ...dialects.array import Array
from ...ir import dtypes
from ...ir.sizes import is_symbolic
from .layout import full_rank

_FEWEST_ROWS, _USUAL_ROWS, _MOST_ROWS, _USUAL_MOST_BLOCKS = 64, 256, 512, 16
# Each block is written out, so beyond 131,072 queries the blocks grow instead.
_MOST_BLOCKS = 256


class Block(NamedTuple):
    """Some queries, and the keys that any of them can see."""

    queries: slice
    keys: slice

    def of(self, mask: Array) -> Array:
        """Its part of an array that broadcasts to the scores."""
        mask = mask.reshape(full_rank(mask, max(mask.ndim, 2)))
        for axis, part in enumerate(self, mask.ndim - 2):
            mask = mask if mask.shape[axis] == 1 else mask.along(axis, part)
        return mask

    def band(self, queries: int, keys: int, causal: bool, window: int) -> Array:
        """The mask that `causal` and `window` stand for."""
        positions = mlx.arange(keys, dtypes.I32)
        own = positions[keys - queries :][self.queries]
        behind = own.reshape([own.size, 1]) - positions[self.keys]
        if not window:
            return behind >= 0
        return (behind < window) & (behind >= (0 if causal else 1 - window))


def query_blocks(queries: int, keys: int, causal: bool, window: int) -> list[Block]:
    """In order. The last query is level with the last key."""
    if is_symbolic((queries, keys)):  # The number of blocks would differ from size to size.
        return [Block(slice(0, queries), slice(0, keys))]
    rows = _USUAL_ROWS if queries <= _USUAL_ROWS * _USUAL_MOST_BLOCKS else _MOST_ROWS
    count = min(max(-(-queries // rows), 1 + (queries > _FEWEST_ROWS)), _MOST_BLOCKS)
    blocks, earlier = [], keys - queries
    for start, stop in itertools.pairwise(queries * n // count for n in range(count + 1)):
        first = max(earlier + start - window + 1, 0) if window else 0
        last = (
            earlier + stop if causal else min(earlier + stop + window - 1, keys) if window else keys
        )
        blocks.append(Block(slice(start, stop), slice(first, last)))
    return blocks
