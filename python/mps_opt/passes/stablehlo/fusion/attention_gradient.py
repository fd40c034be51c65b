"""Fuses attention's backward pass.

It ends in up to three dots, for q, k and v. Each is multiplied out and compared with its formula,
so it does not matter how the softmax was spelled or differentiated. All are replaced at once, which
leaves the scores to the forward pass alone, and so lets that fuse too.
"""

import contextlib
import math
from dataclasses import dataclass
from typing import NamedTuple

from jaxlib.mlir import ir

from ....dialects import hlo, mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.moves import TRANSPARENT
from ....ir.ops import attr, is_unused, producer, users
from ....ir.types import Typed, type_of
from ....matching.algebra import both_orders, dtype_for_moved, is_moderate, scaled
from ....matching.axes import (
    Dim,
    among,
    arrange,
    extent,
    flatten,
    identify,
    leaves,
    new_dims,
    without,
)
from ....matching.contractions import ARITHMETIC, Contractions, ratio, significant
from ....matching.polynomials import Polynomial, RowSum, TooLargeError
from ....matching.view import FUSED_DTYPES, Term, promote
from ....rewrite.driver import Decline, require
from .attention_axes import assign_roles
from .masks import any_key, build_mask, keeping
from .score_flow import Exponentials, Flow, exponentials_behind, flow_from
from .scores import Condition, Scores, gated, trace_scores

_DOT = "stablehlo.dot_general"
# Weights that meet nothing but a cotangent could as well be a softmax over the wrong axis.
_FEWEST_SCORES_FOR_V_ALONE = 256
# The kernel's results are scaled after they are rounded. In float16, one that is then scaled down
# could have overflowed, and one that is scaled up by more than this could have underflowed.
_LARGEST_FLOAT16_COEFFICIENT = 16


@dataclass
class End:
    """A dot that reads the weights or the scores' gradient, with the scales and sums after it."""

    op: ir.OpView
    term: Term
    dims: tuple[Dim, ...]
    # The operand of the dot that has the size of the scores, and the other one.
    square: Term
    other: Term
    # 0 to 2 for the gradients of q, k and v, and None for the forward pass.
    index: int | None = None
    coefficient: float = 1

    @property
    def axes(self) -> Dim:
        return flatten(self.dims)


class Mixing(NamedTuple):
    """The gradient of the weights is a multiple of the dot of `cotangent` and `v`."""

    cotangent: Term
    v: Term | None
    features: Dim


class Zeroed(NamedTuple):
    """Where the weights, and where the gradient of the scores, are kept."""

    weights: set[Term]
    scores: set[Term]


def attention_gradient(op: ir.OpView) -> Tensor | None:
    for source in exponentials_behind(op.operands, 8)[:2]:
        with contextlib.suppress(TooLargeError):
            if _fuse_around(source, op):
                return hlo.full(type_of(op.result).shape, 0, type_of(op.result).dtype)  # Unused.
    return None


def _fuse_around(source: ir.OpView, root: ir.OpView) -> bool:
    shape, dtype = type_of(source.result)
    if dtype not in FUSED_DTYPES or 0 in shape or source.operation.block != root.operation.block:
        return False
    source = _merged_with_twins(source)
    readers = flow_from(source.result).readers
    dots = [op for op in readers if op.name == _DOT and not is_unused(_tail(op)[-1])]
    # The work is done once, at the last of the dots.
    if root not in dots or any(op != root and not _precedes(op, root) for op in dots):
        return False
    core = Exponentials.of(Term(source.result, new_dims(shape)))
    try:
        scores = core and trace_scores(core.logits, core.axes, core.scale)
    except Decline:
        if len(dots) > 1:
            raise
        return False  # There may be no backward pass, and the forward one gives the reason.
    if core is None or scores is None:
        return False
    algebra, flow = Contractions(source, core.term), flow_from(scores.dot.result.value)
    ends = [end for dot in dots if (end := _end(algebra, core, scores, flow, dot))]
    backward = [end for end in ends if end.index is not None]
    if not any(end.index is not None and _starts_at(end, root) for end in ends):
        return False
    is_alone = len(dots) == 1 and backward[0].index == 2
    if is_alone and extent(core.term.axes) < _FEWEST_SCORES_FOR_V_ALONE:
        return False
    require(len(ends) == len(dots), "a dot of the probabilities is none that attention has")
    _require_unshared(flow, core, ends)
    require(not scores.factors.factors, "the scale is not a constant")
    require(is_moderate(scores.scale), "the scale is so far from 1 that q·k could overflow")
    mixing = _mixing(algebra, core, scores, backward)
    zeroed = _prove(algebra, core, scores, mixing, backward)
    _replace(algebra, core, scores, mixing, zeroed, backward)
    return True


def _merged_with_twins(source: ir.OpView) -> ir.OpView:
    """Once the softmax and its gradient have been fused apart, each has an op of its own."""
    for twin in users(source.operands[0]) if source.name == "mps.softmax" else ():
        is_twin = twin.name == source.name and attr(twin, "axis") == attr(source, "axis")
        if is_twin and twin != source and twin.operation.block == source.operation.block:
            source, later = (source, twin) if _precedes(source, twin) else (twin, source)
            later.result.replace_all_uses_with(source.result)
    return source


def _precedes(op: ir.OpView, later: ir.OpView) -> bool:
    first, second = op.operation, later.operation
    return first.block == second.block and first.is_before_in_block(second)


def _starts_at(end: End, dot: ir.OpView) -> bool:
    return end.op.result in [op.result for op in _tail(dot)]


def _tail(dot: ir.OpView) -> list[ir.OpView]:
    """The dot, and the ops that then only lay out, round, scale or sum its result."""
    ops = [dot]
    while len(readers := users(ops[-1].result)) == 1 and _precedes(dot, op := readers[0]):
        name = op.name.removeprefix("stablehlo.")
        if name in ("multiply", "divide"):
            others = [x for x in list(op.operands)[name == "divide" :] if x != ops[-1].result]
            number = Term(others[0], new_dims(type_of(others[0]).shape)).scalar if others else None
            if not number or not math.isfinite(number):
                break
        elif name not in (*TRANSPARENT, "negate", "reduce"):
            break
        if name == "broadcast_in_dim" and Typed(op.result).size > Typed(ops[-1].result).size:
            break
        if len(op.results) != 1 or type_of(op.result).dtype not in FUSED_DTYPES:
            break
        ops.append(op)
    return ops


def _end(
    algebra: Contractions, core: Exponentials, scores: Scores, flow: Flow, dot: ir.OpView
) -> End | None:
    """Takes in as much of the dot's tail as sums only over heads that share keys."""
    tail = _tail(dot)
    sums = [index for index, op in enumerate(tail) if op.name == "stablehlo.reduce"]
    for length in [len(tail), *sums[::-1]]:
        last = tail[length - 1]
        term, dims = algebra.view(last.result, type_of(last.result).shape)
        algebra.bind(term, core.term, flow.values | {op.result for op in tail})
        inner = term
        while inner.value != dot.result and (parts := algebra.parts(inner)):
            inner = next((part for part in parts if part.scalar is None), parts[0])
        pairs = both_orders(algebra.parts(inner)) if algebra.parts(inner)[1:] else []
        pair = next((pair for pair in pairs if pair[0].value in flow.values), None)
        if inner.value != dot.result or pair is None:
            continue
        end, keys = End(last, term, dims, *pair), set(leaves(core.axes))
        is_of_scores = _weights_gradient(end.square, core, scores) is not None
        keeps_keys = keys <= set(end.axes)
        is_summed = any(index < length for index in sums)
        if is_summed and not (keeps_keys and _has_features(algebra, end, inner, scores)):
            continue
        if keeps_keys:
            end.index = 1 if is_of_scores else 2
        elif keys.isdisjoint(end.axes):
            end.index = 0 if is_of_scores else None
        else:
            continue
        return end
    return None


def _has_features(algebra: Contractions, end: End, dot: Term, scores: Scores) -> bool:
    """Whether the sums after a dot leave all that k has, and the features."""
    dropped = without(dot.axes, end.axes)
    return all(algebra.is_bound(axis) and axis not in scores.k.axes for axis in dropped)


def _weights_gradient(
    term: Term, core: Exponentials, scores: Scores, depth: int = 12
) -> Term | None:
    """The dot, of the size of the scores, that a gradient of the scores is computed from."""
    if term.value == core.term.value or not depth or not among(term.axes, leaves(core.axes)):
        return None
    if term.name == "dot_general":
        return None if term.value == scores.dot.result.value else term
    if term.name not in ARITHMETIC:
        return None
    parts = term.args or [Term(operand, term.dims) for operand in term.op.operands]
    return next(filter(None, (_weights_gradient(x, core, scores, depth - 1) for x in parts)), None)


def _require_unshared(flow: Flow, core: Exponentials, ends: list[End]) -> None:
    rows, dots = extent(core.term.axes) // extent(core.axes), 0
    for op in flow.readers:
        dots += op.name == _DOT
        require(
            (op.name == _DOT and dots <= len(ends))
            or (op.name == "stablehlo.reduce" and Typed(op.results[0]).size == rows),
            "the probabilities or the scores' gradient are needed elsewhere, as they are for the "
            "gradient of a bias",
        )


def _mixing(algebra: Contractions, core: Exponentials, scores: Scores, ends: list[End]) -> Mixing:
    keys = leaves(core.axes)
    dot = next(filter(None, (_weights_gradient(end.square, core, scores) for end in ends)), None)
    if dot is None:
        features = tuple(axis for axis in ends[0].axes if not algebra.is_bound(axis))
        for axis in features:
            axis.binder = None
        return Mixing(_undivided(algebra, core, ends[0].other), None, features)
    *operands, features = dot.dot_operands()
    for v, cotangent in both_orders(operands):
        if set(keys) <= set(v.axes) and not among(cotangent.axes, keys):
            return Mixing(_undivided(algebra, core, cotangent), scaled(v).term, features)
    raise Decline("the gradient of the probabilities is not a dot with the values")


def _undivided(algebra: Contractions, core: Exponentials, term: Term) -> Term:
    """The result's cotangent, which is divided by the row's sum if the result was."""
    term = scaled(term).term
    for cotangent, factor in both_orders(term.args) if term.name in ("multiply", "divide") else ():
        if set(factor.axes) <= set(without(core.term.axes, leaves(core.axes))):
            with contextlib.suppress(TooLargeError):
                algebra.bind(factor, core.term)
                atoms = {x for monomial in significant(algebra.expand(factor)) for x, _ in monomial}
                if atoms == {core.total()}:
                    return cotangent
    return term


def _prove(
    algebra: Contractions, core: Exponentials, scores: Scores, mixing: Mixing, ends: list[End]
) -> Zeroed:
    """Finds the coefficient of each end, or declines."""
    known = [mixing.cotangent, *filter(None, [mixing.v])]
    algebra.know(*known, scores.q, scores.k)
    features = [scores.dot.axes, scores.dot.axes, mixing.features]
    for end in ends:
        assert end.index is not None
        algebra.bind(end.term, core.term)
        algebra.bind(end.other, (scores.k, scores.q, mixing.cotangent)[end.index])
        for term in known:
            algebra.bind(end.square, term)
        # Along these, the operand is a broadcast.
        unbound = tuple(axis for axis in end.axes if not algebra.is_bound(axis))
        identify(unbound, without(features[end.index], end.axes), algebra)

    zeroed = _zeroed(algebra, core, ends)
    on_weights, on_scores = (Polynomial.of(1, [(x, 1) for x in each]) for each in zeroed)
    g, v = (algebra.expand(x or mixing.cotangent) for x in (mixing.cotangent, mixing.v))
    dp = algebra.times(on_weights, algebra.sum(algebra.times(g, v), mixing.features))
    ds = algebra.times(on_scores, core.gradient(algebra, dp))
    products = [
        algebra.times(ds, algebra.expand(scores.k)),
        algebra.times(ds, algebra.expand(scores.q)),
        algebra.times(core.weights(), on_weights, g),
    ]
    for end in ends:
        assert end.index is not None
        summed, kept = without(core.term.axes, end.axes), without(end.axes, core.term.axes)
        found = ratio(algebra.expand(end.term), algebra.sum(products[end.index], summed))
        is_whole = set(kept) == set(leaves(features[end.index])) and len(set(end.axes)) == len(
            end.axes
        )
        require(
            found and is_whole and (end.index or set(summed) == set(leaves(core.axes))),
            f"the gradient of {'qkv'[end.index]} has a term or a factor, such as dropout, that "
            "attention's has not",
        )
        end.coefficient = (found or 0) / (1 if end.index == 2 else scores.scale)
        require(is_moderate(end.coefficient), "a factor is so far from 1 that it could overflow")
    return zeroed


def _zeroed(algebra: Contractions, core: Exponentials, ends: list[End]) -> Zeroed:
    """A guess, which the proof then checks."""
    end = min(ends, key=lambda end: end.index or 0)
    monomials = significant(algebra.expand(end.square))
    masks = [
        {x for x, _ in each if isinstance(x, Term) and x in algebra.indicators}
        for each in monomials
    ]
    if end.index == 2:
        return Zeroed(set().union(*masks), set())
    sums = [x for monomial in monomials for x, _ in monomial if isinstance(x, RowSum)]
    inner = {
        x for each in sums for x, _ in each.of if isinstance(x, Term) and x in algebra.indicators
    }
    return Zeroed(inner, set.intersection(*masks) if masks else set())


def _replace(
    algebra: Contractions,
    core: Exponentials,
    scores: Scores,
    mixing: Mixing,
    zeroed: Zeroed,
    ends: list[End],
) -> None:
    (g, v, features), q, k = mixing, scores.q, scores.k
    on_weights, on_scores = ([Condition(x, algebra.indicators[x]) for x in each] for each in zeroed)
    masks = [step.condition for step in scores.steps if step.condition]

    def is_mask(condition: Condition) -> bool:
        return any(map(condition.equals, masks))

    require(
        all(map(is_mask, on_weights)) and (not on_weights or len(scores.steps) == 1),
        "a mask on the probabilities, such as dropout, varies along both queries and keys",
    )
    inputs = [q, k, g, *filter(None, [v])]
    require(all(x.dtype in FUSED_DTYPES for x in inputs), "q, k or v is not a float")
    first = next(end.op for end in ends if not any(_precedes(x.op, end.op) for x in ends))
    needed = [producer(x.value) for x in (*inputs, *zeroed.scores)]
    require(
        not any(op is not None and not _dominates(op, first) for op in needed),
        "one gradient is read before the others can be computed",
    )

    keys = leaves(core.axes)
    result_axes = tuple(dict.fromkeys([*g.axes, *without(core.term.axes, keys), *leaves(features)]))
    # A gradient that is wanted for each head of a group needs keys of its own for each.
    shared = [*(v.axes if v else ()), *(axis for end in ends if end.index for axis in end.axes)]
    roles = assign_roles(result_axes, scores, leaves(shared), keys, None)
    require(set(roles.value_features) == set(leaves(features)), "the scores are a broadcast")
    dtype = promote(*(x.dtype for x in inputs), *(type_of(end.op.result).dtype for end in ends))
    is_safe = all(0.999 < abs(end.coefficient) <= _LARGEST_FLOAT16_COEFFICIENT for end in ends)
    dtype = dtype if is_safe else dtype_for_moved(dtype, dtype)
    with ir.InsertionPoint(first):
        mask = build_mask(scores.steps, roles.scores, None)
        require(not on_weights or mask.masked_rows != "nan", "it zeroes a row of NaN weights")
        adds_mask = any(step.bias and gated(step.bias) for step in scores.steps)
        require(
            mask.live_rows is None or not adds_mask, "an added mask may round a row's scores away"
        )
        visible = slice(mask.visible_keys)
        queries, cotangent = q.tensor(roles.q, dtype), g.tensor(roles.result, dtype)
        if mask.live_rows is not None:
            queries = hlo.select(mask.live_rows, queries, 0)
        has_empty_rows = mask.tensor is not None and mask.masked_rows != "unspecified"
        if on_weights and mask.tensor is not None and has_empty_rows:
            cotangent = hlo.select(any_key(mask.tensor), cotangent, 0)
        keep = None
        for condition in on_scores:
            if has_empty_rows or not is_mask(condition):
                kept = keeping(condition, roles.scores)
                keep = kept if keep is None else keep & kept
        mixed = (
            hlo.full([*map(extent, roles.v)], 0, dtype) if v is None else v.tensor(roles.v, dtype)
        )
        results = mps.attention_gradient(
            queries,
            k.tensor(roles.k, dtype).along(2, visible),
            mixed.along(2, visible),
            cotangent,
            mask.tensor,
            keep if keep is None or keep.shape[3] == 1 else keep.along(3, visible),
            scale=scores.scale,
            causal=mask.causal,
            window=mask.window,
            masked_rows=mask.masked_rows,
        )
        for end in ends:
            assert end.index is not None
            x = results[end.index]
            if end.index and (hidden := extent(keys) - x.shape[2]):
                x = hlo.concatenate([x, hlo.full([*x.shape[:2], hidden, x.shape[3]], 0, dtype)], 2)
            laid_out = _as_end(x, (roles.q, roles.k, roles.v)[end.index], end)
            end.op.result.replace_all_uses_with(laid_out.value)


def _dominates(op: ir.OpView, later: ir.OpView) -> bool:
    return op.operation.block != later.operation.block or _precedes(op, later)


def _as_end(x: Tensor, layout: list[Dim], end: End) -> Tensor:
    dtype = type_of(end.op.result).dtype
    if summed := without(flatten(layout), end.axes):
        x = arrange(x.astype(dtypes.F32), layout, [summed, *end.dims])
        x, layout = hlo.reduce("add", x, [0], 0), list(end.dims)
    if not math.isclose(end.coefficient, 1, rel_tol=1e-9):
        x = x.astype(dtypes.F32) * end.coefficient
    return arrange(x.astype(dtype), layout, end.dims)
