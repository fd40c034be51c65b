"""Why an op belongs on the host."""

import math
import statistics
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....errors import UnsupportedError
from ....ir import dtypes
from ....ir.ops import body, operands, walk
from ....registry import import_submodules
from ....rewrite.report import Report
from ....targets.cost import Cost, cost_of
from ....targets.rates import HOST
from ....targets.records import Target
from ..._passes_gen import PASSES
from ...lower.driver import LOWERINGS
from ...lower.ops.custom_calls import CUSTOM_CALLS
from ...lower.ops.linalg.householder import is_part_of_plain_qr
from ...manager import run_step
from ..legalize.narrow import WIDTH_DEPENDENT
from . import kinds
from .estimates import Estimate, estimate, is_counted, steps_of
from .outline import function_of

MARKED = 'compute_on("device_host") asks for it'

# The rates are rough, so the host must win by this factor.
_MARGIN = 2
# What a loop whose length depends on data is taken to run for.
_ASSUMED_STEPS = 16
# A loop of so few steps, over a model's layers or Threefry's rounds, is straight-line code.
_FEW_STEPS = 8
# Before fusion only loops of this many ops are looked at, since no pattern matches a whole one.
_MANY_OPS = 256
# A generated kernel may run a loop with this much state in parallel lanes.
_MANY_LANES = 64
# No op is worth pricing for more launches than this.
_MOST_LAUNCHES_PER_OP = 8
# --mps-flatten and --mps-static-shapes replace these before the lowering.
_LEGALIZED = ("token", "after_all", "tuple", "tuple_element", "return", "async_done")


def may_matter(ops: Sequence[ir.Operation], *, early: bool) -> bool:
    """A quick look, which spares most programs the rest."""
    if any(
        op.name == "stablehlo.while" or kinds.FRONTEND_ATTRIBUTES in op.attributes for op in ops
    ):
        return True
    if early:
        return False
    views = (op.opview for op in ops)
    return any(kinds.is_linear_algebra(op) or _refusal(op) for op in views)


class Judge:
    """`early` is before fusion, when only the user's marks and evident cases are taken."""

    def __init__(self, gpu: Target, *, early: bool) -> None:
        self._gpu, self._early = gpu, early
        self._crossing = gpu.rates.seconds(waits=1) + HOST.seconds(waits=1)

    def reason(self, op: ir.OpView) -> str | None:
        found = MARKED if kinds.is_marked(op) else None if self._early else _refusal(op)
        is_priced = op.name == "stablehlo.while" or (
            not self._early and kinds.is_linear_algebra(op)
        )
        if not (found or is_priced) or not kinds.can_run_on_host(op):
            return None
        return found or (
            self._of_loop(op) if op.name == "stablehlo.while" else self._of_algebra(op)
        )

    def is_light(self, op: ir.OpView) -> bool:
        """Whether it may as well join a region that it touches."""
        if kinds.call_target(op).startswith("lapack_") and "trsm" not in kinds.call_target(op):
            return True  # No GPU would run it.
        rates = self._gpu.rates
        limit = rates.seconds(waits=1) if kinds.is_linear_algebra(op) else rates.seconds(launches=2)
        copying = HOST.seconds(bytes=max(kinds.bytes_crossing(op), default=0))
        is_small = max(estimate(op).seconds, copying) <= limit
        return is_small and kinds.can_run_on_host(op)

    def _of_loop(self, loop: ir.OpView) -> str | None:
        steps, inner = steps_of(loop), walk(loop)
        is_short = steps is not None and steps <= _FEW_STEPS
        if is_short and not any(map(_is_long_loop, inner)):
            return None
        if self._early and len(inner) < _MANY_OPS:
            return None
        host, rates = estimate(loop), self._gpu.rates
        repeats = _ASSUMED_STEPS if steps is None else 1
        # A loop that only counts to a bound that is not known yet waits once, not at each step.
        spared = rates.wait_seconds * (1 - 1 / repeats) * is_counted(loop)
        waiting = rates.seconds(waits=host.open_loops) - spared
        least = waiting + rates.launch_seconds * host.fewest_launches
        if _state_size(loop) < _MANY_LANES and self._pays(loop, least, host, repeats):
            return _bound_by(math.ceil(host.fewest_launches), host.open_loops, steps, "at least ")
        most = waiting + rates.seconds(launches=_MOST_LAUNCHES_PER_OP * host.ops)
        if self._early or not self._pays(loop, most, host, repeats):
            return None
        cost = self._price(loop)
        if isinstance(cost, str) or not self._pays(loop, cost.seconds - spared, host, repeats):
            return None  # What MLX refuses inside the loop gets a region of its own.
        return _bound_by(cost.launches, cost.waits, steps)

    def _of_algebra(self, op: ir.OpView) -> str | None:
        if is_part_of_plain_qr(op):
            return None  # Priced alone, either half would be a loop over columns.
        cost = self._price(op)
        if isinstance(cost, str):
            return cost
        if not self._pays(op, cost.seconds, estimate(op), 1):
            return None
        return f"on a GPU this linear algebra takes {_counted(cost.launches, cost.waits)}"

    def _pays(self, op: ir.OpView, gpu_seconds: float, host: Estimate, repeats: int) -> bool:
        crossing = self._crossing + HOST.seconds(bytes=sum(kinds.bytes_crossing(op)))
        return repeats * gpu_seconds > _MARGIN * (repeats * host.seconds + crossing)

    def _price(self, op: ir.OpView) -> Cost | str:
        """What the op costs as the pipeline would lower it, or why it would not."""
        probe, report = function_of([op], list(op.results)).module, Report()
        try:
            run_step("lower-to-mlx", probe, report, target=self._gpu.name)
        except UnsupportedError as refusal:
            return f"MLX cannot compute {refusal.message.splitlines()[0]}"
        for flag in filter(
            PASSES.__contains__, ("mlx-expose-lanes", "mlx-tune", "mlx-form-kernels")
        ):
            run_step(flag, probe, report)
        return cost_of(probe)


def _refusal(op: ir.OpView) -> str | None:
    """What MLX lacks for this op, the ops in a loop or a branch aside."""
    import_submodules("mps_opt.passes.lower.ops")
    name, target = op.name, kinds.call_target(op)
    if not name.startswith(("stablehlo.", "chlo.")) or name.endswith(_LEGALIZED):
        return None
    types = filter(None, map(kinds.tensor_type, (*operands(op), *op.results)))
    for dtype in {dtype for _, dtype in types} - dtypes.MLX_DTYPES:
        if dtype == dtypes.C128 or (target or name).endswith(WIDTH_DEPENDENT):
            return f"MLX has no {dtype}"
    if target:
        return None if target in CUSTOM_CALLS else f"MLX has no @{target}"
    return None if name in LOWERINGS or ".dynamic_" in name else f"MLX has no {name}"


def _is_long_loop(op: ir.OpView) -> bool:
    return op.name == "stablehlo.while" and (steps_of(op) or _FEW_STEPS + 1) > _FEW_STEPS


def _state_size(loop: ir.OpView) -> float:
    """The typical size of what it computes on, which a counter or a stack of rows is not."""
    sizes = [kinds.size_of(x) for op in body(loop, 1).operations for x in op.results]
    return statistics.median(sizes or [0])


def _bound_by(launches: int, waits: int, steps: int | None, bound: str = "") -> str:
    subject = "each step of this loop takes" if steps is None else f"these {steps} steps take"
    return f"on a GPU {subject} {bound}{_counted(launches, waits)}, on small arrays"


def _counted(launches: int, waits: int) -> str:
    return f"{launches} launch{'es' * (launches != 1)} and {waits} wait{'s' * (waits != 1)}"
