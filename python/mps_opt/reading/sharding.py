"""Removes the sharding annotations of a program for one device, and refuses any other."""

import math
import re

from jaxlib.mlir import ir

from ..errors import UnsupportedError
from ..ir.locations import describe
from ..ir.ops import attr, body, functions, operations, splice

_ATTRIBUTES = ("mhlo.sharding", "sdy.sharding")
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


def remove_sharding(module: ir.Module) -> None:
    for name in ("mhlo.num_partitions", "mhlo.num_replicas"):
        _require_one_device(module.operation, attr(module.operation, name, 1))
    for function in functions(module).values():
        _clean_signature(function)
    for op in operations(module.operation):
        name, attributes = op.name, op.attributes
        for annotation in _ATTRIBUTES:
            if annotation in attributes:
                _require_one_device(op, _devices_in(attributes[annotation]))
                del attributes[annotation]
        if name.startswith("sdy.") or (
            name == "stablehlo.custom_call" and attr(op, "call_target_name") in _CUSTOM_CALLS
        ):
            _remove(op.opview, name)


def _require_one_device(op: ir.OpView, count: object) -> None:
    if isinstance(count, int) and count > 1:
        raise UnsupportedError(
            f"the program is laid out for {count} devices, and MLX runs it on one; "
            "lower it without shardings, or on a mesh of one device",
            describe(op.location),
        )


def _devices_in(annotation: ir.Attribute) -> int:
    """How many devices an HLO sharding, or a Shardy mesh, spreads over."""
    text = str(annotation)
    tiles = re.search(r"devices=\[([\d,]+)\]", text)
    sizes = re.findall(r"\d+", tiles[1]) if tiles else re.findall(r'"=(\d+)', text)
    return math.prod(map(int, sizes))


def _clean_signature(function: ir.OpView) -> None:
    for key in ("arg_attrs", "res_attrs"):
        entries = list(attr(function, key, ()))
        found = [entry[name] for entry in entries for name in _ATTRIBUTES if name in entry]
        for annotation in found:
            _require_one_device(function, _devices_in(annotation))
        if found:
            function.attributes[key] = ir.ArrayAttr.get([_unsharded(entry) for entry in entries])


def _unsharded(entry: ir.DictAttr) -> ir.DictAttr:
    named = (entry[index] for index in range(len(entry)))
    return ir.DictAttr.get({each.name: each.attr for each in named if each.name not in _ATTRIBUTES})


def _remove(op: ir.OpView, name: str) -> None:
    """On one device every such op is its body, or the identity."""
    if name == "sdy.return":
        return
    values = list(op.operands)[: len(op.results)]
    if name == "sdy.mesh":
        _require_one_device(op, _devices_in(op.attributes["mesh"]))
    elif name == "sdy.constant":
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
            f"'{op.operation.name}' divides an array among devices, and MLX runs on one",
            describe(op.location),
        )
