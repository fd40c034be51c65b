"""Checks what a module says about its symbolic sizes. ir/symbolic.py has the form."""

from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from ..ir import sizes
from ..ir.context import CONSTRAINTS, constraints_of
from ..ir.locations import describe
from ..ir.ops import SIZED, attr, blocks, body, functions, is_public, operations
from ..ir.signatures import solve
from ..ir.symbolic import SIZED_OPS, SYMBOLS, sizes_named_by, symbols_in
from ..ir.types import type_of
from .rules import check

# The operands and the other attributes that each takes. A dynamic slice also takes its starts.
_NEEDS = {
    "broadcast_in_dim": (1, ("broadcast_dimensions",)),
    "dynamic_slice": (1, ()),
    "gather": (2, ("dimension_numbers",)),
    "iota": (0, ("iota_dimension",)),
    "pad": (2, ("interior_padding",)),
    "reshape": (1, ()),
    "slice": (1, ("strides",)),
}


def check_symbols(module: ir.Module, *, everywhere: bool) -> None:
    """Every symbol is declared, and the shapes of the arguments give it."""
    where = module.operation
    try:
        declared, used = symbols_in(module), constraints_of(module)
        for where in operations(module.operation) if everywhere else ():
            values = (*where.results, *(x for block in blocks(where) for x in block.arguments))
            arrays = (x for x in values if isinstance(x.type, ir.ShapedType))
            used += [size for x in arrays for size in type_of(x).shape] + sizes_named_by(where)
        unknown = set(sizes.symbols_of(*used)) - set(declared)
        for where in functions(module).values():
            arrays = (x for x in body(where).arguments if isinstance(x.type, ir.ShapedType))
            if is_public(where):
                unknown |= set(declared) - {
                    x.symbol for x in solve([type_of(x).shape for x in arrays])
                }
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        message = f"`{SYMBOLS}`, `{CONSTRAINTS}` or a size is malformed: {error}"
        raise InvalidModuleError(message, describe(where.location)) from None
    if unknown:
        message = f"'{min(unknown)}' must be in `{SYMBOLS}`, and in the shape of an argument"
        raise InvalidModuleError(message, describe(module.operation.location))


def check_sized_op(op: ir.OpView) -> None:
    name = op.name.removeprefix(SIZED)
    check(name in SIZED_OPS, "does not exist")
    check(len(op.results) == 1 and not len(op.regions), "must have one result and no region")
    (count, others), rank = _NEEDS[name], len(type_of(op.result).shape)
    count += rank * (name == "dynamic_slice")
    check(len(op.operands) == count, "takes {} operands, not {}", count, len(op.operands))
    for each in (*SIZED_OPS[name], *others):
        check(each in op.attributes, "needs the attribute `{}`", each)
    for each in SIZED_OPS[name]:
        fits = len(attr(op, each)) == len(type_of(op.operands[0]).shape)
        check(fits, "needs one entry of `{}` for each axis", each)
