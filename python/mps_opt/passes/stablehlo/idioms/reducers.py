"""What the body of a reduction computes."""

import itertools
from collections.abc import Sequence

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ....analysis.evaluate import RULES
from ....dialects import hlo
from ....ir import dtypes
from ....ir.ops import attr, body, terminator
from ....ir.types import type_of
from ....rewrite.driver import require
from .bodies import counts_along, formula, is_total_order, short_name

# The `kind` of an mps scan or pool, and the body that it stands for.
KINDS = {
    "sum": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
    "logsumexp": "logaddexp",
}

_ON_BOOLEANS = {"add": "maximum", "or": "maximum", "multiply": "minimum", "and": "minimum"}
_LOGADDEXP = (
    "select(NE(subtract(a, b), subtract(a, b)), add(a, b), "
    "add(log_plus_one(exponential(negate(abs(subtract(a, b))))), maximum(a, b)))"
)
_CHOICES = frozenset({"EQ", "NE", "LT", "LE", "GT", "GE", "and", "or", "xor", "not", "select"})


def reducer_kind(op: ir.OpView) -> str | None:
    """The one binary op in the body. On booleans, `or` is a maximum and `and` a minimum.

    Complex extremes have no kind: they have no identity, and MLX treats their NaNs otherwise.
    """
    block = body(op)
    if len(block.arguments) != 2:
        return None
    dtype = type_of(block.arguments[0]).dtype
    if (kind := hlo.combiner(op)) is None or kind == "mps.logaddexp":
        spelled = formula(
            terminator(block).operands[0], dict(zip(block.arguments, "ab", strict=True))
        )
        is_real = dtypes.is_float(dtype)
        return "logaddexp" if is_real and spelled in (_LOGADDEXP, "mps.logaddexp(a, b)") else None
    if dtype == dtypes.C64 and kind in ("maximum", "minimum"):
        return None
    return _ON_BOOLEANS.get(kind, kind) if dtype == dtypes.BOOL else kind


def identity(kind: str, dtype: np.dtype) -> np.ndarray:
    """The value that a reduction of this kind starts from."""
    if kind in ("add", "xor", "multiply"):
        return np.asarray(kind == "multiply").astype(dtype)
    lowest: float
    highest: float
    if dtypes.is_integer(dtype):
        lowest, highest = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    else:
        lowest, highest = (0, 1) if dtype == dtypes.BOOL else (-np.inf, np.inf)
    return np.asarray(highest if kind == "minimum" else lowest, dtype)


def is_identity(kind: str, value: np.ndarray | np.generic | None) -> bool:
    return value is not None and bool(value == identity(kind, value.dtype))


def extreme_sought(op: ir.OpView) -> str | None:
    """`maximum` or `minimum`, if this reduce is an argmax or an argmin. Declines a near miss."""
    if len(op.results) != 2 or len(axes := attr(op, "dimensions")) != 1:
        return None
    x, indices, start, first_index = op.operands
    (shape, dtype), index_type = type_of(x), type_of(indices).dtype
    unpromoted = [type_of(result).dtype for result in op.results] == [dtype, index_type]
    if not (unpromoted and shape[axes[0]] and dtypes.is_integer(index_type)):
        return None
    if dtype not in dtypes.MLX_DTYPES - {dtypes.C64}:
        return None
    if (kind := _extreme_kept(body(op), dtype, index_type)) is None:
        return None
    require(counts_along(indices, axes[0]), "the indices do not count along the reduced axis")
    require(is_identity(kind, hlo.splat_value(start)), f"the {kind} starts from another value")
    require(hlo.splat_value(first_index) == 0, "the index does not start from 0")
    return kind


def _extreme_kept(block: ir.Block, dtype: np.dtype, index_type: np.dtype) -> str | None:
    """Runs the body on every way that two values and two indices can be ordered.

    That is a proof, because a body that only compares and selects can see nothing else.
    """
    values = [0, 1, np.nan] if dtypes.is_float(dtype) else [0, 1]
    samples = np.array(list(itertools.product(values, [0, 1], repeat=2))).T
    with np.errstate(invalid="ignore"):
        typed = [x.astype(t) for x, t in zip(samples, [dtype, index_type] * 2, strict=True)]
        results = _run_choices(block, typed)
    if results is None:
        return None
    (a, i, b, j), (value, index) = samples, results
    # Of two NaNs the earlier is always on the left, so only that order matters.
    relevant = ~(np.isnan(a) & np.isnan(b)) | (i < j)
    for kind, beats in (("maximum", a > b), ("minimum", a < b)):
        left = beats | np.isnan(a) | ((a == b) & (i < j))
        same_value = np.array_equal(value.astype(float), np.where(left, a, b), equal_nan=True)
        if same_value and (index == np.where(left, i, j))[relevant].all():
            return kind
    return None


def _run_choices(block: ir.Block, arguments: Sequence[np.ndarray]) -> list[np.ndarray] | None:
    """The body's results, if it only compares values with values and indices with indices."""
    known = dict(zip(block.arguments, arguments, strict=True))
    roles = dict(zip(block.arguments, ["value", "index"] * 2, strict=True))
    *ops, end = block.operations
    for op in ops:
        name, operands = short_name(op), list(op.operands)
        if name not in _CHOICES or is_total_order(op) or not all(x in known for x in operands):
            return None
        role = roles[operands[-1]]
        if any(roles[x] != role for x in operands[name == "select" :]):
            return None
        if name in ("and", "or", "xor", "not") and known[operands[0]].dtype != dtypes.BOOL:
            return None
        result = RULES[op.name](op, len(arguments[0]), *(known[x] for x in operands))
        known[op.result] = np.broadcast_to(result, arguments[0].shape)
        roles[op.result] = role if name == "select" else "flag"
    if [roles.get(x) for x in end.operands] != ["value", "index"]:
        return None
    return [known[x] for x in end.operands]
