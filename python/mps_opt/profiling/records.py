"""What a profile holds."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..targets.cost import Cost


@dataclass
class Row:
    """One line in one scope, in one call. Launches, bytes and waits are the cost model's."""

    seconds: float = 0.0
    launches: int = 0
    bytes: int = 0
    waits: int = 0
    # The most that MLX allocated while the line ran, beyond what was there before.
    memory: int = 0

    def add(self, other: "Row") -> None:
        self.seconds += other.seconds
        self.launches += other.launches
        self.bytes += other.bytes
        self.waits += other.waits
        self.memory = max(self.memory, other.memory)


Place = tuple[tuple[str, ...], str]


@dataclass
class Program:
    """One compiled function."""

    name: str
    # Of each call, as it really ran.
    seconds: list[float] = field(default_factory=list)
    memory: int = 0
    cost: Cost | None = None
    # By scopes and `file:line`, each from its quickest run with probes.
    rows: dict[Place, Row] = field(default_factory=dict)
    # Why there are no rows.
    excuse: str = ""


class Finding(NamedTuple):
    kind: Literal["copy", "recompilation", "transfer", "wait"]
    function: str
    message: str
    line: str = ""


class Span(NamedTuple):
    """Of the trace. `started` is a `time.perf_counter()`."""

    track: str
    name: str
    started: float
    seconds: float
    details: dict[str, object]


@dataclass
class Records:
    programs: list[Program] = field(default_factory=list)
    # How often each was met.
    findings: Counter[Finding] = field(default_factory=Counter)
    spans: list[Span] = field(default_factory=list)
