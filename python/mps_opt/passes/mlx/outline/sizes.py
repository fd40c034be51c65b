"""--mlx-carry-sizes: every function can read the symbols that it names from its arguments."""

import numpy as np
from jaxlib.mlir import ir

from ....dialects import mlx
from ....ir import dtypes, sizes
from ....ir.entry import update_signature
from ....ir.ops import attr, attributes, body, functions, is_public, operations
from ....ir.signatures import solve
from ....ir.symbolic import has_symbols, sizes_named_by
from ....ir.types import TensorType, to_mlir, type_of
from ....rewrite.report import Report


def carry_sizes(module: ir.Module, report: Report) -> bool:
    """A symbol that no argument shows comes as an empty array, whose shape it is part of."""
    carried: dict[str, list[str]] = {}
    for name, function in functions(module).items() if has_symbols(module) else ():
        _pass_on(function, carried)
        block = body(function)
        named = [size for op in operations(function) for size in sizes_named_by(op)]
        shown = {each.symbol for each in solve([type_of(x).shape for x in block.arguments])}
        missing = [symbol for symbol in sizes.symbols_of(*named) if symbol not in shown]
        if missing and not is_public(function):
            carried[name] = missing
            for symbol in missing:
                empty = TensorType((sizes.symbol(symbol), 0), dtypes.BOOL)
                block.add_argument(to_mlir(empty), ir.Location.name(f"size_{symbol}"))
            update_signature(function)
    return bool(carried)


def _pass_on(caller: ir.OpView, carried: dict[str, list[str]]) -> None:
    made: dict[str, ir.Value] = {}
    for call in [op for op in operations(caller) if op.name == "mlx.call"]:
        if not (symbols := carried.get(attr(call, "function"))):
            continue
        with ir.InsertionPoint.at_block_begin(body(caller)), call.location:
            for symbol in (symbol for symbol in symbols if symbol not in made):
                nothing = mlx.constant(np.zeros(0), dtypes.BOOL)
                made[symbol] = nothing.broadcast_to((sizes.symbol(symbol), 0)).value
        inputs = [*call.operands, *map(made.__getitem__, symbols)]
        with ir.InsertionPoint(call), call.location:
            types = [result.type for result in call.results]
            longer = ir.Operation.create(call.name, types, inputs, attributes(call))
        for old, new in zip(call.results, longer.results, strict=True):
            old.replace_all_uses_with(new)
        call.erase()
