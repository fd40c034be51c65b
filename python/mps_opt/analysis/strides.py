"""Gathers and scatters that only visit a strided slice, as JAX spells `x[..., ::2]`."""

import math
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..dialects.addressing import Dimensions, update_method
from ..ir.types import type_of
from .evaluate import evaluate

_MAX_INDICES = 1 << 16


class Strided(NamedTuple):
    """The op reads or sets `visited` along `axis` of its operand, and all of every other axis.

    `block_dims` gives, for each axis with several visited elements, its dimension in the result
    of the gather or in the update of the scatter.
    """

    axis: int
    visited: range
    block_dims: dict[int, int]


def strided(op: ir.OpView) -> Strided | None:
    if op.name == "stablehlo.scatter" and update_method(op) != "set":
        return None
    indices = evaluate(op.operands[1], _MAX_INDICES)
    if indices is None or not 0 < indices.size <= _MAX_INDICES:
        return None
    dimensions, shape = Dimensions.of(op), type_of(op.operands[0]).shape
    axes, windows, batch_axes, _ = dimensions.addressing
    if len(axes) != 1 or batch_axes or math.prod(dimensions.positions) != max(indices.shape or [1]):
        return None
    starts, axis = indices.ravel().tolist(), axes[0]
    if len(starts) == 1:
        visited = range(starts[0], starts[0] + windows[0])
    elif windows[0] == 1 and starts[1] > starts[0] and len(set(np.diff(starts))) == 1:
        visited = range(starts[0], starts[-1] + 1, starts[1] - starts[0])
    else:
        return None
    if len(visited) == 0 or visited[0] < 0 or visited[-1] >= shape[axis] or 0 in shape:
        return None
    sizes = dimensions.addressing.slice_sizes(shape)
    spanned = [axis] * (len(starts) > 1) + [own for own, size in enumerate(sizes) if size != 1]
    block = [dim for dim in dimensions.block_order if dimensions.block_shape[dim] != 1]
    return Strided(axis, visited, dict(zip(spanned, block, strict=True)))
