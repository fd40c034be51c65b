"""Finds the results that are an argument with some of its elements changed, as a KV cache is."""

from typing import NamedTuple

from jaxlib.mlir import ir

from ..dialects.access import group_operands
from ..ir.ops import attr, blocks, body, entry_function, functions, operands, producer, terminator
from ..ir.scopes import line_of
from ..ir.types import type_of

_UPDATES = ("mlx.at", "mlx.put_along_axis", "mlx.setitem", "mlx.slice_update")
_KEEP_THE_BUFFER = ("mlx.contiguous", "mlx.reshape", "mlx.transpose", "mlx.view", "mlx.depends")


class Cache(NamedTuple):
    """Positions count from the end, where the caller's arguments are: -1 is the last."""

    argument: int
    result: int
    line: str
    # Why not even a donated buffer can be reused, if it cannot.
    obstacle: str


class _Source(NamedTuple):
    """The value whose buffer could hold another, and the first update on the way from it."""

    value: ir.Value
    update: ir.OpView | None = None
    obstacle: str = ""


def caches_of(module: ir.Module) -> list[Cache]:
    block, named = body(entry_function(module)), functions(module)
    arguments, results = list(block.arguments), operands(terminator(block))
    found: list[Cache] = []
    for number, result in enumerate(results):
        source = _source(result, named)
        if source.value not in arguments:
            taken = {cache.argument % len(arguments) for cache in found}
            free = [x for n, x in enumerate(arguments) if n not in taken]
            source = _restacked(source.value, free, named)
        if source.update is not None and source.value in arguments:
            position = arguments.index(source.value) - len(arguments)
            line = line_of(source.update.location)
            found.append(Cache(position, number - len(results), line, source.obstacle))
    return found


def _source(value: ir.Value, named: dict[str, ir.OpView]) -> _Source:
    source = _Source(value)
    while (step := _step_back(source.value, named)) is not None:
        update = source.update if step.update is None else step.update
        source = _Source(step.value, update, step.obstacle or source.obstacle)
    return source


def _step_back(value: ir.Value, named: dict[str, ir.OpView]) -> _Source | None:
    if (op := producer(value)) is None:
        return None
    if op.name in (*_UPDATES, *_KEEP_THE_BUFFER):
        return _Source(op.operands[0], op if op.name in _UPDATES else None)
    index = list(op.results).index(value)

    def within(block: ir.Block) -> _Source:
        return _source(terminator(block).operands[index], named)

    if op.name in ("mlx.for", "mlx.while") and index < _carried(op):
        inner = within(step := list(blocks(op))[-1])
        if inner.value == step.arguments[index]:
            return inner._replace(value=op.operands[index])
    elif op.name == "mlx.kernel":
        inner = within(block := body(named[attr(op, "function")]))
        if inner.value in (taken := list(block.arguments)):
            outer = op.operands[taken.index(inner.value)]
            return _Source(outer, inner.update, "a generated kernel writes a new array")
    elif op.name == "mlx.switch":
        return _either(list(map(within, blocks(op))))
    elif op.name == "mlx.where" and any(producer(x, *_UPDATES) for x in operands(op)[1:]):
        chosen = _either([_source(x, named) for x in operands(op)[1:]])
        obstacle = "a branch keeps its old value; choose between the old and the new part instead"
        return chosen and chosen._replace(obstacle=obstacle)
    return None


def _either(choices: list[_Source]) -> _Source | None:
    is_one = len({choice.value for choice in choices}) == 1
    return max(choices, key=lambda choice: choice.update is not None) if is_one else None


def _carried(loop: ir.OpView) -> int:
    is_while = loop.name == "mlx.while"
    return len(loop.operands if is_while else group_operands(loop, operands(loop))[0])


def _restacked(value: ir.Value, arguments: list[ir.Value], named: dict[str, ir.OpView]) -> _Source:
    """The argument that `value` replaces, if it is made by joining updated parts."""
    alike = [x for x in arguments if type_of(x) == type_of(value)]
    if not alike or (op := producer(value, "mlx.concatenate", "mlx.for")) is None:
        return _Source(value)
    if op.name == "mlx.for":
        parts = [terminator(body(op)).operands[list(op.results).index(value)]]
    else:
        parts = operands(op)
    updates = (_source(part, named).update for part in parts)
    update = next((each for each in updates if each is not None), None)
    return _Source(alike[0], update, "its layers are updated one by one, and stacked again")
