"""Turns a cache that is taken apart, updated and stacked again into one chain of updates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ....analysis import loops
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr, producer, terminator, walk
from ....ir.types import NotAStaticTensorError, type_of
from ..simplify.control_flow import unrolled

UPDATE = "stablehlo.dynamic_update_slice"
_MOST_LAYERS = 256


def unroll_loops_over(caches: Sequence[ir.Value]) -> bool:
    """Unrolls the scans over layers. A row that a loop's counter picks would be a copy."""
    block, changed = caches[0].owner, False
    for loop in [op for op in block.operations if op.name == "stablehlo.while"]:
        steps, inner = loops.trip_count(loop), walk(loop)
        used = {*loop.operands, *(x for op in inner for x in op.operands)}
        given = {result.type for result in loop.results}
        is_over_layers = any(
            x in used and x.type in given and steps in type_of(x).shape[:2] for x in caches
        )
        if not is_over_layers or not steps or steps > _MOST_LAYERS or loops.may_have_effects(loop):
            continue
        with ir.InsertionPoint(loop), loop.location:
            for old, new in zip(loop.results, unrolled(loop, steps), strict=True):
                old.replace_all_uses_with(new.value)
        loop.erase()
        changed = True
    return changed


class _Part(NamedTuple):
    """A value that is the cache at the `fixed` index of some axes, and whole along the others."""

    value: ir.Value
    fixed: dict[int, int]
    # For each dimension of the value, the axis of the cache, unless it has size 1.
    axes: tuple[int | None, ...]

    @classmethod
    def whole(cls, value: ir.Value) -> "_Part":
        shape = type_of(value).shape
        return cls(value, {}, tuple(None if n == 1 else axis for axis, n in enumerate(shape)))

    def reshaped(self, value: ir.Value) -> "_Part | None":
        ours, theirs = type_of(self.value).shape, type_of(value).shape
        if [n for n in ours if n != 1] != [n for n in theirs if n != 1]:
            return None
        axes = (axis for axis in self.axes if axis is not None)
        return _Part(value, self.fixed, tuple(None if n == 1 else next(axes) for n in theirs))

    def at(self, value: ir.Value, starts: Sequence[int]) -> "_Part | None":
        """`value` as the window of this part that starts there."""
        fixed, axes = dict(self.fixed), list(self.axes)
        sizes = zip(type_of(self.value).shape, type_of(value).shape, strict=True)
        for dim, (whole, size) in enumerate(sizes):
            if size != whole:
                if size != 1 or (axis := axes[dim]) is None or not 0 <= starts[dim] < whole:
                    return None
                fixed[axis], axes[dim] = starts[dim], None
        return _Part(value, fixed, tuple(axes))


def _only_reshapes(op: ir.OpView) -> bool:
    order = list(attr(op, "broadcast_dimensions", ()))
    return op.name in ("stablehlo.reshape", "stablehlo.broadcast_in_dim") and order == sorted(order)


def _pieces(part: _Part) -> Iterator[_Part]:
    """The values that `part` is stacked from."""
    op = producer(part.value)
    if op is not None and _only_reshapes(op) and (source := part.reshaped(op.operands[0])):
        yield from _pieces(source)
    elif rows := _rows(part):
        for row in rows:
            yield from _pieces(row)
    else:
        yield part


def _rows(part: _Part) -> list[_Part]:
    """The slices along one axis, if the part was joined from them or filled with them."""
    shape, placed = type_of(part.value).shape, []
    if (op := producer(part.value, "stablehlo.concatenate")) is not None:
        axis = attr(op, "dimension")
        for index, row in enumerate(_joined(op, axis)):
            placed.append(part.at(row, [index * (dim == axis) for dim in range(len(shape))]))
    value = part.value
    while (op := producer(value, UPDATE)) is not None:
        starts = [loops.known_integer(start) for start in list(op.operands)[2:]]
        placed.append(None if None in starts else part.at(op.operands[1], starts))  # type: ignore[arg-type]
        value = op.operands[0]
    rows = [row for row in placed if row is not None]
    places = {tuple(row.fixed.items() - part.fixed.items()) for row in rows}
    axes = {axis for place in places for axis, _ in place}
    if len(axes) != 1 or not len(placed) == len(places) == len(rows) or () in places:
        return []
    return rows if len(rows) == shape[part.axes.index(axes.pop())] else []


def _joined(op: ir.OpView, axis: int) -> Iterator[ir.Value]:
    for value in op.operands:
        inner = producer(value, "stablehlo.concatenate")
        yield from _joined(inner, axis) if inner and attr(inner, "dimension") == axis else [value]


def _history(value: ir.Value, cache: ir.Value) -> tuple[_Part, list[_Part]] | None:
    """The part of the cache that `value` is, and the updates that it has had, as their results."""
    if value == cache:
        return _Part.whole(cache), []
    op = producer(value)
    if op is None or not (_only_reshapes(op) or op.name in (UPDATE, "stablehlo.slice")):
        return None
    if (earlier := _history(op.operands[0], cache)) is None:
        return None
    source, updates = earlier
    if op.name == UPDATE:
        return source._replace(value=value), [*updates, source._replace(value=value)]
    if op.name != "stablehlo.slice":
        part = source.reshaped(value)
    else:
        # An update of more than this piece would have to be made once for all of them.
        part = None if updates else source.at(value, attr(op, "start_indices"))
    return part and (part, updates)


def chain_restacked(cache: ir.Value) -> bool:
    end = terminator(cache.owner)
    for result in dict.fromkeys(x for x in end.operands if x.type == cache.type):
        try:
            updates = _updates_behind(result, cache)
        except NotAStaticTensorError:
            continue
        if updates:
            result.replace_all_uses_with(_chain(Tensor(cache), updates).value)
            return True
    return False


def _updates_behind(result: ir.Value, cache: ir.Value) -> list[_Part]:
    """The updates, in program order, if each piece of `result` is that piece of the cache."""
    updates = []
    for piece in _pieces(_Part.whole(result)):
        history = _history(piece.value, cache)
        if not piece.fixed or history is None or history[0][1:] != piece[1:]:
            return []
        updates += history[1]
    order = {op.results[0]: at for at, op in enumerate(cache.owner.operations) if op.name == UPDATE}
    return sorted(updates, key=lambda part: order[part.value])


def _chain(cache: Tensor, updates: Sequence[_Part]) -> Tensor:
    for value, fixed, axes in updates:
        op = value.owner
        _, update, *given = Tensor.operands(op)
        with ir.InsertionPoint(op), op.location:
            index_type = given[0].dtype if given[0].dtype.itemsize >= 4 else dtypes.I32
            dims = {axis: dim for dim, axis in enumerate(axes)}
            starts = [
                given[dims[axis]].astype(index_type)
                if axis in dims
                else hlo.constant(fixed.get(axis, 0), index_type)
                for axis in range(cache.ndim)
            ]
            shape = [update.shape[dims[axis]] if axis in dims else 1 for axis in range(cache.ndim)]
            cache = hlo.create(
                "dynamic_update_slice", cache.type, [cache, update.reshape(shape), *starts]
            )
            taken = (
                slice(fixed[a], fixed[a] + 1) if a in fixed else slice(None)
                for a in range(cache.ndim)
            )
            value.replace_all_uses_with(cache[tuple(taken)].reshape(type_of(value).shape).value)
    return cache
