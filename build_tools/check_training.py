"""Checks that 50 steps of Flax NNX and of Keras follow the CPU backend's loss on the mlx platform.

Every attention must fuse on both passes, in Metal's code. It needs the plugin, Flax and Keras.
"""

import os
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np

STEPS, LAYERS, HEADS, WIDTH, WORDS = 50, 2, 2, 128, 32
TOLERANCE = 1e-3
TOKENS = np.random.default_rng(0).integers(WORDS, size=(STEPS, 4, 16), dtype=np.int32)
# Each token's label is the token before it, which only attention can see.
LABELS = np.roll(TOKENS, 1, axis=2)


def in_nnx() -> list[float]:
    import optax
    from flax import nnx

    class Model(nnx.Module):
        def __init__(self, rngs: nnx.Rngs) -> None:
            self.words = nnx.Embed(WORDS, WIDTH, rngs=rngs)
            self.places = nnx.Param(jax.random.normal(rngs(), (TOKENS.shape[2], WIDTH)))
            self.norms = nnx.List(nnx.LayerNorm(WIDTH, rngs=rngs) for _ in range(LAYERS))
            self.attentions = nnx.List(
                nnx.MultiHeadAttention(HEADS, WIDTH, decode=False, rngs=rngs) for _ in range(LAYERS)
            )

        def __call__(self, tokens: jax.Array) -> jax.Array:
            x = self.words(tokens) + self.places
            for norm, attention in zip(self.norms, self.attentions, strict=True):
                x += attention(norm(x), mask=nnx.make_causal_mask(tokens))
            return self.words.attend(x)

    @nnx.jit
    def step(model: Model, optimizer: Any, tokens: Any, labels: Any) -> jax.Array:
        def loss(model: Model) -> Any:
            return optax.softmax_cross_entropy_with_integer_labels(model(tokens), labels).mean()

        value, gradients = nnx.value_and_grad(loss)(model)
        optimizer.update(model, gradients)
        return value

    model = Model(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
    return [step(model, optimizer, *batch).item() for batch in zip(TOKENS, LABELS, strict=True)]


def in_keras() -> list[float]:
    import keras

    keras.utils.set_random_seed(0)
    tokens = keras.Input(TOKENS.shape[2:], dtype="int32")
    x = keras.layers.Embedding(WORDS, WIDTH)(tokens)
    for _ in range(LAYERS):
        normed = keras.layers.LayerNormalization()(x)
        attention = keras.layers.MultiHeadAttention(HEADS, WIDTH // HEADS)
        x = x + attention(normed, normed, use_causal_mask=True)
    model = keras.Model(tokens, keras.layers.Dense(WORDS)(x))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return [float(model.train_on_batch(*batch)) for batch in zip(TOKENS, LABELS, strict=True)]


def follows_the_cpu(train: Callable[[], list[float]]) -> bool:
    from mps_opt_plugin import backend

    compile_module, sources = backend.compile, []

    def noting(*arguments: Any) -> Any:
        sources.append((program := compile_module(*arguments)).source)
        return program

    with jax.default_device(jax.devices("cpu")[0]):
        expected = np.array(train())
    with mock.patch.object(backend, "compile", noting):
        error = np.abs(np.array(train()) / expected - 1).max()
    step = max(sources, key=len).partition("def main")[2]
    gradients, softmaxes = step.count("_attention_gradients("), step.count("mx.softmax(")
    print(
        f"{train.__name__}: the loss goes from {expected[0]:.2f} to {expected[-1]:.2f}, and is off "
        f"by {error:.0e} at most; {gradients} of {LAYERS} attentions use the backward kernel"
    )
    return bool(error < TOLERANCE and gradients == LAYERS and not softmaxes)


def main() -> int:
    os.environ.update(KERAS_BACKEND="jax", MPS_OPT_TARGET="metal", MPS_OPT_PLACEMENT="mlx")
    jax.config.update("jax_platforms", "mlx,cpu")
    verdicts = [follows_the_cpu(train) for train in (in_nnx, in_keras)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
