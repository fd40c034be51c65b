"""Which elementwise ops `mx.compile` puts in one kernel, as read from MLX's compile.cpp."""

from collections import defaultdict
from collections.abc import Sequence

from .graph import Kind, Lazy, Node, Work

MAX_DEPTH = 11
MAX_INPUTS = 24

_FUSED = (Kind.FUSABLE, Kind.BROADCAST)


def fuse(nodes: Sequence[Node], outputs: Sequence[Lazy]) -> list[Node]:
    """The nodes of one compiled function that its outputs need, each kernel as one node."""
    wanted, own = set(outputs), set(nodes)
    readers: dict[Node, list[Node]] = defaultdict(list)
    needed = {x.node for x in outputs}
    for node in reversed(nodes):
        if node in needed:
            for x in node.inputs:
                needed.add(x.node)
                readers[x.node].append(node)
    fused = []
    for node in reversed(nodes):
        if node not in needed:
            continue
        members = _members(node, own, readers, wanted) if node.kind is Kind.FUSABLE else {}
        needed -= members.keys()
        fused.append(_merged(list(members), wanted) if len(members) > 1 else node)
    return fused[::-1]


def _members(
    root: Node, own: set[Node], readers: dict[Node, list[Node]], outputs: set[Lazy]
) -> dict[Node, None]:
    """An op joins the kernel of `root` once all its readers have."""
    members: dict[Node, None] = {}
    inputs: set[Lazy] = set()

    def visit(x: Lazy, depth: int) -> None:
        node = x.node
        if node in members:
            return
        if (
            depth >= MAX_DEPTH
            or node.kind not in _FUSED
            or node not in own
            or node.on_cpu != root.on_cpu
            or (x in outputs and x.shape != root.results[0].shape)
            or (depth and not all(reader in members for reader in readers[node]))
        ):
            inputs.add(x)
            return
        (inputs.add if x in outputs else inputs.discard)(x)
        if len(inputs) < MAX_INPUTS:
            members[node] = None
            for operand in node.inputs:
                visit(operand, depth + 1)

    visit(root.results[0], 0)
    return members


def _merged(members: list[Node], outputs: set[Lazy]) -> Node:
    root, inside = members[0], set(members)
    inputs = list(dict.fromkeys(x for n in members for x in n.inputs if x.node not in inside))
    computing = [node for node in members if node.kind is Kind.FUSABLE]
    # Every op is evaluated for each element of the result, however small its own was.
    work = Work(len(computing) * root.results[0].size, reuses=range(len(inputs)))
    ops = tuple(dict.fromkeys(op for node in reversed(computing) for op in node.ops))
    results = [n.results[0] for n in members if n is root or n.results[0] in outputs]
    kernel = Node(Kind.KERNEL, inputs, work, ops, root.on_cpu, results)
    for result in results:
        result.node = kernel
    return kernel
