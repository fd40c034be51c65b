"""--lower-to-mlx: StableHLO and mps ops become MLX calls.

Each module in `ops/` registers the lowerings of one family of ops.
"""

from jaxlib.mlir import ir

from ...dialects.devices import TARGET
from ...errors import MpsOptError, UnsupportedError
from ...ir.locations import describe
from ...ir.ops import functions
from ...ir.scripts import MARKER
from ...registry import import_submodules
from ...rewrite.report import Report
from ...targets.selection import lowered_target, resolve_target
from ..cleanup import cleanup
from ..mlx.channels import keep_channels_last
from ..mlx.gpu import legalize
from ..stablehlo.full_precision import note_full_precision
from ..stablehlo.inline import inline
from ..stablehlo.legalize.flatten import flatten
from ..stablehlo.legalize.narrow import store_narrow_types
from ..stablehlo.legalize.static_shapes import make_shapes_static
from ..stablehlo.specialize import takes_dynamic_shapes
from .driver import lower_functions


def lower(module: ir.Module, report: Report, *, target: str) -> None:
    if (done := lowered_target(module)) is not None:
        if target not in ("auto", done.name):
            raise MpsOptError(f"the module is already lowered for {done.name}, not for {target}")
        return
    record = resolve_target(target)
    import_submodules(f"{__name__}.ops")
    inline(module, report)
    _check_functions(module)
    note_full_precision(module)
    make_shapes_static(module)
    flatten(module)
    store_narrow_types(module)
    lower_functions(module, record)
    keep_channels_last(module)
    module.operation.attributes[TARGET] = ir.StringAttr.get(record.name)
    cleanup(module, report)
    if record.has_gpu:
        legalize(module, record)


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
        elif takes_dynamic_shapes(function):
            reason = "takes dynamic shapes; lower it for fixed ones, or run it with mps_opt.compile"
        else:
            continue
        raise UnsupportedError(f"@{name} {reason}", describe(function.location))
