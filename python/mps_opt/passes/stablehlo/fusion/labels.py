"""Recognises one class for each row: gathered, scattered into zeros, or compared with an iota."""

from typing import NamedTuple

from ....dialects import hlo
from ....dialects.access import attributes_of, group_operands
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr, enum_attr
from ....matching.algebra import both_orders
from ....matching.axes import Axis, Dim, Layout, among, leaves
from ....matching.view import Term
from ..idioms.bodies import counts_along


class Labels(NamedTuple):
    indices: Term
    # Whether a negative one counts from the end.
    wraps: bool = False
    # What a scatter puts at each label, or what a gather gives for one out of range.
    updates: Term | None = None

    def tensor(self, rows: Layout, count: int) -> Tensor:
        x = self.indices.tensor(rows)
        return hlo.select(hlo.compare(x, "LT", 0), x + count, x) if self.wraps else x


def one_hot_labels(test: Term, classes: Dim) -> Labels | None:
    if test.name != "compare" or enum_attr(test.op, "comparison_direction") != "EQ":
        return None
    for iota, labels in both_orders(test.args):
        counts = (
            iota.name == "iota" and leaves(iota.dims[attr(iota.op, "iota_dimension")]) == classes
        )
        if counts and labels.dtype == dtypes.I32 and not among(labels.axes, classes):
            return Labels(labels)
    return None


def scattered_labels(term: Term, classes: Dim) -> Labels | None:
    if not adds_to_zeros(term) or attr(term.op, "clip"):
        return None
    table, indices, updates = group_operands(term.op, Tensor.operands(term.op))
    if (found := _addressed(term, table, indices)) is None:
        return None
    axis, labels, rows = found
    if leaves(term.dims[axis]) != classes:
        return None
    grid: list[Dim] = [()] * labels.ndim
    for own, position in rows.items():
        grid[position] = term.dims[own]
    shape = updates.shape
    if any(
        size != 1 and not dim for size, dim in zip(shape, [*grid, *[()] * len(shape)], strict=False)
    ):
        return None
    each = Term(updates.value, [*grid, *[()] * (updates.ndim - len(grid))])
    return _labels(term, axis, labels, grid)._replace(updates=_past_unit_scatter(each))


def gathered_labels(term: Term) -> tuple[Term, Dim, Labels] | None:
    """The table, the axes of its classes, and the labels."""
    table, indices, fill = group_operands(term.op, Tensor.operands(term.op))
    if (found := _addressed(term, table, indices)) is None:
        return None
    axis, labels, rows = found
    classes, grid = (Axis(table.shape[axis]),), list(term.dims[: labels.ndim])
    dims = [classes if a == axis else grid[rows[a]] if a in rows else () for a in range(table.ndim)]
    outside = None if fill is None else Term(fill.value, ())
    return (
        Term(table.value, dims),
        classes,
        _labels(term, axis, labels, grid)._replace(updates=outside),
    )


def adds_to_zeros(term: Term) -> bool:
    if term.name != "mps.scatter" or attr(term.op, "method") != "add":
        return False
    return hlo.splat_value(term.op.operands[0]) == 0


def _addressed(
    term: Term, table: Tensor, indices: list[Tensor]
) -> tuple[int, Tensor, dict[int, int]] | None:
    """The axis of the classes, the labels, and the axis of the grid that each other one follows."""
    options = attributes_of(term.op)
    rows = dict(zip(options["batch_axes"] or (), options["batch_dims"] or (), strict=True))
    others = []
    for axis, index in zip(options["axes"], indices, strict=True):
        is_vector = index.size == table.shape[axis] and index.size in index.shape
        if is_vector and counts_along(index.value, index.shape.index(index.size)):
            rows[axis] = index.shape.index(index.size)
        else:
            others.append((axis, index))
    if len(others) != 1 or set(options["windows"]) != {1} or len(set(rows.values())) < len(rows):
        return None
    [(axis, labels)] = others
    is_covered = all(a == axis or a in rows or size == 1 for a, size in enumerate(table.shape))
    return (
        (axis, labels, rows)
        if is_covered and labels.dtype == dtypes.I32 and table.shape[axis] not in (0, 1)
        else None
    )


def _labels(term: Term, axis: int, labels: Tensor, grid: list[Dim]) -> Labels:
    own = [dim if size != 1 else () for dim, size in zip(grid, labels.shape, strict=True)]
    return Labels(Term(labels.value, own), axis in attr(term.op, "wrapped_axes", ()))


def _past_unit_scatter(term: Term) -> Term:
    """The gradient of the `take(0)` with which Optax drops an axis of size 1."""
    if not adds_to_zeros(term) or attr(term.op, "clip"):
        return term
    table, indices, updates = group_operands(term.op, Tensor.operands(term.op))
    axes = attr(term.op, "axes")
    is_first = len(axes) == 1 and not indices[0].ndim and hlo.splat_value(indices[0].value) == 0
    if not is_first or table.shape[axes[0]] != 1:
        return term
    return Term(updates.value, [*term.dims[: axes[0]], *term.dims[axes[0] + 1 :]])
