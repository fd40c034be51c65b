"""Replaces the types that MLX lacks, such as float8 and int4, by the bytes that store them.

Ops that move elements move the bytes. Any other op widens its operands, computes, and rounds
its result back, through the `narrow.*` ops that `ops/elementwise/narrow.py` lowers.
"""

import functools
from collections.abc import Container

import numpy as np
from jaxlib.mlir import ir

from ....dialects import hlo
from ....dialects.build import TO_ATTRIBUTE
from ....errors import UnsupportedError
from ....ir import dtypes
from ....ir.constants import dense_attribute, read_constant
from ....ir.locations import describe
from ....ir.ops import DECLARED_DTYPE, attr, blocks, body, functions, terminator, walk
from ....ir.types import NotAStaticTensorError, TensorType, from_mlir, to_mlir, type_of
from ....rewrite.report import Report

_MOVING = (
    "all_gather all_to_all broadcast broadcast_in_dim collective_broadcast collective_permute "
    "concatenate dynamic_slice dynamic_update_slice gather optimization_barrier pad "
    "reshape return reverse select slice transpose"
)
MOVERS = {
    "func.call",
    "func.return",
    "mps.gather",
    "mps.host",
    *(f"stablehlo.{n}" for n in _MOVING.split()),
}

# How these ops read the bits of their first operand, whatever its type says.
READS_AS = {
    "stablehlo.count_leading_zeros": "uint",
    "stablehlo.popcnt": "uint",
    "stablehlo.shift_right_arithmetic": "int",
    "stablehlo.shift_right_logical": "uint",
}
# The ends of the names of ops and custom calls that would behave differently on a wider type.
WIDTH_DEPENDENT = (".mulhi", ".next_after", ".rng", "_callback")

Declared = dict[ir.Value, np.dtype]


def store_narrow_types(module: ir.Module, report: Report) -> bool:
    narrow_dtype, changed = functools.cache(_narrow_dtype), False
    for function in functions(module).values():
        ops = walk(function)
        values = [result for op in ops for result in op.results]
        values += [v for op in (function, *ops) for block in blocks(op) for v in block.arguments]
        declared = {v: dtype for v in values if (dtype := narrow_dtype(v.type)) is not None}
        if declared:
            _store_in(function, ops, declared)
            changed = True
    return changed


def _narrow_dtype(mlir_type: ir.Type) -> np.dtype | None:
    try:
        dtype = from_mlir(mlir_type).dtype
    except NotAStaticTensorError:
        return None
    return dtype if dtypes.storage(dtype) != dtype else None


def _store_in(function: ir.OpView, ops: list[ir.OpView], declared: Declared) -> None:
    _declare(function, "arg_attrs", list(body(function).arguments), declared)
    _declare(function, "res_attrs", list(terminator(body(function)).operands), declared)
    touching = [op for op in ops if any(v in declared for v in (*op.operands, *op.results))]
    for op in touching:
        if op.name in ("stablehlo.constant", "chlo.constant"):
            op.attributes["value"] = dense_attribute(dtypes.to_storage(read_constant(op)))
    for value, dtype in declared.items():
        _retype(value, dtypes.storage(dtype))
    for op in touching:
        if not _is_plain_reduction(op.operation.parent.opview):
            with ir.InsertionPoint(op), op.location:
                _rewrite(op, declared)
    inputs = [argument.type for argument in body(function).arguments]
    outputs = [value.type for value in terminator(body(function)).operands]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))


def _declare(function: ir.OpView, name: str, values: list[ir.Value], declared: Declared) -> None:
    if any(value in declared for value in values):
        given = attr(function, name, [()] * len(values))
        lists = [{named.name: named.attr for named in each} for each in given]
        for value, attributes in zip(values, lists, strict=True):
            if value in declared:
                attributes[DECLARED_DTYPE] = TO_ATTRIBUTE["dtype"](declared[value])
        function.attributes[name] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, lists)))


def _is_plain_reduction(op: ir.OpView) -> bool:
    """A sum or a maximum is widened as a whole, to stay one native call that rounds once."""
    return op.name in ("stablehlo.reduce", "stablehlo.reduce_window") and bool(hlo.combiner(op))


def _rewrite(op: ir.OpView, declared: Declared) -> None:
    name = op.name
    if (target := attr(op, "call_target_name", name)).endswith(WIDTH_DEPENDENT):
        dtype = next(declared[v] for v in (*op.operands, *op.results) if v in declared)
        message = f"{target}: MLX only stores {dtype}; convert to a wider type first"
        raise UnsupportedError(message, describe(op.location))
    if name in ("stablehlo.convert", "stablehlo.bitcast_convert"):
        source, dtype = (declared.get(v, type_of(v).dtype) for v in (op.operands[0], op.result))
        kind = name.removeprefix("stablehlo.")
        result = _cast(kind, op.operands[0], source, dtype, type_of(op.result))
        _replace(op.result, result, declared)
        op.erase()
    elif _is_plain_reduction(op) or not (
        name in MOVERS or name.endswith(".constant") or len(op.regions)
    ):
        _widen_operands(op, declared)
        for block in blocks(op):
            for value in (*block.arguments, *block.operations[0].results):
                _retype(value, _wide(declared.get(value, type_of(value).dtype)))
        for result in op.results:
            if result in declared:
                _round_back(op, result, declared)
    elif len(op.regions):
        # A reduction's body may work on a wider type than its operands have.
        _widen_operands(op, declared, keep={declared.get(v) for v in body(op).arguments})


def _widen_operands(op: ir.OpView, declared: Declared, keep: Container[object] = ()) -> None:
    for index, value in enumerate(op.operands):
        dtype = declared.get(value)
        if dtype is None or dtype in keep:
            continue
        wide = TensorType(type_of(value).shape, _wide(dtype))
        if dtypes.is_float(dtype):
            op.operands[index] = _cast("convert", value, dtype, wide.dtype, wide)
        elif index == 0 and op.name in READS_AS:
            width = dtypes.bit_width(dtype)
            read = _cast("convert", value, dtype, np.dtype(f"{READS_AS[op.name]}{width}"), wide)
            if op.name == "stablehlo.count_leading_zeros":
                spare = 8 - width
                read = (hlo.elementwise("shift_left", hlo.Tensor(read), spare) | 2**spare - 1).value
            op.operands[index] = read


def _round_back(op: ir.OpView, result: ir.Value, declared: Declared) -> None:
    dtype, stored = declared[result], type_of(result)
    _retype(result, _wide(dtype))
    with ir.InsertionPoint.after(op):
        rounded = _cast("convert", result, _wide(dtype), dtype, stored)
    _replace(result, rounded, declared)
    rounded.owner.operands[0] = result


def _replace(old: ir.Value, new: ir.Value, declared: Declared) -> None:
    old.replace_all_uses_with(new)
    if old in declared:
        declared[new] = declared.pop(old)


def _cast(
    kind: str, x: ir.Value, source: np.dtype, target: np.dtype, result: TensorType
) -> ir.Value:
    formats = {"source": TO_ATTRIBUTE["dtype"](source), "target": TO_ATTRIBUTE["dtype"](target)}
    return ir.Operation.create(f"narrow.{kind}", [to_mlir(result)], [x], formats).result


def _wide(dtype: np.dtype) -> np.dtype:
    return dtypes.F32 if dtypes.is_narrow_float(dtype) else dtypes.storage(dtype)


def _retype(value: ir.Value, dtype: np.dtype) -> None:
    value.set_type(to_mlir(TensorType(type_of(value).shape, dtype)))
