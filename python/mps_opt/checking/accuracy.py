"""Judges a program in 16 bits: it may be no further from float64 than XLA is, within reason.

The worst case of every rounding, which `Reference` allows each element, soon excuses anything in
16 bits. So the typical error of a whole result is also held to the typical error of roundings.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..analysis.loops import bound_of
from ..ir import dtypes
from ..ir.context import working_on
from ..ir.ops import walk
from ..ir.types import type_of
from ..passes.manager import run_pass
from ..rewrite.report import Report
from . import jitter
from .compare import distance, magnitude
from .reference import Reference, inlined
from .rounding import is_inexact
from .widening import COARSE, widen
from .xla import XlaError, compile_on_xla

_SAMPLES = 8
# Quantiles overlook the few elements at which a close comparison went the other way.
_QUANTILES = {"half": 0.5, "a tenth": 0.9}
# The errors of float32 ops, of which the noisy runs have none.
_FLOAT32_SHARE = 1e-5


class _Yardstick(NamedTuple):
    """A result in float64, the elements that 16-bit roundings reach, and their usual errors."""

    exact: np.ndarray
    where: np.ndarray
    errors: np.ndarray


class StrictReference(Reference):
    def differences(self, results: list[np.ndarray]) -> dict[int, str]:
        found = super().differences(results)
        for index, (got, want) in enumerate(zip(results, self.expected, strict=True)):
            if index not in found and dtypes.is_float(want.dtype) and distance(got, want).any():
                yardstick = self._yardsticks.get(index)
                if yardstick and (problem := _inaccuracy(got, yardstick)):
                    found[index] = problem
        return dict(sorted(found.items()))

    @functools.cached_property
    def _yardsticks(self) -> dict[int, _Yardstick]:
        module = inlined(self.module)
        run_pass("mps-expand", module, Report())
        with working_on(module):
            if not _can_be_judged(module):
                return {}
            widen(module)
        try:
            run = compile_on_xla(module, quickly=True)
        except XlaError:  # Some op has no float64 form.
            return {}
        # The first two seeds push every error the same way, which roundings do not.
        seeds = itertools.islice(jitter.seeds(_SAMPLES + 2), 2, None)
        runs = [run(*self.arrays, *seed) for seed in (jitter.NO_ERRORS, *seeds)]
        found = {}
        for index, (theirs, exact, *noisy) in enumerate(zip(self.expected, *runs, strict=True)):
            if not dtypes.is_float(theirs.dtype):
                continue
            where = np.isfinite(exact) & np.isfinite(theirs)
            if any((y != exact)[where].any() for y in noisy):
                where &= np.any([y != exact for y in noisy], 0)
                errors = np.max([_typical(distance(y, exact)[where]) for y in (theirs, *noisy)], 0)
                floor = _FLOAT32_SHARE * _typical(magnitude(exact)[where])
                found[index] = _Yardstick(exact, where, np.maximum(errors, floor))
        return found


def _can_be_judged(module: ir.Module) -> bool:
    """A loop that runs until it converges might never end in another precision."""
    ops = walk(module.operation)
    is_coarse = any(is_inexact(y) and type_of(y).dtype in COARSE for op in ops for y in op.results)
    return is_coarse and all(bound_of(op) for op in ops if op.operation.name == "stablehlo.while")


def _typical(errors: np.ndarray) -> np.ndarray:
    return np.quantile(errors, list(_QUANTILES.values()), method="higher")


def _inaccuracy(got: np.ndarray, yardstick: _Yardstick) -> str | None:
    exact, where, expected = yardstick
    # The fewer elements there are, the more their errors vary by chance.
    margin = 1.5 + 4 / math.sqrt(where.sum())
    errors = _typical(distance(got, exact)[where])
    for share, error, usual in zip(_QUANTILES, errors, expected, strict=True):
        if error > margin * usual:
            return (
                f"{share} of its elements are {error:.2g} or more from their values in float64, "
                f"where XLA's and the program's roundings explain {usual:.2g}"
            )
    return None
