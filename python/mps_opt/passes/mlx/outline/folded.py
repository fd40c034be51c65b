"""Makes a folded layer a function, so that the later passes and the emitter see it only once."""

from collections.abc import Iterator, Sequence

from jaxlib.mlir import ir

from ....dialects.access import SPECS
from ....dialects.devices import STREAM
from ....ir.ops import entry_function, users
from ...stablehlo.layers.folding import Layer
from ..kernels.relevance import may_share_a_kernel
from ..readers import UPDATES
from .buffers import APART, end_kernel, maker_of
from .outline import Outliner, erase_unused_constants, escaping


def as_calls(
    module: ir.Module, parts: Sequence[Layer], *, is_donating: bool
) -> list[list[ir.OpView]]:
    """A call for each part of a layer. Or the parts' ops, if calls would slow the program."""
    # An update in place must see all readers of its array.
    kept_in_sight = UPDATES if is_donating else ()
    if not all(_stands_apart(part, kept_in_sight) for part in parts):
        return [part.ops for part in parts]
    caller, outliner, calls = entry_function(module), Outliner(module), []
    for part in parts:
        # The buffers of a kernel are counted in one function at a time.
        for value in _fused_onwards(part):
            end_kernel(part.end, value, users(value))
        outliner.extract(caller, "layer", part.ops)
        call = part.end.operands[0].owner
        call.attributes[APART] = ir.UnitAttr.get()
        calls.append([call])
    erase_unused_constants(caller)
    return calls


def _stands_apart(part: Layer, kept_in_sight: Sequence[str]) -> bool:
    """Whether it is plain calls, and no kernel could lie across its edges."""
    if not all(_is_plain(op) and op.name not in kept_in_sight for op in part.ops):
        return False
    outputs, own = list(part.end.operands), set(part.ops)
    if not outputs or not all(x.owner in own for x in outputs):
        return False
    return (
        all(map(_is_needed_whole, part.taken))
        # Small kernels that no layer waits for are merged with those of other layers.
        and not any(_ends_in_a_shared_kernel(x) for x in outputs if x not in part.handed_on)
        and all(_is_stored_anyway(x, own) for x in escaping(part.ops) if x not in outputs)
        and len(_fused_onwards(part)) <= 1  # The residual that leaves the stack may cost a launch.
    )


def _ends_in_a_shared_kernel(value: ir.Value) -> bool:
    return (op := maker_of(value)) is not None and may_share_a_kernel(op.name)


def _fused_onwards(part: Layer) -> list[ir.Value]:
    """The layers' outputs whose last op may share a kernel with what reads them."""
    types = {x.type for x in part.end.operands if may_share_a_kernel(x.owner.name)}
    return [y for y in part.end.results if y.type in types and not _is_needed_whole(y)]


def _is_plain(op: ir.OpView) -> bool:
    is_pure = op.name in SPECS and SPECS[op.name].pure
    return is_pure and not len(op.regions) and STREAM not in op.attributes


def _is_needed_whole(value: ir.Value) -> bool:
    """Whether its first reader, such as a norm or a product, has a kernel of its own."""
    readers = [op.operation for op in _readers(value)]
    if any(op.block != value.owner.operation.block for op in readers):
        return False
    first = [op for op in readers if not any(other.is_before_in_block(op) for other in readers)]
    return not any(may_share_a_kernel(op.name) for op in first)


def _is_stored_anyway(value: ir.Value, forward: set[ir.OpView]) -> bool:
    """A kernel would read through a view, and might compute anew what only it reads."""
    if SPECS[value.owner.name].is_view:
        return not any(may_share_a_kernel(op.name) for op in _readers(value))
    return not may_share_a_kernel(value.owner.name) or not forward.isdisjoint(_readers(value))


def _readers(value: ir.Value) -> Iterator[ir.OpView]:
    """Those of its views too, in their place."""
    for op in users(value):
        is_view = op.name in SPECS and SPECS[op.name].is_view
        yield from _readers(op.result) if is_view else [op]
