"""Training steps in plain JAX, and by hand with MLX's fused kernels on both passes.

Each run takes one step and gives its loss, so later runs check the updates.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers
import numpy as np
import optax
from examples.backends import Backend
from mlx.utils import tree_map

from ..workload import Run, Workload, random_variables
from . import experts, resnet

LEARNING_RATE, WEIGHT_DECAY = 1e-4, 0.01
HEAD, EPS, ROPE_BASE, RANK = 64, 1e-5, 1e4, 8

# Takes the trained parameters and the batch, and gives the loss and the gradients.
Differentiated = Callable[..., Any]


def adamw_step(
    params: Any,
    batch: tuple[Any, ...],
    loss_of: Callable[..., jax.Array],
    by_hand: Callable[[], tuple[Any, Differentiated]],
) -> Workload:
    """`by_hand` gives MLX's parameters, and the function that gives the loss and its gradients."""
    adamw = optax.adamw(LEARNING_RATE, weight_decay=WEIGHT_DECAY)

    def step(state: Any, *batch: Any) -> Any:
        params, moments = state
        loss, gradients = jax.value_and_grad(loss_of)(params, *batch)
        updates, moments = adamw.update(gradients, moments, params)
        return (optax.apply_updates(params, updates), moments), loss

    def in_jax(backend: Backend) -> Run:
        advance = backend.jit(step, donate_argnums=0)
        empty = jax.eval_shape(adamw.init, params)
        moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), empty)
        state, *placed = backend.place(((params, moments), *batch))

        def run() -> Any:
            nonlocal state
            state, loss = advance(state, *placed)
            mx.eval(state, loss)
            return loss

        return run

    def in_mlx() -> Run:
        own, differentiated = by_hand()
        optimizer = mlx.optimizers.AdamW(
            LEARNING_RATE, weight_decay=WEIGHT_DECAY, bias_correction=True
        )
        optimizer.init(own)
        state, placed = [own, optimizer.state], tree_map(mx.array, list(batch))
        mx.eval(state, placed)

        @functools.partial(mx.compile, inputs=state, outputs=state)
        def advance(*batch: Any) -> mx.array:
            loss, gradients = differentiated(state[0], *batch)
            state[0] = optimizer.apply_gradients(gradients, state[0])
            return loss

        def run() -> Any:
            loss = advance(*placed)
            mx.eval(state, loss)
            return loss

        return run

    return Workload(in_jax, in_mlx, differentiates=True)


class Llama(NamedTuple):
    layers: int
    heads: int
    kv_heads: int
    hidden: int
    vocabulary: int

    def weights(self) -> Any:
        rng, width, shared = np.random.default_rng(0), self.heads * HEAD, self.kv_heads * HEAD
        shapes = {"q": (width, width), "k": (width, shared), "v": (width, shared)}
        shapes |= {"o": (width, width), "gate": (width, self.hidden), "up": (width, self.hidden)}
        shapes |= {"down": (self.hidden, width), "first": (width,), "second": (width,)}

        def draw(*shape: int) -> np.ndarray:
            return rng.standard_normal(shape, np.float32) / np.float32(max(shape) ** 0.5) + (
                len(shape) == 1
            )

        layers = [
            {name: draw(*shape) for name, shape in shapes.items()} for _ in range(self.layers)
        ]
        return {"table": draw(self.vocabulary, width), "layers": layers, "norm": draw(width)}

    def batch(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        tokens = np.random.default_rng(0).integers(0, self.vocabulary, (1, length + 1), np.int32)
        return tokens[:, :-1].copy(), tokens[:, 1:].copy()


def _project(p: Any, name: str, x: Any) -> Any:
    return x @ p[name] + (x @ p[f"{name}_a"]) @ p[f"{name}_b"] if f"{name}_a" in p else x @ p[name]


def _norm(x: jax.Array, scale: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + EPS) * scale


def _rope(x: jax.Array) -> jax.Array:
    angles = jnp.arange(x.shape[1])[:, None, None] * ROPE_BASE ** (-jnp.arange(0, HEAD, 2) / HEAD)
    (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def _layer(p: Any, x: jax.Array) -> jax.Array:
    h = _norm(x, p["first"])
    q, k, v = (_project(p, name, h).reshape(*x.shape[:2], -1, HEAD) for name in "qkv")
    mixed = jax.nn.dot_product_attention(_rope(q), _rope(k), v, is_causal=True)
    x += mixed.reshape(x.shape) @ p["o"]
    h = _norm(x, p["second"])
    return x + (jax.nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"]


def _loss(p: Any, tokens: jax.Array, labels: jax.Array, layer: Any = _layer) -> jax.Array:
    x = p["table"][tokens]
    for each in p["layers"]:
        x = layer(each, x)
    logits = _norm(x, p["norm"]) @ p["table"].T
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def _hand_layer(p: Any, x: mx.array) -> mx.array:
    h = mx.fast.rms_norm(x, p["first"], EPS)
    q, k, v = (
        _project(p, n, h).reshape(*x.shape[:2], -1, HEAD).transpose(0, 2, 1, 3) for n in "qkv"
    )
    q, k = (
        mx.fast.rope(y, HEAD, traditional=False, base=ROPE_BASE, scale=1, offset=0) for y in (q, k)
    )
    mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=HEAD**-0.5, mask="causal")
    x = x + mixed.transpose(0, 2, 1, 3).reshape(x.shape) @ p["o"]
    h = mx.fast.rms_norm(x, p["second"], EPS)
    return x + (nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"]


def _hand_head(x: mx.array, norm: mx.array, table: mx.array, labels: mx.array) -> mx.array:
    return mx.fast.cross_entropy(mx.fast.rms_norm(x, norm, EPS) @ table.T, labels).mean()


def _hand_loss(p: Any, tokens: mx.array, labels: mx.array) -> mx.array:
    x = p["table"][tokens]
    for each in p["layers"]:
        x = _hand_layer(each, x)
    return _hand_head(x, p["norm"], p["table"], labels)


def _hand_checkpointed(p: Any, tokens: mx.array, labels: mx.array) -> Any:
    """What `mx.checkpoint` does for each layer, written out because MLX cannot export its graph."""
    inputs = [p["table"][tokens]]
    for each in p["layers"]:
        inputs.append(_hand_layer(each, inputs[-1]))
    head = mx.value_and_grad(_hand_head, (0, 1, 2))
    loss, (g, norm, table) = head(inputs.pop(), p["norm"], p["table"], labels)
    layers = []
    for each in reversed(p["layers"]):

        def again(x: mx.array, *weights: mx.array, names: Any = tuple(each)) -> mx.array:
            return _hand_layer(dict(zip(names, weights, strict=True)), x)

        _, (g, *own) = mx.vjp(again, mx.depends([inputs.pop(), *each.values()], [g]), [g])
        layers.insert(0, dict(zip(each, own, strict=True)))
    return loss, {"table": table.at[tokens].add(g), "layers": layers, "norm": norm}


def _model(tiny: bool) -> Llama:
    return Llama(2, 2, 1, 32, 50) if tiny else Llama(4, 4, 2, 704, 4096)


def llama(checkpoints: bool, tiny: bool) -> Workload:
    params, layer = _model(tiny).weights(), jax.checkpoint(_layer) if checkpoints else _layer
    by_hand = _hand_checkpointed if checkpoints else mx.value_and_grad(_hand_loss)
    return adamw_step(
        params,
        _model(tiny).batch(12 if tiny else 2048),
        functools.partial(_loss, layer=layer),
        lambda: (tree_map(mx.array, params), by_hand),
    )


def lora(tiny: bool) -> Workload:
    """Adapters on the queries and the values. The frozen weights are an argument."""
    frozen, rng = _model(tiny).weights(), np.random.default_rng(1)

    def adapters_of(p: Any) -> Any:
        shapes = {f"{n}_a": (p[n].shape[0], RANK) for n in "qv"}
        shapes |= {f"{n}_b": (RANK, p[n].shape[1]) for n in "qv"}
        return {n: rng.standard_normal(shape, np.float32) / 16 for n, shape in shapes.items()}

    def adapted(loss: Callable[..., Any], adapters: Any, frozen: Any, *batch: Any) -> Any:
        layers = [p | own for p, own in zip(frozen["layers"], adapters["layers"], strict=True)]
        return loss(frozen | {"layers": layers}, *batch)

    adapters = {"layers": list(map(adapters_of, frozen["layers"]))}
    by_hand = mx.value_and_grad(functools.partial(adapted, _hand_loss))
    return adamw_step(
        adapters,
        (frozen, *_model(tiny).batch(12 if tiny else 512)),
        functools.partial(adapted, _loss),
        lambda: (tree_map(mx.array, adapters), by_hand),
    )


def of_module(module: nn.Module, loss: Callable[..., mx.array]) -> tuple[Any, Differentiated]:
    def loss_of(params: Any, x: mx.array, wanted: mx.array) -> mx.array:
        return loss(module.update(params)(x), wanted)

    mx.eval(module.parameters())
    return module.trainable_parameters(), mx.value_and_grad(loss_of)


def resnet_step(tiny: bool) -> Workload:
    """Batch norms take the batch's statistics. Neither side keeps running ones."""
    plan, shape = (
        (((4, 1), (8, 2)), (4, 16, 16, 3)) if tiny else (resnet.RESNET_18, (16, 64, 64, 3))
    )
    rng, model = np.random.default_rng(0), resnet.ResNet(plan, is_training=True)
    images, labels = (
        rng.standard_normal(shape, np.float32),
        rng.integers(0, 1000, shape[0], np.int32),
    )
    variables = random_variables(model, images)

    def loss_of(params: Any, images: jax.Array, labels: jax.Array) -> jax.Array:
        logits, _ = model.apply({"params": params}, images, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def by_hand() -> tuple[Any, Differentiated]:
        module = resnet.HandResNet(plan, variables)
        for each in module.modules():
            each.track_running_stats = False
        return of_module(module, functools.partial(nn.losses.cross_entropy, reduction="mean"))

    # XLA's own third loss moves by 0.05% if the images change by two roundings.
    step = adamw_step(variables["params"], (images, labels), loss_of, by_hand)
    return step._replace(tolerance=5e-3)


def experts_step(tiny: bool) -> Workload:
    model, shape = (
        (experts.Experts(4, 8), (6, 8)) if tiny else (experts.Experts(8, 512), (512, 256))
    )
    x, wanted = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    params = random_variables(model, x)["params"]
    return adamw_step(
        params,
        (x, wanted),
        lambda params, x, wanted: jnp.mean((model.apply({"params": params}, x) - wanted) ** 2),
        lambda: of_module(experts.HandExperts(params), nn.losses.mse_loss),
    )
