"""Simplifies loops and branches.

Only the rewrite driver may erase ops, so a pattern moves what it keeps out of the old op and
leaves the rest to be erased with it.
"""

from collections.abc import Container, Iterator, Sequence

from jaxlib.mlir import ir

from ....analysis import loops
from ....analysis.evaluate import RULES
from ....dialects import hlo
from ....dialects.access import SPECS
from ....dialects.hlo import Tensor
from ....ir.ops import attributes, blocks, body, is_unused, operands, producer, terminator, walk
from ....ir.types import NotAStaticTensorError, Typed

_MOST_UNROLLED_OPS = 64
_VIEWS = frozenset(
    f"stablehlo.{name}" for name in ("broadcast_in_dim", "constant", "iota", "slice", "transpose")
)
# Ops that always finish, and never fail or have an effect.
_HARMLESS = frozenset(RULES) | {
    *(f"stablehlo.{name}" for name in ("atan2", "convolution", "fma", "return", "scatter", "sort")),
    *(name for name, spec in SPECS.items() if name.startswith("mps.") and spec.pure),
}


def _with_nested(op: ir.OpView) -> list[ir.OpView]:
    return [op, *walk(op)] if len(op.regions) else [op]


def _inputs(op: ir.OpView) -> Iterator[ir.Value]:
    """The operands of the op and of those in its regions."""
    for inner in _with_nested(op):
        yield from operands(inner)


def carrying(loop: ir.OpView, kept: Sequence[int], dead: Container[int] = ()) -> list[Tensor]:
    """The loop's results from a new one with only the `kept` carries.

    The other carries stay at their initial values. `dead` has the positions of body ops to drop.
    """
    results = Tensor.operands(loop)
    inits = [results[index].value for index in kept]
    types = [value.type for value in inits]
    new = ir.Operation.create(loop.name, types, inits, attributes(loop), regions=2)
    for index, old in enumerate(blocks(loop)):
        block = new.regions[index].blocks.append(*types)
        arguments = dict(zip(kept, block.arguments, strict=True))
        for position, argument in enumerate(old.arguments):
            argument.replace_all_uses_with(arguments.get(position, results[position].value))
        *ops, end = old.operations
        given = [end.operands[position] for position in (kept if index else [0])]
        ending = ir.Operation.create(
            end.name, [], given, loc=end.location, ip=ir.InsertionPoint(block)
        )
        for position, op in enumerate(ops):
            if index == 0 or position not in dead:
                op.move_before(ending)
    for index, result in zip(kept, new.results, strict=True):
        results[index] = Tensor(result)
    return results


def invariant_carries(loop: ir.OpView) -> list[Tensor] | None:
    kept = [index for index in range(len(loop.operands)) if not loops.is_invariant(loop, index)]
    return carrying(loop, kept) if len(kept) < len(loop.operands) else None


def dead_carries(loop: ir.OpView) -> list[Tensor] | None:
    if is_unused(loop) and not loops.may_have_effects(loop):
        return Tensor.operands(loop)  # MLIR keeps a loop that holds an mps op.
    test, step = blocks(loop)
    *ops, end = step.operations
    pairs = enumerate(zip(loop.results, test.arguments, strict=True))
    kept = {index for index, pair in pairs if any(True for value in pair for _ in value.uses)}
    if len(kept) == len(loop.results):
        return None
    own, positions = set(ops), {value: index for index, value in enumerate(step.arguments)}
    live = set(filter(loops.may_have_effects, ops))
    pending = [end.operands[index] for index in kept] + [x for op in live for x in _inputs(op)]
    while pending:
        value = pending.pop()
        if value in positions and positions[value] not in kept:
            kept.add(positions[value])
            pending.append(end.operands[positions[value]])
        elif (op := producer(value)) in own and op not in live:
            live.add(op)
            pending += _inputs(op)
    # An op's hash changes with its operands, so `live` is of no use once they are replaced.
    dead = {position for position, op in enumerate(ops) if op not in live}
    return carrying(loop, sorted(kept), dead) if len(kept) < len(loop.results) else None


def hoist_invariants(loop: ir.OpView, *, elements: int) -> list[Tensor] | None:
    carried = Tensor.operands(loop)  # Declines tokens before anything has moved.
    hoisted = False
    for block in blocks(loop):
        varying = set(block.arguments)
        for op in list(block.operations)[:-1]:
            if varying.isdisjoint(_inputs(op)) and _is_cheap_to_keep(op, elements):
                op.move_before(loop)
                hoisted = True
            else:
                varying.update(op.results)
    return carrying(loop, range(len(carried))) if hoisted else None


def _is_cheap_to_keep(op: ir.OpView, elements: int) -> bool:
    if not all(inner.name in _HARMLESS for inner in _with_nested(op)):
        return False
    try:
        return op.name in _VIEWS or all(Typed(result).size <= elements for result in op.results)
    except NotAStaticTensorError:
        return False


def unroll_loop(loop: ir.OpView, *, steps: int) -> list[Tensor] | None:
    never_runs = hlo.splat_value(terminator(body(loop)).operands[0]) == 0
    count = 0 if never_runs else loops.trip_count(loop)
    if count is None or count > steps:
        return None
    too_large = count > 1 and count * len(walk(loop)) > _MOST_UNROLLED_OPS
    if too_large or loops.may_have_effects(loop):
        return None
    return unrolled(loop, count)


def unrolled(loop: ir.OpView, count: int) -> list[Tensor]:
    step = body(loop, 1)
    *ops, end = step.operations
    values = operands(loop)
    for _ in range(count):
        renamed = dict(zip(step.arguments, values, strict=True))
        for op in ops:
            copy = op.clone()
            for inner in _with_nested(copy):
                for index, value in enumerate(operands(inner)):
                    inner.operands[index] = renamed.get(value, value)
            renamed.update(zip(op.results, copy.results, strict=True))
        values = [renamed.get(value, value) for value in operands(end)]
    return list(map(Tensor, values))


def constant_branch(op: ir.OpView) -> list[Tensor] | None:
    selector = hlo.splat_value(op.operands[0])
    if selector is None:
        return None
    branches = list(blocks(op))
    index = int(not selector) if op.name == "stablehlo.if" else int(selector)
    *ops, end = branches[index if 0 <= index < len(branches) else -1].operations
    results = Tensor.operands(end)
    if [x.type for x in results] != [Typed(result).type for result in op.results]:
        return None
    for inner in ops:
        inner.move_before(op)
    return results
