"""Removes the sharding annotations of a program that one device can run alone."""

import math
import re

from jaxlib.mlir import ir

from ..errors import UnsupportedError
from ..ir.collectives import ACROSS_PROCESSES, DIGEST, process_count, set_counts
from ..ir.locations import describe
from ..ir.ops import attr, body, functions, operations, splice
from .survey import Survey

_ATTRIBUTES = ("mhlo.sharding", "sdy.sharding")
# An annotation that names an axis of a mesh, tiles, or a single device.
_DIVIDES = re.compile(r'^#sdy.sharding.*\{"|devices=|manual|maximal|<\[\], device_ids')
_CUSTOM_CALLS = frozenset(
    {
        "Sharding",
        "SPMDFullToShardShape",
        "SPMDShardToFullShape",
        "xla.sdy.FuncResultSharding",
        "xla.sdy.GlobalToLocalShape",
        "xla.sdy.LocalToGlobalShape",
        "xla.sdy.ShardingGroup",
    }
)


def read_sharding(module: ir.Module, survey: Survey) -> None:
    """Leaves a module for --mps-partition only if its devices hold or do different things."""
    is_inside = survey.has("sdy.", "stablehlo.custom_call", "builtin.", *ACROSS_PROCESSES) or any(
        key in _ATTRIBUTES for _, key in survey.attributes
    )
    ops = (
        operations(module.operation)
        if is_inside
        else [f.operation for f in functions(module).values()]
    )
    annotations = [each for op in ops for each in _annotations(op)]
    count = max([process_count(module), *map(_devices_in, annotations)])
    if count > 1 and not _is_replicated(ops, annotations):
        if process_count(module) == 1:
            set_counts(module, partitions=count, replicas=1)
        return
    remove_annotations(module, ops)
    if process_count(module) > 1 and DIGEST not in module.operation.attributes:
        set_counts(module, partitions=1, replicas=1)


def remove_annotations(module: ir.Module, ops: list[ir.Operation] | None = None) -> None:
    for function in functions(module).values():
        _clean_signature(function)
    for op in operations(module.operation) if ops is None else ops:
        name, attributes = op.name, op.attributes
        for annotation in _ATTRIBUTES:
            if annotation in attributes:
                del attributes[annotation]
        if name.startswith("sdy.") or (
            name == "stablehlo.custom_call" and attr(op, "call_target_name") in _CUSTOM_CALLS
        ):
            _remove(op.opview, name)


def _annotations(op: ir.Operation) -> list[ir.Attribute]:
    name, attributes = op.name, op.attributes
    if name.startswith("sdy.") and name != "sdy.constant":
        return [attributes[key] for key in ("mesh", "sharding") if key in attributes]
    holders = [attributes]
    if name == "func.func":
        holders += [*attr(op, "arg_attrs", ()), *attr(op, "res_attrs", ())]
    return [holder[key] for holder in holders for key in _ATTRIBUTES if key in holder]


def _is_replicated(ops: list[ir.Operation], annotations: list[ir.Attribute]) -> bool:
    if any(op.name in ACROSS_PROCESSES or op.name == "sdy.manual_computation" for op in ops):
        return False
    return not any(_DIVIDES.search(str(each)) for each in annotations)


def _devices_in(annotation: ir.Attribute) -> int:
    """How many devices an HLO sharding, or a Shardy mesh, spreads over."""
    text = str(annotation)
    tiles = re.search(r"devices=\[([\d,]+)\]", text)
    sizes = re.findall(r"\d+", tiles[1]) if tiles else re.findall(r'"=(\d+)', text)
    return math.prod(map(int, sizes))


def _clean_signature(function: ir.OpView) -> None:
    for key in ("arg_attrs", "res_attrs"):
        entries = list(attr(function, key, ()))
        if any(name in entry for entry in entries for name in _ATTRIBUTES):
            function.attributes[key] = ir.ArrayAttr.get([_unsharded(entry) for entry in entries])


def _unsharded(entry: ir.DictAttr) -> ir.DictAttr:
    named = (entry[index] for index in range(len(entry)))
    return ir.DictAttr.get({each.name: each.attr for each in named if each.name not in _ATTRIBUTES})


def _remove(op: ir.OpView, name: str) -> None:
    """On one device every such op is its body, or the identity."""
    if name == "sdy.return":
        return
    values = list(op.operands)[: len(op.results)]
    if name == "sdy.constant":
        # Rewritten as text, because the bindings cannot hand out a complex attribute.
        text = op.get_asm(use_local_scope=True, assume_verified=True).partition("sdy.constant")[2]
        constant = ir.Operation.parse(f"stablehlo.constant{text}")
        constant.location = op.location
        ir.InsertionPoint(op).insert(constant)
        values = [constant.result]
    elif len(op.regions):
        _require_same_types(op, list(op.operands), list(body(op).arguments))
        values = splice(body(op), list(op.operands), op)
    _require_same_types(op, values, list(op.results))
    for old, new in zip(op.results, values, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def _require_same_types(op: ir.OpView, before: list[ir.Value], after: list[ir.Value]) -> None:
    if [value.type for value in before] != [value.type for value in after]:
        raise UnsupportedError(
            f"'{op.operation.name}' divides an array among devices, but the module names no mesh",
            describe(op.location),
        )
