"""Bounds that linear inequalities put on an integer, by Fourier-Motzkin elimination."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

# The sum of each coefficient times its variable is at least 0. The variable `ONE` is 1.
Inequality = Mapping[Any, int]
ONE = ()

# Forgetting an inequality only loosens the bounds.
_MOST_INEQUALITIES = 300

# The constant of each inequality, by the rest of it.
_System = dict[frozenset[tuple[Hashable, int]], int]


def bounds_of(wanted: Hashable, inequalities: Iterable[Inequality]) -> tuple[float, float]:
    """The least and the greatest that `wanted` can be. They cross if there is no solution."""
    system = _tightened(inequalities)
    while others := {variable for row in system for variable, _ in row} - {wanted}:
        rows = [{**dict(row), ONE: constant} for row, constant in system.items()]
        cheapest = min(others, key=lambda variable: (_growth(rows, variable), repr(variable)))
        system = _tightened(_without(rows, cheapest))
    if system.get(frozenset(), 0) < 0:
        return math.inf, -math.inf
    low, high = (system.get(frozenset({(wanted, sign)}), math.inf) for sign in (1, -1))
    return -low, high


def _tightened(inequalities: Iterable[Inequality]) -> _System:
    system: _System = {}
    for row in inequalities:
        terms = {variable: n for variable, n in row.items() if n and variable != ONE}
        common = math.gcd(*terms.values()) or 1
        key = frozenset((variable, n // common) for variable, n in terms.items())
        constant = row.get(ONE, 0) // common
        if key in system or len(system) < _MOST_INEQUALITIES:
            system[key] = min(constant, system.get(key, constant))
    return system


def _growth(rows: list[dict[Hashable, int]], variable: Hashable) -> int:
    coefficients = [row[variable] for row in rows if variable in row]
    return sum(n > 0 for n in coefficients) * sum(n < 0 for n in coefficients) - len(coefficients)


def _without(rows: list[dict[Hashable, int]], variable: Hashable) -> list[Inequality]:
    kept: list[Inequality] = [row for row in rows if variable not in row]
    for below in (row for row in rows if row.get(variable, 0) > 0):
        for above in (row for row in rows if row.get(variable, 0) < 0):
            up, down = below[variable], -above[variable]
            kept.append({v: down * below.get(v, 0) + up * above.get(v, 0) for v in below | above})
    return kept
