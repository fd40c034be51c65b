"""Random programs of the kind that kernels are for: loops over many lanes, and long rows.

Their numbers are small integers, so any difference is a fault and no loop can amplify a rounding.
"""

import random
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import runner

Array = jax.Array
# The next state of a lane, given its state, a number from outside and a table.
Move = Callable[[Array, Array, Array], Array]

_MOVES: list[Move] = [
    lambda x, u, t: x * 3 + u,
    lambda x, u, t: x[::-1] - x,
    lambda x, u, t: jnp.roll(x, 1) + u,
    lambda x, u, t: x + x.sum(),
    lambda x, u, t: jnp.where(x > u, x.max(), x.argmin().astype(x.dtype)),
    lambda x, u, t: t[x.astype(int)] + x,
    lambda x, u, t: x + x[u.astype(int) % x.size],
    lambda x, u, t: x.at[0].set(u),
    lambda x, u, t: jnp.cumsum(x),
    lambda x, u, t: x @ jnp.resize(t, (x.size, x.size)),
    lambda x, u, t: x + jnp.abs(t - x[0]).sum(),
    lambda x, u, t: jnp.concatenate([x[1:], u[None]]),
    lambda x, u, t: jnp.pad(x, (1, 0))[:-1] + jnp.arange(x.size, dtype=x.dtype),
    lambda x, u, t: lax.cond(u > 3, lambda: x + 1, lambda: x * 2),
    lambda x, u, t: lax.fori_loop(0, 11, lambda i, y: (y * 2 + u) % 13, x),
    lambda x, u, t: lax.while_loop(lambda y: y[0] > 2, lambda y: y - 2, x),
]
# What is done to all lanes together, before or after the loop.
_AROUND: list[Callable[[Array], Array]] = [
    lambda x: x,
    lambda x: x[::-1] + 1,
    lambda x: x.T.reshape(x.shape) * 2,
    lambda x: x - x.min(-1, keepdims=True),
    lambda x: x + (x * 2).sum(0) % 5,
    lambda x: x + (x * x % 3).sum() % 5,
    lambda x: jnp.roll(x + 1, 3, 0),
    lambda x: x + jnp.abs(x[:, None] - x[:7]).sum(1) % 7,
]


def program(seed: int) -> tuple[str, list[np.ndarray]]:
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    lanes, width = draw.choice([1, 2, 5, 16, 33, 70, 300]), draw.choice([1, 2, 3, 6])
    steps, dtype = draw.choice([3, 9, 20, 256]), draw.choice([np.int32, np.float32])
    moves, (before, after) = draw.sample(_MOVES, draw.randint(1, 3)), draw.choices(_AROUND, k=2)
    kind = draw.choice(["scan", "reverse", "count", "while", "coupled", "total"])

    def move(x: Array, u: Array, table: Array) -> Array:
        for each in moves:
            x = each(x, u, table) % 17
        return x

    def lane(x: Array, us: Array, table: Array, n: Array) -> tuple[Array, Array | int]:
        if kind == "count":
            return lax.fori_loop(0, n, lambda i, x: move(x, us[i], table), x), x
        if kind == "while":
            go_on = lambda state: (state[1] < 12) & (state[0][0] != 5)  # noqa: E731
            return lax.while_loop(go_on, lambda s: (move(s[0], us[s[1]], table), s[1] + 1), (x, 0))
        return lax.scan(lambda x, u: (move(x, u, table), x), x, us, reverse=kind == "reverse")

    def function(x: Array, us: Array, table: Array, n: Array) -> list[Array]:
        def together(state: tuple[Array, Array], u: Array) -> tuple[tuple[Array, Array], Array]:
            x = jax.vmap(move, (0, 0, None))(state[0], u, table)
            x = (x + x[0]) % 17 if kind == "coupled" else x
            return (x, state[1] + x.sum(0)), (x * u[:, None]).max(0)

        x = before(x) % 17
        if kind in ("coupled", "total"):
            (x, total), rows = lax.scan(together, (x, x[0]), us.T)
            return [after(x), total, rows]
        x, steps_of_lanes = jax.vmap(lane, (0, 0, None, None))(x, us, table, n)
        return [after(x), jnp.asarray(steps_of_lanes)]

    shapes = (lanes, width), (lanes, steps), (draw.choice([5, 17, 90]),)
    arrays: list[np.ndarray] = [numbers.integers(0, 17, shape).astype(dtype) for shape in shapes]
    return runner.lowered(function, [*arrays, np.int32(draw.randint(-1, 10))])
