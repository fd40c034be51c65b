"""Launches, bytes moved and peak memory of the training steps on Metal, by the cost model."""

import argparse
import sys

import jax

from . import modelled
from .workloads import TRAINING_STEP, WORKLOADS

STEPS = [name for name in WORKLOADS if name.endswith("-step")]
FIGURES = {"launches": 1, "bytes": 1e6, "peak_bytes": 1e6}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.training", description=__doc__)
    parser.add_argument("names", nargs="*", default=STEPS, help=f"default: {', '.join(STEPS)}")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"there is no {', '.join(unknown)}")
    jax.config.update("jax_platforms", "cpu")
    print("| Ours / hand-written | Launches | MB moved | Peak MB |\n|---|--:|--:|--:|")
    worst = 0.0
    for name in names:
        workload, cells = WORKLOADS[name].make(False), [name]
        ours = modelled.cost_of_ours(workload)
        by_hand = modelled.cost_of_run(workload.by_hand(), differentiates=True)
        for figure, unit in FIGURES.items():
            a, b = (getattr(cost, figure) / unit for cost in (ours, by_hand))
            cells.append(f"{a:,.0f} / {b:,.0f} = {a / b:.2f}")
            worst = max(worst, a / b)
        print(f"| {' | '.join(cells)} |", flush=True)
    return int(worst > TRAINING_STEP)


if __name__ == "__main__":
    sys.exit(main())
