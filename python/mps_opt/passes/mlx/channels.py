"""Keeps the activations of a channels-first network in MLX's channels-last layout.

Each convolution is lowered between two transposes. This moves the one after it past the
activations, norms and pools that follow, until it cancels the one before the next.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ...analysis.evaluate import reshape_groups
from ...dialects import mlx
from ...dialects.access import SPECS, attributes_of
from ...dialects.array import Array
from ...dialects.build import rebuild
from ...ir.ops import attr, producer, walk
from ...rewrite.report import Report
from ..lower.layout import full_rank

# An array, and the transpose that makes it the value of the op that it replaces.
Moved = tuple[Array, Sequence[int]]
# Takes the op, the transposed operand's source, and the transpose's axes.
Rule = Callable[[ir.OpView, Array, Sequence[int]], Moved | None]


def keep_channels_last(module: ir.Module, report: Report) -> bool:
    channels_last: set[ir.Value] = set()
    for op in walk(module.operation):
        name = op.operation.name
        if name == "mlx.conv_general":
            channels_last.add(op.result)
        if not channels_last or name not in SPECS:
            continue
        if name == "mlx.matmul" and op.operands[0] in channels_last and Array(op.result).ndim > 3:
            channels_last.add(op.result)  # A pointwise convolution.
        rule = _RULES.get(SPECS[name].rule)
        transposes = (producer(value, "mlx.transpose") for value in op.operands)
        found = [t for t in transposes if t is not None and t.operands[0] in channels_last]
        if rule is None or not found:
            continue
        with ir.InsertionPoint(op), op.location:
            moved = rule(op, Array(found[0].operands[0]), attr(found[0], "axes"))
            if moved is not None:
                channels_last.add(moved[0].value)
                op.result.replace_all_uses_with(moved[0].transpose(moved[1]).value)
    return bool(channels_last)


def _inverse(axes: Sequence[int]) -> list[int]:
    return np.argsort(axes).tolist()


def _again(op: ir.OpView, axes: Sequence[int], **changes: Any) -> Array:
    """The same call, with the transpose undone on all its operands."""
    back = _inverse(axes)
    flat = [
        x.reshape(full_rank(x, len(axes))).transpose(back) if x.ndim else x
        for x in Array.operands(op)
    ]
    return rebuild(op, Array, flat, **changes)[0]


def _elementwise(op: ir.OpView, source: Array, axes: Sequence[int]) -> Moved | None:
    return (_again(op, axes), axes) if Array(op.result).ndim == source.ndim else None


def _per_axis(op: ir.OpView, source: Array, axes: Sequence[int]) -> Moved:
    """For ops whose every attribute has one entry per axis."""
    lists = {name: [each[i] for i in _inverse(axes)] for name, each in attributes_of(op).items()}
    return _again(op, axes, **lists), axes


def _concatenate(op: ir.OpView, source: Array, axes: Sequence[int]) -> Moved:
    return _again(op, axes, axis=axes[attributes_of(op)["axis"]]), axes


def _transpose(op: ir.OpView, source: Array, axes: Sequence[int]) -> Moved:
    return source, [axes[axis] for axis in attr(op, "axes")]


def _reduce(op: ir.OpView, source: Array, axes: Sequence[int]) -> Moved:
    reduced = sorted(axes[axis] for axis in attr(op, "axis"))
    kept = [axis for axis in axes if attr(op, "keepdims") or axis not in reduced]
    return _again(op, axes, axis=reduced), [sorted(kept).index(axis) for axis in kept]


def _reshape(op: ir.OpView, source: Array, axes: Sequence[int]) -> Moved | None:
    """Axes can be split, and merged if they are neighbours in the source too."""
    before, shape = Array(op.operands[0]).shape, attr(op, "shape")
    if source.size == 0:
        return None
    in_source = [axis for axis, size in enumerate(source.shape) if size > 1]
    homes = [-1] * len(shape)
    for merged, split in reshape_groups(before, shape):
        places = [in_source.index(axes[axis]) for axis in merged]
        if places != list(range(places[0], places[0] + len(places))):
            return None
        for axis in split:
            homes[axis] = places[0]
    order = sorted(range(len(shape)), key=homes.__getitem__)
    return source.reshape([shape[axis] for axis in order]), _inverse(order)


def _as_strided(op: ir.OpView, source: Array, axes: Sequence[int]) -> Moved | None:
    """Only windows: every axis of the view walks along one axis of the operand."""
    before, shape = Array(op.operands[0]).shape, attr(op, "shape")
    if attr(op, "offset") or 0 in shape:
        return None
    units = [math.prod(before[axis + 1 :]) for axis in range(len(before))]
    homes, strides, reach = [], [], [0] * len(before)
    for size, stride in zip(shape, attr(op, "strides"), strict=True):
        axis = next((axis for axis, unit in enumerate(units) if unit <= stride), 0)
        step, rest = divmod(stride if size > 1 else 0, units[axis])
        reach[axis] += step * (size - 1)
        if rest or reach[axis] >= before[axis]:
            return None
        homes.append(axes[axis])
        strides.append(step * math.prod(source.shape[axes[axis] + 1 :]))
    order = sorted(range(len(shape)), key=homes.__getitem__)
    view = mlx.as_strided(source, [shape[i] for i in order], [strides[i] for i in order])
    return view, _inverse(order)


# By the name of the op's type rule.
_RULES: dict[str, Rule] = {
    **dict.fromkeys(["broadcast", "predicate", "real_valued", "where", "with_dtype"], _elementwise),
    **dict.fromkeys(["getitem", "pad"], _per_axis),
    **dict.fromkeys(["reduce", "widening_reduce"], _reduce),
    "as_strided": _as_strided,
    "concatenate": _concatenate,
    "reshape": _reshape,
    "transpose": _transpose,
}
