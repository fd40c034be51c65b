"""Elementwise functions of one tensor, compared by their values rather than their spelling."""

import functools
from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ....analysis.arithmetic import COMPARISONS, COMPOSITE, ELEMENTWISE
from ....ir import dtypes
from ....ir.ops import enum_attr
from ....matching.algebra import Product
from ....matching.view import Term, same

# Step 0 is the input. Each other is a constant, or an op's name and the steps that it reads.
Steps = tuple[tuple[str, float] | tuple[str, *tuple[int, ...]], ...]
Function = Callable[[np.ndarray], np.ndarray]

_MAX_OPS = 80

TRANSCENDENTAL = frozenset(
    {"erf", "erfc", "exp2", "exponential", "logistic", "mps.sigmoid", "tanh"}
)
_STEPS = (
    TRANSCENDENTAL
    | {"abs", "add", "divide", "fma", "log", "log_plus_one", "maximum", "minimum", "mps.relu"}
    | {"multiply", "negate", "power", "select", "square", "subtract"}
)
_ORDERINGS = ("LT", "LE", "GT", "GE")
_FUNCTIONS = ELEMENTWISE | COMPOSITE | COMPARISONS


def _is_step(term: Term) -> bool:
    """Samples cannot vouch for a jump, so only signs and NaN may be tested."""
    if term.name != "compare":
        return term.name in _STEPS and (term.dtype != dtypes.F64 and dtypes.is_float(term.dtype))
    direction, (a, b) = enum_attr(term.op, "comparison_direction"), term.args
    return (
        same(a, b) if direction == "NE" else direction in _ORDERINGS and 0 in (a.scalar, b.scalar)
    )


def inputs_of(term: Term) -> Iterator[Term]:
    """Each tensor that `term` is a transcendental function of, the nearest first."""
    frontier: dict[ir.Value, Term] = {term.value: term}
    transcendental = False
    for _ in range(_MAX_OPS):
        steps = [each for each in frontier.values() if _is_step(each)]
        if not steps or len(frontier) - len(steps) > 1:
            return
        latest = functools.reduce(_later, steps)
        del frontier[latest.value]
        transcendental |= latest.name in TRANSCENDENTAL
        frontier.update((arg.value, arg) for arg in latest.args if arg.scalar is None)
        if transcendental and len(frontier) == 1:
            yield from frontier.values()


def _later(a: Term, b: Term) -> Term:
    first, second = a.op.operation, b.op.operation
    if first.block == second.block:
        return b if first.is_before_in_block(second) else a
    while first is not None and first.block != second.block and first.parent.name != "func.func":
        first = first.parent
    return a if first.block == second.block else b


class Formula:
    """Writes terms down as steps from `x`. `dtype` narrows to the coarsest that a step has."""

    def __init__(self, x: Term, dtype: np.dtype) -> None:
        self.x, self.dtype = x, dtype
        self.steps: list[tuple] = [("x",)]
        self.costly: list[Term] = []
        self._seen: dict[ir.Value, tuple[Term, int]] = {x.value: (x, 0)}

    def _add(self, *step: object) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def step(self, term: Term) -> int | None:
        """The step that computes `term`, if it is a function of x alone."""
        if term.value != self.x.value and dtypes.is_float(term.dtype) and term.dtype != dtypes.F32:
            self.dtype = term.dtype
        if (number := term.scalar) is not None:
            return self._add("constant", number)
        if term.value in self._seen:
            earlier, index = self._seen[term.value]
            return index if same(earlier, term) else None
        if not _is_step(term) or len(self._seen) > _MAX_OPS:
            return None
        self._seen[term.value] = term, -1
        operands = []
        for arg in term.args:
            if (index_of_arg := self.step(arg)) is None:
                del self._seen[term.value]
                return None
            operands.append(index_of_arg)
        direction = enum_attr(term.op, "comparison_direction") if term.name == "compare" else ""
        self._seen[term.value] = (
            term,
            self._add(direction or term.name, *operands),
        )
        if term.name in TRANSCENDENTAL:
            self.costly.append(term)
        return len(self.steps) - 1

    def product(self, factors: Product[Term]) -> Product[Term]:
        """Ends the formula with the product of the factors that it can hold. Returns the rest."""
        result, rest = self._add("constant", factors.coefficient), Product[Term]()
        for factor in factors.factors:
            if (index := self.step(factor.term)) is None:
                rest.factors.append(factor)
            elif factor.power in (1, -1):
                result = self._add("multiply" if factor.power == 1 else "divide", result, index)
            else:
                raised = self._add("power", index, self._add("constant", factor.power))
                result = self._add("multiply", result, raised)
        self._add("multiply", result, self._add("constant", 1.0))
        return rest


@functools.cache
def _samples() -> np.ndarray:
    """Dense where activations bend, and out to the ends of float32."""
    positive = np.r_[np.arange(0, 12, 1 / 128), np.geomspace(1e-20, 3e38, 600), np.inf, np.nan]
    return np.concatenate([positive, -positive])


@functools.lru_cache(maxsize=256)
def _values(steps: Steps) -> np.ndarray:
    known = [_samples()]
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


@functools.lru_cache(maxsize=1024)
def distance(steps: Steps, function: Function, dtype: np.dtype) -> float:
    """The largest error between the two, in units of what rounded constants can explain."""
    with np.errstate(all="ignore"):
        got, want = _values(steps), function(_samples())
        size = np.abs(want) + np.minimum(np.abs(_samples()), 1)
        agree = (got == want) | (np.isnan(got) & np.isnan(want))
        error = np.where(agree, 0, np.abs(got - want) / size)
    return float(np.nan_to_num(error, nan=np.inf).max()) / max(
        float(ml_dtypes.finfo(dtype).eps) / 4, 1e-6
    )
