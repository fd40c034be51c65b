"""Scans, pools, argmax and argmin, which JAX spells as reductions with a body."""

import math

from jaxlib.mlir import ir

from ....dialects import hlo, mps
from ....dialects.access import attributes_of
from ....dialects.hlo import Tensor
from ....dialects.windows import windows_of
from ....ir import dtypes
from ....ir.ops import attr, producer, users
from ....ir.types import type_of
from ....rewrite.driver import require
from ..idioms.reducers import KINDS, extreme_sought, is_identity, reducer_kind
from ..idioms.windows import scan_of

_NAMES = {kind: name for name, kind in KINDS.items()}


def _window_kind(op: ir.OpView) -> str | None:
    """What an mps op would call the reduction in this reduce_window."""
    kind, dtype = reducer_kind(op), type_of(op.operands[0]).dtype
    if kind not in _NAMES or dtype not in dtypes.MLX_DTYPES or dtype != type_of(op.result).dtype:
        return None
    start = hlo.splat_value(op.operands[1])
    require(is_identity(kind, start), f"the {_NAMES[kind]} does not start from its identity")
    return _NAMES[kind]


def cumulative(op: ir.OpView) -> Tensor | None:
    x = Tensor(op.operands[0])
    if (scan := scan_of(windows_of(op), x.shape)) is None or (kind := _window_kind(op)) is None:
        return None
    return mps.cumulative(x, kind, *scan)


def pool(op: ir.OpView) -> Tensor | None:
    x, windows = Tensor(op.operands[0]), windows_of(op)
    if not windows or scan_of(windows, x.shape) is not None:
        return None
    if (kind := _window_kind(op)) not in ("max", "min", "sum"):
        return None
    sizes, strides, low, high, dilations, base_dilations = zip(*windows, strict=True)
    require(max(base_dilations) == 1, "the input is dilated")
    return mps.pool(
        x,
        kind,
        sizes,
        strides,
        low if any(low) else None,
        high if any(high) else None,
        dilations if max(dilations) > 1 else None,
    )


def mean_pool(op: ir.OpView) -> Tensor | None:
    total, scale = op.operands
    divides = op.name == "stablehlo.divide"
    if not divides and producer(total, "mps.pool") is None:
        total, scale = scale, total
    summed = producer(total, "mps.pool")
    if summed is None or attr(summed, "kind") != "sum" or not dtypes.is_float(type_of(total).dtype):
        return None
    if (factor := hlo.splat_value(scale)) is None or len(users(total)) > 1:
        return None
    count = math.prod(attr(summed, "window"))
    expected = factor.dtype.type(count if divides else 1 / count)
    require(factor == expected, f"the sum is not divided by the window's size, {count}")
    attributes = attributes_of(summed)
    attributes["kind"] = "mean"
    return mps.pool(Tensor(summed.operands[0]), **attributes)


def arg_extreme(op: ir.OpView) -> list[Tensor] | None:
    if (kind := extreme_sought(op)) is None:
        return None
    x, indices, *_ = Tensor.operands(op)
    find = mps.argmax if kind == "maximum" else mps.argmin
    return find(x, attr(op, "dimensions")[0], indices.dtype)
