"""Elementwise functions of one tensor, written down as steps whatever their spelling."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ....analysis.arithmetic import COMPARISONS, COMPOSITE, ELEMENTWISE
from ....ir import dtypes
from ....ir.ops import enum_attr
from ....matching.algebra import Product
from ....matching.axes import leaves
from ....matching.view import FUSED_DTYPES, Term, same
from ....rewrite.driver import failures_cache
from .approximations import approximates_erfc
from .identities import PROVABLE, TRANSCENDENTAL, Steps, activation_of

_MAX_OPS = 48
# No spelling of an activation has more steps, more after its last transcendental function, or more
# values that wait to be read at one time.
_MAX_STEPS, _MAX_OUTER, _MAX_LIVE = 24, 8, 5
# Its input is among the nearest few, with at most scales, a sign and a polynomial after it.
_MAX_INPUTS = 6
# Far from where two activations meet, or one of them cancels.
_PROBES = np.array([1.3, -0.7])
_ORDERINGS = ("LT", "LE", "GT", "GE")
# No activation applies a transcendental function to the result of one of these.
_NEVER_INNER = TRANSCENDENTAL | {"log", "log_plus_one"}
_FUNCTIONS = ELEMENTWISE | COMPOSITE | COMPARISONS
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gelu_erf": lambda x: x * COMPOSITE["erfc"](-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "sigmoid": ELEMENTWISE["logistic"],
    "silu": lambda x: x * ELEMENTWISE["logistic"](x),
    "softplus": lambda x: np.logaddexp(x, 0),
}
_AT_THE_PROBES = np.array([function(_PROBES) for function in _ACTIVATIONS.values()])
_without_inputs: dict[ir.Value, None] = failures_cache()


def _is_step(term: Term) -> bool:
    """A proof takes each side of zero whole, so only signs and NaN may be tested."""
    if term.name != "compare":
        return term.name in PROVABLE and term.dtype in FUSED_DTYPES
    direction, (a, b) = enum_attr(term.op, "comparison_direction"), term.args
    return (
        same(a, b) if direction == "NE" else direction in _ORDERINGS and 0 in (a.scalar, b.scalar)
    )


def operation(term: Term) -> tuple[str, list[Term]]:
    """The name and arguments of a step. Some versions of JAX spell erfc as a polynomial."""
    if term.name != "select" or term.args[0].name != "compare" or term.args[1].name != "subtract":
        return term.name, term.args
    test, mirrored, positive = term.args
    (u, zero), (two, again) = test.args, mirrored.args
    is_negative = zero.scalar == 0 and enum_attr(test.op, "comparison_direction") == "LT"
    if is_negative and two.scalar == 2 and same(again, positive, depth=0):
        formula = Formula(u)
        if formula.step(positive) is not None and approximates_erfc(
            tuple(formula.steps), term.dtype
        ):
            return "erfc", [u]
    return term.name, term.args


def inputs_of(term: Term) -> list[Term]:
    """Each tensor that `term` is a transcendental function of, the nearest first."""
    if not _is_step(term) or term.value in _without_inputs:
        return []
    # With split axes, a reshape may have stopped a search that would succeed from elsewhere.
    is_general = all(len(leaves(dim)) <= 1 for dim in term.dims)
    if not (found := list(itertools.islice(_inputs_of(term), _MAX_INPUTS))) and is_general:
        _without_inputs[term.value] = None
    return found


def _inputs_of(term: Term) -> Iterator[Term]:
    # What is yet to be followed, what cannot be, and all that a transcendental function reads.
    steps, ends, inner = {term.value: term}, dict[ir.Value, Term](), set[ir.Value]()
    for count in range(_MAX_STEPS):
        latest = functools.reduce(_later, steps.values())
        name, args = operation(latest)
        is_inner = latest.value in inner
        if is_inner and name in _NEVER_INNER:
            return
        del steps[latest.value]
        for arg in args:
            if arg.scalar is None:
                (steps if _is_step(arg) else ends)[arg.value] = arg
                if is_inner or name in TRANSCENDENTAL:
                    inner.add(arg.value)
        if inner and len(steps) + len(ends) == 1:
            yield from (steps | ends).values()
        if not 0 < len(steps) <= _MAX_LIVE or len(ends) > 1 or (count > _MAX_OUTER and not inner):
            return


def _later(a: Term, b: Term) -> Term:
    first, second = a.op.operation, b.op.operation
    if first.block == second.block:
        return b if first.is_before_in_block(second) else a
    while first is not None and first.block != second.block and first.parent.name != "func.func":
        first = first.parent
    return a if first.block == second.block else b


class Formula:
    """Writes terms down as steps from `x`. `x` becomes the widest reading of it that a step has."""

    def __init__(self, x: Term) -> None:
        self.x = x
        self.steps: list[tuple] = [("x",)]
        self.costly: list[Term] = []
        self._seen: dict[ir.Value, tuple[Term, int]] = {x.value: (x, 0)}

    def _add(self, *step: object) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _constant(self, number: float, dtype: np.dtype = dtypes.F32) -> int:
        precision = float(ml_dtypes.finfo(dtype).eps) if dtypes.is_float(dtype) else 0
        return self._add("constant", number, precision)

    def step(self, term: Term) -> int | None:
        """The step that computes `term`, if it is a function of x alone."""
        if (number := term.scalar) is not None:
            return self._constant(number, term.dtype)
        if term.value in self._seen:
            earlier, index = self._seen[term.value]
            if not same(earlier, term):
                return None
            if index == 0 and term.dtype != self.x.dtype:
                if dtypes.F32 not in (term.dtype, self.x.dtype):
                    return None
                self.x = term if term.dtype == dtypes.F32 else self.x
            return index
        if not _is_step(term) or len(self._seen) > _MAX_OPS:
            return None
        self._seen[term.value] = term, -1
        operands = []
        name, args = operation(term)
        for arg in args:
            if (index_of_arg := self.step(arg)) is None:
                del self._seen[term.value]
                return None
            operands.append(index_of_arg)
        direction = enum_attr(term.op, "comparison_direction") if term.name == "compare" else ""
        self._seen[term.value] = (
            term,
            self._add(direction or name, *operands),
        )
        if name in TRANSCENDENTAL:
            self.costly.append(term)
        return len(self.steps) - 1

    def product(self, factors: Product[Term]) -> Product[Term]:
        """Ends the formula with the product of the factors that it can hold. Returns the rest."""
        result, rest = self._constant(factors.coefficient), Product[Term]()
        for factor in factors.factors:
            if (index := self.step(factor.term)) is None:
                rest.factors.append(factor)
            elif factor.power in (1, -1):
                result = self._add("multiply" if factor.power == 1 else "divide", result, index)
            else:
                raised = self._add("power", index, self._constant(factor.power))
                result = self._add("multiply", result, raised)
        self._add("multiply", result, self._constant(1.0))
        return rest


@functools.lru_cache(maxsize=1024)
def identify(steps: Steps) -> str | None:
    """The activation that the steps compute, if they compute one."""
    name = activation_of(steps) if _is_nominated(steps) else None
    return name if name and _agrees_at_the_edges(steps, _ACTIVATIONS[name]) else None


def _is_nominated(steps: Steps) -> bool:
    """Two samples spare nearly every other formula the proof."""
    known: list[Any] = [_PROBES]
    with np.errstate(all="ignore"):
        for name, *operands in steps[1:]:
            is_constant = name == "constant"
            known.append(
                np.full(2, operands[0])
                if is_constant
                else _FUNCTIONS[name](*[known[i] for i in operands])
            )
        return bool((np.abs(known[-1] - _AT_THE_PROBES) < 0.02).all(1).any())


def _agrees_at_the_edges(steps: Steps, function: Callable[[np.ndarray], np.ndarray]) -> bool:
    """What a proof over the reals leaves open: zero, NaN, infinities, and steps that overflow."""
    positive = np.r_[0, np.geomspace(1e-38, 3e38, 256), np.inf, np.nan]
    x = np.concatenate([positive, -positive])
    with np.errstate(all="ignore"):
        got, want = _values(steps, x), function(x)
        near = np.abs(got - want) <= np.where(x == 0, 1e-15, 0.01 + 0.01 * np.abs(want))
        agree = np.where(np.isfinite(want), near, (got == want) | (np.isnan(got) & np.isnan(want)))
    return bool(agree.all())


def _values(steps: Steps, x: np.ndarray) -> np.ndarray:
    known = [x]
    for name, *operands in steps[1:]:
        if name == "constant":
            known.append(np.full_like(known[0], operands[0]))
        else:
            known.append(_in_range(_FUNCTIONS[name](*(known[int(i)] for i in operands))))
    return known[-1]


def _in_range(x: np.ndarray) -> np.ndarray:
    """Overflows and underflows as float32 does, but keeps the digits of float64."""
    narrow = x.astype(np.float32)
    return x if x.dtype == bool else np.where(np.isinf(narrow) | (narrow == 0), narrow, x)
