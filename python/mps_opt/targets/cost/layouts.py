"""The strides of MLX's views, which decide whether a later call has to copy."""

import functools
import math

from ...ir.types import Shape


@functools.lru_cache(1024)
def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def runs(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """The size and stride of each stretch of axes that one index could walk."""
    found: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        if found and found[-1][1] == size * stride:
            size *= found.pop()[0]
        found.append((size, stride))
    return found


def is_row_major(shape: Shape, strides: Shape) -> bool:
    return 0 in shape or [stride for _, stride in runs(shape, strides)] in ([], [1])


def reshaped(shape: Shape, strides: Shape, new: Shape) -> Shape | None:
    """The strides of a view with the shape `new`, or None if it takes a copy."""
    if is_row_major(shape, strides):
        return row_major(new)
    left, result = runs(shape, strides)[::-1], []
    for size in new:
        if size == 1:
            result.append(0)
            continue
        whole, stride = left.pop()
        if whole % size:
            return None
        result.append(whole // size * stride)
        if whole > size:
            left.append((whole // size, stride))
    return tuple(result)


def broadcast(shape: Shape, strides: Shape, new: Shape) -> Shape:
    kept = [stride * (size != 1) for size, stride in zip(shape, strides, strict=True)]
    return (0,) * (len(new) - len(shape)) + tuple(kept)
