"""Moves the work that depends only on fixed arguments into a function that runs once.

That is the repacking of quantised weights, casts, a convolution's layout, or the scale of a batch
norm. The entry function then takes what `@prepare` returns in place of the fixed arguments.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.access import SPECS
from ...dialects.array import Array
from ...dialects.devices import STREAM
from ...ir.constants import read_constant
from ...ir.ops import attributes, body, entry_function, functions, operands, producer
from .outline.outline import CONSTANT, erase_unused_constants

PREPARE = "prepare"
# A result is kept for good, so it may be at most this many times the size of its sources.
MOST_GROWTH = 2
# The operands that MLX copies unless their elements are in order.
_READ_IN_ORDER = {"mlx.conv_general": (1,), "mlx.quantized_matmul": (1, 2, 3)}


class Recipe(NamedTuple):
    """How a value is made, and from which fixed arguments. Equal recipes give equal arrays."""

    digest: str
    sources: tuple[int, ...]


class _Derived(NamedTuple):
    recipe: Recipe
    source_bytes: int
    is_view: bool


def prepare_weights(module: ir.Module, count: int) -> list[Recipe]:
    """The first `count` arguments are fixed. Gives a recipe for each result of `@prepare`.

    Where only views depend on them, nothing changes, and the list is empty.
    """
    main = entry_function(module)
    if not count or PREPARE in functions(module):
        return []
    block = body(main)
    fixed = list(block.arguments)[:count]
    derived = {x: _Derived(Recipe("", (i,)), _bytes(x), True) for i, x in enumerate(fixed)}
    ops = []
    for op in list(block.operations):
        for candidate in [*_put_in_order(op, derived), op]:
            if (found := _derive(candidate, derived)) is not None:
                derived[candidate.results[0]] = found
                ops.append(candidate)
    if all(each.is_view for each in derived.values()):
        return []

    inside = {op.result for op in ops}
    outer_uses = {
        value: [(use.owner, use.operand_number) for use in value.uses if not _among(use, inside)]
        for value in derived
    }
    outputs = [value for value, uses in outer_uses.items() if uses]
    recipes = [derived[value].recipe for value in outputs]
    others = list(block.arguments)[count:]
    for value in outputs:
        argument = block.add_argument(value.type, value.location)
        for user, number in outer_uses[value]:
            user.operands[number] = argument
    for value in others:
        value.replace_all_uses_with(block.add_argument(value.type, value.location))
    _define_prepare(main, fixed, ops, outputs)
    for index in reversed(range(count + len(others))):
        block.erase_argument(index)
    results = ir.FunctionType(main.attributes["function_type"].value).results
    takes = [argument.type for argument in block.arguments]
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(takes, results))
    if "arg_attrs" in main.attributes:
        del main.attributes["arg_attrs"]
    erase_unused_constants(main)
    return recipes


def _among(use: ir.OpOperand, results: set[ir.Value]) -> bool:
    return len(use.owner.results) == 1 and use.owner.results[0] in results


def _bytes(value: ir.Value) -> int:
    x = Array(value)
    return x.size * x.dtype.itemsize


def _put_in_order(op: ir.OpView, derived: dict[ir.Value, _Derived]) -> list[ir.OpView]:
    added = []
    for index in _READ_IN_ORDER.get(op.name, ()):
        value = op.operands[index]
        if value in derived and producer(value) is not None and STREAM not in op.attributes:
            with ir.InsertionPoint(op), op.location:
                op.operands[index] = mlx.contiguous(Array(value)).value
            added.append(op.operands[index].owner)
    return added


def _derive(op: ir.OpView, derived: dict[ir.Value, _Derived]) -> _Derived | None:
    spec, inputs = SPECS.get(op.name), operands(op)
    known = [derived[x] for x in inputs if x in derived]
    if not known or spec is None or not spec.pure or len(op.results) != 1:
        return None
    if not all(x in derived or producer(x, CONSTANT) for x in inputs):
        return None
    size, source_bytes = _bytes(op.result), sum(each.source_bytes for each in known)
    # mx.compile would write a single number into its kernels, and not every one exactly.
    if Array(op.result).size < 2 or size > MOST_GROWTH * source_bytes:
        return None
    sources = tuple(dict.fromkeys(i for each in known for i in each.recipe.sources))
    parts: list[object] = [op.name, op.result.type, *attributes(op).items()]
    for x in inputs:
        if x in derived:
            parts += [
                derived[x].recipe.digest,
                [sources.index(i) for i in derived[x].recipe.sources],
            ]
        else:
            parts += [x.type, hashlib.sha256(read_constant(x.owner).tobytes()).digest()]
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()
    is_view = spec.is_view and all(each.is_view for each in known)
    return _Derived(Recipe(digest, sources), min(size, source_bytes), is_view)


def _define_prepare(
    main: ir.OpView, fixed: Sequence[ir.Value], ops: Sequence[ir.OpView], outputs: list[ir.Value]
) -> None:
    takes = [value.type for value in fixed]
    signature = ir.FunctionType.get(takes, [value.type for value in outputs])
    named = {
        "sym_name": ir.StringAttr.get(PREPARE),
        "sym_visibility": ir.StringAttr.get("private"),
        "function_type": ir.TypeAttr.get(signature),
    }
    with ir.InsertionPoint(main), main.location:
        function = ir.Operation.create("func.func", attributes=named, regions=1)
        block = function.regions[0].blocks.append(*takes, arg_locs=[x.location for x in fixed])
        end = ir.Operation.create("func.return", [], outputs, ip=ir.InsertionPoint(block))
    for op in ops:
        op.move_before(end)
        for number, value in enumerate(operands(op)):
            if (constant := producer(value, CONSTANT)) is not None:
                op.operands[number] = constant.clone(ir.InsertionPoint(op)).result
    for value, parameter in zip(fixed, block.arguments, strict=True):
        value.replace_all_uses_with(parameter)
