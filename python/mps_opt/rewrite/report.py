"""What the passes did, and what they nearly did."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jaxlib.mlir import ir

from ..ir.locations import describe

# Wraps the run of a pass, given its flag and the module.
Observer = Callable[[str, ir.Module], AbstractContextManager[None]]


class Remark(NamedTuple):
    kind: Literal["fused", "declined", "note"]
    pattern: str
    message: str
    location: ir.Location

    def __str__(self) -> str:
        outcome = "" if self.kind == "note" else f" {self.kind}"
        return f"{self.pattern}{outcome}" + (f": {self.message}" if self.message else "")

    @property
    def source(self) -> str | None:
        """`file:line:col`, in the user's own code where the module has debug locations."""
        return describe(self.location)


@dataclass
class Report:
    """Collects the hits of each pattern and, when `explain` is set, remarks.

    No pattern applies after `rewrite_limit` hits, so that a wrong one can be found by bisection.
    """

    explain: bool = False
    observers: Sequence[Observer] = ()
    rewrite_limit: int | None = None
    last_rewrite: tuple[str, ir.Location] | None = None
    hits: Counter[str] = field(default_factory=Counter)
    remarks: list[Remark] = field(default_factory=list)

    def is_at_limit(self) -> bool:
        return self.rewrite_limit is not None and self.hits.total() >= self.rewrite_limit


class Explanation(tuple[Remark, ...]):
    """Remarks. They print one to a line, and those of a repeated layer once, with a count."""

    def __str__(self) -> str:
        lines = Counter(f"{remark.source or '<unknown>'}: {remark}" for remark in self)
        counted = (line if count == 1 else f"{line} (x{count})" for line, count in lines.items())
        return "\n".join(counted) or "nothing was fused, and nothing came close"
