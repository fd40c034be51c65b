"""How a module holds symbolic sizes.

    module attributes {mps.symbols = ["b", "t"], mps.constraints = ["t <= 1024"]}
    tensor<?x?x64xf32, "b, t">          the encoding gives the size of each `?`
    shape = #mps.size<"[b * t, 64]">    in place of an integer, or a list of them

StableHLO's own `reshape`, `slice` and the like need fixed sizes. Between passes, one with symbolic
sizes is therefore a `sized.reshape`. During a pass it has its own name, so that patterns match it.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from jaxlib.mlir import ir

from . import sizes
from .constants import CONSTANT_OPS
from .context import CONSTRAINTS, constraints_of
from .entry import update_signature
from .ops import (
    SIZED,
    attr,
    attributes,
    blocks,
    body,
    functions,
    operations,
    set_aside,
    size_attribute,
    size_of,
    terminator,
)
from .types import TensorType, to_mlir, type_of

SYMBOLS = "mps.symbols"

# Each op, with the attributes that may be symbolic.
SIZED_OPS = {
    "broadcast_in_dim": (),
    "dynamic_slice": ("slice_sizes",),
    "gather": ("slice_sizes",),
    "iota": (),
    "pad": ("edge_padding_low", "edge_padding_high"),
    "reshape": (),
    "slice": ("start_indices", "limit_indices"),
}
_NEED_STATIC_RESULT = frozenset({"broadcast_in_dim", "iota", "reshape"})


def has_symbols(module: ir.Module) -> bool:
    return SYMBOLS in module.operation.attributes


def declare(module: ir.Module, symbols: Sequence[str], margins: Sequence[int]) -> None:
    """Says what the module's symbols are, and that each of `margins` is at least 0."""
    for name, texts in ((SYMBOLS, symbols), (CONSTRAINTS, list(map(sizes.condition, margins)))):
        if texts:
            module.operation.attributes[name] = ir.ArrayAttr.get(
                list(map(ir.StringAttr.get, texts))
            )
        elif name in module.operation.attributes:
            del module.operation.attributes[name]


def symbols_in(module: ir.Module | ir.Operation) -> list[str]:
    return [name.value for name in attr(module.operation, SYMBOLS, ())]


def assumptions_at(op: ir.Operation) -> Iterator[int]:
    """What the `mlx.if` ops around an op say about the sizes."""
    while (parent := op.parent) is not None:
        if parent.name == "mlx.if":
            margin = attr(parent, "margin")
            yield margin if op.block == body(parent) else -margin - 1
        op = parent


def sizes_named_by(op: ir.Operation) -> list[int]:
    """The symbolic sizes in the attributes of an op."""
    found: list[int] = []
    pending = [] if op.name in CONSTANT_OPS else list(attributes(op).values())
    while pending:
        if isinstance(attribute := pending.pop(), ir.ArrayAttr):
            pending += attribute
        elif (value := size_of(attribute)) is not None:
            found += value if isinstance(value, tuple) else [value]
    return [size for size in found if isinstance(size, sizes.Size)]


def _rewritten(attribute: ir.Attribute, change: Callable[[int], int]) -> ir.Attribute:
    if isinstance(attribute, ir.ArrayAttr):
        return ir.ArrayAttr.get([_rewritten(each, change) for each in attribute])
    if (value := size_of(attribute)) is None:
        return attribute
    return size_attribute(tuple(map(change, value)) if isinstance(value, tuple) else change(value))


def _rename(op: ir.Operation, name: str, named: dict[str, ir.Attribute]) -> None:
    with ir.InsertionPoint(op), op.location:
        new = ir.Operation.create(name, [op.result.type], list(op.operands), named)
    op.result.replace_all_uses_with(new.result)
    op.erase()


def _ops_of_stablehlo(module: ir.Module) -> list[ir.Operation]:
    is_lowered = "mlx.target" in module.operation.attributes
    return operations(module.operation) if has_symbols(module) and not is_lowered else []


def open_sized_ops(module: ir.Module) -> None:
    """Gives each `sized` op its name in StableHLO, under which MLIR would not verify it."""
    for op in _ops_of_stablehlo(module):
        if op.name.startswith(SIZED):
            _rename(op, f"stablehlo.{op.name.removeprefix(SIZED)}", set_aside(attributes(op)))


def close_sized_ops(module: ir.Module) -> None:
    for op in _ops_of_stablehlo(module):
        name = op.name.removeprefix("stablehlo.")
        if name in SIZED_OPS and (
            any(SIZED + each in op.attributes for each in SIZED_OPS[name])
            or (name in _NEED_STATIC_RESULT and not op.result.type.has_static_shape)
        ):
            named = {key.removeprefix(SIZED): x for key, x in attributes(op).items()}
            _rename(op, SIZED + name, named)


def substitute(module: ir.Module, values: Mapping[str, int]) -> None:
    """Replaces symbols by numbers or by other symbols, throughout a module between passes."""
    change = functools.cache(functools.partial(sizes.substituted, values=values))
    for op in operations(module.operation):
        for value in (*op.results, *(x for block in blocks(op) for x in block.arguments)):
            if isinstance(value.type, ir.RankedTensorType) and not value.type.has_static_shape:
                shape, dtype = type_of(value)
                value.set_type(to_mlir(TensorType(tuple(map(change, shape)), dtype)))
        if sizes_named_by(op):
            for name, attribute in attributes(op).items():
                op.attributes[name] = _rewritten(attribute, change)
    for function in functions(module).values():
        update_signature(function, [x.type for x in terminator(body(function)).operands])
    open_sized_ops(module)
    margins = [x for x in map(change, constraints_of(module)) if isinstance(x, sizes.Size)]
    declare(
        module, sizes.symbols_of(*(change(sizes.symbol(x)) for x in symbols_in(module))), margins
    )
    close_sized_ops(module)
