"""Reads a scan, and the scan of its gradient, as formulas in index notation.

A value inside a loop has one more index, the step, so a row and its stack have the same formula.
What depends on the state is multiplied out. The rest are atoms until they are opened.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxlib.mlir import ir

from ..analysis import loops
from ..analysis.evaluate import evaluate
from ..analysis.scans import Rows, Scan
from ..dialects import hlo
from ..dialects.hlo import DotDimensions
from ..ir import dtypes
from ..ir.moves import LAYOUT_OPS
from ..ir.ops import attr, attributes, body, enum_attr, producer, users
from ..ir.types import Typed, type_of
from .einsums import (
    EXP,
    Einsum,
    Factor,
    Index,
    arithmetic,
    equal,
    exponential,
    is_linear,
    triangles,
)
from .polynomials import TooLargeError
from .view import ELEMENTWISE, FUSED_DTYPES

T = TypeVar("T")
INVERSE = "inverse "
_ARITHMETIC = frozenset({"add", "divide", "multiply", "negate", "select", "subtract"})
_MOST_OPENED, _LARGEST_MASK = 48, 1 << 18


class Solve(NamedTuple):
    left: bool
    unit: bool
    transposed: bool

    @classmethod
    def of(cls, op: ir.OpView) -> Solve | None:
        """If the op solves with a lower triangle."""
        if op.name == "stablehlo.triangular_solve" and attr(op, "lower"):
            transposed = enum_attr(op, "transpose_a") != "NO_TRANSPOSE"
            return cls(attr(op, "left_side"), attr(op, "unit_diagonal"), transposed)
        if op.name != "stablehlo.custom_call" or attr(op, "call_target_name") != "lapack_strsm_ffi":
            return None
        options = attr(op, "mhlo.backend_config") or attr(op, "backend_config")
        names = ("side", "uplo", "diag", "trans_x")
        if not isinstance(options, ir.DictAttr) or not all(name in options for name in names):
            return None
        side, triangle, diagonal, transform = (options[name].value for name in names)
        found = cls(side == ord("L"), diagonal == ord("U"), transform != ord("N"))
        return found if triangle == ord("L") and len(op.operands) == 2 else None


class Loop:
    """A scan over whole stacks, in one direction."""

    def __init__(self, op: ir.OpView, steps: int) -> None:
        scan = Scan(op, steps)
        self.op, self.body, self.writes = op, body(op, 1), scan.writes
        self.reads = {rows.op.result: rows for rows in scan.reads}
        every: list[Rows] = [*scan.reads, *scan.writes.values()]
        directions = {rows.entries.step for rows in every}
        is_whole = all(type_of(rows.op.operands[0]).shape[rows.axis] == steps for rows in every)
        # 1, -1, or 0 if it is no such scan.
        self.direction = directions.pop() if len(directions) == 1 and is_whole else 0

    def has_effects(self) -> bool:
        ops = [*body(self.op, 0).operations, *self.body.operations]
        return any(loops.may_have_effects(op) and not Solve.of(op) for op in ops)


def dims_of(value: ir.Value) -> list[Index | None]:
    """The free indices of a value's formula. A dimension of size 1 has none."""
    found: list[Index | None] = []
    for size in type_of(value).shape:
        found.append(None if size == 1 else Index(f"d{len(found) - found.count(None)}", size))
    return found


def _short(op: ir.OpView) -> str:
    return op.name.removeprefix("stablehlo.")


def _keeps_order(op: ir.OpView) -> bool:
    """Whether the op only adds or drops dimensions of size 1."""
    if _short(op) not in ("reshape", "broadcast_in_dim"):
        return False
    targets = attr(op, "broadcast_dimensions", ())
    before, after = (list(filter(None, dims_of(x))) for x in (op.operands[0], op.result))
    return before == after and list(targets) == sorted(targets)


class Recurrence:
    def __init__(self, steps: int) -> None:
        self.step = Index("step", steps)
        self.loops: list[Loop] = []
        # What depends on a state, and the value of each atom.
        self.varying: set[ir.Value] = set()
        self.atoms: dict[str, ir.Value] = {}
        self._opened: set[str] = set()
        self._closed: set[str] = set()
        self._opens_all = self._opens_exponentials = False
        self._met: list[str] = []
        self._names: dict[object, str] = {}
        self._formulas: dict[tuple[ir.Value, bool], Einsum] = {}

    def add(self, loop: Loop, position: int) -> Factor:
        """Gives the atom of the loop's state, which it carries at this position."""
        self.loops.append(loop)
        state = loop.body.arguments[position]
        pending = [state, *(x for x in loop.reads if self.source(x) in self.varying)]
        while pending:
            if (value := pending.pop()) not in self.varying:
                self.varying.add(value)
                pending += [result for user in users(value) for result in user.results]
        self.close(self.name(state))
        return self._atom(state)

    def close(self, *names: str, opening_the_rest: bool = False) -> None:
        self._closed.update(name.removeprefix(EXP) for name in names)
        self._opens_all = opening_the_rest
        self._formulas.clear()

    def settle(self, fits: Callable[[], T | None]) -> T | None:
        """Opens the latest of the atoms that `fits` meets, until it finds something."""
        earlier = set(self._opened)
        for _ in range(_MOST_OPENED):
            self._formulas.clear()
            self._met = []
            try:
                if (found := fits()) is not None:
                    return found
            except TooLargeError:
                break
            ops = [producer(self.atoms[name]) for name in self._met if name not in self._closed]
            choices = [op for op in ops if op is not None and self._may_open(op)]
            if not choices:
                break
            latest = choices[0]
            for op in choices:
                latest = op if self._is_later(op, latest) else latest
            self._opened.add(self.name(latest.results[0]))
            self._opens_exponentials |= Solve.of(latest) is not None
        self._opened = earlier
        return None

    def _may_open(self, op: ir.OpView) -> bool:
        if self.name(op.results[0]) in self._opened or not self.is_polynomial(op):
            return False
        first = self.loops[0].op.operation
        is_beside = op.operation.block == first.block and op.operation.is_before_in_block(first)
        return is_beside or self.loop_of(op.results[0]) is not None

    def _is_later(self, op: ir.OpView, other: ir.OpView) -> bool:
        ours, theirs = ([None, *self.loops].index(self.loop_of(x.result)) for x in (op, other))
        return other.operation.is_before_in_block(op.operation) if ours == theirs else ours > theirs

    def loop_of(self, value: ir.Value) -> Loop | None:
        owner = value.owner
        block = owner if isinstance(owner, ir.Block) else owner.operation.block
        return next((loop for loop in self.loops if loop.body == block), None)

    def indices(self, value: ir.Value) -> list[Index]:
        return [self.step] * (self.loop_of(value) is not None) + list(filter(None, dims_of(value)))

    def read(self, value: ir.Value) -> Rows | None:
        return next((loop.reads[value] for loop in self.loops if value in loop.reads), None)

    def _written(self, value: ir.Value) -> Rows | None:
        loop = next((loop for loop in self.loops if value in list(loop.op.results)), None)
        return loop.writes.get(ir.OpResult(value).result_number) if loop else None

    def source(self, value: ir.Value) -> ir.Value:
        """The same value, from before a barrier, or before a stack passed it to another loop."""
        if (barrier := producer(value, "stablehlo.optimization_barrier")) is not None:
            is_inside = self.loop_of(value) is not None
            earlier = barrier.operands[ir.OpResult(value).result_number]
            return self.source(earlier) if is_inside else value
        read = self.read(value)
        write = read and self._written(loops.origin(read.op.operands[0]))
        if read is not None and write is not None and write.axis == read.axis:
            return self.source(write.op.operands[1])
        return value

    def name(self, value: ir.Value) -> str:
        """One name for a value, and for the copy with which a backward pass computes it again."""
        if value not in self._names:
            op, key = producer(value), None
            if (earlier := self.source(value)) != value:
                self._names[value] = self.name(earlier)
            elif op is not None and _keeps_order(op):
                is_level = (self.loop_of(value) is None) == (self.loop_of(op.operands[0]) is None)
                key = self.name(op.operands[0]) if is_level else None
            elif (read := self.read(value)) is not None:
                key = self._named((self.name(loops.origin(read.op.operands[0])), read.axis))
            elif op is not None and self.loop_of(value) and len(op.results) == 1:
                key = self._named(self._key(op))
            self._names.setdefault(value, key or f"x{len(self._names)}")
        return self._names[value]

    def _named(self, key: object) -> str:
        return self._names.setdefault(key, f"x{len(self._names)}")

    def _key(self, op: ir.OpView) -> object:
        combiner = hlo.combiner(op) if _short(op) == "reduce" else None
        if len(op.regions) and combiner is None:
            return op.result
        types = [type_of(x) for x in (op.result, *op.operands)]
        if _short(op) in ELEMENTWISE:
            types = [x._replace(shape=tuple(n for n in x.shape if n != 1)) for x in types]
        names = map(self.name, op.operands)
        return op.name, combiner, *attributes(op).items(), *types, *names

    def is_polynomial(self, op: ir.OpView) -> bool:
        name = _short(op)
        if len(op.results) != 1 or type_of(op.result).dtype not in FUSED_DTYPES:
            return False
        match name:
            case "reshape":
                return _keeps_order(op)
            case "convert":
                return type_of(op.operands[0]).dtype in FUSED_DTYPES
            case "reduce":
                return hlo.combiner(op) == "add" and hlo.splat_value(op.operands[1]) == 0
            case "exponential":
                return self._opens_exponentials
            case "slice" | "pad":
                return _last_entry(op) is not None
        return name in (*_ARITHMETIC, *LAYOUT_OPS, "dot_general") or Solve.of(op) is not None

    def formula(self, value: ir.Value, is_exponent: bool = False) -> Einsum:
        if (key := (value, is_exponent)) not in self._formulas:
            self._formulas[key] = self._formula(value, is_exponent)
        return self._formulas[key]

    def _at(self, value: ir.Value, dims: list[Index | None], is_exponent: bool = False) -> Einsum:
        pairs = zip(dims_of(value), dims, strict=False)
        return self.formula(value, is_exponent).renamed({a: b for a, b in pairs if a and b})

    def _formula(self, value: ir.Value, is_exponent: bool) -> Einsum:
        dims, op = dims_of(value), producer(value)
        if (earlier := self.source(value)) != value:
            return self.formula(earlier, is_exponent)
        if (read := self.read(value)) is not None:
            dims[read.axis] = self.step
            return self._at(loops.origin(read.op.operands[0]), dims, is_exponent)
        if (write := self._written(value)) is not None:
            row = write.op.operands[1]
            names = {a: b for a, b in zip(dims_of(row), dims, strict=True) if a and b}
            step = dims[write.axis] or self.step
            return self.formula(row, is_exponent).renamed(names | {self.step: step})
        is_move = op is not None and _short(op) in LAYOUT_OPS
        if is_move and (_short(op) != "reshape" or _keeps_order(op)):
            return self._moved(op, is_exponent)
        if (known := _constant(value, is_exponent)) is not None:
            return known
        is_opened = op is not None and self._opens(op, is_exponent)
        if is_opened and (found := self._computed(op, is_exponent)) is not None:
            return found
        if value in self.varying and self.name(value) not in self._closed:
            raise TooLargeError
        self._met.append(self.name(value))
        return Einsum.of(self._atom(value))

    def _atom(self, value: ir.Value) -> Factor:
        self.atoms.setdefault(self.name(value), value)
        return Factor(self.name(value), tuple(self.indices(value)))

    def _opens(self, op: ir.OpView, is_exponent: bool) -> bool:
        if not self.is_polynomial(op) or self.name(op.result) in self._closed:
            return False
        name = _short(op)
        if is_exponent:
            return name in (*_ARITHMETIC, "convert", "slice")
        is_exact = name == "convert" and type_of(op.result).dtype == dtypes.F32
        is_opened = self._opens_all or self.name(op.result) in self._opened
        return is_opened or is_exact or name == "exponential" or op.result in self.varying

    def _moved(self, op: ir.OpView, is_exponent: bool) -> Einsum:
        x, dims = op.operands[0], dims_of(op.result)
        if _short(op) == "reshape":
            return self.formula(x, is_exponent)
        if _short(op) == "transpose":
            return self._at(
                x, [dims[at] for at in np.argsort(attr(op, "permutation"))], is_exponent
            )
        return self._at(x, [dims[at] for at in attr(op, "broadcast_dimensions")], is_exponent)

    def _computed(self, op: ir.OpView, is_exponent: bool) -> Einsum | None:
        name, dims = _short(op), dims_of(op.result)
        if (solve := Solve.of(op)) is not None:
            return self._solved(op, solve)
        match name:
            case "dot_general":
                return self._dot(op)
            case "exponential":
                return exponential(self.formula(op.operands[0], True))
            case "reduce":
                summed = _summed(op.operands[0], attr(op, "dimensions"))
                kept = iter(dims)
                own = [summed[at] if at in summed else next(kept) for at in range(_rank(op))]
                return self._at(op.operands[0], own).sum(*filter(None, summed.values()))
            case "slice":
                axis = _last_entry(op) or 0
                dims[axis] = Index("", type_of(op.operands[0]).shape[axis]).last()
                return self._at(op.operands[0], dims, is_exponent)
            case "pad":
                index = dims[_last_entry(op) or 0]
                assert index is not None
                return self._at(op.operands[0], dims) * equal([index], [index.last()])
        found = arithmetic(name, [self.formula(x, is_exponent) for x in op.operands])
        return found if found is None or not is_exponent or is_linear(found) else None

    def _dot(self, op: ir.OpView) -> Einsum:
        numbers, dims, (lhs, rhs) = DotDimensions.of(op), dims_of(op.result), op.operands
        summed = list(_summed(lhs, numbers.lhs_contracting).values())
        batch, free = dims[: len(numbers.lhs_batch)], iter(dims[len(numbers.lhs_batch) :])
        product = Einsum.of()
        for x, axes in (
            (lhs, [*numbers.lhs_batch, *numbers.lhs_contracting]),
            (rhs, [*numbers.rhs_batch, *numbers.rhs_contracting]),
        ):
            placed = dict(zip(axes, [*batch, *summed], strict=True))
            product *= self._at(
                x, [placed[at] if at in placed else next(free) for at in range(Typed(x).ndim)]
            )
        return product.sum(*filter(None, summed))

    def _solved(self, op: ir.OpView, solve: Solve) -> Einsum | None:
        (a, b), dims, axis = op.operands, dims_of(op.result), -2 if solve.left else -1
        if (own := dims[axis]) is None:
            return None
        summed, matrix = Index("solved", own.size), self._atom(a)
        pair = (own, summed) if solve.left != solve.transposed else (summed, own)
        name = f"{INVERSE}{matrix.tensor} {'unit' if solve.unit else 'whole'}"
        self.atoms.setdefault(name, a)
        dims[axis] = summed
        return (Einsum.of(Factor(name, (*matrix.indices[:-2], *pair))) * self._at(b, dims)).sum(
            summed
        )

    def inverted(self, inverse: Factor) -> Einsum:
        """The matrix of which this is the inverse. Its last two indices must be free."""
        a = self.atoms[inverse.tensor]
        whole = self.formula(a).renamed(dict(zip(self.indices(a), inverse.indices, strict=True)))
        lower, diagonal, _ = triangles(*inverse.indices[-2:])
        return lower * whole + (diagonal if inverse.tensor.endswith("unit") else diagonal * whole)


def _rank(op: ir.OpView) -> int:
    return Typed(op.operands[0]).ndim


def _summed(value: ir.Value, axes: Sequence[int]) -> dict[int, Index | None]:
    shape = type_of(value).shape
    return {at: None if shape[at] == 1 else Index(f"s{at}", shape[at]) for at in axes}


def _last_entry(op: ir.OpView) -> int | None:
    """The one axis of which a slice takes the last entry, or a pad puts zeros before it."""
    part, whole = (type_of(x).shape for x in (op.result, op.operands[0]))
    if _short(op) == "pad":
        part, whole, starts = whole, part, attr(op, "edge_padding_low")
        if hlo.splat_value(op.operands[1]) != 0 or any(attr(op, "interior_padding")):
            return None
    else:
        starts = attr(op, "start_indices")
    cut = [axis for axis, start in enumerate(starts) if start or part[axis] != whole[axis]]
    is_last = len(cut) == 1 and part[cut[0]] == 1 and starts[cut[0]] == whole[cut[0]] - 1
    return cut[0] if is_last else None


def _constant(value: ir.Value, is_exponent: bool) -> Einsum | None:
    """A number, or a matrix with one number in each triangle and one on its diagonal."""
    op = producer(value)
    is_float = type_of(value).dtype in FUSED_DTYPES
    if is_float and op is not None and _short(op) not in ("constant", "convert", "reshape"):
        return None
    array = evaluate(value, _LARGEST_MASK, tables=True)
    if array is None:
        return None
    indices: list[Index | None] = []
    for index in dims_of(value):
        first = array[(slice(None),) * len(indices) + (0,)]
        axis = len(indices)
        if not array.strides[axis] or (array == np.expand_dims(first, axis)).all():
            array = np.asarray(first)
        else:
            indices.append(index)
    array = np.maximum(array.astype(float), -1e300 if is_exponent else -math.inf)
    if not np.isfinite(array).all():
        return None
    if not indices:
        return Einsum.of(number=float(array))
    if len(indices) != 2 or indices[0] is None or indices[1] is None or len(set(array.shape)) > 1:
        return None
    numbers = array[[1, 0, 0], [0, 0, 1]]
    if (array != numbers[1 + np.sign(np.diff(np.indices(array.shape), axis=0)[0])]).any():
        return None
    parts = zip(triangles(indices[0], indices[1]), numbers.tolist(), strict=True)
    return sum((mask * Einsum.of(number=number) for mask, number in parts), Einsum())
