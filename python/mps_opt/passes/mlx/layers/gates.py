"""Finds the products that share an input and meet in an activation, and makes them one."""

from collections import defaultdict
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects.access import SPECS
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....ir.ops import users
from ....ir.types import TensorType, to_mlir
from ..matrices import keeps_elements
from .uses import Use


def gates(uses: Sequence[Use]) -> list[list[Use]]:
    """Each group is in the order of the program."""
    groups: dict[tuple[object, ...], list[Use]] = defaultdict(list)
    for use in uses:
        if _is_plain_product(use) and _is_read_by_element(use.op.result):
            types = (Array(part).dtype for part in use.parts)
            groups[use.side.other.value, use.role, use.op.parent, *types].append(use)
    return [group for group in groups.values() if len(group) > 1]


def _is_plain_product(use: Use) -> bool:
    is_product = use.op.name in ("mlx.matmul", "mlx.quantized_matmul") and not use.side.is_left
    is_as_stored = all(
        step.name == "mlx.transpose" and len(users(step.result)) == 1
        for step in use.side.matrix.steps
    )
    is_matrix = Array(use.parts[0]).ndim == 2 and 1 not in (use.role.inputs, use.role.outputs)
    return is_product and is_as_stored and is_matrix and use.bias is None


def _is_read_by_element(value: ir.Value) -> bool:
    """Such a kernel reads a slice where it lies. Others, such as rope, may copy it first."""
    return all(
        _is_read_by_element(op.result)
        if keeps_elements(op) and Array(op.result).shape[-1:] == Array(value).shape[-1:]
        else op.name in SPECS and SPECS[op.name].is_elementwise
        for op in users(value)
    )


def merge(group: Sequence[Use]) -> None:
    """Widens the first product's weights to hold them all. The others' are left unused."""
    first, width = group[0], group[0].role.outputs
    axis = int(not first.role.outputs_first)
    results = [Array(use.op.result) for use in group]
    for part in first.parts:
        shape, dtype = Array(part).type
        wider = tuple(n * len(group) if own == axis else n for own, n in enumerate(shape))
        part.set_type(to_mlir(TensorType(wider, dtype)))
    x, parts = first.side.other, list(map(Array, first.parts))
    with ir.InsertionPoint(first.op), first.op.location:
        if first.role.packing:
            (y,) = rebuild(first.op, Array, [x, *parts])
        else:
            y = x @ (parts[0] if axis else parts[0].transpose([1, 0]))
        for number, result in enumerate(results):
            own = y.along(y.ndim - 1, slice(number * width, (number + 1) * width))
            result.value.replace_all_uses_with(own.value)
    for use in group:
        use.op.erase()
        for step in reversed(use.side.matrix.steps):
            step.erase()
