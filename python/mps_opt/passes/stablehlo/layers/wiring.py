"""Works out what the layers of a stack read from outside, and what is read of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....ir import dtypes
from ....ir.types import NotAStaticTensorError, type_of
from .listing import Column, Listing, Part

# No fusion looks from one of these into what it reads.
COLLECTORS = frozenset(
    {"func.return", "stablehlo.broadcast_in_dim", "stablehlo.concatenate"}
    | {"stablehlo.dynamic_update_slice", "stablehlo.scatter"}
)


@dataclass
class Wiring:
    """How the folded layers of a part read and are read."""

    # For each read that differs from layer to layer, and is not of the layer's own values.
    parameters: dict[int, Column] = field(default_factory=dict)
    # The places among the part's results that are read from outside their layer.
    outputs: list[int] = field(default_factory=list)


class Stack(NamedTuple):
    """`parts` hold the `kept` layers, then those that are folded."""

    parts: list[Part]
    kept: int
    wirings: list[Wiring]
    # The reads of folded layers' values by other ops.
    outside_reads: list[int]


def wired(listing: Listing, whole: list[Part], kept: int) -> Stack | None:
    """None if the layers only look alike, or if code that is not folded reads their insides."""
    parts = [part.of_layers(kept, len(part.starts)) for part in whole]
    results = [part.results(listing) for part in parts]
    own = {tuple(column) for values in results for column in values.T.tolist()}
    is_folded = np.zeros(len(listing.values), bool)
    for values in results:
        is_folded[values] = True
    is_own_read = np.zeros(len(listing.reads), bool)
    is_in_a_layer = is_own_read.copy()
    wirings = [Wiring() for _ in parts]
    for part, wiring in zip(parts, wirings, strict=True):
        positions = part.reads(listing)
        is_in_a_layer[positions] = True
        for read, column in enumerate(map(tuple, listing.reads[positions].T.tolist())):
            if column in own:
                is_own_read[positions[:, read]] = True
            elif len(set(column)) > 1 or is_folded[column[0]]:
                if (listing.definers[list(column)] >= part.starts).any():
                    return None
                # An op's look holds only the types that it gives.
                if len({listing.values[number].type for number in column}) > 1:
                    return None
                wiring.parameters[read] = column

    def read_by(reads: np.ndarray) -> np.ndarray:
        return np.bincount(listing.reads[reads], minlength=len(listing.values)) > 0

    outside = np.flatnonzero(~is_in_a_layer & is_folded[listing.reads])
    computes = [listing.ops[at].name not in COLLECTORS for at in listing.readers[outside]]
    exposed = read_by(outside[np.array(computes, bool)]) & read_by(is_own_read)
    escapes, is_carried = read_by(~is_own_read), read_by(is_in_a_layer & ~is_own_read)
    for values, wiring in zip(results, wirings, strict=True):
        if (exposed[values].any(0) & ~is_carried[values].any(0)).any():
            return None
        wiring.outputs = np.flatnonzero(escapes[values].any(0)).tolist()
    crossing = [column[0] for wiring in wirings for column in wiring.parameters.values()]
    crossing += [
        values[0, at] for values, w in zip(results, wirings, strict=True) for at in w.outputs
    ]
    is_plain = all(_is_plain(listing.values[number]) for number in crossing)
    return Stack(whole, kept, wirings, outside.tolist()) if is_plain else None


def _is_plain(value: ir.Value) -> bool:
    """A marker cannot pass on tokens, tuples, or the types that the lowering stores as others."""
    try:
        return type_of(value).dtype in dtypes.MLX_DTYPES
    except NotAStaticTensorError:
        return False
