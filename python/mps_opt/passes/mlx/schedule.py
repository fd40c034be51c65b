"""--mlx-schedule: orders a training step so that it holds less memory.

MLX evaluates breadth first from the results, and so leaves until last whatever only they need: each
weight's gradient, which keeps its layer's activations alive, and then each update, which keeps the
gradient alive. JAX's own order has the gradient beside its layer. This pass keeps it there with
`mx.depends`, and moves up each update, which overwrites its arrays if they were donated.
"""

import itertools
from collections import Counter
from typing import NamedTuple

from jaxlib.mlir import ir

from ...dialects.array import Array
from ...ir.ops import body, functions, is_public, producer, terminator
from ...ir.symbolic import symbols_in
from ...rewrite.report import Report
from ...targets.cost import cost_of_ops
from ...targets.records import Target
from ...targets.selection import lowered_target
from .steps import PRODUCTS, SMALLEST_GAIN_BYTES, Step, inputs_of

_FEWEST_LOOSE_ENDS = 3
_DEEP, _MANY_ELEMENTS = 32, 1 << 21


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
    runs = Counter(name for name, _ in layers)
    # The first call of each function has the edges that most have.
    plans = [_plan(Step(named[name], e), runs[name]) for name, e in dict(layers[::-1]).items()]
    plans.append(whole := _plan(step, 1))
    overwritten = set[ir.Value]()
    for number, update, arguments in step.updates():
        whole.waits[number].append(update)
        overwritten |= arguments

    def peak_bytes() -> int:
        return cost_of_ops(list(body(function).operations)[:-1], target, overwritten).peak_bytes

    before = None if _is_deep(plans) else peak_bytes()
    added = [each.wait(n, waits[n]) for each, waits, _ in plans for n in sorted(waits)]
    if before is not None and before - peak_bytes() < SMALLEST_GAIN_BYTES:
        for op in filter(None, added):
            op.result.replace_all_uses_with(op.operands[0])
            op.erase()
    return True


class _Plan(NamedTuple):
    """What each product of a step, or of a layer that it calls so many times, is to wait for."""

    step: Step
    waits: dict[int, list[ir.Value]]
    runs: int


def _plan(step: Step, runs: int) -> _Plan:
    step.move_up_last_products()
    return _Plan(step, step.loose_ends(), runs)


def _is_deep(plans: list[_Plan]) -> bool:
    """Then the gain is certain, and to count it would take a third of the compile time."""
    held = itertools.accumulate(
        Array(x).size * plan.runs
        for plan in plans
        for value in itertools.chain(*plan.waits.values())
        for x in value.owner.operands
    )
    count = sum(len(plan.waits) * plan.runs for plan in plans)
    return count > _DEEP and any(size > _MANY_ELEMENTS for size in held)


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
