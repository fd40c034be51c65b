"""Other spellings of the products that MLX's CPU build is slow at."""

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.ops import attr, producer, users
from ...lower.ops.experts import clipped, group_of_each

_MOST_ROWS_OF_A_TILE = 128


def take_few_experts(op: ir.OpView) -> Array | None:
    """A few 16-bit matrices are less to move than all of them in float32."""
    product = producer(op.operands[0], "mlx.gather_mm")
    if product is None or len(users(product.result)) > 1:
        return None
    *wide, indices = Array.operands(product)
    casts = [cast for x in wide if (cast := producer(x.value, "mlx.astype")) is not None]
    if len(casts) < len(wide):
        return None
    a, b = (Array(cast.operands[0]) for cast in casts)
    is_narrow = a.dtype == b.dtype == Array(op.result).dtype in (dtypes.F16, dtypes.BF16)
    if is_narrow and b.ndim == 3 and indices.size < 2 * b.shape[0]:
        return a @ mlx.take(b, indices, 0)
    return None


def multiply_groups_by_tiles(op: ir.OpView) -> Array | None:
    """Pads each run of one index to whole tiles of rows, which are not multiplied one by one."""
    a, b, group = Array.operands(op)
    is_by_rows = a.ndim == b.ndim == 3 and a.shape[1] == 1 and group.shape == a.shape[:1]
    if not (is_by_rows and attr(op, "sorted_indices", False) and b.size):
        return None
    (count, _, depth), (groups, _, columns) = a.shape, b.shape
    if (tile := min(count // (2 * groups), _MOST_ROWS_OF_A_TILE)) < 2:
        return None
    group, tiles = group.astype(dtypes.I32), count // tile + groups
    sizes = mlx.sum(mlx.arange(groups, dtypes.I32).reshape((groups, 1)).equals(group), [1])
    tiles_of_group = (sizes + (tile - 1)) // tile
    tile_ends = mlx.cumsum(tiles_of_group, 0)
    # How far the padding moves the rows of each group.
    shifts = (tile_ends - tiles_of_group) * tile - (mlx.cumsum(sizes, 0) - sizes)
    owner = clipped(group_of_each(tiles, tile_ends), groups)
    slots = mlx.arange(tiles * tile, dtypes.I32).reshape((tiles, tile))
    rows = clipped(slots - mlx.take(shifts, owner, 0).reshape((tiles, 1)), count)
    tiled = mlx.take(a.reshape((count, depth)), rows, 0)
    padded = mlx.gather_mm(tiled, b, owner, sorted_indices=True).reshape((slots.size, columns))
    places = mlx.arange(count, dtypes.I32) + mlx.take(shifts, group, 0)
    return mlx.take(padded, clipped(places, slots.size), 0).reshape((count, 1, columns))
