"""The shapes of each op's results, and what it demands of the sizes of its operands."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects.hlo import DotDimensions
from ....dialects.windows import Window, windows_of
from ....errors import UnsupportedError
from ....ir import sizes
from ....ir.ops import attr, blocks, producer, terminator
from ....ir.sizes import identical
from ....ir.spans import Span
from ....ir.types import Shape
from .inference import Inference, Rule, declared_shape

_RULES: dict[str, Rule] = {}

_ELEMENTWISE = frozenset(
    [
        "abs",
        "add",
        "and",
        "atan2",
        "cbrt",
        "ceil",
        "clamp",
        "compare",
        "complex",
        "convert",
        "cosine",
        "count_leading_zeros",
        "divide",
        "exp2",
        "exponential",
        "exponential_minus_one",
        "floor",
        "fma",
        "imag",
        "is_finite",
        "log",
        "log_plus_one",
        "logistic",
        "map",
        "maximum",
        "minimum",
        "multiply",
        "negate",
        "not",
        "or",
        "popcnt",
        "power",
        "real",
        "reduce_precision",
        "remainder",
        "reverse",
        "round_nearest_afz",
        "round_nearest_even",
        "rsqrt",
        "select",
        "shift_left",
        "shift_right_arithmetic",
        "shift_right_logical",
        "sign",
        "sine",
        "sort",
        "sqrt",
        "subtract",
        "tan",
        "tanh",
        "xor",
        "cholesky",
        "chlo.acos",
        "chlo.acosh",
        "chlo.asin",
        "chlo.asinh",
        "chlo.atan",
        "chlo.atanh",
        "chlo.bessel_i1e",
        "chlo.conj",
        "chlo.cosh",
        "chlo.digamma",
        "chlo.erf",
        "chlo.erf_inv",
        "chlo.erfc",
        "chlo.is_inf",
        "chlo.is_neg_inf",
        "chlo.is_pos_inf",
        "chlo.lgamma",
        "chlo.mulhi",
        "chlo.next_after",
        "chlo.polygamma",
        "chlo.sinh",
        "chlo.square",
        "chlo.tan",
        "chlo.zeta",
    ]
)


def rule_of(op: ir.OpView, name: str) -> Rule | None:
    """`name` is the op's own without `stablehlo.`, or `@` and a custom call's target."""
    if name in _RULES:
        return _RULES[name]
    if name[0] == "@":
        return _by_shape_operands
    is_elementwise = op.name.startswith(("stablehlo.", "chlo.")) and name in _ELEMENTWISE
    return _elementwise if is_elementwise else None


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _elementwise(inference: Inference, op: ir.OpView, *shapes: Shape) -> Shape:
    return inference.same(*filter(len, shapes))


def _by_shape_operands(inference: Inference, op: ir.OpView, *shapes: Shape) -> list[Any]:
    if "indices_of_shape_operands" not in op.attributes:
        return [None] * len(op.results)
    return [inference.known(op.operands[i]) for i in op.attributes["indices_of_shape_operands"]]


@_rule("optimization_barrier")
def _unchanged(inference: Inference, op: ir.OpView, *shapes: Shape) -> list[Shape]:
    return list(shapes)


@_rule("triangular_solve")
def _like_second(inference: Inference, op: ir.OpView, a: Shape, b: Shape) -> Shape:
    return b


@_rule("get_dimension_size")
def _scalar(inference: Inference, op: ir.OpView, x: Shape) -> Shape:
    return ()


@_rule("bitcast_convert")
def _bitcast(inference: Inference, op: ir.OpView, x: Shape) -> Shape:
    declared = declared_shape(op.result) or ()
    return x[: len(declared)] + declared[len(x) :]


@_rule("while", "case", "if")
def _yielded(inference: Inference, op: ir.OpView, *shapes: Shape) -> list[Shape | None]:
    is_loop = op.name == "stablehlo.while"
    rows = [terminator(block).operands for block in list(blocks(op))[is_loop:]]
    columns = zip(*[op.operands] * is_loop, *rows, strict=True)
    return [
        inference.same(*(inference.shapes[x] for x in xs)) if xs[0] in inference.shapes else None
        for xs in columns
    ]


@_rule("dynamic_reshape", "dynamic_iota", "dynamic_broadcast_in_dim")
def _as_given(inference: Inference, op: ir.OpView, *shapes: Shape) -> Shape:
    shape = inference.known(op.operands[len(shapes) - 1])
    if op.name == "stablehlo.dynamic_reshape":
        inference.equate(math.prod(shapes[0]), math.prod(shape))
    elif op.name == "stablehlo.dynamic_broadcast_in_dim":
        for size, axis in zip(shapes[0], attr(op, "broadcast_dimensions"), strict=True):
            if not identical(size, 1) and not identical(size, shape[axis]):
                raise UnsupportedError(f"{size} could be either 1 or {shape[axis]}")
    return shape


@_rule("reshape")
def _reshape(inference: Inference, op: ir.OpView, x: Shape) -> list[None]:
    inference.equate(math.prod(x), math.prod(declared_shape(op.result) or ()))
    return [None]


@_rule("transpose")
def _transpose(inference: Inference, op: ir.OpView, x: Shape) -> Shape:
    return tuple(x[axis] for axis in attr(op, "permutation"))


@_rule("concatenate")
def _concatenate(inference: Inference, op: ir.OpView, *shapes: Shape) -> Shape:
    axis = attr(op, "dimension")
    total = sum(shape[axis] for shape in shapes)
    return inference.same(*((*shape[:axis], total, *shape[axis + 1 :]) for shape in shapes))


def slice_of(inference: Inference, op: ir.OpView) -> list[Span] | None:
    """What a slice takes, unless its start depends on data."""
    if op.name == "stablehlo.slice":
        bounds = [attr(op, name) for name in ("start_indices", "limit_indices", "strides")]
    elif inference.contents.whole(op.operands[1]) is None:
        return None
    else:
        bounds = list(map(inference.known, list(op.operands)[1:]))
    return list(map(Span, *bounds[:2], map(int, bounds[2])))


@_rule("slice", "real_dynamic_slice")
def _slice(inference: Inference, op: ir.OpView, x: Shape, *_: Shape) -> Shape:
    if (spans := slice_of(inference, op)) is None:
        # JAX writes a dynamic slice of symbolic sizes with the limits `starts + sizes`.
        limits = producer(op.operands[2], "stablehlo.add")
        is_window = limits and limits.operands[0] == op.operands[1]
        is_window = is_window and set(inference.known(op.operands[3])) == {1}
        return _fitting(
            inference,
            inference.known(limits.operands[1] if limits and is_window else op.operands[1]),
            x,
        )
    for (start, stop, _step), size in zip(spans, x, strict=True):
        for margin in (start, stop - start, size - stop):
            inference.require(margin)
    return tuple(span.length for span in spans)


def _fitting(inference: Inference, part: Shape, whole: Shape) -> Shape:
    for ours, theirs in zip(part, whole, strict=True):
        inference.require(theirs - ours)
    return part


@_rule("dynamic_slice")
def _dynamic_slice(inference: Inference, op: ir.OpView, x: Shape, *_: Shape) -> Shape:
    return _fitting(inference, attr(op, "slice_sizes"), x)


@_rule("dynamic_update_slice")
def _update(inference: Inference, op: ir.OpView, x: Shape, update: Shape, *_: Shape) -> Shape:
    _fitting(inference, update, x)
    return x


@_rule("scatter")
def _scatter(inference: Inference, op: ir.OpView, *shapes: Shape) -> Shape:
    return inference.same(*shapes[: len(op.results)])


@_rule("select_and_scatter")
def _like_first(inference: Inference, op: ir.OpView, x: Shape, *_: Shape) -> Shape:
    return x


def slice_sizes_of(inference: Inference, op: ir.OpView) -> Shape:
    is_static = op.name == "stablehlo.gather"
    return attr(op, "slice_sizes") if is_static else inference.known(op.operands[2])


@_rule("gather", "dynamic_gather")
def _gather(inference: Inference, op: ir.OpView, x: Shape, indices: Shape, *_: Shape) -> Shape:
    numbers = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    paired = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    for ours, theirs in paired:
        inference.same(x[ours : ours + 1], indices[theirs : theirs + 1])
    dropped = {*numbers.collapsed_slice_dims, *numbers.operand_batching_dims}
    window = _fitting(inference, slice_sizes_of(inference, op), x)
    offsets = (size for axis, size in enumerate(window) if axis not in dropped)
    batch = (size for axis, size in enumerate(indices) if axis != numbers.index_vector_dim)
    rank = len(declared_shape(op.result) or ())
    return tuple(next(offsets if axis in numbers.offset_dims else batch) for axis in range(rank))


def padding_of(inference: Inference, op: ir.OpView) -> list[Shape]:
    if op.name == "stablehlo.dynamic_pad":
        return list(map(inference.known, list(op.operands)[2:]))
    return [
        attr(op, name) for name in ("edge_padding_low", "edge_padding_high", "interior_padding")
    ]


@_rule("pad", "dynamic_pad")
def _pad(inference: Inference, op: ir.OpView, x: Shape, *_: Shape) -> Shape:
    return tuple(
        low + size + high + int(gap) * sizes.larger(size - 1, 0)
        for size, low, high, gap in zip(x, *padding_of(inference, op), strict=True)
    )


@_rule("dot_general", "dot", "chlo.ragged_dot")
def _dot(inference: Inference, op: ir.OpView, x: Shape, y: Shape, *groups: Shape) -> Any:
    if groups:
        is_plain = (len(x), len(y), len(groups[0])) == (2, 3, 1) and _is_by_rows(op)
        return (x[0], y[2]) if is_plain else [None]
    is_general = op.name == "stablehlo.dot_general"
    dims = DotDimensions.of(op) if is_general else DotDimensions([], [], [len(x) - 1], [0])
    ours, theirs = (
        (*dims.lhs_batch, *dims.lhs_contracting),
        (*dims.rhs_batch, *dims.rhs_contracting),
    )
    inference.same(tuple(x[axis] for axis in ours), tuple(y[axis] for axis in theirs))
    rows = (x[axis] for axis in (*dims.lhs_batch, *dims.lhs_free(len(x))))
    return (*rows, *(y[axis] for axis in dims.rhs_free(len(y))))


def _is_by_rows(op: ir.OpView) -> bool:
    text = "".join(str(op.attributes["ragged_dot_dimension_numbers"]).split())
    wanted = (
        "lhs_contracting_dimensions=[1],rhs_contracting_dimensions=[1],lhs_ragged_dimensions=[0]"
    )
    return wanted in text


@_rule("reduce")
def _reduce(inference: Inference, op: ir.OpView, *shapes: Shape) -> Shape:
    x = inference.same(*shapes[: len(op.results)])
    return tuple(size for axis, size in enumerate(x) if axis not in attr(op, "dimensions"))


@_rule("chlo.top_k", "@dynamic_top_k")
def _top_k(inference: Inference, op: ir.OpView, x: Shape, *given: Shape) -> Shape:
    k = inference.known(op.operands[1])[0] if given else attr(op, "k")
    return _fitting(inference, (*x[:-1], k), x)


@_rule("fft")
def _fft(inference: Inference, op: ir.OpView, x: Shape) -> Any:
    declared, lengths = declared_shape(op.result) or (), len(attr(op, "fft_length"))
    return [None] if None in declared[-lengths:] else x[:-lengths] + declared[-lengths:]


def pool_windows_of(inference: Inference, op: ir.OpView) -> list[Window]:
    if op.name == "stablehlo.reduce_window":
        return windows_of(op)
    extent, strides, base_dilations, dilations, padding = map(
        inference.known, list(op.operands)[-5:]
    )
    return list(
        map(Window, extent, strides, padding[::2], padding[1::2], dilations, base_dilations)
    )


@_rule("reduce_window", "@dynamic_reduce_window")
def _reduce_window(inference: Inference, op: ir.OpView, *shapes: Shape) -> Shape:
    x = inference.same(*shapes[: len(op.results)])
    return tuple(_places(inference, pool_windows_of(inference, op), x))


def convolution_windows_of(inference: Inference, op: ir.OpView) -> list[Window]:
    dims, kernel = (
        stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"]),
        op.operands[1],
    )
    windows = windows_of(
        op, [inference.shapes[kernel][axis] for axis in dims.kernel_spatial_dimensions]
    )
    if op.name == "stablehlo.convolution":
        return windows
    padding = inference.known(op.operands[2])
    sides = zip(windows, padding[::2], padding[1::2], strict=True)
    return [window._replace(low=low, high=high) for window, low, high in sides]


@_rule("convolution", "dynamic_conv")
def _convolution(inference: Inference, op: ir.OpView, x: Shape, kernel: Shape, *_: Shape) -> Shape:
    dims = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
    lengths = [x[axis] for axis in dims.input_spatial_dimensions]
    places = _places(inference, convolution_windows_of(inference, op), lengths)
    shape = dict(zip(dims.output_spatial_dimensions, places, strict=True))
    shape[dims.output_batch_dimension] = x[dims.input_batch_dimension] // attr(
        op, "batch_group_count"
    )
    shape[dims.output_feature_dimension] = kernel[dims.kernel_output_feature_dimension]
    return tuple(shape[axis] for axis in range(len(x)))


def _places(
    inference: Inference, windows: Sequence[Window], lengths: Sequence[int]
) -> Iterator[int]:
    return map(Window.places, windows, lengths)
