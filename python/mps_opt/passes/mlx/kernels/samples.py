"""A kernel's plain calls for its first few lanes, which a trial can afford to run."""

from jaxlib.mlir import ir

from ....dialects.array import Array
from ....dialects.build import TO_ATTRIBUTE
from ....ir.ops import attr, attributes, body, terminator
from ....ir.types import TensorType, to_mlir
from .axes import Axes, Axis
from .graph import Body, Var

# The attributes that have an entry for each axis of the result, which along a lane is its size.
_SIZES = ("shape", "slice_size", "stops")


def define_sample(name: str, function: ir.OpView, calls: Body, share: float) -> float | None:
    """Adds a function of the same inputs that gives the start of each result.

    It does about `share` of the work. Returns the exact share, or None if there are no lanes.
    """
    if not _lane_of_the_largest(Axes(calls.calls), calls):
        return None
    sample = function.clone(ir.InsertionPoint(function)).opview
    calls = Body(body(sample))
    axes = Axes(calls.calls)
    found = _lane_of_the_largest(axes, calls)
    assert found is not None
    lane, extent = found
    # With one lane, the axis would broadcast.
    kept = min(extent, max(2, int(extent * share)))

    def shortened(x: Var) -> TensorType:
        sizes = zip(x.shape, axes.lanes(x), strict=True)
        return TensorType(tuple(kept if own == lane else n for n, own in sizes), x.dtype)

    for call in (inner for outer in calls.calls for inner in outer.nested()):
        for x in (*call.results, *(x for region in call.regions for x in region.arguments)):
            x.value.set_type(to_mlir(shortened(x)))
        shape = shortened(call.results[0]).shape if call.results else ()
        for key in attributes(call.op).keys() & _SIZES:
            sizes = zip(attr(call.op, key), axes.lanes(call.results[0]), strict=True)
            call.op.attributes[key] = TO_ATTRIBUTE["ints"](
                [kept if x == lane else n for n, x in sizes]
            )
        if call.name == "arange":
            call.op.attributes["stop"] = TO_ATTRIBUTE["int"](shape[0])
    with ir.InsertionPoint.at_block_begin(body(sample)), sample.location:
        for x in calls.arguments:
            uses = [(use.owner, use.operand_number) for use in x.value.uses]
            start = Array(x.value)[tuple(map(slice, shortened(x).shape))]
            for user, number in uses:
                user.operands[number] = start.value
    gives = [value.type for value in terminator(body(sample)).operands]
    signature = ir.FunctionType.get([x.value.type for x in calls.arguments], gives)
    sample.attributes["function_type"] = ir.TypeAttr.get(signature)
    sample.attributes["sym_name"] = ir.StringAttr.get(name)
    return kept / extent


def _lane_of_the_largest(axes: Axes, calls: Body) -> tuple[Axis, int] | None:
    """The longest lane axis of the largest array that the plain calls make."""
    made = [x for outer in calls.calls for call in outer.nested() for x in call.results]
    largest = max(made, key=lambda x: x.size)
    lanes = [(x, n) for x, n in zip(axes.lanes(largest), largest.shape, strict=True) if x]
    return max(lanes, key=lambda lane: lane[1], default=None)
