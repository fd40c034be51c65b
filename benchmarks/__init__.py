"""Measures mps-opt against hand-written MLX: `python -m benchmarks`."""

import mps_opt  # noqa: F401  Before MLX, so that every contender gets the same OpenBLAS.
