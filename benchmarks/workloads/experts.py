"""A mixture-of-experts layer: `lax.ragged_dot` in JAX, and `mx.gather_mm` as mlx-lm uses it."""

import flax.linen as flax
import jax
import jax.numpy as jnp
import mlx.core as mx
import mlx.nn as nn
import numpy as np
from jax import lax

from ..workload import Workload, compiled_inference, inference, random_variables

CHOSEN = 2


class Experts(flax.Module):
    experts: int
    hidden: int

    @flax.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        (tokens, width), zeros = x.shape, flax.initializers.zeros
        router = self.param("router", zeros, (width, self.experts))
        gate = self.param("gate", zeros, (self.experts, width, self.hidden))
        up = self.param("up", zeros, (self.experts, width, self.hidden))
        down = self.param("down", zeros, (self.experts, self.hidden, width))

        scores, chosen = lax.top_k(x @ router, CHOSEN)
        order = jnp.argsort(chosen.ravel())
        sizes = jnp.bincount(chosen.ravel(), length=self.experts)
        rows = x[order // CHOSEN]
        hidden = flax.silu(lax.ragged_dot(rows, gate, sizes)) * lax.ragged_dot(rows, up, sizes)
        y = lax.ragged_dot(hidden, down, sizes)[jnp.argsort(order)].reshape(tokens, CHOSEN, width)
        return (y * flax.softmax(scores)[..., None]).sum(1)


class HandExperts(nn.Module):
    def __init__(self, params: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.router, self.gate, self.up, self.down = (
            mx.array(np.ascontiguousarray(params[name].swapaxes(-1, -2)))
            for name in ("router", "gate", "up", "down")
        )

    def __call__(self, x: mx.array) -> mx.array:
        logits = x @ self.router.T
        chosen = mx.stop_gradient(mx.argpartition(-logits, CHOSEN - 1, axis=-1)[:, :CHOSEN])
        shares = mx.softmax(mx.take_along_axis(logits, chosen, axis=-1), axis=-1)
        order = mx.argsort(chosen.flatten())
        rows, experts = x[order // CHOSEN][:, None], chosen.flatten()[order]

        def project(x: mx.array, weights: mx.array) -> mx.array:
            matrices = weights.swapaxes(-1, -2)
            return mx.gather_mm(x, matrices, rhs_indices=experts, sorted_indices=True)

        y = project(nn.silu(project(rows, self.gate)) * project(rows, self.up), self.down)
        return (y[mx.argsort(order)].reshape(*chosen.shape, -1) * shares[..., None]).sum(1)


def experts(tiny: bool) -> Workload:
    model, shape = (Experts(4, 8), (6, 8)) if tiny else (Experts(8, 1024), (128, 512))
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    variables = random_variables(model, x)
    return Workload(
        inference(model, variables, x),
        lambda: compiled_inference(HandExperts(variables["params"]), x),
    )
