"""Reads an mps or mlx op by the names in its declaration."""

from collections.abc import Sequence
from typing import Any, TypeVar

from jaxlib.mlir import ir

from ..ir.constants import read_constant
from ..ir.ops import attr, size_of
from ._specs_gen import SPECS
from .spec import Attribute, OpSpec

__all__ = ["SEGMENT_SIZES", "SPECS", "attributes_of", "group_operands", "segment_sizes"]

T = TypeVar("T")
SEGMENT_SIZES = "operandSegmentSizes"


def segment_sizes(op: ir.OpView, spec: OpSpec, count: int) -> Sequence[int]:
    """How many of the op's `count` operands belong to each declared one."""
    if spec.segmented:
        return attr(op, SEGMENT_SIZES, ())
    rest = count - len(spec.operands) + 1
    return [1 if operand.arity == "one" else rest for operand in spec.operands]


def group_operands(op: ir.OpView, flat: Sequence[T]) -> list[Any]:
    """One entry per declared operand: an item of `flat`, None if absent, a list if variadic."""
    spec = SPECS[op.name]
    if spec.fixed_arity:
        return list(flat)
    grouped: list[Any] = []
    start = 0
    for operand, size in zip(spec.operands, segment_sizes(op, spec, len(flat)), strict=True):
        items = list(flat[start : start + size])
        grouped.append(items if operand.arity == "many" else items[0] if items else None)
        start += size
    return grouped


def attributes_of(op: ir.OpView) -> dict[str, Any]:
    """Every declared attribute as a Python value, with defaults filled in."""
    return {a.name: _attribute(op, a) for a in SPECS[op.name].attributes}


def _attribute(op: ir.OpView, declared: Attribute) -> Any:
    if declared.kind == "dense":
        return read_constant(op)
    value = attr(op, declared.name, declared.default)
    if declared.kind == "int_lists":
        return tuple(size_of(row) or tuple(row) for row in value)
    return value
