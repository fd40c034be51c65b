"""Proves that two elementwise formulas are the same function of x.

On each side of zero, with t = |x|, a formula is a quotient of polynomials in t and in a few
positive functions of t. The coefficients are exact fractions, so no constant is too small to
count. Only an irrational constant inside a function's argument may have been rounded.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from ....analysis.arithmetic import COMPARISONS

# Step 0 is the input. Each other is an op's name and the steps that it reads, or else "constant",
# its value and the epsilon of its type.
Steps = tuple[tuple[Any, ...], ...]

_MAX_MONOMIALS = 32
# How far float32 constants that were written with six or seven digits may be off.
_LEAST_SLACK = 6e-7


class _Powers(NamedTuple):
    """A monomial: the powers of t, exp(t), exp(`_GELU_GATE`), erfc(t / √2) and log1p(exp(-t))."""

    t: Fraction | int = 0
    exponential: Fraction | int = 0
    gate: Fraction | int = 0
    tail: Fraction | int = 0
    correction: Fraction | int = 0


_Polynomial = dict[_Powers, Fraction]
_ONE: _Polynomial = {_Powers(): Fraction(1)}


class _UnprovenError(Exception):
    pass


def _collected(terms: Iterable[tuple[_Powers, Fraction]]) -> _Polynomial:
    found: _Polynomial = {}
    for powers, coefficient in terms:
        found[powers] = found.get(powers, 0) + coefficient
    if len(found) > _MAX_MONOMIALS:
        raise _UnprovenError
    return {powers: coefficient for powers, coefficient in found.items() if coefficient}


def _times(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    if a is _ONE or b is _ONE:
        return b if a is _ONE else a
    pairs = itertools.product(a.items(), b.items())
    return _collected((_Powers(*map(operator.add, m, n)), c * d) for (m, c), (n, d) in pairs)


@dataclass(frozen=True, eq=False)
class _Quotient:
    over: _Polynomial
    under: _Polynomial

    @staticmethod
    def of(number: float, **powers: Fraction | int) -> _Quotient:
        if not math.isfinite(number):
            raise _UnprovenError
        return _Quotient(_collected([(_Powers(**powers), Fraction(number))]), _ONE)

    def __add__(self, other: _Quotient) -> _Quotient:
        if self.under == other.under:
            return _Quotient(_collected([*self.over.items(), *other.over.items()]), self.under)
        left, right = _times(self.over, other.under), _times(other.over, self.under)
        return _Quotient(
            _collected([*left.items(), *right.items()]), _times(self.under, other.under)
        )

    def __neg__(self) -> _Quotient:
        return _Quotient({powers: -c for powers, c in self.over.items()}, self.under)

    def __sub__(self, other: _Quotient) -> _Quotient:
        return self + -other

    def __mul__(self, other: _Quotient) -> _Quotient:
        return _Quotient(_times(self.over, other.over), _times(self.under, other.under))

    def __truediv__(self, other: _Quotient) -> _Quotient:
        if not other.sign():
            raise _UnprovenError
        return self * _Quotient(other.under, other.over)

    def sign(self) -> int:
        """The sign for every t, which is plain where no term can cancel another."""
        over, under = ({c > 0 for c in side.values()} for side in (self.over, self.under))
        if len(over) > 1 or len(under) > 1:
            raise _UnprovenError
        return 0 if not over else 1 if over == under else -1

    def equals(self, other: _Quotient) -> bool:
        return _times(self.over, other.under) == _times(other.over, self.under)

    def is_near(self, ideal: _Quotient, slack: float) -> bool:
        """Whether every coefficient is within this relative error of the ideal one."""
        own, wanted = _times(self.over, ideal.under), _times(ideal.over, self.under)
        return own.keys() == wanted.keys() and all(
            abs(own[m] / wanted[m] - 1) <= slack for m in own
        )

    def slope(self) -> Fraction | None:
        """c, if this is c * t."""
        if len(self.over) != 1 or len(self.under) != 1:
            return None
        ((above, c),), ((below, d),) = self.over.items(), self.under.items()
        return c / d if above == below._replace(t=below.t + 1) else None


_of = _Quotient.of
_T = _of(1, t=1)
_GELU_GATE = (_T + _of(0.044715, t=3)) * _of(math.sqrt(8 / math.pi))


def _side_of(argument: _Quotient, ideal: _Quotient, slack: float) -> int:
    """1 or -1, if the argument is that multiple of `ideal` but for rounded constants. Else 0."""
    return next((s for s in (1, -1) if argument.is_near(ideal * _of(s), slack)), 0)


def _exp(argument: _Quotient, slack: float) -> _Quotient:
    if side := _side_of(argument, _GELU_GATE, slack):
        return _of(1, gate=side)
    if (slope := argument.slope()) is None:
        raise _UnprovenError
    return _of(1, exponential=slope)


def _exp2(argument: _Quotient, slack: float) -> _Quotient:
    natural = argument * _of(math.log(2))
    side = _side_of(natural, _T, slack)
    return _exp(_T * _of(side) if side else natural, slack)


def _logistic(argument: _Quotient, slack: float) -> _Quotient:
    return _of(1) / (_of(1) + _exp(-argument, slack))


def _erfc(argument: _Quotient, slack: float) -> _Quotient:
    if not (side := _side_of(argument, _T * _of(math.sqrt(0.5)), slack)):
        raise _UnprovenError
    return _of(1, tail=1) if side > 0 else _of(2) - _of(1, tail=1)


def _log(argument: _Quotient) -> _Quotient:
    for side, rest in ((-1, _of(0)), (1, _T)):
        if argument.equals(_of(1) + _of(1, exponential=side)):
            return rest + _of(1, correction=1)
    raise _UnprovenError


def _power(base: _Quotient, exponent: _Quotient) -> _Quotient:
    for count in (1, 2, 3):
        if exponent.equals(_of(count)):
            return math.prod([base] * count, start=_of(1))  # type: ignore[call-overload]
    if not exponent.equals(_of(-1)):
        raise _UnprovenError
    return _of(1) / base


# Each also takes the relative error that the constants of its argument may have.
_FUNCTIONS: dict[str, Callable[[_Quotient, float], _Quotient]] = {
    "erf": lambda u, slack: _of(1) - _erfc(u, slack),
    "erfc": _erfc,
    "exp2": _exp2,
    "exponential": _exp,
    "logistic": _logistic,
    "mps.sigmoid": _logistic,
    "tanh": lambda u, slack: _of(2) * _logistic(_of(2) * u, slack) - _of(1),
}
_ALGEBRA: dict[str, Callable[..., _Quotient]] = {
    "abs": lambda a: a * _of(a.sign()),
    "add": operator.add,
    "divide": operator.truediv,
    "fma": lambda a, b, c: a * b + c,
    "log": _log,
    "log_plus_one": lambda a: _log(a + _of(1)),
    "maximum": lambda a, b: a if (a - b).sign() > 0 else b,
    "minimum": lambda a, b: b if (a - b).sign() > 0 else a,
    "mps.relu": lambda a: a if a.sign() > 0 else _of(0),
    "multiply": operator.mul,
    "negate": operator.neg,
    "power": _power,
    "square": lambda a: a * a,
    "subtract": operator.sub,
}

TRANSCENDENTAL = frozenset(_FUNCTIONS)
# The ops that a proof can follow, besides comparisons.
PROVABLE = frozenset({*_FUNCTIONS, *_ALGEBRA, "select"})


def _apply(name: str, operands: list[Any], slack: float) -> _Quotient | bool | None:
    if name == "select" and operands[0] is not None:
        return operands[1 if operands[0] else 2]
    if any(operand is None for operand in operands):
        return None
    if name in COMPARISONS:
        return bool(COMPARISONS[name]((operands[0] - operands[1]).sign(), 0))
    return _FUNCTIONS[name](operands[0], slack) if name in _FUNCTIONS else _ALGEBRA[name](*operands)


def _on_side(steps: Steps, side: int) -> _Quotient | None:
    """The formula where x is side * t. A step that is not understood may yet go unselected."""
    known: list[Any] = [_T * _of(side)]
    slacks = [_LEAST_SLACK]
    for name, *operands in steps[1:]:
        is_constant = name == "constant"
        slacks.append(
            max(_LEAST_SLACK, *(operands[1:] if is_constant else [slacks[i] for i in operands]))
        )
        try:
            values = [] if is_constant else [known[i] for i in operands]
            known.append(_of(operands[0]) if is_constant else _apply(name, values, slacks[-1]))
        except _UnprovenError:
            known.append(None)
    return known[-1]


_DEFINITIONS: dict[str, Callable[[_Quotient], _Quotient]] = {
    "gelu_erf": lambda x: x * _erfc(x * _of(-math.sqrt(0.5)), 0) * _of(0.5),
    "gelu_tanh": lambda x: x * _logistic(_GELU_GATE * _of(x.sign()), 0),
    "sigmoid": lambda x: _logistic(x, 0),
    "silu": lambda x: x * _logistic(x, 0),
    "softplus": lambda x: _log(_of(1) + _exp(x, 0)),
}
_ACTIVATIONS = {name: (define(_T), define(-_T)) for name, define in _DEFINITIONS.items()}


def activation_of(steps: Steps) -> str | None:
    """The activation that the formula equals at every real x but zero, if there is one."""
    if (positive := _on_side(steps, 1)) is None or (negative := _on_side(steps, -1)) is None:
        return None
    with contextlib.suppress(_UnprovenError):
        for name, (right, left) in _ACTIVATIONS.items():
            if positive.equals(right) and negative.equals(left):
                return name
    return None
