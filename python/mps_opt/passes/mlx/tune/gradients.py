"""Lets a backward pass use what its forward pass has computed."""

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import attributes_of
from ....dialects.array import Array
from ....ir.ops import attr, operands, users


def share_attention_with_gradient(op: ir.OpView) -> list[Array] | None:
    arrays, named = Array.operands(op), attributes_of(op)
    for forward in users(op.operands[0]) if len(arrays) == 4 else ():
        if (
            forward.name == "mlx.fast.scaled_dot_product_attention"
            and operands(forward) == operands(op)[:3]
            and attr(forward, "window_size", -1) == -1
            and all(attributes_of(forward)[name] == named[name] for name in ("scale", "causal"))
            and forward.operation.block == op.operation.block
            and forward.operation.is_before_in_block(op.operation)
        ):
            forward.attributes["for_gradient"] = ir.BoolAttr.get(True)
            forward.attributes["force_fused"] = ir.BoolAttr.get(named["force_fused"])
            return mlx.vjp_attention(*arrays, Array(forward.result), **named)
    return None
