"""The lowering of chlo.ragged_dot, in which runs along one axis of the lhs form groups."""

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import chlo

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.hlo import DotDimensions
from ....ir import dtypes
from ....ir.types import type_of
from ....matching.view import FUSED_DTYPES
from .. import layout, products
from ..driver import lowers
from .experts import ragged_matmul


@lowers("chlo.ragged_dot")
def ragged_dot(op: ir.OpView, x: Array, y: Array, sizes: Array) -> Array:
    """Elements past the last group count as zeros."""
    numbers = chlo.RaggedDotDimensionNumbers(op.attributes["ragged_dot_dimension_numbers"])
    dims = DotDimensions(
        numbers.lhs_batching_dimensions,
        numbers.rhs_batching_dimensions,
        numbers.lhs_contracting_dimensions,
        numbers.rhs_contracting_dimensions,
    )
    [ragged], (shape, dtype) = numbers.lhs_ragged_dimensions, type_of(op.result)
    if ragged in dims.lhs_batch:
        return products.dot(x, y, [x.shape, y.shape], dims, dtype)
    if 0 in (x.size, y.size, sizes.size):
        return mlx.constant(0, dtype)
    sizes = sizes.astype(dtypes.I32)
    working = products.working_type(x.dtype, y.dtype, dtype)
    is_plain = (x.ndim, y.ndim, len(dims.lhs_contracting), len(dims.lhs_batch)) == (2, 3, 1, 0)
    if is_plain and ragged not in dims.lhs_contracting and working in FUSED_DTYPES:
        [group], [inner] = numbers.rhs_group_dimensions, dims.rhs_contracting
        matrices = y.astype(working).transpose([group, inner, 3 - group - inner])
        rows = x.astype(working).transpose([ragged, 1 - ragged])
        return ragged_matmul(rows, matrices, sizes).astype(dtype)

    # Otherwise the lhs gets a last axis of groups, and is zero outside each of them.
    ends = mlx.cumsum(sizes, sizes.ndim - 1)
    peers = dims.lhs_contracting if ragged in dims.lhs_contracting else dims.lhs_free(x.ndim)
    outer = [*dims.lhs_batch, *peers[: list(peers).index(ragged)]] if sizes.ndim > 1 else []
    groups = [[outer.index(axis)] if axis in outer else [] for axis in range(x.ndim)]
    first, last = (layout.merge_axes(z, [*groups, [len(outer)]]) for z in (ends - sizes, ends))
    copies = x.reshape((*x.shape, 1))
    places = layout.positions(copies, ragged, dtypes.I32)
    masked = mlx.select((first <= places) & (places < last), copies, 0)
    if ragged not in dims.lhs_contracting:
        dims = dims._replace(
            lhs_contracting=[*dims.lhs_contracting, x.ndim],
            rhs_contracting=[*dims.rhs_contracting, *numbers.rhs_group_dimensions],
        )
        return products.dot(masked, y, [masked.shape, y.shape], dims, dtype)
    result = products.dot(masked, y, [masked.shape, y.shape], dims, dtype)
    group = x.ndim - len(dims.lhs_contracting)
    return result.transpose([group, *(axis for axis in range(len(shape)) if axis != group)])
