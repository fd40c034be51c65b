"""Sorts rows by their expert, so that a GPU reads each matrix once and not once for each row."""

import functools
import math
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import SPECS
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....dialects.devices import STREAM
from ....ir.ops import attr, producer, users
from ....ir.sizes import larger, proven
from ....ir.types import Shape
from ...lower.branching import in_each_case

# With fewer, sorting costs more launches than it saves. Metal's packed kernel wants 4 an expert.
_FEWEST_ROWS, _FEWEST_FOR_EACH = 64, 4
_LONGEST_ACTIVATION = 24


def sort_routed_rows(op: ir.OpView) -> Array | None:
    if (indices := _routing(op)) is None:
        return None
    fewest = larger(_FEWEST_ROWS, _FEWEST_FOR_EACH * Array(op.operands[1]).shape[0])
    if proven(fewest - 1 - indices.size):
        return None
    stretch = _stretch(op, indices)

    def build() -> Sequence[Array]:
        return [_sorted(stretch, indices) if indices.size >= fewest else _copied(stretch)]

    return in_each_case(build)[0]


def _routing(op: ir.OpView) -> Array | None:
    """The indices, if `op` multiplies single rows by matrices that they pick in no order."""
    if op.name != "mlx.gather_mm" or attr(op, "sorted_indices", False) or STREAM in op.attributes:
        return None
    a, b, indices = Array.operands(op)
    if a.shape[-2] != 1 or b.ndim != 3 or Array(op.result).shape[:-2] != indices.shape:
        return None
    while (view := producer(indices.value, "mlx.reshape")) is not None:
        indices = Array(view.operands[0])
    return indices


def _stretch(last: ir.OpView, indices: Array) -> list[ir.OpView]:
    """`last`, after the products and activations before it that can stay in the same order."""
    members: dict[ir.Value, ir.OpView] = {}

    @functools.cache
    def joins(value: ir.Value, depth: int) -> bool:
        if (op := producer(value)) is None or not depth or op.parent != last.parent:
            return False
        if (own := _routing(op)) is not None and own.value == indices.value:
            joins(op.operands[0], _LONGEST_ACTIVATION)
        elif not _is_by_rows(op, indices.size) or not sum(
            joins(x.value, depth - 1) for x in Array.operands(op) if x.size == Array(value).size
        ):
            return False
        members.setdefault(value, op)
        return True

    joins(last.result, 1)
    for value in members.keys() - {last.result}:
        if not all(len(op.results) == 1 and op.result in members for op in users(value)):
            return [last]
    return [*members.values()] if _is_in_order(members) else [last]


def _is_in_order(members: dict[ir.Value, ir.OpView]) -> bool:
    """Each op comes after those that it reads, and reads all of their rows once."""
    later = set(members)
    for value, op in members.items():
        later.remove(value)
        if not later.isdisjoint(op.operands):
            return False
        for x in (x for x in Array.operands(op) if x.value in members):
            if op.name == "mlx.gather_mm":
                if x.shape[:-2] != Array(value).shape[:-2] or x.value != op.operands[0]:
                    return False
            elif x.size != Array(value).size:
                return False
    return True


def _is_by_rows(op: ir.OpView, count: int) -> bool:
    if op.name == "mlx.reshape":
        return True
    is_elementwise = op.name in SPECS and (SPECS[op.name].is_elementwise or op.name == "mlx.astype")
    return (
        is_elementwise
        and STREAM not in op.attributes
        and _row_axes(Array(op.result).shape, count) is not None
    )


def _row_axes(shape: Shape, count: int) -> int | None:
    return next((n for n in range(len(shape) + 1) if math.prod(shape[:n]) == count), None)


def _copied(stretch: Sequence[ir.OpView]) -> Array:
    made: dict[ir.Value, Array] = {}
    for op in stretch:
        (made[op.result],) = rebuild(op, Array, [made.get(x.value, x) for x in Array.operands(op)])
    return made[stretch[-1].result]


def _sorted(stretch: Sequence[ir.OpView], indices: Array) -> Array:
    count, made = indices.size, dict[ir.Value, Array]()
    order = mlx.argsort(indices.reshape([count]), 0)
    experts = mlx.take(indices.reshape([count]), order, 0)

    def rows(x: Array, shape: Shape, axes: int) -> Array:
        """`x` in the new order. The first `axes` of `shape`, to which it broadcasts, are rows."""
        own = (1,) * (len(shape) - x.ndim) + x.shape
        if x.value in made:
            return made[x.value].reshape([count, *own[axes:]])
        if (distinct := math.prod(own[:axes])) == 1:
            return x.reshape(own[axes:]) if x.ndim else x
        # A token is there once for all of its experts.
        if (kept := _row_axes(own, distinct)) is None or own[:kept] != shape[:kept]:
            x, kept, distinct = x.broadcast_to([*shape[:axes], *own[axes:]]), axes, count
        repeats = math.prod(shape[kept:axes])
        places = order if repeats == 1 else order // repeats
        return mlx.take(x.reshape([distinct, *own[axes:]]), places, 0)

    for op in stretch:
        operands, shape = Array.operands(op), Array(op.result).shape
        if op.name == "mlx.reshape":
            made[op.result] = made[op.operands[0]]
        elif op.name == "mlx.gather_mm":
            a, b, _ = operands
            a = rows(a, shape, len(shape) - 2).broadcast_to([count, *a.shape[-2:]])
            made[op.result] = mlx.gather_mm(a, b, experts, sorted_indices=True)
        else:
            axes = _row_axes(shape, count) or 0
            (made[op.result],) = rebuild(op, Array, [rows(x, shape, axes) for x in operands])
    result = stretch[-1].result
    return mlx.take(made[result], mlx.argsort(order, 0), 0).reshape(Array(result).shape)
