"""Inlines calls and composites, so that patterns see a whole computation."""

import graphlib
from typing import NamedTuple

from jaxlib.mlir import ir

from ...errors import UnsupportedError
from ...ir.bindings import inlined_func_call
from ...ir.context import run_native
from ...ir.locations import describe
from ...ir.ops import functions, is_public, operations
from ...reading import limits
from ...rewrite.report import Report
from .chlo_composites import restore_chlo
from .packed_composites import restore_packed

# A callee is copied once for each level above it, so the work exceeds the size of the result.
_MAX_COPIED_OPS = 5 * limits.MAX_INLINED_OPS
_CALLEE_ATTRIBUTE = {"func.call": "callee", "stablehlo.composite": "decomposition"}


class _Extent(NamedTuple):
    """What a function amounts to once its calls are inlined."""

    ops: int
    call_depth: int
    region_depth: int


def inline(module: ir.Module, report: Report) -> None:
    restore_chlo(module)
    restore_packed(module)
    if len(functions(module)) > 1:
        _keep_outermost(functions(module))
        run_native(module, "symbol-dce")  # What nothing calls need not be within the limits.
    if _inline_calls(functions(module)):
        run_native(module, "symbol-dce")


def _keep_outermost(named: dict[str, ir.OpView]) -> None:
    """Functions that were cut out of a module are all private, and would all be dropped."""
    if any(map(is_public, named.values())):
        return
    ops = [op for function in named.values() for op in operations(function)]
    called = {_callee(op) for op in ops if op.name in _CALLEE_ATTRIBUTE}
    for name, function in named.items():
        if name not in called and len(function.regions[0].blocks):
            function.attributes["sym_visibility"] = ir.StringAttr.get("public")


def _callee(call: ir.Operation) -> str:
    return call.attributes[_CALLEE_ATTRIBUTE[call.name]].value


def _inline_calls(named: dict[str, ir.OpView]) -> bool:
    ops = {name: operations(function) for name, function in named.items()}
    inlinable = {name for name, function in named.items() if len(function.regions[0].blocks) == 1}
    calls = {
        name: [op for op in found if op.name in _CALLEE_ATTRIBUTE and _callee(op) in inlinable]
        for name, found in ops.items()
    }
    if not any(calls.values()):
        return False
    order = _callees_first(named, calls)
    extents: dict[str, _Extent] = {}
    copied = 0
    for name in order:
        extents[name] = _extent(len(ops[name]), calls[name], extents)
        added = extents[name].ops - len(ops[name])
        copied += added
        _check_limits(name, named[name], extents[name], added, copied)
    for name in order:
        for call in calls[name]:
            _inline_call(call, named[_callee(call)])
    return True


def _callees_first(named: dict[str, ir.OpView], calls: dict[str, list[ir.Operation]]) -> list[str]:
    graph = {name: list(map(_callee, found)) for name, found in calls.items()}
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as cycle:
        callee, caller = cycle.args[1][:2]
        call = next(call for call in calls[caller] if _callee(call) == callee)
        raise UnsupportedError(
            f"@{callee} is recursive; write the recursion as a loop",
            describe(call.location) or describe(named[callee].location),
        ) from None


def _extent(own_ops: int, calls: list[ir.Operation], known: dict[str, _Extent]) -> _Extent:
    sites = [(known[_callee(call)], _enclosing_regions(call)) for call in calls]
    return _Extent(
        own_ops + sum(callee.ops for callee, _ in sites),
        max((callee.call_depth + 1 for callee, _ in sites), default=0),
        max((callee.region_depth + depth for callee, depth in sites), default=0),
    )


def _enclosing_regions(op: ir.Operation) -> int:
    count, parent = 0, op.parent
    while parent.name != "func.func":
        count, parent = count + 1, parent.parent
    return count


def _check_limits(name: str, function: ir.OpView, extent: _Extent, added: int, copied: int) -> None:
    if added > limits.MAX_INLINED_OPS or copied > _MAX_COPIED_OPS:
        excess = f"takes more than the limit of {limits.MAX_INLINED_OPS:,} ops; use a loop"
    elif extent.call_depth > limits.MAX_CALL_DEPTH:
        excess = f"nests calls deeper than the limit of {limits.MAX_CALL_DEPTH}"
    elif extent.region_depth > limits.MAX_REGION_DEPTH:
        excess = f"nests regions deeper than the limit of {limits.MAX_REGION_DEPTH}"
    else:
        return
    raise UnsupportedError(f"inlining the calls of @{name} {excess}", describe(function.location))


def _inline_call(call: ir.Operation, callee: ir.OpView) -> None:
    with ir.InsertionPoint(call):
        results = inlined_func_call(callee.operation, list(call.operands), call.location)
    for old, new in zip(call.results, results, strict=True):
        old.replace_all_uses_with(new)
    call.erase()
