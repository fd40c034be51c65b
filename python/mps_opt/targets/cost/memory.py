"""The order in which MLX evaluates a graph, and the buffers that are alive on the way."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .graph import Kind, Lazy, Node

# MLX_BFS_MAX_WIDTH.
_MAX_WIDTH = 20


def evaluation_order(nodes: Collection[Node], outputs: Sequence[Lazy]) -> list[Node]:
    """Breadth first from the outputs, up to a width, and then reversed: see transforms.cpp."""
    own = set(nodes)
    unread = Counter(x.node for inputs in (outputs, *(n.inputs for n in nodes)) for x in inputs)
    order: list[Node] = []
    postponed, position = [outputs], 0
    while position < len(order) or postponed:
        if position < len(order):
            inputs, position = order[position].inputs, position + 1
        else:
            inputs = postponed.pop()  # type: ignore[assignment]
        for index, x in enumerate(inputs):
            if x.node not in own:
                continue
            if len(order) - position >= _MAX_WIDTH:
                postponed.append(inputs[index:])
                break
            unread[x.node] -= 1
            if not unread[x.node]:
                order.append(x.node)
    return order[::-1]


class Footprint(NamedTuple):
    peak_bytes: int
    argument_bytes: int
    # The nodes that wrote their result over an input.
    in_place: set[Node]


@dataclass(eq=False)
class _Buffer:
    nbytes: int
    # The reads that are still to come, through any view.
    claims: int = 0


def footprint(
    order: Sequence[Node], outputs: Sequence[Lazy], donated: Collection[Lazy]
) -> Footprint:
    reads = Counter(x for inputs in (outputs, *(node.inputs for node in order)) for x in inputs)
    buffers = {
        x: _Buffer(x.nbytes, count + (x not in donated))
        for x, count in reads.items()
        if x.node.kind is Kind.GIVEN
    }
    peak = live = arguments = sum(buffer.nbytes for buffer in buffers.values())
    in_place = set()
    for node in order:
        is_view = node.kind in (Kind.VIEW, Kind.BROADCAST)
        for x in node.inputs:
            buffers[x].claims -= 1
        spare = [x for x in map(node.inputs.__getitem__, node.work.reuses) if not buffers[x].claims]
        for result in node.results:
            if is_view:
                buffer = buffers[node.inputs[0]]
            elif donor := next((x for x in spare if _fits(x, buffers[x], result)), None):
                buffer = buffers[donor]
                spare = [x for x in spare if buffers[x] is not buffer]
                in_place.add(node)
            else:
                buffer = _Buffer(result.nbytes)
                live += buffer.nbytes
            buffer.claims += reads[result]
            buffers[result] = buffer
        peak = max(peak, live + node.work.scratch)
        touched = {buffers[x] for x in (*node.inputs, *node.results)}
        live -= sum(buffer.nbytes for buffer in touched if not buffer.claims)
    return Footprint(peak, arguments, in_place)


def _fits(x: Lazy, buffer: _Buffer, result: Lazy) -> bool:
    is_whole = x.is_row_major and x.nbytes == buffer.nbytes == result.nbytes
    return is_whole and x.dtype.itemsize == result.dtype.itemsize
