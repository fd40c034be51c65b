"""Finds a stack of equal layers. In a training step, each layer has a part in either pass."""

import itertools
from collections.abc import Iterator

import numpy as np

from ....analysis.repeats import Repeat, repeats
from .edges import needs_no_witness
from .listing import Listing, Part
from .wiring import Stack, wired

# Where a rewrite might cross an edge, two layers stay. The second, the witness, shows if one does.
_WITNESSING = 2
# Of a run, which also holds the ends that a cut leaves over.
_FEWEST_LAYERS = 3
FEWEST_SAVED_OPS = 128
_SLICES = ("stablehlo.slice", "stablehlo.dynamic_slice")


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
        # The first layer may read something else than a residual.
        for layers in (parts, [part.of_layers(1, len(part.starts)) for part in parts]):
            if (stack := _worth_folding(listing, layers, 0)) and needs_no_witness(listing, stack):
                return stack
        if stack := _worth_folding(listing, parts, _WITNESSING):
            return stack
    return None


def _worth_folding(listing: Listing, parts: list[Part], kept: int) -> Stack | None:
    saved = (len(parts[0].starts) - kept - 1) * sum(part.length for part in parts)
    return wired(listing, parts, kept) if saved >= FEWEST_SAVED_OPS else None


def _is_sliced_after(listing: Listing, run: Repeat) -> bool:
    """Such a slice moves up into the last layer, which then computes only what is kept."""
    return any(
        op.name in _SLICES and op.operands[0].type != op.results[0].type
        for op in listing.ops[run.stop :][: run.period]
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
