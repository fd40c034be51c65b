"""Reads the comparator of a sort as a list of keys."""

from typing import NamedTuple

from jaxlib.mlir import ir

from ....ir import dtypes
from ....ir.constants import constant_value
from ....ir.ops import producer, terminator
from ....ir.types import type_of
from .bodies import formula, is_total_order, short_name

# How JAX makes the total order agree with NumPy's: one NaN, which is last, and one zero.
_CANONICAL_FLOAT = "select(NE(x, x), nan, select(EQ(0, x), 0, x))"


class Key(NamedTuple):
    """`value` is in the comparator, and is computed from one of the two items alone."""

    value: ir.Value
    descending: bool
    total_order: bool


def sort_keys(block: ir.Block) -> list[Key] | None:
    """The keys, most significant first, if the comparator is `k < k' or (k == k' and ...)`."""
    keys: list[Key] = []
    rest: ir.Value | None = terminator(block).operands[0]
    while rest is not None:
        first, rest = _split(rest)
        if (key := _key(block, first)) is None:
            return None
        keys.append(key)
    return keys


def _split(value: ir.Value) -> tuple[ir.Value, ir.Value | None]:
    """The comparison that decides first, and what breaks its ties."""
    if (choice := producer(value, "stablehlo.select")) is not None:
        tie, rest, first = choice.operands
        if _is_tie_of(tie, first):
            return first, rest
    if (either := producer(value, "stablehlo.or")) is not None:
        for first, other in _both_orders(either):
            both = producer(other, "stablehlo.and")
            for tie, rest in [] if both is None else _both_orders(both):
                if _is_tie_of(tie, first):
                    return first, rest
    return value, None


def _both_orders(op: ir.OpView) -> list[tuple[ir.Value, ir.Value]]:
    a, b = op.operands
    return [(a, b), (b, a)]


def _is_tie_of(tie: ir.Value, comparison: ir.Value) -> bool:
    equal, less = (producer(value, "stablehlo.compare") for value in (tie, comparison))
    if equal is None or less is None or short_name(equal) != "EQ":
        return False
    same_order = is_total_order(equal) == is_total_order(less)
    return same_order and tuple(less.operands) in _both_orders(equal)


def _key(block: ir.Block, comparison: ir.Value) -> Key | None:
    op = producer(comparison, "stablehlo.compare")
    if op is None or short_name(op) not in ("LT", "GT"):
        return None
    dtype = type_of(op.operands[0]).dtype
    for swapped, (left, right) in enumerate(_both_orders(op)):
        if dtypes.kind(dtype) != "complex" and _mirrors(block, left, right):
            descending = (short_name(op) == "GT") != swapped
            return Key(left, descending, dtypes.is_float(dtype) and is_total_order(op))
    return None


def _mirrors(block: ir.Block, left: ir.Value, right: ir.Value) -> bool:
    """Whether `left` is the same function of the first item that `right` is of the second."""
    arguments = list(block.arguments)
    matched = set(zip(arguments[::2], arguments[1::2], strict=True))
    local = {*arguments, *(result for op in block.operations for result in op.results)}
    pending = [(left, right)]
    while pending:
        pair = a, b = pending.pop()
        if pair in matched or (a == b and a not in local):
            continue
        ours, theirs = producer(a), producer(b)
        if ours is None or theirs is None or not _same_operation(ours, theirs):
            return False
        matched.add(pair)
        pending += zip(ours.operands, theirs.operands, strict=True)
    return True


def _same_operation(a: ir.OpView, b: ir.OpView) -> bool:
    simple = all(len(op.results) == 1 and not len(op.regions) for op in (a, b))
    if not simple or a.name != b.name or a.result.type != b.result.type:
        return False
    if (x := constant_value(a.result)) is not None and (y := constant_value(b.result)) is not None:
        return x.tobytes() == y.tobytes()
    ours, theirs = ({name: op.attributes[name] for name in op.attributes} for op in (a, b))
    return len(a.operands) == len(b.operands) and ours == theirs


def ascending_source(key: Key) -> ir.Value | None:
    """The value that `key` puts in NumPy's order, which is also MLX's, if there is one."""
    if key.descending:
        return None
    if not key.total_order:
        return key.value
    choice = producer(key.value, "stablehlo.select")
    is_nan = None if choice is None else producer(choice.operands[0], "stablehlo.compare")
    if is_nan is None:
        return None
    source = is_nan.operands[0]
    return source if formula(key.value, {source: "x"}) == _CANONICAL_FLOAT else None
