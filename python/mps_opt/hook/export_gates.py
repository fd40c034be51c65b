"""`export(merge_gates=True)`: the gate and the projection beside it become one matrix."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxlib.mlir import ir

from ..ir.context import working_on
from ..ir.ops import attr, body, entry_function
from ..passes.mlx.layers.gates import gates, merge
from ..passes.mlx.layers.uses import Use, layer_uses, other_uses
from .export_weights import Lowered

# For each product, the names of its weight's parts.
Group = tuple[tuple[str, ...], ...]


def with_gates_merged(
    weights: dict[str, np.ndarray], lowered: Sequence[Lowered], keep: Collection[str]
) -> tuple[dict[str, np.ndarray], list[Lowered]]:
    """Changes the modules. A group is merged if no entry point reads its weights in another way."""
    found: list[dict[Group, list[Use]]] = []
    refused = set(keep)
    for each in lowered:
        with working_on(each.module):
            names, uses = each.names(), layer_uses(each.module)
            groups = gates(uses)
            found.append({tuple(tuple(names[x] for x in u.parts) for u in g): g for g in groups})
            gated = [use for group in groups for use in group]
            refused.update(names[x] for x in other_uses(each.module, gated))
            parts = [names[x] for use in gated for x in use.parts]
            refused.update(name for name in parts if parts.count(name) > 1)
    every = {group: uses[0].role for own in found for group, uses in own.items()}
    members = [name for group in every for parts in group for name in parts]
    refused.update(name for name in members if members.count(name) > 1)

    renamed: dict[str, str | None] = {}
    merged = {}
    for group, role in every.items():
        columns = {_joined(column): column for column in zip(*group, strict=True)}
        is_free = all(name and name not in weights and name not in merged for name in columns)
        if is_free and all(map(refused.isdisjoint, group)):
            for name, column in columns.items():
                axis = int(not role.outputs_first)
                merged[name] = np.concatenate([weights[own] for own in column], axis)
                renamed |= dict.fromkeys(column) | {column[0]: name}
    for each, own in zip(lowered, found, strict=True):
        with working_on(each.module):
            for group, uses in own.items():
                if group[0][0] in renamed:
                    merge(uses)
    kept = filter(None, (renamed.get(old, old) for old in weights))
    everything = weights | merged
    return {name: everything[name] for name in kept}, [_renamed(x, renamed) for x in lowered]


def _joined(names: Sequence[str]) -> str:
    """`mlp.gate.kernel` and `mlp.up.kernel` give `mlp.gate_up.kernel`. Others give nothing."""
    paths = [name.split(".") for name in names]
    levels = [dict.fromkeys(keys) for keys in zip(*paths, strict=False)]
    if len(set(map(len, paths))) > 1 or sum(len(level) > 1 for level in levels) != 1:
        return ""
    is_listed = any(len(level) > 1 and any(map(str.isdigit, level)) for level in levels)
    return "" if is_listed else ".".join(map("_".join, levels))


def _renamed(lowered: Lowered, renamed: dict[str, str | None]) -> Lowered:
    """Drops the arguments whose new name is None."""
    names = [renamed.get(name, name) for name in lowered.weights]
    with working_on(lowered.module):
        function = entry_function(lowered.module)
        block, described = body(function), list(attr(function, "arg_attrs", ()))
        for number in reversed(range(len(names))):
            if names[number] is None:
                block.erase_argument(number)
                del described[number]
        results = ir.FunctionType(function.attributes["function_type"].value).results
        signature = ir.FunctionType.get([x.type for x in block.arguments], results)
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
        if described:
            function.attributes["arg_attrs"] = ir.ArrayAttr.get(described)
    return Lowered(lowered.module, [name for name in names if name is not None])
