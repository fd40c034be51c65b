"""Notes on fused ops whose shapes miss a fast kernel."""

from jaxlib.mlir import ir

from ....ir.ops import walk
from ....ir.types import type_of
from ....rewrite.report import Remark
from ....targets.fast_kernels import attention_kernel_miss, quantized_group_size


def kernel_notes(module: ir.Module) -> list[Remark]:
    notes = ((op, _note(op)) for op in walk(module.operation))
    return [
        Remark("note", op.name.removeprefix("mps."), note, op.location)
        for op, note in notes
        if note
    ]


def _note(op: ir.OpView) -> str | None:
    name = op.operation.name
    if name not in ("mps.fused_attention", "mps.quantized_matmul"):
        return None
    shapes = [type_of(operand).shape for operand in op.operands]
    if name == "mps.fused_attention":
        reason = attention_kernel_miss(*shapes[:3])
        return reason and f"Metal's fast kernel will not run: {reason}"
    group = shapes[1][1] // shapes[2][1]
    if quantized_group_size(group) is None:
        return f"the weights will be dequantised first: a group of {group} is no multiple of 32"
    return None
