"""What a generated kernel costs. The pass that formed it has counted its operations."""

from ...ir.ops import attr
from .figures import Cost
from .graph import Call, Lazy, Work, costs, given


@costs("mlx.kernel")
def kernel(call: Call) -> list[Lazy]:
    inputs, flops = list(map(call.in_order, call.operands)), attr(call.op, "flops", 0)
    moved = attr(call.op, "bytes", 0) + sum(given(result).nbytes for result in call.results)
    seconds = call.target.kernels.seconds(flops=flops, depth=attr(call.op, "depth", 0), bytes=moved)
    is_open = int(attr(call.op, "has_open_loop", False))
    known = Cost(1, flops=flops, bytes=moved, seconds=seconds, open_loops=is_open)
    return call.kernel(Work(known=known), inputs, *call.results)
