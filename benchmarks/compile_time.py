"""Compile time, its scaling, the disk cache, and the cost of a call. Each against a baseline."""

import argparse
import functools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# The functions of `llama` to measure. It imports JAX, which a measuring process must not.
SPELLINGS = "repeated_heads", "grouped_heads"
ONE_OP = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.negate %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""


class Engine(NamedTuple):
    compile: Callable[[str], Any]
    place: Callable[[list[np.ndarray]], Any]
    run: Callable[[Any, Any], Any]


class Measured(NamedTuple):
    compile_seconds: float
    first_result_seconds: float
    megabytes: float


def write_decode_step(spelling: str, layers: int, folder: Path) -> Path:
    """Saves the module of one of the `SPELLINGS`, and its arguments."""
    import jax

    from . import llama

    step, arguments = getattr(llama, spelling)(layers)
    path = folder / f"{spelling}{layers}.mlir"
    path.write_text(jax.jit(step).lower(*arguments).as_text())
    np.savez(path.with_suffix(".npz"), *jax.tree.leaves(arguments))
    return path


def _megabytes() -> float:
    """The peak memory of this process. On Linux, `ru_maxrss` starts at that of its parent."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e3


def _xla() -> Engine:
    import jax
    from jax.extend import backend

    client, options = backend.get_backend("cpu"), backend.get_compile_options(1, 1)
    return Engine(
        lambda text: client.compile_and_load(text, client.local_devices()[:1], options),
        lambda arrays: jax.block_until_ready(jax.device_put(arrays)),
        lambda executable, arrays: jax.block_until_ready(executable.execute(arrays)),
    )


def _mlx() -> Engine:
    import mlx.core as mx

    import mps_opt

    return Engine(
        mps_opt.compile,
        lambda arrays: list(map(mx.array, arrays)),
        lambda executable, arrays: mx.eval(executable(*arrays)),
    )


ENGINES = {"mlx": _mlx, "xla": _xla}


def _measure_here(name: str, path: Path) -> Measured:
    """In a fresh process. A program of one op goes first, to leave out imports and start-up."""
    engine = ENGINES[name]()
    engine.run(engine.compile(ONE_OP), engine.place([np.ones(2, np.float32)]))
    # Still held, so that compiling cannot hide its memory in what they gave back.
    loaded = list(np.load(path.with_suffix(".npz")).values())
    text, arrays = path.read_text(), engine.place(loaded)
    memory, started = _megabytes(), time.perf_counter()
    executable = engine.compile(text)
    compiled, grown = time.perf_counter(), _megabytes() - memory
    engine.run(executable, arrays)
    return Measured(compiled - started, time.perf_counter() - started, grown)


def measure(engine: str, path: Path, cache: Path | None = None) -> Measured:
    switches = (
        {"MPS_OPT_DISK_CACHE_DIR": str(cache)} if cache else {"MPS_OPT_DISK_CACHE_BYTES": "0"}
    )
    command = [sys.executable, "-m", "benchmarks.compile_time", "--measure", engine, str(path)]
    printed = subprocess.run(
        command, env=os.environ | switches, capture_output=True, check=True
    ).stdout
    return Measured(*json.loads(printed))


def call_overheads(count: int = 200) -> dict[str, float]:
    """A cached call of a trivial program, over the same function under `mx.compile` alone.

    `jit` also starts its results, so both it and its baseline are waited for.
    """
    import jax
    import mlx.core as mx

    import mps_opt

    def increment(*xs: Any) -> list[Any]:
        return [x + 1 for x in xs]

    arrays = [mx.ones(4) for _ in range(count)]
    mx.eval(arrays)
    lowered = jax.jit(increment).lower(*[np.ones(4, np.float32)] * count)
    os.environ["MPS_OPT_COMPILE_KERNELS"] = "always"
    ours, compiled = mps_opt.jit(increment), mx.compile(increment)
    waited_for = (lambda *xs: mx.eval(ours(*xs))), (lambda *xs: mx.eval(compiled(*xs)))
    contenders = mps_opt.compile(lowered), compiled, *waited_for
    rounds = [
        [timeit.timeit(functools.partial(f, *arrays), number=20) for f in contenders]
        for _ in range(50)
    ]
    executable, bare, jitted, evaluated = np.min(rounds, axis=0)
    return {"an executable": executable / bare, "mps_opt.jit": jitted / evaluated}


def _best(repeats: int, *measurements: Callable[[], Measured]) -> list[Measured]:
    """The least figures of each measurement, over rounds in which they take turns."""
    rounds = [[take() for take in measurements] for _ in range(repeats)]
    return [Measured(*least) for least in np.min(rounds, axis=0)]


def _print(label: str, measured: float, baseline: float) -> None:
    ratio = measured / max(baseline, 1e-9)
    print(f"{label:64}{ratio:6.2f}x  ({measured:.2f} / {baseline:.2f})", flush=True)


def report(layers: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = [write_decode_step(spelling, layers, folder) for spelling in SPELLINGS]
        for spelling, path in zip(SPELLINGS, paths, strict=True):
            ours, xla = _best(repeats, *(functools.partial(measure, e, path) for e in ENGINES))
            label = f"first result, {spelling}, {_count_ops(path):,} ops, over XLA's"
            _print(label, ours.first_result_seconds, xla.first_result_seconds)

        small, large = paths[0], write_decode_step(SPELLINGS[0], 10 * layers, folder)
        cached = functools.partial(measure, "mlx", small, folder / "cache")
        cached()
        cold, scaled, warm = _best(
            repeats, lambda: measure("mlx", small), lambda: measure("mlx", large), cached
        )
        sizes = f"{_count_ops(large):,} ops over {_count_ops(small):,}"
    _print(f"compile time, {sizes}", scaled.compile_seconds, cold.compile_seconds)
    _print(f"compile memory (MB), {sizes}", scaled.megabytes, cold.megabytes)
    _print("compile time, warm disk cache over cold", warm.compile_seconds, cold.compile_seconds)
    for caller, ratio in call_overheads().items():
        print(f"{f'a call of {caller} with 200 arrays, over bare mx.compile':64}{ratio:6.2f}x")


def _count_ops(path: Path) -> int:
    return sum(line.lstrip().startswith("%") for line in path.read_text().splitlines())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.measure:
        print(json.dumps(_measure_here(options.measure[0], Path(options.measure[1]))))
    else:
        report(options.layers, options.repeats)


if __name__ == "__main__":
    main()
