"""A BERT-style encoder in Flax and in `mlx.nn`: inference, and a training step with AdamW."""

import functools
from typing import Any

import flax.linen as flax
import jax
import mlx.core as mx
import mlx.nn as nn
import numpy as np
import optax

from ..workload import (
    Workload,
    compiled_inference,
    inference,
    linear,
    random_variables,
    with_weights,
)
from .steps import adamw_step, of_module

EPS = 1e-6


class Layer(flax.Module):
    heads: int

    @flax.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        attended = flax.MultiHeadAttention(self.heads, name="attention")(x, mask=mask)
        x = flax.LayerNorm(EPS, name="first")(x + attended)
        hidden = flax.gelu(flax.Dense(4 * x.shape[-1], name="up")(x), approximate=False)
        return flax.LayerNorm(EPS, name="second")(x + flax.Dense(x.shape[-1], name="down")(hidden))


class Encoder(flax.Module):
    """Gives scores for each token. Token 0 is padding."""

    vocabulary: int
    width: int
    heads: int
    layers: int
    labels: int

    @flax.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = flax.Embed(self.vocabulary, self.width, name="words")(tokens)
        x += self.param("positions", flax.initializers.normal(), x.shape[1:])
        x = flax.LayerNorm(EPS, name="norm")(x)
        for index in range(self.layers):
            x = Layer(self.heads, name=f"layer_{index}")(x, (tokens != 0)[:, None, None])
        return flax.Dense(self.labels, name="head")(x)


def _norm(p: dict[str, np.ndarray]) -> nn.LayerNorm:
    return with_weights(nn.LayerNorm(p["scale"].size, EPS), weight=p["scale"], bias=p["bias"])


class HandLayer(nn.Module):
    def __init__(self, p: Any, heads: int) -> None:
        super().__init__()
        self.attention = attention = nn.MultiHeadAttention(p["first"]["scale"].size, heads)
        for name in ("query", "key", "value", "out"):
            attention[f"{name}_proj"] = linear(p["attention"][name])
        self.first, self.second = _norm(p["first"]), _norm(p["second"])
        self.up, self.down = linear(p["up"]), linear(p["down"])

    def __call__(self, x: mx.array, mask: mx.array) -> mx.array:
        x = self.first(x + self.attention(x, x, x, mask))
        return self.second(x + self.down(nn.gelu(self.up(x))))


class HandEncoder(nn.Module):
    def __init__(self, model: Encoder, p: Any) -> None:
        super().__init__()
        words = nn.Embedding(model.vocabulary, model.width)
        self.words = with_weights(words, weight=p["words"]["embedding"])
        self.positions = mx.array(p["positions"])
        self.norm, self.head = _norm(p["norm"]), linear(p["head"])
        self.layers = [HandLayer(p[f"layer_{i}"], model.heads) for i in range(model.layers)]

    def __call__(self, tokens: mx.array) -> mx.array:
        x, mask = self.norm(self.words(tokens) + self.positions), (tokens != 0)[:, None, None]
        for layer in self.layers:
            x = layer(x, mask)
        return self.head(x)


def _padded_tokens(model: Encoder, batch: int, length: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    is_real = np.arange(length) < rng.integers(length // 2, length + 1, (batch, 1))
    return (rng.integers(1, model.vocabulary, (batch, length)) * is_real).astype(np.int32)


def encoder(tiny: bool) -> Workload:
    model = Encoder(50, 16, 2, 1, 9) if tiny else Encoder(30522, 512, 8, 4, 9)
    tokens = _padded_tokens(model, *((2, 6) if tiny else (4, 128)))
    variables = random_variables(model, tokens)
    return Workload(
        inference(model, variables, tokens),
        lambda: compiled_inference(HandEncoder(model, variables["params"]), tokens),
    )


def training(tiny: bool) -> Workload:
    """Each run takes one step and gives its loss, so later runs check the updates."""
    model = Encoder(50, 16, 2, 1, 50) if tiny else Encoder(2048, 256, 4, 4, 2048)
    tokens = _padded_tokens(model, *((2, 6) if tiny else (8, 64)))
    labels = np.roll(tokens, 1, axis=1)
    variables = random_variables(model, tokens)

    def loss_of(variables: Any, tokens: jax.Array, labels: jax.Array) -> jax.Array:
        logits = model.apply(variables, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    loss = functools.partial(nn.losses.cross_entropy, reduction="mean")
    return adamw_step(
        variables,
        (tokens, labels),
        loss_of,
        lambda: of_module(HandEncoder(model, variables["params"]), loss),
    )
