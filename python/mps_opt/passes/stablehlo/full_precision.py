"""Notes that a module's float32 products must not take the newest GPUs' reduced-precision path.

MLX has one switch for that, which it reads as it evaluates, so the note is on the whole module.
"""

from jaxlib.mlir import ir

from ...dialects.devices import FULL_PRECISION
from ...ir.ops import attr, operations
from ...rewrite.report import Report

_PRODUCTS = frozenset(
    {"chlo.ragged_dot", "stablehlo.convolution", "stablehlo.dot", "stablehlo.dot_general"}
)
_LINEAR_ALGEBRA = frozenset({"stablehlo.custom_call", "stablehlo.triangular_solve"})


def note_full_precision(module: ir.Module, report: Report) -> bool:
    """Runs before fusion too, because a fused op no longer tells what its dots asked for."""
    attributes = module.operation.attributes
    if FULL_PRECISION in attributes or not any(map(_needs_it, operations(module.operation))):
        return False
    attributes[FULL_PRECISION] = ir.UnitAttr.get()
    return True


def _needs_it(op: ir.Operation) -> bool:
    name = op.name
    if name in _PRODUCTS:
        asked = _asks_for_it(op)
    elif name in _LINEAR_ALGEBRA:
        asked = attr(op, "call_target_name", "lapack_").startswith("lapack_")
    else:
        return False
    return asked and any(str(value.type).endswith("xf32>") for value in op.operands)


def _asks_for_it(op: ir.Operation) -> bool:
    algorithm = str(attr(op, "algorithm", ""))
    if algorithm:
        is_split = "num_primitive_operations = 1," not in algorithm
        return is_split or "precision_type = f32" in algorithm or "f64" in algorithm
    return "HIGHEST" in str(attr(op, "precision_config", ""))
