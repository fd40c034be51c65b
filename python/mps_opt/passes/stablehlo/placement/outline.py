"""Makes a stretch of ops a function of its own, and that function an `mps.host`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects.build import TO_ATTRIBUTE
from ....ir.entry import update_signature
from ....ir.ops import operands, producer, walk
from ..expand import expand_op
from . import kinds
from .estimates import estimate
from .threefry import THREEFRY_CALLS, expand_threefry

if TYPE_CHECKING:
    from .regions import Region


class Function(NamedTuple):
    module: ir.Module
    # What it takes, as values of the module that the ops came from.
    inputs: list[ir.Value]


def function_of(ops: Sequence[ir.OpView], outputs: Sequence[ir.Value]) -> Function:
    """A module of copies of `ops`. Constants are copied in, and tokens do not cross."""
    module = ir.Module.create()
    signature = {
        "sym_name": ir.StringAttr.get("main"),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get([], [])),
    }
    with ir.InsertionPoint(module.body):
        function = ir.Operation.create("func.func", attributes=signature, regions=1).opview
    block = function.regions[0].blocks.append()
    renamed: dict[ir.Value, ir.Value] = {}
    inputs = []

    def copy(op: ir.OpView) -> None:
        for value in kinds.inputs_of(op):
            if value in renamed:
                continue
            if kinds.is_token(value):
                renamed[value] = stablehlo.create_token()
            elif (source := producer(value)) is not None and kinds.is_copied(source):
                copy(source)
            else:
                renamed[value] = block.add_argument(value.type, value.location)
                inputs.append(value)
        twin = op.clone()
        for inner in kinds.with_nested(twin):
            for index, value in enumerate(operands(inner)):
                if value in renamed:
                    inner.operands[index] = renamed[value]
        renamed.update(zip(op.results, twin.results, strict=True))

    with ir.InsertionPoint(block):
        for op in ops:
            copy(op)
        results = [renamed[value] for value in outputs if not kinds.is_token(value)]
        ir.Operation.create("func.return", [], results)
    update_signature(function, [value.type for value in results])
    return Function(module, inputs)


def move_to_host(region: "Region") -> None:
    inside = {inner for op in region.ops for inner in kinds.with_nested(op)}
    results = (result for op in region.ops for result in op.results)
    outputs = [x for x in results if any(use.owner not in inside for use in x.uses)]
    module, inputs = function_of(region.ops, outputs)
    attributes = {
        "program": ir.StringAttr.get(_text_for_xla(module)),
        "reason": ir.StringAttr.get(region.reason),
        "seconds": TO_ATTRIBUTE["float"](sum(estimate(op).seconds for op in region.ops)),
    }
    arrays = [x for x in outputs if not kinds.is_token(x)]
    with ir.InsertionPoint(region.ops[-1]), region.location:
        host = ir.Operation.create("mps.host", [x.type for x in arrays], inputs, attributes)
        made = dict(zip(arrays, host.results, strict=True))
        for old in outputs:
            # Effects run in program order, so a token carries nothing.
            old.replace_all_uses_with(made[old] if old in made else stablehlo.create_token())
    for op in reversed(region.ops):
        op.erase()


def _text_for_xla(module: ir.Module) -> str:
    for op in walk(module.body.operations[0]):
        if kinds.FRONTEND_ATTRIBUTES in op.attributes:
            del op.attributes[kinds.FRONTEND_ATTRIBUTES]
        if op.name.startswith("mps."):
            expand_op(op)
        elif kinds.call_target(op) in THREEFRY_CALLS:
            expand_threefry(op)
        elif kinds.is_annotation(op):
            for result, operand in zip(op.results, operands(op), strict=True):
                result.replace_all_uses_with(operand)
            op.erase()
    return module.operation.get_asm(use_local_scope=True)
