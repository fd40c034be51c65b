"""Keeps the kernels that `mx.compile` fuses within the 31 buffers that Metal can bind.

MLX does not count a kernel's outputs, and it overshoots its own limit on inputs. A kernel is
ended with `mx.contiguous`, which is not fused, and is free for an array that is in order.
"""

from collections import Counter
from collections.abc import Hashable

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import SPECS, group_operands
from ....dialects.array import Array
from ....dialects.devices import STREAM
from ....ir.ops import attr, body, name_of, operands, producer, users
from ....ir.types import Typed
from .outline import CONSTANT, definitions

# On a call: no kernel holds ops of both its function and its caller.
APART = "mlx.apart"

# Strides, a shape and a rank take the other 3 buffers.
MAX_KERNEL_INPUTS = 24
MAX_KERNEL_OUTPUTS = 4
# MLX fuses no longer chain of ops.
_MAX_KERNEL_DEPTH = 11

# For the result of each fused op, the inputs of its kernel.
Kernels = dict[ir.Value, set[ir.Value]]


def limit_buffers(block: ir.Block) -> bool:
    """Says whether it has ended a kernel."""
    *ops, end = block.operations
    ended: list[ir.Value] = []
    _limit_inputs(ops, ended)
    _limit_outputs(list(block.operations)[:-1] if ended else ops, end, ended)
    return bool(ended)


def _limit_inputs(ops: list[ir.OpView], ended: list[ir.Value]) -> Kernels:
    """Grows each kernel from its last op, as MLX does, until it would read too many arrays."""
    kernels: Kernels = {}
    for op in reversed(ops):
        spec = SPECS[op.name]
        if op.name == "mlx.for":
            _limit_steps(op, ended)
        is_fused = spec.is_elementwise or op.name == "mlx.broadcast_to"
        if not (is_fused or (spec.is_view and _may_be_moved(op))):
            continue
        result, read = op.result, {x for x in op.operands if not _is_literal(x)}
        kernel = _shared_kernel(result, kernels)
        if kernel is not None and len(kernel | read) - is_fused > MAX_KERNEL_INPUTS:
            end_kernel(op, result, users(result))
            ended.append(result)
            kernel = None
        if kernel is None:
            kernel = set()
        if is_fused:
            kernel.discard(result)
        kernel |= read
        kernels[result] = kernel
    return kernels


def _limit_steps(loop: ir.OpView, ended: list[ir.Value]) -> None:
    """A traced loop is unrolled, so one kernel may span several steps and read what each does."""
    block, count = body(loop), len(group_operands(loop, operands(loop))[0])
    *ops, end = block.operations
    kernels = _limit_inputs(ops, ended)
    fused = [value for value in dict.fromkeys(operands(end)[:count]) if value in kernels]
    inputs = set().union(*(kernels[value] for value in fused))
    own = set(definitions([loop])) - set(list(block.arguments)[:count])
    later_steps = min(attr(loop, "steps", 1), _MAX_KERNEL_DEPTH) - 1
    if len(inputs) + later_steps * len(inputs & own) > MAX_KERNEL_INPUTS:
        for value in fused:
            end_kernel(value.owner, value, [end])
        ended += fused


def _may_be_moved(view: ir.OpView) -> bool:
    """Whether MLX may fuse across this view. Otherwise the view is an input like any other."""
    source = maker_of(view.operands[0])
    return source is not None and SPECS[source.name].is_elementwise


def maker_of(value: ir.Value) -> ir.OpView | None:
    """The op behind any views, unless that is a block's argument."""
    while (op := producer(value)) is not None and op.name in SPECS and SPECS[op.name].is_view:
        value = op.operands[0]
    return op


def _is_literal(value: ir.Value) -> bool:
    """MLX writes a constant of one element into the kernel's source."""
    return name_of(value.owner) == CONSTANT and Typed(value).size == 1


def _shared_kernel(value: ir.Value, kernels: Kernels) -> set[ir.Value] | None:
    """The kernel that holds every user of `value`. Returning it does not keep it out of one."""
    readers = [user for user in users(value) if user.name not in ("func.return", "mlx.yield")]
    found = [kernels.get(user.result) if len(user.results) == 1 else None for user in readers]
    return found[0] if found and all(kernel is found[0] for kernel in found) else None


def end_kernel(op: ir.OpView, value: ir.Value, readers: list[ir.OpView]) -> None:
    """Makes `readers` take the result of `op` from a buffer."""
    with ir.InsertionPoint.after(op), value.location:
        barrier = mlx.contiguous(Array(value)).value
    if STREAM in op.attributes:
        barrier.owner.attributes[STREAM] = op.attributes[STREAM]
    for reader in readers:
        for index, operand in enumerate(operands(reader)):
            if operand == value:
                reader.operands[index] = barrier


def _limit_outputs(ops: list[ir.OpView], end: ir.OpView, ended: list[ir.Value]) -> None:
    results = dict.fromkeys(end.operands)
    if len(results) <= MAX_KERNEL_OUTPUTS:
        return
    kernels = _widest_kernels(ops, end)
    outputs: Counter[Hashable] = Counter()
    crowded = []
    for value in results:
        op = producer(value)
        if op is None or op not in kernels or kernels[op] == op:
            continue
        outputs[kernels[op]] += 1
        if outputs[kernels[op]] >= MAX_KERNEL_OUTPUTS:
            crowded.append((op, value))
    for op, value in crowded:
        end_kernel(op, value, [end])
        ended.append(value)


def _widest_kernels(ops: list[ir.OpView], end: ir.OpView) -> dict[ir.OpView, Hashable]:
    """For each fusable op that makes a result, the last op of the largest kernel to hold it.

    An op joins a kernel only if all its users are in it. Loops and calls are traced through, and
    may join anything, so with one of them everything counts as a single kernel.
    """
    makers = [op for op in map(producer, end.operands) if op is not None and _is_fusable(op)]
    if any(map(_is_traced_through, ops)):
        return {op: "any" for op in makers if _is_traced_through(op) or _inner_users(op, end)}
    readers: dict[ir.OpView, list[ir.OpView]] = {}
    pending = list(makers)
    for op in pending:
        if op not in readers:
            readers[op] = _inner_users(op, end)
            pending += filter(_is_fusable, readers[op])
    kernels: dict[ir.OpView, Hashable] = {}
    for op in filter(readers.__contains__, reversed(ops)):
        found = set(map(kernels.get, readers[op]))
        kernels[op] = found.pop() if len(found) == 1 and None not in found else op
    return kernels


def _is_fusable(op: ir.OpView) -> bool:
    """MLX moves views out of the way of fusion."""
    spec = SPECS[op.name]
    return spec.is_elementwise or spec.is_view or _is_traced_through(op)


def _is_traced_through(op: ir.OpView) -> bool:
    return not SPECS[op.name].pure and APART not in op.attributes


def _inner_users(op: ir.OpView, end: ir.OpView) -> list[ir.OpView]:
    """`mx.depends` is a view that MLX does not move, so it joins no two kernels."""
    found = (user for result in op.results for user in users(result))
    return [user for user in found if user != end and user.name != "mlx.depends"]
