"""Lowerings of products in which each row has its own matrix."""

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ..driver import current_op, current_target, lowers, range_of
from ..precision import widened_on_cpu

_MOST_ROWS_OF_A_TILE = 128


@lowers("mps.gather_matmul")
def gather_matmul(a: Array, b: Array, indices: Array) -> Array:
    if not range_of(current_op().operands[2]).within(0, b.shape[0] - 1):
        indices = _clipped(indices, b.shape[0])
    if current_target().name == "cpu" and a.dtype != dtypes.F32 and indices.size < 2 * b.shape[0]:
        return a @ mlx.take(b, indices, 0)  # Less to move than all the matrices in float32.
    return _gather_mm(a, b, indices, is_sorted=False)


@lowers("mps.ragged_matmul")
def ragged_matmul(a: Array, b: Array, sizes: Array) -> Array:
    (count, depth), (groups, _, columns) = a.shape, b.shape
    ends = mlx.cumsum(sizes, 0)
    group = _group_of_each(count, ends)
    chosen = mlx.minimum(group, group.like(groups - 1))
    tile = min(count // (2 * groups), _MOST_ROWS_OF_A_TILE)
    if current_target().name == "cpu" and tile > 1:
        result = _by_tiles(a, b, sizes, ends, chosen, tile)
    else:
        result = _gather_mm(a.reshape((count, 1, depth)), b, chosen, is_sorted=True)
    return mlx.select((group < groups).reshape((count, 1)), result.reshape((count, columns)), 0)


def _by_tiles(a: Array, b: Array, sizes: Array, ends: Array, group: Array, tile: int) -> Array:
    """Pads each group to whole tiles of rows. The CPU build would multiply one row at a time."""
    count, groups = a.shape[0], b.shape[0]
    starts, tiles = _clipped(ends - sizes, count + 1), count // tile + groups
    tiles_of_group = (_clipped(ends, count + 1) - starts + (tile - 1)) // tile
    tile_ends = mlx.cumsum(tiles_of_group, 0)
    # How far the padding moves the rows of each group.
    shifts = (tile_ends - tiles_of_group) * tile - starts
    owner = _clipped(_group_of_each(tiles, tile_ends), groups)
    slots = mlx.arange(tiles * tile, dtypes.I32).reshape((tiles, tile))
    rows = _clipped(slots - mlx.take(shifts, owner, 0).reshape((tiles, 1)), count)
    padded = _gather_mm(mlx.take(a, rows, 0), b, owner, is_sorted=True)
    places = mlx.arange(count, dtypes.I32) + mlx.take(shifts, group, 0)
    return mlx.take(padded.reshape((slots.size, b.shape[2])), _clipped(places, slots.size), 0)


def _gather_mm(a: Array, b: Array, indices: Array, *, is_sorted: bool) -> Array:
    product = mlx.gather_mm(widened_on_cpu(a), widened_on_cpu(b), indices, sorted_indices=is_sorted)
    return product.astype(a.dtype)


def _group_of_each(count: int, ends: Array) -> Array:
    """For each of `count` places, how many groups end before it."""
    return mlx.sum(mlx.arange(count, dtypes.I32).reshape((count, 1)) >= ends, [1])


def _clipped(indices: Array, size: int) -> Array:
    return mlx.clip(indices, indices.like(0), indices.like(size - 1))
