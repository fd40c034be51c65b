"""Definitions of scans, pools, argmax, argmin and top-k."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....dialects.windows import Window, pool_windows
from ....ir import dtypes
from ....ir.constants import dense_attribute
from ....ir.types import Shape, TensorType, to_mlir
from ..idioms.reducers import KINDS, identity
from . import expands


def _with_body(
    name: str,
    shape: Shape,
    xs: Sequence[Tensor],
    inits: Sequence[Tensor],
    function: Callable[..., Sequence[Tensor]],
    **attributes: ir.Attribute,
) -> list[Tensor]:
    """A reduction or a sort, which gives one result of `shape` for each of `xs`."""
    results = [to_mlir(TensorType(shape, x.dtype)) for x in xs]
    operands = [x.value for x in (*xs, *inits)]
    op = ir.Operation.create(f"stablehlo.{name}", results, operands, attributes, regions=1)
    scalars = [TensorType((), x.dtype) for x in xs]
    parameters = [t for t in scalars for _ in range(2)] if name == "sort" else scalars * 2
    hlo.fill_region(op.regions[0], parameters, function)
    return list(map(Tensor, op.results))


def _combine(kind: str, a: Tensor, b: Tensor) -> list[Tensor]:
    if kind != "logaddexp":
        return [hlo.elementwise(kind, a, b)]
    gap = a - b
    lesser = hlo.elementwise("exponential", -hlo.elementwise("abs", gap))
    total = hlo.elementwise("maximum", a, b) + hlo.elementwise("log_plus_one", lesser)
    return [hlo.select(hlo.compare(gap, "NE", gap), a + b, total)]


def _reduce_window(kind: str, x: Tensor, windows: Sequence[Window]) -> Tensor:
    wide = x if kind in ("maximum", "minimum") else x.astype(dtypes.accumulator(x.dtype))
    [result] = _with_body(
        "reduce_window",
        tuple(map(Window.places, windows, x.shape)),
        [wide],
        [hlo.constant(identity(kind, wide.dtype), wide.dtype)],
        functools.partial(_combine, kind),
        window_dimensions=hlo.ints([w.size for w in windows]),
        window_strides=hlo.ints([w.stride for w in windows]),
        window_dilations=hlo.ints([w.dilation for w in windows]),
        padding=dense_attribute(np.array([w[2:4] for w in windows], np.int64).reshape(-1, 2)),
    )
    return result.astype(x.dtype)


@expands("mps.cumulative")
def cumulative(x: Tensor, *, kind: str, axis: int, reverse: bool) -> Tensor:
    windows, size = [Window()] * x.ndim, max(x.shape[axis], 1)
    windows[axis] = Window(size, high=size - 1) if reverse else Window(size, low=size - 1)
    return _reduce_window(KINDS[kind], x, windows)


@expands("mps.pool")
def pool(x: Tensor, *, kind: str, **geometry: Sequence[int]) -> Tensor:
    windows = pool_windows(x.ndim, **geometry)
    if kind == "mean":
        return _reduce_window("add", x, windows) / math.prod(w.size for w in windows)
    return _reduce_window(KINDS[kind], x, windows)


def _arg_extreme(kind: str, x: Tensor, axis: int, index_type: np.dtype) -> list[Tensor]:
    def keep(a: Tensor, i: Tensor, b: Tensor, j: Tensor) -> list[Tensor]:
        wins = hlo.compare(a, "GT" if kind == "maximum" else "LT", b) | hlo.compare(a, "NE", a)
        earlier = hlo.compare(a, "EQ", b) & hlo.compare(i, "LT", j)
        return [hlo.select(wins, a, b), hlo.select(wins | earlier, i, j)]

    xs = [x, hlo.iota(x.shape, axis, index_type)]
    inits = [hlo.constant(identity(kind, x.dtype), x.dtype), hlo.constant(0, index_type)]
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return _with_body("reduce", shape, xs, inits, keep, dimensions=hlo.ints([axis]))


@expands("mps.argmax")
def argmax(x: Tensor, *, axis: int, index_type: np.dtype) -> list[Tensor]:
    return _arg_extreme("maximum", x, axis, index_type)


@expands("mps.argmin")
def argmin(x: Tensor, *, axis: int, index_type: np.dtype) -> list[Tensor]:
    return _arg_extreme("minimum", x, axis, index_type)


@expands("mps.top_k")
def top_k(x: Tensor, *, k: int, axis: int, order: str) -> list[Tensor]:
    def precedes(a: Tensor, b: Tensor, *_: Tensor) -> list[Tensor]:
        return [_less(b, a) if order == "total" else _less(_canonical(a), _canonical(b))]

    xs = [x, hlo.iota(x.shape, axis)]
    stable = ir.BoolAttr.get(True)
    ranked = _with_body(
        "sort", x.shape, xs, [], precedes, dimension=hlo.integer(axis), is_stable=stable
    )
    if order == "descending":
        ranked = [hlo.create("reverse", y.type, [y], dimensions=hlo.ints([axis])) for y in ranked]
    return [y.along(axis, slice(k)) for y in ranked]


def _canonical(x: Tensor) -> Tensor:
    """`x` with one zero and one NaN."""
    if not dtypes.is_float(x.dtype):
        return x
    return hlo.select(hlo.compare(x, "NE", x), math.nan, hlo.select(hlo.compare(x, "EQ", 0), 0, x))


def _less(a: Tensor, b: Tensor) -> Tensor:
    less = hlo.compare(a, "LT", b)
    if dtypes.is_float(a.dtype):
        less.value.owner.attributes["compare_type"] = stablehlo.ComparisonTypeAttr.get("TOTALORDER")
    return less
