"""What TableGen declares about a pass or a pattern. The tables themselves are generated."""

from typing import Any, NamedTuple

from ..rewrite.anchors import Anchor
from ..rewrite.dag import Rule


class PassOption(NamedTuple):
    name: str
    default: Any
    summary: str


class PassSpec(NamedTuple):
    flag: str
    implementation: str
    summary: str
    options: tuple[PassOption, ...]


class PatternSpec(NamedTuple):
    name: str
    group: str
    summary: str
    benefit: int
    roots: tuple[str, ...] = ()
    implementation: str = ""
    rules: tuple[Rule, ...] = ()
    parameter: tuple[str, int] | None = None
    any_operand_from: tuple[str, ...] = ()
    every_operand_from: tuple[str, ...] = ()
    anchor: Anchor = ()
    is_tuning: bool = False
