"""Tells when no large fusion lies across a folded layer's edges, so that it needs no witness."""

from jaxlib.mlir import ir

from ....analysis.fixed_arguments import is_fixed
from ....ir.ops import body, operations
from .listing import Column, Listing
from .wiring import COLLECTORS, Stack

_SUMS = ("stablehlo.add", "mps.addmm")
# What may start a residual: no fusion looks into these for one.
_OPAQUE = (*_SUMS, "stablehlo.gather", "mps.gather")
# The lowering chooses a layout for all that lies between two of these.
_WINDOWS = frozenset(
    {"stablehlo.convolution", "stablehlo.reduce_window", "stablehlo.select_and_scatter"}
)


def needs_no_witness(listing: Listing, stack: Stack) -> bool:
    """Whether each layer reads only arguments, and a sum to which it adds for the next layer.

    Such a sum has several readers, so no rewrite takes it apart. A fixed argument does not count,
    since fusion may read its numbers.
    """
    columns = {column for wiring in stack.wirings for column in wiring.parameters.values()}
    ops = [op for part in stack.parts for op in listing.ops[part.starts[0] :][: part.length]]
    return (
        all(_are_plain_arguments(listing, each) or _is_residual(listing, each) for each in columns)
        and all(_stays_apart(listing, read) for read in stack.outside_reads)
        and not _has_windows(ops)
    )


def _stays_apart(listing: Listing, read: int) -> bool:
    """Whether the op that makes this read would leave the layer's value as it is."""
    value = listing.reads[read]
    return bool(
        listing.read_counts[value] > 1
        or listing.ops[listing.readers[read]].name in COLLECTORS
        or listing.ops[listing.definers[value]].name in _SUMS
    )


def _has_windows(ops: list[ir.Operation]) -> bool:
    function = ops[0].parent
    others = [each for each in body(function.parent).operations if each.operation != function]
    inside = (op for outer in (*ops, *others) if len(outer.regions) for op in operations(outer))
    return any(op.name in _WINDOWS for op in (*ops, *inside))


def _are_plain_arguments(listing: Listing, column: Column) -> bool:
    arguments = (ir.BlockArgument(listing.values[number]) for number in column)
    return max(column) < listing.argument_count and not any(map(is_fixed, arguments))


def _is_residual(listing: Listing, column: Column) -> bool:
    if listing.read_counts[list(column)].min() <= 1:
        return False
    is_forward = column[0] < column[1]
    before, after = sorted(column[-2:] if is_forward else column[:2])
    enters = listing.definers[column[0]]
    if is_forward and enters >= 0 and listing.ops[enters].name not in _OPAQUE:
        return False
    pending = {after}
    while pending and (value := max(pending)) > before:
        pending.remove(value)
        if listing.ops[at := listing.definers[value]].name in _SUMS:
            pending.update(listing.reads[listing.first_read[at] : listing.first_read[at + 1]])
    return before in pending
