"""Lays the parts of a delta rule out for its op, and the op's results as the program had them."""

from collections.abc import Iterable, Sequence

from jaxlib.mlir import ir

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....matching.axes import Axis, Dim, among, arrange, extent, flatten, without
from ....matching.einsums import EXP, Factor, Index
from ....matching.view import Term
from .all_steps import AllSteps
from .delta_formulas import Part, Rule

_NEVER_NEGATIVE = ("exponential", "logistic")


class Operands:
    def __init__(
        self, steps: AllSteps, rule: Rule, initial: ir.Value, *, shares_keys: bool
    ) -> None:
        self._steps, self._rule = steps, rule
        self._axes = {index: Axis(index.size) for index in (*rule.state.indices, *rule.rows)}
        self._is_reversed = steps.recurrence.loops[0].direction < 0
        step, *self._own = rule.state.indices
        heads = [index for index in self._own if index not in (*rule.values, rule.key)]
        last = max((at for at, index in enumerate(heads) if index in rule.k.indices), default=0)
        q, k = self._term(rule.q), self._term(rule.k)
        batch, heads_axes = self._dim(heads[:last]), self._dim(heads[last:])
        keyed = among(heads_axes, (*q.axes, *k.axes)) if shares_keys else heads_axes
        heads_axes = (*keyed, *without(heads_axes, keyed))
        time, key = self._dim([step, *rule.rows]), self._dim([rule.key])
        value = self._dim(rule.values)
        of_keys, of_gates = [batch, time, keyed, key], [batch, time, heads_axes]
        self._state = [batch, heads_axes, value, key]
        # Those of q, k, v, gamma and beta.
        self._layouts = [of_keys, of_keys, [*of_gates, value], of_gates, of_gates]
        if rule.key in rule.gamma.indices:
            self._layouts[3] = [*of_gates, key]
        self._parts = [rule.q, rule.k, rule.v, rule.gamma, rule.beta]
        terms = [q, k, *map(self._term, self._parts[2:])]
        self.decays = rule.inverse is not None or (rule.gamma.number > 0 and _is_gate(terms[3]))
        self.arrays = list(map(self._laid_out, terms, self._parts, self._layouts))
        if rule.inverse is not None and rule.gamma.atom is not None:
            logarithms = self._differences(self.arrays[3], -1) * rule.gamma.atom.power
            self.arrays[3] = hlo.elementwise("exponential", logarithms)
        self.arrays.append(self.as_state(initial))

    def _dim(self, indices: Iterable[Index]) -> Dim:
        return flatten(self._dims(indices))

    def _dims(self, indices: Iterable[Index]) -> list[Dim]:
        return [(self._axes[index],) for index in indices]

    def _term(self, part: Part) -> Term:
        if part.atom is None:
            return Term(hlo.constant(1, dtypes.F32).value, ())
        value = self._steps.recurrence.atoms[part.atom.tensor.removeprefix(EXP)]
        x = self._steps.stack(value) if self._steps.recurrence.loop_of(value) else Tensor(value)
        return Term(
            x.reshape([index.size for index in part.indices]).value, self._dims(part.indices)
        )

    def _laid_out(self, term: Term, part: Part, layout: list[Dim]) -> Tensor:
        x = self._in_order(term.tensor(layout, dtypes.F32))
        return x if part.number == 1 else x * part.number

    def _by_chunk(self, x: Tensor) -> Tensor:
        return x.reshape(
            [x.shape[0], x.shape[1] // self._rule.row.size, self._rule.row.size, *x.shape[2:]]
        )

    def _in_order(self, x: Tensor) -> Tensor:
        """From the order of the stacks to that of the steps, or back."""
        if not self._is_reversed:
            return x
        chunks = self._by_chunk(x)
        return hlo.create("reverse", chunks.type, [chunks], dimensions=hlo.ints([1])).reshape(
            x.shape
        )

    def _differences(self, x: Tensor, offset: int) -> Tensor:
        """Each token's entry less that of its neighbour in the chunk, if it has one."""
        chunks = self._by_chunk(x)
        zeros = hlo.full([*chunks.shape[:2], 1, *chunks.shape[3:]], 0, x.dtype)
        before, after = (
            [zeros, chunks.along(2, slice(-1))],
            [chunks.along(2, slice(1, None)), zeros],
        )
        return (chunks - hlo.concatenate(before if offset < 0 else after, 2)).reshape(x.shape)

    def as_state(self, value: ir.Value) -> Tensor:
        x = Tensor(value).reshape([index.size for index in self._own])
        return arrange(x, self._dims(self._own), self._state)

    def state(self, x: Tensor) -> Tensor:
        shape = Tensor(self._steps.recurrence.atoms[self._rule.state.tensor]).shape
        return arrange(x, self._state, self._dims(self._own)).reshape(shape)

    def cotangent(self, part: Part) -> Tensor:
        return self._laid_out(self._term(part), part, self._layouts[2])

    def output(self, y: Tensor, indices: Sequence[Index]) -> Tensor:
        return arrange(self._in_order(y), self._layouts[2], self._dims(indices))

    def gradient(
        self, results: Sequence[Tensor], atom: Factor, indices: Sequence[Index], number: float
    ) -> Tensor:
        """At an atom, from the op's gradients at all the parts that it plays."""
        total, name = None, atom.tensor.removeprefix(EXP)
        for x, part, layout in zip(results, self._parts, self._layouts, strict=True):
            if part.atom is None or part.atom.tensor.removeprefix(EXP) != name:
                continue
            if part.atom.tensor != name:
                x = self._differences(x * self.arrays[3], 1) * part.atom.power
            dims = self._dims(part.indices[atom.indices.index(index)] for index in indices)
            summed = without(flatten(layout), flatten(dims))
            x = arrange(self._in_order(x), layout, [summed, *dims])
            x = hlo.reduce("add", x, [0], 0) if summed else x.reshape(list(map(extent, dims)))
            x = x if part.number * number == 1 else x * (part.number * number)
            total = x if total is None else total + x
        assert total is not None
        return total


def _is_gate(term: Term) -> bool:
    """Whether it is never negative, and the gradient at what it is made of vanishes with it."""
    if term.name == "divide":  # JAX's sigmoid.
        top, bottom = term.args
        is_sum = bottom.name == "add" and all(map(_is_gate, bottom.args))
        return is_sum and top.scalar is not None and top.scalar > 0
    return term.name in _NEVER_NEGATIVE or (term.scalar or 0) > 1e-6
