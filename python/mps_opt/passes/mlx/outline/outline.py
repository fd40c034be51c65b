"""Moves ops into a function of their own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ....ir.ops import blocks, body, functions, is_unused, operands, producer, walk

CONSTANT = "mlx.array"


class Use(NamedTuple):
    op: ir.OpView
    number: int
    value: ir.Value


def with_nested(ops: Iterable[ir.OpView]) -> list[ir.OpView]:
    found = []
    for op in ops:
        found += [*walk(op), op] if len(op.regions) else [op]
    return found


def definitions(ops: Sequence[ir.OpView]) -> list[ir.Value]:
    """The values that `ops` and their regions define."""
    everything = with_nested(ops)
    arguments = [a for op in everything for block in blocks(op) for a in block.arguments]
    return [result for op in everything for result in op.results] + arguments


def uses_in(ops: Sequence[ir.OpView]) -> list[Use]:
    return [Use(op, n, value) for op in with_nested(ops) for n, value in enumerate(operands(op))]


def escaping(ops: Sequence[ir.OpView]) -> list[ir.Value]:
    """The results of `ops` that other ops use."""
    inside = set(with_nested(ops))
    results = (result for op in ops for result in op.results)
    return [r for r in results if any(use.owner not in inside for use in r.uses)]


def erase_unused_constants(function: ir.OpView) -> None:
    for op in walk(function):
        if op.name == CONSTANT and is_unused(op):
            op.erase()


class Outliner:
    """Adds private functions to a module, each before its caller and under a new name."""

    def __init__(self, module: ir.Module) -> None:
        self._taken = set(functions(module))
        self._counts: dict[str, int] = {}

    def extract(self, caller: ir.OpView, base: str, ops: Sequence[ir.OpView]) -> ir.OpView:
        """Replaces `ops` with a call of the function that is returned."""
        name, own, outputs = self.new_name(base), set(definitions(ops)), escaping(ops)
        inputs: dict[ir.Value, list[Use]] = {}
        for use in uses_in(ops):
            if use.value not in own and producer(use.value, CONSTANT) is None:
                inputs.setdefault(use.value, []).append(use)
        block = ops[0].operation.block
        # A loop's step takes its state first, in the order in which it returns it.
        ordered = list(dict.fromkeys([*(a for a in block.arguments if a in inputs), *inputs]))
        replace_with_call(name, ops, ordered, outputs)
        return define(caller, name, ops, [inputs[value] for value in ordered], outputs)

    def new_name(self, base: str) -> str:
        name = base
        while name in self._taken:
            self._counts[base] = self._counts.get(base, 1) + 1
            name = f"{base}_{self._counts[base]}"
        self._taken.add(name)
        return name


def replace_with_call(
    name: str, ops: Sequence[ir.OpView], inputs: Sequence[ir.Value], outputs: Sequence[ir.Value]
) -> None:
    """Adds a call that takes over the uses of `outputs` outside `ops`."""
    with ir.InsertionPoint(ops[-1]), ops[-1].location:
        types, callee = [value.type for value in outputs], ir.StringAttr.get(name)
        call = ir.Operation.create("mlx.call", types, inputs, {"function": callee})
    inside = set(with_nested(ops))
    for old, new in zip(outputs, call.results, strict=True):
        for user, index in [(use.owner, use.operand_number) for use in old.uses]:
            if user not in inside:
                user.operands[index] = new


def define(
    caller: ir.OpView,
    name: str,
    ops: Sequence[ir.OpView],
    parameters: Sequence[Sequence[Use]],
    outputs: Sequence[ir.Value],
) -> ir.OpView:
    """Moves `ops` into a new function, where each group of uses reads one parameter.

    What else they use from outside must be constants, which are copied.
    """
    inputs = [uses[0].value for uses in parameters]
    takes = [value.type for value in inputs]
    signature = ir.FunctionType.get(takes, [value.type for value in outputs])
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "sym_visibility": ir.StringAttr.get("private"),
        "function_type": ir.TypeAttr.get(signature),
    }
    with ir.InsertionPoint(caller), ops[0].location:
        function = ir.Operation.create("func.func", attributes=attributes, regions=1).opview
        function.regions[0].blocks.append(*takes, arg_locs=[value.location for value in inputs])
        end = ir.Operation.create("func.return", [], outputs, ip=ir.InsertionPoint(body(function)))
    for uses, parameter in zip(parameters, body(function).arguments, strict=True):
        for use in uses:
            use.op.operands[use.number] = parameter
    copies: dict[ir.Value, ir.Value] = {}
    for op in ops:
        op.move_before(end)
        for user, number, value in uses_in([op]):
            if (constant := producer(value, CONSTANT)) is not None:
                if value not in copies:
                    copies[value] = constant.clone(ir.InsertionPoint(op)).result
                user.operands[number] = copies[value]
    erase_unused_constants(function)
    return function
