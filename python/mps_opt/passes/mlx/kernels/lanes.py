"""--mlx-expose-lanes: rearranges loops and long reductions so that a kernel finds lanes in them."""

import math
from collections.abc import Iterable, Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....dialects.devices import STREAM
from ....ir import dtypes
from ....ir.ops import attr, operations, producer, users
from ....ir.types import NotAStaticTensorError, TensorType
from ....rewrite.report import Report
from ....targets.kernels import KernelSupport
from ....targets.selection import lowered_target
from ...cleanup import cleanup
from . import program  # noqa: F401  It registers the rules.
from .axes import Axes
from .candidates import copy_op
from .elementwise import ELEMENTWISE
from .exponentials import SPELLINGS, spell_out
from .frames import RULES
from .graph import Body, Call, Var
from .loops import carried_count
from .policy import kernel_policy
from .reductions import MOST_UNROLLED_IN_A_LOOP

_REDUCTIONS = ("all", "any", "max", "min", "sum")
# The calls that can be made for all steps at once.
_BATCHED = {*ELEMENTWISE, *_REDUCTIONS, "broadcast_to", "concatenate", "getitem", "matmul"}
_BATCHED |= {"addmm", "arange", "array", "reshape", "transpose"}
_FEWEST_STEPS, _FEWEST_LANES = 16, 32
# What the rest of a step reads is kept for all steps: this much, or as much as the loop has rows.
_MOST_STACKED_BYTES = 32 << 20
# A worker should not have more terms than this while others are idle.
_MOST_TERMS = 256


def expose_lanes(module: ir.Module, report: Report) -> bool:
    target = lowered_target(module)
    if target is None or kernel_policy(module) == "never":
        return False
    changed = False
    for op in operations(module.operation):
        try:
            if op.name == "mlx.for" and attr(op, "steps", 0) >= _FEWEST_STEPS:
                changed |= _keep_only_the_recurrence(op.opview)
            elif op.name.removeprefix("mlx.") in _REDUCTIONS:
                changed |= _reduce_in_two_stages(op.opview, target.kernels)
            elif op.name in SPELLINGS and target.kernels.has_vectors:
                changed |= spell_out(op.opview)
        except NotAStaticTensorError:
            continue
    if changed:
        cleanup(module, report)
    return changed


def _reduce_in_two_stages(op: ir.OpView, support: KernelSupport) -> bool:
    """A few long reductions of a computed array become many short ones, and MLX does the rest."""
    x, result, axes = Array(op.operands[0]), Array(op.result), sorted(attr(op, "axis"))
    busy = result.size * support.team
    if busy >= support.workers or x.size <= _MOST_TERMS * busy or x.size < 1 << 16:
        return False
    source = producer(x.value)
    if (
        source is None
        or source.name.removeprefix("mlx.") not in ELEMENTWISE
        or STREAM in op.attributes
    ):
        return False
    if x.dtype.itemsize == 2 or len(users(x.value)) > 1:
        return False
    # The first axis that is reduced gives the lanes, or a part of it does.
    axis = next(axis for axis in axes if x.shape[axis] > 1)
    size, most = x.shape[axis], min(x.size // result.size // (4 * support.team), 1024)
    parts = next((n for n in range(min(size, most), 1, -1) if size % n == 0), 0)
    if not parts:
        return False
    with ir.InsertionPoint(op), op.location:
        split = x.reshape((*x.shape[:axis], parts, size // parts, *x.shape[axis + 1 :]))
        inner = [each + (each >= axis) for each in axes]
        (partial,) = rebuild(op, Array, [split], axis=inner, keepdims=True)
        (total,) = rebuild(op, Array, [partial], axis=[axis], keepdims=True)
        op.result.replace_all_uses_with(total.reshape(result.shape).value)
    return True


def _keep_only_the_recurrence(op: ir.OpView) -> bool:
    """What no later step needs is done after the loop, for all steps at once.

    The gradient of a scan sums across its lanes at every step, though its recurrence does not.
    """
    loop = Call(op, Body(), 0)
    (step,), carried = loop.regions, carried_count(loop)
    totals = {n: term for n in range(carried) if (term := _summed_into(step, n)) is not None}
    kept = [n for n in range(carried) if n not in totals]
    core = _ancestors(step, [step.yields[n] for n in kept])
    sums = {step.yields[n].call for n in totals}
    rest = [call for call in step.calls if call not in core and call not in sums]
    if not kept or not rest or not all(_can_batch(call) for call in rest):
        return False
    if not all(inner.name in RULES and inner.is_plain for call in core for inner in call.nested()):
        return False
    wanted = [*step.yields[carried:], *totals.values()]
    read = dict.fromkeys([*(x for call in rest for x in call.operands), *wanted])
    stacked = [
        x for x in read if x.call in core or (x.body is step and x.number in kept and not x.call)
    ]
    stacked = [x for x in stacked if x.call is None or x.call.name != "array"]
    if not _gains_lanes(loop, core, kept, stacked):
        return False
    with ir.InsertionPoint(op), op.location:
        results = _split(loop, core, rest, kept, stacked, totals)
    for x, new in zip(loop.results, results, strict=True):
        x.value.replace_all_uses_with(new.value)
    return True


def _summed_into(step: Body, number: int) -> Var | None:
    """The term of a carried value that is only ever added to."""
    total, following = step.arguments[number], step.yields[number]
    add = following.call
    if add is None or add.name != "add" or total.users != [add] or following.users != [step.end]:
        return None
    term = add.operands[add.operands[0] is total]
    return term if term.shape == total.shape and term.dtype in (dtypes.F32, dtypes.F64) else None


def _ancestors(step: Body, values: Iterable[Var]) -> dict[Call, None]:
    found, pending = set(), list(values)
    for x in pending:
        if x.body is step and x.call is not None and x.call not in found:
            found.add(x.call)
            pending += x.call.reads
    return {call: None for call in step.calls if call in found}


def _can_batch(call: Call) -> bool:
    if call.name == "addmm" and not call.attributes["alpha"] == call.attributes["beta"] == 1:
        return False
    is_resized = call.name == "view" and call.operands[0].shape != call.results[0].shape
    return call.name in _BATCHED and call.is_plain and not is_resized


def _gains_lanes(loop: Call, core: Iterable[Call], kept: list[int], stacked: list[Var]) -> bool:
    (step,), steps = loop.regions, loop.attributes["steps"]
    largest = max((step.arguments[n] for n in kept), key=lambda x: x.size)
    alone = Axes(core, [(step.arguments[n], step.yields[n]) for n in kept]).per_lane(largest)
    together = Axes([loop]).per_lane(largest)
    if (
        alone >= together
        or alone > MOST_UNROLLED_IN_A_LOOP
        or largest.size // alone < _FEWEST_LANES
    ):
        return False
    carried = carried_count(loop)
    added = steps * sum(x.nbytes for x in stacked if x not in step.yields[carried:])
    rows = sum(x.nbytes for x in (*loop.operands[carried:], *loop.results[carried:]))
    is_stuck = together > MOST_UNROLLED_IN_A_LOOP or largest.size // together < _FEWEST_LANES
    return added <= (max(rows, _MOST_STACKED_BYTES) if is_stuck else 0)


def _split(
    loop: Call,
    core: Iterable[Call],
    rest: list[Call],
    kept: list[int],
    stacked: list[Var],
    totals: dict[int, Var],
) -> list[Array]:
    (step,), steps, carried = loop.regions, loop.attributes["steps"], carried_count(loop)
    operands = [Array(x.value) for x in loop.operands]
    needed = {x for call in core for x in call.reads} | {step.yields[n] for n in kept}
    taken = [*kept, *(x.number for x in step.arguments[carried:] if x in needed)]

    def recur(*arguments: Array) -> list[Array]:
        copies = {step.arguments[n].value: x.value for n, x in zip(taken, arguments, strict=True)}
        for call in core:
            copy_op(call.op, copies)
        given = [*(step.yields[n] for n in kept), *stacked]
        return [Array(copies.get(x.value, x.value)) for x in given]

    inits, xs = ([operands[n] for n in part] for part in (kept, taken[len(kept) :]))
    types = [TensorType((steps, *x.shape), x.dtype) for x in stacked]
    made = mlx.for_loop(steps, inits, recur, xs, types)
    rows = dict(
        zip(
            [*stacked, *step.arguments[carried:]],
            [*made[len(kept) :], *operands[carried:]],
            strict=True,
        )
    )
    same: dict[ir.Value, ir.Value] = {}
    for call in [*(call for call in core if call.name == "array"), *rest]:
        if rows.keys().isdisjoint(call.operands):
            copy_op(call.op, same)
        else:
            given = [
                rows[x] if x in rows else Array(same.get(x.value, x.value)) for x in call.operands
            ]
            with call.op.location:
                rows[call.results[0]] = _batched(
                    call, given, [x in rows for x in call.operands], steps
                )

    def stack(x: Var) -> Array:
        if x in rows:
            return rows[x]
        return Array(same.get(x.value, x.value)).broadcast_to((steps, *x.shape))

    state = dict(zip(kept, made, strict=False))
    state |= {n: operands[n] + mlx.sum(stack(term), [0]) for n, term in totals.items()}
    return [*(state[n] for n in range(carried)), *map(stack, step.yields[carried:])]


def _batched(call: Call, operands: list[Array], has_steps: Sequence[bool], steps: int) -> Array:
    """The call for all steps, given operands of which some have an axis of steps in front."""
    name, x, shape = call.name, operands[0], (steps, *call.results[0].shape)
    if name == "reshape":
        return x.reshape(shape)
    if name == "matmul":
        return _batched_product(call, operands, has_steps, steps)
    if name == "transpose":
        return x.transpose([0, *(axis + 1 for axis in call.attributes["axes"])])
    if name == "getitem":
        whole = {"starts": 0, "stops": steps, "steps": 1}
        return rebuild(
            call.op, Array, [x], **{k: (n, *call.attributes[k]) for k, n in whole.items()}
        )[0]
    if name in _REDUCTIONS:
        return rebuild(call.op, Array, [x], axis=[axis + 1 for axis in call.attributes["axis"]])[0]
    if name == "concatenate":
        parts = [
            y.broadcast_to((steps, *z.shape)) for y, z in zip(operands, call.operands, strict=True)
        ]
        return mlx.concatenate(parts, call.attributes["axis"] + 1)
    aligned = [
        y.reshape((steps, *[1] * (len(shape) - y.ndim), *y.shape[1:])) if is_stack else y
        for y, is_stack in zip(operands, has_steps, strict=True)
    ]
    if name == "addmm":
        product = _batched_product(call, operands[1:], has_steps[1:], steps)
        return product + aligned[0]
    if name == "broadcast_to":
        return aligned[0].broadcast_to(shape)
    return rebuild(call.op, Array, aligned)[0]


def _batched_product(
    call: Call, operands: list[Array], has_steps: Sequence[bool], steps: int
) -> Array:
    left, right = (x.shape for x in call.operands[-2:])
    shapes = (1, *left) if len(left) == 1 else left, (*right, 1) if len(right) == 1 else right
    rank = max(map(len, shapes))
    a, b = (
        x.reshape((steps if is_stack else 1, *[1] * (rank - len(shape)), *shape))
        for x, shape, is_stack in zip(operands, shapes, has_steps, strict=True)
    )
    if 1 in (a.shape[-2], b.shape[-1]) and math.prod(a.shape[-2:]) * b.shape[-1] <= 1 << 14:
        # So many small products are a reduction, which can share a kernel with its neighbours.
        wide = dtypes.accumulator(a.dtype)
        rows = a.astype(wide).reshape((*a.shape, 1))
        columns = b.astype(wide).reshape((*b.shape[:-2], 1, *b.shape[-2:]))
        product = mlx.sum(rows * columns, [rank]).astype(a.dtype)
    else:
        product = a @ b
    shape = (steps, *call.results[0].shape)
    return product.reshape((product.shape[0], *shape[1:])).broadcast_to(shape)
