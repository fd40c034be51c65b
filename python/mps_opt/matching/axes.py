"""Named axes, as in index notation, and how to lay a tensor out along them.

A dimension of a tensor is a run of axes, major to minor, and a dimension of size 1 is the empty
run. An axis splits when a reshape cuts through it, so compare axes only through `leaves`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ..dialects.hlo import Tensor
from ..ir.sizes import divides


class Axis:
    __slots__ = ("binder", "parts", "size")

    def __init__(self, size: int, binder: object = None) -> None:
        self.size = size
        # The reduction that runs over this axis, if any.
        self.binder = binder
        # What the axis has been split into or, with one part, identified with.
        self.parts: tuple[Axis, ...] = ()

    def split(self, major: int) -> tuple[Axis, Axis]:
        parts = Axis(major, self.binder), Axis(self.size // major, self.binder)
        self.parts = parts
        return parts

    def __repr__(self) -> str:
        return f"Axis({self.size})"


Dim = tuple[Axis, ...]
Layout = Sequence[Sequence[Axis]]


def new_dims(shape: Iterable[int], binder: object = None) -> tuple[Dim, ...]:
    return tuple(() if size == 1 else (Axis(size, binder),) for size in shape)


def leaves(axes: Iterable[Axis]) -> Dim:
    found: list[Axis] = []
    for axis in axes:
        if axis.parts:
            found += leaves(axis.parts)
        else:
            found.append(axis)
    return tuple(found)


def flatten(layout: Layout) -> Dim:
    return leaves([axis for dim in layout for axis in dim])


def extent(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def among(axes: Iterable[Axis], chosen: Collection[Axis]) -> Dim:
    return tuple(axis for axis in leaves(axes) if axis in chosen)


def without(axes: Iterable[Axis], excluded: Collection[Axis]) -> Dim:
    return tuple(axis for axis in leaves(axes) if axis not in excluded)


def same_axes(first: Iterable[Axis] | None, second: Iterable[Axis]) -> bool:
    return first is not None and set(leaves(first)) == set(leaves(second))


def regroup(dims: Layout, shape: Sequence[int]) -> tuple[Dim, ...] | None:
    """The same axes as the dimensions of `shape`, or None if no splitting makes them fit."""
    pending = list(reversed(flatten(dims)))
    regrouped = []
    for size in shape:
        dim = []
        while size != 1:
            axis = pending.pop()
            if not divides(axis.size, size):
                if not divides(size, axis.size):
                    return None
                axis, minor = axis.split(size)
                pending.append(minor)
            dim.append(axis)
            size //= axis.size
        regrouped.append(tuple(dim))
    return tuple(regrouped)


def identify(inner: Dim, outer: Dim, binder: object) -> bool:
    """Whether two dimensions are the same, once the axes of `binder` stand for outer ones."""
    left, right = leaves(inner), leaves(outer)
    while left and right:
        a, b = left[0], right[0]
        if a is not b:
            if binder is None or a.binder is not binder or b.binder is binder:
                return False
            small, large = (a, b) if divides(a.size, b.size) else (b, a)
            if not divides(small.size, large.size):
                return False
            if a.size == b.size:
                a.parts = (b,)
            else:
                large.split(small.size)
            left, right = leaves(left), leaves(right)
        else:
            left, right = left[1:], right[1:]
    return not left and not right


def _runs(source: Layout, target: Layout) -> list[Dim]:
    """The source's axes, grouped into runs that stay together in the target."""
    follower = {a: b for dim in map(leaves, target) for a, b in itertools.pairwise(dim)}
    runs: list[Dim] = []
    for dim in map(leaves, source):
        for position, axis in enumerate(dim):
            if position and follower.get(dim[position - 1]) is axis:
                runs[-1] += (axis,)
            else:
                runs.append((axis,))
    return runs


def arrange(x: Tensor, source: Layout, target: Layout, *, compact: bool = False) -> Tensor:
    """Takes `x` from one layout to another, broadcasting along the axes that it lacks.

    With `compact`, a dimension in which it does not vary at all gets size 1 instead.
    """
    present = set(flatten(source))
    target = [dim if not compact or among(dim, present) else () for dim in target]
    shape = [extent(dim) for dim in target]
    if flatten(source) == flatten(target):
        return x.reshape(shape)
    runs = _runs(source, target)
    starts = {run[0]: index for index, run in enumerate(runs)}
    slots = [axis for axis in flatten(target) if axis in starts or axis not in present]
    order = [starts[axis] for axis in slots if axis in starts]
    x = x.reshape([extent(run) for run in runs]).transpose(order)
    sizes = [extent(runs[starts[axis]]) if axis in starts else axis.size for axis in slots]
    kept = [index for index, axis in enumerate(slots) if axis in starts]
    return x.broadcast_in_dim(sizes, kept).reshape(shape)


def arrange_array(array: np.ndarray, source: Layout, axes: Sequence[Axis]) -> np.ndarray:
    """A view with one dimension for each of `axes`, of size 1 where the array does not vary."""
    own = flatten(source)
    array = array.reshape([axis.size for axis in own])
    array = array.transpose([own.index(axis) for axis in axes if axis in own])
    array = array[tuple(slice(None) if axis in own else None for axis in axes)]
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
