"""The gated delta rule, token by token and in chunks, with and without its gradient."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular

from support.case import Case, normal

from .gradients import with_gradients


def plain(state, q, k, v, gamma, beta):
    state *= gamma[..., None, None]
    error = beta[..., None] * (v - jnp.einsum("bhvk,bhk->bhv", state, k))
    state += error[..., None] * k[..., None, :]
    return state, jnp.einsum("bhvk,bhk->bhv", state, q)


def as_in_the_paper(state, q, k, v, gamma, beta):
    beta = beta[..., None, None]
    erase = jnp.eye(k.shape[-1]) - beta * k[..., :, None] * k[..., None, :]
    state = state @ (gamma[..., None, None] * erase) + beta * v[..., None] * k[..., None, :]
    return state, (state @ q[..., None])[..., 0]


def gated_inside(state, q, k, v, gamma, beta):
    """With sums for dots, and a norm and both gates in the loop."""
    k = k * lax.rsqrt((k * k).sum(-1, keepdims=True) + 1e-6)
    state = state * jnp.exp(-gamma)[..., None, None]
    error = (v - (state * k[..., None, :]).sum(-1)) * jax.nn.sigmoid(beta)[..., None]
    state = state + k[..., None, :] * error[..., None]
    return state, (state * (q / 2)[..., None, :]).sum(-1)


def decaying_keys(state, q, k, v, gamma, beta):
    return plain(state * gamma[..., None, :], q, k, v, jnp.ones(()), beta)


def erasing_before_the_decay(state, q, k, v, gamma, beta):
    error = beta[..., None] * (v - jnp.einsum("bhvk,bhk->bhv", state, k))
    state = gamma[..., None, None] * state + error[..., None] * k[..., None, :]
    return state, jnp.einsum("bhvk,bhk->bhv", state, q)


def rounded(state, *row):
    state, y = plain(state, *row)
    return state.astype(jnp.bfloat16).astype(np.float32), y


def by_tokens(step, **options):
    def mix(q, k, v, gamma, beta, state):
        q, k = (jnp.repeat(x, v.shape[2] // x.shape[2], 2) for x in (q, k))
        rows = [x.swapaxes(0, 1).astype(np.float32) for x in (q, k, v, gamma, beta)]
        state, y = lax.scan(lambda state, row: step(state, *row), state, rows, **options)
        return y.swapaxes(0, 1) + state.sum(-1)[:, None]

    return mix


def by_chunks(size=3, own=0):
    """`own` is the diagonal up to which a token sees the others."""

    def chunked(x):
        return jnp.moveaxis(x.reshape(len(x), -1, size, *x.shape[2:]), (1, 2), (0, 3))

    def mix(q, k, v, gamma, beta, state):
        q, k, v, g, beta = map(chunked, (q, k, v, jnp.log(gamma), beta))
        g, k_beta, v_beta = jnp.cumsum(g, -1), k * beta[..., None], v * beta[..., None]
        seen = jnp.tri(size, dtype=bool)
        decay = jnp.exp(jnp.where(seen, g[..., None] - g[..., None, :], -jnp.inf))
        identity = jnp.broadcast_to(jnp.eye(size), decay.shape)
        mixing = identity + jnp.tril(k_beta @ k.mT * decay, -1)
        sides = v_beta, k_beta * jnp.exp(g)[..., None]
        inverse = solve_triangular(mixing, identity, lower=True, unit_diagonal=True)
        u, w = (inverse @ x for x in sides)

        def step(state, chunk):
            q, k, u, w, g, decay = chunk
            new = u - w @ state
            y = (q * jnp.exp(g)[..., None]) @ state + jnp.tril(q @ k.mT * decay, own) @ new
            kept = (k * jnp.exp(g[..., -1:] - g)[..., None]).mT @ new
            return state * jnp.exp(g[..., -1, None, None]) + kept, y

        state, y = lax.scan(step, state.mT, (q / 2, k, u, w, g, decay))
        y = jnp.moveaxis(y, (0, 3), (1, 2))
        return y.reshape(len(y), -1, *y.shape[3:]) + state.sum(-2)[:, None]

    return mix


def arrays(tokens=5, batch=2, key_heads=2, heads=2, keys=4, values=4, gates=()):
    q, k = (normal(batch, tokens, key_heads, keys, seed=seed) / keys for seed in (1, 2))
    gamma, beta = normal(batch, tokens, heads, *gates), normal(batch, tokens, heads, seed=1)
    v, state = normal(batch, tokens, heads, values), normal(batch, heads, values, keys, seed=3)
    return q, k, v, gamma, beta, state


def in_chunks():
    q, k, v, gamma, *others = arrays(6)
    return q, k, v, np.exp(-abs(gamma)), *others


def differentiated(name, function, given):
    counts = {"mps.gated_delta_rule": 1, "mps.gated_delta_gradient": 1}
    calls = {"mlx.fast.gated_delta_update": 1, "mlx.vjp.gated_delta_update": 1}
    program = with_gradients(function, *range(6))
    return Case(name, program, (*given, normal(*given[2].shape, seed=9)), counts, calls)


def weighed_by_values(*rows):
    """The output's cotangent is v itself."""
    *rows, state = rows
    return (lax.scan(lambda state, row: plain(state, *row), state, rows)[1] * rows[2]).sum()


FUSED, UNFUSED = {"mps.gated_delta_rule": 1}, {"mps.gated_delta_rule": 0}
CASES = [
    Case("shared_keys", by_tokens(as_in_the_paper), arrays(heads=4, values=3), FUSED),
    Case("erasing_before_the_decay", by_tokens(erasing_before_the_decay), arrays(), UNFUSED),
    Case("rounded_state", by_tokens(rounded), arrays(3), UNFUSED),
    Case("chunks_that_hide_the_own_token", by_chunks(own=-1), in_chunks(), UNFUSED),
    differentiated("tokens_gradient", by_tokens(plain, reverse=True), arrays(3)),
    differentiated("gates_inside_gradient", by_tokens(gated_inside), arrays(3, 1, heads=4)),
    differentiated("keys_gradient", by_tokens(jax.checkpoint(decaying_keys)), arrays(3, gates=[4])),
    differentiated("chunks_gradient", by_chunks(), in_chunks()),
    Case(
        "cotangent_is_v",
        jax.grad(weighed_by_values, range(6)),
        arrays(2),
        {"mps.gated_delta_gradient": 1},
    ),
]
