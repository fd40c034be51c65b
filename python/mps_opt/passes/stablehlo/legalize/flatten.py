"""Leaves only tensors for the lowering: no tuples or futures, and tokens as empty arrays."""

from collections.abc import Iterator

import numpy as np
from jaxlib.mlir import ir

from ....dialects import hlo
from ....ir import dtypes
from ....ir.entry import update_signature
from ....ir.ops import blocks, body, functions, is_unused, producer, splice, terminator, users, walk
from ....ir.types import TensorType, to_mlir
from ....rewrite.report import Report
from ..inline import inline

# After inlining, a tuple or a token starts at a function's argument or at one of these.
_SOURCES = {
    f"stablehlo.{name}" for name in ("tuple", "custom_call", "after_all", "create_token", "infeed")
}


def flatten(module: ir.Module, report: Report) -> bool:
    if changed := len(functions(module)) > 1:
        inline(module, report)
    for function in functions(module).values():
        if not function.regions[0].blocks:
            continue
        ops = walk(function)
        if any(op.operation.name == "stablehlo.async_start" for op in ops):
            _run_at_once(function)
            ops, changed = walk(function), True
        sources = (op for op in ops if op.operation.name in _SOURCES)
        values = [*body(function).arguments, *(x for op in sources for x in op.results)]
        types = {x.type for x in values}
        if any(isinstance(each, ir.TupleType) for each in types):
            _take_tuples_apart(function)
            changed = True
        if any(_is_token(leaf) for each in types for leaf in _leaf_types(each)):
            _retype_tokens(function)
            changed = True
    return changed


def _run_at_once(function: ir.OpView) -> None:
    """MLX is asynchronous by itself, so a future is just its value."""
    for op in walk(function):
        if op.operation.name == "stablehlo.async_done":
            start = producer(op.operands[0], "stablehlo.async_start")
            if start is None or len(users(start.result)) > 1:
                continue
            block = body(start)
            (value,) = splice(block, list(start.operands)[: len(block.arguments)], start)
            op.result.replace_all_uses_with(value)
            op.erase()
            start.erase()


def _is_token(value_type: ir.Type) -> bool:
    return not isinstance(value_type, ir.ShapedType) and str(value_type) == "!stablehlo.token"


def _retype_tokens(function: ir.OpView) -> None:
    """Effects run in program order, so a token is only an empty array."""
    nothing = np.zeros(0, dtypes.BOOL)
    empty = to_mlir(TensorType(nothing.shape, nothing.dtype))
    for op in [function, *walk(function)]:
        if any(_is_token(x.type) or x.type == empty for x in (*op.operands, *op.results)):
            _drop_attribute(op, "operand_layouts")
            _drop_attribute(op, "result_layouts")
        for value in [*op.results, *(x for block in blocks(op) for x in block.arguments)]:
            if _is_token(value.type):
                value.set_type(empty)
        if op.operation.name in ("stablehlo.after_all", "stablehlo.create_token"):
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(hlo.constant(nothing, dtypes.BOOL).value)
            op.erase()
    _update_signature(function)


def _update_signature(function: ir.OpView) -> None:
    update_signature(function, [x.type for x in terminator(body(function)).operands])


def _members(value_type: ir.TupleType) -> list[ir.Type]:
    return [value_type.get_type(k) for k in range(value_type.num_types)]


def _leaf_types(value_type: ir.Type) -> list[ir.Type]:
    if not isinstance(value_type, ir.TupleType):
        return [value_type]
    return [leaf for member in _members(value_type) for leaf in _leaf_types(member)]


def _leaves(value: ir.Value) -> list[ir.Value]:
    packing = producer(value, "stablehlo.tuple")
    return [value] if packing is None else [leaf for x in packing.operands for leaf in _leaves(x)]


def _pack(value_type: ir.Type, leaves: Iterator[ir.Value]) -> ir.Value:
    if not isinstance(value_type, ir.TupleType):
        return next(leaves)
    members = [_pack(member, leaves) for member in _members(value_type)]
    return ir.Operation.create("stablehlo.tuple", [value_type], members).result


def _take_tuples_apart(function: ir.OpView) -> None:
    """A tuple in the function's signature gives way to its leaves, in order."""
    _flatten_arguments(function)
    for op in walk(function):
        name, values = op.operation.name, [*op.operands, *op.results]
        if name == "stablehlo.get_tuple_element":
            if (packing := producer(op.operands[0], "stablehlo.tuple")) is not None:
                op.result.replace_all_uses_with(packing.operands[op.attributes["index"].value])
                op.erase()
        elif name in ("stablehlo.custom_call", "func.return") and _has_tuple(values):
            _rebuild_with_leaves(op)
            if name == "func.return":
                _drop_attribute(function, "res_attrs")
    for op in reversed(walk(function)):
        if op.operation.name == "stablehlo.tuple" and is_unused(op):
            op.erase()
    _update_signature(function)


def _has_tuple(values: list[ir.Value]) -> bool:
    return any(isinstance(value.type, ir.TupleType) for value in values)


def _drop_attribute(op: ir.OpView, name: str) -> None:
    if name in op.attributes:
        del op.attributes[name]


def _flatten_arguments(function: ir.OpView) -> None:
    block = body(function)
    originals = list(block.arguments)
    if not _has_tuple(originals):
        return
    with ir.InsertionPoint.at_block_begin(block), function.location:
        for x in originals:
            leaves = [block.add_argument(leaf, x.location) for leaf in _leaf_types(x.type)]
            x.replace_all_uses_with(_pack(x.type, iter(leaves)))
    for _ in originals:
        block.erase_argument(0)
    _drop_attribute(function, "arg_attrs")


def _rebuild_with_leaves(op: ir.OpView) -> None:
    attributes = {name: op.attributes[name] for name in op.attributes}
    types = [leaf for x in op.results for leaf in _leaf_types(x.type)]
    operands = [leaf for x in op.operands for leaf in _leaves(x)]
    with ir.InsertionPoint(op), op.location:
        leaves = iter(ir.Operation.create(op.operation.name, types, operands, attributes).results)
        for result in op.results:
            result.replace_all_uses_with(_pack(result.type, leaves))
    op.erase()
