"""The comparator: what XLA computes for a module, and how far a right result may be from it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ..compiler import load
from ..errors import MpsOptError
from ..ir.context import working_on
from ..ir.entry import select_entry
from ..ir.ops import attr, body, entry_function, terminator, walk
from ..passes.manager import run_pass
from ..passes.stablehlo.inline import inline
from ..reading.foreign import drop_foreign_marks
from ..rewrite.report import Report
from ..targets.selection import lowered_target
from . import jitter
from .compare import Tolerance, differences, distance, magnitude
from .rounding import last_rounding
from .xla import compile_on_xla

_SAMPLES = 16
# How much further than the worst of the samples a right result may be.
_MARGIN = 3


def inlined(module: Any) -> ir.Module:
    """A copy with one function, @main."""
    copy = load(module)
    with working_on(copy):
        select_entry(copy)
        drop_foreign_marks(copy)
        inline(copy, Report())
        entry_function(copy).attributes["sym_name"] = ir.StringAttr.get("main")
    return copy


def has_fused_ops(module: ir.Module) -> bool:
    return any(op.operation.name.startswith("mps.") for op in walk(module.operation))


def run_on_xla(module: Any, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Runs StableHLO, and mps ops by their expansions."""
    copy = load(module)
    if lowered_target(copy):
        raise MpsOptError("XLA cannot run MLX calls; give the module from before it was lowered")
    if has_fused_ops(copy) or attr(entry_function(copy), "sym_name") != "main":
        copy = inlined(copy)
        run_pass("mps-expand", copy, Report())
    with working_on(copy):
        drop_foreign_marks(copy)
    return compile_on_xla(copy)(*arrays)


class Reference:
    """A module with static shapes, and arguments. `expected` is by default what XLA gives."""

    def __init__(
        self, module: Any, arrays: Sequence[np.ndarray], expected: list[np.ndarray] | None = None
    ) -> None:
        self.module, self.arrays = module, arrays
        self.expected = run_on_xla(module, arrays) if expected is None else expected

    def differences(self, results: list[np.ndarray]) -> dict[int, str]:
        """What is wrong with each result that is. Tolerances are worked out only if needed."""
        return (
            differences(results, self.expected)
            and differences(results, self.expected, self.tolerances_of_last_ops)
            and differences(results, self.expected, self._as_written)
            and differences(results, self.expected, self.tolerances)
        )

    @functools.cached_property
    def tolerances(self) -> list[Tolerance]:
        """For each element. A fused op rounds as its own formula does, not as the one it read."""
        fused = inlined(self.module)
        run_pass("mps-fusion", fused, Report())
        if not has_fused_ops(fused):
            return self._as_written
        return [a + b for a, b in zip(self._as_written, self._spread(fused), strict=True)]

    @functools.cached_property
    def _as_written(self) -> list[Tolerance]:
        spread = self._spread(inlined(self.module))
        return list(map(np.maximum, spread, self.tolerances_of_last_ops))

    @functools.cached_property
    def tolerances_of_last_ops(self) -> list[Tolerance]:
        """A lower bound that needs no run on XLA."""
        module = inlined(self.module)
        with working_on(module):
            shares = list(map(last_rounding, terminator(body(entry_function(module))).operands))
        return [
            share and share * magnitude(y) for share, y in zip(shares, self.expected, strict=True)
        ]

    def _spread(self, module: ir.Module) -> list[Tolerance]:
        spread: list[Tolerance] = [0.0] * len(self.expected)
        with working_on(module):
            if not jitter.add_jitter(module):
                return spread
        run = compile_on_xla(module, quickly=True)
        undisturbed = run(*self.arrays, *jitter.NO_ERRORS)
        for seed in jitter.seeds(_SAMPLES):
            gaps = map(distance, run(*self.arrays, *seed), undisturbed)
            spread = list(map(np.maximum, spread, gaps))
        return [_MARGIN * x for x in spread]
