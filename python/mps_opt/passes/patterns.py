"""The one registry of patterns."""

import difflib
import functools
import importlib

from .. import settings
from ..errors import MpsOptError
from ..registry import named_function
from ..rewrite.dag import Rewriter
from ..rewrite.driver import Function, Pattern, Producers
from ._patterns_gen import PATTERNS
from .spec import PatternSpec


def pattern_spec(name: str) -> PatternSpec:
    if name not in PATTERNS:
        nearest = difflib.get_close_matches(name, PATTERNS, 1, cutoff=0)[0]
        raise MpsOptError(f"there is no pattern '{name}'; did you mean '{nearest}'?")
    return PATTERNS[name]


@functools.cache
def load_pattern(name: str, benefit: int | None = None, parameter: int | None = None) -> Pattern:
    spec = pattern_spec(name)
    benefit = spec.benefit if benefit is None else benefit
    if spec.rules:
        rewriter = _rewriter(name)
        return Pattern(name, spec.roots, benefit, rewriter, narrow=rewriter.narrow)
    function = named_function(__package__, spec.implementation)
    if spec.parameter is not None:
        keyword, default = spec.parameter
        function = functools.partial(
            function, **{keyword: default if parameter is None else parameter}
        )
    narrow = functools.partial(_screen, spec, function)
    is_fusion = spec.group == "fusion"
    return Pattern(name, spec.roots, benefit, function, is_fusion, narrow, spec.anchor)


@functools.cache
def _rewriter(name: str) -> Rewriter:
    natives = importlib.import_module(f"{__package__}.stablehlo.simplify.natives")
    return Rewriter(PATTERNS[name].rules, vars(natives))


def _screen(spec: PatternSpec, function: Function, root: str, names: Producers) -> Function | None:
    some = not spec.any_operand_from or not set(names).isdisjoint(spec.any_operand_from)
    every = not spec.every_operand_from or set(names).issubset(spec.every_operand_from)
    return function if some and every else None


def patterns_in(*groups: str) -> list[Pattern]:
    """The patterns of these groups or with these names, less those that the user has disabled."""
    disabled = {pattern_spec(name).name for name in settings.disabled_patterns()}
    return [
        load_pattern(name)
        for name, spec in PATTERNS.items()
        if (spec.group in groups or name in groups) and name not in disabled
    ]
