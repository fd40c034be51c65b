"""Constant folding."""

import math

import numpy as np
from jaxlib.mlir import ir

from ....analysis.arithmetic import ELEMENTWISE
from ....analysis.evaluate import compact, evaluate, evaluate_op
from ....analysis.ranges import value_range
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attributes, operands, producer
from ....ir.sizes import is_symbolic
from ....ir.types import Shape, type_of
from .natives import is_splat

# The smallest group of weights that MLX quantises.
_SMALLEST_QUANTISED = 32


def fold_splats(op: ir.OpView) -> Tensor | None:
    if op.name == "stablehlo.broadcast_in_dim":  # Nearly every fold, and it needs no NumPy.
        x, shape = Tensor(op.operands[0]), type_of(op.result).shape
        if is_splat(x.value) and not is_symbolic(shape) and 0 not in shape:
            number = x.value.owner.attributes["value"].get_splat_value()
            splat = ir.DenseElementsAttr.get_splat(op.result.type, number)
            return hlo.create("constant", (shape, x.dtype), [], value=splat)
    return _folded(op, 1)


def fold_integers(op: ir.OpView, *, elements: int) -> Tensor | None:
    return None if _gives_floats(op) else _folded(op, elements)


def fold_floats(op: ir.OpView, *, elements: int) -> Tensor | None:
    return _folded(op, elements) if _gives_floats(op) else None


def compare_ranges(op: ir.OpView) -> Tensor | None:
    if not dtypes.is_integer(type_of(op.operands[0]).dtype):
        return None
    shape, outcome = type_of(op.result).shape, value_range(op.result).only
    return None if outcome is None else hlo.full(shape, outcome, dtypes.BOOL)


def _gives_floats(op: ir.OpView) -> bool:
    return dtypes.is_float(type_of(op.results[0]).dtype)


def _unbroadcast(value: ir.Value) -> ir.Value:
    while (op := producer(value, "stablehlo.broadcast_in_dim")) is not None:
        value = op.operands[0]
    return value


def _folded(op: ir.OpView, limit: int) -> Tensor | None:
    values = operands(op)
    if not all(producer(_unbroadcast(x), "stablehlo.constant", "stablehlo.iota") for x in values):
        return None
    shape, dtype = type_of(op.results[0])
    if is_symbolic(shape):
        return _folded_at_any_size(op, shape, dtype)
    known = []
    for value in values:
        if (array := evaluate(value, limit)) is None:
            return None
        known.append(array)
    result = evaluate_op(op, known, limit)
    if result is None or (op.name == "stablehlo.convert" and _widens_weights(known[0], result)):
        return None
    return _materialize(result)


def _folded_at_any_size(op: ir.OpView, shape: Shape, dtype: np.dtype) -> Tensor | None:
    """A splat of a symbolic shape is a scalar that is broadcast."""
    name = op.name.removeprefix("stablehlo.")
    numbers = [number for number in map(hlo.splat_value, op.operands) if number is not None]
    if len(numbers) < len(op.operands) or name == "broadcast_in_dim":
        return None
    if name in ("reshape", "reverse", "slice", "transpose"):
        return hlo.full(shape, numbers[0], dtype)
    if name not in (*ELEMENTWISE, "compare", "convert"):
        return None
    scalars = [hlo.constant(number, number.dtype) for number in numbers if number is not None]
    return hlo.create(name, ((), dtype), scalars, **attributes(op)).broadcast_to(shape)


def _widens_weights(x: np.ndarray, result: np.ndarray) -> bool:
    is_quantised = dtypes.is_integer(x.dtype) and x.itemsize == 1
    return is_quantised and result.itemsize > 1 and compact(x).size >= _SMALLEST_QUANTISED


def _materialize(array: np.ndarray) -> Tensor:
    """The cheapest spelling of `array`: a splat, an iota, or data that is broadcast."""
    shape, dtype, data = array.shape, array.dtype, compact(array)
    if not array.size:
        return hlo.constant(array, dtype)
    if data.tobytes() == data.flat[0].tobytes() * data.size:
        return hlo.full(shape, data.flat[0], dtype)
    axes = [axis for axis, size in enumerate(data.shape) if size != 1]
    if len(axes) == 1 and dtypes.is_integer(dtype) and np.all(data.ravel() == np.arange(data.size)):
        return hlo.iota(shape, axes[0], dtype)
    if data.size == math.prod(shape):
        return hlo.constant(array, dtype)
    # At full rank, the broadcast needs no MLX call to line the axes up.
    return hlo.constant(data, dtype).broadcast_to(shape)
