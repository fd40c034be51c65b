"""Creates mps and mlx ops at the current insertion point, inferring their result types."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from jaxlib.mlir import ir

from ..ir import dtypes
from ..ir.constants import dense_attribute
from ..ir.ops import size_attribute
from ..ir.sizes import Size
from ..ir.types import Typed, element_type, to_mlir
from .access import SEGMENT_SIZES, SPECS, attributes_of, group_operands
from .rules import result_types
from .spec import Operand

Handle = TypeVar("Handle", bound=Typed)

TO_ATTRIBUTE: dict[str, Callable[[Any], ir.Attribute]] = {
    "bool": lambda value: ir.BoolAttr.get(bool(value)),
    "int": size_attribute,
    "ints": size_attribute,
    "int_lists": lambda rows: ir.ArrayAttr.get(list(map(size_attribute, rows))),
    "float": lambda value: ir.FloatAttr.get(ir.F64Type.get(), float(value)),
    "str": ir.StringAttr.get,
    "dtype": lambda value: ir.TypeAttr.get(element_type(value)),
    "dense": dense_attribute,
}


def build(name: str, handle: type[Handle], arguments: Sequence[Any]) -> list[Handle]:
    """Creates the op from `arguments`, which are in the order of its declaration."""
    spec = SPECS[name]
    operands, values, sizes = [], [], []
    given, attributes = {}, {}
    for declared, argument in zip(spec.arguments, arguments, strict=True):
        if isinstance(declared, Operand):
            items = argument if declared.arity == "many" else [] if argument is None else [argument]
            operands.append(argument)
            values += [item.value for item in items]
            sizes.append(len(items))
            continue
        if declared.kind == "ints" and argument is not None:
            argument = tuple(x if type(x) is Size else int(x) for x in argument)
        given[declared.name] = argument
        if declared.required or not (argument is None or _is_default(argument, declared.default)):
            attributes[declared.name] = TO_ATTRIBUTE[declared.kind](argument)
    if spec.segmented:
        attributes[SEGMENT_SIZES] = ir.DenseI32ArrayAttr.get(sizes)
    types = result_types(spec, operands, given)
    op = ir.Operation.create(name, [to_mlir(t) for t in types], values, attributes)
    return [handle(result, t) for result, t in zip(op.results, types, strict=True)]


def size_type(wanted: np.dtype) -> np.dtype:
    """The type in which a symbolic size starts out, on its way to becoming a scalar of `wanted`."""
    return dtypes.I32 if dtypes.is_integer(wanted) and wanted.itemsize <= 4 else dtypes.I64


def rebuild(
    op: ir.OpView, handle: type[Handle], operands: Sequence[Typed], **changes: Any
) -> list[Handle]:
    """The same op on other operands, with the attributes in `changes` replaced."""
    grouped, attributes = iter(group_operands(op, operands)), attributes_of(op) | changes
    arguments = [
        next(grouped) if isinstance(declared, Operand) else attributes[declared.name]
        for declared in SPECS[op.name].arguments
    ]
    return build(op.name, handle, arguments)


def _is_default(value: Any, default: Any) -> bool:
    # NumPy holds that float64 equals None.
    return default is not None and type(value) is not Size and value == default
