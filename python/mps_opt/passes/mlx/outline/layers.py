"""Finds a stretch of ops that repeats back to back, as layers do, and makes it one function.

Ops are compared by name, attributes and types to find the period, and then by how they are wired.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....ir.ops import body, functions, producer
from ....rewrite.report import Report
from .outline import (
    CONSTANT,
    Outliner,
    Use,
    define,
    definitions,
    erase_unused_constants,
    escaping,
    replace_with_call,
    uses_in,
    with_nested,
)
from .partition import COMPILE

MIN_LAYER_OPS = 4
MIN_SAVED_OPS = 8
_PERIODS_TRIED = 64

Ops = list[ir.OpView]


class Repeat(NamedTuple):
    """In `ops[start:stop]`, each op looks like the one `period` places later."""

    start: int
    stop: int
    period: int

    @property
    def layers(self) -> int:
        return (self.stop - self.start) // self.period


def outline_layers(module: ir.Module, report: Report) -> None:
    outliner = Outliner(module)
    for function in functions(module).values():
        if COMPILE in function.attributes:
            _outline_in(function, outliner)


def _outline_in(function: ir.OpView, outliner: Outliner) -> None:
    *everything, _ = body(function).operations
    ops = [op for op in everything if not _is_input(op)]
    numbers: dict[Hashable, int] = {}
    # An op's hash changes with its operands.
    looks = {id(op): numbers.setdefault(_look(op), len(numbers)) for op in ops}
    pending = [ops]
    while pending:
        ops = pending.pop()
        repeat = _longest_repeat([looks[id(op)] for op in ops])
        if repeat is None:
            continue
        reordered = _shared_first(ops, repeat)
        longer = _longest_repeat([looks[id(op)] for op in reordered])
        if longer is not None and longer.stop - longer.start > repeat.stop - repeat.start:
            for op in reordered[: repeat.start]:
                op.move_before(ops[repeat.start])
            ops, repeat = reordered, longer
        start = _narrowest_start(ops, repeat)
        stop = start + repeat.layers * repeat.period
        pending += [ops[stop:], ops[:start]]
        if repeat.period < MIN_LAYER_OPS:
            continue
        stretches = [ops[at : at + repeat.period] for at in range(start, stop, repeat.period)]
        for layers in [list(group) for _, group in groupby(stretches, _wiring)]:
            _outline(function, layers, outliner)
    erase_unused_constants(function)


def _is_input(op: ir.OpView) -> bool:
    """Constants, and slices of stacked weights, may differ between layers: they are passed in."""
    if op.name == "mlx.reshape":
        op = producer(op.operands[0], "mlx.getitem") or op
    return op.name == CONSTANT or (op.name == "mlx.getitem" and producer(op.operands[0]) is None)


def _look(op: ir.OpView) -> Hashable:
    parts: list[Hashable] = []
    for inner in with_nested([op]):
        if inner.name == CONSTANT:
            # The bindings cannot hand out every constant's attribute, but they can print it.
            parts.append(inner.get_asm(use_local_scope=True).partition("=")[2])
            continue
        attributes = [inner.attributes[index] for index in range(len(inner.attributes))]
        parts += [inner.name, *((each.name, each.attr) for each in attributes)]
        parts += [value.type for value in (*inner.operands, *inner.results)]
    return tuple(parts)


def _longest_repeat(looks: Sequence[int]) -> Repeat | None:
    """The repeat that saves the most ops. Its period is a distance between ops that look alike."""
    distances: Counter[int] = Counter()
    recent: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=4))
    for at, look in enumerate(looks):
        distances.update(at - earlier for earlier in recent[look])
        recent[look].append(at)
    sequence, best, most = np.array(looks), None, MIN_SAVED_OPS - 1
    for period, _ in sorted(distances.most_common(_PERIODS_TRIED)):
        breaks = np.flatnonzero(np.r_[True, sequence[period:] != sequence[:-period], True])
        widest = int(np.diff(breaks).argmax())
        repeat = Repeat(int(breaks[widest]), int(breaks[widest + 1]) - 1 + period, period)
        if (repeat.layers - 1) * period > most:
            best, most = repeat, (repeat.layers - 1) * period
    return best


def _shared_first(ops: Ops, repeat: Repeat) -> Ops:
    """Moves what all layers share, such as a mask, out of the first layer, which computes it."""
    last = ops[repeat.stop - repeat.period : repeat.stop]
    previous = ops[repeat.stop - 2 * repeat.period : repeat.stop - repeat.period]
    needed = {use.value for use in uses_in(last)} & {use.value for use in uses_in(previous)}
    shared, rest = [], []
    for op in reversed(ops[: repeat.start]):
        if needed.isdisjoint(op.results):
            rest.append(op)
        else:
            shared.append(op)
            needed.update(use.value for use in uses_in([op]))
    return shared[::-1] + rest[::-1] + ops[repeat.start :]


def _narrowest_start(ops: Ops, repeat: Repeat) -> int:
    """Of the places where the layers could start, the one at which the fewest values cross."""
    start, stop, period = repeat
    defined = {value: at for at in range(start, stop) for value in ops[at].results}
    last_use = {use.value: at for at in range(start, stop) for use in uses_in([ops[at]])}
    changes = np.zeros(stop + 1, int)
    for value, at in defined.items():
        changes[at + 1] += 1
        changes[last_use.get(value, at) + 1] -= 1
    slack = (stop - start) % period
    return start + int(changes.cumsum()[start + period : start + period + slack + 1].argmin())


def _wiring(ops: Ops) -> list[int | None]:
    """For each operand, which of the stretch's own values it is, if any."""
    own = {value: number for number, value in enumerate(definitions(ops))}
    return [own.get(use.value) for use in uses_in(ops)]


def _outline(function: ir.OpView, layers: list[Ops], outliner: Outliner) -> None:
    # A parameter for each series of outside values, but for a constant that all layers share.
    parameters: dict[tuple[ir.Value, ...], list[Use]] = {}
    for own, *uses in zip(_wiring(layers[0]), *map(uses_in, layers), strict=True):
        values = tuple(use.value for use in uses)
        if own is None and not (len(set(values)) == 1 and producer(values[0], CONSTANT)):
            parameters.setdefault(values, []).append(uses[0])
    used = {value for layer in layers for value in escaping(layer)}
    results = zip(*([r for op in layer for r in op.results] for layer in layers), strict=True)
    outputs = [values for values in results if not used.isdisjoint(values)]
    saved = (len(layers) - 1) * len(layers[0])
    if saved < max(MIN_SAVED_OPS, len(parameters) + len(outputs)):
        return
    _hoist_inputs(layers)
    name = outliner.new_name("layer")
    for index, layer in reversed(list(enumerate(layers))):
        inputs, given = [values[index] for values in parameters], [r[index] for r in outputs]
        replace_with_call(name, layer, inputs, given)
        if index == 0:
            define(function, name, layer, list(parameters.values()), given)
        else:
            for op in reversed(layer):
                op.erase()


def _hoist_inputs(layers: list[Ops]) -> None:
    """Leaves nothing between the calls."""
    first, last = layers[0][0], layers[-1][-1]
    ops = list(first.operation.block.operations)
    for op in ops[ops.index(first) : ops.index(last)]:
        if _is_input(op):
            op.move_before(first)
