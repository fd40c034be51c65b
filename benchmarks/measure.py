"""Checks the contenders against each other, and then measures them."""

import contextlib
import functools
import gc
import os
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import jax
import mlx.core as mx
import numpy as np
from examples.backends import Backend

import mps_opt

from .calls import primitives
from .workload import TOLERANCE, Run, Summary, Workload

OURS, UNOPTIMIZED, BY_HAND, XLA = CONTENDERS = "ours", "unoptimised", "hand-written", "XLA CPU"
# The largest difference between statistics of different random numbers.
STANDARD_ERRORS = 6
WARM_UP_RUNS = 2


@dataclass
class Figures:
    """One contender on one workload. `times` and the counts are for one step."""

    first_seconds: float = 0.0
    times: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    calls: float | None = None
    kernels: float | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    def time_over(self, other: "Figures") -> float:
        """The median of the rounds' ratios, in which a drift of the machine's speed cancels."""
        return statistics.median(a / b for a, b in zip(self.times, other.times, strict=True))


class Xla:
    """`jax.jit` on the CPU. It notes the memory that XLA plans for the last function compiled."""

    def __init__(self) -> None:
        self.peak_bytes = 0
        self.backend = Backend(self.jit, lambda tree: jax.device_put(tree, jax.devices("cpu")[0]))

    def jit(self, fn: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        jitted, is_new = jax.jit(fn, **options), True

        def call(*arguments: Any) -> Any:
            nonlocal is_new
            if is_new:
                plan: Any = jitted.lower(*arguments).compile().memory_analysis()
                held = plan.argument_size_in_bytes + plan.output_size_in_bytes
                self.peak_bytes = held + plan.temp_size_in_bytes - plan.alias_size_in_bytes
                is_new = False
            return jitted(*arguments)

        return call


def set_up(workload: Workload, contender: str, target: str = "auto") -> Run:
    if contender == BY_HAND:
        return workload.by_hand()
    jit = functools.partial(mps_opt.jit, optimize=contender == OURS, target=target, placement="mlx")
    return workload.in_jax(Backend(jit, mps_opt.to_mlx))


def finish(run: Run) -> list[Any]:
    results = jax.tree.leaves(run())
    mx.eval(results)
    return jax.block_until_ready(results)


def measure(
    workload: Workload, rounds: int, contenders: Sequence[str] = CONTENDERS
) -> dict[str, Figures]:
    figures, runs, results = {name: Figures() for name in contenders}, {}, {}
    for name in contenders:
        runs[name], results[name] = _start(workload, name, figures[name])
    check(results, workload.summary, workload.tolerance)
    # Each start has cleared JAX's caches, and with them what the earlier contenders compiled.
    for name in contenders[:-1]:
        _warm_up(runs[name])
    gc.collect()
    for turn in range(rounds):
        for name in random.Random(turn).sample(contenders, len(contenders)):
            figures[name].times.append(_seconds(runs[name]) / workload.steps)
    runs.clear()
    for name in contenders:
        if name != XLA:
            figures[name].calls, figures[name].kernels = (
                count(workload, name, fused=fused).total() / workload.steps
                for fused in (False, True)
            )
    return figures


def _start(workload: Workload, name: str, figures: Figures) -> tuple[Run, list[np.ndarray]]:
    """Brings a contender to its steady state. Returns it, and the results of its runs so far."""
    jax.clear_caches()
    others, xla = settled_bytes(), Xla()
    with _switch("MPS_OPT_DISK_CACHE_BYTES", "0"):
        run = workload.in_jax(xla.backend) if name == XLA else set_up(workload, name)
        mx.synchronize()
        started = time.perf_counter()
        results = list(map(np.array, finish(run)))
        figures.first_seconds = time.perf_counter() - started
    results += _warm_up(run)
    settled_bytes()
    mx.reset_peak_memory()
    finish(run)
    figures.peak_bytes = xla.peak_bytes if name == XLA else mx.get_peak_memory() - others
    return run, results


def _warm_up(run: Run) -> list[np.ndarray]:
    with _switch("MPS_OPT_COMPILE_KERNELS", "always"):
        return [np.array(x) for _ in range(WARM_UP_RUNS) for x in finish(run)]


def check(
    results: dict[str, list[np.ndarray]],
    summary: Summary | None = None,
    tolerance: float = TOLERANCE,
) -> None:
    """Raises unless every contender's results are those of the last."""
    *others, reference = results
    for name in others:
        for index, pair in enumerate(zip(results[name], results[reference], strict=True)):
            got, wanted = (x.astype(np.float64) for x in pair)
            slack = tolerance * np.abs(wanted).max() if pair[1].dtype.kind == "f" else 0
            if summary is not None and BY_HAND in (name, reference):
                got, wanted, slack = summary(got), summary(wanted), STANDARD_ERRORS / got.size**0.5
            message = f"result {index} of {name} is not that of {reference}"
            np.testing.assert_allclose(got, wanted, 0, slack, False, message, strict=True)


def count(workload: Workload, name: str, *, fused: bool) -> Any:
    run = set_up(workload, name, "metal")
    mx.synchronize()
    with _switch("MPS_OPT_COMPILE_KERNELS", "always"):
        return primitives(
            run, fused=fused, differentiates=workload.differentiates and name == BY_HAND
        )


def _seconds(run: Run) -> float:
    started = time.perf_counter()
    finish(run)
    return time.perf_counter() - started


def settled_bytes() -> int:
    gc.collect()
    mx.synchronize()
    mx.clear_cache()
    return mx.get_active_memory()


def _switch(name: str, value: str) -> contextlib.AbstractContextManager[Any]:
    return mock.patch.dict(os.environ, {name: os.environ.get(name, value)})
