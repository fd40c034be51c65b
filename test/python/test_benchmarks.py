"""The benchmark's own logic, and with `-m benchmark` the benchmark against its targets."""

import functools
from unittest import mock

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from benchmarks import exported_chat, measure, report
from benchmarks.calls import primitives
from benchmarks.measure import BY_HAND, OURS, Figures
from benchmarks.workload import Workload
from benchmarks.workloads import WORKLOADS

from mps_opt.runtime.tiering import Tiered


def test_a_wrong_result_is_not_timed():
    right = [np.float32([1, 100]), np.int32([7])]
    measure.check({OURS: [right[0] + 0.01, right[1]], BY_HAND: right})
    for wrong in (
        [right[0] + 1, right[1]],
        [right[0], right[1] + 1],
        [right[0] * np.nan, right[1]],
    ):
        with pytest.raises(AssertionError, match="of ours is not that of hand-written"):
            measure.check({OURS: wrong, BY_HAND: right})


def test_other_random_numbers_must_have_the_same_distribution():
    summary = WORKLOADS["draws"].make(True).summary
    ours, theirs = np.random.default_rng(0).standard_normal((2, 10_000), np.float32)
    measure.check({OURS: [ours], BY_HAND: [theirs]}, summary)
    for name, wrong in ((BY_HAND, theirs * 1.1), (measure.XLA, theirs)):
        with pytest.raises(AssertionError, match="of ours is not that of"):
            measure.check({OURS: [ours], name: [wrong]}, summary)


@pytest.mark.parametrize(("fused", "total"), [(False, 4), (True, 3)])
def test_views_are_free_and_a_fast_call_is_one(fused, total):
    x, norm = mx.ones((4, 4)), nn.RMSNorm(4)
    mx.eval(x, norm.weight)
    run = mx.compile(lambda x: mx.exp(norm(x.T[:2] @ x) + 1).reshape(-1))
    assert primitives(lambda: run(x), fused=fused, differentiates=False).total() == total


def test_an_order_between_calls_is_no_launch():
    x = mx.ones((4, 4))
    counted = primitives(lambda: mx.depends(x, [x + 1]) @ x, fused=True, differentiates=False)
    assert counted == {"Full": 1, "Add": 1, "Matmul": 1}


def test_code_is_still_hot_when_it_is_timed(monkeypatch):
    x, timed, cold_calls = np.float32([1, 2]), [], []

    def in_jax(backend):
        return functools.partial(backend.jit(lambda x: x @ x), backend.place(x))

    def seconds(run):
        with mock.patch.object(Tiered, "_choose", autospec=True, side_effect=Tiered._choose) as spy:
            timed.append(measure.finish(run))
        cold_calls.append(spy.call_count)
        return 1.0

    monkeypatch.delenv("MPS_OPT_COMPILE_KERNELS", raising=False)
    monkeypatch.setattr(measure, "_seconds", seconds)
    measure.measure(Workload(in_jax, lambda: lambda: mx.array(x) @ mx.array(x)), 1)
    assert timed == [[5]] * 4 and cold_calls == [0] * 4


def test_misses_are_named():
    def figures(seconds, calls):
        return Figures(times=[seconds], peak_bytes=100, calls=calls, kernels=10)

    row = {OURS: figures(1.1, 12), BY_HAND: figures(1.0, 10)}
    assert report.misses({"resnet": row, "gpt2-decode": row}) == [
        "gpt2-decode: time is 1.100, above 1",
        "gpt2-decode: calls is 1.200, above 1.15",
        "gpt2-decode: kernels is 1.000, above 0.9",
    ]


@pytest.mark.benchmark
def test_targets_are_met():
    results = {name: measure.measure(entry.make(False), 11) for name, entry in WORKLOADS.items()}
    print(report.tables(results))
    assert report.misses(results) == []


@pytest.mark.parametrize(
    ("seconds", "kept"), [(0.1, [1, 2, 3, 4, 5]), (1, [1, 2]), (1.6, [0]), (60, [0])]
)
def test_rounds_fit_their_budget_and_the_first_warms_up_if_it_can(seconds, kept):
    def side():
        return (exported_chat.Pass(seconds, number) for number in range(9)).__next__

    rounds = exported_chat.rounds_of([side(), side()], 5, 6)
    assert [[each.peak_bytes for each in both] for both in rounds] == [[n, n] for n in kept]
