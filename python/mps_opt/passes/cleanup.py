"""Merges equal ops and erases dead ones. MLIR does this only for the dialects it knows."""

from collections.abc import Hashable

from jaxlib.mlir import ir

from ..dialects.access import SPECS
from ..dialects.devices import TARGET
from ..ir import dtypes
from ..ir.constants import read_constant
from ..ir.context import run_native
from ..ir.ops import blocks, functions, is_unused, operands, walk
from ..ir.types import type_of
from ..rewrite.report import Report

# The ops of each enclosing block by their identities, the innermost block last.
Scopes = list[dict[Hashable, ir.OpView]]


def cleanup(module: ir.Module, report: Report) -> bool:
    """Says whether any op of ours was merged or erased."""
    if TARGET in module.operation.attributes:
        return _clean_own_ops(module)  # A lowered module has no other ops to take turns with.
    changed = False
    run_native(module, "cse")
    while _clean_own_ops(module):
        changed = True
        run_native(module, "cse")
    return changed


def clean_function(function: ir.OpView) -> bool:
    """Merges and erases only our own ops, and says whether it did."""
    return sum(_clean_block(block, [{}]) for block in blocks(function)) > 0


def _clean_own_ops(module: ir.Module) -> bool:
    return sum(map(clean_function, functions(module).values())) > 0


def _clean_block(block: ir.Block, visible: Scopes) -> bool:
    changed, own = False, []
    for op in block.operations:
        if len(op.regions):
            for inner in blocks(op):
                changed |= _clean_block(inner, [*visible, {}])
        spec = SPECS.get(op.operation.name)
        if spec is not None and spec.pure:
            earlier = _first_of_its_kind(op, visible)
            if earlier is not op:
                for old, new in zip(op.results, earlier.results, strict=True):
                    old.replace_all_uses_with(new)
        if spec is not None and (spec.pure or spec.has_regions):
            own.append(op)
    for op in reversed(own):
        if is_unused(op) and not (len(op.regions) and _has_effects(op)):
            op.erase()
            changed = True
    return changed


def _first_of_its_kind(op: ir.OpView, visible: Scopes) -> ir.OpView:
    identity = _identity(op)
    for outer in visible[:-1]:
        if identity in outer:
            return outer[identity]
    return visible[-1].setdefault(identity, op)


def _has_effects(op: ir.OpView) -> bool:
    specs = (SPECS.get(inner.operation.name) for inner in walk(op))
    return not all(s and (s.pure or s.has_regions or s.name == "mlx.yield") for s in specs)


def _identity(op: ir.OpView) -> Hashable:
    name = op.name
    if name == "mlx.array" and dtypes.kind(type_of(op.result).dtype) == "complex":
        return name, op.result.type, read_constant(op).tobytes()
    return name, *operands(op), *op.attributes.items()
