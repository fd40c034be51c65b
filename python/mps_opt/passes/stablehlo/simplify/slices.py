"""The algebra of slices, concatenations and pads."""

import math
import operator
from collections.abc import Sequence

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....analysis.evaluate import clamped_window, evaluate
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir.ops import attr, operands, producer
from ....ir.sizes import identical, proven
from ....ir.spans import Span
from ....ir.types import type_of
from .natives import has_one_use

_MOST_INDICES = 1 << 16
_PADDING = ("edge_padding_low", "edge_padding_high", "interior_padding")


def _ranges(op: ir.OpView) -> list[Span]:
    """The indices that a slice op takes along each axis."""
    bounds = (attr(op, name) for name in ("start_indices", "limit_indices", "strides"))
    return list(map(Span, *bounds))


def _take(x: Tensor, ranges: Sequence[Span]) -> Tensor:
    return x[tuple(slice(r.start, r.last + 1, r.step) if r.length else slice(0) for r in ranges)]


def _whole(shape: Sequence[int]) -> list[Span]:
    return [Span(0, size) for size in shape]


def noop_pad(op: ir.OpView) -> Tensor | None:
    x, (lows, highs, gaps) = Tensor(op.operands[0]), (attr(op, name) for name in _PADDING)
    if any(gaps) or not all(proven(-edge) for edge in lows + highs):
        return None
    return _take(x, [Span(-lo, n + hi) for lo, n, hi in zip(lows, x.shape, highs, strict=True)])


def noop_concatenate(op: ir.OpView) -> Tensor | None:
    parts, axis = Tensor.operands(op), attr(op, "dimension")
    filled = [x for x in parts if not identical(x.shape[axis], 0)] or parts[:1]
    return None if len(filled) == len(parts) > 1 else hlo.concatenate(filled, axis)


def compose_slices(op: ir.OpView) -> Tensor:
    inner = op.operands[0].owner
    pairs = zip(_ranges(inner), _ranges(op), strict=True)
    return _take(
        Tensor(inner.operands[0]),
        [Span.counting(a.start + b.start * a.step, b.length, a.step * b.step) for a, b in pairs],
    )


def slice_of_broadcast(op: ir.OpView) -> Tensor | None:
    broadcast = op.operands[0].owner
    x, dims = Tensor(broadcast.operands[0]), attr(broadcast, "broadcast_dimensions")
    shape = type_of(op.result).shape
    if any(size not in (1, shape[dim]) for dim, size in zip(dims, x.shape, strict=True)):
        return None
    return x.broadcast_in_dim(shape, dims)


def slice_of_concatenate(op: ir.OpView) -> Tensor | None:
    concatenate = op.operands[0].owner
    axis, ranges = attr(concatenate, "dimension"), _ranges(op)
    for part in Tensor.operands(concatenate):
        if ranges[axis].is_within(part.shape[axis]):
            return _take(part, ranges)
        ranges[axis] = ranges[axis].shifted(-part.shape[axis])
    return None


def slice_of_pad(op: ir.OpView) -> Tensor | None:
    pad = op.operands[0].owner
    x, (lows, _, gaps) = Tensor(pad.operands[0]), (attr(pad, name) for name in _PADDING)
    ranges = []
    for taken, low, gap, size in zip(_ranges(op), lows, gaps, x.shape, strict=True):
        start, off_element = divmod(taken.start - low, gap + 1)
        step, off_step = divmod(taken.step, gap + 1) if taken.length not in (0, 1) else (1, 0)
        if off_element or off_step:
            return None
        ranges.append(Span.counting(start, taken.length, step))
        if not ranges[-1].is_within(size):
            return None
    return _take(x, ranges)


def compose_concatenates(op: ir.OpView) -> Tensor | None:
    axis = attr(op, "dimension")

    def is_nested(x: Tensor) -> bool:
        inner = producer(x.value, "stablehlo.concatenate")
        return inner is not None and attr(inner, "dimension") == axis and has_one_use(x)

    pending = Tensor.operands(op)[::-1]
    # Only the outermost of a chain is rewritten, or a long one would take quadratic time.
    result = Tensor(op.result)
    user = next(iter(result.value.uses)).owner if has_one_use(result) else None
    if user is not None and user.name == op.name and attr(user, "dimension") == axis:
        return None
    if not any(map(is_nested, pending)):
        return None
    parts = []
    while pending:
        x = pending.pop()
        if is_nested(x):
            pending += Tensor.operands(x.value.owner)[::-1]
        else:
            parts.append(x)
    return hlo.concatenate(parts, axis)


def concatenate_of_slices(op: ir.OpView) -> Tensor | None:
    axis, parts = attr(op, "dimension"), Tensor.operands(op)
    runs: list[tuple[Tensor, list[Span]]] = []
    firsts: list[Tensor] = []
    for part in parts:
        sliced = producer(part.value, "stablehlo.slice")
        x = part if sliced is None else Tensor(sliced.operands[0])
        ranges = _whole(x.shape) if sliced is None else _ranges(sliced)
        if runs and runs[-1][0].value == x.value and (both := _joined(runs[-1][1], ranges, axis)):
            runs[-1] = x, both
        else:
            runs.append((x, ranges))
            firsts.append(part)
    if len(runs) == len(parts):
        return None
    merged = [
        first if first.shape[axis] == ranges[axis].length else _take(x, ranges)
        for first, (x, ranges) in zip(firsts, runs, strict=True)
    ]
    return hlo.concatenate(merged, axis)


def _joined(first: list[Span], second: list[Span], axis: int) -> list[Span] | None:
    """One slice for both, if the second goes on along `axis` where the first ends."""
    a, b = first[axis], second[axis]
    if not (a.length and b.length and a.step == b.step and identical(a.last + a.step, b.start)):
        return None
    others = [pair for at, pair in enumerate(zip(first, second, strict=True)) if at != axis]
    if not all(ours.takes_the_same_as(theirs) for ours, theirs in others):
        return None
    return [*first[:axis], Span(a.start, b.stop, a.step), *first[axis + 1 :]]


def compose_pads(op: ir.OpView) -> Tensor | None:
    padded, fill = Tensor.operands(op)
    inner = producer(padded.value, "stablehlo.pad")
    if inner is None or inner.operands[1] != fill.value or any(attr(op, "interior_padding")):
        return None
    if any(edge < 0 for name in _PADDING for edge in attr(inner, name)) or not has_one_use(padded):
        return None
    sums = {name: list(map(operator.add, attr(op, name), attr(inner, name))) for name in _PADDING}
    padding = {name: hlo.ints(amounts) for name, amounts in sums.items()}
    return hlo.create("pad", type_of(op.result), [Tensor(inner.operands[0]), fill], **padding)


def static_dynamic_slice(op: ir.OpView) -> Tensor | None:
    x, *indices = Tensor.operands(op)
    sizes, starts = type_of(op.result).shape, []
    for index, size, whole in zip(indices, sizes, x.shape, strict=True):
        start = 0 if size == whole else hlo.splat_value(index.value)
        if start is None:
            return None
        starts.append(int(start))
    return x[clamped_window(x.shape, starts, sizes)]


def read_after_update(op: ir.OpView) -> Tensor | None:
    write = producer(op.operands[0], "stablehlo.dynamic_update_slice")
    if write is None or operands(write)[2:] != operands(op)[1:]:
        return None
    update = Tensor(write.operands[1])
    return update if update.type == type_of(op.result) else None


def whole_window(op: ir.OpView) -> Tensor | None:
    x = Tensor(op.operands[op.name == "stablehlo.dynamic_update_slice"])
    return x if x.type == type_of(op.result) else None


def static_gather(op: ir.OpView) -> Tensor | None:
    """Takes one window, or evenly spaced rows of one axis."""
    x, indices = Tensor.operands(op)
    dims = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    shape, sizes = type_of(op.result).shape, attr(op, "slice_sizes")
    if dims.operand_batching_dims or 0 in shape or 0 in sizes or indices.size > _MOST_INDICES:
        return None
    known = evaluate(indices.value, _MOST_INDICES)
    if known is None or not known.size:
        return None
    known = known[..., None] if dims.index_vector_dim == known.ndim else known
    columns = np.moveaxis(known, dims.index_vector_dim, 0).reshape(len(dims.start_index_map), -1)
    batch = [axis for axis in range(len(shape)) if axis not in dims.offset_dims]
    ranges, stepping = _whole(sizes), []
    for axis, column in zip(dims.start_index_map, columns.tolist(), strict=True):
        starts = [min(max(start, 0), x.shape[axis] - sizes[axis]) for start in column]
        step = starts[1] - starts[0] if len(starts) > 1 else 0
        ranges[axis] = ranges[axis].shifted(starts[0])
        if step > 0 and axis in dims.collapsed_slice_dims:
            ranges[axis] = Span(starts[0], starts[-1] + 1, step)
            stepping.append(axis)
        if starts != (list(range(*ranges[axis])) if axis in stepping else starts[:1] * len(starts)):
            return None
    if len(stepping) != (math.prod(shape[axis] for axis in batch) > 1):
        return None
    # Where each axis of the slice goes in the result, once the stepping one is split.
    offsets, places = iter(dims.offset_dims), []
    for axis in range(x.ndim):
        if axis not in dims.collapsed_slice_dims:
            places.append(next(offsets))
        elif axis in stepping:
            places += [place for place in batch if shape[place] != 1]
    places = [place for place in places if shape[place] != 1]
    window = _take(x, ranges)
    if places != sorted(places):
        split = window.reshape([shape[place] for place in places])
        window = split.transpose(sorted(range(len(places)), key=places.__getitem__))
    return window.reshape(shape)
