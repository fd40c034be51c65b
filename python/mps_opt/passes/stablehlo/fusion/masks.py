"""Turns the masks and biases of an attention into the cheapest form that the kernel takes."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....analysis.evaluate import evaluate
from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....dialects.rules.attention import absorbs_scores
from ....ir import dtypes
from ....ir.sizes import is_symbolic, proven
from ....matching.algebra import Sum, Summand, build_sum, scaled
from ....matching.axes import Layout, arrange_array, extent, flatten
from ....matching.view import Term, promote
from ....rewrite.driver import require
from .bands import Diagonals
from .scores import LARGE_NEGATIVE, Condition, Step, gated

# The largest mask that is examined at compile time: 8,192 queries by 8,192 keys.
_MAX_ELEMENTS = 1 << 26


@dataclass
class Mask:
    """The arguments of mps.fused_attention that describe its mask."""

    tensor: Tensor | None = None
    causal: bool = False
    window: int = 0
    masked_rows: str = "unspecified"
    # How many of the keys some query can see, where that is not all of them.
    visible_keys: int | None = None
    # The rows whose weight goes to scores that were not replaced, if the bias does not show it.
    live_rows: Tensor | None = None
    # How much of each row's weight is left once the masked probabilities are zeroed.
    share: Tensor | None = None
    # The types that hold the bias, if it does more than hide keys.
    needs: tuple[np.dtype, ...] = ()


class Zeroing(NamedTuple):
    """The probabilities that `step` masks are zeroed too, by a select or else by a product."""

    step: Step
    selects: bool


def build_mask(steps: list[Step], layout: Layout, zeroing: Zeroing | None) -> Mask:
    """`layout` holds the batch, head, query and key axes."""
    if not steps:
        return Mask()
    dtype = promote(*(step.dtype for step in steps))
    if is_symbolic(map(extent, layout[2:])) and (banded := _banded(steps, layout)) is not None:
        return banded
    if (known := _known_pattern(steps, layout)) is not None:
        return _structured(known)
    if zeroing and len(steps) > 1:
        return _zeroed_bias(steps, layout, dtype, zeroing)
    selects = [found for at in range(len(steps)) if (found := as_select(steps[at:]))]
    # Masks that are added pile up, so a row with every key masked can still prefer some.
    replaces = len(steps) == 1 or all(step.condition for step in steps)
    if replaces and len(selects) == len(steps) and len({fill for _, fill in selects}) == 1:
        keep = functools.reduce(operator.and_, [keeping(each, layout) for each, _ in selects])
        return Mask(keep, masked_rows="nan" if math.isinf(selects[0][1]) else "mean")
    mild = [step for step in steps if _is_mild_mask(step)]
    require(
        len({step.condition is None for step in mild}) < 2,
        "one mask replaces scores and another adds to them, with fills too mild to round them away",
    )
    return _additive(steps, layout, dtype)


def _is_mild_mask(step: Step) -> bool:
    """Whether the step masks with a number beside which scores still count, such as -10000."""
    fill = step.fill
    if step.condition is None:
        fill = step.weight * (gated(step.term) or scaled(step.term))[1]
    return -LARGE_NEGATIVE <= abs(fill * step.gain) < absorbs_scores(step.dtype)


def keeping(condition: Condition, layout: Layout) -> Tensor:
    tensor = condition.term.tensor(layout, compact=True)
    return tensor if condition.keeps else ~tensor


def any_key(keep: Tensor) -> Tensor:
    return hlo.reduce("or", keep, [keep.ndim - 1], False, keepdims=True)


def _rounded(number: float, dtype: np.dtype) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number).astype(dtype))


def as_select(steps: list[Step]) -> tuple[Condition, float] | None:
    """The first step, if it replaces masked scores or adds so much that nothing is left of them.

    Its fill is rounded as the steps after it round.
    """
    step = steps[0]
    if step.condition is not None:
        condition, fill = step.condition, _rounded(step.fill, step.dtype)
    elif found := gated(step.term):
        condition, fill = found[0], _rounded(found[1], step.term.dtype) * step.weight
        if fill * math.copysign(1, step.gain) > -absorbs_scores(step.dtype):
            return None
    else:
        return None
    gain = step.gain
    for each in steps:
        fill, gain = _rounded(fill * (gain / each.gain), each.dtype), each.gain
    return condition, _rounded(fill * gain, dtypes.F32)


def _known(term: Term, layout: Layout) -> np.ndarray | None:
    """A constant term in this layout, with size 1 in the dimensions where it does not vary."""
    if (array := evaluate(term.value, _MAX_ELEMENTS, tables=True)) is None:
        return None
    axes = flatten(layout)
    array = arrange_array(array, term.dims, axes)
    sizes = dict(zip(axes, array.shape, strict=True))
    varying = [dim if any(sizes[axis] > 1 for axis in flatten([dim])) else () for dim in layout]
    spread = [axis.size if axis in flatten(varying) else 1 for axis in axes]
    if math.prod(spread) > _MAX_ELEMENTS:
        return None
    return np.broadcast_to(array, spread).reshape([extent(dim) for dim in varying])


def _banded(steps: list[Step], layout: Layout) -> Mask | None:
    """The kernel's own flags for a mask of symbolic sizes, if they say it at every size."""
    diagonals, keep = Diagonals(flatten(layout[2:3]), flatten(layout[3:])), np.ones((), bool)
    for step in steps:
        if (table := diagonals.table(step.term)) is None or (kept := _kept(step, table)) is None:
            return None
        keep = keep & kept
    if (band := diagonals.band(keep)) is None:
        return None
    (first, last), (queries, keys) = band, map(extent, layout[2:])
    if last is None:
        return Mask() if first is None else None
    # The kernel aligns the last query with the last key that it is given.
    visible = queries + last
    if (
        first is not None
        and not is_symbolic((first + last, last - first))
        and first + last == 0 < last
    ):
        return Mask(window=last + 1) if queries == keys else None
    if not (proven(last) and proven(keys - visible)):
        return None
    if first is None:
        return Mask(causal=True, visible_keys=visible)
    is_window = not is_symbolic([last - first])
    return Mask(causal=True, window=last - first + 1, visible_keys=visible) if is_window else None


def _kept(step: Step, array: np.ndarray) -> np.ndarray | None:
    """Where a step with these values keeps the score, if it otherwise drops it."""
    if step.condition is not None:
        return array if step.condition.keeps else ~array
    with np.errstate(over="ignore", invalid="ignore"):
        dropped = array.astype(np.float32) * np.float32(step.weight * step.gain) <= LARGE_NEGATIVE
    return ~dropped if (dropped | (array == 0)).all() else None


def _known_pattern(steps: list[Step], layout: Layout) -> np.ndarray | None:
    """Which scores are kept, if that is all the steps do, it is constant, and no row is empty."""
    if is_symbolic(map(extent, layout[2:])):
        return None
    keep = np.ones((1, 1, 1, 1), bool)
    for step in steps:
        if (array := _known(step.term, layout)) is None or (kept := _kept(step, array)) is None:
            return None
        keep = keep & kept
    for axis in range(2):
        first = keep[(slice(None),) * axis + (slice(1),)]
        keep = first if keep.shape[axis] > 1 and (keep == first).all() else keep
    shape = [*keep.shape[:2], extent(layout[2]), extent(layout[3])]
    return np.broadcast_to(keep, shape) if keep.any(-1).all() else None


def _structured(keep: np.ndarray) -> Mask:
    """Describes a constant mask by the kernel's own flags where they can say it."""
    # JAX aligns a causal mask top left. Without the keys that no query sees, so does MLX.
    visible = int(np.flatnonzero(keep.any((0, 1, 2)))[-1]) + 1
    keep = keep[..., :visible]
    mask = Mask(visible_keys=visible)
    if keep.all():
        return mask
    queries = keep.shape[2]
    if keep.shape[:2] == (1, 1) and queries <= visible:
        diagonal, window = visible - queries, int(keep[0, 0, -1].sum())
        recent = ~np.tri(queries, visible, diagonal - window, bool)
        for causal in (True, False):
            reach = diagonal if causal else diagonal + window - 1
            if np.array_equal(keep[0, 0], recent & np.tri(queries, visible, reach, bool)):
                mask.causal, mask.window = causal, window if window < visible else 0
                return mask
    mask.tensor = hlo.constant(keep if keep.strides[2] else keep[:, :, :1], dtypes.BOOL)
    return mask


def _zeroed_bias(steps: list[Step], layout: Layout, dtype: np.dtype, zeroing: Zeroing) -> Mask:
    """Attends to the kept keys alone, and weighs each row by the share that they had.

    The masked keys take weight only from keys whose bias is as low as the fill. That rounds the
    scores away, so the bias alone decides the share.
    """
    step = zeroing.step
    assert step.condition is not None
    require(
        _rounded(step.fill * step.gain, step.dtype) <= -absorbs_scores(step.dtype),
        f"a bias could weigh as much as the fill of {step.fill:g}, whose weight is then dropped",
    )
    mask, keep = _additive(steps, layout, dtype), keeping(step.condition, layout)
    assert mask.tensor is not None
    weights = mps.softmax(mask.tensor.astype(dtypes.F32), 3)
    kept = hlo.select(keep, weights, 0) if zeroing.selects else weights * keep.astype(dtypes.F32)
    mask.share = hlo.reduce("add", kept, [3], 0, keepdims=True)
    mask.tensor = hlo.select(keep, mask.tensor, -math.inf)
    return mask


def bias_of(steps: list[Step], layout: Layout) -> Mask:
    """The steps as one bias, even where a flag or a boolean would say them."""
    return _additive(steps, layout, promote(*(step.dtype for step in steps)))


def _additive(steps: list[Step], layout: Layout, dtype: np.dtype) -> Mask:
    """One bias: what the steps make of a score of zero."""
    bias: Tensor | None = None
    unabsorbed = []
    if any(step.gain != 1 for step in steps):
        dtype = dtypes.F32
    for at, step in enumerate(steps):
        # A gain is applied later than the step, and perhaps in float32.
        own = step.dtype if step.gain == 1 else dtypes.F32
        if step.condition is None:
            term = build_sum(Sum(0, [Summand(step.term, step.weight * step.gain)]), layout, own)
            assert term is not None
            bias = (term if bias is None else bias.astype(term.dtype) + term).astype(own)
            rounds_away = dtype != step.dtype and as_select(steps[at:])
            if rounds_away and rounds_away[1] > -absorbs_scores(dtype):
                unabsorbed.append(keeping(rounds_away[0], layout))
            continue
        keep = keeping(step.condition, layout)
        fill = _rounded(_rounded(step.fill, step.dtype) * step.gain, own)
        bias = hlo.select(keep, hlo.constant(0, own) if bias is None else bias.astype(own), fill)
        if fill > -absorbs_scores(dtype):
            unabsorbed.append(keep)
    assert bias is not None
    live = None
    if unabsorbed:
        peak = hlo.reduce("maximum", bias, [3], -math.inf, keepdims=True)
        live = any_key(functools.reduce(operator.and_, unabsorbed, hlo.compare(bias, "EQ", peak)))
    return Mask(bias.astype(dtype), masked_rows="mean", live_rows=live, needs=_needs(steps))


def _needs(steps: list[Step]) -> tuple[np.dtype, ...]:
    """Masks give 0 or no weight in any type. A bias needs its own, or that of the sum it is in."""
    biases = [step for step in steps if step.condition is None and not _only_hides(step)]
    if any(abs(step.weight * step.gain) != 1 for step in biases):
        return (dtypes.F32,)
    if len(biases) == 1 and biases[0].dtype == dtypes.F32:
        return (biases[0].term.dtype,)
    return tuple(step.dtype for step in biases)


def _only_hides(step: Step) -> bool:
    found = gated(step.term)
    return found is not None and found[1] * step.weight * step.gain <= LARGE_NEGATIVE
