"""Turns the composites that `mps_opt.quantize` leaves in JAX's module into `mps.dequantize`."""

from jaxlib.mlir import ir

from ...dialects import mps
from ...dialects.hlo import Tensor
from ...dialects.rules import RuleError
from ...ir.ops import attr, functions, walk

DEQUANTIZE = "mps.dequantize"


def restore_packed(module: ir.Module) -> None:
    # The decompositions are named after the op, which spares most modules the walk.
    if not any(name.startswith(DEQUANTIZE) for name in functions(module)):
        return
    for op in walk(module):
        if op.operation.name == "stablehlo.composite" and attr(op, "name") == DEQUANTIZE:
            _restore(op)


def _restore(composite: ir.OpView) -> None:
    try:
        given = {a.name: a.attr.value for a in attr(composite, "composite_attributes", ())}
        (result,) = map(Tensor, composite.results)
        # With symbolic shapes, JAX passes the sizes first.
        w, scales, *biases = (x for x in Tensor.operands(composite) if x.ndim)
        with ir.InsertionPoint(composite), composite.location:
            restored = mps.dequantize(w, scales, *biases, **given, dtype=result.dtype)
    except (AttributeError, RuleError, TypeError, ValueError):
        return  # It only shares the name, so its decomposition says what it means.
    if restored.type == result.type:
        result.value.replace_all_uses_with(restored.value)
        composite.erase()
