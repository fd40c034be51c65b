"""Attention over several buffers of keys, as in a ring buffer or an unrolled online softmax."""

import functools

import jax.numpy as jnp

from support.case import Case, in_each_float, normal

FUSED, UNFUSED = {"mps.fused_attention": 1}, {"mps.fused_attention": 0}


def arguments(queries, *lengths):
    """Two query heads share each head of keys. The first row of the batch has every key masked."""
    arrays = [normal(3, queries, 2, 2, 8)]
    for seed, n in enumerate(lengths):
        mask = normal(3, n, seed=seed) > -0.5
        mask[0] = False
        arrays += [normal(3, n, 2, 8, seed=seed), normal(3, n, 2, 8, seed=seed + 9), mask]
    return tuple(arrays)


def scored(q, k, mask, fill=-1e9):
    scores = jnp.einsum("bqhgd,bkhd->bqhgk", q * 0.35, k).astype(jnp.float32)
    return jnp.where(mask[:, None, None, None], scores, fill)


def mixed(weights, v):
    return jnp.einsum("bqhgk,bkhd->bqhgd", weights.astype(v.dtype), v)


def shared(q, *buffers, zeroes=False, summed=slice(None), fill=-1e9):
    keys, values, masks = (buffers[start::3] for start in range(3))
    scores = [scored(q, keys[0], masks[0], fill)]
    scores += map(functools.partial(scored, q), keys[1:], masks[1:])
    peak = functools.reduce(jnp.maximum, [s.max(-1, keepdims=True) for s in scores])
    weights = [jnp.exp(s - peak) for s in scores]
    total = functools.reduce(jnp.add, [w.sum(-1, keepdims=True) for w in weights[summed]])
    weights = [w / total for w in weights]
    if zeroes:
        live = [mask.any(-1).reshape(-1, 1, 1, 1, 1) for mask in masks]
        weights = [jnp.where(kept, w, 0) for kept, w in zip(live, weights, strict=True)]
    return functools.reduce(jnp.add, map(mixed, weights, values))


def online(q, *buffers, skips=jnp.any, floor=-1e9):
    state = jnp.zeros(q.shape), *(jnp.full((*q.shape[:-1], 1), x) for x in (0.0, floor))
    for k, v, mask in zip(*(buffers[start::3] for start in range(3)), strict=True):
        scores = scored(q, k, mask)
        peak = jnp.maximum(state[2], scores.max(-1, keepdims=True))
        correction, weights = jnp.exp(state[2] - peak), jnp.exp(scores - peak)
        new = (
            state[0] * correction + mixed(weights, v),
            state[1] * correction + weights.sum(-1, keepdims=True),
            peak,
        )
        live = skips(mask, -1).reshape(-1, 1, 1, 1, 1) if skips else None
        state = [jnp.where(live, *pair) for pair in zip(new, state, strict=True)] if skips else new
    result, total, _ = state
    if skips:
        result, total = jnp.where(total == 0, 0, result), jnp.where(total == 0, 1, total)
    return (result / total).astype(q.dtype)


def row(name, program, arrays, fused=FUSED, **options):
    return Case(name, functools.partial(program, **options), arrays, fused)


RING, THREE = arguments(1, 5, 1), arguments(4, 3, 6, 2)
CASES = [
    in_each_float("ring", functools.partial(shared, zeroes=True), *RING, fused=FUSED)[1],
    row("three", shared, THREE),
    row("one_left_out_of_the_sum", shared, THREE, UNFUSED, summed=slice(2)),
    row("two_fills", shared, RING, UNFUSED, fill=-1e10),
    row("online", online, RING),
    row("online_without_skipping", online, RING, skips=None, floor=-jnp.inf),
    row("online_skipping_too_much", online, RING, UNFUSED, skips=jnp.all),
    row("online_with_a_floor_above_the_fill", online, RING, UNFUSED, skips=None, floor=-1e8),
]
