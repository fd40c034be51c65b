"""The formulas of the gated delta rule, and how to guess which atom plays which part in them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ....matching.einsums import (
    EQUAL,
    EXP,
    GREATER,
    Einsum,
    Factor,
    Factors,
    Index,
    equal,
    triangles,
)
from ....matching.recurrences import INVERSE


class Part(NamedTuple):
    """A number times an atom, if there is one."""

    atom: Factor | None = None
    number: float = 1

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.atom.indices if self.atom else ()

    def at(self, names: Mapping[Index, Index] = {}, power: int = 1) -> Einsum:
        atoms = [self.atom._replace(power=self.atom.power * power)] if self.atom else []
        return Einsum.of(*(atom.renamed(names) for atom in atoms), number=self.number)


_ZERO = Part(number=0)


@dataclass(frozen=True)
class Rule:
    """One step of the loop: a token, or with `inverse` a chunk of them along `row`.

    In a chunk, `gamma` is the decay since its start.
    """

    state: Factor
    key: Index
    row: Index
    inverse: Factor | None
    k: Part
    v: Part
    gamma: Part
    beta: Part
    q: Part = _ZERO

    @classmethod
    def guess(cls, update: Einsum, state: Factor) -> Rule | None:
        """From the three products: the state that is kept, what is erased, and what is written."""
        products = sorted(update.products, key=len)
        of_state = [each for each in products if _named(each, state.tensor)]
        if len(products) != 3 or len(of_state) != 2:
            return None
        (kept, erased), [written] = of_state, [each for each in products if each not in of_state]
        pairs = zip(state.indices, _named(erased, state.tensor)[0].indices, strict=True)
        key = next((own for own, read in pairs if read.is_summed), None)
        inverse = next((f for f in written if f.tensor.startswith(INVERSE)), None)
        if key is None:
            return None
        row = Index("row", inverse.indices[-1].size if inverse else 1)

        def first(factors: Sequence[Factor], *others: Factor | None) -> Factor | None:
            taken = [state.tensor, *(other.tensor for other in others if other)]
            return next((_along(f, row) for f in factors if f.tensor not in taken), None)

        gamma = first(kept)
        k = first([f for f in _atoms(erased) if key in f.indices], gamma)
        beta = first(_atoms(erased), gamma, k)
        v = first(_atoms(written), k, beta)
        decay, rate = update.products[kept], -update.products[erased] / update.products[kept]
        if inverse is not None:
            inverse = Factor(inverse.tensor, (*inverse.indices[:-2], row, _column(row)))
        parts = Part(k), Part(v, update.products[written] / rate), Part(gamma, decay)
        rule = cls(state, key, row, inverse, *parts, Part(beta, rate))
        return rule if k and rule._is_well_formed() else None

    def _is_well_formed(self) -> bool:
        own = {*self.state.indices, self.row}
        plain = [self.k, self.v, self.beta, self.q, *[self.gamma] * (self.inverse is None)]
        is_decay = self.gamma.atom is None or self.gamma.atom.tensor.startswith(EXP)
        return (
            self.key not in (*self.v.indices, *self.beta.indices)
            and bool(self.values)
            and all(is_plain(part, own) for part in plain)
            and is_plain(Part(self.gamma.atom and Factor("", self.gamma.indices)), own)
            and (self.inverse is None or (is_decay and self.gamma.number == 1))
        )

    @property
    def values(self) -> list[Index]:
        """The state's indices along which only v varies."""
        gates = {*self.q.indices, *self.k.indices, *self.gamma.indices, *self.beta.indices}
        return [index for index in self.state.indices[1:] if index not in gates]

    @property
    def rows(self) -> list[Index]:
        return [] if self.inverse is None else [self.row]

    @property
    def output_indices(self) -> list[Index]:
        return [index for index in self.state.indices if index != self.key] + self.rows

    def with_queries(self, output: Einsum) -> tuple[Rule, dict[Index, Index]] | None:
        """Guesses q from the output's shortest product of the state, and names its axes."""
        products = [each for each in output.products if _named(each, self.state.tensor)]
        if not products:
            return None
        product = min(products, key=len)
        names = dict(
            zip(_named(product, self.state.tensor)[0].indices, self.state.indices, strict=True)
        )
        names |= {i: self.row for f in product for i in f.indices if i not in names}
        q = next((f.renamed(names) for f in self._others(product, self.state)), None)
        rule = replace(self, q=Part(q, output.products[product] / self.gamma.number))
        return (rule, names) if rule._is_well_formed() else None

    def with_cotangent(self, earlier: Einsum, later: Factor) -> tuple[Rule, Part] | None:
        """Guesses q and the output's cotangent, from the state's cotangent before the step."""
        products = [each for each in earlier.products if not _named(each, later.tensor)]
        if not products:
            return self, _ZERO
        product = min(products, key=len)
        atoms = [_along(f, self.row) for f in self._others(product, later)]
        q = next((f for f in atoms if self.key in f.indices), None)
        cotangent = next((f for f in atoms if self.key not in f.indices), None)
        rule = replace(self, q=Part(q))
        part = Part(cotangent, earlier.products[product] / self.gamma.number)
        fits = rule._is_well_formed() and is_plain(part, set(self.output_indices))
        return (rule, part) if fits else None

    def _others(self, product: Factors, state: Factor) -> list[Factor]:
        taken = [state.tensor, self.gamma.atom and self.gamma.atom.tensor]
        return [factor for factor in _atoms(product) if factor.tensor not in taken]

    def _writes(self) -> Einsum:
        """What each token adds to the state, for its key."""
        read = (Einsum.of(self.state) * self.gamma.at() * self.k.at()).sum(self.key)
        error = self.beta.at() * (self.v.at() - read)
        if self.inverse is None:
            return error
        column = _column(self.row)
        return (Einsum.of(self.inverse) * error.renamed({self.row: column})).sum(column)

    def _scores(self, queries: Part) -> Einsum:
        """Of each row of a chunk with the decayed key of each column."""
        column = {self.row: _column(self.row)}
        decay = self.gamma.at() * self.gamma.at(column, -1)
        return (queries.at() * self.k.at(column) * decay).sum(self.key)

    def inverted(self) -> Einsum:
        lower, diagonal, _ = triangles(self.row, _column(self.row))
        return diagonal + lower * self.beta.at() * self._scores(self.k)

    def next_state(self) -> Einsum:
        if self.inverse is None:
            return self.gamma.at() * Einsum.of(self.state) + self._writes() * self.k.at()
        written = (self._writes() * self.k.at() * self.gamma.at(power=-1)).sum(self.row)
        return self.gamma.at({self.row: self.row.last()}) * (Einsum.of(self.state) + written)

    def output(self) -> Einsum:
        if self.inverse is None:
            return (self.next_state() * self.q.at()).sum(self.key)
        column = _column(self.row)
        lower, diagonal, _ = triangles(self.row, column)
        within = (
            (lower + diagonal) * self._scores(self.q) * self._writes().renamed({self.row: column})
        )
        before = (self.q.at() * self.gamma.at() * Einsum.of(self.state)).sum(self.key)
        return before + within.sum(column)

    def gradient(self, of_output: Part, of_state: Factor, atom: Factor) -> Einsum:
        """At an atom, whose indices are those of `targets`."""
        name, target = atom.tensor.removeprefix(EXP), targets(atom)

        def of_atom(factor: Factor) -> Einsum | None:
            if factor.tensor.removeprefix(EXP) != name:
                return None
            lowered = factor._replace(power=factor.power - (factor.tensor == name))
            return Einsum.of(lowered, number=factor.power) * equal(factor.indices, target)

        def of_factor(factor: Factor) -> Einsum | None:
            if self.inverse is None or factor.tensor != self.inverse.tensor:
                return of_atom(factor)
            *batch, row, column = factor.indices
            a, b = Index("a", row.size), Index("b", row.size)
            names = dict(zip(self.inverse.indices, [*batch, a, b], strict=True))
            sides = (Factor(factor.tensor, (*batch, *pair)) for pair in ((row, a), (b, column)))
            return -(Einsum.of(*sides) * of_inverted.renamed(names)).sum(a, b)

        of_inverted = self.inverted().derivative(of_atom) if self.inverse else Einsum()
        # The cotangent is not differentiated, though it may be the very array that v is.
        by_output = of_output.at() * self.output().derivative(of_factor)
        by_state = Einsum.of(of_state) * self.next_state().derivative(of_factor)
        return by_output.sum(*self.output_indices) + by_state.sum(*self.state.indices)


def targets(atom: Factor) -> list[Index]:
    return [Index(f"t{position}", index.size) for position, index in enumerate(atom.indices)]


def is_plain(part: Part, indices: set[Index]) -> bool:
    """Whether it is a value of the program, read once along each of some of these indices."""
    if part.atom is None:
        return True
    is_once = len(set(part.indices)) == len(part.indices) and part.atom.power == 1
    return is_once and indices.issuperset(part.indices) and bool(_atoms([part.atom]))


def _column(row: Index) -> Index:
    return Index("column", row.size)


def _named(factors: Factors, tensor: str) -> list[Factor]:
    return [factor for factor in factors if factor.tensor == tensor]


def _atoms(factors: Sequence[Factor]) -> list[Factor]:
    return [f for f in factors if not f.tensor.startswith((EXP, INVERSE, EQUAL, GREATER))]


def _along(factor: Factor, row: Index) -> Factor:
    """An index of a part that is not the state's is the position in the chunk."""
    return factor.renamed({i: row for i in factor.indices if not i.is_free and i.size == row.size})
