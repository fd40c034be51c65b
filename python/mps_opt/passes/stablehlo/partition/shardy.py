"""Shardy's passes, from a sharded module to the program of one partition."""

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from jaxlib.version import __version__ as jaxlib_version
from jaxlib.version import __version_info__ as jaxlib_version_info

from ....dialects import hlo
from ....errors import UnsupportedError
from ....ir.bindings import sdy
from ....ir.collectives import COLLECTIVES, TILES, groups_of, marks_of, process_count, set_marks
from ....ir.context import run_native
from ....ir.locations import describe
from ....ir.ops import attr, attributes, body, functions, walk
from ....reading.sharding import remove_annotations
from . import pinning
from .ranks import ONLY_ON
from .shardings import (
    RULE,
    SHARDING,
    Mesh,
    Sharding,
    is_unreduced,
    meshes_of,
    replicated,
    result_annotations,
    shape_of,
    sharding_of,
)

_PARTITIONS_ANY_OP = jaxlib_version_info >= (0, 12)
# On a custom call: the name of the op that it stands in for.
_STANDS_FOR = "mps.stands_for"
_ELEMENTWISE_CALLS = ("cu_threefry2x32_ffi", "hip_threefry2x32_ffi")


def localize(module: ir.Module) -> None:
    run_native(module, "sdy-lift-inlined-meshes")
    meshes = meshes_of(module)
    _check_meshes(module, meshes)
    for op in walk(module.operation):
        _prepare(op, meshes)
    for function in functions(module).values():
        _close_arguments(function, next(name for name, mesh in meshes.items() if mesh.sizes))
    _give_rules(module)
    run_native(module, "sdy-propagation-pipeline,func.func(sdy-populate-op-sharding-rules)")
    _give_rules(module)  # The propagation drops them as it ends.
    if not _PARTITIONS_ANY_OP:
        _require_manual(module)
    pinning.pin(module)
    run_native(module, "func.func(sdy-insert-explicit-reshards{enable-full-version=true})")
    pinning.gather_between_meshes(module)
    for function in functions(module).values():
        _note_tiles(function, meshes_of(module))
    # Canonicalising makes a reduce-scatter of an all-reduce and a slice.
    run_native(module, "func.func(sdy-reshard-to-collectives),canonicalize")
    count = f"partition-count={process_count(module)}" * _PARTITIONS_ANY_OP
    run_native(module, f"sdy-convert-global-to-local{{enable-rgv3=false {count}}}")
    for op in walk(module.operation):
        _restore(op)
    remove_annotations(module)
    module.operation.verify()


def _check_meshes(module: ir.Module, meshes: dict[str, Mesh]) -> None:
    count, location = process_count(module), describe(module.operation.location)
    sizes = {int(np.prod([*mesh.sizes.values()])) for mesh in meshes.values() if mesh.sizes}
    if not sizes:
        raise UnsupportedError(
            f"the program is laid out for {count} devices without a Shardy mesh; "
            "lower it with jax_use_shardy_partitioner on, which is JAX's default",
            location,
        )
    if sizes != {count}:
        other = min(sizes - {count})
        raise UnsupportedError(f"a mesh has {other} devices, and the module {count}", location)


def _prepare(op: ir.OpView, meshes: dict[str, Mesh]) -> None:
    name = op.operation.name
    for annotation in result_annotations(op)[:1]:
        mesh = meshes[Sharding.read(annotation).mesh]
        if not mesh.sizes and mesh.devices and not name.startswith("sdy."):
            op.attributes[ONLY_ON] = hlo.integer(mesh.devices[0])
            del op.attributes[SHARDING]
    if name in COLLECTIVES and groups_of(op) is None:
        _list_groups(op, meshes)
    elif name == "stablehlo.reduce":
        kind, start = hlo.combiner(op), hlo.splat_value(op.operands[1])
        if kind in ("maximum", "minimum") or (kind == "add" and start == 0):
            op.attributes[pinning.SPLITS] = ir.UnitAttr.get()
    elif name.startswith(("chlo.", "mps.")) and not len(op.regions):
        _disguise(op)


def _list_groups(op: ir.OpView, meshes: dict[str, Mesh]) -> None:
    """Groups that are given as axes of a mesh would not outlive the mesh."""
    named = stablehlo.ReplicaGroupMeshAxesAttr(op.attributes["replica_groups"])
    axes = [stablehlo.AxisRefAttr(axis) for axis in named.axes]
    if isinstance(named.mesh, ir.FlatSymbolRefAttr) and not any(a.sub_axis_info for a in axes):
        mesh, along = meshes[named.mesh.value], tuple(axis.name for axis in axes)
        others = tuple(axis for axis in mesh.sizes if axis not in along)
        places = mesh.tiles(Sharding(named.mesh.value, (others, along)))
        groups = np.empty(places.max(0) + 1, np.int64)
        groups[tuple(places.T)] = range(len(places))
        op.attributes["replica_groups"] = ir.DenseElementsAttr.get(groups)


def _disguise(op: ir.OpView) -> None:
    """Shardy knows no dialect but StableHLO, so the op goes through it as a custom call."""
    name = op.operation.name
    kept = {
        _STANDS_FOR: ir.DictAttr.get(attributes(op)),
        "call_target_name": ir.StringAttr.get(name),
    }
    kept |= {key: op.attributes[key] for key in (SHARDING, ONLY_ON) if key in op.attributes}
    _replace(op, "stablehlo.custom_call", kept)


def _give_rules(module: ir.Module) -> None:
    """Says which of the custom calls treat each element, or each row, alone."""
    for op in walk(module.operation):
        if op.operation.name == "stablehlo.custom_call" and len(op.operands):
            target = attr(op, "call_target_name")
            shapes = {tuple(shape_of(value)) for value in (*op.operands, *op.results)}
            is_chlo = _STANDS_FOR in op.attributes and target.startswith("chlo.")
            if target == "chlo.top_k" and is_chlo:
                _give_rule(op, whole_last_axis=True)
            elif len(shapes) == 1 and (is_chlo or target in _ELEMENTWISE_CALLS):
                _give_rule(op, whole_last_axis=False)


def _give_rule(op: ir.OpView, *, whole_last_axis: bool) -> None:
    shape = list(shape_of(op.operands[0]))
    factors = list(range(len(shape)))
    mapping = sdy.TensorMappingAttr.get([sdy.DimMappingAttr.get([factor]) for factor in factors])
    whole = factors[-1:] if whole_last_axis else []
    op.attributes[RULE] = sdy.OpShardingRuleAttr.get(
        shape,
        [mapping] * len(op.operands),
        [mapping] * len(op.results),
        need_replication_factors=whole,
        blocked_propagation_factors=whole,
    )


def _restore(op: ir.OpView) -> None:
    for name in (RULE, pinning.SPLITS):
        if name in op.attributes:
            del op.attributes[name]
    if _STANDS_FOR in op.attributes:
        own = op.attributes[_STANDS_FOR]
        named = {own[index].name: own[index].attr for index in range(len(own))}
        _replace(op, attr(op, "call_target_name"), named)


def _replace(op: ir.OpView, name: str, named: dict[str, ir.Attribute]) -> None:
    types = [result.type for result in op.results]
    with ir.InsertionPoint(op), op.location:
        new = ir.Operation.create(name, types, list(op.operands), named)
    for old, result in zip(op.results, new.results, strict=True):
        old.replace_all_uses_with(result)
    op.erase()


def _close_arguments(function: ir.OpView, mesh: str) -> None:
    """An argument without a sharding is whole in every process, and has to stay so."""
    arguments = list(body(function).arguments)
    marks = marks_of(function, "arg_attrs")
    for argument, each in zip(arguments, marks, strict=True):
        each.setdefault(SHARDING, replicated(mesh, argument).attribute())
    set_marks(function, "arg_attrs", marks)


def _note_tiles(function: ir.OpView, meshes: dict[str, Mesh]) -> None:
    for key in ("arg_attrs", "res_attrs"):
        marks = marks_of(function, key)
        for each in (each for each in marks if SHARDING in each):
            if is_unreduced(each[SHARDING]):
                reason = "an argument or a result is unreduced; reshard it inside the function"
                raise UnsupportedError(reason, describe(function.location))
            if (sharding := Sharding.read(each[SHARDING])).divides:
                each[TILES] = ir.DenseElementsAttr.get(meshes[sharding.mesh].tiles(sharding))
        set_marks(function, key, marks)


def _require_manual(module: ir.Module) -> None:
    for op in walk(module.operation):
        name = op.operation.name
        if name.startswith("stablehlo.") and any(map(sharding_of, [*op.operands, *op.results])):
            raise UnsupportedError(
                f"{name} is sharded outside shard_map and pmap, which needs jax 0.12 or newer; "
                f"this is {jaxlib_version}",
                describe(op.location),
            )
