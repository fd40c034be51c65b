"""Shape polymorphism: turns an exported module with symbolic shapes into one for given shapes."""

import re
from collections.abc import Sequence

from jaxlib.mlir import ir

from ...errors import InvalidModuleError, UnsupportedError
from ...ir import dtypes
from ...ir.bindings import refine_polymorphic_shapes
from ...ir.context import constraints_of, parse, run_native, working_on
from ...ir.dumps import dump_module
from ...ir.entry import select_entry, update_signature
from ...ir.locations import describe
from ...ir.ops import attr, body, entry_function, functions, is_public
from ...ir.signatures import bind
from ...ir.symbolic import has_symbols, substitute
from ...ir.types import TensorType, to_mlir, type_of
from ...reading.reader import bytecode_of


def is_polymorphic(module: ir.Module) -> bool:
    """Whether the shapes of `module` must be worked out from those of its arguments."""
    return takes_dynamic_shapes(entry_function(module))


def has_dynamic_shapes(module: ir.Module) -> bool:
    return any(
        is_public(each) and takes_dynamic_shapes(each) for each in functions(module).values()
    )


def specialize(module: ir.Module, types: Sequence[TensorType]) -> ir.Module:
    """A copy of `module` whose shapes are all static, for arguments of these types.

    Raises InvalidModuleError if they contradict the signature or the export's constraints.
    """
    draft = parse(bytecode_of(module))
    with working_on(draft):
        select_entry(draft)
        if is_named := has_symbols(draft):
            _substitute_sizes(draft, types)
        _set_argument_types(entry_function(draft), types)
    static = draft if is_named else _refined(draft)
    dump_module(static, "specialized")
    return static


def _substitute_sizes(module: ir.Module, types: Sequence[TensorType]) -> None:
    entry = entry_function(module)
    declared = [type_of(argument).shape for argument in body(entry).arguments]
    try:
        substitute(module, bind(declared, [shape for shape, _ in types], constraints_of(module)))
    except ValueError as error:
        message = f"the module cannot take ({', '.join(map(str, types))}): {error}"
        raise InvalidModuleError(message, describe(entry.location)) from None


def resolve_inner_shapes(module: ir.Module) -> ir.Module:
    """Refines a program that has static arguments, and calls a polymorphic export with them."""
    calls_export = any(
        takes_dynamic_shapes(function) and "jax.global_constant" in str(attr(function, "arg_attrs"))
        for function in functions(module).values()
    )
    return _refined(module) if calls_export and not is_polymorphic(module) else module


def takes_dynamic_shapes(function: ir.OpView) -> bool:
    signature = function.attributes["function_type"].value
    # Printing a model's signature takes a fraction of the time of asking for each type.
    inputs = signature.inputs if "?" in (text := str(signature)) or "*" in text else ()
    return any(isinstance(each, ir.ShapedType) and not each.has_static_shape for each in inputs)


def _refined(draft: ir.Module) -> ir.Module:
    with working_on(draft):
        entry = entry_function(draft)
        location = describe(entry.location)
        listed = ", ".join(str(argument.type) for argument in body(entry).arguments)
        _name_main(draft, entry)
        draft.operation.attributes["jax.uses_shape_polymorphism"] = ir.BoolAttr.get(False)
    try:
        return parse(refine_polymorphic_shapes(bytecode_of(draft)))
    except RuntimeError as error:
        report = _broken_constraint(draft) or str(error)
    reason = re.sub(r"^.*?error: |^[A-Z_]+: ", "", report.partition("\n")[0])
    if "dynamic shapes" in reason:
        raise UnsupportedError(
            f"a shape depends on data, and not only on the arguments' shapes: {reason}", location
        )
    raise InvalidModuleError(f"the module cannot take ({listed}): {reason}", location)


def _name_main(module: ir.Module, entry: ir.OpView) -> None:
    """The refinement starts from the function that is called @main."""
    named = functions(module)
    if "main" in named and named["main"] != entry:
        unused = "_".join(["main", max(named, key=len)])
        ir.SymbolTable.replace_all_symbol_uses("main", unused, module.operation)
        ir.SymbolTable.set_symbol_name(named["main"], unused)
    ir.SymbolTable.replace_all_symbol_uses(attr(entry, "sym_name"), "main", module.operation)
    ir.SymbolTable.set_symbol_name(entry, "main")


def _set_argument_types(entry: ir.OpView, types: Sequence[TensorType]) -> None:
    """Gives each argument its static type. Its users still see the declared one, to be refined."""
    block, location = body(entry), describe(entry.location)
    if len(types) != len(block.arguments):
        counts = f"{len(block.arguments)} arguments, but got {len(types)}"
        raise InvalidModuleError(f"the function takes {counts}", location)
    for index, (argument, given) in enumerate(zip(block.arguments, types, strict=True)):
        declared = argument.type
        if not isinstance(declared, ir.RankedTensorType | ir.UnrankedTensorType):
            continue
        if not _fits(given, declared):
            raise InvalidModuleError(f"argument {index} must be {declared}, not {given}", location)
        if not declared.has_static_shape:
            argument.set_type(to_mlir(given))
            with ir.InsertionPoint.at_block_begin(block), entry.location:
                widened = ir.Operation.create("stablehlo.convert", [declared], [argument])
            argument.replace_all_uses_except(widened.result, widened.operation)
    update_signature(entry)


def _fits(given: TensorType, declared: ir.ShapedType) -> bool:
    if str(declared.element_type) != dtypes.MLIR_NAMES.get(given.dtype):
        return False
    return not declared.has_rank or (
        declared.rank == len(given.shape)
        and all(
            declared.is_dynamic_dim(axis) or declared.shape[axis] == size
            for axis, size in enumerate(given.shape)
        )
    )


def _broken_constraint(draft: ir.Module) -> str | None:
    """Refines only the checks that open an export: they name the cause, where an op cannot."""
    with working_on(draft):
        entry = entry_function(draft)
        *ops, last = body(entry).operations
        last.erase()
        while ops and attr(ops[-1], "call_target_name") != "shape_assertion":
            ops.pop().erase()
        ir.Operation.create("func.return", ip=ir.InsertionPoint(body(entry)))
        update_signature(entry, results=[])
        entry.attributes["res_attrs"] = ir.ArrayAttr.get([])
        run_native(draft, "symbol-dce")
    try:
        refine_polymorphic_shapes(bytecode_of(draft))
    except RuntimeError as error:
        return str(error)
    return None
