"""Definitions of the fused matrix products."""

from ....dialects import hlo
from ....dialects.addressing import Addressing
from ....dialects.hlo import DotDimensions, Tensor
from ....dialects.rules.common import broadcast_shapes
from ....ir import dtypes
from . import expands
from .indexing import gather
from .reductions import cumulative


@expands("mps.addmm")
def addmm(c: Tensor, a: Tensor, b: Tensor, *, alpha: float, beta: float) -> Tensor:
    batch, wide = range(b.ndim - 2), dtypes.accumulator(a.dtype)
    product = hlo.dot_general(a, b, DotDimensions(batch, batch, [a.ndim - 1], [b.ndim - 2]), wide)
    return (product * alpha + c.astype(wide) * beta).astype(a.dtype)


@expands("mps.quantized_matmul")
def quantized_matmul(
    x: Tensor, codes: Tensor, scales: Tensor, biases: Tensor | None, *, bits: int
) -> Tensor:
    wide, per_group = dtypes.accumulator(x.dtype), [*scales.shape, 1]
    grouped = codes.astype(wide).reshape([*scales.shape, codes.size // scales.size])
    weights = grouped * scales.astype(wide).reshape(per_group)
    if biases is not None:
        weights += biases.astype(wide).reshape(per_group)
    dims = DotDimensions([], [], [x.ndim - 1], [1])
    return hlo.dot_general(x.astype(wide), weights.reshape(codes.shape), dims).astype(x.dtype)


@expands("mps.gather_matmul")
def gather_matmul(a: Tensor, b: Tensor, indices: Tensor) -> Tensor:
    grid = broadcast_shapes(a.shape[:-2], indices.shape)
    addressing = Addressing(axes=(0,), windows=(1,))._asdict()
    matrices = gather(b, [indices.broadcast_to(grid)], None, wrapped_axes=None, **addressing)
    batch = range(len(grid))
    dims = DotDimensions(batch, batch, [len(grid) + 1], [len(grid)])
    return hlo.dot_general(a.broadcast_to((*grid, *a.shape[-2:])), matrices, dims)


@expands("mps.ragged_matmul")
def ragged_matmul(a: Tensor, b: Tensor, sizes: Tensor) -> Tensor:
    ends = cumulative(sizes, kind="sum", axis=0, reverse=False).reshape((b.shape[0], 1, 1))
    row = hlo.iota((1, a.shape[0], 1), 1)
    inside = hlo.compare(ends - sizes.reshape(ends.shape), "LE", row) & hlo.compare(row, "LT", ends)
    return hlo.dot_general(hlo.select(inside, a, 0), b, DotDimensions([], [], [0, 2], [0, 1]))
