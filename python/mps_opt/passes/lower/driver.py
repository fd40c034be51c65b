"""The one registry of lowerings, and the walk that applies them."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from jaxlib.mlir import ir

from ...analysis.ranges import Range, Ranges
from ...dialects import mlx
from ...dialects.access import SPECS, attributes_of, group_operands
from ...dialects.array import Array
from ...dialects.rules import RuleError
from ...errors import UnsupportedError
from ...ir import dtypes
from ...ir.locations import describe
from ...ir.ops import blocks, body, functions
from ...ir.sizes import identical, is_symbolic, proven
from ...ir.symbolic import has_symbols
from ...ir.types import type_of
from ...targets.records import Target
from .branching import in_each_case

Function = TypeVar("Function", bound=Callable[..., Array | Sequence[Array]])
Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Lowering(NamedTuple):
    function: Callable[..., Array | Sequence[Array]]
    broadcasts: bool


LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str, broadcasts: bool = False) -> Callable[[Function], Function]:
    """Registers a lowering, which raises `UnsupportedError(reason)` for what it cannot do.

    For a StableHLO or CHLO op it takes the op and then its operands. For an mps op it takes the
    operands, and the attributes as keywords.

    Broadcasts are lazy: a lowering may return any array that broadcasts to the result's shape.
    With `broadcasts=True` it is also given its operands that way, perhaps at a lower rank.
    Otherwise they have their declared shapes.
    """

    def register(function: Function) -> Function:
        for name in names:
            if name in LOWERINGS:
                raise ValueError(f"{name} has two lowerings")
            LOWERINGS[name] = Lowering(function, broadcasts)
        return function

    return register


@dataclass
class _State:
    target: Target
    has_symbols: bool
    lowered: dict[ir.Value, Array] = field(default_factory=dict)
    refusals: list[UnsupportedError] = field(default_factory=list)
    ranges: Ranges = field(default_factory=Ranges)
    op: ir.OpView | None = None
    # What `once_per_block` has kept for the block that is being lowered.
    shared: dict[Hashable, Any] = field(default_factory=dict)


_state: ContextVar[_State] = ContextVar("lowering")


def current_target() -> Target:
    return _state.get().target


def current_op() -> ir.OpView:
    """The op being lowered, for the lowering of an mps op that needs to analyse its operands."""
    return _state.get().op


def range_of(value: ir.Value) -> Range:
    """Bounds on an integer or boolean value of the function that is being lowered."""
    return _state.get().ranges.of(value)


def lowered(value: ir.Value) -> Array:
    """What a value that dominates the current op was lowered to, with its broadcast still lazy."""
    return _state.get().lowered[value]


def once_per_block(build: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
    """Lets the ops of a block share what `build` makes for equal arguments.

    Call it only at the place of the op that is being lowered, not in a region that is being built.
    """

    @functools.wraps(build)
    def shared(*arguments: *Arguments) -> Result:
        kept, key = _state.get().shared, (build, arguments)
        if key not in kept:
            kept[key] = build(*arguments)
        return kept[key]

    return shared


def lower_block(
    block: ir.Block, arguments: Sequence[Array], given: Mapping[ir.Value, Array] | None = None
) -> list[Array]:
    """Lowers a function's, loop's or branch's body at the current insertion point.

    An op whose result is in `given` is not lowered, but takes that array.
    """
    results = _lower_ops(block, arguments, False, given)
    return [lowered(value).broadcast_to(type_of(value).shape) for value in results]


def apply_elementwise(block: ir.Block, *arguments: Array) -> list[Array]:
    """Applies a body over scalars, such as a reducer or a comparator, to whole arrays.

    The results broadcast to the arguments' common shape.
    """
    return [lowered(value) for value in _lower_ops(block, arguments, True)]


def _lower_ops(
    block: ir.Block,
    arguments: Sequence[Array],
    vectorised: bool,
    given: Mapping[ir.Value, Array] | None = None,
) -> list[ir.Value]:
    state = _state.get()
    state.lowered.update(zip(block.arguments, arguments, strict=True))
    *ops, end = block.operations
    if given:
        state.lowered.update(given)
        ops = [op for op in ops if not any(result in given for result in op.results)]
    outer, state.shared = state.shared, {}
    for op in ops:
        state.op = op
        with op.location:
            try:
                results = (_lower_for_every_size if state.has_symbols else _lower_op)(
                    op, state, vectorised
                )
            except UnsupportedError as error:
                name = op.operation.name
                state.refusals.append(
                    UnsupportedError(f"{name}: {error.message}", describe(op.location))
                )
                results = [_placeholder(result) for result in op.results]
        state.lowered.update(zip(op.results, results, strict=True))
    state.shared = outer
    return list(end.operands)


def _lower_for_every_size(op: ir.OpView, state: _State, vectorised: bool) -> Sequence[Array]:
    shared, attempts = state.shared, []

    def attempt() -> Sequence[Array]:
        state.op, state.shared = op, dict(shared)
        attempts.append(op)
        return _lower_op(op, state, vectorised)

    try:
        results = in_each_case(attempt)
        # What one of several cases has built is out of the reach of later ops.
        shared.update(state.shared if len(attempts) == 1 else {})
    except RuleError as error:
        # Two forms of one size can be equal, though not provably so.
        raise UnsupportedError(f"it cannot have these symbolic sizes: {error}") from None
    finally:
        state.shared = shared
    return results


def _lower_op(op: ir.OpView, state: _State, vectorised: bool) -> Sequence[Array]:
    name = op.operation.name
    if name not in LOWERINGS:
        raise UnsupportedError("there is no lowering to MLX")
    function, broadcasts = LOWERINGS[name]
    declared = [type_of(result) for result in op.results]
    for _, dtype in [*declared, *map(type_of, op.operands)]:
        if dtype not in dtypes.MLX_DTYPES and name != "mps.host":
            raise UnsupportedError(f"MLX has no {dtype}; use complex64, or turn jax_enable_x64 off")
    operands = [state.lowered[value] for value in op.operands]
    if vectorised and name in ("stablehlo.case", "stablehlo.if"):
        return _branch_per_element(op, *operands)
    if vectorised and operands and (not broadcasts or any(shape for shape, _ in declared)):
        raise UnsupportedError("a body over scalars may hold only elementwise ops and branches")
    if not broadcasts:
        operands = [
            x.broadcast_to(type_of(v).shape) for x, v in zip(operands, op.operands, strict=True)
        ]
    if name in SPECS:
        results = function(*group_operands(op, operands), **attributes_of(op))
    else:
        results = function(op, *operands)
    results = [results] if isinstance(results, Array) else results
    if state.has_symbols and not vectorised:
        results = [_as_declared(x, shape) for x, (shape, _) in zip(results, declared, strict=True)]
    for result, (shape, dtype) in zip(results, declared, strict=True):
        if result.dtype != dtype or not (vectorised or _broadcasts_to(result.shape, shape)):
            raise AssertionError(f"{name} was lowered to {result.type}, not to {shape} of {dtype}")
    return results


def _as_declared(x: Array, shape: Sequence[int]) -> Array:
    """A size may come out in another form than it was declared in."""
    pairs = list(zip(x.shape, shape[len(shape) - x.ndim :], strict=False))
    if not is_symbolic(x.shape) and not is_symbolic(shape):
        return x
    if any(not identical(a, 1) and not (proven(a - b) and proven(b - a)) for a, b in pairs):
        raise UnsupportedError(f"it cannot give the shape {list(shape)} at every size")
    return x.reshape([a if identical(a, 1) else b for a, b in pairs])


def _branch_per_element(op: ir.OpView, index: Array) -> list[Array]:
    branches = list(blocks(op))[:: -1 if op.name == "stablehlo.if" else 1]
    *earlier, chosen = map(apply_elementwise, branches)
    for number, results in enumerate(earlier):
        picked = index.equals(number)
        chosen = [mlx.where(picked, *sides) for sides in zip(results, chosen, strict=True)]
    return chosen


def _broadcasts_to(shape: Sequence[int], full: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(full), strict=False)
    return shape == full or (len(shape) <= len(full) and all(a in (1, b) for a, b in pairs))


def _placeholder(value: ir.Value) -> Array:
    """Stands in for the result of a refused op, so that later refusals are found too."""
    return Array(ir.Operation.create("mlx.refused", [value.type]).result)


def lower_functions(module: ir.Module, target: Target) -> None:
    state = _State(target, has_symbols(module))
    token = _state.set(state)
    try:
        for function in functions(module).values():
            _lower_function(function)
            state.lowered.clear()
            state.ranges = Ranges()
    finally:
        _state.reset(token)
    if state.refusals:
        first, *others = state.refusals
        rest = dict.fromkeys(f"\n{refusal}" for refusal in others)
        raise UnsupportedError(first.message + "".join(rest), first.location)


def _lower_function(function: ir.OpView) -> None:
    source = body(function)
    with ir.InsertionPoint(function), function.location:
        attributes = {name: function.attributes[name] for name in function.attributes}
        replacement = ir.Operation.create("func.func", attributes=attributes, regions=1)
        types = [argument.type for argument in source.arguments]
        locations = [argument.location for argument in source.arguments]
        block = replacement.regions[0].blocks.append(*types, arg_locs=locations)
        with ir.InsertionPoint(block):
            results = lower_block(source, list(map(Array, block.arguments)))
            ir.Operation.create("func.return", [], [x.value for x in results])
    function.erase()
