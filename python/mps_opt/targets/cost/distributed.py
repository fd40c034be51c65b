"""What collectives cost on a ring of machines."""

from ...ir.collectives import process_count
from ...ir.ops import attr
from ..rates import THUNDERBOLT
from .figures import Cost
from .graph import NO_WORK, Call, Work, costs


def _on_the_ring(call: Call, messages: int, bytes_each: float, *, waits: bool = False) -> Work:
    """The CPU sends, so it has to wait for a GPU. `messages` follow one another."""
    sent, waited = round(messages * bytes_each), int(waits or call.target.has_gpu)
    seconds = THUNDERBOLT.seconds(messages, sent) + call.target.rates.seconds(waits=waited)
    return Work(known=Cost(waits=waited, seconds=seconds, bytes_sent=sent, messages=messages))


def _size(call: Call) -> int:
    return call.operands[0].size * call.operands[0].dtype.itemsize


@costs("mlx.distributed.all_sum", "mlx.distributed.all_max", "mlx.distributed.all_min")
def all_reduce(call: Call) -> Work:
    count = process_count(call.op)
    return _on_the_ring(call, 2 * (count - 1), _size(call) / count)


@costs("mlx.distributed.all_gather")
def all_gather(call: Call) -> Work:
    return _on_the_ring(call, process_count(call.op) - 1, _size(call))


@costs("mlx.distributed.permute")
def permute(call: Call) -> Work:
    """An array goes the shorter way round. Those that go left start after the others arrive."""
    count = process_count(call.op)
    distances = [(pair[1] - pair[0]) % count for pair in attr(call.op, "pairs")]
    right = max((d for d in distances if 2 * d <= count), default=0)
    left = max((count - d for d in distances if 2 * d > count), default=0)
    return _on_the_ring(call, right + left, _size(call))


@costs("mlx.distributed.begin", "mlx.distributed.unanimous")
def meeting(call: Call) -> Work:
    return _on_the_ring(call, process_count(call.op) - 1, 8, waits=True)


@costs("mlx.distributed.end", "mlx.distributed.rank")
def bookkeeping(call: Call) -> Work:
    return NO_WORK
