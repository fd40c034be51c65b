"""How long an op would take on the host, and bounds on its launches that need no lowering.

As in the cost model, a loop whose length depends on data counts as one step.
"""

import math
from typing import NamedTuple

from jaxlib.mlir import ir

from ....analysis import loops
from ....dialects.hlo import DotDimensions
from ....ir.ops import blocks
from ....ir.types import NotAStaticTensorError, type_of
from ....targets.rates import HOST
from .kinds import CONTROL_FLOW, call_target, is_linear_algebra, size_of
from .threefry import THREEFRY_CALLS


def _stablehlo(names: str) -> frozenset[str]:
    return frozenset(f"stablehlo.{name}" for name in names.split())


_VIEWS = _stablehlo("broadcast_in_dim constant iota reshape return slice transpose")
# Each of these ends one of MLX's kernels.
_UNFUSED = _stablehlo(
    "concatenate convolution custom_call dot_general dynamic_slice dynamic_update_slice fft gather "
    "pad reduce reduce_window scatter sort"
)
_TRANSCENDENTAL = _stablehlo(
    "atan2 cosine exponential exponential_minus_one log log_plus_one logistic power sine tanh"
)
_PICKING = _stablehlo("dynamic_slice gather") | {"mps.gather"}
_PRODUCT_WORDS = ("mm", "matmul", "attention", "dot", "convolution")

# Flops, at the rate of a product, that take as long as one element of these.
_TRANSCENDENTAL_FLOPS, _THREEFRY_FLOPS, _SORT_FLOPS = 50, 400, 400
# The most elementwise ops that one of MLX's kernels is likely to hold.
_OPS_PER_KERNEL = 16


class Estimate(NamedTuple):
    seconds: float = 0.0
    fewest_launches: float = 0.0
    # No lowering that is worth a look takes more than a few launches for each of these.
    ops: int = 0
    open_loops: int = 0

    def __add__(self, other: "Estimate") -> "Estimate":  # type: ignore[override]
        return Estimate(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[arg-type]


def estimate(op: ir.OpView) -> Estimate:
    name = op.name
    if name in _VIEWS:
        return Estimate()
    if name == "mps.host":
        return Estimate(op.attributes["seconds"].value, ops=1)
    if name not in CONTROL_FLOW:
        flops, elements = _work(op)
        seconds = HOST.seconds(launches=1, flops=flops, bytes=4 * elements)
        return Estimate(seconds, 1 if name in _UNFUSED else 1 / _OPS_PER_KERNEL, 1)
    parts = [sum(map(estimate, block.operations), Estimate()) for block in blocks(op)]
    if name != "stablehlo.while":
        return max(parts)
    steps = steps_of(op)
    seconds, launches, ops, open_loops = sum(parts, Estimate(open_loops=steps is None))
    steps = 1 if steps is None else steps
    return Estimate(steps * seconds, steps * launches, steps * ops, steps * open_loops)


def steps_of(loop: ir.OpView) -> int | None:
    try:
        return loops.trip_count(loop)
    except NotAStaticTensorError:
        return None


def is_counted(loop: ir.OpView) -> bool:
    try:
        return loops.bound_of(loop) is not None
    except NotAStaticTensorError:
        return False


def _work(op: ir.OpView) -> tuple[int, int]:
    """Its flops, and the elements that it passes over."""
    name, read = op.name, [size_of(x) for x in op.operands]
    written = sum(map(size_of, op.results))
    if name in _PICKING:
        return 0, written
    if name == "stablehlo.dynamic_update_slice":
        return 0, read[1]
    if name == "stablehlo.scatter":
        return _TRANSCENDENTAL_FLOPS * read[-1], read[-1]
    return _flops(op, written) if written else 0, max(*read, written, 0)


def _flops(op: ir.OpView, written: int) -> int:
    name = op.name
    if name == "stablehlo.dot_general":
        shape = type_of(op.operands[0]).shape
        return 2 * written * math.prod(shape[axis] for axis in DotDimensions.of(op).lhs_contracting)
    if is_linear_algebra(op):
        return 2 * written * min(type_of(op.operands[0]).shape[-2:], default=1)
    if name == "stablehlo.convolution":
        kernel = type_of(op.operands[1]).shape
        return 2 * written * math.prod(kernel) // max(*kernel, 1)
    if name.endswith(_PRODUCT_WORDS):
        return 2 * written * max(max(type_of(x).shape[-2:], default=1) for x in op.operands)
    if name in ("stablehlo.sort", "stablehlo.fft", "stablehlo.reduce_window"):
        return _SORT_FLOPS * written
    if call_target(op) in THREEFRY_CALLS:
        return _THREEFRY_FLOPS * written
    is_costly = name in _TRANSCENDENTAL or not name.startswith("stablehlo.")
    return _TRANSCENDENTAL_FLOPS * written * is_costly
