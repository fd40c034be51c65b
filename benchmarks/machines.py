"""Estimates, with the cost model, what a ring of Macs gains over one. Nothing is run."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from examples.machines.decode import shardings
from examples.smollm2 import model
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import mps_opt
from mps_opt.targets.cost import Cost, cost_of

COUNTS = 1, 2, 4, 8, 16
# The shapes of Llama 3's models. The key heads are doubled, so that 16 divides them.
SMALL = model.Config(128256, 8192, 4096, 14336, 32, 16, 32)
LARGE = model.Config(128256, 8192, 8192, 28672, 64, 16, 80)
FIGURES = "seconds", "bytes_sent", "messages", "argument_bytes"


def _shapes(config: model.Config) -> model.Params:
    return model._assemble(config, lambda _, *shape: jax.ShapeDtypeStruct(shape, jnp.bfloat16))


def _cost(function: Callable, arguments: tuple, takes: tuple, gives: object) -> Cost:
    """The last argument is donated."""
    traced = jax.jit(function, in_shardings=takes, out_shardings=gives).trace(*arguments)
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    donated = [True] * len(jax.tree.leaves(arguments[-1]))
    return cost_of(mps_opt.optimize(text, lower=True, target="metal"), donated)


def decode_step(config: model.Config, mesh: AbstractMesh) -> Cost:
    """One token, with 1,024 in the cache, and each layer divided."""
    params, whole = _shapes(config), NamedSharding(mesh, P())
    keys = jax.ShapeDtypeStruct((1, config.kv_heads, 1024, config.head_size), jnp.bfloat16)
    heads = NamedSharding(mesh, P(None, "model"))

    def step(params: model.Params, token: jax.Array, at: jax.Array, cache: model.Cache) -> tuple:
        return model.decode(config, params, token, cache, at)

    arguments = params, np.zeros((1, 1), np.int32), np.int32(0), [(keys, keys)] * config.layers
    return _cost(step, arguments, (shardings(mesh, params), whole, whole, heads), (whole, heads))


def training_step(config: model.Config, mesh: AbstractMesh, *, divides: bool) -> Cost:
    """Gradient descent on 16 sequences of 1,024 tokens, which are divided."""

    def step(tokens: jax.Array, params: model.Params) -> model.Params:
        def loss(params: model.Params) -> jax.Array:
            return jax.nn.logsumexp(model.prefill(config, params, tokens, 1024)[0], -1).mean()

        return jax.tree.map(jnp.subtract, params, jax.grad(loss)(params))

    rows = NamedSharding(mesh, P("model"))
    kept = rows if divides else NamedSharding(mesh, P())
    return _cost(step, (np.zeros((16, 1024), np.int32), _shapes(config)), (rows, kept), kept)


WORKLOADS = {
    "Decoding 8B, tensor-parallel": (decode_step, SMALL),
    "Decoding 70B, tensor-parallel": (decode_step, LARGE),
    "Training 8B, data-parallel": (functools.partial(training_step, divides=False), SMALL),
    "Training 8B, fully sharded": (functools.partial(training_step, divides=True), SMALL),
}


def estimate(step: Callable[..., Cost], config: model.Config, count: int) -> np.ndarray:
    """FIGURES for the whole model, from those for two and for three layers."""
    mesh = AbstractMesh((count,), ("model",), (AxisType.Auto,))
    costs = [step(dataclasses.replace(config, layers=layers), mesh) for layers in (2, 3)]
    two, three = (np.array([getattr(cost, name) for name in FIGURES]) for cost in costs)
    return two + (three - two) * (config.layers - 2)


def main() -> None:
    print("| Workload | Macs | Speed | MB sent | Messages | GB held |\n" + "|---" * 6 + "|")
    for name, (step, config) in WORKLOADS.items():
        rows = [estimate(step, config, count) for count in COUNTS]
        for count, (seconds, sent, messages, held) in zip(COUNTS, rows, strict=True):
            figures = f"{rows[0][0] / seconds:.1f}× | {sent / 1e6:,.0f} | {messages:,.0f}"
            print(f"| {name if count == 1 else ''} | {count} | {figures} | {held / 1e9:.1f} |")


if __name__ == "__main__":
    main()
