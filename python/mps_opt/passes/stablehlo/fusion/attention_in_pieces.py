"""Fuses attention over several buffers of keys, by joining the buffers."""

import math
from collections.abc import Sequence

from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.sizes import typical
from ....matching.algebra import is_moderate
from ....matching.axes import Dim, extent, flatten, same_axes
from ....matching.view import FUSED_DTYPES, Site, at_site, feeds_only, promote
from ....rewrite.driver import require
from .attention import Adjustments, has_narrow_scores, repeats_in_a_loop
from .attention_axes import Roles, assign_roles
from .masks import any_key, as_select, keeping
from .pieces import Piece, Pieces, with_running_sum, with_shared_sum
from .scores import Scores, trace_scores

# Copying this many elements takes a GPU about as long as the launches that the kernel saves.
_MOST_COPIED = 1 << 21


@at_site
def attention_in_pieces(site: Site) -> Tensor | None:
    """One softmax over the scores of several buffers, each of which mixes its own values."""
    pieces = with_shared_sum(site.term) or with_running_sum(site.term)
    if pieces is None or (traced := _scores_of(pieces.each)) is None:
        return None
    first, longest = traced[0]
    roles = assign_roles(site.axes, first, longest.v.axes, longest.keys, None)
    parts = [(scores, piece, roles._replace(keys=piece.keys)) for scores, piece in traced]
    for part in parts:
        _check(site, *part)
    masked_rows = _masked_rows(pieces, traced)
    require(_is_worth_joining(parts), "joining the buffers would cost more than the kernel saves")

    given = [term.dtype for scores, piece in traced for term in (scores.q, scores.k, piece.v)]
    dtype = promote(site.dtype, *given)
    values = [
        Adjustments(conditions=[piece.zeroing] if piece.zeroing else []).apply(
            piece.v.tensor(own.v, dtype), own.v
        )
        for _, piece, own in parts
    ]
    keep = _joined_mask(parts)
    result = mps.fused_attention(
        first.q.tensor(roles.q, dtype),
        _joined([scores.k.tensor(own.k, dtype) for scores, _, own in parts], 2),
        _joined(values, 2),
        keep,
        None,
        scale=first.scale,
        masked_rows=masked_rows,
        narrow_scores=all(has_narrow_scores(scores) for scores, _ in traced),
    )
    if keep is not None and longest.guard is not None:
        result = hlo.select(any_key(keep), result, 0)
    return site.result(result, roles.result)


def _scores_of(pieces: Sequence[Piece]) -> list[tuple[Scores, Piece]] | None:
    """The scores of each piece, the longest first, if all come from the same queries."""
    traced: list[tuple[Scores, Piece]] = []
    for piece in sorted(pieces, key=lambda piece: -typical(extent(piece.keys))):
        if not (traced or piece.keys) or (scores := trace_scores(piece.logits, piece.keys)) is None:
            return None
        if traced:
            first = traced[0][0]
            if not piece.keys and scores.k.value == first.q.value:
                scores.q, scores.k = scores.k, scores.q
            require(
                scores.dot.binds(scores.q, first.q)
                and same_axes(scores.dot.axes, first.dot.axes)
                and (scores.scale, scores.q.dtype) == (first.scale, first.q.dtype),
                "the buffers are scored with different queries or scales",
            )
        traced.append((scores, piece))
    return traced


def _check(site: Site, scores: Scores, piece: Piece, roles: Roles) -> None:
    terms = scores.q, scores.k, piece.v
    require(all(x.dtype in FUSED_DTYPES for x in terms), "q, k or v is not a float")
    require(
        feeds_only(scores.dot.result.value, site.op)
        and not repeats_in_a_loop(site.op, scores.dot.result.op),
        "the scores or probabilities are needed elsewhere, so fusing would compute them twice",
    )
    require(is_moderate(scores.scale), "the scale is so far from 1 that q·k could overflow")
    require(
        not scores.factors.factors and [bool(x.condition) for x in scores.steps] in ([], [True]),
        "the scores of a buffer have a bias, a varying scale or several masks",
    )
    layouts: list[tuple[Sequence[Dim], Dim]] = [
        (roles.k, scores.k.axes),
        (roles.v, piece.v.axes),
        (roles.v[:3], piece.zeroing.term.axes if piece.zeroing else ()),
        *((roles.scores, step.term.axes) for step in scores.steps),
    ]
    require(
        all(set(axes) <= set(flatten(layout)) for layout, axes in layouts),
        "a buffer, or what zeroes its weights, varies along the queries",
    )


def _masked_rows(pieces: Pieces, traced: Sequence[tuple[Scores, Piece]]) -> str:
    """What the program gives for a row that has every key masked."""
    selects = [as_select(scores.steps) if scores.steps else None for scores, _ in traced]
    if pieces.each[0].guard is not None:
        for (_, piece), found in zip(traced, selects, strict=True):
            assert piece.guard is not None
            require(
                found and found[0].keeps and piece.is_reduced_by(piece.guard, "or", found[0].term),
                "a buffer is skipped for some other reason than that all its keys are masked",
            )
        return "unspecified"
    fills = {found[1] for found in selects if found}
    require(len(fills) < 2, "the buffers are masked with different fills")
    if pieces.is_running:
        require(
            all(fill >= pieces.floor and math.isfinite(fill) for fill in fills),
            "the running sum would be 0 or NaN after a buffer whose keys are all masked",
        )
    return "unspecified" if None in selects else "nan" if math.isinf(*fills) else "mean"


def _is_worth_joining(parts: Sequence[tuple[Scores, Piece, Roles]]) -> bool:
    copied = sum(extent(flatten(own.k)) + extent(flatten(own.v)) for *_, own in parts)
    scores = sum(extent(flatten(own.scores)) for *_, own in parts)
    return len(parts) == 1 or typical(copied) <= _MOST_COPIED + 2 * typical(scores)


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return hlo.concatenate(parts, axis) if parts[1:] else parts[0]


def _joined_mask(parts: Sequence[tuple[Scores, Piece, Roles]]) -> Tensor | None:
    if not any(scores.steps for scores, *_ in parts):
        return None
    masks = [
        keeping(scores.steps[0].condition, own.scores)
        if scores.steps and scores.steps[0].condition
        else hlo.full([1] * 4, True, dtypes.BOOL)
        for scores, _, own in parts
    ]
    rows = [next((x.shape[axis] for x in masks if x.shape[axis] != 1), 1) for axis in range(3)]
    shapes = [[*rows, extent(own.keys)] for *_, own in parts]
    return _joined(list(map(Tensor.broadcast_to, masks, shapes)), 3)
