"""Keeps Shardy to the shardings that it makes local correctly.

It is sound for elementwise ops, transposes, dots, sums and maxima on evenly divided arrays. For
other ops it may abort, or leave out a collective. Each of those is therefore pinned to a sharding
under which it needs no communication, between reshards that do the communicating.
"""

from collections.abc import Sequence

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....ir.bindings import sdy
from ....ir.ops import attr, walk
from .shardings import (
    RULE,
    Axes,
    Mesh,
    Sharding,
    annotate_results,
    annotation_of,
    is_unreduced,
    meshes_of,
    replicated,
    reshard,
    result_annotations,
    shape_of,
    sharding_of,
)

# On a reduction: the results of its parts can be combined by an all-reduce.
SPLITS = "mps.splits"

_SOUND = frozenset(f"stablehlo.{name}" for name in ("broadcast_in_dim", "dot_general", "transpose"))
# Shardy only hands values through these.
_CARRIERS = frozenset(
    {"func.func", "func.return"}
    | {f"stablehlo.{name}" for name in ("case", "if", "optimization_barrier", "return", "while")}
)
# Elsewhere an axis may be divided only if every operand has it.
_BROADCASTING = frozenset(f"stablehlo.{name}" for name in ("convolution", "gather", "scatter"))

# The factors of each dimension of a tensor.
Mapping = list[list[int]]


def pin(module: ir.Module) -> None:
    meshes, ops = meshes_of(module), walk(module.operation)
    for op in ops:
        _make_even(op, meshes)
    for op in ops:
        name = op.operation.name
        if name in _CARRIERS or name.startswith("sdy.") or not len(op.operands):
            continue
        values = [*op.results, *op.operands]
        used = list(dict.fromkeys(s.mesh for s in map(sharding_of, values) if s))
        if not used or any(is_unreduced(annotation_of(value)) for value in values):
            continue
        if len(used) > 1 or not _is_sound(op):
            _pin(op, used[0], meshes[used[0]])


def gather_between_meshes(module: ir.Module) -> None:
    """Shardy has no collective from one mesh to another, so such a value goes whole."""
    for op in walk(module.operation):
        source = sharding_of(op.operands[0]) if op.operation.name == "sdy.reshard" else None
        if source and source.mesh != Sharding.read(op.attributes["sharding"]).mesh:
            with ir.InsertionPoint(op), op.location:
                op.operands[0] = reshard(op.operands[0], replicated(source.mesh, op.result))


def _make_even(op: ir.OpView, meshes: dict[str, Mesh]) -> None:
    name, annotations = op.operation.name, result_annotations(op)
    is_fixed = name.startswith("sdy.") and name not in ("sdy.constant", "sdy.reshard")
    if is_fixed or not annotations or any(map(is_unreduced, annotations)):
        return
    even = []
    for result, (mesh, axes) in zip(op.results, map(Sharding.read, annotations), strict=True):
        even.append(Sharding(mesh, tuple(map(meshes[mesh].dividing, shape_of(result), axes))))
    annotate_results(op, even)


def _is_sound(op: ir.OpView) -> bool:
    if op.operation.name in _SOUND or SPLITS in op.attributes:
        return True
    if RULE not in op.attributes:
        return False
    rule = sdy.OpShardingRuleAttr(op.attributes[RULE])
    arrays = [m for m in _mappings(rule) if m]
    is_elementwise = all(mapping == arrays[0] for mapping in arrays)
    shapes = {tuple(shape_of(value)) for value in (*op.operands, *op.results)} - {()}
    return is_elementwise and len(shapes) == 1 and not _special_factors(rule)


def _mappings(rule: ir.Attribute) -> list[Mapping]:
    """Those of the operands, and then those of the results."""
    return [
        [list(sdy.DimMappingAttr(d).factor_indices) for d in sdy.TensorMappingAttr(t).dim_mappings]
        for t in (*rule.operand_mappings, *rule.result_mappings)
    ]


def _special_factors(rule: ir.Attribute) -> set[int]:
    return {*rule.reduction_factors, *rule.need_replication_factors, *rule.permutation_factors}


def _pin(op: ir.OpView, mesh_name: str, mesh: Mesh) -> None:
    values, count = [*op.operands, *op.results], len(op.operands)
    pinned = [replicated(mesh_name, value) for value in values]
    if RULE in op.attributes and len(op.results):
        rule = sdy.OpShardingRuleAttr(op.attributes[RULE])
        mappings, sizes = _mappings(rule), list(rule.factor_sizes)
        free = _free_factors(op, rule, mappings)
        chosen: dict[int, Axes] = {}
        # A result's sharding is what its users want, so it has the first say.
        for index in (*range(count, len(values)), *range(count)):
            wanted = sharding_of(values[index])
            if wanted is None or wanted.mesh != mesh_name:
                continue
            for factors, axes in zip(mappings[index], wanted.dimensions, strict=True):
                major, taken = _major(factors, sizes), sum(chosen.values(), ())
                if major in free and not chosen.get(major):
                    unused = tuple(axis for axis in axes if axis not in taken)
                    chosen[major] = mesh.dividing(sizes[major], unused)
        pinned = [
            Sharding(mesh_name, tuple(chosen.get(_major(f, sizes), ()) for f in mapping))
            for mapping in mappings
        ]
    _reshard_around(op, pinned[:count], pinned[count:])


def _major(factors: Sequence[int], sizes: Sequence[int]) -> int:
    return next((factor for factor in factors if sizes[factor] > 1), -1)


def _free_factors(op: ir.OpView, rule: ir.Attribute, mappings: list[Mapping]) -> set[int]:
    """The factors along which the op treats every slice alike and alone."""
    name, sizes, count = op.operation.name, list(rule.factor_sizes), len(op.operands)
    free = set(range(len(sizes))) - _special_factors(rule)
    for index, (value, mapping) in enumerate(
        zip([*op.operands, *op.results], mappings, strict=True)
    ):
        for size, factors in zip(shape_of(value), mapping, strict=True):
            free -= {factor for factor in factors if factor != _major(factors, sizes)}
            if len(factors) == 1 and sizes[factors[0]] != size:
                free -= set(factors)
        is_update = name == "stablehlo.scatter" and index == count - 1
        if mapping and (name not in _BROADCASTING or index >= count or is_update):
            free &= {factor for factors in mapping for factor in factors}
    if name == "stablehlo.convolution":
        numbers = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
        free -= {f for axis in numbers.output_spatial_dimensions for f in mappings[count][axis]}
        if attr(op, "feature_group_count") == 1:
            # The sum over the features. In the gradient of a kernel, that is the batch.
            free |= set(mappings[0][numbers.input_feature_dimension])
    return free


def _reshard_around(op: ir.OpView, takes: list[Sharding], gives: list[Sharding]) -> None:
    with op.location:
        with ir.InsertionPoint(op):
            for index, sharding in enumerate(takes):
                if sharding_of(op.operands[index]) != (sharding if sharding.divides else None):
                    op.operands[index] = reshard(op.operands[index], sharding)
        with ir.InsertionPoint.after(op):
            for result, sharding in zip(op.results, gives, strict=True):
                wanted = sharding_of(result) or replicated(sharding.mesh, result)
                if wanted != sharding:
                    moved = reshard(result, wanted)
                    result.replace_all_uses_except(moved, moved.owner.operation)
    if gives:
        annotate_results(op, gives)
