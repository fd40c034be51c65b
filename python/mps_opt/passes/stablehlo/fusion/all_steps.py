"""Computes a value of a scan's body for all of its steps at once, outside the loop."""

from jaxlib.mlir import ir

from ....analysis import loops
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir.moves import LAYOUT_OPS
from ....ir.ops import attr, attributes, producer
from ....ir.types import type_of
from ....matching.recurrences import Recurrence
from ....matching.view import ELEMENTWISE

_ELEMENTWISE = {f"stablehlo.{name}" for name in ELEMENTWISE} | {"chlo.erf", "chlo.square"}
_OTHERS = {f"stablehlo.{name}" for name in (*LAYOUT_OPS, "concatenate", "reduce", "slice")}


class AllSteps:
    """The step is the first axis of each stack. Those in `given` are known, or will be."""

    def __init__(self, recurrence: Recurrence) -> None:
        self.recurrence = recurrence
        self.given: dict[ir.Value, Tensor | None] = {}
        self._possible: dict[ir.Value, bool] = {}

    def can_stack(self, value: ir.Value) -> bool:
        value = self.recurrence.source(value)
        if value in self.given or self.recurrence.loop_of(value) is None:
            return True
        if value not in self._possible:
            op = producer(value)
            self._possible[value] = op is not None and (
                self.recurrence.read(value) is not None
                or (_is_supported(op) and all(map(self.can_stack, op.operands)))
            )
        return self._possible[value]

    def stack(self, value: ir.Value) -> Tensor:
        value = self.recurrence.source(value)
        stack = self.given.get(value)
        if stack is None:
            self.given[value] = stack = self._stack(value)
        return stack

    def _stack(self, value: ir.Value) -> Tensor:
        own, dtype = type_of(value)
        shape = (self.recurrence.step.size, *own)
        if self.recurrence.loop_of(value) is None:
            return Tensor(value).broadcast_to(shape)
        op = value.owner
        if (read := self.recurrence.read(value)) is not None:
            order = sorted(range(len(own)), key=lambda axis: axis != read.axis)
            return Tensor(loops.origin(op.operands[0])).transpose(order).reshape(shape)
        if not len(op.operands):
            return Tensor(op.clone().result).broadcast_to(shape)
        inputs = list(map(self.stack, op.operands))

        def shifted(name: str) -> list[int]:
            return [axis + 1 for axis in attr(op, name)]

        match op.name.removeprefix("stablehlo."):
            case "reshape":
                return inputs[0].reshape(shape)
            case "transpose":
                return inputs[0].transpose([0, *shifted("permutation")])
            case "broadcast_in_dim":
                return inputs[0].broadcast_in_dim(shape, [0, *shifted("broadcast_dimensions")])
            case "concatenate":
                return hlo.concatenate(inputs, attr(op, "dimension") + 1)
            case "slice":
                bounds = (attr(op, name) for name in ("start_indices", "limit_indices", "strides"))
                return inputs[0][(slice(None), *map(slice, *bounds))]
            case "reduce":
                combiner, start = hlo.combiner(op), hlo.splat_value(op.operands[1])
                assert combiner is not None and start is not None
                return hlo.reduce(combiner, inputs[0], shifted("dimensions"), start)
        whole = [x.broadcast_in_dim(shape, range(x.ndim)) for x in inputs]
        return hlo.create(op.name, (shape, dtype), whole, **attributes(op))


def _is_supported(op: ir.OpView) -> bool:
    if op.name == "stablehlo.reduce":
        return hlo.combiner(op) is not None and hlo.splat_value(op.operands[1]) is not None
    return op.name in _ELEMENTWISE | _OTHERS | {"stablehlo.constant", "stablehlo.iota"}
