"""Shapes the products of single vectors, which are most of a decode step, for the CPU's BLAS.

MLX calls its matrix-matrix routine for them, whose time goes into copying the matrix to blocks.
"""

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.ops import producer

# A tile fits the last cache, and is large enough for OpenBLAS to share it among its threads.
_TILE_ELEMENTS = 1 << 19
_FEWEST_TILES = 8
_ROW_MULTIPLE = 64


def multiply_by_tiles(op: ir.OpView) -> Array | None:
    """x @ w.T for a large w, such as an output layer, as a batch of products with its rows.

    BLAS goes over all of w once for each block of columns. A tile stays in the cache meanwhile.
    """
    if not (flip := producer(op.operands[1], "mlx.transpose")):
        return None
    x, w = Array(op.operands[0]), Array(flip.operands[0])
    # A computed matrix may lie column by column, and then each tile would be copied.
    is_weight = w.ndim == 2 and w.dtype == dtypes.F32 and producer(w.value) is None
    if is_weight and x.size == w.shape[1] > 0 and w.shape[0] >= _FEWEST_TILES * _tile_rows(w):
        return _in_tiles(x.reshape([1, x.size]), w).reshape(Array(op.result).shape)
    return None


def _tile_rows(w: Array) -> int:
    return -(-_TILE_ELEMENTS // (w.shape[1] * _ROW_MULTIPLE)) * _ROW_MULTIPLE


def _in_tiles(x: Array, w: Array) -> Array:
    (count, width), rows = w.shape, _tile_rows(w)
    covered = count - count % rows
    tiles = w[:covered].reshape([covered // rows, rows, width])
    result = (x @ tiles.transpose([0, 2, 1])).reshape([1, covered])
    if covered == count:
        return result
    return mlx.concatenate([result, x @ w[covered:].transpose([1, 0])], 1)
