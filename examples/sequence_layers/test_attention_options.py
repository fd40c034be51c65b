"""A streaming step is one call of MLX's attention, with each option that the kernel can express."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sequence_layers.jax as sl

import mps_opt

SIZES = {"num_heads": 4, "units_per_head": 8}
HORIZON = SIZES | {"max_past_horizon": 3}
GROUPED = {"num_kv_heads": 2, "input_projection": sl.SeparateQueryKeyValueProjection()}
RING = {"use_kv_cache_ringbuffer": True}
BATCH, STEPS = 2, 6


def attention(**options):
    return sl.DotProductSelfAttention.Config(**HORIZON, **options)


def relative(embedding, **options):
    return attention(relative_position_embedding=embedding.Config(**options))


CONFIGS = {
    "future": attention(max_future_horizon=2, zero_fully_masked=True),
    "scales": attention(per_dim_scale=True, per_dim_key_scale=True, use_bias=True, **GROUPED),
    "sink_embeddings": attention(num_sink_embeddings=3, **GROUPED),
    "sink_scalars": attention(use_sink_scalars=True),
    "ring": attention(zero_fully_masked=True, **RING, **GROUPED),
    "t5": relative(
        sl.T5RelativePositionEmbedding,
        num_buckets=8,
        num_heads=4,
        bidirectional=False,
        max_distance=16,
    ),
    "shaw": relative(sl.ShawRelativePositionEmbedding, max_backward=3, max_forward=0, **SIZES),
    "local": sl.LocalDotProductSelfAttention.Config(**HORIZON, block_size=2),
    "cross": sl.StreamingDotProductAttention.Config("source", **HORIZON, **RING),
    "v2": sl.DotProductSelfAttentionV2.Config(**HORIZON, **GROUPED),
    "v2_ring": sl.DotProductSelfAttentionV2.Config(**HORIZON, **RING),
    "blockwise": sl.BlockwiseDotProductSelfAttention.Config(
        block_size=2, max_past_horizon_blocks=1, **SIZES
    ),
}


def streaming(config):
    """The step as a function of arrays, its first state, and blocks of which some are padding."""
    layer, rng = config.make(), np.random.default_rng(0)
    values = rng.standard_normal((STEPS, BATCH, layer.bind({}).block_size, 16), np.float32)
    blocks = list(zip(values, rng.random(values.shape[:3]) < 0.7, strict=True))
    x = sl.Sequence(*map(jnp.asarray, blocks[0]))
    options = {"training": False, "constants": {"source": x}}

    def first_step(bound):
        return bound.step(x, bound.get_initial_state(BATCH, x.channel_spec, **options), **options)

    types = jax.eval_shape(lambda: layer.init(jax.random.key(0), method=first_step))
    variables = jax.tree.map(lambda w: rng.standard_normal(w.shape, np.float32) / 4, types)
    state, tree = jax.tree.flatten(
        layer.bind(variables).get_initial_state(BATCH, x.channel_spec, **options)
    )

    def step(values, mask, state):
        x = sl.Sequence(values, mask)
        y, state = layer.bind(variables).step(
            x, tree.unflatten(state), training=False, constants={"source": x}
        )
        return y.values, jax.tree.leaves(state)

    return step, state, blocks


@pytest.mark.parametrize("name", CONFIGS)
def test_the_step_is_fused_and_agrees(name):
    step, state, blocks = streaming(CONFIGS[name])
    ours, theirs = mps_opt.jit(step, target="metal", placement="mlx"), jax.jit(step)
    assert "scaled_dot_product_attention" in ours.lower(*blocks[0], state).source
    our_state = state
    for block in blocks:
        (got, our_state), (want, state) = ours(*block, our_state), theirs(*block, state)
        np.testing.assert_allclose(np.array(got), want, atol=2e-5)


def test_a_soft_cap_is_explained():
    step, state, blocks = streaming(attention(attention_logits_soft_cap=30.0))
    explanation = mps_opt.explain(jax.jit(step).lower(*blocks[0], state))
    assert "the kernel has no soft cap" in str(explanation)
