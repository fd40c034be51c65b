"""Verifies a module: MLIR checks the dialects it knows, and the ODS table checks ours."""

import difflib
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import takewhile

from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from ..ir import dtypes, sizes
from ..ir.context import verify_natively
from ..ir.locations import describe
from ..ir.ops import SIZED, attr, blocks, listed, operations, size_of, terminator
from ..ir.symbolic import assumptions_at, has_symbols
from ..ir.types import NotAStaticTensorError, TensorType, Typed, type_of
from .access import SEGMENT_SIZES, SPECS, attributes_of, group_operands, segment_sizes
from .devices import CPU_STREAM, STREAM
from .rules import RuleError, check, check_element_types, result_types
from .sized import check_sized_op, check_symbols
from .spec import Attribute, OpSpec
from .transform import verify_transform_op

# Takes an mlx op that is not on the CPU stream, and the types of its operands and results.
CallCheck = Callable[[ir.OpView, Sequence[TensorType], Sequence[TensorType]], None]

_OWN_DIALECTS = ("mps.", "mlx.", "narrow.", SIZED, "transform.")
_TOP_K = "chlo.top_k"
# Of the ops that MLIR alone does not verify in full.
CHECKED_HERE = (*_OWN_DIALECTS, _TOP_K)
# The bindings cannot hand out every dense attribute.
_CHECKED_BY_SIGNATURE = frozenset(
    name
    for name, spec in SPECS.items()
    if spec.pure and spec.rule and all(each.kind != "dense" for each in spec.attributes)
) | {"mlx.call"}
_ATTRIBUTE_CLASSES = {
    "bool": ir.BoolAttr,
    "int": ir.IntegerAttr,
    "ints": ir.DenseI64ArrayAttr,
    "int_lists": ir.ArrayAttr,
    "float": ir.FloatAttr,
    "str": ir.StringAttr,
    "dtype": ir.TypeAttr,
}


def check_dialects(module: ir.Module) -> None:
    """Refuses the ops of unknown dialects, which MLIR has to let in for the sake of ours."""
    for op in operations(module.operation):
        name = op.name
        is_ours = name.startswith(_OWN_DIALECTS)
        if not is_ours and not module.context.is_registered_operation(name):
            raise InvalidModuleError(
                f"'{name}' is an op of an unknown dialect; --allow-unregistered-dialect accepts it",
                describe(op.location),
            )


def verify(
    module: ir.Module, *, is_input: bool = True, check_call: CallCheck | None = None
) -> None:
    """Input may hide properties from `_signature`. In other modules, like ops are checked once."""
    verify_natively(module)
    checked: set[Hashable] = set()
    if is_symbolic := has_symbols(module):
        check_symbols(module, everywhere=is_input)
    for op in operations(module.operation):
        name = op.name
        if name.startswith(_OWN_DIALECTS):
            if not is_input and name in _CHECKED_BY_SIGNATURE:
                if (signature := _signature(op)) in checked:
                    continue
                checked.add(signature)
            try:
                if is_symbolic:
                    with sizes.assuming(*assumptions_at(op)):
                        sizes.in_every_case(partial(_verify_op, op.opview, name, check_call))
                else:
                    _verify_op(op.opview, name, check_call)
            except (RuleError, NotAStaticTensorError) as error:
                message = str(error).removeprefix(f"'{name}' op ")
                raise InvalidModuleError(f"'{name}' op {message}", describe(op.location)) from None
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                # No rule foresees every attribute value, and the bindings raise on some.
                message = f"'{name}' op is malformed: {error}"
                raise InvalidModuleError(message, describe(op.location)) from error
        elif name == _TOP_K and attr(op, "k") < 0:
            # CHLO reads the most negative k as an unknown size, and lets it pass.
            raise InvalidModuleError("'chlo.top_k' op has a negative k", describe(op.location))
        elif len(op.regions) and name != "builtin.module":
            _check_terminators(op)


def _signature(op: ir.Operation) -> Hashable:
    types = [value.type for value in listed(op.operands) + listed(op.results)]
    return op.name, len(op.operands), len(op.regions), *types, *op.attributes.items()


def _check_terminators(op: ir.Operation) -> None:
    """MLIR takes any op that it does not know for a terminator."""
    for block in blocks(op):
        last = terminator(block) if len(block.operations) else None
        if last is not None and last.operation.name.startswith(_OWN_DIALECTS):
            raise InvalidModuleError(
                f"'{last.operation.name}' op cannot end a block of '{op.operation.name}'",
                describe(last.location),
            )


def _verify_op(op: ir.OpView, name: str, check_call: CallCheck | None) -> None:
    if name.startswith("transform."):
        verify_transform_op(op, name)
        return
    if name in ("narrow.convert", "narrow.bitcast_convert"):
        _check_narrow_cast(op)
        return
    if name.startswith(SIZED):
        check_sized_op(op)
        return
    if name not in SPECS:
        nearest = difflib.get_close_matches(name, SPECS, 1)
        raise RuleError("does not exist" + "".join(f"; did you mean '{n}'?" for n in nearest))
    spec = SPECS[name]
    _check_attributes(op, spec)
    flat = Typed.operands(op)
    _check_arity(op, spec, len(flat))
    operands = group_operands(op, flat)
    declared = [type_of(result) for result in op.results]
    check(bool(len(op.regions)) == spec.has_regions, "has the wrong number of regions")
    if name in ("mlx.call", "mlx.kernel"):
        _check_call(op)
    elif not spec.rule:
        check_element_types(spec, operands)
        _check_control_flow(op, flat, declared)
    elif declared != (inferred := result_types(spec, operands, attributes_of(op))):
        raise RuleError(f"gives {_listed(inferred)}, but is declared to give {_listed(declared)}")
    if STREAM in op.attributes:
        check(attr(op, STREAM) == CPU_STREAM, 'takes only "cpu" as its `{}`', STREAM)
    elif check_call and name.startswith("mlx."):
        check_call(op, [operand.type for operand in flat], declared)


def _check_narrow_cast(op: ir.OpView) -> None:
    """--mps-store-narrow-types leaves these between the arrays that store the two types."""
    check(len(op.operands) == len(op.results) == 1, "must have one operand and one result")
    for name, value in (("source", op.operands[0]), ("target", op.result)):
        check(name in op.attributes, "needs the attribute `{}`", name)
        stored = dtypes.storage(attr(op, name))
        check(type_of(value).dtype == stored, "must store its `{}` in {}", name, stored)


def _listed(types: list[TensorType]) -> str:
    return f"({', '.join(map(str, types))})"


def _check_arity(op: ir.OpView, spec: OpSpec, count: int) -> None:
    if spec.fixed_arity:
        check(count == len(spec.operands), "takes {} operands, not {}", len(spec.operands), count)
        return
    sizes = segment_sizes(op, spec, count)
    described = isinstance(sizes, tuple | list) and len(sizes) == len(spec.operands)
    check(described, "needs `{}` with {} entries", SEGMENT_SIZES, len(spec.operands))
    check(sum(sizes) == count, "has {} operands, but `{}` is {}", count, SEGMENT_SIZES, sizes)
    for operand, size in zip(spec.operands, sizes, strict=True):
        allowed = {"one": size == 1, "optional": size in (0, 1), "many": size >= 0}[operand.arity]
        check(allowed, "has the wrong number of operands for `{}`", operand.name)


def _check_attributes(op: ir.OpView, spec: OpSpec) -> None:
    present = op.attributes
    others = {present[index].name for index in range(len(present))}
    for declared in spec.attributes:
        name = declared.name
        if name in others:
            _check_attribute(op, declared)
        else:
            check(name not in present, "has `{}` as a property, which only text may", name)
            check(not declared.required, "needs the attribute `{}`", name)
        others.discard(name)
    for name in sorted(others):
        # As in MLIR, a name with a dialect prefix may be attached to any op.
        check(name == SEGMENT_SIZES or "." in name, "has no attribute `{}`", name)


def _holds_data_of_result(op: ir.OpView, name: str) -> bool:
    try:
        attribute = op.attributes[name]
    except TypeError:  # The bindings cannot hand out a complex attribute.
        text = op.get_asm(large_elements_limit=1, use_local_scope=True, assume_verified=True)
        return f"> : {op.result.type}" in text
    is_dense = isinstance(attribute, ir.DenseElementsAttr) or str(attribute).startswith("dense")
    return is_dense and attribute.type == op.result.type


def _check_attribute(op: ir.OpView, declared: Attribute) -> None:
    name = declared.name
    if declared.kind == "dense":
        check(len(op.results) == 1, "must have one result")
        holds = _holds_data_of_result(op, name)
        check(holds, "`{}` must be a dense attribute of the result's type", name)
        return
    fits = _is_of_kind(op.attributes[name], declared.kind)
    if fits and declared.kind == "int_lists":
        fits = all(_is_of_kind(row, "ints") for row in op.attributes[name])
    check(fits, "`{}` must be an attribute of kind {}", name, declared.kind)
    if declared.kind == "dtype":
        check(attr(op, name) in dtypes.MLX_DTYPES, "`{}` must be a type that MLX has", name)
    if declared.choices:
        check(attr(op, name) in declared.choices, "`{}` must be one of {}", name, declared.choices)


def _is_of_kind(attribute: ir.Attribute, kind: str) -> bool:
    if (size := size_of(attribute)) is not None:
        return kind == ("ints" if isinstance(size, tuple) else "int")
    return isinstance(attribute, _ATTRIBUTE_CLASSES[kind])


def _check_order(block: ir.Block) -> None:
    """MLIR takes the region of an op that it does not know for a graph, where any order will do."""
    for op in block.operations:
        for user in (use.owner.operation for result in op.results for use in result.uses):
            while user.block != block:
                user = user.parent
            check(op.is_before_in_block(user), "uses the result of '{}' before it is made", op.name)


def _check_call(op: ir.OpView) -> None:
    caller, name = op.operation, attr(op, "function")
    while caller.parent.parent is not None:
        caller = caller.parent
    earlier = takewhile(lambda other: other != caller, caller.block.operations)
    callee = next((other for other in earlier if attr(other, "sym_name") == name), None)
    if callee is None or callee.operation.name != "func.func" or not list(blocks(callee)):
        raise RuleError(f"needs @{name} to be defined earlier in the module")
    used = ir.FunctionType.get([v.type for v in op.operands], [v.type for v in op.results])
    check(callee.attributes["function_type"].value == used, "needs @{} to be {}", name, used)


def _check_control_flow(op: ir.OpView, operands: list[Typed], results: list[TensorType]) -> None:
    """Checks what each region takes and yields."""
    carried = [operand.type for operand in operands]
    if op.name == "mlx.yield":
        parent = SPECS.get(op.parent.name)
        ends_region = (
            parent is not None and parent.has_regions and terminator(op.operation.block) == op
        )
        check(ends_region and not results, "must end a region of an mlx op")
        return
    signatures: list[tuple[list[TensorType], list[TensorType]]]
    if op.name == "mlx.switch":
        check(carried[0].shape == (), "needs a scalar index")
        signatures = [([], results)] * len(op.regions)
    elif op.name == "mlx.if":
        signatures = [([], results)] * 2
    elif op.name == "mlx.for":
        signatures = [_for_signature(op, operands, results)]
    else:
        check(carried == results, "must give the types that it carries")
        signatures = [(carried, [TensorType((), dtypes.BOOL)]), (carried, carried)]
    found = list(blocks(op))
    one_each = len(found) == len(signatures) and all(len(r.blocks) == 1 for r in op.regions)
    check(one_each, "needs {} regions of one block", len(signatures))
    for block, (takes, yields) in zip(found, signatures, strict=True):
        _check_order(block)
        ends = len(block.operations) > 0 and terminator(block).operation.name == "mlx.yield"
        check(ends, "has a region that does not end in mlx.yield")
        check([type_of(a) for a in block.arguments] == takes, "region must take {}", _listed(takes))
        given = [type_of(value) for value in terminator(block).operands]
        check(given == yields, "region must yield {}", _listed(yields))


def _for_signature(
    op: ir.OpView, operands: list[Typed], results: list[TensorType]
) -> tuple[list[TensorType], list[TensorType]]:
    inits, xs, count = group_operands(op, operands)
    carried, stacked, steps = [x.type for x in inits], results[len(inits) :], attr(op, "steps")
    check((count is None) != (steps is None), "needs either `steps` or `count`")
    check(count is None or count.shape == (), "needs a scalar count")
    check(results[: len(inits)] == carried, "must give the types that it carries")
    scanned = [*(x.type for x in xs), *stacked]
    check(all(steps and t.shape[:1] == (steps,) for t in scanned), "needs one row per step")
    rows = [TensorType(t.shape[1:], t.dtype) for t in scanned]
    return [*carried, *rows[: len(xs)]], [*carried, *rows[len(xs) :]]
