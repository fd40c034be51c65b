"""Which of its target's kernels a call would get."""

from jaxlib.mlir import ir

from ....dialects.access import group_operands
from ....dialects.array import Array
from ....dialects.devices import TARGET
from ....ir.ops import attr
from ....targets.fast_kernels import AttentionKernel, attention_kernel
from ....targets.records import TARGETS


def kernel_of_attention(op: ir.OpView, queries: int) -> AttentionKernel | None:
    """The kernel of this call, if it had so many queries."""
    module = op.operation
    while module.parent is not None:
        module = module.parent
    target = TARGETS.get(attr(module, TARGET))
    q, k, v, mask, _ = group_operands(op, Array.operands(op))
    kernel = attention_kernel(
        target.attention_kernels if target else (),
        (*q.shape[:2], queries, q.shape[3]),
        k.shape,
        v.shape,
        q.dtype,
        has_mask=mask is not None,
        has_window=attr(op, "window_size", -1) > 0,
    )
    return None if kernel and kernel.must_be_forced > attr(op, "force_fused", False) else kernel
