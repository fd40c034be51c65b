"""Tunes the forward calls of attention for training, where memory is short."""

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import attributes_of, group_operands
from ....dialects.array import Array
from ....ir.ops import attr, operands, users
from ...lower.query_blocks import query_blocks
from .kernel_choice import kernel_of_attention

_MOST_QUERIES_AT_ONCE, _MOST_SCORES_AT_ONCE = 512, 1 << 22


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
            q, k, v, cotangent = arrays
            return mlx.vjp_attention(q, k, v, cotangent, Array(forward.result), **named)
    return None


def bound_attention_memory(op: ir.OpView) -> Array | None:
    """Without a kernel, MLX would hold all the scores at once."""
    q, k, v, mask, sinks = group_operands(op, Array.operands(op))
    named, (queries, keys) = attributes_of(op), (q.shape[2], k.shape[2])
    is_large = (
        queries > _MOST_QUERIES_AT_ONCE and q.size // q.shape[3] * keys > _MOST_SCORES_AT_ONCE
    )
    if not is_large or named["for_gradient"] or kernel_of_attention(op, queries) is not None:
        return None
    causal, window = named["causal"], max(named["window_size"], 0)
    results: list[Array] = []
    for block in query_blocks(queries, keys, causal, window):
        own = q.along(2, block.queries)
        own = mlx.depends(own, results[-1:]) if results else own
        own_k, own_v = (x.along(2, block.keys) for x in (k, v))
        own_mask = None if mask is None else block.of(mask)
        if window and not causal:  # MLX aligns the last query with the last key.
            own_mask = block.band(queries, keys, causal, window)
        options = {"causal": causal, "window_size": named["window_size"] if causal else -1}
        results.append(
            mlx.fast_scaled_dot_product_attention(
                own, own_k, own_v, own_mask, sinks, scale=named["scale"], **options
            )
        )
    return mlx.concatenate(results, 2)
