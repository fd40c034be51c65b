"""Follows a program's calls and control flow, and adds up what its kernels cost."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jaxlib.mlir import ir

from ...dialects.access import group_operands
from ...errors import InvalidModuleError, UnsupportedError
from ...ir import dtypes
from ...ir.ops import attr, blocks, body, entry_function, functions, operands, operations, walk
from ...ir.symbolic import has_symbols
from ...ir.types import TensorType, type_of
from ..rates import MLX_ON_CPU
from ..records import Target
from ..selection import lowered_target
from .figures import Cost, Item
from .fuser import fuse
from .graph import Call, Kind, Lazy, Node, Work, given, primitives
from .memory import evaluation_order, footprint
from .tracing import Tracer

_CONTROL_FLOW = ("mlx.for", "mlx.switch", "mlx.while")


class Estimate(NamedTuple):
    cost: Cost
    items: list[Item]


def cost_of(module: ir.Module, donated: Sequence[bool] = ()) -> Cost:
    """Of one call of a lowered module's entry function, on the target that it was lowered for.

    `donated` says of each of its last arguments whether the caller gives it up.
    """
    return _estimate_module(module, donated).cost


def itemize(module: ir.Module) -> list[Item]:
    """The kernels, loops and branches of that call, in the order in which they run."""
    return _estimate_module(module).items


def cost_of_ops(
    ops: Sequence[ir.OpView], target: Target, donated: Collection[ir.Value] = ()
) -> Cost:
    """Of some ops of one block, as if they were a function of their own."""
    if not ops:
        return Cost()
    inside = {*ops, *(inner for op in ops if len(op.regions) for inner in walk(op))}
    results = [r for op in ops for r in op.results if any(u.owner not in inside for u in r.uses)]
    return _Model(_functions_called(inside), target).estimate(ops, results, donated).cost


def cost_of_body(function: ir.OpView, target: Target) -> Cost:
    """Of one call of a function."""
    return _Model(_functions_called(operations(function)), target).block(body(function)).cost


def _functions_called(ops: Iterable[ir.OpView | ir.Operation]) -> dict[str, ir.OpView]:
    """All of the module's, if one of the ops is a call. It may have hundreds."""
    call = next((op for op in ops if op.name in ("mlx.call", "mlx.kernel")), None)
    if call is None:
        return {}
    root = call.operation
    while root.parent is not None:
        root = root.parent
    return {attr(op, "sym_name"): op for op in body(root).operations}


def _estimate_module(module: ir.Module, donated: Sequence[bool] = ()) -> Estimate:
    if (target := lowered_target(module)) is None:
        raise InvalidModuleError("only a module of MLX calls has a cost; lower it first")
    if has_symbols(module):
        raise UnsupportedError("only fixed shapes have a cost; lower the function for some")
    block = body(entry_function(module))
    given_up = itertools.compress(list(block.arguments)[::-1], donated[::-1])
    return _Model(functions(module), target).block(block, list(given_up))


class _Model:
    def __init__(self, named: dict[str, ir.OpView], target: Target) -> None:
        self.functions, self.target = named, target
        self.tracer = Tracer(named, has_gpu=target.has_gpu)

    def block(self, block: ir.Block, donated: Collection[ir.Value] = ()) -> Estimate:
        *ops, end = block.operations
        return self.estimate(ops, operands(end), donated)

    def estimate(
        self,
        ops: Sequence[ir.OpView],
        results: Sequence[ir.Value],
        donated: Collection[ir.Value] = (),
    ) -> Estimate:
        graph, values = _Graph(self), _Values()
        graph.run(ops, values)
        outputs = [values[result] for result in results]
        order = graph.scheduled(outputs)
        memory = footprint(order, outputs, {values[value] for value in donated})
        items = [
            Item(node.ops, self._node_cost(node, node in memory.in_place))
            for node in order
            if node.kind not in (Kind.VIEW, Kind.BROADCAST)
        ]
        total = Cost.total(item.cost for item in items)
        total = replace(total, peak_bytes=memory.peak_bytes, argument_bytes=memory.argument_bytes)
        return Estimate(total, items)

    def _node_cost(self, node: Node, is_in_place: bool) -> Cost:
        work = node.work
        if work.known is not None:
            return work.known
        moved, written = work.bytes, sum(x.nbytes for x in node.results)
        if moved is None:
            moved = written + sum(x.nbytes for x in set(node.inputs))
        if work.updates and not is_in_place:
            moved += 2 * written
        launches = work.launches if written or not node.results else 0
        rates = MLX_ON_CPU if node.on_cpu else self.target.rates
        # The CPU stream stands still until the GPU has made what it reads.
        waits = work.waits or int(node.on_cpu and any(map(_is_from_the_gpu, node.inputs)))
        seconds = rates.seconds(launches=launches, flops=work.flops, bytes=moved)
        seconds += self.target.rates.seconds(waits=waits)
        copies = launches * (node.kind is Kind.COPY)
        return Cost(launches, waits, work.flops, moved, seconds=seconds, copies=copies)

    def control_flow(self, op: ir.OpView) -> Work:
        """A loop or a branch that Python runs, as one primitive."""
        rates, carried, rows = self.target.rates, 0, 0
        wait = Cost(waits=1, seconds=rates.seconds(waits=1))
        if op.name == "mlx.switch":
            parts = [self.block(branch).cost for branch in blocks(op)]
            slowest = max(parts, key=lambda cost: cost.seconds)
            total = [wait, replace(slowest, host_regions=Cost.total(parts).host_regions)]
        elif op.name == "mlx.while":
            carried = len(op.operands)
            parts = [self.block(body(op)).cost, self._step(body(op, 1), carried)]
            total = [replace(wait, open_loops=1), *parts]
        else:
            carried, steps = len(group_operands(op, operands(op))[0]), attr(op, "steps")
            parts = [self._step(body(op), carried)]
            total = (
                [replace(wait, open_loops=1), *parts] if steps is None else [parts[0].times(steps)]
            )
            for stacked in list(op.results)[carried:]:
                rows += (size := given(type_of(stacked)).nbytes)
                seconds = rates.seconds(launches=1, bytes=2 * size)
                total.append(Cost(1, bytes=2 * size, seconds=seconds))
        temporaries = max(part.peak_bytes - part.argument_bytes for part in parts)
        return Work(scratch=temporaries + rows, reuses=range(carried), known=Cost.total(total))

    def _step(self, block: ir.Block, carried: int) -> Cost:
        return self.block(block, list(block.arguments)[:carried]).cost


def _is_from_the_gpu(x: Lazy) -> bool:
    while x.node.kind in (Kind.VIEW, Kind.BROADCAST):
        x = x.node.inputs[0]
    return x.node.kind is not Kind.GIVEN and not x.node.on_cpu


class _Values(dict[ir.Value, Lazy]):
    """A value that no op of the graph has made is an argument or a constant."""

    def __missing__(self, value: ir.Value) -> Lazy:
        self[value] = given(type_of(value))
        return self[value]


class _Graph:
    """The primitives of one block, in stretches that are each compiled as one function."""

    def __init__(self, model: _Model) -> None:
        self._model = model
        self._stretches: list[list[Node]] = [[]]
        # What runs although nothing reads it.
        self._effects: list[Lazy] = []
        self._constants: dict[ir.Attribute, Lazy] = {}
        self._made: dict[tuple[object, ...], Sequence[Lazy]] = {}

    def run(self, ops: Iterable[ir.OpView], values: _Values) -> None:
        for op in ops:
            name = op.name
            if name == "mlx.array":
                values[op.result] = self._constant(op)
                continue
            traceable, inputs = (
                self._model.tracer.op(op).traceable,
                [values[x] for x in op.operands],
            )
            if name == "mlx.call":
                callee = self._model.functions[attr(op, "function")]
                results = self._inline(body(callee), inputs, _Values())
            elif not traceable:
                results = self._alone(op, inputs, values)
            elif name == "mlx.for":
                results = self._unroll(op, inputs, values)
            else:
                results = self._merged(op, inputs)
            values.update(zip(op.results, results, strict=True))

    def scheduled(self, outputs: Sequence[Lazy]) -> list[Node]:
        wanted, order = dict.fromkeys([*outputs, *self._effects]), []
        for stretch in reversed(self._stretches):
            own = set(stretch)
            results = [x for x in wanted if x.node in own]
            kernels = fuse(stretch, results)
            order += evaluation_order(kernels, results)[::-1]
            wanted.update(dict.fromkeys(x for kernel in kernels for x in kernel.inputs))
        return order[::-1]

    def _call(self, op: ir.OpView, inputs: list[Lazy]) -> Call:
        return Call(op, inputs, self._model.target, self._stretches[-1])

    def _merged(self, op: ir.OpView, inputs: list[Lazy]) -> Sequence[Lazy]:
        """`mx.compile` computes once what the steps of an unrolled loop have in common."""
        key = len(self._stretches), op, *inputs
        if not inputs or key not in self._made:
            self._made[key] = primitives(self._call(op, inputs))
        return self._made[key]

    def _constant(self, op: ir.OpView) -> Lazy:
        """Equal constants are one array."""
        if type_of(op.result).dtype.kind == "c":
            return given(type_of(op.result))  # The bindings cannot hand out its attribute.
        value = op.attributes["value"]
        if value not in self._constants:
            self._constants[value] = constant = given(type_of(op.result))
            if isinstance(value, ir.DenseElementsAttr) and value.is_splat:
                constant.strides = (0,) * len(constant.shape)
        return self._constants[value]

    def _inline(self, block: ir.Block, inputs: Sequence[Lazy], values: _Values) -> Sequence[Lazy]:
        *ops, end = block.operations
        values.update(zip(block.arguments, inputs, strict=True))
        self.run(ops, values)
        return [values[x] for x in end.operands]

    def _unroll(self, op: ir.OpView, inputs: list[Lazy], values: _Values) -> Sequence[Lazy]:
        call, (state, xs, _) = self._call(op, inputs), group_operands(op, inputs)
        count, yielded = len(state), []
        for _ in range(attr(op, "steps")):
            rows = [call.view(x, TensorType(x.shape[1:], x.dtype), x.strides[1:]) for x in xs]
            results = self._inline(body(op), [*state, *rows], values)
            state = results[:count]
            yielded.append(results[count:])
        columns = zip(zip(*yielded, strict=True), call.results[count:], strict=True)
        return [*state, *(call.kernel(Work(), rows, stacked)[0] for rows, stacked in columns)]

    def _alone(self, op: ir.OpView, inputs: list[Lazy], values: _Values) -> Sequence[Lazy]:
        self._stretches.append([])
        if op.name in _CONTROL_FLOW:
            inputs += [values[x] for x in _captured(op)]
            call = self._call(op, inputs)
            results: Sequence[Lazy] = call.kernel(
                self._model.control_flow(op), inputs, *call.results
            )
        else:
            results = primitives(self._call(op, inputs))
        # The host waits for it, or it has an effect: either way it runs, read or not.
        for node in self._stretches[-1]:
            if node.work.waits or node.work.known:
                self._effects.append(Lazy(node, (0,), dtypes.BOOL, (1,)))
        self._stretches.append([])
        return results


def _captured(op: ir.OpView) -> list[ir.Value]:
    """The values from outside that the regions of `op` use."""
    inner = walk(op)
    own = {x for holder in (op, *inner) for block in blocks(holder) for x in block.arguments}
    own.update(result for other in inner for result in other.results)
    used = (x for other in inner for x in other.operands if x not in own)
    return list(dict.fromkeys(used))
