"""Applies patterns with MLIR's greedy rewrite driver."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from jaxlib.mlir import ir

from ..dialects.access import SPECS
from ..ir.bindings import rewrite
from ..ir.ops import is_unused, name_of, operands
from ..ir.sizes import SymbolicSizeError
from ..ir.types import NotAStaticTensorError, Typed, pass_cache, type_of
from .agenda import EVERYTHING, Agenda, bits_of_pattern
from .anchors import Anchor, Paths
from .near_misses import NearMisses
from .report import Remark, Report

T = TypeVar("T")
Replacement = Typed | Sequence[Typed] | None
Function = Callable[[ir.OpView], Replacement]
# The name of the op that defines each operand of an op, or "" for a block's argument.
Producers = tuple[str, ...]

# The driver sees new ops only on its next sweep. Stopping early leaves a correct module.
_MAX_SWEEPS = 24
_MPS_OPS = [name for name in SPECS if name.startswith("mps.")]


_failures: list[dict[Any, Any]] = []


def failures_cache() -> dict[Any, Any]:
    """For values at which a search has failed. It is emptied by each rewrite.

    It must hold nothing else: MLIR folds ops unseen, and a new value may take an old one's place.
    """
    _failures.append(pass_cache())
    return _failures[-1]


def _forget_failures() -> None:
    for cache in _failures:
        cache.clear()


class Decline(Exception):
    """Raised by a pattern on a near miss, with the reason as the user should read it."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Decline(reason)


@dataclass(frozen=True)
class Viewing(Generic[T]):
    """A pattern's function that takes a view of the op, and does not apply where there is none.

    The patterns that are tried on one op share the view, and so what they work out about it.
    """

    view: Callable[[ir.OpView], T | None]
    function: Callable[[T], Replacement]

    def __call__(self, op: ir.OpView, views: dict[Any, Any] | None = None) -> Replacement:
        views = {} if views is None else views
        if self.view not in views:
            views[self.view] = self.view(op)
        return None if (seen := views[self.view]) is None else self.function(seen)


class Pattern(NamedTuple):
    """`function` returns what replaces the op's results, or None where it does not apply.

    It is called with the insertion point and location of the op, and builds nothing until it
    is sure to apply. `narrow` gives what is left of `function` to try on ops with a given name
    and producers, which for most is nothing. With an `anchor`, it applies only at the end of such
    a path.
    """

    name: str
    roots: tuple[str, ...]
    benefit: int
    function: Function
    is_fusion: bool = False
    narrow: Callable[[str, Producers], Function | None] | None = None
    anchor: Anchor = ()


def apply_patterns(
    module: ir.Module,
    patterns: Iterable[Pattern],
    report: Report,
    *,
    top_down: bool = False,
    sweeps: int = _MAX_SWEEPS,
) -> bool:
    """Rewrites until nothing applies, by default last op first, and says whether anything did."""
    table, paths = _table(tuple(patterns))
    agenda = Agenda(paths) if paths else None
    pattern_set, misses = rewrite.RewritePatternSet(), NearMisses()
    for screened in table:
        pattern_set.add(screened.root, functools.partial(_visit, screened, agenda, report, misses))
    frozen = pattern_set.freeze()
    _forget_failures()
    before, earlier = report.hits.total(), len(report.remarks)
    for _ in range(sweeps):
        if agenda:
            agenda.plan(module)
        hits = report.hits.total()
        _sweep(module, frozen, top_down)
        if report.hits.total() == hits:
            break
    report.remarks[earlier:] = [*reversed(report.remarks[earlier:]), *misses.remarks()]
    return report.hits.total() > before


def _sweep(module: ir.Module, patterns: rewrite.FrozenRewritePatternSet, top_down: bool) -> None:
    config = rewrite.GreedyRewriteConfig()
    config.max_iterations = 1
    config.use_top_down_traversal = top_down
    config.region_simplification_level = rewrite.GreedySimplifyRegionLevel.DISABLED
    try:
        rewrite.apply_patterns_and_fold_greedily(module, patterns, config)
    except RuntimeError as error:
        if "converge" not in str(error):
            raise


# A pattern, after its bits in the agenda.
_Candidate = tuple[int, Pattern]


class _Screened(dict[Producers, list[_Candidate]]):
    """What is left of a root's patterns, by its producers."""

    def __init__(self, candidates: list[_Candidate], root: str) -> None:
        self.candidates, self.root = candidates, root
        self.bits = functools.reduce(operator.or_, [bits for bits, _ in candidates], 0)
        self.is_erasable = root in SPECS and SPECS[root].pure

    def __missing__(self, producers: Producers) -> list[_Candidate]:
        found = self[producers] = []
        for bits, p in self.candidates:
            if function := p.narrow(self.root, producers) if p.narrow else p.function:
                found.append((bits, p if function is p.function else p._replace(function=function)))
        return found


@functools.lru_cache(32)
def _table(patterns: tuple[Pattern, ...]) -> tuple[list[_Screened], Paths | None]:
    """The patterns of each root. Without anchors, they are as quick to try as to plan for."""
    anchors = [pattern.anchor for pattern in patterns if pattern.anchor]
    paths = Paths(anchors) if anchors else None
    by_root: dict[str, list[_Candidate]] = defaultdict(list, {name: [] for name in _MPS_OPS})
    for pattern in sorted(patterns, key=lambda pattern: -pattern.benefit):
        bits = bits_of_pattern(paths, pattern.anchor) if paths else EVERYTHING
        for root in pattern.roots:
            by_root[root].append((bits, pattern))
    return [_Screened(candidates, root) for root, candidates in by_root.items()], paths


def _visit(
    screened: _Screened,
    agenda: Agenda | None,
    report: Report,
    misses: NearMisses,
    op: ir.OpView,
    rewriter: rewrite.PatternRewriter,
) -> bool:
    """Tries the patterns on one op. The driver takes True to mean that nothing changed."""
    if screened.is_erasable and is_unused(op):
        rewriter.erase_op(op)  # MLIR does not know that our ops are pure.
        return False
    worth = agenda.bits_of_op(op) if agenda and screened.bits else EVERYTHING
    if not worth & screened.bits:
        return True
    candidates = screened[tuple([name_of(x.owner) for x in operands(op)])]
    if not candidates or report.is_at_limit():
        return True
    views: dict[Any, Any] = {}
    with ir.InsertionPoint(op), op.location:
        for bits, pattern in candidates:
            if not worth & bits:
                continue
            try:
                function = pattern.function
                replacement = function(op, views) if isinstance(function, Viewing) else function(op)
                if replacement is not None:
                    _replace(op, replacement, pattern, rewriter, report)
                    misses.clear()
                    _forget_failures()
                    return False
            except (Decline, SymbolicSizeError) as reason:
                if agenda:
                    agenda.try_again(op)
                if report.explain:
                    misses.add(op, pattern.name, str(reason))
            except NotAStaticTensorError:
                continue  # Patterns leave tokens, tuples and dynamic shapes alone.
    return True


def _replace(
    op: ir.OpView,
    replacement: Typed | Sequence[Typed],
    pattern: Pattern,
    rewriter: rewrite.PatternRewriter,
    report: Report,
) -> None:
    values = replacing_values(op, replacement, pattern)
    count_hit(pattern, op.location, report)
    rewriter.replace_op(op, values)


def replacing_values(
    op: ir.OpView, replacement: Typed | Sequence[Typed], pattern: Pattern
) -> list[ir.Value]:
    values = [x.value for x in ([replacement] if isinstance(replacement, Typed) else replacement)]
    if [value.type for value in values] != [result.type for result in op.results]:
        # `type_of` raises if the op is declared with a dynamic shape, which is no fault.
        declared = ", ".join(str(type_of(result)) for result in op.results)
        raise AssertionError(f"pattern {pattern.name} changed the type {declared} of {op.name}")
    return values


def count_hit(pattern: Pattern, location: ir.Location, report: Report) -> None:
    report.hits[pattern.name] += 1
    if report.rewrite_limit is not None:
        report.last_rewrite = pattern.name, location
    if report.explain and pattern.is_fusion:
        report.remarks.append(Remark("fused", pattern.name, "", location))
