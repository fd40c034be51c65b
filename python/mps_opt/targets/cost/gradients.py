"""What the calls of a backward pass cost."""

import math

from ...ir.ops import attr
from .graph import Call, Lazy, Work, costs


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
