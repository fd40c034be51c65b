"""Reading the small scalar programs in the regions of reductions and sorts."""

import math
from collections.abc import Mapping

import numpy as np
from jaxlib.mlir import ir

from ....analysis.evaluate import compact, evaluate
from ....dialects import hlo
from ....ir import dtypes
from ....ir.ops import attr, enum_attr, producer
from ....ir.sizes import is_symbolic
from ....ir.types import type_of

_COMMUTATIVE = frozenset({"add", "maximum", "EQ", "NE", "mps.logaddexp"})


def short_name(op: ir.OpView) -> str:
    """`add` for stablehlo.add, and the direction, such as `LT`, for a comparison."""
    name = op.operation.name.removeprefix("stablehlo.")
    return enum_attr(op, "comparison_direction") if name == "compare" else name


def is_total_order(compare: ir.OpView) -> bool:
    return enum_attr(compare, "compare_type") == "TOTALORDER"


def formula(value: ir.Value, names: Mapping[ir.Value, str], depth: int = 8) -> str:
    """How `value` is computed from the named values, with commutative operands sorted."""
    if value in names:
        return names[value]
    op = producer(value)
    if op is None or depth == 0 or is_total_order(op):
        return "?"
    if (number := hlo.splat_value(value)) is not None and dtypes.is_float(number.dtype):
        return f"{'-' if math.copysign(1, number) < 0 else ''}{abs(float(number)):g}"
    name, operands = short_name(op), [formula(x, names, depth - 1) for x in op.operands]
    return f"{name}({', '.join(sorted(operands) if name in _COMMUTATIVE else operands)})"


def counts_along(value: ir.Value, axis: int, *, backwards: bool = False) -> bool:
    """Whether each element is its own index along `axis`, however that is spelled."""
    shape, dtype = type_of(value)
    if is_symbolic(shape):
        return not backwards and _is_iota(value, axis)
    known = evaluate(value, math.prod(shape)) if dtypes.is_integer(dtype) else None
    if known is None:
        return False
    indices = np.arange(shape[axis])[:: -1 if backwards else 1]
    return bool((np.moveaxis(compact(known), axis, -1) == indices).all())


def _is_iota(value: ir.Value, axis: int) -> bool:
    """Whether the value is an iota along this axis, or a broadcast of one, and cannot wrap."""
    shape, dtype = type_of(value)
    if (op := producer(value, "stablehlo.broadcast_in_dim")) is not None:
        placed, source = list(attr(op, "broadcast_dimensions")), op.operands[0]
        is_whole = axis in placed and type_of(source).shape[placed.index(axis)] == shape[axis]
        return is_whole and _is_iota(source, placed.index(axis))
    op = producer(value, "stablehlo.iota")
    is_wide = dtypes.is_integer(dtype) and dtype.itemsize >= 4
    return op is not None and is_wide and attr(op, "iota_dimension") == axis
