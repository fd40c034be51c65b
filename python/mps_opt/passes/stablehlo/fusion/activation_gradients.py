"""Fuses the gradients of SiLU and GELU.

JAX keeps the forward pass's sigmoid, tanh or erf for them. Once they read only x, the forward pass
fuses too, and nothing else of its size is stored.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import ml_dtypes
import numpy as np

from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import producer
from ....matching.algebra import both_orders, scaled
from ....matching.contractions import ARITHMETIC, Contractions, is_near, significant
from ....matching.polynomials import Polynomial, TooLargeError
from ....matching.view import FUSED_DTYPES, Site, Term, at_site, same
from .activations import require_unmagnified, sigmoid_input
from .formulas import inputs_of, operation

_GATES = ("logistic", "mps.sigmoid", "tanh", "erf", "erfc")
_MAX_TERMS = 32
_ONE = Polynomial.of(1)


class Derivative(NamedTuple):
    name: str
    x: Term
    algebra: Contractions
    slope: Polynomial
    # How far the rounding of constants may move its coefficients.
    tolerance: float = 1e-9
    # Whether it is accurate far below zero, where one by erf or tanh has an absolute error.
    keeps_tail: bool = False


@at_site
def activation_gradient(site: Site) -> Tensor | None:
    """g * f'(x)."""
    terms = _terms_behind(site.term)
    for gate in (term for term in terms if _gate(term)[0] in _GATES):
        with contextlib.suppress(TooLargeError):
            for derivative in _derivatives(site, gate, terms):
                if (fused := _fuse(site, derivative)) is not None:
                    return fused
    return None


def _gate(term: Term) -> tuple[str, list[Term]]:
    """JAX spells its logistic as 1 / (1 + exp(-x)), and in float16 with a select on x's sign."""
    if term.name == "divide" and term.args[0].name == "select" and (x := sigmoid_input(term)):
        return "logistic", [x]
    if term.name == "divide" and term.args[0].scalar == 1 and term.args[1].name == "add":
        for one, exponential in both_orders(term.args[1].args):
            if one.scalar == 1 and exponential.name == "exponential":
                x, weight = scaled(exponential.args[0], lambda each: each.name != "negate")
                return ("logistic", [x]) if weight == -1 else ("", [])
    return operation(term)


def _terms_behind(root: Term) -> list[Term]:
    found = {root.value: root}
    for term in (pending := [root]):
        if term.name in ARITHMETIC and term.name != "select" and len(found) < _MAX_TERMS:
            fresh = [x for x in term.args if x.value not in found and x.name != "constant"]
            found.update((x.value, x) for x in fresh)
            pending += fresh
    return list(found.values())


def _algebra(site: Site, x: Term, *known: Term) -> Contractions:
    block = site.op.operation.block
    start = x.op if x.op is not None and x.op.operation.block == block else None
    return Contractions(start or block, x, *known, through_dots=False)


def _derivatives(site: Site, gate: Term, terms: list[Term]) -> Iterator[Derivative]:
    name, [argument] = _gate(gate)
    tolerance = max(float(ml_dtypes.finfo(argument.dtype).eps), 6e-7)
    if name in ("logistic", "mps.sigmoid"):
        algebra = _algebra(site, argument, gate)
        x, s = algebra.atom(argument), algebra.atom(gate)
        yield Derivative("silu", argument, algebra, s + x * s * (_ONE - s))
    elif name == "tanh":
        for source in [x for x in inputs_of(gate) if x.dtype in FUSED_DTYPES]:
            algebra = _algebra(site, source, gate)
            x, t, inner = algebra.atom(source), algebra.atom(gate), algebra.expand(argument)
            if is_near(inner, (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi), tolerance):
                # x times the derivative of the inner polynomial, with its own constants.
                steep = sum(
                    (
                        Polynomial.of(c * sum(n for _, n in m), m)
                        for m, c in significant(inner).items()
                    ),
                    Polynomial(),
                )
                yield Derivative("tanh", source, algebra, (_ONE + t + (_ONE - t * t) * steep) * 0.5)
    else:
        source, weight = scaled(argument)
        if not math.isclose(
            weight, math.sqrt(0.5) * (1 if name == "erf" else -1), rel_tol=tolerance
        ):
            return
        for bell in (term for term in terms if _is_bell(site, term, argument)):
            algebra = _algebra(site, source, gate, bell)
            twice = algebra.atom(gate) + _ONE * (name == "erf")
            density = algebra.atom(source) * algebra.atom(bell) * (2 * math.pi) ** -0.5
            slope = twice * 0.5 + density
            yield Derivative("erf", source, algebra, slope, 1.5 * tolerance, name == "erfc")


def _is_bell(site: Site, term: Term, u: Term) -> bool:
    """Whether `term` is exp(-u²)."""
    if term.name == "exponential":
        algebra = _algebra(site, u)
        return is_near(algebra.expand(term.args[0]), algebra.atom(u, 2) * -1, 0)
    sides = both_orders(term.args) if term.name == "add" else ()
    return any(e.name == "exponential" and _is_split_bell(site, term, e, u) for e, _ in sides)


def _is_split_bell(site: Site, term: Term, exponential: Term, u: Term) -> bool:
    """JAX 0.12 takes exp(-h²) for the high bits h of |u|, times a Taylor series for the rest."""
    high = next(
        (x for x in _terms_behind(exponential.args[0]) if x.name == "bitcast_convert"), None
    )
    masked = producer(high.op.operands[0], "stablehlo.and") if high else None
    bits = masked and producer(masked.operands[0], "stablehlo.bitcast_convert")
    if high is None or masked is None or bits is None or high.dtype != dtypes.F32:
        return False
    mask, size = hlo.splat_value(masked.operands[1]), Term(bits.operands[0], high.dims)
    if mask is None or ~int(np.asarray(mask).astype(np.int32)) not in range(1 << 12):
        return False
    if size.name != "minimum" or size.args[0].name != "abs" or not same(size.args[0].args[0], u):
        return False
    algebra = _algebra(site, size, high, exponential)
    rest = algebra.atom(high, 2) - algebra.atom(size, 2)
    series = sum(
        (algebra.times(*[rest] * n) * (1 / math.factorial(n)) for n in range(6)), Polynomial()
    )
    return (
        10.2 <= (size.args[1].scalar or 0) <= 12  # The bell is zero from there on.
        and is_near(algebra.expand(exponential.args[0]), algebra.atom(high, 2) * -1, 0)
        and is_near(algebra.expand(term), algebra.atom(exponential) * series, 2e-7)
    )


def _fuse(site: Site, derivative: Derivative) -> Tensor | None:
    name, x, algebra, slope, tolerance, _ = derivative
    found = algebra.expand(site.term)
    if not (terms := significant(found)) or x.dtype not in FUSED_DTYPES:
        return None
    # The cotangent is what multiplies the slope's term of the lowest degree.
    ours, theirs = (
        min(each.items(), key=lambda term: sum(power for _, power in term[0]))
        for each in (terms, significant(slope))
    )
    g = Polynomial.of(ours[1] / theirs[1], ours[0]) * Polynomial.of(
        1, [(a, -n) for a, n in theirs[0]]
    )
    [(monomial, number)] = significant(g).items()
    factors = algebra.as_product(monomial, number)
    if factors is None or not theirs[0] <= ours[0] or not is_near(found, g * slope, tolerance):
        return None
    if derivative.keeps_tail:
        require_unmagnified(site)
    cotangent = algebra.build(factors, site.dims)
    operands = x.tensor(site.dims, dtypes.F32), cotangent.broadcast_to(site.shape)
    if name == "silu":
        return site.result(mps.silu_gradient(*operands), site.dims)
    return site.result(mps.gelu_gradient(*operands, approximate=name == "tanh"), site.dims)
