"""An export's calls that work in float32 piece by piece, so that whole arrays stay 16-bit."""

import numpy as np
from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import attributes_of
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....ir import dtypes
from ....ir.ops import producer, users
from ....ir.sizes import identical, is_symbolic

_VIEWS = ("mlx.getitem", "mlx.reshape")


def keep_rows_narrow(layer: ir.OpView) -> None:
    """Drops the casts around a layer that widens for itself."""
    wide, weight = Array.operands(layer)
    if (x := _narrow(wide)).dtype != wide.dtype and _is_only_rounded(layer.result, x.dtype):
        named = attributes_of(layer)
        named["dtype"] = x.dtype
        with ir.InsertionPoint(layer), layer.location:
            narrow = mlx.layer(x, weight, None, **named)
        _replace_roundings(layer.result, narrow)


def attend_in_blocks(op: ir.OpView) -> None:
    """Where the length is a number, tuning has made the blocks already."""
    (q, k, v, *others), named = Array.operands(op), attributes_of(op)
    is_plain = named["causal"] and named["window_size"] == -1 and not named["for_gradient"]
    is_any_length = is_symbolic(q.shape[2:3]) and identical(q.shape[2], k.shape[2])
    if others or not (is_plain and is_any_length) or q.dtype != dtypes.F32:
        return
    is_narrow = _narrow(q).dtype != q.dtype and _is_only_rounded(op.result, _narrow(q).dtype)
    with ir.InsertionPoint(op), op.location:
        y = mlx.attend_in_blocks(
            _narrow(q) if is_narrow else q, _narrow(k), _narrow(v), named["scale"]
        )
    if is_narrow:
        _replace_roundings(op.result, y)
    else:
        op.result.replace_all_uses_with(y.value)


def _narrow(x: Array) -> Array:
    """The 16-bit floats that `x` widens to float32, or else `x`."""
    cast = producer(x.value, "mlx.astype") if x.dtype == dtypes.F32 else None
    source = x if cast is None else Array(cast.operands[0])
    return source if source.dtype in (dtypes.BF16, dtypes.F16) else x


def _is_only_rounded(value: ir.Value, dtype: np.dtype) -> bool:
    return all(
        _is_only_rounded(op.result, dtype)
        if op.name in _VIEWS
        else op.name == "mlx.astype" and Array(op.result).dtype == dtype
        for op in users(value)
    )


def _replace_roundings(wide: ir.Value, narrow: Array) -> None:
    for op in users(wide):
        if op.name in _VIEWS:
            with ir.InsertionPoint(op), op.location:
                _replace_roundings(op.result, *rebuild(op, Array, [narrow]))
        else:
            op.result.replace_all_uses_with(narrow.value)
