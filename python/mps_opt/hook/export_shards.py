"""Exports of sharded functions: what each process takes, gives and loads."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from ..ir.collectives import process_count, share_of, tiles_of
from ..ir.ops import entry_function
from .captured import identity
from .export_weights import Lowered
from .tracing import Traced, lower_jaxpr

# The tile that each rank holds, by the name of the weight.
Tiles = dict[str, np.ndarray]


def keep_shardings(traces: Sequence[Traced], examples: Sequence[Sequence[Any]]) -> bool:
    """Lowers again with the shardings of the weights and the examples, if any spans devices.

    A result is divided like the first argument of its type, so that a cache or a state can be
    passed back in. Any other is whole.
    """
    arguments = list(map(_traced_leaves, traces, examples))
    weights = [x for traced in traces for x in traced.lowering.constants]
    divided = [x for leaves in arguments for x in leaves if _sharding(x)]
    count = max(process_count(traced.lowering.module) for traced in traces)
    meshes = [sharding.mesh for sharding in map(_sharding, [*weights, *divided]) if sharding]
    if not meshes and count == 1:
        return False
    whole = NamedSharding(
        meshes[0] if meshes else AbstractMesh((count,), ("all",)), PartitionSpec()
    )
    by_type = {(x.shape, x.dtype): _sharding(x) for x in reversed(divided)}
    for traced, leaves in zip(traces, arguments, strict=True):
        jaxpr, kept = traced.jaxpr, set(map(identity, traced.lowering.constants))
        hoisted = [index for index, x in enumerate(jaxpr.consts) if identity(x) in kept]
        takes = [_sharding(x) or whole for x in [*(jaxpr.consts[i] for i in hoisted), *leaves]]
        gives = [by_type.get((y.shape, y.dtype), whole) for y in jaxpr.out_avals]
        traced.lowering = lower_jaxpr(
            jaxpr, traced.name, hoisted, in_shardings=takes, out_shardings=gives
        )
    return True


def _traced_leaves(traced: Traced, arguments: Sequence[Any]) -> list[Any]:
    static = {key for key, _, _ in traced.statics}
    leaves = jax.tree.leaves([x for index, x in enumerate(arguments) if index not in static])
    return [x for x, is_traced in zip(leaves, traced.is_traced, strict=True) if is_traced]


def _sharding(x: Any) -> NamedSharding | None:
    """None unless it divides the array."""
    sharding = getattr(x, "sharding", None)
    if not isinstance(sharding, NamedSharding) or sharding.mesh.empty:
        return None
    return None if sharding.is_fully_replicated else sharding


def divided_weights(traced: Traced) -> set[int]:
    """Their positions. Each process has other values there, so no pattern may read them."""
    return {index for index, x in enumerate(traced.lowering.constants) if _sharding(x)}


def tiles_of_weights(lowered: Sequence[Lowered]) -> Tiles:
    return {
        name: tiles
        for each in lowered
        for name, tiles in zip(
            each.weights, tiles_of(entry_function(each.module), "arg_attrs"), strict=False
        )
        if tiles is not None
    }


def first_shares(weights: Mapping[str, np.ndarray], tiles: Tiles) -> dict[str, np.ndarray]:
    """The weights of process 0, which have the shapes of everyone's."""
    return {name: share_of(x, tiles.get(name), 0) for name, x in weights.items()}


def with_every_share(
    stored: Mapping[str, np.ndarray], weights: Mapping[str, np.ndarray], tiles: Tiles
) -> dict[str, np.ndarray]:
    """Each tile of a divided weight is stored once, as `name#ranks`."""
    everything = {name: x for name, x in stored.items() if name not in tiles}
    for name, rows in tiles.items():
        for tile in np.unique(rows, axis=0):
            ranks = np.flatnonzero((rows == tile).all(1))
            share = share_of(weights[name], rows, int(ranks[0]))
            everything[f"{name}#{','.join(map(str, ranks))}"] = share
    return everything
