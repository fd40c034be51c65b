"""--mps-symbolic-shapes: names the size of every dynamic dimension. ir/symbolic.py has the form."""

from jaxlib.mlir import ir

from ....errors import UnsupportedError
from ....ir import sizes
from ....ir.context import run_native
from ....ir.locations import describe
from ....ir.ops import attr, blocks, body, functions, is_public, operations, walk
from ....ir.signatures import solve
from ....ir.symbolic import declare, has_symbols
from ....rewrite.report import Remark, Report
from ..inline import inline
from ..specialize import takes_dynamic_shapes
from .inference import NAMING, Inference
from .rewriting import rewrite
from .rules import rule_of

_VARIABLE = "jax.global_constant"


def needs_symbols(module: ir.Module) -> bool:
    bodies = (f for f in functions(module).values() if is_public(f) and len(list(blocks(f))) == 1)
    return not has_symbols(module) and any(map(takes_dynamic_shapes, bodies))


def name_sizes(module: ir.Module, report: Report) -> bool:
    """Raises UnsupportedError if a size cannot be general. The module is then only inlined."""
    if not needs_symbols(module):
        return False
    entry = _entry_of(module)
    name, reducers = attr(entry, "sym_name"), _reducers(module)
    _mark_variables(module, entry)
    del entry
    inline(module, report)
    original = functions(module)[name]
    with ir.InsertionPoint(original):
        draft = original.operation.clone().opview
    try:
        inference = Inference(draft, rule_of)
        inference.run()
        found = {
            each.symbol
            for each in solve([inference.shapes.get(x, ()) for x in body(draft).arguments])
        }
        if missing := [each for each in inference.symbols if each not in found]:
            reason = f"the shapes of the arguments do not say what {missing[0]} is"
            raise UnsupportedError(reason, describe(draft.location))
        with sizes.given(inference.constraints.copy):
            rewrite(draft, inference)
    except UnsupportedError:
        draft.erase()
        for op in walk(original):
            if op.name == "stablehlo.custom_call" and attr(op, "call_target_name") == NAMING:
                op.erase()
        raise
    original.erase()
    declare(module, inference.symbols, inference.constraints)
    del original, draft
    for other, function in functions(module).items():
        if other in reducers:
            function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    run_native(module, "symbol-dce,cse")
    return True


def name_sizes_if_possible(module: ir.Module, report: Report) -> None:
    try:
        name_sizes(module, report)
    except UnsupportedError as error:
        if report.explain:
            location = module.operation.location
            report.remarks.append(Remark("declined", "symbolic shapes", str(error), location))


def _reducers(module: ir.Module) -> set[str]:
    """The functions that custom calls name. JAX leaves those of its windows public."""
    calls = (op for op in operations(module.operation) if "called_computations" in op.attributes)
    return {each.value for op in calls for each in op.attributes["called_computations"]}


def _entry_of(module: ir.Module) -> ir.OpView:
    named, reducers = functions(module).items(), _reducers(module)
    public = [f for name, f in named if is_public(f) and name not in reducers]
    if len(public) != 1:
        reason = "only one function can have symbolic shapes; choose it with --entry or entry="
        raise UnsupportedError(reason, describe(module.operation.location))
    [entry] = public
    if any(_variables(entry)):
        reason = "the module does not say which sizes its symbols are; make it with jax.export"
        raise UnsupportedError(reason, describe(entry.location))
    return entry


def _variables(function: ir.OpView) -> list[str]:
    """For each argument, the dimension variable of JAX's that it holds, if any."""
    described = attr(function, "arg_attrs", ())
    names = [each[_VARIABLE].value if _VARIABLE in each else "" for each in described]
    return [name if not name.startswith("_") else "" for name in names]


def _mark_variables(module: ir.Module, entry: ir.OpView) -> None:
    """An export passes its variables to a function that names them, and inlining drops that."""
    named = functions(module)
    for op in list(body(entry).operations):
        if op.name == "func.call":
            for value, name in zip(
                op.operands, _variables(named[op.attributes["callee"].value]), strict=False
            ):
                if name:
                    marks = {"call_target_name": NAMING, "backend_config": name}
                    texts = {key: ir.StringAttr.get(text) for key, text in marks.items()}
                    texts["has_side_effect"] = ir.BoolAttr.get(True)
                    ir.Operation.create(
                        "stablehlo.custom_call", [], [value], texts, ip=ir.InsertionPoint(op)
                    )
