"""Which ops `mx.compile` can trace.

A trace cannot read a value or have an effect, and it unrolls loops. So `mlx.while`, `mlx.switch`,
effects and long counted loops stay outside. Beside a GPU, so does arithmetic on the CPU stream:
fusing it would take a C++ compiler.
"""

from collections.abc import Mapping
from typing import NamedTuple

from jaxlib.mlir import ir

from ...dialects.access import SPECS
from ...dialects.devices import STREAM
from ...errors import InvalidModuleError
from ...ir.locations import describe
from ...ir.ops import attr, blocks, body

# mx.compile recurses along the graph, and overflows the stack somewhere above 30,000 ops in a row.
MAX_TRACED_CALLS = 20_000
MAX_UNROLLED_STEPS = 32
MAX_UNROLLED_CALLS = 1024
# Enough work to pay for a submission to the device, and few enough to keep the graph small.
CALLS_PER_EVALUATION = 256

_NEVER_FUSED = ("mlx.at", "mlx.fft.", "mlx.index", "mlx.linalg.", "mlx.setitem")


class Trace(NamedTuple):
    # The size of the lazy graph, views included.
    calls: int
    traceable: bool
    nesting: int = 0


# The ops whose name says it all, on the target's own stream.
_PLAIN = {
    name: Trace(int(name != "mlx.array"), spec.pure)
    for name, spec in SPECS.items()
    if name.startswith("mlx.") and not spec.has_regions and name not in ("mlx.call", "mlx.kernel")
}


class Tracer:
    """Remembers its answers, so they hold for functions and loops as they were when first seen."""

    def __init__(self, functions: Mapping[str, ir.OpView], *, has_gpu: bool) -> None:
        self._functions, self._has_gpu = functions, has_gpu
        self._callees: dict[str, Trace] = {}
        self._region_ops: dict[ir.OpView, Trace] = {}

    def function(self, name: str) -> Trace:
        if name not in self._callees:
            trace = self.block(body(self._functions[name]))
            fits = trace.calls <= MAX_TRACED_CALLS
            self._callees[name] = trace._replace(traceable=trace.traceable and fits)
        return self._callees[name]

    def block(self, block: ir.Block) -> Trace:
        *ops, _ = block.operations
        calls, traceable, nesting = zip(Trace(0, True), *map(self.op, ops), strict=True)
        return Trace(sum(calls), all(traceable), max(nesting))

    def op(self, op: ir.OpView) -> Trace:
        name = op.name
        if name in _PLAIN and not (self._has_gpu and STREAM in op.attributes):
            return _PLAIN[name]
        if not name.startswith("mlx."):
            message = f"{name} is not an MLX call; lower the module first"
            raise InvalidModuleError(message, describe(op.location))
        if name == "mlx.call":
            return self.function(attr(op, "function"))
        if name == "mlx.kernel":
            # On the CPU it needs its inputs' values. Anywhere, its plain calls may have to run.
            plain = self.function(attr(op, "function"))
            return plain._replace(traceable=plain.traceable and self._has_gpu)
        if self._has_gpu and STREAM in op.attributes and not name.startswith(_NEVER_FUSED):
            return Trace(CALLS_PER_EVALUATION if len(op.regions) else 1, False)
        if name in _PLAIN:
            return _PLAIN[name]
        if op not in self._region_ops:
            self._region_ops[op] = self._region_op(op)
        return self._region_ops[op]

    def _region_op(self, op: ir.OpView) -> Trace:
        if op.name == "mlx.if":  # Sizes are known while tracing.
            calls, traceable, nesting = zip(*map(self.block, blocks(op)), strict=True)
            return Trace(max(calls), all(traceable), max(nesting))
        if op.name != "mlx.for" or not isinstance(attr(op, "steps"), int):
            return Trace(CALLS_PER_EVALUATION, False)
        steps, step = attr(op, "steps"), self.block(body(op))
        calls = steps * (step.calls + 1)
        is_short = steps <= MAX_UNROLLED_STEPS and calls <= MAX_UNROLLED_CALLS
        return Trace(calls, step.traceable and is_short and step.nesting < 2, step.nesting + 1)
