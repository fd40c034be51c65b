"""SmolLM2, a Llama-style model, in plain JAX with a KV cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import hub

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"

Params = dict[str, Any]
# For each layer, keys and values of shape [batch, kv heads, capacity, head size].
Cache = list[tuple[Array, Array]]


@dataclass(frozen=True)
class Config:
    vocabulary: int = 49152
    positions: int = 8192
    width: int = 576
    hidden: int = 1536
    heads: int = 9
    kv_heads: int = 3
    layers: int = 30
    eps: float = 1e-5
    rope_base: float = 100000.0

    @property
    def head_size(self) -> int:
        return self.width // self.heads


TINY = Config(vocabulary=96, positions=64, width=32, hidden=48, heads=4, kv_heads=2, layers=2)


def rms_norm(x: Array, weight: Array, eps: float) -> Array:
    wide = x.astype(jnp.float32)
    normed = wide * lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + eps)
    return normed.astype(x.dtype) * weight


def rope(x: Array, positions: Array, base: float) -> Array:
    """Rotates feature i with feature i + size / 2, by an angle that grows with the position."""
    size = x.shape[-1]
    angles = positions[:, None] * base ** (-jnp.arange(0, size, 2) / size)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    first, second = jnp.split(x.astype(jnp.float32), 2, axis=-1)
    rotated = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return rotated.astype(x.dtype)


def attend(q: Array, k: Array, v: Array, mask: Array) -> Array:
    """Grouped-query attention: each key head serves several query heads."""
    batch, _, length, size = q.shape
    grouped = q.reshape(batch, k.shape[1], -1, length, size)
    scores = jnp.einsum("bhgqd,bhkd->bhgqk", grouped, k).astype(jnp.float32) * size**-0.5
    weights = jax.nn.softmax(jnp.where(mask, scores, -jnp.inf))
    return jnp.einsum("bhgqk,bhkd->bhgqd", weights.astype(v.dtype), v).reshape(q.shape)


def transformer(
    config: Config,
    params: Params,
    tokens: Array,
    start: Array | int,
    mask: Array,
    extend: Callable[[int, Array, Array], tuple[Array, Array]],
) -> tuple[Array, Cache]:
    """The last layer's output. `extend` gives the keys and values that a layer attends to."""
    batch, length = tokens.shape
    positions = start + jnp.arange(length)
    x = params["embedding"][tokens]
    cache = []
    for index, layer in enumerate(params["layers"]):
        with jax.named_scope("attention"):
            normed = rms_norm(x, layer["attention_norm"], config.eps)
            q, k, v = (
                (normed @ layer[name].T).reshape(batch, length, -1, config.head_size).swapaxes(1, 2)
                for name in ("query", "key", "value")
            )
            q, k = rope(q, positions, config.rope_base), rope(k, positions, config.rope_base)
            cache.append(extend(index, k, v))
            x += attend(q, *cache[-1], mask).swapaxes(1, 2).reshape(x.shape) @ layer["out"].T
        with jax.named_scope("mlp"):
            normed = rms_norm(x, layer["mlp_norm"], config.eps)
            gated = jax.nn.silu(normed @ layer["gate"].T) * (normed @ layer["up"].T)
            x += gated @ layer["down"].T
    return x, cache


def head(config: Config, params: Params, x: Array) -> Array:
    return rms_norm(x, params["norm"], config.eps) @ params["embedding"].T


def read(config: Config, params: Params, tokens: Array) -> tuple[Array, Cache]:
    mask = jnp.tril(jnp.ones((tokens.shape[1],) * 2, bool))
    return transformer(config, params, tokens, 0, mask, lambda _, k, v: (k, v))


def prefill(config: Config, params: Params, tokens: Array, capacity: int) -> tuple[Array, Cache]:
    """Reads a prompt [batch, length]. Returns the next logits, and a cache of `capacity` tokens."""
    x, cache = read(config, params, tokens)
    room = (0, 0), (0, 0), (0, capacity - tokens.shape[1]), (0, 0)
    return head(config, params, x[:, -1]), jax.tree.map(lambda x: jnp.pad(x, room), cache)


def decode(
    config: Config, params: Params, tokens: Array, cache: Cache, position: Array
) -> tuple[Array, Cache]:
    """Reads one token [batch, 1] at `position`. Returns the next logits and the new cache."""

    def extend(index: int, k: Array, v: Array) -> tuple[Array, Array]:
        keys, values = cache[index]
        return (
            lax.dynamic_update_slice_in_dim(keys, k, position, axis=2),
            lax.dynamic_update_slice_in_dim(values, v, position, axis=2),
        )

    mask = jnp.arange(cache[0][0].shape[2]) <= position
    x, cache = transformer(config, params, tokens, position, mask, extend)
    return head(config, params, x[:, -1]), cache


def load(source: str = SOURCE, dtype: Any = np.float32) -> tuple[Config, Params]:
    """Trained weights as NumPy arrays, from Hugging Face or a folder."""
    read = hub.read_config(source)
    config = Config(
        vocabulary=read["vocab_size"],
        positions=read["max_position_embeddings"],
        width=read["hidden_size"],
        hidden=read["intermediate_size"],
        heads=read["num_attention_heads"],
        kv_heads=read["num_key_value_heads"],
        layers=read["num_hidden_layers"],
        eps=read["rms_norm_eps"],
        rope_base=float(read["rope_theta"]),
    )
    weights = hub.read_weights(source, dtype)
    return config, _assemble(config, lambda name, *_: weights[f"model.{name}.weight"])


def random_params(config: Config, dtype: Any = np.float32, seed: int = 0) -> Params:
    rng = np.random.default_rng(seed)
    return _assemble(config, lambda _, *shape: rng.normal(0, 0.5, shape).astype(dtype))


def _assemble(config: Config, get: Callable[..., np.ndarray]) -> Params:
    """Builds the parameters from `get(checkpoint name, *shape)`."""
    width, hidden, kv_width = config.width, config.hidden, config.kv_heads * config.head_size
    layers = [
        {
            "attention_norm": get(f"layers.{i}.input_layernorm", width),
            "query": get(f"layers.{i}.self_attn.q_proj", width, width),
            "key": get(f"layers.{i}.self_attn.k_proj", kv_width, width),
            "value": get(f"layers.{i}.self_attn.v_proj", kv_width, width),
            "out": get(f"layers.{i}.self_attn.o_proj", width, width),
            "mlp_norm": get(f"layers.{i}.post_attention_layernorm", width),
            "gate": get(f"layers.{i}.mlp.gate_proj", hidden, width),
            "up": get(f"layers.{i}.mlp.up_proj", hidden, width),
            "down": get(f"layers.{i}.mlp.down_proj", width, hidden),
        }
        for i in range(config.layers)
    ]
    return {
        "embedding": get("embed_tokens", config.vocabulary, width),
        "layers": layers,
        "norm": get("norm", width),
    }
