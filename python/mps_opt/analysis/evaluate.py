"""Computes, with NumPy, values that depend only on constants and iotas.

An axis along which a value was broadcast keeps stride 0, and costs neither time nor memory.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ..dialects.hlo import DotDimensions, combiner
from ..ir import dtypes
from ..ir.constants import constant_value, read_only
from ..ir.moves import MOVES
from ..ir.ops import attr, enum_attr, listed, producer
from ..ir.sizes import divides, is_symbolic, larger, smaller
from ..ir.types import NotAStaticTensorError, Shape, type_of
from . import fixed_arguments
from .arithmetic import COMPARISONS, ELEMENTWISE, NotEvaluable, convert, need

# Takes the op, the limit and the operands. What it gives broadcasts to the result's shape.
Rule = Callable[..., np.ndarray]

RULES: dict[str, Rule] = {}

_REACH = 256

# Enough complex arithmetic for a table of rotations, and only where all of it is finite.
_ON_COMPLEX = frozenset(
    f"stablehlo.{name}"
    for name in (
        *MOVES,
        "constant",
        "complex",
        "real",
        "imag",
        "convert",
        "multiply",
        "exponential",
    )
)
_REDUCERS: dict[str | None, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def evaluate(
    value: ir.Value, limit: int, *, tables: bool = False, reach: int = _REACH
) -> np.ndarray | None:
    """The read-only elements of `value`, or None if they are not known at compile time.

    No step holds more than `limit` elements, not counting those that a broadcast repeats. With
    `tables`, fixed arguments that could be masks or tables count as known. A value that is made
    of more than `reach` ops counts as unknown, so that no question costs more than that.
    """
    arguments: list[ir.BlockArgument] = []
    ops = _subgraph(value, arguments if tables else None, reach)
    if ops is None or any(math.prod(type_of(argument).shape) > limit for argument in arguments):
        return None
    known = {argument: fixed_arguments.read(argument) for argument in arguments}
    pending = [] if value in known else [value]
    while pending:
        current = pending[-1]
        op, operands = ops[current]
        if missing := [operand for operand in operands if operand not in known]:
            pending += missing
            continue
        pending.pop()
        if current not in known:
            result = evaluate_op(op, [known[operand] for operand in operands], limit)
            if result is None:
                return None
            known[current] = result
    return known[value]


def evaluate_op(op: ir.OpView, operands: Sequence[np.ndarray], limit: int) -> np.ndarray | None:
    """The one result of `op`, given the elements of its operands."""
    try:
        need(op.name in RULES and len(op.results) == 1)
        shape, dtype = type_of(op.result)
        need(not is_symbolic(shape))
        is_complex = dtypes.C64 in (dtype, *(x.dtype for x in operands))
        need(dtype in dtypes.MLX_DTYPES and (not is_complex or op.name in _ON_COMPLEX))
        if 0 in shape:
            return np.zeros(shape, dtype)
        with np.errstate(all="ignore"):
            result = np.asarray(RULES[op.name](op, limit, *operands)).astype(dtype, copy=False)
        need(not is_complex or np.isfinite(compact(result)).all())
        return read_only(result, shape)
    except (NotEvaluable, NotAStaticTensorError):
        return None


def compact(x: np.ndarray) -> np.ndarray:
    """`x` with every axis that it was broadcast along cut to size 1."""
    return x[(*(slice(None if stride else 1) for stride in x.strides), ...)]


def reshape_groups(source: Shape, target: Shape) -> list[tuple[list[int], list[int]]]:
    """The smallest runs of axes that a reshape turns into each other. Unit axes are in none."""
    groups: list[tuple[list[int], list[int]]] = []
    ours = deque(axis for axis, size in enumerate(source) if size != 1)
    theirs = deque(axis for axis, size in enumerate(target) if size != 1)
    taken = given = 1
    while ours or theirs:
        if taken == given:
            groups.append(([], []))
        if ours and (_comes_first(taken, given) or not theirs):
            taken *= source[ours[0]]
            groups[-1][0].append(ours.popleft())
        else:
            given *= target[theirs[0]]
            groups[-1][1].append(theirs.popleft())
    return groups


def _comes_first(taken: int, given: int) -> bool:
    """Any answer gives runs of equal sizes. With symbols, they may not be the smallest."""
    return divides(taken, given) if is_symbolic((taken, given)) else taken <= given


def _subgraph(
    value: ir.Value, arguments: list[ir.BlockArgument] | None, reach: int
) -> dict[ir.Value, tuple[ir.OpView, list[ir.Value]]] | None:
    """The ops that `value` depends on. Searches breadth first, to meet an argument early."""
    ops: dict[ir.Value, tuple[ir.OpView, list[ir.Value]]] = {}
    pending = deque([value])
    while pending:
        current = pending.popleft()
        if current not in ops:
            op = producer(current)
            if op is None and arguments is not None and fixed_arguments.could_be_table(current):
                arguments.append(current)
                continue
            if op is None or op.name not in RULES or len(ops) == reach:
                return None
            ops[current] = op, listed(op.operands)
            pending += ops[current][1]
    return ops


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update({f"stablehlo.{name}": rule for name in names})
        return rule

    return register


def _compacted(operands: Sequence[np.ndarray], limit: int) -> list[np.ndarray]:
    """The operands of an elementwise op, with nothing repeated."""
    small = [compact(x) for x in operands]
    need(np.broadcast(*small).size <= limit)
    return small


def _spelled_out(x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """`compact(x)`, but at full size along `axes`."""
    kept = (bool(stride) or axis in axes for axis, stride in enumerate(x.strides))
    return x[(*(slice(None if keep else 1) for keep in kept), ...)]


@_rule("constant")
def _constant(op: ir.OpView, limit: int) -> np.ndarray:
    shape, dtype = type_of(op.result)
    is_splat = dtype != dtypes.C64 and getattr(op.attributes["value"], "is_splat", False)
    need(is_splat or math.prod(shape) <= limit)
    value = constant_value(op.result)
    if value is None:
        raise NotEvaluable
    return value


@_rule("iota")
def _iota(op: ir.OpView, limit: int) -> np.ndarray:
    shape, axis = type_of(op.result).shape, attr(op, "iota_dimension")
    need(shape[axis] <= limit)
    return np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))


@_rule(*ELEMENTWISE)
def _elementwise(op: ir.OpView, limit: int, *operands: np.ndarray) -> np.ndarray:
    return ELEMENTWISE[op.name.removeprefix("stablehlo.")](*_compacted(operands, limit))


@_rule("convert")
def _convert(op: ir.OpView, limit: int, x: np.ndarray) -> np.ndarray:
    return convert(_compacted([x], limit)[0], type_of(op.result).dtype)


@_rule("bitcast_convert")
def _bitcast_convert(op: ir.OpView, limit: int, x: np.ndarray) -> np.ndarray:
    dtype = type_of(op.result).dtype
    need(dtypes.bit_width(dtype) == dtypes.bit_width(x.dtype))
    return compact(x).view(dtype)


@_rule("compare")
def _compare(op: ir.OpView, limit: int, *operands: np.ndarray) -> np.ndarray:
    need(enum_attr(op, "compare_type") != "TOTALORDER")
    return COMPARISONS[enum_attr(op, "comparison_direction")](*_compacted(operands, limit))


@_rule("broadcast_in_dim")
def _broadcast_in_dim(op: ir.OpView, limit: int, x: np.ndarray) -> np.ndarray:
    dims, rank = attr(op, "broadcast_dimensions"), len(type_of(op.result).shape)
    ordered = x.transpose(sorted(range(x.ndim), key=dims.__getitem__))
    return np.expand_dims(ordered, tuple(axis for axis in range(rank) if axis not in dims))


@_rule("reshape")
def _reshape(op: ir.OpView, limit: int, x: np.ndarray) -> np.ndarray:
    shape = type_of(op.result).shape
    varying = [g for g in reshape_groups(x.shape, shape) if any(x.strides[a] for a in g[0])]
    data = _spelled_out(x, [axis for sources, _ in varying for axis in sources])
    need(data.size <= limit)
    kept = {axis for _, targets in varying for axis in targets}
    return data.reshape([size if axis in kept else 1 for axis, size in enumerate(shape)])


@_rule("transpose")
def _transpose(op: ir.OpView, limit: int, x: np.ndarray) -> np.ndarray:
    return x.transpose(attr(op, "permutation"))


@_rule("reverse")
def _reverse(op: ir.OpView, limit: int, x: np.ndarray) -> np.ndarray:
    return np.flip(x, attr(op, "dimensions"))


@_rule("slice")
def _slice(op: ir.OpView, limit: int, x: np.ndarray) -> np.ndarray:
    bounds = (attr(op, name) for name in ("start_indices", "limit_indices", "strides"))
    return x[tuple(map(slice, *bounds))]


def clamped_window(shape: Shape, starts: Sequence[int], sizes: Shape) -> tuple[slice, ...]:
    """Where a dynamic slice or update lands: StableHLO moves it back inside the operand."""
    firsts = [
        smaller(larger(s, 0), n - size) for s, n, size in zip(starts, shape, sizes, strict=True)
    ]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


@_rule("dynamic_slice")
def _dynamic_slice(op: ir.OpView, limit: int, x: np.ndarray, *starts: np.ndarray) -> np.ndarray:
    return x[clamped_window(x.shape, list(map(int, starts)), type_of(op.result).shape)]


@_rule("dynamic_update_slice")
def _dynamic_update_slice(
    op: ir.OpView, limit: int, x: np.ndarray, update: np.ndarray, *starts: np.ndarray
) -> np.ndarray:
    need(x.size <= limit)
    result = x.copy()
    result[clamped_window(x.shape, list(map(int, starts)), update.shape)] = update
    return result


@_rule("concatenate")
def _concatenate(op: ir.OpView, limit: int, *parts: np.ndarray) -> np.ndarray:
    axis, parts = attr(op, "dimension"), tuple(x for x in parts if x.size)
    axes = [axis, *(a for x in parts for a, stride in enumerate(x.strides) if stride)]
    data = [_spelled_out(x, axes) for x in parts]
    need(sum(x.size for x in data) <= limit)
    return np.concatenate(data, axis)


@_rule("pad")
def _pad(op: ir.OpView, limit: int, x: np.ndarray, fill: np.ndarray) -> np.ndarray:
    shape = type_of(op.result).shape
    need(math.prod(shape) <= limit and x.size <= limit)
    lows, gaps = attr(op, "edge_padding_low"), attr(op, "interior_padding")
    places = [low + np.arange(n) * (g + 1) for low, n, g in zip(lows, x.shape, gaps, strict=True)]
    inside = [(p >= 0) & (p < size) for p, size in zip(places, shape, strict=True)]
    result = np.full(shape, fill, x.dtype)
    result[np.ix_(*map(np.compress, inside, places))] = x[np.ix_(*inside)]
    return result


@_rule("gather")
def _gather(op: ir.OpView, limit: int, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    shape = type_of(op.result).shape
    need(math.prod(shape) <= limit and x.size and indices.dtype != dtypes.U64)
    dims = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    sizes, vector_axis = attr(op, "slice_sizes"), dims.index_vector_dim
    need(0 not in sizes)
    grid = np.indices(shape, sparse=True)
    batch = [grid[axis] for axis in range(len(shape)) if axis not in dims.offset_dims]
    indices = indices[..., None] if vector_axis == indices.ndim else indices
    place: list[np.ndarray | int] = [0] * x.ndim
    for component, axis in enumerate(dims.start_index_map):
        start = indices[(*batch[:vector_axis], component, *batch[vector_axis:])]
        place[axis] = np.clip(start.astype(dtypes.I64), 0, x.shape[axis] - sizes[axis])
    paired = zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True)
    for axis, index_axis in paired:
        place[axis] = batch[index_axis - (index_axis > vector_axis)]
    dropped = (*dims.collapsed_slice_dims, *dims.operand_batching_dims)
    windows = [axis for axis in range(x.ndim) if axis not in dropped]
    for axis, result_axis in zip(windows, dims.offset_dims, strict=True):
        place[axis] = place[axis] + grid[result_axis]
    return x[tuple(place)]


def _accumulated(op: ir.OpView, x: np.ndarray, limit: int) -> tuple[np.ufunc, np.ndarray]:
    """The op's reducer, and `x` in the type to reduce it in."""
    name = combiner(op)
    need(name in _REDUCERS and x.size <= limit and x.dtype == type_of(op.result).dtype)
    if not dtypes.is_float(x.dtype):
        return _REDUCERS[name], x
    # NumPy does not order the two zeros.
    need(name in ("add", "multiply") or not np.any(np.signbit(x) & (x == 0)))
    return _REDUCERS[name], x.astype(dtypes.accumulator(x.dtype))


@_rule("reduce")
def _reduce(op: ir.OpView, limit: int, x: np.ndarray, init: np.ndarray) -> np.ndarray:
    axes = attr(op, "dimensions")
    reducer, data = _accumulated(op, _spelled_out(x, axes), limit)
    return reducer.reduce(data, axes, data.dtype, initial=init.astype(data.dtype)[()])


@_rule("reduce_window")
def _cumulative(op: ir.OpView, limit: int, x: np.ndarray, init: np.ndarray) -> np.ndarray:
    """Only windows that make a running sum, or the like, along one axis."""
    window = attr(op, "window_dimensions")
    axes = [axis for axis, size in enumerate(window) if size != 1]
    steps = ("window_strides", "base_dilations", "window_dilations")
    need(all(step == 1 for name in steps for step in attr(op, name, ())))
    need(len(axes) == 1 and "padding" in op.attributes and type_of(op.result).shape == x.shape)
    axis, padding = axes[0], list(op.attributes["padding"])
    need(window[axis] == x.shape[axis] and np.count_nonzero(padding) == 1)
    reducer, data = _accumulated(op, _spelled_out(x, axes), limit)
    start = init.astype(data.dtype)
    need(reducer(start, start) == start)  # Or it would matter how often the padding counts.
    if padding[2 * axis]:
        return reducer(start, reducer.accumulate(data, axis, data.dtype))
    return reducer(start, np.flip(reducer.accumulate(np.flip(data, axis), axis, data.dtype), axis))


@_rule("dot_general")
def _dot_general(op: ir.OpView, limit: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    dims, dtype = DotDimensions.of(op), type_of(op.result).dtype
    need("algorithm" not in op.attributes and dtypes.kind(x.dtype) == dtypes.kind(dtype))
    need(x.dtype == y.dtype and x.itemsize <= dtype.itemsize)
    rows, columns = dims.lhs_free(x.ndim), dims.rhs_free(y.ndim)
    batch, summed = len(dims.lhs_batch), len(dims.lhs_contracting)
    x = x.transpose(*dims.lhs_contracting, *dims.lhs_batch, *rows)
    y = y.transpose(*dims.rhs_contracting, *dims.rhs_batch, *columns)
    x = np.expand_dims(x, tuple(range(x.ndim, x.ndim + len(columns))))
    y = np.expand_dims(y, tuple(range(summed + batch, summed + batch + len(rows))))
    x, y = (_spelled_out(z, range(summed)) for z in (x, y))
    need(np.broadcast(x, y).size <= limit)
    wide = dtypes.accumulator(dtype)
    products = x.astype(wide) * y.astype(wide)
    if math.prod(x.shape[:summed]) == 1:
        return products.reshape(products.shape[summed:])
    return products.sum(tuple(range(summed)), wide)
