"""--mlx-meet: has the processes check that they are in step, wherever they could fall out of it."""

import hashlib

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.array import Array
from ...ir.collectives import DIGEST, process_count
from ...ir.ops import attr, attributes, body, functions, operations, terminator
from ...rewrite.report import Report


def meet(module: ir.Module, report: Report) -> bool:
    if (processes := process_count(module)) == 1:
        return False
    for function in functions(module).values():
        names = {op.name for op in operations(function)}
        if not _collectives(function) or "mlx.distributed.begin" in names:
            continue
        for op in operations(function):
            if len(op.regions) and _collectives(op):
                _guard(op.opview)
        with ir.InsertionPoint.at_block_begin(body(function)), function.location:
            mlx.distributed_begin(processes, _digest(module, function))
        with ir.InsertionPoint(terminator(body(function))), function.location:
            mlx.distributed_end()
    return True


def _collectives(op: ir.OpView) -> list[ir.Operation]:
    found = (inner for inner in operations(op) if inner.name.startswith("mlx.distributed."))
    return [inner for inner in found if inner.name != "mlx.distributed.rank"]


def _digest(module: ir.Module, function: ir.OpView) -> str:
    """With other settings, one program may be compiled to other collectives."""
    facts = [attr(module.operation, DIGEST), attr(function, "sym_name")]
    for op in _collectives(function):
        facts += [op.name, *(x.type for x in op.operands), *attributes(op).values()]
    return hashlib.sha256(" ".join(map(str, facts)).encode()).hexdigest()[:12]


def _guard(op: ir.OpView) -> None:
    """A collective may pass through any process, so all have to take the same turn."""
    if op.name == "mlx.for" and attr(op, "steps") is not None:
        return
    deciding = terminator(body(op)) if op.name == "mlx.while" else op
    last = len(deciding.operands) - 1
    with ir.InsertionPoint(deciding), op.location:
        deciding.operands[last] = mlx.distributed_unanimous(Array(deciding.operands[last])).value
