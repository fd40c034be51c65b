"""Fuses the gated delta rule, token by token or in chunks, and its gradient.

A guess says which value is which. The loop's formulas are then compared with the rule's, and those
of the backward loop with their derivatives.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ....analysis import loops
from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import body, is_unused, producer, users
from ....ir.sizes import is_symbolic
from ....ir.types import Typed, type_of
from ....matching.einsums import EXP, Einsum, Factor, Index
from ....matching.polynomials import TooLargeError
from ....matching.recurrences import Loop, Recurrence
from ....rewrite.driver import require
from ....targets.fast_kernels import DELTA_HEAD_SIZE
from .all_steps import AllSteps
from .delta_formulas import Part, Rule, targets
from .delta_operands import Operands

_MOST_OPS = 400
_MOST_OUTPUTS_TRIED = 6


class Forward(NamedTuple):
    recurrence: Recurrence
    rule: Rule
    position: int


class Found(NamedTuple):
    """A value is `number` times the gradient at `atom`. `indices` are in the rule's names."""

    atom: Factor
    indices: list[Index]
    number: float


def gated_delta_rule(op: ir.OpView) -> list[Tensor] | None:
    if (forward := _forward(op)) is None:
        return None
    recurrence, rule, position = forward
    [loop], steps, output = recurrence.loops, AllSteps(recurrence), None
    for value in _possible_outputs(recurrence, rule):
        if (found := recurrence.settle(functools.partial(_output, forward, value))) is not None:
            (rule, indices), output, steps.given[value] = found, value, None
            break
    require(
        not _lost_results(steps, loop, position),
        "its states are needed elsewhere, as they are for a gradient that is not fused",
    )
    operands = _operands(steps, rule, op.operands[position], shares_keys=True)
    q, k, v, gamma, beta, first = operands.arrays
    y, state = mps.gated_delta_rule(q, k, v, gamma, beta, first, decays=operands.decays)
    if output is not None:
        steps.given[output] = _as_value(recurrence, operands.output(y, indices), output)
    return _results(steps, loop, position, operands.state(state))


def gated_delta_gradient(op: ir.OpView) -> list[Tensor] | None:
    slices = (each for each in body(op, 1).operations if each.name == "stablehlo.dynamic_slice")
    earlier = next(filter(None, (producer(each.operands[0], op.name) for each in slices)), None)
    if earlier is None or not (positions := _states(op)) or (forward := _forward(earlier)) is None:
        return None
    recurrence, position = forward.recurrence, positions[0]
    loop, initial = Loop(op, recurrence.step.size), earlier.operands[forward.position]
    if (
        op.operands[position].type != initial.type
        or loops.trip_count(op) != recurrence.step.size
        or loop.direction != -recurrence.loops[0].direction
        or loop.has_effects()
    ):
        return None
    later, carried = recurrence.add(loop, position), loops.next_value(op, position)
    found = recurrence.settle(lambda: _cotangent(forward, carried, later))
    require(found, "the backward loop does not carry the gradient of the state")
    assert found is not None
    (rule, cotangent), steps = found, AllSteps(recurrence)
    recurrence.close(*_names(rule.q, cotangent), opening_the_rest=True)
    gradients = _Gradients(recurrence, rule, cotangent, later)
    for value in (x for each in loop.body.operations for x in each.results):
        if value in recurrence.varying and gradients.match(value):
            steps.given[value] = None
    gradients.follow(op, _lost_results(steps, loop, position))

    operands = _operands(steps, rule, initial, cotangent, shares_keys=False)
    q, k, v, gamma, beta, first = operands.arrays
    of_output, of_last = operands.cotangent(cotangent), operands.as_state(op.operands[position])
    *results, of_state = mps.gated_delta_gradient(
        q, k, v, gamma, beta, first, of_output, of_last, decays=operands.decays
    )
    for value, (atom, indices, number) in gradients.found.items():
        x = _as_value(recurrence, operands.gradient(results, atom, indices, number), value)
        if value in steps.given:
            steps.given[value] = x
        else:
            value.replace_all_uses_with(x.value)
    return _results(steps, loop, position, operands.state(of_state))


def _states(op: ir.OpView) -> list[int]:
    """The carries that could be a state: float32 matrices that are added to, and are no stacks."""
    types = map(type_of, op.operands)
    return [
        position
        for position, (shape, dtype) in enumerate(types)
        if dtype == dtypes.F32 and len(shape) >= 2 and 0 not in shape and not is_symbolic(shape)
        if not producer(loops.next_value(op, position), "stablehlo.dynamic_update_slice")
    ]


def _forward(op: ir.OpView) -> Forward | None:
    if len(positions := _states(op)) != 1 or len(body(op, 1).operations) > _MOST_OPS:
        return None
    steps, [position] = loops.trip_count(op) or 0, positions
    if steps < 2 or abs((loop := Loop(op, steps)).direction) != 1 or loop.has_effects():
        return None
    recurrence = Recurrence(steps)
    state, carried = recurrence.add(loop, position), loops.next_value(op, position)
    is_near = False

    def fits() -> Rule | None:
        nonlocal is_near
        update = recurrence.formula(carried)
        reads = [f for f in update.factors() if f.tensor == state.tensor and f != state]
        if not any(f.power == 1 and not all(i.is_free for i in f.indices) for f in reads):
            raise TooLargeError  # No opening changes how the state is read.
        rule = Rule.guess(update, state)
        is_near = is_near or (rule is not None and rule.beta.atom is not None)
        if rule is None or not update.equals(rule.next_state()):
            return None
        is_solved = rule.inverse is None or recurrence.inverted(rule.inverse).equals(
            rule.inverted()
        )
        return rule if is_solved else None

    if (rule := recurrence.settle(fits)) is None:
        require(not is_near, "the state is not decayed, and then corrected towards v at the key")
        return None
    require(
        all(type_of(x).dtype == dtypes.F32 for x in _varying_sources(recurrence, [carried])),
        "the update is rounded to 16 bits at each step, and those roundings add up",
    )
    recurrence.close(*_names(rule.k, rule.v, rule.gamma, rule.beta))
    return Forward(recurrence, rule, position)


def _varying_sources(recurrence: Recurrence, values: list[ir.Value]) -> list[ir.Value]:
    """These, and what depends on the state among all that they are computed from, nearest first."""
    for value in values:
        op = producer(value)
        values += [
            x for x in (op.operands if op else ()) if x in recurrence.varying.difference(values)
        ]
    return values


def _names(*parts: Part) -> list[str]:
    return [part.atom.tensor for part in parts if part.atom]


def _possible_outputs(recurrence: Recurrence, rule: Rule) -> list[ir.Value]:
    """What the stacks that are used are computed from, the nearest first."""
    [loop], sizes = recurrence.loops, sorted(index.size for index in rule.output_indices)
    values = [row.op.operands[1] for at, row in loop.writes.items() if users(loop.op.results[at])]
    values = _varying_sources(recurrence, values)
    fitting = [x for x in values if sorted(i.size for i in recurrence.indices(x)) == sizes]
    is_read = {x: _is_linear(recurrence, x) for x in fitting if x in recurrence.varying}
    return list(filter(is_read.get, fitting))[:_MOST_OUTPUTS_TRIED]


def _is_linear(recurrence: Recurrence, value: ir.Value) -> bool:
    with contextlib.suppress(TooLargeError):
        return bool(recurrence.formula(value).products)
    return False


def _output(forward: Forward, value: ir.Value) -> tuple[Rule, list[Index]] | None:
    formula = forward.recurrence.formula(value)
    if (guess := forward.rule.with_queries(formula)) is None:
        return None
    rule, names = guess
    indices = [names.get(index, index) for index in forward.recurrence.indices(value)]
    free = {index: name for index, name in names.items() if index.is_free}
    fits = sorted(indices) == sorted(rule.output_indices)
    return (rule, indices) if fits and formula.renamed(free).equals(rule.output()) else None


def _cotangent(forward: Forward, carried: ir.Value, later: Factor) -> tuple[Rule, Part] | None:
    formula, state = forward.recurrence.formula(carried), forward.rule.state
    if (guess := forward.rule.with_cotangent(formula, later)) is None:
        return None
    names = dict(zip(state.indices, targets(state), strict=True))
    return (
        guess if formula.renamed(names).equals(guess[0].gradient(guess[1], later, state)) else None
    )


class _Gradients:
    """Finds the values that are gradients at q, k, v, gamma or beta."""

    def __init__(self, recurrence: Recurrence, rule: Rule, cotangent: Part, later: Factor) -> None:
        self._recurrence, self.found = recurrence, dict[ir.Value, Found]()
        atoms = [part.atom for part in (rule.q, rule.k, rule.v, rule.gamma, rule.beta) if part.atom]
        self._formulas: dict[Factor, Einsum] = {}
        with contextlib.suppress(TooLargeError):
            self._formulas = {atom: rule.gradient(cotangent, later, atom) for atom in atoms}

    def match(self, value: ir.Value) -> bool:
        indices = self._recurrence.indices(value)
        sizes = [index.size for index in indices]
        for atom, gradient in self._formulas.items():
            if sorted(sizes) != sorted(index.size for index in atom.indices):
                continue
            for order in itertools.permutations(zip(targets(atom), atom.indices, strict=True)):
                if [target.size for target, _ in order] != sizes:
                    continue
                names = {own: target for own, (target, _) in zip(indices, order, strict=True)}
                try:
                    number = self._recurrence.formula(value).over(gradient, names)
                except TooLargeError:
                    return False
                if number is not None:
                    self.found[value] = Found(atom, [index for _, index in order], number)
                    return True
        return False

    def follow(self, loop: ir.OpView, lost: Sequence[ir.Value]) -> None:
        """Declines unless all that reads these results of the loop ends in gradients."""
        pending, seen = list(lost), set(lost)
        for value in pending:
            for op in users(value):
                if len(op.results) == 1 and (op.result in seen or is_unused(op)):
                    continue
                require(
                    op.operation.block == loop.operation.block
                    and self._recurrence.is_polynomial(op)
                    and len(seen) < _MOST_OPS,
                    "the backward loop gives more than the gradients of q, k, v, gamma and beta",
                )
                seen.add(op.result)
                pending += [] if self.match(op.result) else [op.result]


def _lost_results(steps: AllSteps, loop: Loop, state: int) -> list[ir.Value]:
    """Those that are used, and cannot be had without the loop."""
    return [
        result
        for at, result in enumerate(loop.op.results)
        if at != state and users(result)
        if at not in loop.writes or not steps.can_stack(loop.writes[at].op.operands[1])
    ]


def _operands(
    steps: AllSteps, rule: Rule, initial: ir.Value, *others: Part, shares_keys: bool
) -> Operands:
    names = _names(rule.q, rule.k, rule.v, rule.gamma, rule.beta, *others)
    require(
        all(steps.can_stack(steps.recurrence.atoms[name.removeprefix(EXP)]) for name in names),
        "q, k, v, gamma or beta is computed in the loop, by more than elementwise ops and sums",
    )
    size = max(rule.key.size, math.prod(index.size for index in rule.values))
    require(
        rule.inverse is None or size <= DELTA_HEAD_SIZE,
        f"MLX has no kernel for heads of over {DELTA_HEAD_SIZE}, and chunks are then faster",
    )
    return Operands(steps, rule, initial, shares_keys=shares_keys)


def _as_value(recurrence: Recurrence, x: Tensor, value: ir.Value) -> Tensor:
    shape, dtype = type_of(value)
    steps = [recurrence.step.size] * (recurrence.loop_of(value) is not None)
    return x.reshape([*steps, *shape]).astype(dtype)


def _results(steps: AllSteps, loop: Loop, position: int, state: Tensor) -> list[Tensor]:
    """Zeros stand for the results that nothing needs any more."""
    results = []
    for at, result in enumerate(map(Typed, loop.op.results)):
        write = loop.writes.get(at)
        if at == position:
            results.append(state)
        elif write and users(result.value) and steps.can_stack(write.op.operands[1]):
            order = sorted(range(result.ndim), key=lambda axis: axis != write.axis)
            stack = steps.stack(write.op.operands[1]).reshape([result.shape[i] for i in order])
            results.append(stack.transpose([order.index(axis) for axis in range(result.ndim)]))
        else:
            results.append(hlo.full(result.shape, 0, result.dtype))
    return results
