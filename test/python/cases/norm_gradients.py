import equinox as eqx
import flax.linen as flax
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from support.case import Case, in_each_float, normal

from .norms import B, W, X, mean, multiplied_out, one_pass, rms, two_pass

G = normal(8, 8, 8, seed=3)
# The kernel also gives the scale's gradient, wherever the scale multiplies the unit rows.
LAYER = {"mps.scaled_norm_gradient": 1, "mps.rms_norm_gradient": 0}
RMS = {"mps.scaled_norm_gradient": 1, "mps.layer_norm_gradient": 0}
LAYER_ALONE = {"mps.layer_norm_gradient": 1, "mps.rms_norm_gradient": 0}
RMS_ALONE = {"mps.layer_norm_gradient": 0, "mps.rms_norm_gradient": 1}
NEITHER = {"mps.layer_norm_gradient": 0, "mps.rms_norm_gradient": 0, "mps.scaled_norm_gradient": 0}


def backward(program):
    def with_gradients(x, w, b, g):
        y, pull_back = jax.vjp(program, x, w, b)
        return y, pull_back(g)

    return with_gradients


def row(name, program, fused, x=X, **calls):
    arguments = x, W, B, G[tuple(map(slice, x.shape))]
    return Case(name, backward(program), arguments, fused, {f"mlx.{c}": calls[c] for c in calls})


def in_flax(layer, x, **parameters):
    return layer.apply({"params": parameters}, x)


def in_equinox(x, w, b):
    layer = eqx.tree_at(lambda norm: (norm.weight, norm.bias), eqx.nn.LayerNorm(8), (w, b))
    return jax.vmap(jax.vmap(layer))(x)


def widened_rms(x, w, b):
    return rms(x.astype(jnp.float32)).astype(x.dtype) * (1 + w)


def pre_norm(x, w, b):
    for _ in range(3):
        x = x + jnp.tanh(one_pass(x, w, b) @ G[0])
    return x


def post_norm(x, w, b):
    for _ in range(3):
        x = two_pass(x + jnp.tanh(x @ G[0])) * w + b
    return x


def frozen_mean(x, w, b):
    centred = x - lax.stop_gradient(mean(x))
    return centred * lax.rsqrt(mean(centred**2) + 1e-3) * w


def with_gradient_scaled(factor):
    def program(x, w, b):
        square = mean(x * x)
        square = square * factor + lax.stop_gradient(square) * (1 - factor)
        return x * lax.rsqrt(square + 1e-3) * w

    return program


def centred_unless_constant(x, w, b):
    """The mean has a gradient only where the row varies."""
    spread = mean(x * x) - mean(x) ** 2

    @jax.custom_jvp
    def guarded(centre, spread):
        return centre

    guarded.defjvp(lambda at, changes: (at[0], changes[0] * jnp.where(at[1] > 0, 1.0, 0.0)))
    return (x - guarded(mean(x), spread)) * lax.rsqrt(jnp.maximum(0, spread) + 1e-3) * w


def clamped_by_relu(x, w, b):
    """Its derivative selects between the whole cotangent and zero."""
    return (x - mean(x)) * lax.rsqrt(jax.nn.relu(mean(x * x) - mean(x) ** 2) + 1e-3) * w


def with_tiny_eps(x, w, b):
    return x / jnp.sqrt((x * x).sum(-1, keepdims=True) + 1e-25) * w


def broadcast_early(x, w, b):
    """As in Haiku."""
    return x * w * lax.rsqrt(jnp.broadcast_to(mean(x * x), x.shape) + 1e-3)


def in_groups(count):
    return lambda x, w, b: in_flax(flax.GroupNorm(count), x, scale=w, bias=b)


def summed_in_steps(second):
    """An RMS norm over two axes, whose rule sums over the first of them and then over `second`."""

    def inverse(x):
        return lax.rsqrt(mean(x * x, (1, 2)) + 1e-3)

    def pull_back(x, g):
        r, along = inverse(x), (g * x).sum(1)
        return (g * r - x * r**3 * along.sum(second)[:, None, None] / 64,)

    norm = jax.custom_vjp(lambda x: x * inverse(x))
    norm.defvjp(lambda x: (x * inverse(x), x), pull_back)
    return lambda x, w, b: norm(x) * w


CASES = [
    *in_each_float("one_pass", backward(one_pass), X, W, B, G, fused=LAYER),
    *in_each_float("two_pass", backward(lambda x, w, b: two_pass(x) * w), X, W, B, G, fused=LAYER),
    *in_each_float("widened_rms", backward(widened_rms), X, W, B, G, fused=RMS),
    row("flax", lambda x, w, b: in_flax(flax.LayerNorm(), x, scale=w, bias=b), LAYER, rsqrt=0),
    row("flax_rms", lambda x, w, b: in_flax(flax.RMSNorm(), x, scale=w), RMS, rsqrt=0),
    row("equinox", in_equinox, LAYER),
    row("multiplied_out", multiplied_out, LAYER_ALONE),
    row("standardize", lambda x, w, b: jax.nn.standardize(x), LAYER_ALONE),
    row("unbiased", lambda x, w, b: two_pass(x, ddof=1) * w, LAYER_ALONE),
    row("two_axes", lambda x, w, b: two_pass(x, (1, 2)) * w, LAYER_ALONE),
    row("groups", lambda x, w, b: rms(x.reshape(8, 8, 2, 4)).reshape(x.shape) * w, RMS_ALONE),
    row("broadcast_early", broadcast_early, RMS, rsqrt=0),
    row("flax_one_group", in_groups(1), LAYER_ALONE),
    Case("flax_groups", backward(in_groups(2)), (X[0], W, B, G[0]), LAYER_ALONE),
    row("flax_groups_across_positions", in_groups(2), NEITHER),
    row("summed_in_steps", summed_in_steps(1), RMS_ALONE),
    row("summed_across_rows", summed_in_steps(0), NEITHER),
    Case("jacobian", jax.jacrev(one_pass), (X[0], W, B), LAYER_ALONE),
    row("unit_length", lambda x, w, b: x / jnp.linalg.norm(x, axis=-1, keepdims=True), RMS_ALONE),
    row("odd_length", lambda x, w, b: one_pass(x, w[:7], b[:7]), LAYER, X[..., :7]),
    row("far_from_zero", lambda x, w, b: two_pass(x) * w, LAYER, X + 300),
    row("one_row", one_pass, LAYER_ALONE, X[:1, :1]),
    row("constant_rows", one_pass, LAYER, np.ones_like(X)),
    row("clamped_by_relu", clamped_by_relu, LAYER),
    row("zeros_and_tiny_eps", with_tiny_eps, NEITHER, np.zeros_like(X)),
    row("added_to_its_input", lambda x, w, b: x + rms(x) * w, RMS),
    row("before_each_layer", pre_norm, {"mps.scaled_norm_gradient": 3}, rsqrt=0),
    row("after_each_layer", post_norm, {"mps.scaled_norm_gradient": 3}),
    row("over_the_batch", lambda x, w, b: two_pass(x, (0, 1)) * w, NEITHER),
    row("frozen_mean", frozen_mean, {"mps.layer_norm_gradient": 0}),
    row("guarded_mean", centred_unless_constant, NEITHER, np.ones_like(X)),
    row("frozen_statistic", with_gradient_scaled(0), NEITHER),
    row("damped_statistic", with_gradient_scaled(0.999), NEITHER),
    row("mean_of_other_rows", lambda x, w, b: x * lax.rsqrt(mean(x * x).swapaxes(0, 1)), NEITHER),
]
