"""Backward passes: each row gives a function's result and its gradients for a cotangent."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from support.case import Case, in_each_float, integers, normal


def with_gradients(function, *wanted):
    """The last argument is the cotangent. `wanted` are the positions to differentiate at."""

    def program(*arrays):
        *arrays, cotangent = arrays

        def of_wanted(*chosen):
            given = dict(zip(wanted, chosen, strict=True))
            return function(*(given.get(index, x) for index, x in enumerate(arrays)))

        y, pullback = jax.vjp(of_wanted, *(arrays[index] for index in wanted))
        return y, pullback(cotangent.astype(y.dtype))

    return program


def attention(adjust=lambda scores, *_: scores, weigh=lambda weights, *_: weights):
    def function(q, k, v, *others):
        k, v = (jnp.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
        scores = jnp.einsum("bhqd,bhkd->bhqk", q, k, preferred_element_type=jnp.float32) / 8
        weights = weigh(jax.nn.softmax(adjust(scores, *others)), *others)
        return weights.astype(v.dtype) @ v

    return function


def late(q, k, v):
    """Divides after the second dot, and differentiates the maximum too."""
    scores = (q * 0.3) @ k.mT
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)


def hidden(fill):
    return lambda scores, mask: jnp.where(mask, scores, fill)


def banded(queries, keys, window=1000, causal=True):
    def adjust(scores):
        behind = jnp.arange(keys - queries, keys)[:, None] - jnp.arange(keys)
        return jnp.where(
            (behind < window) & (behind >= (0 if causal else 1 - window)), scores, -1e30
        )

    return adjust


def qkv(queries=10, keys=10, size=8, kv_heads=2, batch=2):
    kv = (normal(batch, kv_heads, keys, size, seed=seed) for seed in (1, 2))
    return normal(batch, 4, queries, size), *kv


BOTH = {"mps.attention_gradient": 1, "mps.fused_attention": 1, "mps.softmax": 0}
NEITHER = {"mps.attention_gradient": 0, "mps.fused_attention": 0, "mps.softmax_gradient": 1}
# The second query of each row sees no key.
MASK = (normal(2, 1, 10, 10) > 0) & (np.arange(10) != 1)[:, None]


def attended(name, function, arrays, wanted=(0, 1, 2), fused=BOTH, **options):
    cotangent = normal(*arrays[0].shape[:-1], arrays[2].shape[-1], seed=3)
    return Case(name, with_gradients(function, *wanted), (*arrays, cotangent), fused, **options)


CASES = [
    *in_each_float(
        "attention_kernel",
        with_gradients(attention(banded(10, 10)), 0, 1, 2),
        *qkv(size=64, batch=1),
        normal(1, 4, 10, 64, seed=3),
        fused=BOTH,
        calls={"mlx.vjp.attention": 1, "mlx.matmul": 0},
    ),
    attended("attention_across", attention(), (*qkv(5, 7)[:2], normal(2, 2, 7, 3))),
    Case(
        "attention_of_a_squared_loss",
        jax.grad(lambda q, k, v: (attention()(q, k, v) ** 2).sum()),
        qkv(),
        BOTH,
    ),
    *(
        Case(
            f"attention_scaled_{name}",
            with_gradients(lambda *xs, by=by: attention()(*xs) * by, 0, 1, 2),
            tuple(np.float16(x) for x in (*qkv()[:2], qkv()[2] * v, normal(2, 4, 10, 8) * g)),
            {"mps.attention_gradient": 1},
        )
        for name, by, v, g in [("down", 2**-8, 40, 1e4), ("up", 2**14, 0.01, 2e-6)]
    ),
    attended(
        "attention_tiny_scale",
        lambda q, k, v: jax.nn.softmax((q * 1e-25) @ (k * 1e-20).mT) @ v,
        [x * by for x, by in zip(qkv(kv_heads=4), (1e25, 1e20, 1), strict=True)],
        fused={"mps.attention_gradient": 0},
    ),
    attended("attention_late", late, qkv(kv_heads=4)),
    attended("attention_one_kv_head", attention(), qkv(kv_heads=1)),
    *(attended(f"attention_at_{'qkv'[i]}", attention(), qkv(), [i]) for i in range(3)),
    attended("attention_empty_row", attention(hidden(-1e30)), (*qkv(), MASK)),
    attended("attention_nan_row", attention(hidden(-np.inf)), (*qkv(), MASK)),
    attended(
        "attention_added_mask",
        attention(lambda scores, mask: scores + jnp.where(mask, 0, -1e30)),
        (*qkv(), MASK),
    ),
    attended(
        "attention_zeroed",
        attention(hidden(-1e30), lambda weights, mask: weights * mask),
        (*qkv(), MASK),
    ),
    attended(
        "attention_bias_and_mask",
        attention(lambda scores, bias, mask: jnp.where(mask, scores + bias, -1e4)),
        (*qkv(), normal(4, 10, 10), MASK),
    ),
    attended(
        "attention_hidden_keys",
        attention(lambda scores: jnp.where(np.tri(5, 9, dtype=bool), scores, -1e30)),
        qkv(5, 9),
    ),
    attended("attention_blocks", attention(banded(67, 70)), qkv(67, 70, batch=1)),
    attended("attention_window", attention(banded(67, 70, 9, False)), qkv(67, 70, batch=1)),
    attended("attention_checkpoint", jax.checkpoint(attention()), qkv()),
    attended(
        "attention_bias_gradient",
        attention(lambda scores, bias: scores + bias),
        (*qkv(), normal(4, 10, 10)),
        (0, 1, 2, 3),
        NEITHER,
    ),
    attended(
        "attention_dropout",
        attention(weigh=lambda weights, kept: jnp.where(kept, weights / 0.9, 0)),
        (*qkv(), normal(2, 4, 10, 10) > -1),
        fused={"mps.attention_gradient": 0},
    ),
]

LOGITS, SHARES = normal(6, 11) * 3, normal(6)
# One label counts from the end, and two are out of range.
LABELS = np.int32([3, 10, -2, 11, 0, -12])
LOSSES = {
    "taken": lambda x, y: -jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], 1)[:, 0],
    "indexed": lambda x, y: -jax.nn.log_softmax(x)[jnp.arange(6), y],
    "one_hot": lambda x, y: -(jax.nn.one_hot(y, 11, dtype=x.dtype) * jax.nn.log_softmax(x)).sum(1),
}
for name, loss in LOSSES.items():
    CASES += in_each_float(
        f"cross_entropy_{name}",
        with_gradients(lambda x, y, loss=loss: loss(x.astype(np.float32), y), 0),
        *(LOGITS, LABELS, SHARES),
        fused={"mps.cross_entropy_gradient": 1, "mps.softmax": 0},
    )[: 3 if name == "taken" else 1]


def by_logsumexp(x, y, g):
    """As Optax's loss is differentiated: a row whose label is out of range keeps its softmax."""
    return jax.nn.softmax(x) * g[:, None] + jnp.zeros_like(x).at[jnp.arange(6), y].add(-g)


def plain_softmax(x):
    weights = jnp.exp(x - lax.stop_gradient(x.max(0)))
    return weights / weights.sum(0)


def rms_norm(x, scale):
    wide = x.astype(np.float32)
    return (wide * lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5) * scale).astype(x.dtype)


def layer_norm(x, scale, bias):
    return (x - x.mean(-1, keepdims=True)) * (
        lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * scale
    ) + bias


def masked_logarithm(x, mask):
    """Its cotangent is 0 / 0 where the mask hides it."""
    return jnp.where(mask, jnp.log(jnp.where(mask, jax.nn.softmax(x), 0)), 0)


ROWS, OTHER_ROWS = normal(2, 5, 8), normal(2, 5, 8, seed=1)
SCALED = {"mps.scaled_norm_gradient": 1, "mps.rms_norm_gradient": 0, "mps.layer_norm_gradient": 0}
CASES += [
    Case(
        "cross_entropy_stray_rows",
        by_logsumexp,
        (LOGITS, LABELS, SHARES),
        {"mps.cross_entropy_gradient": 1},
    ),
    *in_each_float(
        "softmax",
        with_gradients(jax.nn.softmax, 0),
        *(ROWS, OTHER_ROWS),
        fused={"mps.softmax_gradient": 1, "mps.softmax": 1},
    ),
    Case(
        "softmax_of_columns",
        with_gradients(plain_softmax, 0),
        (ROWS, OTHER_ROWS),
        {"mps.softmax_gradient": 1, "mps.softmax": 1},
    ),
    Case(
        "softmax_with_a_hidden_nan",
        with_gradients(masked_logarithm, 0),
        (ROWS, OTHER_ROWS > 0, OTHER_ROWS),
        {"mps.softmax_gradient": 1},
    ),
    Case(
        "log_softmax",
        with_gradients(jax.nn.log_softmax, 0),
        (ROWS, OTHER_ROWS),
        {"mps.log_softmax": 1, "mps.softmax": 1},
    ),
    *in_each_float(
        "rms_norm", with_gradients(rms_norm, 0, 1), ROWS, normal(8), OTHER_ROWS, fused=SCALED
    ),
    Case(
        "layer_norm",
        with_gradients(layer_norm, 0, 1, 2),
        (ROWS, normal(8), normal(8, seed=1), OTHER_ROWS),
        SCALED,
    ),
    Case(
        "tied_embeddings",
        with_gradients(lambda table, tokens: jnp.tanh(table[tokens]) @ table.T, 0),
        (normal(7, 4), integers(-9, 9, 12), normal(12, 7)),
        {"mps.scatter": 1, "mps.addmm": 0},
        {"mlx.add": 1},
    ),
    *in_each_float(
        "experts",
        with_gradients(lax.ragged_dot, 0, 1),
        *(normal(12, 6), normal(4, 6, 5), np.int32([3, 0, 5, 2]), normal(12, 5)),
        fused={"mps.ragged_matmul_gradient": 1, "mps.ragged_matmul": 2},
        calls={"mlx.segmented_mm": 1},
    ),
]

ACTIVATIONS = {
    "silu": jax.nn.silu,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "gelu_by_erf": lambda x: x * (1 + lax.erf(x / 2**0.5)) / 2,
    "gelu_by_tanh": jax.nn.gelu,
}
for name, activation in ACTIVATIONS.items():
    CASES += in_each_float(
        name,
        with_gradients(lambda x, up, f=activation: f(x) * up, 0, 1),
        *(ROWS, OTHER_ROWS, normal(2, 5, 8, seed=2)),
        fused={f"mps.{name[:4]}_gradient": 1, f"mps.{name[:4]}": 1},
    )[: 3 if name == "silu" else 2]


def routed(x, stack, chosen):
    return jnp.einsum("tk,tekn->ten", x, stack[chosen])


def counted(x, stack, scores):
    """The sizes add up to the rows, so none has to be zeroed."""
    chosen = lax.top_k(scores, 1)[1].ravel()
    return lax.ragged_dot(x, stack, jnp.bincount(chosen, length=4))


def scanned(q, k, v):
    def layer(x, keys):
        return x + attention(banded(10, 10))(rms_norm(x, 1.5), *keys), None

    return lax.scan(layer, q, [jnp.stack([x / n for n in range(1, 6)]) for x in (k, v)])[0]


def convolved(strides, padding, layout, **options):
    return with_gradients(
        lambda x, w: lax.conv_general_dilated(
            x, w, strides, padding, dimension_numbers=layout, **options
        ).sum(0),
        1,
    )


NHWC = "NHWC", "HWIO", "NHWC"
CASES += [
    *(
        Case(
            f"routed_{rows}",
            with_gradients(routed, 0, 1),
            (normal(rows, 5), normal(4, 5, 6), integers(-5, 5, rows, 2), normal(rows, 2, 6)),
            {"mps.gather_matmul": 2, "mps.gather_matmul_gradient": 1, "mps.gather": 0},
            {"mlx.segmented_mm": 1, "mlx.argsort": sorts},
        )
        for rows, sorts in [(7, 1), (33, 3)]
    ),
    Case(
        "routed_for_each_example",
        jax.vmap(with_gradients(routed, 1), (0, None, None, None)),
        (normal(3, 7, 5), normal(4, 5, 6), integers(-5, 5, 7, 2), normal(7, 2, 6)),
        {"mps.gather_matmul_gradient": 1, "mps.scatter": 0},
    ),
    Case(
        "counted_experts",
        with_gradients(counted, 0, 1),
        (normal(12, 6), normal(4, 6, 5), normal(12, 4), normal(12, 5)),
        calls={"mlx.minimum": 0, "mlx.cumsum": 1},
    ),
    Case(
        "quantized",
        with_gradients(lambda x, codes, scales: x @ (codes * scales).reshape(128, 32), 0),
        (
            normal(3, 128),
            integers(-128, 128, 2, 64, 32, dtype=np.int8),
            normal(2, 1, 32) / 64,
            normal(3, 32),
        ),
        calls={"mlx.quantized_matmul": 2, "mlx.matmul": 0},
    ),
    attended("attention_in_a_scan", scanned, qkv(), fused=BOTH | {"mps.rms_norm_gradient": 1}),
    attended(
        "attention_checkpoint_is_causal",
        jax.checkpoint(attention(banded(10, 10))),
        qkv(size=64),
        calls={"mlx.vjp.attention": 1},
    ),
    Case(
        "kernel_by_shifts",
        convolved((1, 1), [(1, 2), (0, 1)], NHWC, rhs_dilation=(2, 1)),
        (normal(4, 40, 31, 16), normal(3, 3, 16, 2), normal(39, 30, 2)),
        calls={"mlx.as_strided": 2},
    ),
    Case(
        "kernel_depthwise",
        convolved((1,), "SAME", ("NCW", "IOW", "NCW"), feature_group_count=24),
        (normal(3, 24, 700), normal(1, 48, 15), normal(48, 700)),
        calls={"mlx.as_strided": 2},
    ),
    Case(
        "kernel_commuted",
        convolved((1, 1), [(2, 0), (1, 2)], NHWC, lhs_dilation=(2, 3)),
        (normal(2, 9, 7, 16), normal(3, 2, 16, 1), normal(17, 21, 1)),
        calls={"mlx.pad": 1},
    ),
]
