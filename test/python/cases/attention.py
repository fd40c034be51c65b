import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from support.case import Case, in_each_float, normal

FUSED, UNFUSED = {"mps.fused_attention": 1}, {"mps.fused_attention": 0}
SDPA = "mlx.fast.scaled_dot_product_attention"
# Equal sizes, so that shapes alone cannot reveal an axis.
Q, K, V = (normal(2, 6, 6, 6, seed=seed) for seed in range(3))
TRIL = np.tri(6, dtype=bool)
# Rows 2 and 4 see nothing.
HOLES = TRIL & np.array([1, 1, 0, 1, 0, 1], bool)[:, None]
PADDING = np.arange(6) < np.array([6, 0])[:, None, None, None]
# Rows whose bias is ordinary, level with a fill of -1e9, below it, and infinite.
LOW_ROWS = normal(6, 6) + np.float32([0, -1e9, 0, -1e30, 0, -np.inf])[:, None]


def scores(q, k):
    return jnp.einsum("bhqd,bhkd->bhqk", q, k) / 2


def attend(logits, v):
    return jax.nn.softmax(logits) @ v


def masked(fill):
    return lambda q, k, v, mask: attend(jnp.where(mask, scores(q, k), fill), v)


def added(fill):
    return lambda q, k, v, m: attend(scores(q, k) + (1 - m.astype(q.dtype)) * fill, v)


def normalised_afterwards(q, k, v):
    s = scores(q, k)
    weights = jnp.exp(s - s.max(-1, keepdims=True))
    return (weights @ v) / weights.sum(-1, keepdims=True)


def zeroed(zero):
    def program(q, k, v, mask):
        return zero(jax.nn.softmax(jnp.where(mask, scores(q, k), -1e4)), mask) @ v

    return program


def biased_then_zeroed(fill, zero=lambda p, m: jnp.where(m, p, 0)):
    def program(q, k, v, mask, bias):
        logits = jnp.where(mask, (scores(q, k) + bias).astype(jnp.float32), fill)
        return zero(jax.nn.softmax(logits), mask).astype(v.dtype) @ v

    return program


def shifted_first(axis):
    def program(q, k, v):
        s = scores(q, k)
        return attend(s - s.max(axis, keepdims=True), v)

    return program


def blended(fill, other=lambda m: m):
    return lambda q, k, v, m: attend(scores(q, k) * m - fill * (1 - other(m).astype(q.dtype)), v)


def joined_sink(q, k, v, sinks, prepare=lambda x: x):
    sink = jnp.broadcast_to(sinks[:, None, None], (2, 6, 6, 1))
    logits = jnp.concatenate([jnp.where(TRIL, scores(q, k), -jnp.inf), sink], -1)
    return jax.nn.softmax(prepare(logits))[..., :-1] @ v


def summed_sink(q, k, v, sinks, mask):
    s, sink = jnp.where(mask, scores(q, k), -1e30), sinks[:, None, None]
    peak = jnp.maximum(s.max(-1, keepdims=True), sink)
    weights = jnp.exp(s - peak)
    return weights / (weights.sum(-1, keepdims=True) + jnp.exp(sink - peak)) @ v


def in_a_loop(q, k, v):
    return lax.fori_loop(0, 5, lambda _, x: attend(scores(x, k), v), q)


def weights_outside_the_loop(q, k, v):
    weights = jax.nn.softmax(scores(q, k))
    return lax.fori_loop(0, 5, lambda _, x: weights @ x, v)


def dpa(**options):
    return lambda *arrays: jax.nn.dot_product_attention(*arrays, **options)


def heads(queries, keys, kv_heads=2):
    return normal(2, queries, 4, 64), *(normal(2, keys, kv_heads, 64, seed=s) for s in (1, 2))


def fused(name, program, *arguments, **calls):
    return Case(
        name, program, (Q, K, V, *arguments), FUSED, {f"mlx.{c}": n for c, n in calls.items()}
    )


def unfused(name, program, *arguments):
    return Case(name, program, (Q, K, V, *arguments), UNFUSED)


CASES = [
    *in_each_float("plain", lambda q, k, v: attend(scores(q, k), v), Q, K, V, fused=FUSED),
    *in_each_float("empty_rows_average", masked(-1e4), Q, K, V, HOLES, fused=FUSED),
    *in_each_float("empty_rows_are_nan", masked(-jnp.inf), Q, K, V, HOLES, fused=FUSED),
    *in_each_float(
        "bias",
        lambda q, k, v, b: attend(scores(q, k) + b, v),
        Q,
        K,
        V,
        normal(6, 6, 6),
        fused=FUSED,
    ),
    *in_each_float("sink", joined_sink, Q, K, V, normal(6), fused=FUSED),
    Case(
        "grouped",
        dpa(is_causal=True),
        heads(9, 9),
        FUSED,
        {SDPA: 1, "mlx.broadcast_to": 0, "mlx.where": 0},
    ),
    Case("multi_query_decode", dpa(), heads(1, 9, 1), FUSED, {SDPA: 1, "mlx.broadcast_to": 0}),
    Case("causal_top_left", dpa(is_causal=True), heads(3, 9), FUSED, {"mlx.array": 0}),
    Case("causal_more_queries", dpa(is_causal=True), heads(9, 3), FUSED),
    Case(
        "causal_window",
        dpa(is_causal=True, local_window_size=2),
        heads(9, 9),
        FUSED,
        {"mlx.array": 0},
    ),
    Case("two_sided_window", dpa(local_window_size=2), heads(9, 9), FUSED, {"mlx.array": 0}),
    Case("lopsided_window", dpa(local_window_size=(3, 1)), heads(9, 9), FUSED),
    Case(
        "lengths",
        lambda q, k, v, n: jax.nn.dot_product_attention(
            q, k, v, query_seq_lengths=n, key_value_seq_lengths=n
        ),
        (*heads(9, 9), np.array([4, 0], np.int32)),
        FUSED,
    ),
    Case(
        "bottom_right_window",
        lambda q, k, v: masked(-1e9)(q[:, :, :3], k, v, (TRIL & ~np.tri(6, k=-2, dtype=bool))[3:]),
        (Q, K, V),
        FUSED,
    ),
    Case(
        "wide_scores_do_not_overflow",
        lambda q, k, v: attend(
            jnp.einsum("qd,kd->qk", q, k, preferred_element_type=jnp.float32), v
        ).astype(q.dtype),
        tuple(x[0, 0].astype(np.float16) for x in (Q * 300, K * 300, V)),
        FUSED,
    ),
    Case(
        "bias_too_large_for_the_inputs",
        lambda q, k, v, m: attend(scores(q, k).astype(jnp.float32) + (m - 1) * 1e30, v).astype(
            q.dtype
        ),
        (*(x.astype(np.float16) for x in (Q, K, V)), HOLES.astype(np.float32)),
        FUSED,
    ),
    fused("normalised_afterwards", normalised_afterwards),
    fused("empty_batch_row", masked(np.finfo(np.float32).min), PADDING, any=1),
    fused("inverted_mask", lambda q, k, v, m: attend(jnp.where(~m, -1e9, scores(q, k)), v), HOLES),
    fused("added_mask_keeps_scores", added(-1e4), TRIL),
    fused("added_mask_absorbs_scores", added(np.finfo(np.float32).min), HOLES),
    fused("added_infinity", lambda q, k, v, m: attend(scores(q, k) + jnp.log(m * 1.0), v), HOLES),
    fused("constant_added_mask", lambda q, k, v: attend(scores(q, k) - 1e4 * ~TRIL, v), array=0),
    fused("constant_empty_rows", lambda q, k, v: masked(-1e9)(q, k, v, HOLES)),
    fused(
        "bias_after_mask",
        lambda q, k, v, m, b: attend(jnp.where(m, scores(q, k), -8192) + b, v),
        HOLES,
        np.round(normal(6, 6) * 8) / 8,
    ),
    fused(
        "two_masks",
        lambda q, k, v, m: attend(jnp.where(TRIL, scores(q, k), -3e38) + jnp.where(m, 0, -3e38), v),
        np.arange(6) >= 2,
    ),
    fused(
        "scale_after_mask",
        lambda q, k, v, m: attend(jnp.where(m, scores(q, k), -1e9) * 3, v),
        HOLES,
    ),
    fused(
        "learned_scale", lambda q, k, v, t: attend(scores(q, k) * t[:, None, None], v), normal(6)
    ),
    fused("scale_for_each_key", lambda q, k, v, t: attend(scores(q, k) * t, v), normal(6)),
    fused("zeroed_by_select", zeroed(lambda p, m: jnp.where(m, p, 0)), HOLES),
    fused("zeroed_by_product", zeroed(lambda p, m: p * m), HOLES),
    fused("biased_then_zeroed", biased_then_zeroed(-1e9), HOLES, LOW_ROWS),
    fused("biased_then_zeroed_infinite", biased_then_zeroed(-jnp.inf), HOLES, LOW_ROWS),
    fused("biased_then_multiplied", biased_then_zeroed(-1e9, jnp.multiply), HOLES, LOW_ROWS),
    unfused("biased_then_zeroed_mild_fill", biased_then_zeroed(-1e4), HOLES, normal(6, 6)),
    fused("shifted_first", shifted_first(-1), max=0),
    fused("shifted_first_along_queries", shifted_first(-2)),
    fused(
        "shifted_sink",
        lambda *a: joined_sink(*a, lambda x: x - x.max(-1, keepdims=True)),
        normal(6),
    ),
    fused(
        "head_mask_by_einsum",
        lambda q, k, v, h: jnp.einsum("bhqk,h->bhqk", jax.nn.softmax(scores(q, k)), h) @ v,
        normal(6),
    ),
    fused(
        "mild_fill_outweighs_another_mask",
        lambda q, k, v, m: attend(jnp.where(TRIL, jnp.where(m, scores(q, k), -1e9), -1e4), v),
        HOLES,
    ),
    unfused(
        "mild_fill_level_with_an_added_mask",
        lambda q, k, v, m: attend(jnp.where(TRIL, scores(q, k), -8192) + (1 - m) * -8192, v),
        np.float32(np.arange(6) >= 1),
    ),
    unfused("weights_outside_the_loop", weights_outside_the_loop),
    fused("blended", blended(1e4), HOLES),
    unfused("blended_with_another_mask", blended(1e4, lambda m: m.T), HOLES),
    unfused("blended_with_a_small_fill", blended(2.0), HOLES),
    unfused("fill_as_argument", lambda q, k, v, f: masked(f)(q, k, v, TRIL), np.float32(-2)),
    unfused("no_features", lambda q, k, v: attend(scores(q[..., :0], k[..., :0]), v)),
    fused(
        "squared_root_as_scale",
        lambda q, k, v, t: attend(scores(q, k) * jnp.square(jnp.sqrt(t)), v),
        np.float32(-2),
    ),
    fused("zeroed_rows", zeroed(lambda p, m: jnp.where(m.any(-1, keepdims=True), p, 0)), HOLES),
    fused("zeroed_keys", zeroed(lambda p, m: p * m[3]), HOLES),
    fused("softmax_where", lambda q, k, v, m: jax.nn.softmax(scores(q, k), where=m) @ v, HOLES),
    fused("summed_sink", summed_sink, normal(6), HOLES),
    fused(
        "tiled_heads",
        lambda q, k, v: attend(
            scores(q, jnp.tile(k[:, :2], (1, 3, 1, 1))), jnp.tile(v[:, :2], (1, 3, 1, 1))
        ),
    ),
    fused("repeated_keys_only", lambda q, k, v: attend(scores(q, jnp.repeat(k[:, :2], 3, 1)), v)),
    fused(
        "no_dots",
        lambda q, k, v: (
            jax.nn.softmax((q[..., None, :] * k[:, :, None]).sum(-1))[..., None] * v[:, :, None]
        ).sum(3),
    ),
    fused("keys_first", lambda q, k, v: jax.nn.softmax(scores(k, q), -2).mT @ v),
    fused("in_a_loop", in_a_loop),
    fused(
        "in_a_branch",
        lambda q, k, v: lax.cond(q.sum() > 0, lambda: v, lambda: attend(scores(q, k), v)),
    ),
    unfused("softmax_over_queries", lambda q, k, v: jax.nn.softmax(scores(q, k), -2) @ v),
    unfused("small_fill", masked(-3.0), TRIL),
    unfused("soft_cap", lambda q, k, v: attend(5 * jnp.tanh(scores(q, k) / 5), v)),
    unfused("dropout", lambda q, k, v, m: jnp.where(m, jax.nn.softmax(scores(q, k)), 0) @ v, HOLES),
    unfused(
        "returns_probabilities",
        lambda q, k, v: (attend(scores(q, k), v), jax.nn.softmax(scores(q, k))),
    ),
]
