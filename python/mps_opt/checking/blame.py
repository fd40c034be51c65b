"""Finds the first op or pattern that makes a module's results differ from XLA's."""

import bisect
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..compiler import Options, Stage, load, run_pipeline
from ..ir.context import working_on
from ..ir.entry import set_results
from ..ir.locations import describe
from ..ir.ops import attr, blocks, body, entry_function, splice
from ..rewrite.report import Report
from .accuracy import StrictReference
from .engine import run_on_mlx
from .reference import Reference, inlined, run_on_xla

_NOT_UNIQUE = ("gesdd", "gesvd", "syevd", "heevd", "geev")


class Culprit(NamedTuple):
    message: str
    location: str | None = None


def blame(reference: Reference, target: str = "auto") -> Culprit:
    """For a module whose results on MLX are known to differ."""

    def is_wrong(module: ir.Module) -> bool:
        results = run_on_mlx(module, reference.arrays, optimize=False, target=target)
        return bool(reference.differences(results))

    if is_wrong(reference.module):
        return _first_wrong_op(inlined(reference.module), reference.arrays, target)
    optimize = functools.partial(_rewritten, reference.module, target, None, "fused")
    if (found := _first_wrong_rewrite(optimize, is_wrong)) is None:
        tune = functools.partial(_rewritten, optimize(None)[0], target, "fused", "mlx")
        if (found := _first_wrong_rewrite(tune, is_wrong)) is None:
            return Culprit(
                "the results differ only when optimised, but no one pattern is the cause"
            )
        _, pattern, location = found
        return Culprit(f"the pattern '{pattern}' is the first to diverge", location)
    module, pattern, location = found
    if reference.differences(run_on_xla(module, reference.arrays)):
        return Culprit(f"the pattern '{pattern}' is the first to diverge", location)
    message, place = _first_wrong_op(inlined(module), reference.arrays, target)
    return Culprit(f"once the pattern '{pattern}' has applied, {message}", place)


def _first_wrong_rewrite(
    rewritten: Callable[[int | None], tuple[ir.Module, Report]],
    is_wrong: Callable[[ir.Module], bool],
) -> tuple[ir.Module, str, str | None] | None:
    """The module just after that rewrite, its pattern and its place."""
    total = rewritten(None)[1].hits.total()
    count = bisect.bisect_left(range(total + 1), True, key=lambda n: is_wrong(rewritten(n)[0]))
    module, report = rewritten(count)
    if count > total or report.last_rewrite is None:
        return None
    pattern, location = report.last_rewrite
    return module, pattern, describe(location)


def _rewritten(
    module: ir.Module, target: str, after: Stage | None, until: Stage, limit: int | None
) -> tuple[ir.Module, Report]:
    copy, report = load(module), Report(rewrite_limit=limit)
    run_pipeline(copy, Options(target=target), until, after=after, report=report)
    return copy, report


def _first_wrong_op(module: ir.Module, arrays: Sequence[np.ndarray], target: str) -> Culprit:
    """Returns every value of @main. A wrong loop or branch is opened, and searched in turn."""
    culprit = Culprit("the results differ, but no op does when every value is returned")
    while True:
        with working_on(module):
            values = return_every_value(module)
        reference = StrictReference(module, arrays)
        wrong = reference.differences(run_on_mlx(module, arrays, optimize=False, target=target))
        if not wrong:
            return culprit
        op = values[min(wrong)].owner
        culprit = Culprit(_accusation(op, wrong[min(wrong)]), describe(op.location))
        if op.name not in ("stablehlo.while", "stablehlo.case", "stablehlo.if"):
            return culprit
        with working_on(module):
            _open(op, dict(zip(values, reference.expected, strict=True)), arrays)


def _accusation(op: ir.OpView, difference: str) -> str:
    callee = attr(op, "call_target_name", "")
    name = f"{op.name} @{callee}" if callee else op.name
    caveat = " (its vectors are defined only up to sign)" * any(n in callee for n in _NOT_UNIQUE)
    return f"{name} is the first op to diverge{caveat}: {difference}"


def return_every_value(module: ir.Module) -> list[ir.Value]:
    entry = entry_function(module)
    values = [
        value
        for op in body(entry).operations
        for value in op.results
        if isinstance(value.type, ir.RankedTensorType) and value.type.has_static_shape
    ]
    set_results(entry, values)
    return values


def _open(op: ir.OpView, known: dict[ir.Value, np.ndarray], arrays: Sequence[np.ndarray]) -> None:
    """Ends the function with the loop's first step, or with the branch that is taken."""
    block, operands = op.operation.block, list(op.operands)
    if op.name == "stablehlo.while":
        splice(body(op, 1), operands, op)
    else:
        index = int((known | dict(zip(block.arguments, arrays, strict=True)))[operands[0]])
        branches = list(blocks(op))[:: -1 if op.name == "stablehlo.if" else 1]
        splice(branches[index if 0 <= index < len(branches) else -1], [], op)
    set_results(op.operation.parent.opview, [])
    ops = list(block.operations)[:-1]
    for later in reversed(ops[ops.index(op) :]):
        later.erase()
