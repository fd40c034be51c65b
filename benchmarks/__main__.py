"""Measures mps-opt against hand-written MLX, on the device that MLX has."""

import argparse
import importlib.util
import platform
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import jax
import mlx.core as mx

from . import report
from .measure import measure
from .workloads import WORKLOADS

# The scripts beside this one, and the package that each needs.
SCRIPTS = {"compile_time": "mps_opt", "exported_chat": "mlx_lm", "plugin": "mps_opt_plugin"}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    known = [*WORKLOADS, *SCRIPTS]
    parser.add_argument("names", nargs="*", help=f"all by default, or some of {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=11, help="timed runs of each contender")
    parser.add_argument("--plot", type=Path, default=Path("build/benchmarks.png"), metavar="FILE")
    parser.add_argument("--tiny", action="store_true", help="a smoke test, with no download")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for package in ("matplotlib", "mlx_lm"):
        if not importlib.util.find_spec(package):
            parser.error(f"{package} is missing: pip install -e '.[bench]'")
    options.names = options.names or (list(WORKLOADS) if options.tiny else known)
    return options


def setting() -> str:
    kind = "GPU" if mx.default_device() == mx.gpu else "CPU"
    versions = ", ".join(f"{name} {version(name)}" for name in ("mlx", "mlx-lm", "jax"))
    return f"{mx.device_info()['device_name']} ({kind}, {platform.system()}), {versions}"


def run_script(name: str) -> bool:
    """Each script has a process of its own, because it configures JAX. False if it fails."""
    if not importlib.util.find_spec(SCRIPTS[name]):
        print(f"\nSkipping {name}: {SCRIPTS[name]} is not installed.")
        return True
    print(flush=True)
    return subprocess.run([sys.executable, "-m", f"{__package__}.{name}"]).returncode == 0


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    jax.config.update("jax_platforms", "cpu")
    print(setting(), flush=True)
    results = {}
    for name in filter(WORKLOADS.__contains__, options.names):
        print(f"measuring {name}", file=sys.stderr, flush=True)
        results[name] = measure(WORKLOADS[name].make(options.tiny), options.rounds)
    if results:
        print(f"\n{report.tables(results)}\n")
        for miss in [] if options.tiny else report.misses(results):
            print(f"Missed: {miss}")
        report.plot(results, setting(), options.plot)
        print(f"The plot is in {options.plot}.")
    succeeded = [run_script(name) for name in options.names if name in SCRIPTS]
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
