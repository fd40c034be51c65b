"""Puts off the updates of a chain, so that the host waits once for several layers.

Until its update is made, a layer reads a copy of its own slice, with the update applied.
"""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....analysis.loops import known_integer
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir.ops import attr, is_unused, users
from ....targets.rates import Rates
from .stacking import UPDATE

# The copies that are alive at once are at most this share of the cache.
_MOST_COPIED = 1 / 8


def write_in_batches(cache: ir.Value, rates: Rates) -> bool:
    chain, block = _chain_of(cache), cache.owner
    if len(chain) < 2:
        return False
    states = {op.result: count for count, op in enumerate(chain, 1)}
    # The state after `made` updates, whether it has been read, and the bytes that stand in for it.
    current, made, is_read, copied = Tensor(cache), 0, False, 0
    room = _MOST_COPIED * current.size * current.dtype.itemsize
    readers = [
        op for op in block.operations if op not in chain and any(x in states for x in op.operands)
    ]
    nested = any(user.operation.block != block for op in chain for user in users(op.result))
    counts = [{states[x] for x in op.operands if x in states} for op in readers]
    if nested or any(len(each) > 1 for each in counts) or counts != sorted(counts, key=min):
        return False
    for op, (count,) in zip(readers, counts, strict=True):
        with ir.InsertionPoint(op), op.location:
            pending, size = chain[made:count], _copied_bytes(op)
            is_cheap = size is not None and size < rates.bytes_copied_in_a_wait
            can_wait = pending and is_read and is_cheap and copied + (size or 0) <= room
            if can_wait and (patched := _patched(current, op, pending)) is not None:
                op.result.replace_all_uses_with(patched.value)
                copied += size or 0
                continue
            for update in pending:
                operands = [current, *Tensor.operands(update)[1:]]
                current, copied = hlo.create("dynamic_update_slice", current.type, operands), 0
            made, is_read = count, True
            for index, value in enumerate(op.operands):
                op.operands[index] = current.value if value in states else value
    return True


def _chain_of(cache: ir.Value) -> list[ir.OpView]:
    chain: list[ir.OpView] = []
    value = cache
    while True:
        updates = [op for op in users(value) if op.name == UPDATE and op.operands[0] == value]
        updates = [op for op in updates if op.operation.block == cache.owner and not is_unused(op)]
        if len(updates) != 1:
            return chain
        chain.append(updates[0])
        value = updates[0].result


def _copied_bytes(op: ir.OpView) -> int | None:
    is_plain = op.name == "stablehlo.slice" and set(attr(op, "strides")) == {1}
    return Tensor(op.result).size * Tensor(op.result).dtype.itemsize if is_plain else None


def _patched(cache: Tensor, read: ir.OpView, updates: Sequence[ir.OpView]) -> Tensor | None:
    """The slice of the cache after the updates, if each lies wholly inside or outside it."""
    lows, highs = attr(read, "start_indices"), attr(read, "limit_indices")
    cut = [axis for axis, size in enumerate(cache.shape) if highs[axis] - lows[axis] != size]
    inside = []
    for op in updates:
        _, update, *starts = Tensor.operands(op)
        firsts = {}
        for axis in cut:
            if (start := known_integer(starts[axis].value)) is None:
                return None
            firsts[axis] = min(max(start, 0), cache.shape[axis] - update.shape[axis])
        spans = [
            (firsts[a] - lows[a], firsts[a] + update.shape[a] - lows[a], highs[a] - lows[a])
            for a in cut
        ]
        if all(start >= 0 and stop <= size for start, stop, size in spans):
            inside.append((update, starts, firsts))
        elif not any(stop <= 0 or start >= size for start, stop, size in spans):
            return None
    x = cache[tuple(map(slice, lows, highs))]
    for update, starts, firsts in inside:
        moved = [
            hlo.constant(firsts[a] - lows[a], s.dtype) if a in cut else s
            for a, s in enumerate(starts)
        ]
        x = hlo.create("dynamic_update_slice", x.type, [x, update, *moved])
    return x
