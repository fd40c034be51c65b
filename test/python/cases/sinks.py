"""Attention with logits that are joined to the scores, as SequenceLayers writes its sinks."""

import jax
import jax.numpy as jnp

from support.case import Case, in_each_float, normal

Q, K, V = normal(2, 3, 4, 8), normal(2, 5, 4, 8, seed=1), normal(2, 5, 4, 8, seed=2)
MASK = (normal(2, 1, 3, 5) > 0) & (normal(2, 1, 3, 1, seed=1) > -0.5)
FUSED = {"mps.fused_attention": 1}


def attend(q, k, v, mask, logits, values, *, fill=-1e9, order=1):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q * 0.35, k).astype(jnp.float32)
    scores = jnp.concatenate([logits, jnp.where(mask, scores, fill)][::order], -1)
    values = jnp.concatenate([jnp.broadcast_to(values, (len(v), *values.shape)), v][::order], 1)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores).astype(v.dtype), values)


def with_embeddings(q, k, v, mask, keys, values, **options):
    logits = jnp.einsum("bqhd,khd->bhqk", q, keys).astype(jnp.float32)
    return attend(q, k, v, mask, logits, values, **options)


def with_scalars(q, k, v, mask, sinks, value=0):
    logits = jnp.tile(sinks[None, :, None, None].astype(jnp.float32), (len(q), 1, q.shape[1], 1))
    return attend(q, k, v, mask, logits, jnp.full((1, *v.shape[2:]), value, v.dtype))


EMBEDDINGS = Q, K, V, MASK, normal(6, 4, 8, seed=3), normal(6, 4, 8, seed=4)
CASES = [
    *in_each_float("embeddings", with_embeddings, *EMBEDDINGS, fused=FUSED)[:2],
    Case("embeddings_last", lambda *x: with_embeddings(*x, order=-1), EMBEDDINGS, FUSED),
    Case("embeddings_mild_fill", lambda *x: with_embeddings(*x, fill=-1e4), EMBEDDINGS, FUSED),
    Case("scalars", with_scalars, (Q, K, V, MASK, normal(4)), FUSED, {"mlx.concatenate": 0}),
    Case("scalars_with_a_value", lambda *x: with_scalars(*x, 2), (Q, K, V, MASK, normal(4)), FUSED),
]
