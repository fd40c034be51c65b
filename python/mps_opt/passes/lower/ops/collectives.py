"""Lowerings of collectives.

MLX reduces and gathers over all processes, and sends between two. What it lacks is composed of
those, with the usual algorithms for a ring.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxlib.mlir import ir

from ....dialects import hlo, mlx
from ....dialects.array import Array
from ....errors import UnsupportedError
from ....ir import dtypes
from ....ir.collectives import Groups, groups_of, process_count
from ....ir.ops import attr, body
from ....ir.types import TensorType, type_of
from ..driver import apply_elementwise, current_target, lowers
from .elementwise.conversions import converted

# A smaller array is sent whole to each member, which takes half as many messages.
_SMALL_BYTES = 1 << 15

# Up to this size, 16-bit floats are summed in float32. Beyond it, the bytes take most of the time.
_WIDENED_ELEMENTS = 1 << 18

Combine = Callable[[Array, Array], Array]


def _rank(processes: int) -> Array:
    return mlx.distributed_rank(processes) if processes > 1 else mlx.constant(0, dtypes.U32)


def _checked_groups(op: ir.OpView) -> Groups:
    groups, processes = groups_of(op) or [], process_count(op)
    if any(rank >= processes for group in groups for rank in group):
        raise UnsupportedError(
            f"it spans several devices, more than the {processes} that the module declares in "
            "mhlo.num_replicas or mhlo.num_partitions"
        )
    return groups


class _Team:
    """The groups of one collective. Each process has a place in its own group."""

    def __init__(self, op: ir.OpView) -> None:
        self.processes = process_count(op)
        self.groups = list(filter(None, _checked_groups(op))) or [list(range(self.processes))]
        self.size = len(self.groups[0])
        if any(len(group) != self.size for group in self.groups):
            raise UnsupportedError("its groups differ in size")
        self.is_everyone = self.size == self.processes
        self.can_send = current_target().sends_between_processes

    def pick(self, rows: Array, wanted: Callable[[list[int], int], Sequence[int]]) -> Array:
        """The rows that `wanted(group, place)` names for this process."""
        by_rank = {
            rank: list(wanted(group, place))
            for group in self.groups
            for place, rank in enumerate(group)
        }
        some = next(iter(by_rank.values()))
        table = [by_rank.get(rank, some) for rank in range(self.processes)]
        if any(row != some for row in table):
            indices = mlx.take(mlx.constant(np.array(table), dtypes.U32), _rank(self.processes), 0)
            return mlx.take(rows, indices, 0)
        if some == list(range(some[0], some[0] + len(some))):
            return rows[some[0] : some[0] + len(some)]
        return mlx.take(rows, mlx.constant(some, dtypes.U32), 0)

    def _pass_on(self, x: Array, places: int = 1) -> Array:
        pairs = [[g[i], g[(i + places) % self.size]] for g in self.groups for i in range(self.size)]
        return mlx.distributed_permute(x, pairs)

    def _by_sender(self, received: Sequence[Array]) -> Array:
        """Row s has come from s places back."""
        rows = mlx.concatenate(received)
        return self.pick(rows, lambda _, p: [(p - j) % self.size for j in range(self.size)])

    def gather(self, x: Array) -> Array:
        """The `x` of each member, stacked."""
        row = x.reshape([1, *x.shape])
        if self.size == 1:
            return row
        if self.is_everyone or not self.can_send:
            return self.pick(mlx.distributed_all_gather(x, self.processes), lambda group, _: group)
        received = [row]
        for _ in range(1, self.size):
            received.append(self._pass_on(received[-1]))
        return self._by_sender(received)

    def exchange(self, rows: Array) -> Array:
        """Row j goes to member j, and is replaced by the one that it sends."""
        if not self.can_send:
            everything = self.gather(rows).reshape([self.size**2, *rows.shape[1:]])
            return self.pick(everything, lambda _, p: range(p, self.size**2, self.size))
        ahead = self.pick(rows, lambda _, p: [(p + s) % self.size for s in range(self.size)])
        sent = [self._pass_on(ahead[s : s + 1], s) for s in range(1, self.size)]
        return self._by_sender([ahead[:1], *sent])

    def reduce_rows(self, rows: Array, kind: str | None, combine: Combine) -> Array:
        """Member j gets row j, combined over the group."""
        if not self.can_send:
            return self.pick(self.reduce(rows, kind, combine), lambda _, p: [p])
        behind = self.pick(rows, lambda _, p: [(p - 1 - s) % self.size for s in range(self.size)])
        total = behind[:1]
        for step in range(1, self.size):
            total = combine(self._pass_on(total), behind[step : step + 1])
        return total

    def reduce(self, x: Array, kind: str | None, combine: Combine) -> Array:
        """Every member gets the same bits, so that replicas do not drift apart."""
        if self.is_everyone and (native := _native_reduce(x, kind)) is not None:
            return native
        if self.size == 2 or x.size * x.dtype.itemsize <= _SMALL_BYTES or not self.can_send:
            rows = self.gather(x)
            each = (rows[place : place + 1] for place in range(self.size))
            return functools.reduce(combine, each).reshape(x.shape)
        flat, length = x.reshape([x.size]), math.ceil(x.size / self.size)
        if spare := length * self.size - x.size:
            flat = mlx.concatenate([flat, flat[:spare]])
        share = self.reduce_rows(flat.reshape([self.size, length]), kind, combine)
        return self.gather(share).reshape(flat.shape)[: x.size].reshape(x.shape)


def _native_reduce(x: Array, kind: str | None) -> Array | None:
    if x.dtype == dtypes.BOOL and kind in ("add", "maximum", "or", "and", "minimum", "multiply"):
        extreme = "maximum" if kind in ("add", "maximum", "or") else "minimum"
        numbers = _native_reduce(x.astype(dtypes.U8), extreme)
        return None if numbers is None else numbers.astype(x.dtype)
    if kind == "add":
        return mlx.distributed_all_sum(x)
    # On floats, whether MLX's maximum keeps a NaN depends on which process holds it.
    if kind in ("maximum", "minimum") and dtypes.is_integer(x.dtype):
        return (mlx.distributed_all_max if kind == "maximum" else mlx.distributed_all_min)(x)
    return None


def _reduced(
    op: ir.OpView, team: _Team, x: Array, dtype: np.dtype, how: Callable[..., Array]
) -> Array:
    """`how(x, kind, combine)` in the result's type."""
    kind = hlo.combiner(op) if len(op.regions) else "add"
    x = x if x.dtype == dtype else converted(x, dtype).broadcast_to(x.shape)

    def combine(a: Array, b: Array) -> Array:
        if kind == "add" and dtype != dtypes.BOOL:
            return a + b
        return apply_elementwise(body(op), a, b)[0].broadcast_to(a.shape)

    if team.size == 1:
        return x
    if kind == "add" and team.size > 2 and dtypes.is_float(dtype) and x.size <= _WIDENED_ELEMENTS:
        x = x.astype(dtypes.accumulator(dtype))
    return how(x, kind, combine).astype(dtype)


def _cut(x: Array, axis: int, count: int) -> Array:
    """The equal parts of an axis, stacked."""
    parts = x.reshape([*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :]])
    return parts.transpose([axis, *range(axis), *range(axis + 1, parts.ndim)])


def _join(rows: Array, axis: int) -> Array:
    shape = list(rows.shape[1:])
    shape[axis] *= rows.shape[0]
    order = [*range(1, axis + 1), 0, *range(axis + 1, rows.ndim)]
    return rows.transpose(order).reshape(shape)


def _collective(*names: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Registers the lowering of one operand, which is not empty. It takes the result's dtype."""

    def register(function: Callable[..., Array]) -> Callable[..., Array]:
        @lowers(*(f"stablehlo.{name}" for name in names))
        def each_operand(op: ir.OpView, *operands: Array) -> list[Array]:
            team, results = _Team(op), []
            if len(operands) > len(op.results) and team.size > 1:
                raise UnsupportedError("its root is not known until the program runs")
            for x, (shape, dtype) in zip(operands, map(type_of, op.results), strict=False):
                empty = TensorType(shape, dtype)
                result = function(op, team, x, dtype) if x.size else mlx.full(empty, 0)
                if result.size != math.prod(shape):
                    raise UnsupportedError(
                        f"its result spans several devices, but not the {team.size} of its group"
                    )
                results.append(result.reshape(shape))
            return results

        return function

    return register


@lowers("stablehlo.partition_id")
def partition_id(op: ir.OpView) -> Array:
    return mlx.constant(0, dtypes.U32)


@lowers("stablehlo.replica_id")
def replica_id(op: ir.OpView) -> Array:
    return _rank(process_count(op))


@_collective("all_reduce", "cross-replica-sum")
def all_reduce(op: ir.OpView, team: _Team, x: Array, dtype: np.dtype) -> Array:
    return _reduced(op, team, x, dtype, team.reduce)


@_collective("collective_reduce")
def collective_reduce(op: ir.OpView, team: _Team, x: Array, dtype: np.dtype) -> Array:
    if team.size > 1:
        raise UnsupportedError("only all_reduce combines the arrays of several processes")
    return _reduced(op, team, x, dtype, team.reduce)


@_collective("reduce_scatter")
def reduce_scatter(op: ir.OpView, team: _Team, x: Array, dtype: np.dtype) -> Array:
    rows = _cut(x, attr(op, "scatter_dimension"), team.size)
    return _reduced(op, team, rows, dtype, team.reduce_rows)


@_collective("all_gather")
def all_gather(op: ir.OpView, team: _Team, x: Array, dtype: np.dtype) -> Array:
    return _join(team.gather(x), attr(op, "all_gather_dim"))


@_collective("all_to_all")
def all_to_all(op: ir.OpView, team: _Team, x: Array, dtype: np.dtype) -> Array:
    if attr(op, "split_count") != team.size:
        raise UnsupportedError(f"it spans several devices, but not the {team.size} of its group")
    if team.size == 1:
        return x
    rows = _cut(x, attr(op, "split_dimension"), team.size)
    return _join(team.exchange(rows), attr(op, "concat_dimension"))


@_collective("collective_broadcast")
def collective_broadcast(op: ir.OpView, team: _Team, x: Array, dtype: np.dtype) -> Array:
    """The first member of each group is the source. A process in no group gets zeros."""
    members = [rank for group in team.groups for rank in group]
    return _only_in(members, team.processes, team.gather(x)[:1])


@lowers("stablehlo.collective_permute")
def collective_permute(op: ir.OpView, x: Array) -> Array:
    """A process that nobody sends to gets zeros."""
    pairs, processes = _checked_groups(op), process_count(op)
    sources = {target: source for source, target in pairs}
    if not x.size or all(source == target for source, target in pairs):
        return _only_in(list(sources), processes, x)
    if current_target().sends_between_processes:
        return mlx.distributed_permute(x, pairs)
    table = mlx.constant([sources.get(rank, 0) for rank in range(processes)], dtypes.U32)
    source = mlx.take(table, _rank(processes), 0)
    sent = mlx.take(mlx.distributed_all_gather(x, processes), source, 0)
    return _only_in(list(sources), processes, sent)


def _only_in(ranks: Sequence[int], processes: int, x: Array) -> Array:
    if len(ranks) in (0, processes):
        return x if ranks else x.like(0)
    table = mlx.constant([rank in ranks for rank in range(processes)], dtypes.BOOL)
    return mlx.select(mlx.take(table, _rank(processes), 0), x, 0)
