"""--mlx-print-kernels: gives the function of each kernel its text, and how to launch it."""

import contextlib
import math
from typing import NamedTuple

from jaxlib.mlir import ir

from ....dialects.access import attributes_of
from ....dialects.build import TO_ATTRIBUTE
from ....dialects.devices import KERNEL
from ....ir.context import resources_of
from ....ir.ops import attr, blocks, body, functions, operations
from ....rewrite.driver import Decline, require
from ....rewrite.report import Report
from ....targets.cost import Cost, cost_of_body
from ....targets.records import Target
from ....targets.selection import lowered_target
from ..outline.outline import Outliner
from .graph import Body
from .policy import kernel_policy
from .printer import ThreadPrinter, VectorPrinter
from .program import Lanes, Program, program_of
from .samples import define_sample
from .schedule import effort, schedule

# The threads of a threadgroup that share nothing. Those of a loop may need many registers.
_GROUP, _GROUP_OF_LOOPS = 256, 64
# The plain calls of a trial may take this much memory.
_MOST_TRIAL_BYTES = 8 << 20

Record = dict[str, str | int | float]


class _Printed(NamedTuple):
    launch: Record
    rounding: str
    # The cost of the plain calls, if it is known.
    plain: Cost | None = None


def print_kernels(
    module: ir.Module, report: Report, *, standalone: bool, kernels: bool, fixed_graph: bool
) -> bool:
    named, target = functions(module), lowered_target(module)
    # Stored IR may hold any text, so only what is printed here is ever built.
    for function in named.values():
        if KERNEL in function.attributes:
            del function.attributes[KERNEL]
    uses = calls_in(module, "mlx.kernel")
    policy = kernel_policy(module) if uses and not fixed_graph else "never"
    if target is None or policy == "never":
        return False
    if standalone and (target.kernels.has_vectors or not kernels):
        return False
    names = Outliner(module)
    for name, op in {attr(op, "function"): op for op in uses}.items():
        try:
            lanes, has_trial = attributes_of(op)["lanes"], policy == "auto" and not standalone
            record = _record(named[name], lanes, target, names if has_trial else None)
        except Decline:
            continue  # The function runs as it is.
        named[name].attributes[KERNEL] = ir.DictAttr.get(
            {key: TO_ATTRIBUTE[type(value).__name__](value) for key, value in record.items()}
        )
    return bool(uses)


def calls_in(module: ir.Module, name: str) -> list[ir.OpView]:
    if len(module.body.operations) == 1:
        return []  # Each has a function of its own.
    return [op.opview for op in operations(module.operation) if op.name == name]


def _record(function: ir.OpView, lanes: Lanes, target: Target, names: Outliner | None) -> Record:
    """Without `names`, which a sample would need, there is to be no trial."""
    require(len(list(blocks(function))) == 1, "it has several blocks")
    printed = resources_of(function.context).get(_key(function, lanes, target))
    launch, rounding, plain = printed or _print(program_of(Body(body(function)), lanes), target)
    if names is None:
        return launch
    plain = plain or cost_of_body(function, target)
    record = launch | {"plain_seconds": plain.seconds, "rounding": rounding}
    if (excess := plain.peak_bytes - plain.argument_bytes) > _MOST_TRIAL_BYTES:
        name, calls = names.new_name("sample"), Body(body(function))
        if share := define_sample(name, function, calls, _MOST_TRIAL_BYTES / excess):
            record |= {"sample": name, "share": share}
    return record


def print_ahead(
    function: ir.OpView, lanes: Lanes, program: Program, target: Target, plain: Cost
) -> None:
    """For the pass that has the program at hand. It counts only while the function is unchanged."""
    with contextlib.suppress(Decline):
        printed = _print(program, target)._replace(plain=plain)
        resources_of(function.context)[_key(function, lanes, target)] = printed


def _key(function: ir.OpView, lanes: Lanes, target: Target) -> str:
    text = function.get_asm(use_local_scope=True, assume_verified=True)
    return f"{target.name} {[list(axes) for axes in lanes]} {text}"


def _print(program: Program, target: Target) -> _Printed:
    calls, support = program.body, target.kernels
    plan, kinds = schedule(program, support), {loop.kind for loop in program.loops}
    printer = VectorPrinter if support.has_vectors else ThreadPrinter
    launch: Record = {
        "language": support.language,
        "source": printer(program, plan, support).text(),
    }
    if support.has_vectors:
        flops = effort(program, plan, support).flops
        moved = sum(x.nbytes for x in (*calls.arguments, *calls.yields))
        is_open = any(loop.is_open for loop in program.loops)
        launch["seconds"] = 1.0 if is_open else support.rates.seconds(flops=flops, bytes=moved)
    else:
        group = plan.team if plan.shared else _GROUP_OF_LOOPS if "steps" in kinds else _GROUP
        launch |= {"threads": math.prod(program.lanes.values()) * plan.team, "threadgroup": group}
    has_floats = any(
        x.dtype.kind not in "biu" for c in calls.calls for n in c.nested() for x in n.results
    )
    steps_or_sums = any(call.regions or call.name == "sum" for call in calls.calls)
    return _Printed(launch, "none" if not has_floats else "grows" if steps_or_sums else "small")
