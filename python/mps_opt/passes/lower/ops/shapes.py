"""Lowerings of ops that create or move elements."""

import numpy as np
from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.constants import read_constant
from ....ir.ops import attr
from ....ir.sizes import proven
from ....ir.types import type_of
from .. import layout
from ..driver import lowers


@lowers("stablehlo.constant", "chlo.constant")
def constant(op: ir.OpView) -> Array:
    value = read_constant(op)
    is_splat = value.size > 0 and not any(value.strides)
    return mlx.constant(value.flat[0] if is_splat else value, value.dtype)


@lowers("mps.size")
def size(*, value: int, dtype: np.dtype) -> Array:
    return mlx.constant(value, dtype)


@lowers("stablehlo.iota")
def iota(op: ir.OpView) -> Array:
    """Counts in integers, because a 16-bit float `arange` stops growing."""
    shape, dtype = type_of(op.result)
    axis = attr(op, "iota_dimension")
    counted = mlx.arange(shape[axis], dtypes.I32).astype(dtype)
    return counted.reshape((shape[axis],) + (1,) * (len(shape) - axis - 1))


@lowers("stablehlo.broadcast_in_dim", broadcasts=True)
def broadcast_in_dim(op: ir.OpView, x: Array) -> Array:
    """Only lines the axes up, in order, for MLX's implicit broadcasting."""
    dims, rank = attr(op, "broadcast_dimensions"), len(type_of(op.result).shape)
    if rank == 0:
        return x
    sizes = dict(zip(dims[len(dims) - x.ndim :], x.shape, strict=True))
    ordered = x.transpose(sorted(range(x.ndim), key=list(sizes).__getitem__))
    return ordered.reshape([sizes.get(axis, 1) for axis in range(min(sizes, default=rank), rank)])


@lowers("stablehlo.broadcast", broadcasts=True)
def broadcast(op: ir.OpView, x: Array) -> Array:
    return x


@lowers("stablehlo.reshape")
def reshape(op: ir.OpView, x: Array) -> Array:
    return x.reshape(type_of(op.result).shape)


@lowers("stablehlo.transpose", broadcasts=True)
def transpose(op: ir.OpView, x: Array) -> Array:
    axes = attr(op, "permutation")
    return x.reshape(layout.full_rank(x, len(axes))).transpose(axes) if axes and x.ndim else x


@lowers("stablehlo.slice")
def static_slice(op: ir.OpView, x: Array) -> Array:
    bounds = (attr(op, name) for name in ("start_indices", "limit_indices", "strides"))
    return x[tuple(map(slice, *bounds))]


@lowers("stablehlo.concatenate")
def concatenate(op: ir.OpView, *arrays: Array) -> Array:
    axis = attr(op, "dimension")
    parts = [x for x in arrays if not proven(-x.shape[axis])] or [arrays[0]]
    return mlx.concatenate(parts, axis) if len(parts) > 1 else parts[0]


@lowers("stablehlo.reverse")
def reverse(op: ir.OpView, x: Array) -> Array:
    return layout.flip(x, attr(op, "dimensions"))


@lowers("stablehlo.pad")
def pad(op: ir.OpView, x: Array, fill: Array) -> Array:
    widths = ("edge_padding_low", "edge_padding_high", "interior_padding")
    return layout.pad(x, fill, *(attr(op, name) for name in widths))
