"""What the calls of a backward pass cost."""

import math

from ...ir.ops import attr
from ..fast_kernels import DELTA_HEAD_SIZE, DELTA_HEADS
from .graph import Call, Lazy, Work, costs

# An estimate of how often the delta rule's backward kernel keeps a state.
_TOKENS_TO_A_CHECKPOINT = 16


@costs("mlx.depends")
def depends(call: Call) -> Lazy:
    x, *dependencies = call.operands
    view = call.view(x, x.type, x.strides)
    view.node.inputs += dependencies
    return view


@costs("mlx.vjp.attention")
def attention(call: Call) -> list[Lazy]:
    """One launch, as MLX's graph shows it. Metal's takes a few for each block of scores."""
    q, k, v, cotangent, *output = call.operands
    products = 2 * q.size * k.shape[2]
    output = output or call.kernel(Work(2 * products), [q, k, v], cotangent.type)
    return call.kernel(Work(5 * products), [q, k, v, cotangent, *output], *call.results)


@costs("mlx.vjp.cross_entropy")
def cross_entropy(call: Call) -> list[Lazy]:
    """The kernel reads the loss, which `mx.compile` shares with any forward call."""
    logits, targets, cotangent = call.operands
    inputs = [call.in_order(logits), targets, call.in_order(cotangent)]
    readers = [use.owner.name for use in call.op.operands[0].uses]
    if "mlx.fast.cross_entropy" not in readers:
        inputs += call.kernel(Work(4 * logits.size), inputs[:2], cotangent.type)
    return call.kernel(Work(4 * logits.size, reuses=[0]), inputs, *call.results)


@costs("mlx.vjp.scaled_norm")
def scaled_norm(call: Call) -> list[Lazy]:
    """The kernel writes each row's share of the weight's gradient, and another one sums them."""
    x, weight, cotangent = map(call.in_order, call.operands)
    work = Work((14 if attr(call.op, "centred") else 10) * x.size, launches=2, reuses=[0, 2])
    work = work._replace(bytes=5 * x.nbytes + 2 * weight.nbytes, scratch=x.nbytes)
    return call.kernel(work, [x, weight, cotangent], *call.results)


@costs("mlx.segmented_mm")
def segmented_mm(call: Call) -> Work:
    return Work(2 * math.prod(call.results[0].shape[1:]) * call.operands[0].shape[1])


def _has_delta_kernel(call: Call) -> bool:
    q, _, v, *_ = call.operands
    return q.shape[3] == v.shape[3] == DELTA_HEAD_SIZE and (q.shape[2], v.shape[2]) in DELTA_HEADS


def _delta_rule(call: Call, passes: int, has_kernel: bool) -> list[Lazy]:
    """Without a kernel MLX writes out every token's ops, and a gradient keeps every state."""
    tokens, state = call.operands[0].shape[1], call.operands[5]
    flops, states = 7 * passes * tokens * state.size, tokens * state.nbytes
    if has_kernel and _has_delta_kernel(call):
        work = Work(flops, passes, scratch=states // _TOKENS_TO_A_CHECKPOINT * (passes > 1))
    else:
        work = Work(flops, 7 * passes * tokens, 0, 12 * passes * states, states * (passes - 1))
    return call.kernel(work, list(map(call.in_order, call.operands)), *call.results)


@costs("mlx.fast.gated_delta_update")
def gated_delta_update(call: Call) -> list[Lazy]:
    return _delta_rule(call, 1, call.target.has_gpu)


@costs("mlx.vjp.gated_delta_update")
def gated_delta_gradient(call: Call) -> list[Lazy]:
    return _delta_rule(call, 3, call.target.differentiates_delta_rule)
