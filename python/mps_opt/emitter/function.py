"""Writes the ops of one function as statements."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from jaxlib.mlir import ir

from ..dialects.access import SPECS
from ..dialects.devices import STREAM
from ..dialects.spec import OpSpec
from ..errors import UnsupportedError
from ..ir.locations import describe
from ..ir.ops import attr, body, is_public, operands, producer
from ..ir.symbolic import symbols_in
from ..passes.mlx.outline.outline import CONSTANT
from ..passes.mlx.outline.partition import COMPILE
from . import gradient_printers  # noqa: F401  Registers the printers.
from .constants import Constants, weak_scalar
from .control import ON_CPU, WRITERS
from .distributed import WORLD
from .layers import carried_results, write_loop
from .names import Names
from .printers import PRINTERS, expression
from .scope import Expression, Scope, Variable
from .sizes import write_sizes
from .syntax import LINE_WIDTH, Code

# The part of a line that is left for the variable's name and the shape.
_MARGIN = 28
# A cast is not worth a line of its own, so it may crowd the shape out.
_MARGIN_OF_A_CAST = 13
_ROUGH_WIDTH = 160

# The operands that MLX gives the dtype of their sibling when they are Python numbers.
_WEAK_OPERANDS = {
    **{name: (0, 1) for name, s in SPECS.items() if s.operator and len(s.operands) == 2},
    **dict.fromkeys(("mlx.logaddexp", "mlx.maximum", "mlx.minimum"), (0, 1)),
    "mlx.matmul": (),
    "mlx.clip": (1, 2),
    "mlx.where": (1, 2),
}

# These take no stream, or do not hand it to every op that they are made of.
_IGNORE_STREAM = ("mlx.nn.",)


class Place(NamedTuple):
    """Where an array is within a pytree, and the parameter that holds that tree, if any."""

    code: str
    root: str | None
    # In a model, the attributes and subscripts that follow the root.
    steps: tuple[str, ...] = ()


class Callee(NamedTuple):
    name: str
    # It takes these pytrees, and then these of the operands.
    roots: Sequence[str]
    operands: Sequence[int]
    result_names: Sequence[str]
    is_compiled: bool
    # For an operand that stands for a whole submodule, how its expression goes on from there.
    suffixes: Mapping[int, str] = {}

    def argument(self, number: int, code: str) -> Code:
        return Code(code.removesuffix(self.suffixes.get(number, "")))


@dataclass
class Globals:
    """What the functions of one Python module share."""

    constants: Constants
    # Whether it runs without mps-opt's runtime.
    is_standalone: bool
    names: Names = field(default_factory=Names)
    # The functions of the MLIR module that is being written.
    callees: dict[str, Callee] = field(default_factory=dict)
    # The library functions that are called, such as `nn.silu`.
    called: set[str] = field(default_factory=set)
    helpers: dict[str, None] = field(default_factory=dict)


class FunctionWriter:
    def __init__(self, shared: Globals, function: ir.OpView) -> None:
        self.is_compiled = COMPILE in function.attributes
        self.scope = Scope(shared.names, is_polished=shared.is_standalone)
        self._shared = shared
        self._scalars: dict[ir.Value, Code] = {}
        self._function = function
        for symbol in symbols_in(function.operation.parent):
            self.scope.names.take(symbol)

    def block(self, block: ir.Block) -> Sequence[ir.Value]:
        """Writes all but the last op, and returns that one's operands, ready to be read."""
        module = self._function.operation.parent
        if block == body(self._function) and symbols_in(module):
            checks = self._shared.is_standalone and is_public(self._function)
            write_sizes(self.scope, self._function, checks=checks)
        *ops, end = block.operations
        for function, group in groupby(ops, _called):
            if function is not None:
                self._calls(self._shared.callees[function], list(group))
                continue
            for op in group:
                spec = SPECS[op.name]
                if spec.pure:
                    self._pure(op, spec)
                elif spec.has_regions:
                    self._control_flow(op)
                else:
                    self._effect(op, spec)
        return self._prepared(end)

    def _prepared(self, op: ir.OpView) -> list[ir.Value]:
        """The operands, with a term for each constant."""
        values = operands(op)
        for value in values:
            if value not in self.scope.terms and value.owner.name == CONSTANT:
                self._constant(value)
        return values

    def _constant(self, value: ir.Value) -> Expression:
        """A constant is defined when it is first needed as an array."""
        term = self.scope.terms[value] = Expression(self._shared.constants.name_of(value.owner))
        return term

    def _pure(self, op: ir.OpView, spec: OpSpec) -> None:
        scope = self.scope
        if spec.name == CONSTANT:
            if (scalar := weak_scalar(op)) is not None:
                self._scalars[op.result] = scalar
            return
        on_cpu = STREAM in op.attributes
        if on_cpu and (spec.name in PRINTERS or spec.name.startswith(_IGNORE_STREAM)):
            scope.spill_all()
            with scope.indented(ON_CPU):
                scope.assign(list(op.results), self._term(op, spec, False))
        elif len(op.results) == 1:
            scope.defer(op.result, self._term(op, spec, on_cpu))
        else:
            scope.assign(list(op.results), self._term(op, spec, on_cpu))

    def _term(self, op: ir.OpView, spec: OpSpec, on_cpu: bool) -> Expression:
        """The op as an expression, with as many of its operands nested in it as fit a line."""
        scope, values = self.scope, operands(op)
        weak = self._weak_operands(values, spec) if self._scalars else ()
        room = self._room(op) if scope.is_polished else _ROUGH_WIDTH
        while True:
            codes, reads = [], list[Variable]()
            for index, value in enumerate(values):
                if index in weak:
                    codes.append(self._scalars[value])
                else:
                    term = scope.terms.get(value) or self._constant(value)
                    codes.append(term.code)
                    reads += term.reads
            code = expression(op, spec, codes, on_cpu=on_cpu, starts_weak=0 in weak)
            if len(code) <= room or not self._spill(values, len(code) - room):
                break
        self._shared.called.add(spec.callee)
        if code[0] == "_" and spec.name in PRINTERS:
            helper = PRINTERS[spec.name].helper
            self._shared.helpers[helper(op) if callable(helper) else helper] = None
        for value in values:
            scope.waiting.pop(value, None)
        return Expression(code, reads)

    def _room(self, op: ir.OpView) -> int:
        has_cast = any(map(_is_cast, [*op.results, *op.operands]))
        return LINE_WIDTH - (_MARGIN_OF_A_CAST if has_cast else _MARGIN) - len(self.scope.indent)

    def _spill(self, values: Sequence[ir.Value], excess: int) -> bool:
        """Gives variables to the longest nested operands. False if none is nested."""
        scope = self.scope
        nested = [(len(scope.terms[v].code), n) for n, v in enumerate(values) if v in scope.waiting]
        chosen = []
        for length, index in sorted(nested, reverse=True):
            if excess > 0:
                chosen.append(index)
                excess -= length
        for index in sorted(chosen):
            scope.spill(values[index])
        return bool(chosen)

    def _weak_operands(self, values: Sequence[ir.Value], spec: OpSpec) -> Sequence[int]:
        allowed = _WEAK_OPERANDS.get(spec.name)
        if not allowed:
            return ()
        weak = [index for index in allowed if values[index] in self._scalars]
        return weak[1:] if len(weak) == 2 and spec.name != "mlx.clip" else weak

    def _calls(self, callee: Callee, calls: Sequence[ir.OpView]) -> None:
        for call in calls:
            self._prepared(call)
        is_series = self.scope.is_polished and self.is_compiled and len(calls) > 1
        carried = carried_results(calls) if is_series else None
        if carried is not None:
            passed = {n: functools.partial(callee.argument, n) for n in callee.operands}
            write_loop(self.scope, callee.name, calls, passed, carried, callee.result_names)
            return
        for call in calls:
            self._call(callee, call)

    def _call(self, callee: Callee, op: ir.OpView) -> None:
        scope, results = self.scope, list(op.results)
        terms = [scope.take(op.operands[number]) for number in callee.operands]
        passed = map(callee.argument, callee.operands, (term.code for term in terms))
        code = Code(f"{callee.name}({', '.join([*callee.roots, *passed])})")
        term = Expression(code, [variable for term in terms for variable in term.reads])
        may_evaluate = not (self.is_compiled or callee.is_compiled)
        if may_evaluate:
            scope.spill_all()
            scope.delete_dead()
        if len(results) == 1 and not may_evaluate and len(code) <= _ROUGH_WIDTH:
            scope.defer(results[0], term)
        else:
            scope.assign(results, term, callee.result_names)

    def _effect(self, op: ir.OpView, spec: OpSpec) -> None:
        if self._shared.is_standalone and not spec.callee.startswith(WORLD):
            raise UnsupportedError(
                f"{spec.name} calls back into this process, so the program cannot run on its own",
                describe(op.location),
            )
        self.scope.spill_all()
        self.scope.delete_dead()
        self.scope.assign(list(op.results), self._term(op, spec, False))

    def _control_flow(self, op: ir.OpView) -> None:
        self._prepared(op)
        WRITERS[op.name](self.scope, op, self.block)


def _is_cast(value: ir.Value) -> bool:
    return producer(value, "mlx.astype") is not None


def _called(op: ir.OpView) -> str | None:
    return attr(op, "function") if op.name in ("mlx.call", "mlx.kernel") else None
