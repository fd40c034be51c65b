"""Makes long counted loops cheaper for each step."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....analysis.loops import is_defined_outside
from ....dialects import mlx
from ....dialects.access import SEGMENT_SIZES, SPECS
from ....dialects.array import Array
from ....dialects.build import TO_ATTRIBUTE, rebuild
from ....dialects.devices import STREAM
from ....ir.ops import attr, body, is_unused, producer, terminator, users
from ....ir.types import TensorType, to_mlir
from ....rewrite.sweep import Outcome
from ....targets.cost.tracing import CALLS_PER_EVALUATION, MAX_UNROLLED_STEPS
from .gates import add_row_in_product

# The products of all steps are held at once. A scan is also how a program saves memory.
MOST_BYTES = 32 << 20
# A loop is worth grouping from this many steps on, if none yields more than these bytes of rows.
FEWEST_STEPS, MOST_ROW_BYTES = 256, 1 << 16
FEWEST_STEPS_OF_A_GROUP = 4


def batch_row_products(loop: ir.OpView) -> Outcome:
    """They stay inside a loop of loops: a group of steps has rows enough, and takes less memory."""
    if not _is_plain_loop(loop) or any(map(_is_plain_loop, body(loop).operations)):
        return None
    return _batch_in(loop) or None


def group_light_steps(loop: ir.OpView) -> Outcome:
    """Makes a loop of short loops, each of which `mx.compile` replays without Python."""
    return (_is_plain_loop(loop) and _group_steps(loop)) or None


def _is_plain_loop(op: ir.OpView) -> bool:
    return op.name == "mlx.for" and STREAM not in op.attributes


def _batch_in(loop: ir.OpView) -> bool:
    block, (carried, rows, _) = body(loop), attr(loop, SEGMENT_SIZES)
    if not rows:
        return False
    operands, steps, room = Array.operands(loop), attr(loop, "steps"), MOST_BYTES
    stacks = dict(zip(list(block.arguments)[carried:], operands[carried:], strict=True))
    for op in list(block.operations):
        if op.name not in ("mlx.matmul", "mlx.addmm") or STREAM in op.attributes:
            continue
        *addend, a, b = Array.operands(op)
        reshape, result = producer(a.value, "mlx.reshape"), Array(op.result)
        row = a.value if reshape is None else reshape.operands[0]
        size = steps * result.size * result.dtype.itemsize
        if row not in stacks or b.ndim != 2 or not 0 < size <= room or not users(op.result):
            continue
        if not all(is_defined_outside(x.value, loop) for x in (*addend, b)):
            continue
        with ir.InsertionPoint(loop), op.location:
            [products] = rebuild(op, Array, [*addend, stacks[row].reshape((steps, *a.shape)), b])
        argument = block.add_argument(to_mlir(result.type), op.location)
        op.result.replace_all_uses_with(argument)
        stacks[argument], room = products, room - size
        op.erase()
        if reshape is not None and is_unused(reshape):
            reshape.erase()
    if len(stacks) == rows:
        return False
    for row in list(stacks)[rows:]:
        add_row_in_product(loop, row, stacks)
    _read_instead(loop, stacks)
    return True


def _read_instead(loop: ir.OpView, stacks: dict[ir.Value, Array]) -> None:
    """Gives the loop the stacks whose rows its body still uses."""
    block, carried = body(loop), attr(loop, SEGMENT_SIZES)[0]
    is_read = [bool(users(row)) for row in stacks]
    kept = [stack for stack, read in zip(stacks.values(), is_read, strict=True) if read]
    for index in reversed(range(len(is_read))):
        if not is_read[index]:
            block.erase_argument(carried + index)
    with ir.InsertionPoint(loop), loop.location:
        inits = Array.operands(loop)[:carried]
        _replace(loop, _with_body_of(loop, attr(loop, "steps"), inits, kept))


def _group_steps(loop: ir.OpView) -> bool:
    steps, carried = attr(loop, "steps", 0), attr(loop, SEGMENT_SIZES)[0]
    *ops, end = body(loop).operations
    rows = Array.operands(end)[carried:]
    if steps < FEWEST_STEPS or not all(op.name in SPECS and SPECS[op.name].pure for op in ops):
        return False
    if sum(row.size * row.dtype.itemsize for row in rows) > MOST_ROW_BYTES:
        return False
    most = min(MAX_UNROLLED_STEPS, 2 * CALLS_PER_EVALUATION // (len(ops) + 1))
    size = next((n for n in range(most, FEWEST_STEPS_OF_A_GROUP - 1, -1) if steps % n == 0), None)
    if size is None:
        return False

    def group(*arguments: Array) -> list[Array]:
        return _with_body_of(loop, size, arguments[:carried], arguments[carried:])

    with ir.InsertionPoint(loop), loop.location:
        operands, count = Array.operands(loop), steps // size
        xs = [x.reshape((count, size, *x.shape[1:])) for x in operands[carried:]]
        stacked = [TensorType((count, size, *row.shape), row.dtype) for row in rows]
        results = mlx.for_loop(count, operands[:carried], group, xs, stacked)
        _replace(
            loop, [x.reshape(Array(y).shape) for x, y in zip(results, loop.results, strict=True)]
        )
    return True


def _with_body_of(
    loop: ir.OpView, steps: int, inits: Sequence[Array], xs: Sequence[Array]
) -> list[Array]:
    """A new loop, which takes the body away from `loop`."""
    block = body(loop)
    rows = Array.operands(terminator(block))[len(inits) :]
    types = [*(x.type for x in inits), *(TensorType((steps, *x.shape), x.dtype) for x in rows)]
    attributes = {
        "steps": TO_ATTRIBUTE["int"](steps),
        SEGMENT_SIZES: ir.DenseI32ArrayAttr.get([len(inits), len(xs), 0]),
    }
    operands = [x.value for x in (*inits, *xs)]
    new = ir.Operation.create(loop.name, list(map(to_mlir, types)), operands, attributes, regions=1)
    block.append_to(new.regions[0])
    return list(map(Array, new.results))


def _replace(loop: ir.OpView, results: Sequence[Array]) -> None:
    for old, new in zip(loop.results, results, strict=True):
        old.replace_all_uses_with(new.value)
    loop.erase()
