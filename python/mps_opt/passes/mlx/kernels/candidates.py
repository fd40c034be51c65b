"""Copies a group's calls into a function, and puts a kernel in their place."""

import functools
from collections.abc import Hashable, Iterable, Sequence

from jaxlib.mlir import ir

from ....dialects.array import Array
from ....ir.ops import is_unused, operands, walk
from .graph import Call, Var
from .groups import Group


class Candidate:
    """A group as a function of its inputs."""

    def __init__(self, group: Group) -> None:
        self.group, self.outputs = group, sorted(group.outputs, key=_place)
        found = dict.fromkeys(group.members)
        pending = list(found)
        for call in pending:
            free = (x.call for x in call.reads if x.call is not None and x.call.is_free)
            pending += (new := [each for each in dict.fromkeys(free) if each not in found])
            found.update(dict.fromkeys(new))
        self.calls = sorted(found, key=lambda call: call.position)
        reads = (x for call in self.calls for x in call.reads)
        self.inputs = list(dict.fromkeys(x for x in reads if x.call not in found))
        self.lanes = list(map(group.lanes_of, self.outputs))

    def key(self) -> Hashable:
        """Equal for candidates that can share one function."""
        numbers: dict[Var, Hashable] = {x: n for n, x in enumerate(self.inputs)}
        parts: list[Hashable] = [(x.shape, x.dtype) for x in self.inputs]

        def describe(call: Call) -> Hashable:
            return call.name, *(numbers[x] for x in call.operands), *call.op.attributes.items()

        def add(calls: Sequence[Call]) -> None:
            for call in calls:
                # Where a constant stands does not matter.
                if call.name == "array":
                    numbers[call.results[0]] = describe(call)
                    continue
                parts.append(describe(call))
                for region in call.regions:
                    numbers.update({x: (len(parts), -x.number - 1) for x in region.arguments})
                    add([*region.calls, region.end])
                numbers.update({x: (len(parts), x.number) for x in call.results})

        add(self.calls)
        shapes = [(numbers[x], self.group.outputs[x].shape) for x in self.outputs]
        return *parts, *shapes, *map(tuple, self.lanes)

    def define(self, name: str, before: ir.OpView) -> ir.OpView:
        takes = [x.value.type for x in self.inputs]
        attributes = {
            "sym_name": ir.StringAttr.get(name),
            "sym_visibility": ir.StringAttr.get("private"),
        }
        with self.group.root.op.location:
            ip = ir.InsertionPoint(before)
            function = ir.Operation.create("func.func", [], [], attributes, regions=1, ip=ip).opview
            block = function.regions[0].blocks.append(*takes)
            copies = dict(zip((x.value for x in self.inputs), block.arguments, strict=True))
            with ir.InsertionPoint(block):
                for call in self.calls:
                    copy_op(call.op, copies)
                shaped = [
                    Array(copies[x.value]).reshape(self.group.outputs[x].shape).value
                    for x in self.outputs
                ]
                ir.Operation.create("func.return", [], shaped)
        signature = ir.FunctionType.get(takes, [x.type for x in shaped])
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
        return function

    def replace(self, function: ir.OpView, attributes: dict[str, ir.Attribute]) -> None:
        root, types = self.group.root.op, function.attributes["function_type"].value.results
        with ir.InsertionPoint.after(root), root.location:
            inputs = [x.value for x in self.inputs]
            kernel = ir.Operation.create("mlx.kernel", list(types), inputs, attributes).opview
        made = [kernel]
        for x, result in zip(self.outputs, kernel.results, strict=True):
            with ir.InsertionPoint.after(made[-1]), root.location:
                value = Array(result).reshape(x.shape).value
            x.value.replace_all_uses_with(value)
            made += [value.owner] * (value != result)
        _move_readers_after(made)


def erase_replaced(candidates: Iterable[Candidate]) -> None:
    """Only once all are replaced: one may repeat a cheap call of another, or read its operands."""
    calls = {call for each in candidates for call in each.calls if call.name != "array"}
    for call in sorted(calls, key=lambda call: -call.position):
        if is_unused(call.op):
            call.op.erase()


def _place(x: Var) -> tuple[int, int]:
    assert x.call is not None
    return x.call.position, x.number


def copy_op(op: ir.OpView, copies: dict[ir.Value, ir.Value]) -> ir.OpView:
    """Clones at the insertion point, with the operands that `copies` has, and adds the results."""
    copy = op.clone(ir.InsertionPoint.current).opview
    for inner in [copy, *walk(copy)] if len(copy.regions) else [copy]:
        for number, value in enumerate(operands(inner)):
            if value in copies:
                inner.operands[number] = copies[value]
    copies.update(zip(op.results, copy.results, strict=True))
    return copy


def _last_first(a: ir.Operation, b: ir.Operation) -> int:
    return 1 if a.is_before_in_block(b) else -1


def _move_readers_after(made: list[ir.OpView]) -> None:
    """Views of an output, and the calls of groups that stay plain, may stand before the kernel."""
    kernel, pending = made[0].operation, list(made)
    early: dict[ir.Value, ir.Operation] = {}
    for op in pending:
        for user in [use.owner.operation for result in op.results for use in result.uses]:
            while user.block != kernel.block:
                user = user.parent
            if user.is_before_in_block(kernel) and user.results[0] not in early:
                early[user.results[0]] = user
                pending.append(user)
    for op in sorted(early.values(), key=functools.cmp_to_key(_last_first)):
        op.move_after(made[-1])
