"""The body of a Python function as it is written: its lines, its variables and their lifetimes.

A value with one use waits as an expression until its user takes it in. Any other value gets a
variable, whose name is free again once its last reader is written.
"""

import contextlib
import functools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from jaxlib.mlir import ir

from ..ir.sizes import typical
from ..ir.types import TensorType, type_of
from .constants import short_name
from .names import Names, name_for_type, name_for_value
from .syntax import INDENT, Code, lines_of

# A dead array of this size is deleted before an evaluation, so that MLX may reuse its buffer.
LARGE_BYTES = 1 << 14


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    # How many reads are still to be written, and in which block it was bound.
    uses: int
    depth: int
    is_large: bool = False


@dataclass(slots=True)
class Expression:
    """How to refer to a value, and the variables that doing so reads."""

    code: Code
    reads: Sequence[Variable] = ()


@dataclass
class _Block:
    outer_reads: list[Variable] = field(default_factory=list)
    dead: dict[str, None] = field(default_factory=dict)


def use_count(value: ir.Value) -> int:
    return len(list(value.uses))


@functools.lru_cache(1024)
def described(tensor_type: TensorType) -> str:
    return f"{short_name(tensor_type.dtype)}{list(tensor_type.shape)}"


def _is_large(tensor_type: TensorType) -> bool:
    return typical(math.prod(tensor_type.shape)) * tensor_type.dtype.itemsize >= LARGE_BYTES


class Scope:
    def __init__(self, global_names: Container[str], *, is_polished: bool) -> None:
        # Telling names and short lines cost as much again as the rest. Kept source has them.
        self.is_polished = is_polished
        self.lines: list[str] = []
        self.indent = INDENT
        self.names = Names(global_names)
        self.terms: dict[ir.Value, Expression] = {}
        # Values that are still expressions.
        self.waiting: dict[ir.Value, None] = {}
        # The name that a loop or a branch would like a value to be assigned to.
        self.wanted: dict[ir.Value, str] = {}
        # Names that belong to an enclosing loop or branch, and are handed to nothing else.
        self.held: set[str] = set()
        self._live: set[str] = set()
        self._blocks = [_Block()]
        self.depth = 0

    def write(self, statement: str, comment: str = "") -> None:
        if self.is_polished:
            self.lines += lines_of(statement, self.indent, comment)
        else:
            self.lines.append(f"{self.indent}{statement}{comment and '  # '}{comment}")

    @contextlib.contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        outer, start = self.indent, len(self.lines)
        self.indent += INDENT
        yield
        if len(self.lines) == start:
            self.write("pass")
        self.indent = outer

    def rewrite_header(self, header: str) -> None:
        """Replaces the header of the block that was just opened."""
        self.lines[-1:] = lines_of(f"{header}:", self.indent.removeprefix(INDENT))

    @contextlib.contextmanager
    def region(self) -> Iterator[None]:
        """Code that may run many times or never. What it reads from outside outlives it."""
        self._blocks.append(_Block())
        self.depth += 1
        yield
        self.depth -= 1
        self.release(self._blocks.pop().outer_reads)

    def bind(self, value: ir.Value, name: str, *, is_borrowed: bool = False) -> None:
        """Records that `name` now holds `value`. Deleting a borrowed array would free nothing."""
        is_large = not is_borrowed and _is_large(type_of(value))
        self._bind(value, Variable(name, use_count(value), self.depth, is_large))

    def _bind(self, value: ir.Value, variable: Variable) -> None:
        self.terms[value] = Expression(Code(variable.name), (variable,))
        self._live.add(variable.name)
        if not variable.uses:
            self._retire(variable)

    def new_name(self, base: str) -> str:
        name = self.names.take(base)
        for block in self._blocks:
            block.dead.pop(name, None)
        return name

    def take(self, value: ir.Value) -> Expression:
        """The term for one use of `value`."""
        self.waiting.pop(value, None)
        return self.terms[value]

    def read(self, values: Iterable[ir.Value]) -> list[Code]:
        """The operands of a statement that is about to be written."""
        terms = list(map(self.take, values))
        self.release(variable for term in terms for variable in term.reads)
        return [term.code for term in terms]

    def release(self, reads: Iterable[Variable]) -> None:
        for variable in reads:
            if variable.depth < self.depth:
                self._blocks[-1].outer_reads.append(variable)
                continue
            variable.uses -= 1
            if not variable.uses:
                self._retire(variable)

    def _retire(self, variable: Variable) -> None:
        self._live.discard(variable.name)
        if variable.name not in self.held:
            self.names.give_back(variable.name)
            if variable.is_large:
                self._blocks[-1].dead[variable.name] = None

    def defer(self, value: ir.Value, term: Expression) -> None:
        """Keeps `term` for the value's user if it has just one, and otherwise assigns it."""
        uses = use_count(value)
        if uses == 1:
            self.terms[value] = term
            self.waiting[value] = None
        elif uses:
            self._assign_one(value, uses, term)
        else:
            self.release(term.reads)

    def spill(self, value: ir.Value) -> None:
        self._assign_one(value, 1, self.take(value))

    def spill_all(self, keep: ir.Value | None = None) -> None:
        for value in list(self.waiting):
            if keep is None or value != keep:
                self.spill(value)

    def assign(
        self, values: Sequence[ir.Value], term: Expression, bases: Sequence[str] = ()
    ) -> None:
        bases = bases or [""] * len(values)
        if not any(map(use_count, values)):
            self.release(term.reads)
            self.write(term.code)
        elif len(values) == 1:
            self._assign_one(values[0], use_count(values[0]), term, bases[0])
        else:
            self.release(term.reads)
            names = []
            for value, base in zip(values, bases, strict=True):
                names.append(self._name_for(value, base) if use_count(value) else "_")
                if names[-1] != "_":
                    self.bind(value, names[-1])
            self.write(f"{', '.join(names)} = {term.code}")

    def _assign_one(self, value: ir.Value, uses: int, term: Expression, base: str = "") -> None:
        self.release(term.reads)
        name, tensor_type = self._name_for(value, base), type_of(value)
        self._bind(value, Variable(name, uses, self.depth, _is_large(tensor_type)))
        self.write(f"{name} = {term.code}", described(tensor_type))

    def _name_for(self, value: ir.Value, base: str) -> str:
        wanted = self.wanted.get(value)
        if wanted is not None and wanted not in self._live:
            return wanted
        return self.new_name(base or self.suggested_name(value))

    def suggested_name(self, value: ir.Value) -> str:
        return name_for_value(value) if self.is_polished else name_for_type(type_of(value))

    def delete_dead(self) -> None:
        dead = self._blocks[-1].dead
        names = list(dead)
        for start in range(0, len(names), 4):
            self.write(f"del {', '.join(names[start : start + 4])}")
        dead.clear()

    def carry(self, value: ir.Value) -> str:
        """A variable that starts as `value`, for a loop to update: its own, if this is its end."""
        if value in self.waiting:
            self.spill(value)
        term = self.terms[value]
        if [(v.name, v.uses, v.depth) for v in term.reads] == [(term.code, 1, self.depth)]:
            return term.reads[0].name
        name = self.new_name(name_for_type(type_of(value)))
        self.write(f"{name} = {self.read([value])[0]}", described(type_of(value)))
        return name
