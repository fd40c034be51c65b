"""Brings what other frameworks write to the StableHLO that JAX writes."""

import functools
import re

from jaxlib.mlir import ir

from ..errors import InvalidModuleError, UnsupportedError
from ..ir import bindings
from ..ir.context import blaming_the_module, run_native, verify_natively
from ..ir.locations import describe
from ..ir.ops import operations
from .survey import Survey

# Attributes with these prefixes mean something to JAX, XLA or us.
KNOWN_PREFIXES = ("check.", "jax.", "mhlo.", "mlx.", "mps.", "sdy.", "stablehlo.", "tf.", "xla.")

_QUANTIZED = re.compile(r'"(?:[^"\\\n]|\\.)*+"|//[^\n]*|(!quant[.<])')
_HOW_TO_DEQUANTIZE = (
    "quantised types (!quant.uniform) are not supported; rewrite them as integer arithmetic with "
    "stablehlo-opt --stablehlo-legalize-quant-to-math"
)


def refuse_quantized_text(text: str, name: str) -> None:
    """jaxlib lacks the `quant` dialect, so MLIR would call such a module invalid."""
    for found in _QUANTIZED.finditer(text) if "!quant" in text else ():
        if found[1]:
            start = found.start()
            line, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
            raise UnsupportedError(_HOW_TO_DEQUANTIZE, f"{name}:{line}:{column}")


def refuse_quantized_bytecode(failure: InvalidModuleError, name: str) -> None:
    if re.search(r"quant\.|vhlo\.quant|dialect 'quant'", failure.message):
        raise UnsupportedError(_HOW_TO_DEQUANTIZE, f"{name}:0:0")


def naturalize(module: ir.Module) -> Survey:
    """Converts MHLO and `arith.constant`, and drops the labels that other tools put on ops."""
    survey = Survey(module)
    if survey.has("arith.", "mhlo."):
        _convert_ops(module)
        verify_natively(module)
        survey = Survey(module)
    if labels := {each for each in survey.attributes if _is_label(*each)}:
        for op in operations(module.operation):
            for key in [key for key in op.attributes if (op.name, key) in labels]:
                del op.attributes[key]
    return survey


def _convert_ops(module: ir.Module) -> None:
    if _replace_simple_ops(module):
        _register_mhlo_passes()
        try:
            with blaming_the_module():
                run_native(module, "hlo-legalize-to-stablehlo")
        except InvalidModuleError as error:
            name = re.search(r"mhlo\.\w+", error.message)
            reason = f"{name[0]}: StableHLO has no such op" if name else error.message
            raise UnsupportedError(reason, error.location) from None


_register_mhlo_passes = functools.cache(bindings.mhlo.register_mhlo_passes)


def _replace_simple_ops(module: ir.Module) -> bool:
    """Says whether any MHLO is left."""
    has_mhlo = False
    for op in operations(module.operation):
        name = op.name
        if name == "arith.constant" and isinstance(op.result.type, ir.RankedTensorType):
            _replace(op, _constant_like(op))
        elif name == "mhlo.copy" and op.operands[0].type == op.result.type:
            _replace(op, op.operands[0])
        elif name == "mhlo.erf":
            place = {"ip": ir.InsertionPoint(op), "loc": op.location}
            erf = ir.Operation.create("chlo.erf", [op.result.type], [op.operands[0]], **place)
            _replace(op, erf.result)
        else:
            has_mhlo |= name.startswith("mhlo.")
    return has_mhlo


def _replace(op: ir.Operation, value: ir.Value) -> None:
    op.result.replace_all_uses_with(value)
    op.erase()


def _constant_like(op: ir.Operation) -> ir.Value:
    try:
        value = op.attributes["value"]
        constant = ir.Operation.create("stablehlo.constant", [op.result.type], [], {"value": value})
    except TypeError:  # The bindings cannot hand out a complex attribute.
        text = op.get_asm(use_local_scope=True, assume_verified=True).partition("arith.constant")[2]
        constant = ir.Operation.parse(f"stablehlo.constant{text}")
    constant.location = op.location
    ir.InsertionPoint(op).insert(constant)
    try:
        constant.verify()
    except ir.MLIRError:
        reason = f"arith.constant: StableHLO has no {op.result.type}"
        raise UnsupportedError(reason, describe(op.location)) from None
    return constant.result


@functools.lru_cache(4096)
def _is_label(op_name: str, key: str) -> bool:
    """Whether an attribute is neither the op's own nor known.

    The bindings do not tell the two kinds apart, but MLIR prints an op's own inside `<{...}>`.
    """
    if not op_name.startswith(("stablehlo.", "chlo.")) or op_name == "stablehlo.custom_call":
        return False
    if not key.isidentifier():
        return not key.startswith(KNOWN_PREFIXES)
    if not ir.Context.current.is_registered_operation(op_name):
        return False
    marker = {key: ir.TypeAttr.get(ir.NoneType.get())}
    blank = ir.Operation.create(op_name, attributes=marker, ip=False)
    return " = none} :" in blank.get_asm(print_generic_op_form=True, assume_verified=True)


def drop_foreign_marks(module: ir.Module) -> None:
    """Of the module, its functions and their arguments. XLA cannot parse other dialects' values."""
    for op in operations(module.operation) + [module.operation]:  # noqa: RUF005
        attributes = op.attributes
        for key in [key for key in attributes if _is_opaque(op, key)]:
            del attributes[key]
        for key in ("arg_attrs", "res_attrs"):
            if key in attributes:
                attributes[key] = ir.ArrayAttr.get(list(map(_without_opaque, attributes[key])))


def _is_opaque(op: ir.Operation, key: str) -> bool:
    is_holder = op.name in ("builtin.module", "func.func", "func.call", "stablehlo.custom_call")
    return is_holder and key not in ("arg_attrs", "res_attrs") and _is_foreign(op.attributes[key])


def _without_opaque(entry: ir.DictAttr) -> ir.DictAttr:
    named = (entry[index] for index in range(len(entry)))
    return ir.DictAttr.get({each.name: each.attr for each in named if not _is_foreign(each.attr)})


def _is_foreign(value: ir.Attribute) -> bool:
    if isinstance(value, ir.StringAttr):
        return False
    dialects = re.findall(r"[#!](\w+)[.<]", str(value))
    return not set(dialects) <= {"chlo", "mhlo", "sdy", "stablehlo"}
