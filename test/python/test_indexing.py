"""Gathers, scatters, counted loops and index ranges drawn at random."""

import operator
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from mps_opt.analysis.ranges import value_range
from mps_opt.api import load
from mps_opt.ir.context import working_on
from mps_opt.ir.ops import body, entry_function, terminator
from support.engines import after, run_on_mlx, run_on_xla

SEEDS = range(int(os.environ.get("MPS_OPT_TEST_SEEDS", "9")))


def subset(rng, items):
    return [int(item) for item in rng.permutation(items)[: rng.integers(len(items) + 1)]]


def random_gather(rng):
    """An operand, indices, and the arguments of `lax.gather`."""
    shape = rng.integers(1, 6, rng.integers(1, 5))
    positions = rng.integers(1, 4, rng.integers(0, 4))
    batch = list(
        zip(subset(rng, range(len(shape))), subset(rng, range(len(positions))), strict=False)
    )
    batch = sorted(batch[: len(shape) - 1])
    batch_axes, batch_dims = ([pair[k] for pair in batch] for k in (0, 1))
    positions[batch_dims] = shape[batch_axes]
    free = [axis for axis in range(len(shape)) if axis not in batch_axes]
    indexed = subset(rng, free) or free[:1]
    sizes = [
        1 if axis in batch_axes else int(rng.choice([1, size, rng.integers(1, size + 1)]))
        for axis, size in enumerate(shape)
    ]
    collapsed = sorted(subset(rng, [axis for axis in free if sizes[axis] == 1]))
    window_rank = len(free) - len(collapsed)
    offsets = sorted(map(int, rng.permutation(len(positions) + window_rank)[:window_rank]))
    fields = map(tuple, (offsets, collapsed, indexed, batch_axes, batch_dims))
    dtype = rng.choice(["int32", "int32", "int8", "uint8", "uint32"])
    indices = rng.integers(-2, 5, (*positions, len(indexed))).astype(dtype)
    return rng.integers(-9, 9, shape, np.int32), indices, tuple(fields), tuple(sizes)


def assert_engines_agree(function, *arrays):
    text = jax.jit(function, keep_unused=True).lower(*arrays).as_text()
    expected = run_on_xla(text, *arrays)
    for results in (
        run_on_mlx(text, *arrays, optimize=False),
        run_on_mlx(text, *arrays),
        run_on_xla(after(text, "mps-fusion", "mps-expand"), *arrays),
    ):
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_dimension_numbers(seed):
    rng = np.random.default_rng(seed)
    x, indices, fields, sizes = random_gather(rng)
    is_constant, wraps = rng.random() < 0.25, rng.random() < 0.5
    mode = rng.choice(["clip", "fill"])

    def function(x, given):
        i = jnp.asarray(indices) if is_constant else given
        if wraps:
            i = jnp.where(i < 0, i + np.array([x.shape[axis] for axis in fields[2]], i.dtype), i)
        taken = lax.gather(x, i, lax.GatherDimensionNumbers(*fields), sizes, mode=mode)
        updates = jnp.arange(taken.size).reshape(taken.shape) % 7 - 3
        numbers = lax.ScatterDimensionNumbers(*fields)
        combined = [
            scatter(x, i, updates, numbers, mode=mode)
            for scatter in (lax.scatter_add, lax.scatter_mul, lax.scatter_max)
        ]
        repeated = lax.scatter_apply(
            x, i, lambda v: v * 3 % 101, numbers, update_shape=taken.shape, mode=mode
        )
        # Equal updates, because any of several may win.
        assigned = lax.scatter(x, i, jnp.full_like(updates, 77), numbers, mode=mode)
        return taken, combined, repeated, assigned

    assert_engines_agree(function, x, indices)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_counted_loop(seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["int32", "int32", "int8", "uint8"]))
    step, steps = int(rng.choice([1, 1, -1, -1, 2, -3])), int(rng.choice([0, 1, 10, 10, 10, 11]))
    start = int(rng.integers(4)) + (40 if step < 0 else 0)
    inclusive, is_constant = rng.random(2) < [0.3, 0.7]
    limit = dtype.type(start + steps * step - inclusive * np.sign(step) * (steps > 0))
    test = [[operator.lt, operator.le], [operator.gt, operator.ge]][step < 0][int(inclusive)]
    read_axis, write_axis = map(int, rng.integers(2, size=2))
    scales, offsets = rng.choice([1, 1, -1, 2], 2), rng.choice([0, 0, 0, 1, -1], 2)

    def body(state):
        i, k, total, x, ys = state
        read, write = (
            int(s) * k + int(o) + 9 * int(s < 0) for s, o in zip(scales, offsets, strict=True)
        )
        total = total * 3 % 101 + lax.dynamic_index_in_dim(x, read, read_axis, keepdims=False)
        total += x[i] if seed % 2 else 0
        ys = lax.dynamic_update_index_in_dim(ys, total, write, write_axis)
        moved = i + dtype.type(step) if step > 0 else i - dtype.type(-step)
        return moved, k + 1, total, x, ys

    def function(x, given):
        bound = limit if is_constant else given
        state = (dtype.type(start), 0, x[0], x, -x)
        return lax.while_loop(lambda state: test(state[0], bound), body, state)

    arrays = rng.integers(99, size=(10, 10), dtype=np.int32), limit
    # XLA miscounts some loops whose unsigned counter goes down, so Python runs the reference.
    with jax.disable_jit():
        expected = function(*map(jnp.asarray, arrays))
    lowered = jax.jit(function, keep_unused=True).lower(*arrays)
    for optimize in (False, True):
        for got, want in zip(
            run_on_mlx(lowered, *arrays, optimize=optimize), expected, strict=True
        ):
            np.testing.assert_array_equal(got, want)


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a & b,
    lambda a, b: a | b,
    lambda a, b: -abs(a),
    lambda a, b: lax.clamp(a, b, jnp.int8(9)),
    lambda a, b: lax.rem(a, jnp.int8(7)),
    lambda a, b: lax.div(a, jnp.maximum(b, 1)),
    lambda a, b: lax.shift_right_logical(a, b & 15),
    lambda a, b: jnp.where(a <= b, a, jnp.minimum(b, 5)),
    lambda a, b: (a.astype(jnp.uint8) >> 1).astype(jnp.int8),
    lambda a, b: jnp.argmax(a).astype(jnp.int8) + b,
    lambda a, b: jnp.sort(a)[::-1],
]


def ranges_of_results(function, *arrays):
    module = load(after(jax.jit(function).lower(*arrays), "mps-inline"))
    with working_on(module):
        return list(map(value_range, terminator(body(entry_function(module))).operands))


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_ranges_hold(seed):
    def function(x):
        rng = np.random.default_rng(seed)
        values = [x, x & 7, jnp.arange(64, dtype=jnp.int8), jnp.clip(x, -3, 2)]
        for _ in range(60):
            a, b = (values[k] for k in rng.integers(len(values), size=2))
            values.append(STEPS[rng.integers(len(STEPS))](a, b))
        return values

    x = np.random.default_rng(seed).integers(-128, 128, 64, np.int8)
    for (low, high), value in zip(
        ranges_of_results(function, x), jax.jit(function)(x), strict=True
    ):
        assert low <= np.min(value) and np.max(value) <= high


def test_ranges_are_tight_for_common_indices():
    def function(x, n):
        return jnp.argmax(x), jnp.argsort(x), lax.top_k(x, 2)[1], jnp.clip(n, 0, 99) % 8

    ranges = ranges_of_results(function, np.zeros(5, np.float32), np.int32(0))
    assert ranges == [(0, 4), (0, 4), (0, 4), (0, 7)]
