"""Lowerings of dot products."""

import re

import numpy as np
from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....dialects.hlo import DotDimensions
from ....errors import UnsupportedError
from ....ir import dtypes
from ....ir.ops import attr, users
from ....ir.types import type_of
from .. import products, reducers
from ..driver import lowers


def _dot(op: ir.OpView, x: Array, y: Array, dims: DotDimensions) -> Array:
    shapes = [type_of(operand).shape for operand in op.operands]
    dtype = type_of(op.result).dtype
    # MLX sums 16-bit products in float32, so a result that is only rounded back needs no casts.
    is_half = x.dtype == y.dtype != dtype == dtypes.accumulator(x.dtype)
    rounded_back = is_half and _is_only_cast(op.result, x.dtype)
    return products.dot(x, y, shapes, dims, x.dtype if rounded_back else dtype).astype(dtype)


def _is_only_cast(value: ir.Value, dtype: np.dtype) -> bool:
    return all(
        _is_only_cast(user.result, dtype)
        if user.name in ("stablehlo.reshape", "stablehlo.slice", "stablehlo.transpose")
        else user.name == "stablehlo.convert" and type_of(user.result).dtype == dtype
        for user in users(value)
    )


@lowers("stablehlo.dot_general", broadcasts=True)
def dot_general(op: ir.OpView, x: Array, y: Array) -> Array:
    return _dot(op, x, y, DotDimensions.of(op))


@lowers("stablehlo.dot")
def dot(op: ir.OpView, x: Array, y: Array) -> Array:
    return _dot(op, x, y, DotDimensions([], [], [x.ndim - 1], [0]))


@lowers("stablehlo.einsum", "stablehlo.unary_einsum")
def einsum(op: ir.OpView, *operands: Array) -> Array:
    *terms, output = _labels(op)
    dtype = type_of(op.result).dtype
    if any(0 in x.shape for x in operands):
        return mlx.constant(0, dtype)
    x, ours = _summed_alone(operands[0], terms[0], output + "".join(terms[1:]))
    if len(operands) == 2:
        y, theirs = _summed_alone(operands[1], terms[1], output + ours)
        batch = [label for label in ours if label in theirs and label in output]
        summed = [label for label in ours if label not in output]
        axes = (
            [t.index(label) for label in each] for each in (batch, summed) for t in (ours, theirs)
        )
        x = products.dot(x, y, [x.shape, y.shape], DotDimensions(*axes), dtype)
        ours = "".join(batch + [label for label in ours + theirs if label not in batch + summed])
    return x.astype(dtype).transpose([ours.index(label) for label in output])


def _labels(op: ir.OpView) -> list[str]:
    """The letters of each operand's axes, and then of the result's."""
    config = attr(op, "einsum_config").replace(" ", "")
    terms = re.split(",|->", config)
    shapes = [type_of(value).shape for value in (*op.operands, op.result)]
    is_plain = re.fullmatch("[a-zA-Z,]*->[a-zA-Z]*", config) is not None
    if is_plain and [(len(t), len(set(t))) for t in terms] == [(len(s),) * 2 for s in shapes]:
        *given, wanted = (set(zip(*pair, strict=True)) for pair in zip(terms, shapes, strict=True))
        sizes = set().union(*given)
        if wanted <= sizes and len(dict(sizes)) == len(sizes):
            return terms
    raise UnsupportedError(f"'{config}' must give each axis its own letter; use dot_general")


def _summed_alone(x: Array, labels: str, needed: str) -> tuple[Array, str]:
    """Sums the axes whose labels occur nowhere else."""
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return reducers.native_reduce("add", x, axes), "".join(c for c in labels if c in needed)
