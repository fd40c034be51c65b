"""mps-run --report: what the project needs to know about a device that it has never run on."""

import contextlib
import functools
import math
import os
import statistics
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
from jax import lax

from ..checking import fixtures, replay
from ..checking.engine import full_precision
from ..hook.jit import jit
from ..hook.transfer import to_jax, to_mlx
from ..runtime.kernels import trial

SECONDS_PER_TIMING, LEAST_RUNS = 0.5, 3
# Of the largest element.
_TOLERANCE = 2e-3


class Program(NamedTuple):
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]

    def arguments(self) -> list[np.ndarray]:
        generator = np.random.default_rng(0)
        return [generator.standard_normal(s, np.float32) / math.sqrt(s[-1]) for s in self.shapes]


def _stencil(x: jax.Array) -> jax.Array:
    return jnp.roll(x, 1, 0) + jnp.roll(x, -1, 0) + jnp.roll(x, 1, 1) + jnp.roll(x, -1, 1) - 4 * x


def _distances(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.abs(a[:, None] - b).sum(-1).min(1)


def _recurrence(x: jax.Array) -> jax.Array:
    return lax.scan(lambda h, row: (h := jnp.tanh(h / 2 + row), h), x[0], x)[1]


def _escape_times(c: jax.Array) -> jax.Array:
    def steps(start: jax.Array) -> Any:
        state = jnp.abs(start) + 1, 0.0
        return lax.while_loop(lambda s: s[0] < 100, lambda s: (s[0] * 2, s[1] + 1), state)[1]

    return jax.vmap(steps)(c)


def _block(x: jax.Array, w: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    h = x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    q, k, v = (y.reshape(*x.shape[:2], -1, 64) for y in jnp.split(h @ w, 3, -1))
    x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    return x + jax.nn.gelu(x @ up) @ down


def _decode(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(
        q, k, v, mask=(jnp.arange(k.shape[1]) < 999)[None, None, None]
    )


_BLOCK = [(2, 256, 256), (256, 768), (256, 1024), (1024, 256)]
KERNELS = {
    "a stencil": Program(_stencil, [(512, 512)]),
    "a reduction of a broadcast": Program(_distances, [(512, 32), (512, 32)]),
    "a scan": Program(_recurrence, [(256, 4096)]),
    "a while loop in each lane": Program(_escape_times, [(65536,)]),
}
BENCHMARKS = {
    "a transformer block": Program(_block, _BLOCK),
    "its gradient": Program(jax.grad(lambda *xs: jnp.square(_block(*xs)).sum(), (1, 2, 3)), _BLOCK),
    "a decode step's attention": Program(_decode, [(1, 1, 8, 64), *[(1, 2048, 4, 64)] * 2]),
    "a scan": KERNELS["a scan"],
}


def report(target: str) -> bool:
    """Prints it, and says whether every result was right."""
    print("== The self-test")
    is_right = replay.report(fixtures.read(str(replay.SELF_TEST)), target=target)
    # Earlier verdicts would hide the trials.
    with mock.patch.dict(os.environ, MPS_OPT_DISK_CACHE_BYTES="0"):
        print("\n== Trials of generated kernels")
        is_right &= _each(KERNELS, functools.partial(_trials, target))
        print("\n== Milliseconds for a call: mps-opt, unoptimised, and JAX's CPU backend")
        is_right &= _each(BENCHMARKS, functools.partial(_timings, target))
    print(f"\n{'Every result was right.' if is_right else 'SOME RESULTS WERE WRONG.'}")
    return is_right


def _each(programs: dict[str, Program], measure: Callable[[Program], str]) -> bool:
    failed = 0
    for name, program in programs.items():
        # The name comes first, so that it is on the screen if the GPU kills the process.
        print(f"{name}: ", end="", flush=True)
        try:
            print(measure(program))
        except Exception as error:  # Whatever it is, it belongs in the report.
            failed += 1
            print(f"FAILED: {type(error).__name__}: {error}")
    return not failed


def _trials(target: str, program: Program) -> str:
    before = trial.verdicts()
    with mock.patch.dict(os.environ, MPS_OPT_COMPILE_KERNELS="always"), _raising_kernel_warnings():
        _checked(program, target=target)
    found = Counter(verdict for key, verdict in trial.verdicts().items() if key not in before)
    return ", ".join(f"{n} {verdict}" for verdict, n in found.items()) or "no kernel was tried"


@contextlib.contextmanager
def _raising_kernel_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("error", trial.KernelWarning)
        yield


def _timings(target: str, program: Program) -> str:
    calls = [_checked(program, target=target, optimize=choice) for choice in (True, False)]
    return ", ".join(f"{_median_seconds(call) * 1e3:.3f}" for call in (*calls, _on_xla(program)))


def _on_xla(program: Program) -> Callable[[], Any]:
    arguments = jax.device_put(program.arguments(), jax.devices("cpu")[0])
    function = jax.jit(program.function)
    return lambda: jax.block_until_ready(function(*arguments))


def _checked(program: Program, **options: Any) -> Callable[[], Any]:
    """A call of the program on MLX, whose results agree with XLA's."""
    function, arguments = (
        jit(program.function, placement="mlx", **options),
        to_mlx(program.arguments()),
    )
    with full_precision():
        results = to_jax(function(*arguments))
    for got, want in zip(*map(jax.tree.leaves, (results, _on_xla(program)())), strict=True):
        error = np.abs(np.asarray(got) - np.asarray(want)).max() / np.abs(np.asarray(want)).max()
        if not error <= _TOLERANCE:
            raise ArithmeticError(
                f"a result differs from XLA's by {error:.2g} of its largest element"
            )
    return lambda: mx.eval(function(*arguments))


def _median_seconds(call: Callable[[], Any]) -> float:
    call()
    times, deadline = list[float](), time.perf_counter() + SECONDS_PER_TIMING
    while len(times) < LEAST_RUNS or time.perf_counter() < deadline:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)
