"""How often a loop that stays in MLX waits for the device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mps_opt


@pytest.fixture(autouse=True)
def without_generated_kernels(monkeypatch):
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "never")


def checked(fn, *cases):
    ours = mps_opt.jit(fn, target="metal")
    for case in cases:
        jax.tree.map(np.testing.assert_array_equal, ours(*case), jax.jit(fn)(*case))
    return ours.lower(*cases[0])


def two_counters(i, j, limit, step=1):
    def goes_on(state):
        return (state[0] < 40).astype(bool) & (state[1] > limit)

    return lax.while_loop(goes_on, lambda s: (s[0] + step, s[1] - 1, s[2] * 3 + s[0]), (i, j, 1))


def test_two_known_counters_never_wait():
    for limit in (-100, 3, 50):
        assert checked(lambda limit=limit: two_counters(0, 20, limit), ()).cost.waits == 0


def test_two_counters_wait_once():
    cases = [(0, 20, 3), (35, 20, 3), (41, 20, 3), (0, 3, 3), (-5, 2**31 - 1, -(2**31))]
    source = checked(two_counters, *cases).source
    assert "while" not in source and source.count(".item()") == 1


def test_a_counter_that_could_jump_its_limit_is_not_counted():
    assert "while" in checked(lambda *xs: two_counters(*xs, step=3), (0, 20, 3), (2, 99, 0)).source


def test_either_of_two_tests_is_not_counted():
    def fn(i, j):
        return lax.while_loop(
            lambda s: (s[0] < 4) | (s[1] < 9), lambda s: (s[0] + 1, s[1] + 1), (i, j)
        )

    assert "while" in checked(fn, (0, 0), (0, 8)).source


def collatz(n, table):
    def step(state):
        n, steps, table = state
        return jnp.where(n % 2, 3 * n + 1, n // 2), steps + 1, table.at[steps].set(n)

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0, table))


def queued_each_step(source):
    (queued,) = [line for line in source.splitlines() if "mx.async_eval" in line]
    return queued.count(",") + 1


@pytest.mark.parametrize(("size", "carried"), [(8, 8), (1 << 20, 3)])
def test_a_light_loop_runs_one_step_ahead(size, carried):
    table = np.zeros(size, np.int32)
    lowered = checked(collatz, (6, table), (1, table), (2, table))
    assert queued_each_step(lowered.source) == carried


def test_a_step_with_an_effect_never_runs_ahead():
    seen = []

    def step(n):
        jax.debug.callback(seen.append, n)
        return n * 2

    mps_opt.jit(lambda n: lax.while_loop(lambda n: n < 8, step, n), target="metal")(1)
    assert seen == [1, 2, 4]
