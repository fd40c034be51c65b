"""Turns ops whose shape operands are constant into their static forms."""

import contextlib

from jaxlib.mlir import ir

from ....ir.context import run_native
from ....ir.ops import walk
from ....rewrite.report import Report

_TAKE_SHAPES = {
    "stablehlo.real_dynamic_slice",
    *(
        f"stablehlo.dynamic_{name}"
        for name in ("broadcast_in_dim", "conv", "gather", "iota", "pad", "reshape")
    ),
}


def make_shapes_static(module: ir.Module, report: Report) -> bool:
    if not any(op.operation.name in _TAKE_SHAPES for op in walk(module.operation)):
        return False
    for pipeline in ("stablehlo-refine-shapes", "func.func(stablehlo-canonicalize-dynamism)"):
        # An op that stays dynamic is refused by the lowering, with its location.
        with contextlib.suppress(ir.MLIRError):
            run_native(module, pipeline)
    return True
