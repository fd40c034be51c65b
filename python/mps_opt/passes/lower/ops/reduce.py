"""Lowerings of reductions, argmax and argmin among them."""

import contextlib

import numpy as np
from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.ops import attr, body, users
from ....ir.types import type_of
from ....rewrite.driver import Decline
from ...stablehlo.idioms.reducers import extreme_sought, is_identity, reducer_kind
from .. import reducers
from ..driver import current_target, lowers


@lowers("stablehlo.reduce")
def reduce(op: ir.OpView, *operands: Array) -> list[Array]:
    xs, inits = reducers.operands_and_inits(op, operands)
    axes = attr(op, "dimensions")
    if not axes:
        return xs  # StableHLO lets the initial value count any number of times; XLA takes none.
    with contextlib.suppress(Decline):
        if (kind := extreme_sought(op)) is not None:
            return _arg_extreme(kind, xs[0], axes[0], xs[1].dtype)
    kind, shape = reducer_kind(op), type_of(op.results[0]).shape
    if kind in reducers.NATIVE and xs[0].size and is_identity(kind, inits[0].known):
        # A broadcast that puts the axes back then undoes the reshape.
        keepdims = all(_restores_rank(user, xs[0].ndim) for user in users(op.result))
        return [reducers.native_reduce(kind, xs[0], axes, keepdims=keepdims).reshape(shape)]
    return reducers.reduce(kind, reducers.combine_with(body(op)), xs, inits, axes)


def _restores_rank(user: ir.OpView, rank: int) -> bool:
    reshapes = user.name in ("stablehlo.broadcast_in_dim", "stablehlo.reshape")
    return reshapes and len(type_of(user.result).shape) == rank


@lowers("mps.argmax")
def argmax(x: Array, *, axis: int, index_type: np.dtype) -> list[Array]:
    return _arg_extreme("maximum", x, axis, index_type)


@lowers("mps.argmin")
def argmin(x: Array, *, axis: int, index_type: np.dtype) -> list[Array]:
    return _arg_extreme("minimum", x, axis, index_type)


def _arg_extreme(kind: str, x: Array, axis: int, index_type: np.dtype) -> list[Array]:
    if 0 in x.shape:
        return [mlx.constant(0, x.dtype), mlx.constant(0, index_type)]
    value = reducers.native_reduce(kind, x, [axis], keepdims=True)
    if dtypes.is_float(x.dtype) and not current_target().argmax_finds_nan:
        # The GPU's argmax skips NaN, but its max does not.
        index = mlx.argmax(x.equals(value) | mlx.isnan(x), axis)
    else:
        index = (mlx.argmax if kind == "maximum" else mlx.argmin)(x, axis)
    return [value.reshape(index.shape), index.astype(index_type)]
