"""`jax_debug_nans` and `jax_debug_infs`, for results that MLX computed."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..runtime.arrays import is_mlx, to_numpy
from .arguments import is_key


def are_wanted() -> bool:
    return jax.config.jax_debug_nans or jax.config.jax_debug_infs  # type: ignore[attr-defined]


def check(results: Sequence[Any], name: str, run_in_jax: Callable[[], Any]) -> None:
    """As JAX does, runs the function again op by op, which raises at the op that is to blame."""
    hosted = (to_numpy(y) if is_mlx(y) else np.asarray(y) for y in results if not is_key(y))
    inexact = [y for y in hosted if jax.dtypes.issubdtype(y.dtype, np.inexact)]
    tests: dict[str, Callable[..., np.ndarray]] = {"nan": np.isnan, "inf": np.isinf}
    for kind, test in tests.items():
        if getattr(jax.config, f"jax_debug_{kind}s") and any(test(y).any() for y in inexact):
            run_in_jax()
            raise FloatingPointError(
                f"invalid value ({kind}) encountered in mps_opt.jit({name}), but not when JAX runs "
                "it op by op; mps-run --check finds where the two differ"
            )
