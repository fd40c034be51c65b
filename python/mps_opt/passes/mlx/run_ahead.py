"""--mlx-run-ahead: a data-dependent loop keeps the GPU one step ahead of the test that it reads.

The loop carries two states, each with its test. It waits for the older test, which was queued a
step before, while the newer state is computed. The last step is wasted, and runs on a state that
failed the test, so no lowering may rely on the test of a `mlx.while` to keep an index in range.
"""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.array import Array
from ...ir import dtypes
from ...ir.ops import blocks, body, functions, is_public, operands, operations, walk
from ...rewrite.report import Report
from ...targets.cost import cost_of_ops
from ...targets.cost.tracing import Tracer
from ...targets.records import Target
from ...targets.selection import lowered_target

# A state that is kept cannot be updated in place, so it must be cheap to copy.
_LARGEST_STATE_BYTES = 1 << 18
# A step that takes as long as this many waits gains too little to pay for the wasted one.
_LONGEST_STEP_IN_WAITS = 4


def run_ahead(module: ir.Module, report: Report) -> bool:
    target = lowered_target(module)
    if target is None or not target.has_gpu:
        return False
    public = [f for f in functions(module).values() if is_public(f)]
    loops = [op.opview for each in public for op in operations(each) if op.name == "mlx.while"]
    tracer = Tracer(functions(module), has_gpu=True)
    chosen = [loop for loop in loops if _gains(loop, tracer, target)]
    for loop in chosen:
        _rewrite(loop)
    return bool(chosen)


def _gains(loop: ir.OpView, tracer: Tracer, target: Target) -> bool:
    state = Array.operands(loop)
    if not all(type(size) is int for x in state for size in x.shape):
        return False
    if sum(x.size * x.dtype.itemsize for x in state) > _LARGEST_STATE_BYTES:
        return False
    # What can be traced has no effect, and ends.
    if not state or not all(tracer.block(block).traceable for block in blocks(loop)):
        return False
    cost = cost_of_ops([loop], target)
    return cost.waits == 1 and cost.seconds <= target.rates.seconds(
        waits=1 + _LONGEST_STEP_IN_WAITS
    )


def _rewrite(loop: ir.OpView) -> None:
    inits = Array.operands(loop)

    def step(*carried: Array) -> list[Array]:
        *state, goes_on = carried[len(inits) + 1 :]
        following = _copied(body(loop, 1), state)
        return [*state, goes_on, *following, *_copied(body(loop), following)]

    with ir.InsertionPoint(loop), loop.location:
        both = [*inits, mlx.constant(True, dtypes.BOOL), *inits, *_copied(body(loop), inits)]
        results = mlx.while_loop(both, lambda *carried: [carried[len(inits)]], step)
    for old, new in zip(loop.results, results, strict=False):
        old.replace_all_uses_with(new.value)
    loop.erase()


def _copied(block: ir.Block, arguments: Sequence[Array]) -> list[Array]:
    """Repeats the block's ops here, and returns what they yield."""
    *ops, end = block.operations
    renamed = dict(zip(block.arguments, (x.value for x in arguments), strict=True))
    for op in ops:
        copy = op.clone()
        for inner in (copy, *walk(copy)):
            for index, value in enumerate(operands(inner)):
                inner.operands[index] = renamed.get(value, value)
        renamed.update(zip(op.results, copy.results, strict=True))
    return [Array(renamed.get(value, value)) for value in operands(end)]
