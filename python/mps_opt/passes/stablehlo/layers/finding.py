"""Finds a stack of equal layers. In a training step, each layer has a part in either pass."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....analysis.repeats import Repeat, repeats
from ....ir import dtypes
from ....ir.types import NotAStaticTensorError, type_of
from .edges import meet_only_in_a_residual
from .listing import Column, Listing, Part

# Where a rewrite might cross an edge, two layers stay. The second, the witness, shows if one does.
_WITNESSING = 2
_FEWEST_FOLDED = 2
# Of a run, which also holds the ends that a cut leaves over.
_FEWEST_LAYERS = 3
FEWEST_SAVED_OPS = 128
_SLICES = ("stablehlo.slice", "stablehlo.dynamic_slice")
# No fusion looks from one of these into what it reads.
_COLLECTORS = frozenset(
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


def find_stack(listing: Listing) -> Stack | None:
    """The first stack that is worth folding."""
    runs = repeats(listing.looks, FEWEST_SAVED_OPS)
    runs = [run for run in runs if run.layers >= _FEWEST_LAYERS]
    for at, run in enumerate(runs):
        cut = _best_cut(listing, run, range(run.start, run.start + run.period))
        parts = [Part(np.arange(cut, run.stop - run.period + 1, run.period), run.period)]
        for later in runs[at + 1 :]:
            parts = _joined(listing, parts, later) or parts
        if len(parts) == 1 and _is_sliced_after(listing, run):
            parts = [parts[0].of_layers(0, -1)]
        if (stack := _wired(listing, parts, 0)) and _needs_no_witness(listing, stack):
            return stack
        if stack := _wired(listing, parts, _WITNESSING):
            return stack
    return None


def _is_sliced_after(listing: Listing, run: Repeat) -> bool:
    """Such a slice moves up into the last layer, which then computes only what is kept."""
    return any(
        op.name in _SLICES and op.operands[0].type != op.results[0].type
        for op in listing.ops[run.stop :][: run.period]
    )


def _needs_no_witness(listing: Listing, stack: Stack) -> bool:
    columns = {column for wiring in stack.wirings for column in wiring.parameters.values()}
    readers = np.bincount(listing.reads)
    return meet_only_in_a_residual(listing, stack.parts, columns) and all(
        readers[value := listing.reads[read]] > 1
        or listing.ops[listing.readers[read]].name in _COLLECTORS
        or listing.ops[listing.definers[value]].name == "stablehlo.add"
        for read in stack.outside_reads
    )


def _best_cut(listing: Listing, run: Repeat, cuts: range) -> int:
    """Where to start the layers: where few values cross, and those go far, as a residual does."""
    start, stop, period = run
    within = slice(listing.first_read[start], listing.first_read[stop])
    last_reader = listing.definers.copy()
    np.maximum.at(last_reader, listing.reads[within], listing.readers[within])
    # A cut in the third layer has all of its neighbours in the run.
    places = (np.array(cuts) - start) % period + start + 2 * period
    near = slice(*listing.first_result[[start + period, start + 3 * period]])
    first, last = listing.definers[near], last_reader[near]

    def over_crossing(weights: np.ndarray) -> np.ndarray:
        changes = np.zeros(len(listing.ops) + 1, int)
        np.add.at(changes, first + 1, weights)
        np.subtract.at(changes, last + 1, weights)
        return changes.cumsum()[places]

    is_product = np.array([listing.ops[at].name == "stablehlo.dot_general" for at in first], int)
    scores = (first - last, is_product, np.ones_like(first))
    return cuts[np.lexsort(list(map(over_crossing, scores)))[0]]


def _joined(listing: Listing, parts: list[Part], run: Repeat) -> list[Part] | None:
    """The parts and one more, if each layer of the run reads one of theirs, in either order."""
    start, stop, period = run
    within = slice(listing.first_read[start], listing.first_read[stop])
    owners = _owners(listing, parts)[listing.reads[within]]
    readers, owners = listing.readers[within][owners >= 0], owners[owners >= 0]
    changes = np.flatnonzero(np.diff(owners))
    if not len(changes):
        return None
    middle = changes[len(changes) // 2]
    if not (cuts := range(readers[middle] + 1, readers[middle + 1] + 1)[:period]):
        return None
    cut = start + (_best_cut(listing, run, cuts) - start) % period
    starts = np.arange(cut, stop - period + 1, period)
    bounds = np.searchsorted(readers, [*starts, starts[-1] + period])
    read = [set(owners[low:high].tolist()) for low, high in itertools.pairwise(bounds)]
    layers = [each.pop() if len(each) == 1 else -2 for each in read]
    step = int(np.sign(owners[middle + 1] - owners[middle]))
    low, high = max(_progressions(layers, step), key=lambda span: span[1] - span[0])
    if high - low < max(_FEWEST_LAYERS, len(parts[0].starts) - _WITNESSING):
        return None
    first = min(layers[low], layers[high - 1])
    joined = [part.of_layers(first, first + high - low) for part in parts]
    return [*joined, Part(starts[low:high][::step], period)]


def _progressions(numbers: list[int], step: int) -> Iterator[tuple[int, int]]:
    low = 0
    for at in range(1, len(numbers) + 1):
        if at == len(numbers) or numbers[at] != numbers[at - 1] + step:
            yield low, at
            low = at


def _owners(listing: Listing, parts: list[Part]) -> np.ndarray:
    """For each value, the one layer that defines or reads it, or else -1."""
    lowest = np.full(len(listing.values), len(parts[0].starts))
    highest = np.full(len(listing.values), -1)
    for part in parts:
        for values in (part.results(listing), listing.reads[part.reads(listing)]):
            layers = np.repeat(np.arange(len(values)), values.shape[1])
            np.minimum.at(lowest, values.ravel(), layers)
            np.maximum.at(highest, values.ravel(), layers)
    return np.where(lowest == highest, lowest, -1)


def _wired(listing: Listing, whole: list[Part], kept: int) -> Stack | None:
    """None if the layers only look alike, or if code that is not folded reads their insides."""
    if len(whole[0].starts) < kept + _FEWEST_FOLDED:
        return None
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
    computes = [listing.ops[at].name not in _COLLECTORS for at in listing.readers[outside]]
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
