"""--mlx-wait-for-readers: MLX updates an array in place only once its readers have finished."""

from jaxlib.mlir import ir

from ...analysis.donation import donated_of
from ...dialects import mlx
from ...dialects.access import SPECS
from ...dialects.array import Array
from ...ir.ops import body, entry_function
from ...rewrite.report import Report
from ...targets.selection import lowered_target
from .outline.outline import with_nested

UPDATES = ("mlx.at", "mlx.put_along_axis", "mlx.setitem", "mlx.slice_update")


def wait_for_readers(module: ir.Module, report: Report) -> bool:
    target, function = lowered_target(module), entry_function(module)
    caches = target and donated_of(function, fewest_bytes=target.rates.bytes_copied_in_a_wait)
    if not caches:
        return False
    ops = list(body(function).operations)
    if not any(op.name in UPDATES for op in ops):
        return False
    inputs = [{x for inner in with_nested([op]) for x in inner.operands} for op in ops]
    last_use = {x: at for at, used in enumerate(inputs) for x in used}
    # The cache whose buffer each value lies in, and the caches that went into each other value.
    buffers = {x: x for x in caches}
    computed: dict[ir.Value, set[ir.Value]] = {}
    waited_for: dict[ir.Value, None] = {}
    for at, (op, used) in enumerate(zip(ops, inputs, strict=True)):
        own = buffers.get(op.operands[0]) if len(op.operands) else None
        if own is not None and op.name in SPECS and SPECS[op.name].is_view:
            buffers[op.result] = own
        elif own is not None and op.name in UPDATES and Array(op.result).size == Array(own).size:
            busy = {x: read for x, read in computed.items() if last_use.get(x, -1) >= at}
            if any(own in read for read in busy.values()):
                with ir.InsertionPoint(op), op.location:
                    mlx.wait(list(map(Array, busy)))
                waited_for.update(dict.fromkeys(caches))
                computed.clear()
            buffers[op.result] = own
        else:
            read = {buffers[x] for x in used if x in buffers}.union(
                *(computed.get(x, ()) for x in used)
            )
            computed.update(dict.fromkeys(op.results if read else (), read))
    with ir.InsertionPoint.at_block_begin(body(function)), function.location:
        for cache in waited_for:
            taken = mlx.take_over(Array(cache)).value
            cache.replace_all_uses_except(taken, taken.owner.operation)
    return bool(waited_for)
