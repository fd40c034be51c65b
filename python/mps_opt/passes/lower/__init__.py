"""--lower-to-mlx: StableHLO and mps ops become MLX calls.

Each module in `ops/` registers the lowerings of one family of ops.
"""

from jaxlib.mlir import ir

from ...dialects.devices import RECOMPUTES, TARGET
from ...errors import UnsupportedError
from ...ir.locations import describe
from ...ir.ops import functions, has_op
from ...ir.scripts import MARKER
from ...ir.symbolic import has_symbols
from ...registry import import_submodules
from ...rewrite.report import Report
from ...targets.selection import lowered_target
from ..cleanup import cleanup
from ..manager import run_step
from ..mlx.gpu import target_for
from ..stablehlo.inline import inline
from ..stablehlo.specialize import takes_dynamic_shapes
from .driver import lower_functions

_PREPARATION = (
    "mps-note-full-precision",
    "mps-static-shapes",
    "mps-flatten",
    "mps-store-narrow-types",
)


def lower(module: ir.Module, report: Report, *, target: str, channels_last: bool) -> None:
    record = target_for(module, target)
    if lowered_target(module) is not None:
        # An earlier release may have lowered it, knowing fewer of the GPU's faults.
        run_step("mlx-legalize", module, report)
        return
    import_submodules(f"{__name__}.ops")
    run_step("mps-partition", module, report)
    run_step("mps-symbolic-shapes", module, report)
    inline(module, report)
    _check_functions(module)
    for flag in _PREPARATION:
        run_step(flag, module, report)
    if has_op(module.operation, "stablehlo.optimization_barrier"):
        module.operation.attributes[RECOMPUTES] = ir.UnitAttr.get()
    lower_functions(module, record)
    if channels_last:
        run_step("mlx-channels-last", module, report)
    module.operation.attributes[TARGET] = ir.StringAttr.get(record.name)
    cleanup(module, report)
    run_step("mlx-legalize", module, report)


def _check_functions(module: ir.Module) -> None:
    for op in module.body.operations:
        if op.operation.name == "builtin.module" and MARKER not in op.attributes:
            reason = "a module inside a module is not lowered; --split-input-file takes several"
            raise UnsupportedError(reason, describe(op.location))
    for name, function in functions(module).items():
        if not len(function.regions[0].blocks):
            reason = "has no body"
        elif len(function.regions[0].blocks) > 1:
            reason = "has several blocks; write its branches as stablehlo.case or stablehlo.while"
        elif takes_dynamic_shapes(function) and not has_symbols(module):
            reason = "takes dynamic shapes; lower it for fixed ones, or run it with mps_opt.compile"
        else:
            continue
        raise UnsupportedError(f"@{name} {reason}", describe(function.location))
