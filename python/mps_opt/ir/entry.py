"""Narrows a module to the function that the user wants to run, and adjusts its arguments."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from .context import run_native
from .locations import describe
from .ops import attr, body, entry_function, functions, terminator
from .symbols import erase_unused_functions


def program_name(module: ir.Module) -> str:
    """That of the function which JAX made the module of."""
    return str(attr(module.operation, "sym_name", "main")).removeprefix("jit_")


def select_entry(module: ir.Module, name: str | None = None) -> None:
    """Makes `name`, or the evident entry, the only public function. Unused ones are dropped."""
    named = functions(module)
    name = attr(entry_function(module), "sym_name") if name is None else name.removeprefix("@")
    if name not in named:
        raise InvalidModuleError(f"there is no @{name}; the functions are @{', @'.join(named)}")
    if not len(named[name].regions[0].blocks):
        raise InvalidModuleError(f"@{name} has no body", describe(named[name].location))
    for other, function in named.items():
        visibility = "public" if other == name else "private"
        if attr(function, "sym_visibility", "public") != visibility:
            function.attributes["sym_visibility"] = ir.StringAttr.get(visibility, module.context)
    if "mlx.target" in module.operation.attributes:
        erase_unused_functions(module)  # MLIR does not see whom MLX calls name.
    elif len(named) > 1:
        del named, function
        run_native(module, "symbol-dce")


def bind_platform(module: ir.Module, platforms: Sequence[str]) -> None:
    """Fixes the leading argument by which an export for several platforms chooses one.

    The CPU's code is preferred: what differs for the others is mostly their own custom calls.
    """
    entry = entry_function(module)
    arguments, described = body(entry).arguments, list(attr(entry, "arg_attrs", ()))
    if not described or '"_platform_index"' not in str(described[0]):
        return
    index = platforms.index("cpu") if "cpu" in platforms else 0
    value = ir.Attribute.parse(f"dense<{index}> : {arguments[0].type}")
    with ir.InsertionPoint.at_block_begin(body(entry)), entry.location:
        constant = ir.Operation.create("stablehlo.constant", [value.type], [], {"value": value})
    arguments[0].replace_all_uses_with(constant.result)
    body(entry).erase_argument(0)
    entry.attributes["arg_attrs"] = ir.ArrayAttr.get(described[1:])
    update_signature(entry)


def update_signature(function: ir.OpView, results: list[ir.Type] | None = None) -> None:
    """Brings the type of a function in line with the arguments of its block."""
    if results is None:
        results = function.attributes["function_type"].value.results
    signature = ir.FunctionType.get([x.type for x in body(function).arguments], results)
    function.attributes["function_type"] = ir.TypeAttr.get(signature)


def set_results(function: ir.OpView, values: list[ir.Value]) -> None:
    """Makes a function return these values instead."""
    terminator(body(function)).erase()
    ir.Operation.create("func.return", [], values, ip=ir.InsertionPoint(body(function)))
    update_signature(function, [value.type for value in values])
    if "res_attrs" in function.attributes:
        del function.attributes["res_attrs"]
