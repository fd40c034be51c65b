"""Tells when no large fusion lies across a folded layer's edges, so that it needs no witness."""

import numpy as np
from jaxlib.mlir import ir

from ....analysis.fixed_arguments import is_fixed
from ....ir.ops import body, operations
from .listing import Column, Listing, Part

_ADD = "stablehlo.add"
# The lowering chooses a layout for all that lies between two of these.
_WINDOWS = frozenset(
    {"stablehlo.convolution", "stablehlo.reduce_window", "stablehlo.select_and_scatter"}
)


def meet_only_in_a_residual(listing: Listing, parts: list[Part], columns: set[Column]) -> bool:
    """Whether each layer reads only arguments, and a sum to which it adds for the next layer.

    Such a sum has several readers, so no rewrite takes it apart. `columns` are what differs between
    the layers' reads. A fixed argument does not count, since fusion may read its numbers.
    """
    if _has_windows([op for part in parts for op in listing.ops[part.starts[0] :][: part.length]]):
        return False
    readers = np.bincount(listing.reads)
    return all(
        _are_plain_arguments(listing, column)
        or (readers[list(column)].min() > 1 and _is_residual(listing, column))
        for column in columns
    )


def _has_windows(ops: list[ir.Operation]) -> bool:
    function = ops[0].parent
    others = [each for each in body(function.parent).operations if each.operation != function]
    inside = (op for outer in (*ops, *others) if len(outer.regions) for op in operations(outer))
    return any(op.name in _WINDOWS for op in (*ops, *inside))


def _are_plain_arguments(listing: Listing, column: Column) -> bool:
    first = listing.values[column[0]]
    return max(column) < listing.argument_count and not is_fixed(ir.BlockArgument(first))


def _is_residual(listing: Listing, column: Column) -> bool:
    is_forward = column[0] < column[1]
    before, after = sorted(column[-2:] if is_forward else column[:2])
    enters = listing.definers[column[0]]
    if is_forward and enters >= 0 and listing.ops[enters].name != _ADD:
        return False
    pending = {after}
    while pending and (value := max(pending)) > before:
        pending.remove(value)
        if listing.ops[at := listing.definers[value]].name == _ADD:
            pending.update(listing.reads[listing.first_read[at] : listing.first_read[at + 1]])
    return before in pending
