"""Gives every dynamic dimension of a function a size, in terms of those of its arguments."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects.hlo import DotDimensions
from ....dialects.windows import Window, windows_of
from ....errors import UnsupportedError
from ....ir import sizes
from ....ir.locations import describe
from ....ir.ops import attr, blocks, body, enum_attr, producer, terminator
from ....ir.sizes import Size, identical, proven
from ....ir.spans import Span
from ....ir.types import Shape
from .contents import Contents, settled

# Marks the value of one of JAX's dimension variables, whose name it holds.
NAMING = "mps.name_of_size"


class _Learned(Exception):
    """More is known about the symbols, so the sizes that were worked out have simpler forms."""


class Inference:
    """Starts with a symbol for each dimension, and merges them as the program demands."""

    def __init__(self, function: ir.OpView) -> None:
        self._function = function
        self._fresh = (f"_{number}" for number in itertools.count())
        self._arguments = {
            x: tuple(sizes.symbol(next(self._fresh)) if n is None else n for n in declared)
            for x in body(function).arguments
            if (declared := declared_shape(x)) is not None
        }
        # Each is at least 0.
        self.constraints: list[int] = []
        self.shapes: dict[ir.Value, Shape] = {}
        self.contents = Contents()
        # The values whose contents hold even where integers wrap around.
        self.exact: set[ir.Value] = set()

    def run(self) -> None:
        with sizes.given(lambda: self.constraints):
            self._until_settled()
            unnamed = [name for name in self.symbols if name.startswith("_")]
            names = (name for n in itertools.count() if (name := f"n{n}") not in self.symbols)
            if unnamed:
                self._replace({old: sizes.symbol(next(names)) for old in unnamed})
                self._until_settled()

    def _until_settled(self) -> None:
        while True:
            self.shapes, self.contents = dict(self._arguments), Contents()
            with contextlib.suppress(_Learned):
                self._visit_block(body(self._function))
                return

    @property
    def symbols(self) -> list[str]:
        return sizes.symbols_of(*(size for shape in self._arguments.values() for size in shape))

    # What the program demands of its sizes

    def require(self, margin: int) -> None:
        if not proven(margin) and not any(identical(margin, x) for x in self.constraints):
            if proven(-margin - 1):
                raise UnsupportedError(f"it needs {sizes.condition(margin)}, which never holds")
            self.constraints.append(margin)
            raise _Learned

    def equate(self, a: int, b: int) -> None:
        gap = a - b
        # The symbol to go is the newest that has no name.
        for name in sorted(sizes.symbols_of(gap), key=_age, reverse=True):
            line = sizes.linear_in(gap, name)
            if line and (value := sizes.exact_quotient(-line[1], line[0])) is not None:
                self._replace({name: value})
                raise _Learned
        for _, kind, operands in sizes.atoms_of(gap):
            if kind == "//" and not isinstance(operands[1], Size):
                self._divide_evenly(gap, *operands)
        self.require(gap)
        self.require(-gap)

    def _divide_evenly(self, gap: int, size: int, by: int) -> None:
        """If `gap` is a remainder, makes a symbol of its quotient."""
        for left_over in range(by) if by <= 1024 else [0]:
            is_remainder = any(identical(x, size % by - left_over) for x in (gap, -gap))
            for name in sizes.symbols_of(size) if is_remainder else ():
                if (line := sizes.linear_in(size, name)) and line[0] == 1:
                    # The quotient may be 0, and a symbol may not.
                    quotient = (
                        sizes.symbol(next(self._fresh)) + int(sizes.bounds(size // by)[0]) - 1
                    )
                    self._replace({name: by * quotient + left_over - line[1]})
                    raise _Learned

    def _replace(self, values: dict[str, int]) -> None:
        change = functools.partial(sizes.substituted, values=values)
        self._arguments = {x: tuple(map(change, shape)) for x, shape in self._arguments.items()}
        earlier = [*map(change, self.constraints), *(value - 1 for value in values.values())]
        self.constraints.clear()
        for margin in earlier:
            with contextlib.suppress(_Learned):
                self.require(margin)

    def _name(self, size: int, name: str) -> None:
        """JAX's variable of this name is `size`, and so is at least 1."""
        if name.isidentifier() and not name.startswith("_") and name not in self.symbols:
            for old in sizes.symbols_of(size):
                if old.startswith("_") and (line := sizes.linear_in(size, old)) and line[0] == 1:
                    self.require(size - 1)
                    self._replace({old: sizes.symbol(name) - line[1]})
                    raise _Learned

    def _assert(self, condition: ir.Value) -> None:
        op = producer(condition, "stablehlo.compare")
        sides = [self.contents.whole(x) for x in op.operands] if op else [None]
        direction = op and enum_attr(op, "comparison_direction")
        if direction == "EQ" and None not in sides:
            self.equate(*(side[0] for side in sides))  # type: ignore[index]
        elif op and direction in ("GE", "LE") and None not in sides:
            left, right = (self.known(x)[0] for x in op.operands)
            self.require(left - right if direction == "GE" else right - left)
        else:
            self.require(self.known(condition)[0] - 1)

    def known(self, value: ir.Value) -> tuple[int, ...]:
        if (elements := self.contents.whole(value)) is None:
            raise UnsupportedError("a shape depends on data, and not only on the arguments' shapes")
        return elements

    def same(self, *shapes: Shape) -> Shape:
        for shape in shapes[1:]:
            for a, b in zip(shapes[0], shape, strict=True):
                if not identical(a, b):
                    self.equate(a, b)
        return shapes[0]

    # The walk

    def _visit_block(self, block: ir.Block) -> None:
        for x in block.arguments:
            if x not in self.shapes:
                self._record(x, None)
        for op in block.operations:
            try:
                self._visit(op)
            except UnsupportedError as error:
                if error.location:
                    raise
                raise UnsupportedError(
                    f"{op.name}: {error.message}", describe(op.location)
                ) from None

    def _visit(self, op: ir.OpView) -> None:
        name = op.name.removeprefix("stablehlo.")
        if name == "custom_call":
            name = f"@{attr(op, 'call_target_name').removeprefix('stablehlo.')}"
        if name == "while":
            for block in blocks(op):
                for argument, value in zip(block.arguments, op.operands, strict=True):
                    self._record(argument, self.shapes.get(value))
                self._carry_sizes(op, block)
        for block in blocks(op):
            self._visit_block(block)
        if name == "@shape_assertion":
            self._assert(op.operands[0])
        elif name == f"@{NAMING}":
            self._name(self.known(op.operands[0])[0], attr(op, "backend_config"))
        elif name == "get_dimension_size":
            self.contents[op.result] = [self.shapes[op.operands[0]][attr(op, "dimension")]]
        found: Sequence[Shape | None] = [None] * len(op.results)
        if any(map(is_dynamic, (*op.operands, *op.results))) and len(op.results):
            rule = RULES.get(name, _by_shape_operands if name[0] == "@" else None)
            if (
                rule is None
                and op.name.startswith(("stablehlo.", "chlo."))
                and name in _ELEMENTWISE
            ):
                rule = _elementwise
            if rule is not None:
                given: list[Any] = list(map(self.shapes.get, op.operands))
                inferred: Any = rule(self, op, *given)
                found = [inferred] * len(op.results) if isinstance(inferred, tuple) else inferred
        for result, shape in zip(op.results, found, strict=True):
            self._record(result, shape)
        self.contents.visit(op)

    def _carry_sizes(self, loop: ir.OpView, block: ir.Block) -> None:
        step = body(loop, 1)
        carried = zip(
            block.arguments, loop.operands, step.arguments, terminator(step).operands, strict=True
        )
        for argument, start, before, after in carried:
            if before == after and start in self.contents:
                self.contents[argument] = self.contents[start]

    def _record(self, value: ir.Value, shape: Shape | None) -> None:
        if (declared := declared_shape(value)) is None:
            if isinstance(value.type, ir.UnrankedTensorType):
                raise UnsupportedError("it has an array of unknown rank")
            return
        if shape is None and None in declared:
            raise UnsupportedError("it cannot have symbolic sizes")
        shape = declared if shape is None else tuple(map(settled, shape))
        fixed = tuple(found if n is None else n for n, found in zip(declared, shape, strict=True))
        self.shapes[value] = self.same(fixed, shape)
        for size in shape:
            self.require(size)


def _age(name: str) -> int:
    return int(name[1:]) if name.startswith("_") else -1


def declared_shape(value: ir.Value) -> tuple[Any, ...] | None:
    """With None for each dynamic dimension."""
    if not isinstance(declared := value.type, ir.RankedTensorType):
        return None
    return tuple(None if size < 0 else size for size in declared.shape)


def is_dynamic(value: ir.Value) -> bool:
    return isinstance(value.type, ir.ShapedType) and not value.type.has_static_shape


# Rules. Each takes the shapes of the operands, and gives one for all the results or a list.

Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}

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


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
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
