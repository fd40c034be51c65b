"""Sums of products of tensors in index notation, in a normal form, so that two can be compared.

Each product sums over indices of its own, whose names do not matter. Two tensors are built in:
the identity matrix, and the mask of what is below its diagonal.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .polynomials import TooLargeError

EQUAL, GREATER = "=", ">"
# Before the name of a tensor, its elementwise exponential.
EXP = "exp "
_LAST = "!last"
_MAX_PRODUCTS = 512


class Index(NamedTuple):
    name: str
    size: int

    @property
    def is_summed(self) -> bool:
        return self.name.startswith("#")

    @property
    def is_free(self) -> bool:
        return not self.is_summed and self.name != _LAST

    def last(self) -> Index:
        """The constant `size - 1`."""
        return Index(_LAST, self.size)


class Factor(NamedTuple):
    tensor: str
    indices: tuple[Index, ...]
    power: float = 1

    def renamed(self, names: Mapping[Index, Index]) -> Factor:
        return Factor(self.tensor, tuple([names.get(i, i) for i in self.indices]), self.power)


Factors = tuple[Factor, ...]


class Einsum:
    def __init__(self, products: Iterable[tuple[Iterable[Factor], float]] = ()) -> None:
        self.products: dict[Factors, float] = {}
        for factors, number in products:
            normal, multiple = _normal_form(factors)
            self._add(normal, number * multiple)

    def _add(self, factors: Factors, number: float) -> None:
        total = self.products.pop(factors, 0) + number
        if abs(total) > 1e-12 * abs(number):
            self.products[factors] = total
        if len(self.products) > _MAX_PRODUCTS:
            raise TooLargeError

    @classmethod
    def of(cls, *factors: Factor, number: float = 1) -> Einsum:
        return cls([(factors, number)])

    def __add__(self, other: Einsum) -> Einsum:
        result = Einsum()
        for factors, number in (*self.products.items(), *other.products.items()):
            result._add(factors, number)
        return result

    def __neg__(self) -> Einsum:
        result = Einsum()
        result.products = {factors: -number for factors, number in self.products.items()}
        return result

    def __sub__(self, other: Einsum) -> Einsum:
        return self + -other

    def __mul__(self, other: Einsum) -> Einsum:
        apart = [(_with_prefix("#", f)[0], n) for f, n in other.products.items()]
        pairs = itertools.product(self.products.items(), apart)
        return Einsum(((*a, *b), m * n) for (a, m), (b, n) in pairs)

    def factors(self) -> Iterator[Factor]:
        return itertools.chain.from_iterable(self.products)

    def renamed(self, names: Mapping[Index, Index]) -> Einsum:
        if all(old == new for old, new in names.items()):
            return self
        return Einsum(([f.renamed(names) for f in fs], n) for fs, n in self.products.items())

    def sum(self, *indices: Index) -> Einsum:
        names = {index: Index(f"#s{index.name}", index.size) for index in indices}

        def repeats(factors: Factors) -> int:
            return math.prod(index.size for index in names.keys() - _indices(factors))

        products = self.products.items()
        return Einsum(([f.renamed(names) for f in fs], n * repeats(fs)) for fs, n in products)

    def over(self, other: Einsum, names: Mapping[Index, Index]) -> float | None:
        """The number by which this, once renamed, is a multiple of `other`."""
        found = None
        for factors, number in self.products.items():
            normal, multiple = _normal_form(f.renamed(names) for f in factors)
            if normal not in other.products or len(self.products) != len(other.products):
                return None
            own = number * multiple / other.products[normal]
            if not math.isclose(own, found := found or own, rel_tol=1e-9):
                return None
        return found

    def equals(self, other: Einsum) -> bool:
        return math.isclose(self.over(other, {}) or 0, 1, rel_tol=1e-9)

    def derivative(self, of_factor: Callable[[Factor], Einsum | None]) -> Einsum:
        """By the product rule. `of_factor` gives None for a constant."""
        result = Einsum()
        for own, number in self.products.items():
            factors, summed = _with_prefix("free", own)
            for at, factor in enumerate(factors):
                if (inner := of_factor(factor)) is not None:
                    others = Einsum.of(*factors[:at], *factors[at + 1 :], number=number)
                    result += (others * inner).sum(*summed)
        return result


def equal(first: Sequence[Index], second: Sequence[Index]) -> Einsum:
    return Einsum.of(*(Factor(EQUAL, pair) for pair in zip(first, second, strict=True)))


def triangles(row: Index, column: Index) -> list[Einsum]:
    """The masks of a matrix's lower triangle, its diagonal and its upper triangle."""
    masks = [(GREATER, (row, column)), (EQUAL, (row, column)), (GREATER, (column, row))]
    return [Einsum.of(Factor(*mask)) for mask in masks]


def _is_mask(factor: Factor) -> bool:
    return factor.tensor in (EQUAL, GREATER)


def _regions(formula: Einsum) -> list[Einsum]:
    """Masks that add up to 1, on each of which the formula's first mask is constant."""
    mask = next(filter(_is_mask, formula.factors()), None)
    return [Einsum.of()] if mask is None else triangles(*mask.indices)


def arithmetic(name: str, operands: list[Einsum]) -> Einsum | None:
    """The result of the elementwise op of this name, if it is a sum of products."""
    match name, operands:
        case "convert", [x]:
            return x
        case "negate", [x]:
            return -x
        case "add", [x, y]:
            return x + y
        case "subtract", [x, y]:
            return x - y
        case "multiply", [x, y]:
            return x * y
        case "divide", [x, y] if len(y.products) == 1:
            [(factors, number)] = y.products.items()
            if all(
                f.tensor.startswith(EXP) and not any(i.is_summed for i in f[1]) for f in factors
            ):
                return x * Einsum.of(
                    *(f._replace(power=-f.power) for f in factors), number=1 / number
                )
        case "select", [mask, x, y] if all(map(_is_mask, mask.factors())):
            return mask * x + (sum(_regions(mask), Einsum()) - mask) * y
    return None


def is_linear(formula: Einsum) -> bool:
    return all(sum(f.power for f in each if not _is_mask(f)) <= 1 for each in formula.products)


def exponential(exponent: Einsum) -> Einsum | None:
    result = Einsum()
    for region in _regions(exponent):
        [masks], powers, constant = region.products, [], 0.0
        for factors, number in (exponent * region).products.items():
            atoms = [factor for factor in factors if factor not in masks]
            if any(map(_is_mask, atoms)):
                return None
            powers += [Factor(EXP + atom.tensor, atom.indices, number) for atom in atoms]
            constant += 0 if atoms else number
        if constant > 80:
            return None
        result += Einsum.of(*masks, *powers, number=math.exp(constant))
    return result


def _indices(factors: Iterable[Factor]) -> set[Index]:
    return {index for factor in factors for index in factor.indices}


def _with_prefix(prefix: str, factors: Factors) -> tuple[list[Factor], list[Index]]:
    """The factors with new names for the summed indices, and those names."""
    names = {i: Index(prefix + i.name, i.size) for i in _indices(factors) if i.is_summed}
    return [factor.renamed(names) for factor in factors], list(names.values())


def _normal_form(given: Iterable[Factor]) -> tuple[Factors, int]:
    """The product is the number times the normal form."""
    factors, identities = list(given), list[Factor]()
    summed = {index for index in _indices(factors) if index.is_summed}
    while (identity := next((f for f in factors if f.tensor == EQUAL), None)) is not None:
        factors.remove(identity)
        kept, dropped = sorted(identity.indices, key=lambda index: (index.is_summed, index))
        if kept != dropped:
            factors, identities = (
                [f.renamed({dropped: kept}) for f in each] for each in (factors, identities)
            )
            identities += [] if dropped.is_summed else [Factor(EQUAL, (kept, dropped))]
            summed.discard(dropped)
    powers: dict[tuple[str, tuple[Index, ...]], float] = defaultdict(int)
    for tensor, indices, power in factors:
        if tensor == GREATER and (
            indices[0] == indices[1]
            or (tensor, indices[::-1]) in powers
            or indices[1].name == _LAST
        ):
            return (), 0
        powers[tensor, indices] = 1 if tensor == GREATER else powers[tensor, indices] + power
    factors = [Factor(*key, power) for key, power in powers.items() if power] + identities
    present = _indices(factors)
    names = _canonical_names(factors, summed & present)
    return (
        tuple(sorted(factor.renamed(names) for factor in factors)),
        math.prod(index.size for index in summed - present),
    )


def _canonical_names(factors: list[Factor], summed: set[Index]) -> dict[Index, Index]:
    """Ranks indices by where they stand. A tie can only make equal products seem to differ."""
    names = {index: Index("#", index.size) for index in summed}
    while len(set(names.values())) < len(names):
        places: dict[Index, list[tuple[Factor, int]]] = defaultdict(list)
        for factor in factors:
            blurred = factor.renamed(names)
            for position, index in enumerate(factor.indices):
                places[index].append((blurred, position))
        keys = {index: (names[index], *sorted(places[index])) for index in summed}
        ranks = sorted(set(keys.values()))
        if len(ranks) == len(set(names.values())):
            break
        names = {i: Index(f"#{ranks.index(keys[i]):02}", i.size) for i in summed}
    ordered = sorted(summed, key=lambda index: (names[index], index))
    return {index: Index(f"#{rank}", index.size) for rank, index in enumerate(ordered)}
