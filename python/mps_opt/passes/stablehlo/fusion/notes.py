"""Notes on fused ops whose shapes miss a fast kernel."""

from jaxlib.mlir import ir

from ....ir import dtypes
from ....ir.ops import attr, producer, walk
from ....ir.sizes import in_every_case
from ....ir.types import type_of
from ....rewrite.report import Remark
from ....targets.fast_kernels import attention_kernel_miss, quantized_group_size

# Which operand holds the weights.
_WEIGHTS = {
    "mps.addmm": 2,
    "mps.gather": 0,
    "mps.gather_matmul": 1,
    "mps.ragged_matmul": 1,
    "stablehlo.dot_general": 1,
}
_MOVES = [f"stablehlo.{name}" for name in ("convert", "reshape", "transpose")]


def kernel_notes(module: ir.Module) -> list[Remark]:
    ops = walk(module.operation)
    notes = ((op, _note(op)) for op in ops)
    return _dense_notes(ops) + [
        Remark("note", op.name.removeprefix("mps."), note, op.location)
        for op, note in notes
        if note
    ]


def _dense_notes(ops: list[ir.OpView]) -> list[Remark]:
    """In a program with packed weights, the matrices of products that could not be packed."""
    sizes = {attr(op, "group_size") for op in ops if op.operation.name == "mps.dequantize"}
    notes: dict[ir.Value, Remark] = {}
    for op in ops if sizes else ():
        if (weights := _WEIGHTS.get(op.operation.name)) is not None:
            value = op.operands[weights]
            while (move := producer(value, *_MOVES)) is not None:
                value = move.operands[0]
            stored = type_of(value)
            is_matrix = len(stored.shape) in (2, 3) and dtypes.is_float(stored.dtype)
            misfits = [n for n in stored.shape[-2:] if isinstance(n, int) and n % min(sizes)]
            if is_matrix and misfits and producer(value) is None:
                reason = f"{misfits[-1]} is no multiple of the group size, {min(sizes)}"
                notes[value] = Remark(
                    "note", "quantize", f"{stored} stays dense: {reason}", op.location
                )
    return list(notes.values())


def _note(op: ir.OpView) -> str | None:
    name = op.operation.name
    if name not in ("mps.fused_attention", "mps.quantized_matmul"):
        return None
    shapes = [type_of(operand).shape for operand in op.operands]
    if name == "mps.fused_attention":
        reason = next(filter(None, in_every_case(lambda: attention_kernel_miss(*shapes[:3]))), None)
        return reason and f"Metal's fast kernel will not run: {reason}"
    group = shapes[1][1] // shapes[2][1]
    if quantized_group_size(group) is None:
        return f"the weights will be dequantised first: a group of {group} is no multiple of 32"
    return None
