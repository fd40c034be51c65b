"""Fuses activation functions."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....dialects import mps
from ....dialects.hlo import Tensor, splat_value
from ....ir import dtypes
from ....ir.moves import MOVES
from ....ir.ops import LAYER_MARKER, enum_attr
from ....matching.algebra import (
    Product,
    both_orders,
    build_product,
    factors_at,
    is_value,
    product,
    scaled,
    waits_for_operand,
)
from ....matching.view import Site, Term, at_site, feeds_only, once_per_site, promote, same
from ....rewrite.driver import require
from .exponentials import difference
from .formulas import Formula, identify, inputs_of

# How many ops after a GELU are searched for one that magnifies its tail.
_MAX_READERS = 16
# Of a product that holds an activation. A longer one has a part that does.
_MAX_FACTORS = 12
_KEEP_SMALL_VALUES = MOVES | {
    "abs",
    "concatenate",
    "convert",
    "divide",
    "maximum",
    "minimum",
    "multiply",
    "negate",
    "select",
    "square",
}
_MAGNIFIERS = frozenset({"cbrt", "log", "rsqrt", "sign", "sqrt"})


class Activation(NamedTuple):
    """The activation `name` of `formula.x`, times `others`."""

    name: str
    formula: Formula
    others: Product[Term]


@at_site
def gelu(site: Site) -> Tensor | None:
    """x * Φ(x), exact or in its tanh approximation."""
    found = _activation_at(site)
    if found is None or not found.name.startswith("gelu"):
        return None
    # MLX adds 1 to erf or tanh, so it loses the tail that a product with erfc or a sigmoid keeps.
    costly = found.formula.costly
    keeps_tail = all(term.name not in ("erf", "tanh") for term in costly)
    if keeps_tail:
        require_unmagnified(site)
    return _fuse(
        site,
        found,
        lambda x: mps.gelu(x, approximate=found.name == "gelu_tanh"),
        *([dtypes.F32] if keeps_tail else [term.dtype for term in costly]),
    )


def require_unmagnified(site: Site) -> None:
    require(
        not _is_magnified(site.op.result),
        "what follows magnifies its tail, which MLX's GELU rounds to zero",
    )


def _is_magnified(value: ir.Value) -> bool:
    """Whether a logarithm, a root or a quotient reads the value, or a multiple of it."""
    pending, beyond = [value], list[ir.Value]()
    for reached in itertools.islice(pending, _MAX_READERS):
        for use in reached.uses:
            user, position = use.owner, use.operand_number
            name = user.operation.name.partition(".")[2]
            numbers = [splat_value(x) for x in user.operands]
            is_root = name == "power" and not (
                numbers[1] is not None and float(numbers[1].real) >= 1
            )
            if name in _MAGNIFIERS or is_root or (name, position) == ("divide", 1):
                return True
            shifts = name in ("add", "subtract", "power") and numbers[1 - position] is not None
            if shifts or name in _KEEP_SMALL_VALUES:
                pending.append(user.results[0])
            elif user.operation.name == LAYER_MARKER:
                # At the edge of folded layers, any result of this type may stand for the value.
                beyond += [x for x in user.results if x.type == reached.type]
    return any(map(_is_magnified, dict.fromkeys(beyond)))


@at_site
def silu(site: Site) -> Tensor | None:
    found = _activation_at(site)
    return _fuse(site, found, mps.silu) if found and found.name == "silu" else None


@at_site
def softplus(site: Site) -> Tensor | None:
    found = _activation_at(site)
    return _fuse(site, found, mps.softplus) if found and found.name == "softplus" else None


@at_site
def sigmoid(site: Site) -> Tensor | None:
    found = _activation_at(site)
    if found is None or found.name != "sigmoid" or site.term.name == "mps.sigmoid":
        return None
    return _fuse(site, found, mps.sigmoid)


@at_site
def relu(site: Site) -> Tensor | None:
    """max(x, 0). A select on x > 0 is not one: it turns NaN into 0."""
    for index, floor in enumerate(site.term.args):
        if floor.scalar == 0 and math.copysign(1, floor.scalar) == 1:
            return mps.relu(Tensor(site.op.operands[1 - index]))
    return None


@at_site
def logaddexp(site: Site) -> Tensor | None:
    """select(isnan(a - b), a + b, max(a, b) + log1p(exp(-|a - b|)))."""
    if site.term.args[2].name != "add":
        return None
    is_nan, fallback, ordinary = site.term.args
    for peak, correction in both_orders(ordinary.args):
        if peak.name != "maximum" or correction.name != "log_plus_one":
            continue
        exponential = correction.args[0]
        if exponential.name != "exponential":
            continue
        gap, sign = scaled(exponential.args[0])
        if gap.name != "abs" or sign != -1 or not _same_pair(difference(gap.args[0]), peak):
            continue
        tests_gap = is_nan.name == "compare" and all(same(arg, gap.args[0]) for arg in is_nan.args)
        guarded = tests_gap and enum_attr(is_nan.op, "comparison_direction") == "NE"
        require(
            guarded and fallback.name == "add" and _same_pair(fallback.args, peak),
            "two equal infinities do not give their sum",
        )
        dtype = promote(site.dtype, *(x.dtype for x in peak.args))
        return mps.logaddexp(*(x.tensor(site.dims, dtype) for x in peak.args)).astype(site.dtype)
    return None


def _same_pair(pair: Sequence[Term] | None, binary: Term) -> bool:
    first, second = binary.args
    return pair is not None and any(
        same(a, first) and same(b, second) for a, b in both_orders(pair)
    )


@once_per_site
def _activation_at(site: Site) -> Activation | None:
    if (found := _activation(site.term, factors_at(site))) is None:
        return None
    return None if waits_for_operand(site, found.others, _is(found.name)) else found


def sigmoid_input(term: Term) -> Term | None:
    """The x of which `term` is the sigmoid, in any spelling."""
    found = _activation(term, product(term))
    if found is None or found.name != "sigmoid" or found.others != Product():
        return None
    return found.formula.x


def _is(name: str) -> Callable[[Term], bool]:
    return lambda term: (
        (found := _activation(term, product(term))) is not None and found.name == name
    )


def _activation(term: Term, factors: Product[Term]) -> Activation | None:
    if len(factors.factors) > _MAX_FACTORS:
        return None
    matches, tried = [], list[Term]()
    for factor, power in factors.factors:
        for x in inputs_of(factor) if abs(power) == 1 else ():
            if any(same(x, earlier, depth=0) for earlier in tried):
                continue
            tried.append(x)
            formula = Formula(x)
            others = formula.product(product(term, keep=is_value(x)))
            if name := identify(tuple(formula.steps)):
                matches.append(Activation(name, formula, others))
                if not others.factors:
                    return matches[-1]
    # x * sigmoid(x) is a silu, rather than a sigmoid with another factor.
    return min(matches, key=lambda match: len(match.others.factors), default=None)


def _fuse(
    site: Site, found: Activation, build: Callable[[Tensor], Tensor], *inner: np.dtype
) -> Tensor:
    x = found.formula.x
    require(
        found.name == "sigmoid"
        or all(feeds_only(term.value, site.op) for term in found.formula.costly),
        "part of it is needed elsewhere, so fusing would compute that twice",
    )
    dtype = promote(site.dtype, x.dtype, *inner, *found.others.dtypes)
    result = build(x.tensor(site.dims, dtype))
    return site.result(build_product(found.others, site.dims, dtype, result) or result, site.dims)
