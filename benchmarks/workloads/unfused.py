"""Programs for which MLX has no call: its own code stores much, or launches at every step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
from examples.backends import Backend
from jax import Array, lax

from ..workload import Run, Workload


def _workload(
    in_jax: Callable[..., Any], by_hand: Callable[..., Any], *inputs: np.ndarray
) -> Workload:
    def ours(backend: Backend) -> Run:
        function, arguments = backend.jit(in_jax), backend.place(inputs)
        return lambda: function(*arguments)

    def theirs() -> Run:
        function, arguments = mx.compile(by_hand), list(map(mx.array, inputs))
        return lambda: function(*arguments)

    return Workload(ours, theirs)


def _normal(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def draws(tiny: bool) -> Workload:
    """Two million normal numbers. MLX's generator gives other numbers than JAX's, for one key."""
    shape = (40, 25) if tiny else (8000, 252)
    workload = _workload(
        lambda key: jax.random.normal(jax.random.wrap_key_data(key), shape),
        lambda key: mx.random.normal(shape, key=key),
        np.array([0, 1], np.uint32),
    )
    return workload._replace(summary=_moments)


def _moments(x: np.ndarray) -> np.ndarray:
    return np.array([x.mean(), x.std(), np.abs(x).mean()])


def distances(tiny: bool) -> Workload:
    """From each of some points to the nearest of others.

    Both sides subtract. Expanding the square into a matmul is quicker, but cancels for near points.
    """
    shape = (6, 4) if tiny else (600, 64)

    def nearest(x: Any, y: Any) -> Any:
        gaps = x[:, None] - y
        return (gaps * gaps).sum(-1).min(1)

    return _workload(nearest, nearest, _normal(0, *shape), _normal(1, *shape))


def rollout(tiny: bool) -> Workload:
    """The returns of damped pendulums, each of which a small network steers."""
    count, steps, hidden = (4, 10, 2) if tiny else (4096, 200, 8)

    def step(xp: Any, angle: Any, speed: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        seen = xp.stack([xp.cos(angle), xp.sin(angle), speed], axis=-1)
        torque = xp.clip(xp.tanh(seen @ first) @ second, -1, 1)
        speed = 0.9 * speed + 0.05 * (torque - 4 * xp.sin(angle))
        angle = angle + 0.05 * speed
        return angle, speed, -(angle * angle + 0.1 * speed * speed + 0.001 * torque * torque)

    def in_jax(starts: Array, first: Array, second: Array) -> Array:
        def advance(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            angle, speed, reward = step(jnp, *state, first, second)
            return (angle, speed), reward

        def episode(start: Array) -> Array:
            return lax.scan(advance, (start[0], start[1]), length=steps)[1].sum()

        return jax.vmap(episode)(starts)

    def by_hand(starts: mx.array, first: mx.array, second: mx.array) -> mx.array:
        angle, speed, total = starts[:, 0], starts[:, 1], mx.zeros(count)
        for _ in range(steps):
            angle, speed, reward = step(mx, angle, speed, first, second)
            total = total + reward
        return total

    weights = _normal(1, 3, hidden) / 2, _normal(2, hidden) / 4
    return _workload(in_jax, by_hand, _normal(0, count, 2) / 2, *weights)


def selective_scan(tiny: bool) -> Workload:
    """Mamba's recurrence, and the gradient of a loss in each of its five inputs."""
    steps, batch, width, state = (16, 1, 32, 2) if tiny else (256, 2, 256, 16)

    def step(xp: Any, h: Any, a: Any, x: Any, dt: Any, b: Any, c: Any) -> tuple[Any, Any]:
        h = xp.exp(dt[..., None] * a) * h + (dt * x)[..., None] * b[:, None]
        return h, (h * c[:, None]).sum(-1)

    def in_jax(a: Array, *rows: Array) -> Array:
        start = jnp.zeros((batch, width, state))
        y = lax.scan(lambda h, row: step(jnp, h, a, *row), start, rows)[1]
        return (y * y).mean()

    def by_hand(a: mx.array, *rows: mx.array) -> mx.array:
        h, ys = mx.zeros((batch, width, state)), []
        # A split has one gradient, where each `x[t]` would have one of the whole size.
        for row in zip(*(mx.split(x, steps) for x in rows), strict=True):
            h, y = step(mx, h, a, *(x.squeeze(0) for x in row))
            ys.append(y)
        return mx.stack(ys).square().mean()

    x, dt, b, c = (
        _normal(n, steps, batch, size) for n, size in enumerate([width] * 2 + [state] * 2)
    )
    inputs = -np.exp(_normal(4, width, state)), x, np.abs(dt) / 10, b, c
    numbers = tuple(range(len(inputs)))
    workload = _workload(
        jax.value_and_grad(in_jax, numbers), mx.value_and_grad(by_hand, numbers), *inputs
    )
    return workload._replace(differentiates=True)
