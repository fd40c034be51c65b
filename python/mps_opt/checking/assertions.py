"""The `check.*` calls by which StableHLO's test programs state their expected values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..errors import InvalidModuleError, UnsupportedError
from ..ir import dtypes
from ..ir.context import working_on
from ..ir.entry import set_results
from ..ir.locations import describe
from ..ir.ops import attr, body, entry_function, terminator, walk
from .compare import Tolerance, difference, magnitude
from .reference import Reference
from .rounding import epsilon

_EXACT = ("check.expect_eq", "check.eq")
_APPROXIMATE = ("check.expect_almost_eq", "check.expect_close")
# What StableHLO's interpreter allows these two.
_ABSOLUTE_ERROR, _UNITS_IN_LAST_PLACE = 0.001, 3


class Assertion(NamedTuple):
    """Result `position` of the module must agree with the one after it."""

    name: str
    position: int
    location: str | None
    # Absolute for `expect_almost_eq`, and in units of the last place for `expect_close`.
    margin: float


def has_assertions(module: ir.Module) -> bool:
    return any(map(_name, walk(module.operation)))


def return_assertions(module: ir.Module) -> list[Assertion]:
    """Replaces each assertion of an inlined module with two more results."""
    with working_on(module):
        entry, found = entry_function(module), []
        results = list(terminator(body(entry)).operands)
        for op in filter(_name, walk(entry)):
            name, location = _name(op), describe(op.location)
            if name not in (*_EXACT, *_APPROXIMATE) or len(op.operands) != 2:
                raise UnsupportedError(f"{name} is not a check of two values", location)
            if op.operation.block != body(entry) or any(list(y.uses) for y in op.results):
                raise UnsupportedError(f"{name} must be a statement of the function", location)
            found.append(Assertion(name, len(results), location, _stated_margin(op, name)))
            results += op.operands
            op.erase()
        set_results(entry, results)
    return found


def failures(
    assertions: Sequence[Assertion], reference: Reference
) -> Iterator[tuple[Assertion, str]]:
    """An approximate assertion allows its own margin, and the rounding of the ops before it."""
    for assertion in assertions:
        both = slice(assertion.position, assertion.position + 2)
        got, want = reference.expected[both]
        margin = _margin(assertion, want)
        found = difference(got, want, margin)
        if found and assertion.name in _APPROXIMATE:
            found = difference(got, want, sum(reference.tolerances[both], margin))
        if found:
            yield assertion, found


def _name(op: ir.OpView) -> str:
    name = attr(op, "call_target_name", op.operation.name)
    return name if name.startswith("check.") else ""


def _stated_margin(op: ir.OpView, name: str) -> float:
    is_absolute = name == "check.expect_almost_eq"
    key = "tolerance" if is_absolute else "max_ulp_difference"
    usual = _ABSOLUTE_ERROR if is_absolute else _UNITS_IN_LAST_PLACE
    stated = attr(op, f"check.{key}", attr(op, key, usual))
    try:
        return float(stated)
    except (TypeError, ValueError):
        raise InvalidModuleError(f"{name} has the {key} {stated}", describe(op.location)) from None


def _margin(assertion: Assertion, want: np.ndarray) -> Tolerance:
    if assertion.name in _EXACT or dtypes.kind(want.dtype) not in ("float", "complex"):
        return 0.0
    if assertion.name == "check.expect_almost_eq":
        return assertion.margin
    return assertion.margin * epsilon(want.dtype) * magnitude(want)
