"""Scientific libraries, unmodified, on the `mlx` platform and on JAX's CPU backend.

    python -m benchmarks.science [NAME ...]

Each platform has a process of its own, so that neither finds the other's traces in JAX's caches.
The last column says who did the work: a figure for a host region is XLA's, not MLX's.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# The most time that the platform may take, over the CPU backend's.
FIRST_LIMIT, WARM_LIMIT = 2.0, 1.5

_FEATURES = np.random.default_rng(0).standard_normal((100, 4)).astype(np.float32)
_LABELS = (_FEATURES @ [1, -1, 0.5, 0] + np.random.default_rng(1).logistic(size=100) > 0) * 1.0

Run = Callable[[], Any]


def numpyro_nuts() -> Run:
    """Logistic regression: 200 steps of warm-up and 500 samples. Gives the posterior mean."""
    import jax
    import numpyro
    from numpyro import distributions, infer

    def model(features: Any, labels: Any) -> None:
        weights = numpyro.sample("weights", distributions.Normal().expand([4]))
        numpyro.sample("labels", distributions.Bernoulli(logits=features @ weights), obs=labels)

    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=200, num_samples=500, progress_bar=False)

    def run() -> Any:
        mcmc.run(jax.random.key(0), _FEATURES, _LABELS)
        return mcmc.get_samples()["weights"].mean(0)

    return run


def blackjax_nuts() -> Run:
    """The same posterior: 500 samples at a fixed step size."""
    import blackjax
    import jax
    import jax.numpy as jnp

    def density(weights: Any) -> Any:
        logits = _FEATURES @ weights
        return (_LABELS * logits - jax.nn.softplus(logits)).sum() - weights @ weights / 2

    nuts = blackjax.nuts(density, 0.1, jnp.ones(4))

    def step(state: Any, key: Any) -> Any:
        state, _ = nuts.step(key, state)
        return state, state.position

    @jax.jit
    def sample(key: Any) -> Any:
        return jax.lax.scan(step, nuts.init(jnp.zeros(4)), jax.random.split(key, 500))[1].mean(0)

    key = jax.random.key(0)
    return lambda: sample(key)


def diffrax_gradient() -> Run:
    """Lotka-Volterra with adaptive steps, and the gradient in its four rates."""
    import diffrax
    import jax
    import jax.numpy as jnp

    def field(_: Any, y: Any, rates: Any) -> Any:
        a, b, c, d = rates
        return y * jnp.stack([a - b * y[1], c * y[0] - d])

    def loss(rates: Any) -> Any:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Tsit5(),
            *(0.0, 30.0, 0.1, jnp.ones(2), rates),
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 30, 50)),
            stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-6),
        )
        return jnp.square(solution.ys).mean()

    gradient, rates = jax.jit(jax.grad(loss)), jnp.array([1.5, 1.0, 1.0, 3.0])
    return lambda: gradient(rates)


def optimistix_fit() -> Run:
    """Levenberg-Marquardt on a damped oscillation of 200 points."""
    import jax.numpy as jnp
    import optimistix

    def curve(p: Any, t: Any) -> Any:
        return p[0] * jnp.exp(-p[1] * t) * jnp.cos(p[2] * t + p[3])

    times = jnp.linspace(0, 10, 200)
    data = times, curve(jnp.array([2.0, 0.3, 1.5, 0.4]), times)
    solver, start = optimistix.LevenbergMarquardt(1e-5, 1e-5), jnp.array([1.0, 0.1, 1.3, 0.0])

    def residuals(p: Any, data: Any) -> Any:
        return curve(p, data[0]) - data[1]

    return lambda: optimistix.least_squares(residuals, solver, start, data).value


class Row(NamedTuple):
    make: Callable[[], Run]
    # How far the results may be apart. Chains that round differently agree only in distribution.
    tolerance: float


ROWS = {
    "numpyro": Row(numpyro_nuts, 0.15),
    "blackjax": Row(blackjax_nuts, 0.15),
    "diffrax": Row(diffrax_gradient, 1e-2),
    "optimistix": Row(optimistix_fit, 1e-3),
}


def measure(name: str, rounds: int, clock: Callable[[], float]) -> dict[str, Any]:
    """In this process, on its default platform."""
    import jax

    regions: list[int] = []
    if jax.default_backend() == "mlx":
        _count_regions(regions)
    run = ROWS[name].make()
    jax.jit(lambda x: x + 1)(1.0).block_until_ready()
    times = []
    for _ in range(1 + rounds):
        started = clock()
        result = jax.block_until_ready(run())
        times.append(clock() - started)
    return {"first": times[0], "warm": min(times[1:]), "result": result.tolist(), "host": regions}


def _count_regions(counts: list[int]) -> None:
    from mps_opt_plugin import backend

    compile_module: Any = backend.compile

    def counting(*arguments: Any) -> Any:
        program = compile_module(*arguments)
        counts.append(program.source.count("_host["))
        return program

    vars(backend)["compile"] = counting


def _in_a_process(platform: str, arguments: list[str]) -> dict[str, Any]:
    environment = os.environ | {"JAX_PLATFORMS": platform, "MPS_OPT_DISK_CACHE_BYTES": "0"}
    command = [sys.executable, "-m", __spec__.name, "--here", *arguments]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--rounds", type=int, default=5, help="warm runs, of which the best counts")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(ROWS):
        parser.error(f"there is no {', '.join(unknown)}")
    if options.here:
        clock = time.process_time if options.cpu_time else time.perf_counter
        print(json.dumps(measure(options.names[0], options.rounds, clock)))
        return 0
    print("| Library | First call | Warm call | CPU backend's warm call | Regions run by XLA |")
    print("|---|---:|---:|---:|---:|")
    is_met = True
    for name in options.names or ROWS:
        arguments = [name, f"--rounds={options.rounds}", *["--cpu-time"] * options.cpu_time]
        ours, theirs = (_in_a_process(platform, arguments) for platform in ("mlx", "cpu"))
        tolerance = ROWS[name].tolerance
        np.testing.assert_allclose(ours["result"], theirs["result"], tolerance, tolerance)
        first, warm = (ours[call] / theirs[call] for call in ("first", "warm"))
        is_met &= first <= FIRST_LIMIT and warm <= WARM_LIMIT
        cells = (
            name,
            f"{first:.2f}",
            f"{warm:.2f}",
            f"{1e3 * theirs['warm']:.2f} ms",
            sum(ours["host"]),
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
