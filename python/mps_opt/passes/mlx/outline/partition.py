"""Splits a program into functions that `mx.compile` can trace, and the control flow around them.

Each stretch of traceable ops becomes a function.
"""

from collections.abc import Iterable
from itertools import groupby

from jaxlib.mlir import ir

from ....dialects.build import TO_ATTRIBUTE
from ....errors import InvalidModuleError
from ....ir.locations import describe
from ....ir.ops import blocks, body, functions
from ....rewrite.report import Report
from ....targets.cost import tracing
from ....targets.selection import lowered_target
from .outline import CONSTANT, Outliner, erase_unused_constants

# On a function: it is safe to compile.
COMPILE = "mlx.compile"
# On a counted loop: after how many steps the carried values are sent to the device. A power
# of two.
EVALUATE_EVERY = "mlx.evaluate_every"

# Python allows 20 nested blocks, and a reader far fewer.
MAX_NESTING = 3
_BRANCHES = ("mlx.if", "mlx.switch")


def partition(module: ir.Module, report: Report) -> bool:
    partitioner, named = _Partitioner(module), functions(module)
    for name, function in named.items():
        if len(list(blocks(function))) != 1:
            raise InvalidModuleError(f"@{name} must have one block", describe(function.location))
        partitioner.run(name, function)
    return len(functions(module)) > len(named)


class _Partitioner:
    def __init__(self, module: ir.Module) -> None:
        self._outliner = Outliner(module)
        target = lowered_target(module)
        has_gpu = target is not None and target.has_gpu
        self._tracer = tracing.Tracer(functions(module), has_gpu=has_gpu)

    def run(self, name: str, function: ir.OpView) -> None:
        trace = self._tracer.function(name)
        if not trace.traceable:
            self._split(function, body(function), "part", 0)
            erase_unused_constants(function)
        elif trace.calls:
            function.attributes[COMPILE] = ir.UnitAttr.get()

    def _split(self, function: ir.OpView, block: ir.Block, name: str, depth: int) -> None:
        *ops, _ = block.operations
        ops = [op for op in ops if op.name != CONSTANT]
        for traceable, group in groupby(ops, lambda op: self._tracer.op(op).traceable):
            if not traceable:
                for op in list(group):
                    self._split_regions(function, op, depth)
                continue
            for stretch in self._bounded(group):
                if len(stretch) > 1 or len(stretch[0].regions):
                    outlined = self._outliner.extract(function, name, stretch)
                    outlined.attributes[COMPILE] = ir.UnitAttr.get()

    def _bounded(self, ops: Iterable[ir.OpView]) -> list[list[ir.OpView]]:
        stretches: list[list[ir.OpView]] = [[]]
        calls = 0
        for op in ops:
            calls += (own := self._tracer.op(op).calls)
            if calls > tracing.MAX_TRACED_CALLS:
                stretches.append([])
                calls = own
            stretches[-1].append(op)
        return stretches

    def _split_regions(self, function: ir.OpView, op: ir.OpView, depth: int) -> None:
        if not len(op.regions):
            return
        if op.name == "mlx.for":
            period = tracing.CALLS_PER_EVALUATION // (self._tracer.block(body(op)).calls + 1)
            op.attributes[EVALUATE_EVERY] = TO_ATTRIBUTE["int"](1 << (period // 2).bit_length())
        if depth == MAX_NESTING:
            function, depth = self._outliner.extract(function, "nested", [op]), 0
        for index, block in enumerate(blocks(op)):
            is_condition = op.name == "mlx.while" and index == 0
            name = "branch" if op.name in _BRANCHES else "go_on" if is_condition else "loop_step"
            self._split(function, block, name, depth + 1)
