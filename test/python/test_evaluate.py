"""Compile-time evaluation, against XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from mps_opt.analysis.evaluate import compact, evaluate
from mps_opt.api import load
from mps_opt.ir.context import working_on
from mps_opt.ir.ops import body, entry_function, terminator
from support.engines import after

SPECIAL = np.array([0.0, -0.0, 1.5, -2.5, 0.49999997, np.inf, -np.inf, np.nan], np.float32)


def grid(*shape):
    return jnp.arange(np.prod(shape)).reshape(shape) - 7


def evaluated(function, *arguments, limit=1 << 12):
    module = load(after(jax.jit(function).lower(*arguments), "mps-inline"))
    with working_on(module):
        results = terminator(body(entry_function(module))).operands
        return [evaluate(value, limit) for value in results], module


PROGRAMS = {
    "masks": lambda: (
        jnp.tril(jnp.ones((5, 7), bool)),
        jnp.where(jnp.arange(5)[:, None] >= jnp.arange(5), 0.0, -1e9)[None].repeat(3, 0),
    ),
    "rope": lambda: (
        jnp.cos(jnp.einsum("i,j->ij", jnp.arange(6.0), 1e4 ** -(jnp.arange(0, 8, 2) / 8))),
        jnp.sin(jnp.exp(-jnp.log(1e4) * jnp.arange(4) / 4)),
    ),
    "integers": lambda: (
        lax.div(grid(16), 3),
        lax.rem(grid(16), -3),
        lax.shift_right_logical(grid(16), 2),
        (grid(16) * 50).astype(jnp.int8) >> 1,
        jnp.clip(grid(16), -2, 3) ** 3,
    ),
    "movement": lambda: (
        jnp.concatenate([grid(2, 3).T[::-1], jnp.ones((3, 4), int)], 1)[:, 1::2],
        lax.pad(grid(3, 4), 9, [(-1, 2, 1), (1, -2, 0)]),
        lax.dynamic_slice(grid(4, 5), (jnp.int32(9), jnp.int32(1)), (2, 2)),
        lax.dynamic_update_slice(grid(4, 5), grid(2, 2), (jnp.int32(9), jnp.int32(1))),
        jnp.broadcast_to(grid(3, 1), (2, 3, 4)).reshape(2, 6, 2),
    ),
    "gathers": lambda: (
        grid(4, 5)[:, jnp.array([[4, 0], [9, -1]])],
        jnp.take_along_axis(grid(3, 4), grid(3, 2) % 4, 1),
    ),
    "reductions": lambda: (
        jnp.ones((3, 5)).sum(1),
        grid(3, 4).max(0),
        (grid(3, 4) > 0).any(1),
        jnp.ones((2, 6), int).cumsum(1),
        lax.cummax(grid(2, 6) % 5, 1, reverse=True),
        jnp.einsum("bij,bkj->bik", grid(2, 3, 4), grid(2, 5, 4)),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_xla(name):
    results, _module = evaluated(PROGRAMS[name])
    for got, want in zip(results, jax.jit(PROGRAMS[name])(), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def special_results(x):
    column, row = jnp.broadcast_arrays(x[:, None], x)
    return (
        *(f(column, row) for f in (lax.max, lax.min, lax.add, lax.div, lax.lt, lax.rem)),
        *(f(x) for f in (lax.sign, lax.round, jnp.round, jnp.floor, jnp.isfinite, jnp.negative)),
        x.astype(jnp.bfloat16) * 3,
        x.astype(bool),
    )


def test_keeps_special_values():
    results, _module = evaluated(lambda: special_results(jnp.asarray(SPECIAL)))
    for got, want in zip(results, jax.jit(special_results)(SPECIAL), strict=True):
        assert repr(got.tolist()) == repr(np.asarray(want).tolist())


def test_broadcasts_are_free():
    (got,), _module = evaluated(lambda: jnp.arange(4.0) * jnp.ones((1 << 20, 4)) + 1, limit=4)
    assert got.shape == (1 << 20, 4)
    assert compact(got).tolist() == [[1, 2, 3, 4]]


def test_refuses_what_is_unknown_open_or_large():
    def unknown(x):
        return x + 1, lax.div(grid(9), grid(9)), (grid(9) * 1e9).astype(int), grid(9, 99)

    assert evaluated(unknown, np.float32(1), limit=100)[0] == [None] * 4
