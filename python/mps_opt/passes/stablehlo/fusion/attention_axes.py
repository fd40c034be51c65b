"""Decides which axes of an attention are the kernel's batch, heads, queries and features."""

from typing import NamedTuple

from ....ir.sizes import proven, typical
from ....matching.axes import Axis, Dim, among, extent, flatten, leaves, without
from ....matching.view import Term
from .scores import Scores

# Metal's one-token kernel serves a few query heads per key head.
_MAX_GROUP = 8


class Roles(NamedTuple):
    batch: Dim
    kv_heads: Dim
    # Query heads that share one head of keys and values.
    groups: Dim
    queries: Dim
    keys: Dim
    features: Dim
    value_features: Dim

    @property
    def heads(self) -> Dim:
        return self.kv_heads + self.groups

    @property
    def q(self) -> list[Dim]:
        return [self.batch, self.heads, self.queries, self.features]

    @property
    def k(self) -> list[Dim]:
        return [self.batch, self.kv_heads, self.keys, self.features]

    @property
    def v(self) -> list[Dim]:
        return [self.batch, self.kv_heads, self.keys, self.value_features]

    @property
    def scores(self) -> list[Dim]:
        return [self.batch, self.heads, self.queries, self.keys]

    @property
    def result(self) -> list[Dim]:
        return [self.batch, self.heads, self.queries, self.value_features]


def assign_roles(result: Dim, scores: Scores, values: Dim, keys: Dim, sink: Term | None) -> Roles:
    """Any choice between batch and heads, or groups and queries, is right. Some copy less.

    `result` and `values` are the axes of the attention's result and of v.
    """
    masked = leaves(axis for step in scores.steps for axis in step.term.axes)
    sunk = sink.axes if sink else ()
    scaled = leaves(axis for term, _ in scores.factors.factors for axis in term.axes)
    value_features = without(result, {*scores.q.axes, *scores.k.axes, *masked, *sunk, *scaled})
    rows = without(result, value_features)
    shared = among(dict.fromkeys([*scores.k.axes, *values]), rows)
    own = without(rows, shared)

    queries = _query_axes(scores, without(own, sunk), shared, masked)
    groups = without(own, queries)
    shared_dims = [found for dim in scores.dot.result.dims if (found := among(dim, shared))]
    last = max(shared_dims, key=lambda dim: shared.index(dim[-1]), default=())
    if len(shared_dims) == 1 and groups and among(masked, last):
        last = ()
    kv_heads = among(shared, {*last, *sunk})
    features = among(dict.fromkeys([*scores.q.axes, *scores.dot.axes]), scores.dot.axes)
    return Roles(
        without(shared, kv_heads), kv_heads, groups, queries, leaves(keys), features, value_features
    )


def _query_axes(scores: Scores, candidates: Dim, shared: Dim, masked: Dim) -> Dim:
    """Of the axes that only q has, those that best serve as its positions."""
    dims = [among(dim, candidates) for dim in scores.dot.result.dims]
    beside_a_head = {
        axis
        for dim in (*scores.dot.result.dims, *scores.q.dims)
        if among(dim, shared)
        for axis in among(dim, candidates)
        if proven(_MAX_GROUP - axis.size) and axis not in masked
    }
    dims = [found for dim in dims if (found := without(dim, beside_a_head))]

    def suitability(dim: tuple[Axis, ...]) -> tuple[int, int]:
        # A mask lists its axes as heads, queries, keys.
        return max((masked.index(axis) for axis in dim if axis in masked), default=-1), typical(
            extent(dim)
        )

    return flatten([max(dims, key=suitability, default=())])
