"""--mlx-schedule: orders a training step so that it holds less memory.

MLX evaluates breadth first from the results, and so leaves until last whatever only they need: each
weight's gradient, which keeps its layer's activations alive, and then each update, which keeps the
gradient alive. JAX's own order has the gradient beside its layer. This pass keeps it there with
`mx.depends`, and moves up each update, which overwrites its arrays if they were donated.
"""

import itertools

from jaxlib.mlir import ir

from ...dialects.array import Array
from ...ir.ops import body, functions, is_public, producer, terminator
from ...ir.symbolic import symbols_in
from ...rewrite.report import Report
from ...targets.cost import cost_of_ops
from ...targets.records import Target
from ...targets.selection import lowered_target
from .steps import PRODUCTS, SMALLEST_GAIN, Edges, Step, inputs_of

_FEWEST_LOOSE_ENDS = 3
_DEEP = 32


def schedule(module: ir.Module, report: Report) -> bool:
    target = lowered_target(module)
    if target is None or symbols_in(module.operation):
        return False
    named = functions(module)
    changes = [_schedule(each, named, target) for each in named.values() if is_public(each)]
    return any(changes)


def _schedule(function: ir.OpView, named: dict[str, ir.OpView], target: Target) -> bool:
    if not _ends_in_several_products(body(function)):
        return False
    step = Step(function)
    if len(step.last_products()) < _FEWEST_LOOSE_ENDS or not step.is_a_gradient():
        return False
    layers = list(step.backward_layers())
    # The first call of each is followed by another.
    for name, edges in dict(reversed(layers)).items():
        _schedule_layer(named[name], edges, sum(name == other for other, _ in layers))
    step.move_up_last_products()
    waits, overwritten = step.loose_ends(), set[ir.Value]()
    for number, update, arguments in step.updates():
        waits[number].append(update)
        overwritten |= arguments

    def peak_bytes() -> int:
        return cost_of_ops(list(body(function).operations)[:-1], target, overwritten).peak_bytes

    # In a deep step the gain is certain, and to count it would take a third of the compile time.
    is_deep = bool(layers) or (len(waits) > _DEEP and _holds(waits, _DEEP * SMALLEST_GAIN))
    before = None if is_deep else peak_bytes()
    added = list(filter(None, [step.wait(number, waits[number]) for number in sorted(waits)]))
    if before is not None and before - peak_bytes() < SMALLEST_GAIN:
        for each in added:
            each.result.replace_all_uses_with(each.operands[0])
            each.erase()
    return True


def _schedule_layer(function: ir.OpView, edges: Edges, calls: int) -> None:
    step = Step(function, edges)
    step.move_up_last_products()
    if _holds(waits := step.loose_ends(), SMALLEST_GAIN // calls):
        for number in sorted(waits):
            step.wait(number, waits[number])


def _holds(waits: dict[int, list[ir.Value]], elements: int) -> bool:
    """Whether the values that would be put off read more than so many elements."""
    read = (x for each in waits.values() for y in each for x in y.owner.operands)
    return any(size > elements for size in itertools.accumulate(Array(x).size for x in read))


def _ends_in_several_products(block: ir.Block) -> bool:
    """A look back from the results, which spares most other programs the whole analysis."""
    pending, products = list(dict.fromkeys(terminator(block).operands)), 0
    seen = set(pending)
    for op in filter(None, map(producer, pending)):
        if op.name not in PRODUCTS:
            pending += (new := set(inputs_of(op)) - seen)
            seen |= new
        elif (products := products + 1) == _FEWEST_LOOSE_ENDS:
            return True
    return False
