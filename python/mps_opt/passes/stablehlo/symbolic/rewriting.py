"""Replaces the ops that take their shapes as operands, once the sizes are known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....analysis.evaluate import clamped_window
from ....analysis.ranges import dtype_range
from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....dialects.windows import Window
from ....errors import UnsupportedError
from ....ir import dtypes, sizes
from ....ir.entry import update_signature
from ....ir.locations import describe
from ....ir.ops import attr, attributes, body, producer, terminator, walk
from ....ir.sizes import identical, is_symbolic, larger
from ....ir.types import TensorType, to_mlir, type_of
from ..idioms.reducers import KINDS, is_identity
from ..idioms.windows import scan_of
from . import rules
from .contents import settled
from .inference import NAMING, Inference, is_dynamic

Rewrite = Callable[..., Tensor | Sequence[Tensor] | None]
_REWRITES: dict[str, Rewrite] = {}


def rewrite(function: ir.OpView, inference: Inference) -> None:
    for value, shape in inference.shapes.items():
        if is_dynamic(value):
            dtype = dtypes.BY_MLIR_NAME.get(str(value.type.element_type))
            if dtype is None:
                raise UnsupportedError(f"the element type of {value.type} is not supported")
            value.set_type(to_mlir(TensorType(shape, dtype)))
    update_signature(function, [x.type for x in terminator(body(function)).operands])
    # Ops are erased last, since what is known is kept by their results.
    ops, replaced = walk(function), []
    numbers = _sizes_as_data(ops, inference)
    for op in ops:
        name = op.name.removeprefix("stablehlo.")
        if name == "custom_call":
            name = f"@{attr(op, 'call_target_name').removeprefix('stablehlo.')}"
        found: Any = None
        with ir.InsertionPoint(op), op.location:
            if len(op.results) == 1 and op.result in numbers:
                shape, dtype = type_of(op.result)
                found = hlo.constant(numbers[op.result], dtype).broadcast_to(shape)
            elif name in _REWRITES or "indices_of_shape_operands" in op.attributes:
                try:
                    found = _REWRITES.get(name, _without_shape_operands)(inference, op)
                except UnsupportedError as error:
                    raise UnsupportedError(
                        f"{op.name}: {error.message}", describe(op.location)
                    ) from None
        if found is not None:
            replaced.append((op, [found] if isinstance(found, Tensor) else found))
    for op, results in reversed(replaced):
        for old, new in zip(op.results, results, strict=True):
            old.replace_all_uses_with(new.value)
    for op, _ in reversed(replaced):
        op.erase()


def _sizes_as_data(ops: Sequence[ir.OpView], inference: Inference) -> dict[ir.Value, int]:
    """The scalars that sizes alone decide. Arithmetic that could wrap stays in the program."""
    extents = {size for shape in inference.shapes.values() if is_symbolic(shape) for size in shape}
    exact, found = inference.exact, {}
    for op in ops:
        if len(op.results) != 1 or (elements := inference.contents.get(op.result)) is None:
            continue
        if any(x is None for x in elements):
            continue
        limits, is_size = (
            dtype_range(type_of(op.result).dtype),
            op.name == "stablehlo.get_dimension_size",
        )
        fits = all(
            limits.low <= low and high <= limits.high for low, high in map(sizes.bounds, elements)
        )
        is_extent = all(isinstance(x, sizes.Size) and x in extents for x in elements)
        if is_size or is_extent or (fits and exact.issuperset(op.operands)):
            exact.add(op.result)
            is_flag = type_of(op.result).dtype == dtypes.BOOL and is_symbolic(elements)
            if len(elements) == 1 and len(op.operands) and not is_flag:
                found[op.result] = elements[0]
    return found


def _rewrites(*names: str) -> Callable[[Rewrite], Rewrite]:
    def register(function: Rewrite) -> Rewrite:
        _REWRITES.update(dict.fromkeys(names, function))
        return function

    return register


@_rewrites("@shape_assertion", f"@{NAMING}")
def _nothing(inference: Inference, op: ir.OpView) -> list[Tensor]:
    return []


@_rewrites("dynamic_reshape")
def _reshape(inference: Inference, op: ir.OpView) -> Tensor:
    return hlo.create("reshape", type_of(op.result), [Tensor(op.operands[0])])


@_rewrites("dynamic_iota")
def _iota(inference: Inference, op: ir.OpView) -> Tensor:
    shape, dtype = type_of(op.result)
    return hlo.iota(shape, attr(op, "iota_dimension"), dtype)


@_rewrites("dynamic_broadcast_in_dim")
def _broadcast(inference: Inference, op: ir.OpView) -> Tensor:
    shape = type_of(op.result).shape
    return Tensor(op.operands[0]).broadcast_in_dim(shape, attr(op, "broadcast_dimensions"))


@_rewrites("real_dynamic_slice")
def _slice(inference: Inference, op: ir.OpView) -> Tensor:
    x, shape = Tensor(op.operands[0]), type_of(op.result).shape
    if (spans := rules.slice_of(inference, op)) is not None:
        return x[tuple(span.as_slice() for span in spans)]
    starts = op.operands[1]
    if (clamp := producer(starts, "stablehlo.clamp")) is not None:
        limits = [inference.contents.whole(clamp.operands[k]) for k in (0, 2)]
        wanted = [[0] * x.ndim, [n - size for n, size in zip(x.shape, shape, strict=True)]]
        if all(a and all(map(identical, a, b)) for a, b in zip(limits, wanted, strict=True)):
            starts = clamp.operands[1]
    scalars = [_entry(Tensor(starts), axis) for axis in range(x.ndim)]
    return hlo.create("dynamic_slice", (shape, x.dtype), [x, *scalars], slice_sizes=hlo.ints(shape))


def _entry(vector: Tensor, index: int) -> Tensor:
    joined = producer(vector.value, "stablehlo.concatenate")
    if joined is not None and len(joined.operands) == vector.size:
        return Tensor(joined.operands[index]).reshape(())
    return vector[index : index + 1].reshape(())


@_rewrites("dynamic_slice")
def _dynamic_slice(inference: Inference, op: ir.OpView) -> Tensor | None:
    source, *starts = op.operands
    if not is_dynamic(source) or not inference.exact.issuperset(starts):
        return None
    known = [inference.known(start)[0] for start in starts]
    return Tensor(source)[clamped_window(type_of(source).shape, known, attr(op, "slice_sizes"))]


@_rewrites("gather", "dynamic_gather")
def _gather(inference: Inference, op: ir.OpView) -> Tensor | None:
    """JAX writes a slice of a symbolic axis as a gather of one window."""
    if op.name == "stablehlo.gather" and not is_dynamic(op.operands[0]):
        return None
    x, indices = Tensor(op.operands[0]), Tensor(op.operands[1])
    numbers = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    extent, axes = rules.slice_sizes_of(inference, op), numbers.start_index_map
    is_known = indices.value in inference.exact or not axes
    if is_known and identical(indices.size, len(axes)) and not numbers.operand_batching_dims:
        starts = dict(zip(axes, inference.known(indices.value), strict=True))
        window = x[clamped_window(x.shape, [starts.get(axis, 0) for axis in range(x.ndim)], extent)]
        return window.reshape(type_of(op.result).shape)
    named = attributes(op) | {"slice_sizes": hlo.ints(extent)}
    return hlo.create("gather", type_of(op.result), [x, indices], **named)


@_rewrites("dynamic_pad")
def _pad(inference: Inference, op: ir.OpView) -> Tensor:
    x, fill = Tensor.operands(op)[:2]
    return _padded(x, fill, *rules.padding_of(inference, op))


def _padded(
    x: Tensor, fill: Tensor, lows: Sequence[int], highs: Sequence[int], gaps: Sequence[int]
) -> Tensor:
    shape = [
        settled(low + size + high + gap * larger(size - 1, 0))
        for size, low, high, gap in zip(x.shape, lows, highs, gaps, strict=True)
    ]
    return hlo.create(
        "pad",
        (shape, x.dtype),
        [x, fill],
        edge_padding_low=hlo.ints(lows),
        edge_padding_high=hlo.ints(highs),
        interior_padding=hlo.ints(gaps),
    )


def _with_fixed_padding(
    x: Tensor, fill: Tensor, windows: Sequence[Window]
) -> tuple[Tensor, list[Window]]:
    """Pads the axes whose padding is symbolic, and gives the windows for what is left to do."""
    done = [w if is_symbolic((w.low, w.high)) else Window() for w in windows]
    if is_symbolic(side for w in windows for side in (w.low, w.high)):
        lows, highs, gaps = zip(*((w.low, w.high, w.base_dilation - 1) for w in done), strict=True)
        x = _padded(x, fill, lows, highs, gaps)
    return x, [
        w._replace(low=0, high=0, base_dilation=1) if w is d else w
        for w, d in zip(windows, done, strict=True)
    ]


def _padding(windows: Sequence[Window]) -> ir.Attribute:
    pairs = np.array([(window.low, window.high) for window in windows], np.int64)
    return ir.DenseElementsAttr.get(pairs.reshape(-1, 2), type=ir.IntegerType.get_signless(64))


@_rewrites("dynamic_conv")
def _convolution(inference: Inference, op: ir.OpView) -> Tensor:
    x, kernel = Tensor.operands(op)[:2]
    axes = stablehlo.ConvDimensionNumbers(
        op.attributes["dimension_numbers"]
    ).input_spatial_dimensions
    spatial = dict(zip(axes, rules.convolution_windows_of(inference, op), strict=True))
    every = [spatial.get(axis, Window()) for axis in range(x.ndim)]
    x, every = _with_fixed_padding(x, hlo.constant(0, x.dtype), every)
    windows = [every[axis] for axis in axes]
    named = attributes(op) | {
        "padding": _padding(windows),
        "lhs_dilation": hlo.ints([window.base_dilation for window in windows]),
    }
    return hlo.create("convolution", type_of(op.result), [x, kernel], **named)


@_rewrites("@dynamic_reduce_window")
def _reduce_window(inference: Inference, op: ir.OpView) -> list[Tensor]:
    module = op.operation.parent
    while module.name != "builtin.module":
        module = module.parent
    reducer = ir.SymbolTable(module)[op.attributes["called_computations"][0].value]
    count, windows = len(op.results), rules.pool_windows_of(inference, op)
    xs, inits = Tensor.operands(op)[:count], Tensor.operands(op)[count : 2 * count]
    if is_symbolic(window.size for window in windows):
        return [_running(xs, inits, windows, reducer)]
    padded = [_with_fixed_padding(x, init, windows) for x, init in zip(xs, inits, strict=True)]
    windows = padded[0][1]
    extent, strides, _, _, dilations, base_dilations = zip(*windows, strict=True)
    named = {
        "window_dimensions": hlo.ints(extent),
        "window_strides": hlo.ints(list(map(int, strides))),
        "base_dilations": hlo.ints(list(map(int, base_dilations))),
        "window_dilations": hlo.ints(list(map(int, dilations))),
        "padding": _padding(windows),
    }
    values = [*(x.value for x, _ in padded), *(x.value for x in inits)]
    types = [result.type for result in op.results]
    new = ir.Operation.create("stablehlo.reduce_window", types, values, named, regions=1)
    copy = reducer.operation.clone(ip=False)
    body(copy).append_to(new.regions[0])
    copy.erase()
    end = terminator(body(new))
    ir.Operation.create("stablehlo.return", [], list(end.operands), ip=ir.InsertionPoint(end))
    end.erase()
    return list(map(Tensor, new.results))


def _running(
    xs: Sequence[Tensor], inits: Sequence[Tensor], windows: Sequence[Window], reducer: ir.OpView
) -> Tensor:
    """A window as long as its axis is how JAX writes a running sum, and the like."""
    scan, kind = scan_of(windows, xs[0].shape), hlo.combiner(reducer)
    names = {kind: name for name, kind in KINDS.items()}
    if scan and kind in names and is_identity(kind, hlo.splat_value(inits[0].value)):
        return mps.cumulative(xs[0], names[kind], *scan)
    raise UnsupportedError("a window of a symbolic size must be a running sum, product or extreme")


@_rewrites("@dynamic_top_k")
def _top_k(inference: Inference, op: ir.OpView) -> list[Tensor]:
    x = Tensor(op.operands[0])
    return mps.top_k(x, type_of(op.results[0]).shape[-1], x.ndim - 1, "total")


def _without_shape_operands(inference: Inference, op: ir.OpView) -> list[Tensor]:
    named = attributes(op)
    dropped = set(named.pop("indices_of_shape_operands"))
    kept = [index for index in range(len(op.operands)) if index not in dropped]
    if "operand_layouts" in named:
        named["operand_layouts"] = ir.ArrayAttr.get([named["operand_layouts"][i] for i in kept])
    types = [result.type for result in op.results]
    new = ir.Operation.create(op.name, types, [op.operands[index] for index in kept], named)
    return list(map(Tensor, new.results))
