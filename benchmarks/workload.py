"""What a workload is, and what its two spellings share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import mlx.core as mx
import mlx.nn as nn
import numpy as np
from examples.backends import Backend

# Does the work once, and returns the arrays to compare. They may still be lazy.
Run = Callable[[], Any]
Summary = Callable[[np.ndarray], np.ndarray]
TOLERANCE = 1e-3


class Workload(NamedTuple):
    """One computation, written in JAX and by hand in MLX, on the same weights and inputs."""

    in_jax: Callable[[Backend], Run]
    by_hand: Callable[[], Run]
    # Figures are given for one of this many steps of a run.
    steps: int = 1
    # Whether MLX differentiates the hand-written code, so that attention needs a second kernel.
    differentiates: bool = False
    # What is compared of each result, if the hand-written code draws other random numbers.
    summary: Summary | None = None
    # The largest difference between two results, relative to the largest element.
    tolerance: float = TOLERANCE


def random_variables(model: Any, *inputs: np.ndarray) -> Any:
    """Variables for a Flax model. None is 0 or 1, so a misplaced one changes the result."""
    rng = np.random.default_rng(0)

    def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        noise, name = rng.standard_normal(leaf.shape, np.float32), path[-1].key
        if name == "kernel":
            return noise * np.float32(max(leaf.shape[0], leaf.size // leaf.shape[-1]) ** -0.5)
        return noise / 16 + np.float32(name in ("scale", "var"))

    return jax.tree.map_with_path(draw, jax.eval_shape(model.init, jax.random.key(0), *inputs))


def inference(model: Any, variables: Any, *inputs: np.ndarray) -> Callable[[Backend], Run]:
    def in_jax(backend: Backend) -> Run:
        apply, arguments = backend.jit(model.apply), backend.place((variables, *inputs))
        return lambda: apply(*arguments)

    return in_jax


def compiled_inference(module: nn.Module, *inputs: np.ndarray) -> Run:
    arguments, apply = list(map(mx.array, inputs)), mx.compile(module.eval())
    return lambda: apply(*arguments)


def with_weights(module: Any, **weights: np.ndarray) -> Any:
    """`module`, holding dense copies of `weights`."""
    return module.update({name: mx.array(np.ascontiguousarray(x)) for name, x in weights.items()})


def linear(dense: dict[str, np.ndarray]) -> nn.Linear:
    """The layer that computes what Flax's `Dense` or `DenseGeneral` does with these weights."""
    bias = dense["bias"].ravel()
    weight = dense["kernel"].reshape(-1, bias.size).T
    return with_weights(nn.Linear(*weight.shape[::-1]), weight=weight, bias=bias)
