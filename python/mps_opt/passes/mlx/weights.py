"""--mlx-prepare-weights: work that depends only on fixed arguments moves to a function of its own.

That is the repacking of quantised weights, casts, a convolution's layout, or the scale of a batch
norm. `@prepare` takes the fixed arguments and runs once. The entry function takes its results
ahead of its own arguments.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ...analysis.fixed_arguments import is_fixed
from ...dialects import mlx
from ...dialects.access import SPECS
from ...dialects.array import Array
from ...dialects.devices import STREAM
from ...ir.constants import read_constant
from ...ir.entry import update_signature
from ...ir.ops import (
    attr,
    attributes,
    body,
    entry_function,
    functions,
    is_unused,
    operands,
    producer,
)
from ...ir.sizes import is_symbolic
from ...ir.symbolic import sizes_named_by
from ...rewrite.report import Report
from .outline.outline import CONSTANT, erase_unused_constants

PREPARE = "prepare"
# On each result of @prepare: the two parts of its recipe.
_DIGEST, _SOURCES = "mlx.digest", "mlx.sources"
# A result is kept for good, so it may be at most this many times the size of its sources.
MOST_GROWTH = 2
# The operands that MLX copies unless their elements are in order.
_READ_IN_ORDER = {
    "mlx.conv_general": slice(1, 2),
    "mlx.gather_qmm": slice(1, -1),
    "mlx.quantized_matmul": slice(1, None),
}


class Recipe(NamedTuple):
    """How a value is made, and from which fixed arguments. Equal recipes give equal arrays."""

    digest: str
    sources: tuple[int, ...]


class _Derived(NamedTuple):
    recipe: Recipe
    source_bytes: int
    is_view: bool


def recipes_of(module: ir.Module) -> list[Recipe]:
    """A recipe for each result of `@prepare`, if the module has one."""
    function = functions(module).get(PREPARE)
    described = () if function is None else attr(function, "res_attrs", ())
    return [Recipe(x[_DIGEST].value, tuple(x[_SOURCES])) for x in described if _DIGEST in x]


def prepare_weights(module: ir.Module, report: Report) -> bool:
    main = entry_function(module)
    if "arg_attrs" not in main.attributes or PREPARE in functions(module):
        return False
    block = body(main)
    if not (fixed := list(filter(is_fixed, block.arguments))):
        return False
    derived = {x: _Derived(Recipe("", (i,)), _bytes(x), True) for i, x in enumerate(fixed)}
    ops, count = [], len(block.operations)
    for op in list(block.operations):
        for candidate in [*_put_in_order(op, derived), op]:
            if (found := _derive(candidate, derived)) is not None:
                derived[candidate.results[0]] = found
                ops.append(candidate)

    inside, outer_uses = {op.result for op in ops}, {}
    for value in reversed([op.result for op in ops]):
        uses = [(use.owner, use.operand_number) for use in value.uses if not _among(use, inside)]
        if uses and _is_worth_keeping(value, derived[value]):
            outer_uses[value] = uses
        elif uses:
            inside.remove(value)
    outputs = list(reversed(outer_uses))
    if not outputs:
        return len(block.operations) > count
    _define_prepare(main, fixed, ops, {value: derived[value].recipe for value in outputs})
    for value, argument in zip(outputs, _prepend_arguments(main, outputs), strict=True):
        for user, number in outer_uses[value]:
            user.operands[number] = argument
    _erase_unused(ops)
    erase_unused_constants(main)
    return True


def _is_worth_keeping(value: ir.Value, found: _Derived) -> bool:
    # A view of an argument costs nothing where it is, and shows which weight is read.
    # mx.compile would write a single number into its kernels, and not every one exactly.
    is_small = _bytes(value) <= MOST_GROWTH * found.source_bytes
    return not found.is_view and Array(value).size > 1 and is_small


def _prepend_arguments(function: ir.OpView, like: Sequence[ir.Value]) -> list[ir.Value]:
    block = body(function)
    others = list(block.arguments)
    added = [block.add_argument(value.type, value.location) for value in like]
    for value in others:
        value.replace_all_uses_with(block.add_argument(value.type, value.location))
    for index in reversed(range(len(others))):
        block.erase_argument(index)
    marks = [ir.DictAttr.get({})] * len(added) + list(function.attributes["arg_attrs"])
    function.attributes["arg_attrs"] = ir.ArrayAttr.get(marks)
    update_signature(function)
    return added


def _erase_unused(ops: Sequence[ir.OpView]) -> None:
    for op in reversed(ops):
        if is_unused(op):
            op.erase()


def _among(use: ir.OpOperand, results: set[ir.Value]) -> bool:
    return len(use.owner.results) == 1 and use.owner.results[0] in results


def _bytes(value: ir.Value) -> int:
    x = Array(value)
    return x.size * x.dtype.itemsize


def _put_in_order(op: ir.OpView, derived: dict[ir.Value, _Derived]) -> list[ir.OpView]:
    added = []
    for index in range(len(op.operands))[_READ_IN_ORDER.get(op.name, slice(0))]:
        value = op.operands[index]
        if value in derived and not _is_in_order(value) and STREAM not in op.attributes:
            with ir.InsertionPoint(op), op.location:
                op.operands[index] = mlx.contiguous(Array(value)).value
            added.append(op.operands[index].owner)
    return added


def _is_in_order(value: ir.Value) -> bool:
    """Whether it is an argument, or a run of one's elements."""
    while (op := producer(value)) is not None:
        is_run = op.name == "mlx.getitem" and set(attr(op, "steps")) == {1}
        is_run = is_run and Array(value).shape[1:] == Array(op.operands[0]).shape[1:]
        if not (is_run or op.name == "mlx.reshape"):
            return False
        value = op.operands[0]
    return True


def _derive(op: ir.OpView, derived: dict[ir.Value, _Derived]) -> _Derived | None:
    spec, inputs = SPECS.get(op.name), operands(op)
    known = [derived[x] for x in inputs if x in derived]
    # Weights are packed so that they are never kept whole, and a layer may be replaced.
    if op.name in ("mlx.dequantize", "mlx.layer"):
        return None
    if not known or spec is None or not spec.pure or len(op.results) != 1:
        return None
    if op.name == "mlx.kernel":
        return None  # Its name does not say what it computes.
    if not all(x in derived or producer(x, CONSTANT) for x in inputs):
        return None
    if is_symbolic(Array(op.result).shape) or sizes_named_by(op):
        return None
    size, source_bytes = _bytes(op.result), sum(each.source_bytes for each in known)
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
    main: ir.OpView,
    fixed: Sequence[ir.Value],
    ops: Sequence[ir.OpView],
    outputs: dict[ir.Value, Recipe],
) -> None:
    takes = [value.type for value in fixed]
    signature = ir.FunctionType.get(takes, [value.type for value in outputs])
    named = {
        "sym_name": ir.StringAttr.get(PREPARE),
        "sym_visibility": ir.StringAttr.get("private"),
        "function_type": ir.TypeAttr.get(signature),
        "res_attrs": ir.ArrayAttr.get(list(map(_described, outputs.values()))),
    }
    with ir.InsertionPoint(main), main.location:
        function = ir.Operation.create("func.func", attributes=named, regions=1)
        block = function.regions[0].blocks.append(*takes, arg_locs=[x.location for x in fixed])
    copies, made = dict(zip(fixed, block.arguments, strict=True)), []
    for op in ops:
        for value in operands(op):
            if value not in copies:
                made.append(value.owner.clone(ir.InsertionPoint(block)))
                copies[value] = made[-1].result
        made.append(copy := op.clone(ir.InsertionPoint(block)))
        for number, value in enumerate(operands(op)):
            copy.operands[number] = copies[value]
        copies[op.result] = copy.result
    with ir.InsertionPoint(block), main.location:
        ir.Operation.create("func.return", [], [copies[value] for value in outputs])
    _erase_unused(made)


def _described(recipe: Recipe) -> ir.DictAttr:
    digest, sources = ir.StringAttr.get(recipe.digest), ir.DenseI64ArrayAttr.get(recipe.sources)
    return ir.DictAttr.get({_DIGEST: digest, _SOURCES: sources})
