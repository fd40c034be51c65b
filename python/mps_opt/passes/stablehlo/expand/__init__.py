"""--mps-expand: each mps op's definition in plain StableHLO."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from jaxlib.mlir import ir

from ....dialects.access import attributes_of, group_operands
from ....dialects.hlo import Tensor
from ....ir.ops import walk
from ....registry import import_submodules
from ....rewrite.report import Report

Expansion = TypeVar("Expansion", bound=Callable[..., Tensor | Sequence[Tensor]])

EXPANSIONS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {}


def expands(name: str) -> Callable[[Expansion], Expansion]:
    """Registers an expansion. It takes the op's operands, and its attributes as keywords."""

    def register(function: Expansion) -> Expansion:
        EXPANSIONS[name] = function
        return function

    return register


def expand(module: ir.Module, report: Report) -> None:
    for op in walk(module.operation):
        if op.operation.name.startswith("mps."):
            expand_op(op)


def expand_op(op: ir.OpView) -> None:
    import_submodules(__name__)
    with ir.InsertionPoint(op), op.location:
        operands = group_operands(op, Tensor.operands(op))
        results = EXPANSIONS[op.name](*operands, **attributes_of(op))
    for old, new in zip(
        op.results, [results] if isinstance(results, Tensor) else results, strict=True
    ):
        old.replace_all_uses_with(new.value)
    op.erase()
