"""Top-k, by name or as one end of a sort."""

from jaxlib.mlir import ir

from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr, body, producer, users
from ....ir.types import type_of
from ....rewrite.driver import require
from ..idioms.bodies import counts_along
from ..idioms.comparators import ascending_source, sort_keys

_ORDERED = dtypes.MLX_DTYPES - {dtypes.C64}


def top_k(op: ir.OpView) -> list[Tensor] | None:
    x = Tensor(op.operands[0])
    return mps.top_k(x, attr(op, "k"), x.ndim - 1, "total") if x.dtype in _ORDERED else None


def sorted_end(op: ir.OpView) -> Tensor | None:
    """sort(x)[:k], sort(x)[-k:] and sort(x)[::-1][:k], and the same of argsort."""
    reversal = producer(op.operands[0], "stablehlo.reverse")
    result = (op if reversal is None else reversal).operands[0]
    if (sort := producer(result, "stablehlo.sort")) is None or not (sorted_as := _order_of(sort)):
        return None
    x, axis = Tensor(sort.operands[0]), attr(sort, "dimension", -1)
    axis %= x.ndim
    if reversal is not None and attr(reversal, "dimensions") != (axis,):
        return None
    taken = list(map(slice, *(attr(op, n) for n in ("start_indices", "limit_indices", "strides"))))
    length, end = x.shape[axis], taken[axis]
    k = end.stop - end.start
    if end.step != 1 or not 0 < k < length or (end.start > 0 and end.stop < length):
        return None
    require(all(map(_is_only_sliced, sort.results)), "the whole sorted array is used too")
    payload = sort.operands[list(sort.results).index(result)]
    is_values = payload == x.value
    backwards = not is_values and counts_along(payload, axis, backwards=True)
    if not (is_values or backwards or counts_along(payload, axis)):
        return None

    from_start = end.start == 0
    order = "ascending" if from_start == (reversal is None) else "descending"
    if sorted_as == "total":
        require(order == "ascending", "the last of a descending sort break ties as no top-k does")
        order = "total"
    values, indices = mps.top_k(x, k, axis, order)
    if not is_values:
        values = (length - 1 - indices if backwards else indices).astype(type_of(payload).dtype)
    if not from_start:
        values = hlo.create("reverse", values.type, [values], dimensions=hlo.ints([axis]))
    taken[axis] = slice(None)
    return values[tuple(taken)]


def _order_of(sort: ir.OpView) -> str | None:
    """The order of `mps.top_k` in which the first operand alone is sorted, if there is one."""
    dtype, first = type_of(sort.operands[0]).dtype, body(sort).arguments[0]
    keys = sort_keys(body(sort)) if dtype in _ORDERED else None
    if keys is None or len(keys) != 1:
        return None
    (key,) = keys
    if key.descending:
        is_total = key.total_order or not dtypes.is_float(dtype)
        return "total" if is_total and key.value == first else None
    source = ascending_source(key)
    return "ascending" if source is not None and source == first else None


def _is_only_sliced(value: ir.Value) -> bool:
    return all(
        user.name == "stablehlo.slice"
        or (user.name == "stablehlo.reverse" and _is_only_sliced(user.results[0]))
        for user in users(value)
    )
