"""Lowerings of sort and top-k."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....errors import UnsupportedError
from ....ir import dtypes
from ....ir.ops import attr, body, producer, terminator
from ....ir.types import type_of
from ...stablehlo.idioms.bodies import counts_along, short_name
from ...stablehlo.idioms.comparators import Key, ascending_source, sort_keys
from .. import layout
from ..driver import apply_elementwise, lowered, lowers
from .custom_calls import call_option, lowers_custom_call
from .elementwise.comparisons import total_order_key

_DESCENDS = {"GT": True, "mlx.greater": True, "LT": False, "mlx.less": False}


@lowers("stablehlo.sort")
def sort(op: ir.OpView, *xs: Array) -> Sequence[Array]:
    block, axis = body(op), attr(op, "dimension", -1) % xs[0].ndim
    if xs[0].size == 0 or xs[0].shape[axis] == 1:
        return xs
    if (keys := sort_keys(block)) is None:
        return _sorting_network(block, xs, axis)
    apply_elementwise(block, *_interleaved(xs, xs))
    columns = [_ascending(key).broadcast_to(xs[0].shape) for key in keys]
    if len(xs) == len(keys) == 1 and columns[0].value == xs[0].value:
        return [mlx.sort(xs[0], axis)]
    # Each sort is stable, so the most significant key goes last.
    order = mlx.argsort(columns.pop(), axis)
    for column in reversed(columns):
        order = _take(order, mlx.argsort(_take(column, order, axis), axis), axis)
    return [
        order.astype(x.dtype) if counts_along(operand, axis) else _take(x, order, axis)
        for x, operand in zip(xs, op.operands, strict=True)
    ]


def _take(x: Array, order: Array, axis: int) -> Array:
    return mlx.take_along_axis(x, order, axis)


def _interleaved(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
    return [x for pair in zip(left, right, strict=True) for x in pair]


def _ascending(key: Key) -> Array:
    """An array that MLX sorts into the order of this key."""
    if (source := ascending_source(key)) is not None:
        return _sortable(lowered(source))
    column = _as_integers(lowered(key.value)) if key.total_order else _sortable(lowered(key.value))
    if not key.descending:
        return column
    return -column if dtypes.is_float(column.dtype) else ~column


def _sortable(x: Array) -> Array:
    return x.astype(dtypes.U8) if x.dtype == dtypes.BOOL else x


def _as_integers(x: Array) -> Array:
    return total_order_key(x) if dtypes.is_float(x.dtype) else _sortable(x)


def _sorting_network(block: ir.Block, xs: Sequence[Array], axis: int) -> list[Array]:
    """A stable bitonic sort with any comparator, as a loop over its log² n stages.

    A stage pairs position p with p ^ mask, and always leaves the lesser item at the lower
    position. So the length need not be a power of two: a partner past the end is ignored.
    """
    shape, length = xs[0].shape, xs[0].shape[axis]
    places = layout.positions(xs[0], axis, dtypes.I32)
    masks = [
        mask
        for level in range(1, (length - 1).bit_length() + 1)
        for mask in [(1 << level) - 1, *(1 << bit for bit in reversed(range(level - 1)))]
    ]

    def stage(*arguments: Array) -> list[Array]:
        *ours, mask = arguments
        here = places.reshape([length])
        partners = mlx.where((here ^ mask) < length, here ^ mask, here)
        theirs = [mlx.take(x, partners, axis) for x in ours]
        [before] = apply_elementwise(block, *_interleaved(ours[1:], theirs[1:]))
        [after] = apply_elementwise(block, *_interleaved(theirs[1:], ours[1:]))
        first = mlx.where(before.equals(after), ours[0] < theirs[0], before)
        stays = first.equals((here < partners).reshape(places.shape))
        return [mlx.where(stays, x, y) for x, y in zip(ours, theirs, strict=True)]

    carried = [places.broadcast_to(shape), *xs]
    return mlx.for_loop(len(masks), carried, stage, [mlx.constant(masks, dtypes.I32)])[1:]


@lowers("mps.top_k")
def top_k(x: Array, *, k: int, axis: int, order: str) -> list[Array]:
    """`mx.topk` gives no indices, and `mx.argpartition` promises nothing about ties."""
    if x.size == 0 or k == 0:
        return [mlx.constant(0, x.dtype), mlx.constant(0, dtypes.I32)]
    if order == "total" and k == 1:
        indices = mlx.argmax(_as_integers(x), axis, keepdims=True)
    elif order == "total":
        indices = mlx.argsort(~_as_integers(x), axis).along(axis, slice(k))
    else:
        end = slice(k) if order == "ascending" else slice(None, -k - 1, -1)
        indices = mlx.argsort(_sortable(x), axis).along(axis, end)
    return [_take(x, indices, axis), indices.astype(dtypes.I32)]


@lowers("chlo.top_k")
def chlo_top_k(op: ir.OpView, x: Array) -> list[Array]:
    if x.dtype == dtypes.C64:
        raise UnsupportedError("complex numbers have no largest")
    return top_k(x, k=type_of(op.results[0]).shape[-1], axis=x.ndim - 1, order="total")


lowers_custom_call("mhlo.topk", "TopK")(chlo_top_k)


@lowers_custom_call("ApproxTopK")
def approximate_top_k(op: ir.OpView, *operands: Array) -> list[Array]:
    """Exact, as on XLA's other backends than the TPU."""
    x, axis = operands[0], call_option(op, "reduction_dim")
    k = type_of(op.results[0]).shape[axis]
    ranked = _sortable(x)
    if _seeks_largest(op):
        ranked = -ranked if dtypes.is_float(x.dtype) else ~ranked
    indices = top_k(ranked, k=k, axis=axis, order="ascending")[1]
    return [
        _take(y, indices, axis) if indices.ndim else y.like(0) for y in operands[: len(op.results)]
    ]


def _seeks_largest(op: ir.OpView) -> bool:
    """Reads the comparator, a function that may have been lowered already."""
    module = op.operation.parent
    while module.name != "builtin.module":
        module = module.parent
    name = op.attributes["called_computations"][0].value
    block = body(ir.SymbolTable(module)[name])
    compare = producer(terminator(block).operands[0])
    if compare is not None and short_name(compare) in _DESCENDS:
        first, second, *_ = block.arguments
        if list(compare.operands) in ([first, second], [second, first]):
            return _DESCENDS[short_name(compare)] == (compare.operands[0] == first)
    raise UnsupportedError(f"the comparator @{name} must be one `<` or `>` of its first operands")
