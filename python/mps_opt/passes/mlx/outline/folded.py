"""Makes a folded layer a function, so that the later passes and the emitter see it only once."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects.access import SPECS
from ....ir.ops import entry_function, name_of, users
from ..kernels.relevance import may_share_a_kernel
from .outline import Outliner, erase_unused_constants


def as_one_call(
    module: ir.Module, ops: list[ir.OpView], carried: Sequence[ir.Value], end: ir.OpView
) -> list[ir.OpView]:
    """A call in place of a layer's ops, or else those ops, if a kernel could cross its edges.

    `carried` is what it reads of the layer before. `end` takes its outputs, and gives those of all
    layers to the rest of the program.
    """
    makers = [x.owner for x in end.operands]
    is_plain = all(op.name in SPECS and SPECS[op.name].pure and not len(op.regions) for op in ops)
    is_own = bool(makers) and all(maker in ops for maker in makers)
    may_go_on = any(may_share_a_kernel(name_of(maker)) for maker in makers)
    edges = [*carried, *(end.results if may_go_on else ())]
    if not (is_plain and is_own and all(map(_is_needed_whole, edges))):
        return ops
    caller = entry_function(module)
    Outliner(module).extract(caller, "layer", ops)
    erase_unused_constants(caller)
    return [end.operands[0].owner]


def _is_needed_whole(value: ir.Value) -> bool:
    """Whether its first reader, such as a norm or a product, has a kernel of its own."""
    readers = [user.operation for user in users(value)]
    if any(reader.block != value.owner.operation.block for reader in readers):
        return False
    first = [op for op in readers if not any(other.is_before_in_block(op) for other in readers)]
    return not any(may_share_a_kernel(op.name) for op in first)
