"""Programs that generated kernels cover. test_kernels.py runs them with kernels forced on."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from support.case import Case, integers, normal

SEED = np.uint32(7)
SPECIAL = np.array([0.0, -0.0, 1, -1, 0.3, -2.5, 30, -100, 1e-20, np.inf, -np.inf, np.nan], "f4")
EDGES = np.array([0, 1, -1, 7, -7, 33, 2**31 - 1, -(2**31)], np.int32)


def draws(seed):
    first, second = jax.random.split(jax.random.key(seed))
    return jax.random.bits(first, (5, 7)), jax.random.normal(second, (5, 7))


def functions(x):
    named = jnp.exp, jnp.expm1, jnp.log, jnp.log1p, jnp.tanh, jnp.sin, jnp.cos, jax.nn.sigmoid
    return [f(x) for f in (*named, lax.erf, jax.nn.softplus, jnp.floor, jnp.sign)]


def whole_numbers(x):
    a, b = jnp.broadcast_arrays(x[:, None], x)
    narrow = a.astype(jnp.int8) * b.astype(jnp.int8) + (a.astype(jnp.uint16) >> 3).astype(jnp.int8)
    return a + b > a, lax.div(a, b), lax.rem(a, b), a << b, a >> b, abs(a) * b, narrow


def halves(x):
    y = x.astype(jnp.bfloat16) * 3 + 1, x.astype(jnp.float16) / 7
    return *y, lax.bitcast_convert_type(y[0], jnp.uint16), y[1].astype(jnp.float32) * 2


def moved(x, rows):
    padded = lax.pad(x.T * 2, np.float32(9), [(1, 2, 1), (-1, 3, 0)])
    joined = jnp.concatenate([padded[::-1], jnp.tanh(padded[:2])]).reshape(7, -1)
    return joined[rows] + jnp.arange(joined.shape[1])


def adam(p, m, v, g):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v**2 + 0.01 * g * g
    return p - 0.01 * m / (jnp.sqrt(v) + 1e-3), m, v


def nearest(x, y):
    distances = ((x[:, None] - y) ** 2).sum(-1)
    return distances.min(1)


def standardized(x):
    shifted = x - jnp.abs(x).max(-1, keepdims=True)
    return shifted / (shifted**2).sum(-1, keepdims=True), shifted


def recurrence(gates, inputs):
    def step(h, row):
        h = jax.nn.sigmoid(row[0]) * h + 0.5 * jnp.tanh(row[1] + h)
        return h, h

    return lax.scan(step, jnp.zeros(inputs.shape[1:]), (gates, inputs))[1]


def rollouts(seed):
    def step(state, _):
        key, x = state
        key, push = jax.random.split(key)
        speed = 0.9 * x[1] - 0.1 * jnp.sin(x[0]) + 0.1 * jax.random.uniform(push)
        x = jnp.stack([x[0] + 0.05 * speed, speed])
        return (key, x), (x**2).sum()

    def run(key):
        return lax.scan(step, (key, jnp.array([1.0, 0.0])), length=12)[1]

    return jax.vmap(run)(jax.random.split(jax.random.key(seed), 37))


def selective(x, dt, a, b):
    def step(h, row):
        x, dt, b = row
        h = jnp.exp(-jnp.abs(dt[:, None] * a)) * h + x[:, None] * b
        return h, h @ b

    return lax.scan(step, jnp.zeros(a.shape), (x, dt, b))[1]


def collatz(n):
    def step(state):
        return jnp.where(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1), state[1] + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]


def chains(start, table, moves):
    """Walks on a graph, each with a tally of where it has been."""

    def step(state, move):
        at, visits = state
        at = table[at, move]
        return (at, visits + (jnp.arange(5) == at)), visits[at]

    return lax.scan(step, (start, jnp.zeros(5, jnp.int32)), moves)


def policy(x, w, noise):
    def step(x, noise):
        scores = x @ w + noise
        x = jnp.tanh(x + jax.nn.softmax(scores).cumsum(-1))
        return x, scores.argmax(-1)

    return lax.scan(step, x, noise)


def counted(x, n):
    return lax.fori_loop(0, n, lambda i, s: (s[1], s[0] * 0.5 + i), (x, -x))


def gradient(function, count):
    return jax.grad(lambda *arrays: (function(*arrays) ** 2).sum(), range(count))


ROWS = normal(20, 3, 11), normal(20, 3, 11, seed=1)
STEPS = normal(18, 40), normal(18, 40, seed=1), normal(40, 4), normal(18, 4)
CASES = [
    Case("draws", draws, (SEED,)),
    Case("functions", functions, (SPECIAL,)),
    Case("whole_numbers", whole_numbers, (EDGES,)),
    Case("halves", halves, (np.concatenate([SPECIAL[:8], normal(9) * 100]),)),
    Case("moved", moved, (normal(5, 3), np.array([6, -1, 0, 99, -99], np.int32))),
    Case("adam", adam, tuple(normal(9, 5, seed=seed) for seed in range(4))),
    Case("interleaving", lambda x: lax.associative_scan(jnp.add, x), (normal(11, 3),)),
    Case("nearest", nearest, (normal(9, 21), normal(70, 21))),
    Case("standardized", standardized, (normal(3, 150),)),
    Case("columns", lambda x: ((x * x).sum((0, 2)), jnp.sin(x).argmax(1)), (normal(9, 70, 3),)),
    Case("recurrence", recurrence, ROWS),
    Case("recurrence_gradient", gradient(recurrence, 2), ROWS),
    Case("grouped_steps", recurrence, (normal(256, 5) - 2, normal(256, 5, seed=1))),
    Case("rollouts", rollouts, (SEED,)),
    Case("selective", selective, STEPS),
    Case("selective_gradient", gradient(selective, 4), STEPS),
    Case("collatz", jax.vmap(collatz), (np.arange(70, dtype=np.int32),)),
    Case(
        "chains",
        jax.vmap(chains, (0, None, 0)),
        (integers(0, 5, 19), integers(0, 5, 5, 3), integers(0, 3, 19, 10)),
    ),
    Case("policy", policy, (normal(19, 3), normal(3, 3), normal(10, 19, 3))),
    Case("counted", counted, (normal(21), np.int32(9))),
]
