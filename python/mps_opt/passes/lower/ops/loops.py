"""The lowering of `stablehlo.while`."""

import functools
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....analysis import loops
from ....analysis.scans import Rows, Scan
from ....dialects import mlx
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.ops import body, users
from ....ir.types import TensorType, type_of
from ..driver import lower_block, lowered, lowers


@lowers("stablehlo.while")
def while_loop(op: ir.OpView, *inits: Array) -> list[Array]:
    """Only a loop that is not counted has to wait for the device at each step."""
    varying = [k for k in range(len(inits)) if not loops.is_invariant(op, k)]
    steps: int | Array | None = loops.steps_taken(op)
    if steps is None:
        steps = _count_at_run_time(op, inits)
    if steps is not None:
        return _counted(op, inits, varying, steps)

    def condition(*carried: Array) -> list[Array]:
        return lower_block(body(op, 0), _replaced(inits, varying, carried))

    def step(*carried: Array) -> list[Array]:
        results = lower_block(body(op, 1), _replaced(inits, varying, carried))
        return [results[k] for k in varying]

    return _replaced(inits, varying, mlx.while_loop([inits[k] for k in varying], condition, step))


def _replaced(values: Sequence[Array], at: Sequence[int], new: Sequence[Array]) -> list[Array]:
    replacements = dict(zip(at, new, strict=True))
    return [replacements.get(k, value) for k, value in enumerate(values)]


def _count_at_run_time(op: ir.OpView, inits: Sequence[Array]) -> Array | None:
    """The number of steps of a loop that counts by one, and so cannot jump over a limit."""
    bounds = loops.bounds_of(op)
    if not bounds or any(
        abs(bound.step) != 1 or type_of(bound.limit).dtype not in dtypes.MLX_DTYPES
        for bound in bounds
    ):
        return None
    lower_block(body(op, 0), inits)
    first, *others = bounds
    from_zero = first.step > 0 and loops.known_integer(op.operands[first.position]) == 0
    if from_zero and not (first.inclusive or others):
        return lowered(first.limit)
    return functools.reduce(mlx.minimum, (_distance(bound, inits) for bound in bounds))


def _distance(bound: loops.Bound, inits: Sequence[Array]) -> Array:
    start, limit = inits[bound.position], lowered(bound.limit)
    low, high = (start, limit) if bound.step > 0 else (limit, start)
    distance = high.astype(dtypes.U64) - low.astype(dtypes.U64)
    return mlx.select(low <= high, distance + 1 if bound.inclusive else distance, 0)


def _counted(
    op: ir.OpView, inits: Sequence[Array], varying: Sequence[int], steps: int | Array
) -> list[Array]:
    known_steps = None if isinstance(steps, Array) else steps
    if known_steps == 0:
        return list(inits)
    scan, results, carried = Scan(op, known_steps), list(inits), []
    for k in varying:
        counted = None if known_steps is None else loops.counted_span(op, k, known_steps)
        if k in scan.writes:
            continue
        if (counted is None and users(op.results[k])) or not _is_idle_counter(op, scan, k):
            carried.append(k)
        elif counted is not None:
            results[k] = inits[k].like(counted.stop)

    def step(*arguments: Array) -> list[Array]:
        rows = zip(scan.reads, arguments[len(carried) :], strict=True)
        given = {read.op.result: row.reshape(type_of(read.op.result).shape) for read, row in rows}
        following = lower_block(
            body(op, 1), _replaced(inits, carried, arguments[: len(carried)]), given
        )
        return [*(following[k] for k in carried), *map(_written_row, scan.writes.values())]

    xs = list(map(_rows_to_read, scan.reads))
    stacked = [_stack_type(inits[k], write) for k, write in scan.writes.items()]
    outputs = mlx.for_loop(steps, [inits[k] for k in carried], step, xs, stacked)
    written = map(_in_place, outputs[len(carried) :], scan.writes.values())
    return _replaced(results, [*carried, *scan.writes], [*outputs[: len(carried)], *written])


def _is_idle_counter(op: ir.OpView, scan: Scan, position: int) -> bool:
    return loops.step_of(op, position) is not None and scan.only_counts(position)


def _rows_to_read(read: Rows) -> Array:
    source, entries = loops.origin(read.op.operands[0]), read.entries
    x = lowered(source).broadcast_to(type_of(source).shape)
    taken = entries._replace(stop=entries.last + (1 if entries.step > 0 else -1)).as_slice()
    return x.along(read.axis, taken).transpose([read.axis, *_without(range(x.ndim), read.axis)])


def _written_row(write: Rows) -> Array:
    shape = type_of(write.op.operands[1]).shape
    row = lowered(write.op.operands[1]).broadcast_to(shape)
    return row.reshape(_without(shape, write.axis))


def _stack_type(buffer: Array, write: Rows) -> TensorType:
    return TensorType((write.entries.length, *_without(buffer.shape, write.axis)), buffer.dtype)


def _in_place(stack: Array, write: Rows) -> Array:
    """The stacked rows, in the order and along the axis that the loop wrote them."""
    ordered = stack[::-1] if write.entries.step < 0 else stack
    return ordered.transpose([*range(1, write.axis + 1), 0, *range(write.axis + 1, stack.ndim)])


def _without(items: Sequence[int], position: int) -> list[int]:
    return [*items[:position], *items[position + 1 :]]
