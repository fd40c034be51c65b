"""Splits a program into functions that `mx.compile` can trace, and the control flow around them.

A trace cannot read a value or have an effect, and it unrolls loops. So `mlx.while`, `mlx.switch`,
effects and long counted loops stay outside, and each stretch between them becomes a function.
Beside a GPU, so does arithmetic on the CPU stream: fusing it would take a C++ compiler.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from jaxlib.mlir import ir

from ....dialects.access import SPECS
from ....dialects.build import TO_ATTRIBUTE
from ....dialects.devices import STREAM
from ....errors import InvalidModuleError
from ....ir.locations import describe
from ....ir.ops import attr, blocks, body, functions
from ....rewrite.report import Report
from ....targets.selection import lowered_target
from .outline import CONSTANT, Outliner, erase_unused_constants

# On a function: it is safe to compile.
COMPILE = "mlx.compile"
# On a counted loop: after how many steps the carried values are sent to the device. A power
# of two.
EVALUATE_EVERY = "mlx.evaluate_every"

# mx.compile recurses along the graph, and overflows the stack somewhere above 30,000 ops in a row.
MAX_TRACED_CALLS = 20_000
MAX_UNROLLED_STEPS = 32
MAX_UNROLLED_CALLS = 1024
# Enough work to pay for a submission to the device, and few enough to keep the graph small.
CALLS_PER_EVALUATION = 256
# Python allows 20 nested blocks, and a reader far fewer.
MAX_NESTING = 3

_NEVER_FUSED = ("mlx.at", "mlx.fft.", "mlx.index", "mlx.linalg.", "mlx.setitem")


class Cost(NamedTuple):
    calls: int
    traceable: bool
    nesting: int = 0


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
        self._has_gpu = target is not None and target.has_gpu
        self._callees: dict[str, Cost] = {}
        self._region_ops: dict[ir.OpView, Cost] = {}

    def run(self, name: str, function: ir.OpView) -> None:
        cost = self._block_cost(body(function))
        if cost.calls > MAX_TRACED_CALLS:
            cost = cost._replace(traceable=False)
        self._callees[name] = cost
        if not cost.traceable:
            self._split(function, body(function), "part", 0)
            erase_unused_constants(function)
        elif cost.calls:
            function.attributes[COMPILE] = ir.UnitAttr.get()

    def _block_cost(self, block: ir.Block) -> Cost:
        *ops, _ = block.operations
        costs = [Cost(0, True), *map(self._cost, ops)]
        calls, traceable, nesting = zip(*costs, strict=True)
        return Cost(sum(calls), all(traceable), max(nesting))

    def _cost(self, op: ir.OpView) -> Cost:
        name = op.operation.name
        if not name.startswith("mlx."):
            message = f"{name} is not an MLX call; lower the module first"
            raise InvalidModuleError(message, describe(op.location))
        if name == "mlx.call":
            return self._callees[attr(op, "function")]
        if self._has_gpu and STREAM in op.attributes and not name.startswith(_NEVER_FUSED):
            return Cost(CALLS_PER_EVALUATION if len(op.regions) else 1, False)
        if not SPECS[name].has_regions:
            return Cost(int(name != CONSTANT), SPECS[name].pure)
        if op not in self._region_ops:
            self._region_ops[op] = self._region_cost(op)
        return self._region_ops[op]

    def _region_cost(self, op: ir.OpView) -> Cost:
        if op.name != "mlx.for" or attr(op, "steps") is None:
            return Cost(CALLS_PER_EVALUATION, False)
        steps, step = attr(op, "steps"), self._block_cost(body(op))
        calls = steps * (step.calls + 1)
        is_short = steps <= MAX_UNROLLED_STEPS and calls <= MAX_UNROLLED_CALLS
        return Cost(calls, step.traceable and is_short and step.nesting < 2, step.nesting + 1)

    def _split(self, function: ir.OpView, block: ir.Block, name: str, depth: int) -> None:
        *ops, _ = block.operations
        ops = [op for op in ops if op.name != CONSTANT]
        for traceable, group in groupby(ops, lambda op: self._cost(op).traceable):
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
            calls += (own := self._cost(op).calls)
            if calls > MAX_TRACED_CALLS:
                stretches.append([])
                calls = own
            stretches[-1].append(op)
        return stretches

    def _split_regions(self, function: ir.OpView, op: ir.OpView, depth: int) -> None:
        if not len(op.regions):
            return
        if op.name == "mlx.for":
            period = CALLS_PER_EVALUATION // (self._block_cost(body(op)).calls + 1)
            op.attributes[EVALUATE_EVERY] = TO_ATTRIBUTE["int"](1 << (period // 2).bit_length())
        if depth == MAX_NESTING:
            function, depth = self._outliner.extract(function, "nested", [op]), 0
        for index, block in enumerate(blocks(op)):
            is_condition = op.name == "mlx.while" and index == 0
            name = "branch" if op.name == "mlx.switch" else "go_on" if is_condition else "loop_step"
            self._split(function, block, name, depth + 1)
