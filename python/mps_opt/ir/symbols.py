"""Erases unused functions where MLIR cannot: it takes `mlx.for` for a possible symbol table."""

from collections.abc import Iterator

from jaxlib.mlir import ir

from .constants import CONSTANT_OPS
from .ops import attr, functions, is_public, walk


def erase_unused_functions(module: ir.Module) -> None:
    unused = functions(module)
    pending = [name for name, function in unused.items() if is_public(function)]
    while pending:
        if (function := unused.pop(pending.pop(), None)) is not None:
            pending += [name for op in walk(function) for name in _symbols_of(op)]
    for function in unused.values():
        function.erase()


def _symbols_of(op: ir.OpView) -> Iterator[str]:
    if op.operation.name in CONSTANT_OPS:
        return
    if op.operation.name in ("mlx.call", "mlx.kernel"):
        yield attr(op, "function")
    pending = [op.attributes[name] for name in op.attributes]
    while pending:
        attribute = pending.pop()
        if isinstance(attribute, ir.FlatSymbolRefAttr):
            yield attribute.value
        elif isinstance(attribute, ir.ArrayAttr):
            pending += attribute
