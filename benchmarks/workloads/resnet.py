"""ResNet-18 in Flax and in `mlx.nn`, at inference."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as flax
import jax
import mlx.core as mx
import mlx.nn as nn
import numpy as np

from ..workload import (
    Workload,
    compiled_inference,
    inference,
    linear,
    random_variables,
    with_weights,
)

# The channels and the stride of each residual block.
Plan = Sequence[tuple[int, int]]
RESNET_18 = ((64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1))


class ResNet(flax.Module):
    plan: Plan
    is_training: bool = False

    @flax.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def convolve(name: str, x: jax.Array, channels: int, size: int, stride: int) -> jax.Array:
            x = flax.Conv(channels, (size, size), stride, size // 2, use_bias=False, name=name)(x)
            return flax.BatchNorm(use_running_average=not self.is_training, name=f"{name}_norm")(x)

        x = flax.relu(convolve("stem", x, self.plan[0][0], 7, 2))
        x = flax.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for index, (channels, stride) in enumerate(self.plan):
            y = flax.relu(convolve(f"first_{index}", x, channels, 3, stride))
            y = convolve(f"second_{index}", y, channels, 3, 1)
            x = flax.relu(y + (convolve(f"skip_{index}", x, channels, 1, 2) if stride > 1 else x))
        return flax.Dense(1000, name="head")(x.mean((1, 2)))


def _convolution(variables: Any, name: str, stride: int) -> nn.Sequential:
    kernel = variables["params"][name]["kernel"]
    size, _, inputs, outputs = kernel.shape
    affine, statistics = (variables[kind][f"{name}_norm"] for kind in ("params", "batch_stats"))
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(
        with_weights(convolution, weight=kernel.transpose(3, 0, 1, 2)),
        with_weights(
            nn.BatchNorm(outputs),
            weight=affine["scale"],
            bias=affine["bias"],
            running_mean=statistics["mean"],
            running_var=statistics["var"],
        ),
    )


class HandBlock(nn.Module):
    def __init__(self, variables: Any, index: int, stride: int) -> None:
        super().__init__()
        make = functools.partial(_convolution, variables)
        self.first, self.second = make(f"first_{index}", stride), make(f"second_{index}", 1)
        self.skip = make(f"skip_{index}", stride) if stride > 1 else nn.Identity()

    def __call__(self, x: mx.array) -> mx.array:
        return nn.relu(self.second(nn.relu(self.first(x))) + self.skip(x))


class HandResNet(nn.Module):
    def __init__(self, plan: Plan, variables: Any) -> None:
        super().__init__()
        blocks = [HandBlock(variables, index, stride) for index, (_, stride) in enumerate(plan)]
        stem = _convolution(variables, "stem", 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        self.features, self.head = (
            nn.Sequential(*stem, *blocks),
            linear(variables["params"]["head"]),
        )

    def __call__(self, x: mx.array) -> mx.array:
        return self.head(self.features(x).mean((1, 2)))


def resnet(tiny: bool) -> Workload:
    plan, size = (((4, 1), (8, 2)), 16) if tiny else (RESNET_18, 224)
    images = np.random.default_rng(0).standard_normal((1, size, size, 3), np.float32)
    model = ResNet(plan)
    variables = random_variables(model, images)
    return Workload(
        inference(model, variables, images),
        lambda: compiled_inference(HandResNet(plan, variables), images),
    )
