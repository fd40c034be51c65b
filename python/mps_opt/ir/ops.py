"""Reading and walking ops."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from . import dtypes, sizes
from .locations import describe
from .types import TensorType, type_of

# On an argument or a result of a lowered function: the narrow type that its bytes store.
DECLARED_DTYPE = "mlx.declared_dtype"
# Stands at the edges of a layer that is compiled for all its like. Nothing may look through it.
LAYER_MARKER = "layers.marker"
# Starts the name of a StableHLO op, or of an attribute of one, that has symbolic sizes.
SIZED = "sized."

_ARRAYS = ir.DenseI64ArrayAttr, ir.DenseI32ArrayAttr, ir.DenseBoolArrayAttr
_SCALARS = ir.BoolAttr, ir.IntegerAttr, ir.FloatAttr, ir.StringAttr


def producer(value: ir.Value, *names: str) -> ir.OpView | None:
    """The op that defines `value`, if there is one and, given `names`, it is one of them."""
    owner = value.owner
    if type(owner) is ir.Block or (names and owner.name not in names):
        return None
    return owner


def name_of(owner: ir.OpView | ir.Block) -> str:
    """The name of a value's owner, which is empty if the value is a block's argument."""
    return "" if type(owner) is ir.Block else owner.name


@functools.cache
def short_name(name: str) -> str:
    return name.removeprefix("stablehlo.").removeprefix("chlo.")


def listed(sequence: Any) -> list[Any]:
    """`list`, for the bindings' short sequences, whose iterators take twice as long."""
    if (size := len(sequence)) == 1:
        return [sequence[0]]
    return [sequence[0], sequence[1]] if size == 2 else [sequence[n] for n in range(size)]


def operands(op: ir.OpView) -> list[ir.Value]:
    return listed(op.operands)


def users(value: ir.Value) -> list[ir.OpView]:
    """The ops that use `value`, once per use."""
    return [use.owner for use in value.uses]


def is_unused(op: ir.OpView) -> bool:
    results = op.results
    if len(results) == 1:
        return next(results[0].uses, None) is None
    return not any(True for result in results for _ in result.uses)


def body(op: ir.OpView, index: int = 0) -> ir.Block:
    return op.regions[index].blocks[0]


def terminator(block: ir.Block) -> ir.OpView:
    return block.operations[len(block.operations) - 1]


def blocks(op: ir.OpView) -> Iterator[ir.Block]:
    for region in op.regions:
        yield from region.blocks


def walk(root: ir.OpView) -> list[ir.OpView]:
    """Every op inside `root` in program order, each after the ops in its own regions."""
    return [op.opview for op in operations(root)]


def operations(root: ir.OpView) -> list[ir.Operation]:
    """`walk` without the views, which cost twice as much again. For a pass that skips most ops."""
    found: list[ir.Operation] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: ir.Operation) -> ir.WalkResult:
        found.append(op)
        return advance

    root.operation.walk(visit)
    return found[:-1]


def has_op(root: ir.OpView, name: str) -> bool:
    return any(op.name == name for op in operations(root))


def splice(block: ir.Block, arguments: list[ir.Value], before: ir.OpView) -> list[ir.Value]:
    """Moves the ops of `block` in front of `before`, and returns what its terminator yields."""
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *ops, last = block.operations
    for op in ops:
        op.move_before(before)
    return list(last.operands)


def functions(module: ir.Module) -> dict[str, ir.OpView]:
    return {
        op.attributes["sym_name"].value: op
        for op in module.body.operations
        if op.operation.name == "func.func"
    }


def is_public(function: ir.OpView) -> bool:
    return attr(function, "sym_visibility", "public") == "public"


def entry_function(module: ir.Module) -> ir.OpView:
    """The only public function, or else @main, or else the only function."""
    named = functions(module)
    candidates = [name for name in named if is_public(named[name])] or list(named)
    if len(candidates) == 1:
        return named[candidates[0]]
    if "main" in named:
        return named["main"]
    if not named:
        raise InvalidModuleError("the module has no function")
    raise InvalidModuleError(
        f"there is no @main; choose one of @{', @'.join(candidates)} with --entry or entry=",
        describe(named[candidates[0]].location),
    )


def declared_types(function: ir.OpView) -> tuple[list[TensorType], list[TensorType]]:
    """The types of a function's arguments and results, as they were before it was lowered."""

    def declared(name: str, values: Iterable[ir.Value]) -> list[TensorType]:
        types = list(map(type_of, values))
        for index, attributes in enumerate(attr(function, name, ())):
            if DECLARED_DTYPE in attributes:
                dtype = dtypes.BY_MLIR_NAME[str(attributes[DECLARED_DTYPE])]
                types[index] = TensorType(types[index].shape, dtype)
        return types

    block = body(function)
    return declared("arg_attrs", block.arguments), declared("res_attrs", terminator(block).operands)


def attr(op: ir.OpView, name: str, default: Any = None) -> Any:
    """An attribute as a Python value: a number, a string, a tuple of integers or a dtype.

    Other attributes come back as they are.
    """
    attributes = op.attributes
    if name not in attributes and (name := SIZED + name) not in attributes:
        return default
    attribute = attributes[name]
    if isinstance(attribute, _ARRAYS):
        # In jaxlib 0.10, iterating ends with a costly C++ exception.
        return tuple([attribute[index] for index in range(len(attribute))])
    if isinstance(attribute, _SCALARS):
        return attribute.value
    if isinstance(attribute, ir.TypeAttr):
        return dtypes.BY_MLIR_NAME.get(str(attribute.value), attribute)
    return attribute if (size := size_of(attribute)) is None else size


def size_of(attribute: ir.Attribute) -> Any:
    """The symbolic size, or the tuple with one, that an attribute holds."""
    if isinstance(attribute, ir.OpaqueAttr) and attribute.dialect_namespace == "mps":
        return sizes.parse(attribute.data.decode().removeprefix('size<"').removesuffix('">'))
    return None


def size_attribute(value: int | Sequence[int]) -> ir.Attribute:
    """An integer or a list of them, any of which may be symbolic."""
    if isinstance(value, sizes.Size):
        return ir.Attribute.parse(f'#mps.size<"{value}">')
    if not isinstance(value, Sequence | np.ndarray):
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), int(value))
    if not sizes.is_symbolic(value):
        return ir.DenseI64ArrayAttr.get(value)
    return ir.Attribute.parse(f'#mps.size<"[{", ".join(map(str, value))}]">')


def set_aside(named: dict[str, ir.Attribute]) -> dict[str, ir.Attribute]:
    """The attributes for a StableHLO op, which would drop a symbolic one under its own name."""
    return {
        SIZED + name if type(x) is ir.OpaqueAttr and "." not in name else name: x
        for name, x in named.items()
    }


def attributes(op: ir.OpView) -> dict[str, ir.Attribute]:
    """Every attribute as it is, for building an op like this one."""
    return {name: op.attributes[name] for name in op.attributes}


def enum_attr(op: ir.OpView, name: str, default: str = "") -> str:
    """The case of a StableHLO or CHLO enum attribute, such as `GE`."""
    if name not in op.attributes:
        return default
    return str(op.attributes[name]).rstrip(">").replace("<", " ").split()[-1]
