"""From ODS: the verifier's table, typed builders and the op reference."""

import keyword
from dataclasses import dataclass

from .records import (
    Record,
    Records,
    is_a,
    markdown_page,
    python_module,
    python_table,
    python_value,
    tblgen,
)

# ODS storage type -> (kind of attribute, Python annotation)
ATTRIBUTE_KINDS = {
    "::mlir::ArrayAttr": ("int_lists", "Sequence[Sequence[int]]"),
    "::mlir::BoolAttr": ("bool", "bool"),
    "::mlir::DenseI64ArrayAttr": ("ints", "Sequence[int]"),
    "::mlir::ElementsAttr": ("dense", "np.ndarray"),
    "::mlir::FloatAttr": ("float", "float"),
    "::mlir::IntegerAttr": ("int", "int"),
    "::mlir::StringAttr": ("str", "str"),
    "::mlir::TypeAttr": ("dtype", "np.dtype"),
}
OPERAND_ANNOTATIONS = {"one": "{}", "optional": "{} | None", "many": "Sequence[{}]"}


@dataclass
class Argument:
    name: str
    spec: str
    annotation: str
    is_operand: bool
    default: str | None


def _operand(records: Records, name: str, constraint: Record, handle: str) -> Argument:
    arity = "one"
    if is_a(constraint, "Variadic") or is_a(constraint, "Optional"):
        arity = "many" if is_a(constraint, "Variadic") else "optional"
        constraint = records.resolve(constraint["baseType"])
    spec = f"Operand({name!r}, {tuple(constraint['elementKinds'])!r}, {arity!r})"
    annotation = OPERAND_ANNOTATIONS[arity].format(handle)
    return Argument(name, spec, annotation, True, "None" if arity == "optional" else None)


def _attribute(records: Records, name: str, attribute: Record) -> Argument:
    kind, annotation = ATTRIBUTE_KINDS[attribute["storageType"].strip()]
    base = records.resolve(attribute["baseAttr"]) if attribute["baseAttr"] else attribute
    default = None
    if attribute["defaultValue"]:
        default = repr(python_value(attribute["defaultValue"]))
    elif attribute["isOptional"]:
        default, annotation = "None", f"{annotation} | None"
    spec = f"Attribute({name!r}, {kind!r}"
    spec += "" if default is None else f", required=False, default={default}"
    spec += f", choices={tuple(base['choices'])!r})" if "choices" in base else ")"
    return Argument(name, spec, annotation, False, default)


def _arguments(records: Records, op: Record, handle: str) -> list[Argument]:
    declared = [(name, records.resolve(kind)) for kind, name in op["arguments"]["args"]]
    return [
        _attribute(records, name, kind)
        if is_a(kind, "Attr")
        else _operand(records, name, kind, handle)
        for name, kind in declared
    ]


def _spec(name: str, op: Record, arguments: list[Argument]) -> str:
    traits = {trait["def"] for trait in op["traits"]}
    fields = {
        "rule": op["typeRule"],
        "pure": "Pure" in traits,
        "segmented": "AttrSizedOperandSegments" in traits,
        "has_regions": bool(op["regions"]["args"]),
        "callee": op.get("callee"),
        "keywords": tuple(op.get("keywords", ())),
        "operator": op.get("operator"),
        "is_method": bool(op.get("isMethod")),
        "is_view": bool(op.get("isView")),
    }
    listed = "".join(f"{argument.spec}, " for argument in arguments)
    named = "".join(f", {key}={value!r}" for key, value in fields.items() if value)
    return f"OpSpec({name!r}, ({listed}){named})"


def _builder(name: str, op: Record, arguments: list[Argument], handle: str) -> str:
    function = op["opName"].replace(".", "_")
    function += "_" if keyword.iskeyword(function) else ""
    parameters, defaulted = [], False
    for argument in arguments:
        if defaulted and argument.default is None and "*" not in parameters:
            parameters.append("*")
        defaulted |= argument.default is not None
        default = "" if argument.default is None else f" = {argument.default}"
        parameters.append(f"{argument.name}: {argument.annotation}{default}")
    results = op["results"]["args"]
    single = len(results) == 1 and not results[0][0]["def"].startswith("anonymous")
    values = "".join(f"{argument.name}, " for argument in arguments)
    call = f"build({name!r}, {handle}, ({values}))"
    return (
        f"\ndef {function}({', '.join(parameters)}) -> {handle if single else f'list[{handle}]'}:\n"
        f"    {op['summary']!r}\n"
        f"    return {call}{'[0]' if single else ''}\n"
    )


def generate() -> dict[str, str]:
    files, specs = {}, {}
    for dialect, handle, home in [("mps", "Tensor", "hlo"), ("mlx", "Array", "array")]:
        source = f"Dialect/{dialect.title()}Ops.td"
        records, builders = Records(source), []
        for op in records.instances("RuledOp"):
            name, arguments = f"{dialect}.{op['opName']}", _arguments(records, op, handle)
            specs[name] = _spec(name, op, arguments)
            if op["typeRule"]:
                builders.append(_builder(name, op, arguments, handle))
        imports = (
            "from __future__ import annotations\n\nfrom collections.abc import Sequence\n\n"
            f"import numpy as np\n\nfrom .build import build\nfrom .{home} import {handle}"
        )
        reference = tblgen("mlir-tblgen", source, "-gen-dialect-doc", f"-dialect={dialect}")
        reference = reference.partition("-->")[2].replace("[TOC]\n\n", "")
        package = "python/mps_opt/dialects"
        files[f"{package}/_{dialect}_builders_gen.py"] = python_module(imports, "\n".join(builders))
        files[f"docs/reference/{dialect}-dialect.md"] = markdown_page(reference)
    files["python/mps_opt/dialects/_specs_gen.py"] = python_module(
        "from .spec import Attribute, Operand, OpSpec", python_table("SPECS", "OpSpec", specs)
    )
    return files
