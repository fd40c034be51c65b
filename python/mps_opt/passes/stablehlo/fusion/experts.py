"""Fuses products in which each row has its own matrix, as in a mixture of experts."""

from jaxlib.mlir import ir

from ....analysis.ranges import value_range
from ....dialects import hlo, mps
from ....dialects.access import attributes_of
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr, enum_attr, producer
from ....ir.types import type_of
from ....matching.algebra import both_orders
from ....matching.axes import Dim, among, arrange, flatten, leaves, new_dims, without
from ....matching.reductions import Reduction
from ....matching.view import FUSED_DTYPES, Site, Term, at_site, feeds_only, once_per_site, promote
from ....rewrite.driver import require
from .screens import may_route_rows


@once_per_site
def _dot_at(site: Site) -> Reduction | None:
    if not may_route_rows(site) or site.term.name != "dot_general":
        return None
    dot = Reduction.of(site.term, "add")
    if dot is None or any(x.dtype not in FUSED_DTYPES for x in dot.operands):
        return None
    return dot


@at_site
def gather_matmul(site: Site) -> Tensor | None:
    """a · stack[indices]."""
    if (dot := _dot_at(site)) is None:
        return None
    for a, b in both_orders(dot.operands):
        if b.name != "mps.gather" or not _takes_whole_entries(b.op):
            continue
        stack, indices, *fill = Tensor.operands(b.op)
        grid, entry = b.dims[: indices.ndim], b.dims[indices.ndim :]
        inner, columns = among(flatten(entry), a.axes), without(flatten(entry), a.axes)
        # A gradient also sums over the matrices that one row was sent to.
        picks = among(flatten(grid), dot.axes)
        if {*inner, *picks} != set(dot.axes) or not inner or not columns or stack.size == 0:
            continue
        dtype, count = promote(site.dtype, a.dtype, b.dtype), stack.shape[0]
        reach = value_range(indices.value)
        require(not fill or reach.within(0, count - 1), "an index out of range gives a fill")
        is_spared = feeds_only(b.value, site.op, "stablehlo.dot_general")
        require(is_spared, "the gathered matrices are needed elsewhere")
        require(stack.dtype == b.dtype == dtype, "every matrix would have to be converted")
        if not reach.within(-(2**31), 2**31 - 1):
            indices = hlo.elementwise("clamp", max(reach.low, -count), indices, count - 1)
        indices = indices.astype(dtypes.I32)
        if attr(b.op, "wrapped_axes") and reach.low < 0:
            indices = hlo.select(hlo.compare(indices, "LT", 0), indices + count, indices)
        rows, [which] = among(without(site.axes, b.axes), a.axes), new_dims([count])
        result = mps.gather_matmul(
            a.tensor([*grid, rows, inner], dtype, compact=True),
            arrange(stack, [which, *entry], [which, inner, columns]),
            indices,
        )
        if not picks:
            return site.result(result, [*grid, rows, columns])
        each = arrange(result.astype(dtypes.F32), [*grid, rows, columns], [picks, *site.dims])
        return hlo.reduce("add", each, [0], 0).astype(site.dtype)
    return None


def _takes_whole_entries(gather: ir.OpView) -> bool:
    addressing = attributes_of(gather)
    return (
        addressing["axes"] == (0,)
        and addressing["windows"] == (1,)
        and not addressing["batch_axes"]
    )


@at_site
def ragged_matmul(site: Site) -> Tensor | None:
    """select(starts[g] <= row < ends[g], a[row, k], 0) · b[g, k, column]."""
    if (dot := _dot_at(site)) is None:
        return None
    for masked, b in both_orders(dot.operands):
        if masked.name != "select" or masked.args[0].name != "and" or masked.args[2].scalar != 0:
            continue
        a, groups = masked.args[1], groups_of(masked.args[0])
        if groups is None:
            continue
        sizes, group, rows = groups
        inner, columns = without(dot.axes, group), without(site.axes, rows)
        if set(a.axes) != {*rows, *inner} or set(b.axes) != {*group, *inner, *columns}:
            continue
        if not (set(group) <= set(dot.axes) and set(rows) <= set(site.axes)):
            continue
        dtype = promote(site.dtype, masked.dtype, b.dtype)
        matrix = a.tensor([rows, inner]).astype(masked.dtype).astype(dtype)
        result = mps.ragged_matmul(matrix, b.tensor([group, inner, columns], dtype), sizes)
        return site.result(result, [rows, columns])
    return None


def groups_of(mask: Term) -> tuple[Tensor, Dim, Dim] | None:
    """The sizes, and the axes of groups and of rows, if the mask gives each group a run of rows."""
    tests = {enum_attr(x.op, "comparison_direction"): x for x in mask.args if x.name == "compare"}
    if tests.keys() != {"LE", "LT"}:
        return None
    (starts, row), (same_row, ends) = tests["LE"].args, tests["LT"].args
    rows = _counted_axes(row)
    if not rows or rows != _counted_axes(same_row) or ends.name != "mps.cumulative":
        return None
    sizes = Tensor(ends.op.operands[0])
    is_sum = attr(ends.op, "kind") == "sum" and not attr(ends.op, "reverse")
    if not is_sum or sizes.ndim != 1 or sizes.dtype != dtypes.I32 or starts.axes != ends.axes:
        return None
    require(_are_starts(starts.value, ends.value), "a group does not start where the last one ends")
    return sizes, ends.axes, rows


def _counted_axes(term: Term) -> Dim:
    return leaves(term.dims[attr(term.op, "iota_dimension")]) if term.name == "iota" else ()


def _are_starts(starts: ir.Value, ends: ir.Value) -> bool:
    """ends - sizes, or a zero and then all but the last of the ends."""
    if (difference := producer(starts, "stablehlo.subtract")) is not None:
        return list(difference.operands) == [ends, ends.owner.operands[0]]
    joined = producer(starts, "stablehlo.concatenate")
    if joined is None or len(joined.operands) != 2 or type_of(joined.operands[0]).shape != (1,):
        return False
    earlier = producer(joined.operands[1], "stablehlo.slice")
    if earlier is None or earlier.operands[0] != ends or hlo.splat_value(joined.operands[0]) != 0:
        return False
    return attr(earlier, "start_indices") == (0,) and attr(earlier, "strides") == (1,)
