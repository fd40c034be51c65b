"""What the cost model reports."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from jaxlib.mlir import ir


class HostRegion(NamedTuple):
    """Work that XLA does on the host. Only its wait and its estimated time are counted."""

    source: str | None
    reason: str


@dataclass(frozen=True)
class Cost:
    """Of one call. A loop whose length depends on data counts as one step."""

    launches: int = 0
    # How often the host stands still until the device has caught up.
    waits: int = 0
    flops: int = 0
    # Read and written by all kernels together.
    bytes: int = 0
    # The most memory in use at once, which includes `argument_bytes`.
    peak_bytes: int = 0
    # The arguments and the constants.
    argument_bytes: int = 0
    seconds: float = 0.0
    # The launches that only put a view's elements in order. MLX's graph does not show them.
    copies: int = 0
    # The loops that were counted as one step.
    open_loops: int = 0
    # What one process of a sharded program sends to its neighbours.
    bytes_sent: int = 0
    messages: int = 0
    host_regions: tuple[HostRegion, ...] = ()

    def times(self, steps: int) -> "Cost":
        return replace(self, **{name: steps * getattr(self, name) for name in _PER_STEP})

    @staticmethod
    def total(costs: Iterable["Cost"]) -> "Cost":
        """The work of all `costs`. Memory does not add up, and is left out."""
        costs = list(costs)
        sums = {name: sum(getattr(cost, name) for cost in costs) for name in _SUMMED}
        return Cost(**sums, host_regions=tuple(x for cost in costs for x in cost.host_regions))


_PER_STEP = ("launches", "waits", "flops", "bytes", "seconds", "copies", "bytes_sent", "messages")
_SUMMED = (*_PER_STEP, "open_loops")


class Item(NamedTuple):
    """A kernel, a loop or a branch, and the ops that it stands for."""

    ops: tuple[ir.OpView, ...]
    cost: Cost
