"""Records runs, and replays them on another device or another version of MLX."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import numpy as np

from ..errors import InvalidModuleError, MpsOptError
from ..ir import dtypes
from ..reading.reader import Buffer
from ..targets.selection import resolve_target
from .compare import Tolerance, difference, differences, summary
from .engine import run_on_mlx
from .fixtures import Recorded, environment

SELF_TEST = Path(__file__).with_name("self_test.zip")
_UNKNOWN_OP = re.compile("is unknown|unregistered operation")


def record(
    name: str,
    module: str,
    inputs: Sequence[np.ndarray],
    results: list[np.ndarray],
    tolerances: list[Tolerance],
    *,
    optimize: bool,
    target: str,
) -> Recorded:
    """The tolerances are kept, so that a replay needs no XLA."""
    rounded = list(map(_compressible, tolerances))
    where = environment(resolve_target(target).name)
    return Recorded(name, module, optimize, list(inputs), results, rounded, where)


def _compressible(tolerance: Tolerance) -> np.ndarray:
    """Rounded up to a power of two."""
    with np.errstate(divide="ignore", over="ignore"):
        rounded = np.exp2(np.ceil(np.log2(np.asarray(tolerance, dtypes.F64))))
        narrow = rounded.astype(dtypes.BF16)
    return np.asarray(narrow if np.array_equal(narrow, rounded) else rounded)


def replay(case: Recorded, *, target: str = "auto", exact: bool = False) -> str | None:
    """What is wrong with this case here, if anything is."""
    try:
        module = Buffer(case.name, case.module)
        with mock.patch.dict(
            os.environ, {"MPS_OPT_GENERATE_KERNELS": "always"} if case.kernels else {}
        ):
            results = run_on_mlx(module, case.inputs, optimize=case.optimize, target=target)
    except MpsOptError as error:
        if isinstance(error, InvalidModuleError) and _UNKNOWN_OP.search(error.message):
            raise UnknownOpError(error.message) from None
        return str(error)
    except (RuntimeError, ValueError) as error:
        return f"MLX raised {type(error).__name__}: {error}"
    if len(results) != len(case.results):
        return f"there are {len(results)} results, not {len(case.results)}"
    if exact:
        pairs = enumerate(zip(results, case.results, strict=True))
        found = {index: text for index, pair in pairs if (text := _bit_difference(*pair))}
    else:
        found = differences(results, case.results, [x.astype(float) for x in case.tolerances])
    return summary(found) if found else None


class UnknownOpError(MpsOptError):
    """The recording holds an op that the installed jaxlib is too old to read."""


def _bit_difference(got: np.ndarray, want: np.ndarray) -> str | None:
    found = difference(got, want)
    if found or got.tobytes() == want.tobytes():
        return found
    return "the bits of a zero, a subnormal or a NaN differ"


def report(cases: Sequence[Recorded], *, target: str = "auto", exact: bool = False) -> bool:
    """Replays every case, prints what a bug report needs, and says whether none failed."""
    for recorded in dict.fromkeys(_spelled(case.environment) for case in cases):
        print(f"recorded with  {recorded}")
    print(f"replayed with  {_spelled(environment(resolve_target(target).name))}")
    failed = skipped = 0
    for case in cases:
        # The name comes first, so that it is on the screen if the GPU kills the process.
        print(f"{case.name}: ", end="", flush=True)
        try:
            problem = replay(case, target=target, exact=exact)
        except UnknownOpError as error:
            skipped += 1
            print(f"skipped, as it needs a newer jaxlib: {error}")
        else:
            failed += problem is not None
            print(f"FAILED: {problem}" if problem else "ok")
    agreed, how = len(cases) - failed - skipped, "bit for bit" if exact else "within tolerance"
    print(f"{agreed} of {len(cases)} agree {how}" + f", {skipped} skipped" * bool(skipped))
    return agreed > 0 and not failed


def _spelled(details: dict[str, str]) -> str:
    return ", ".join(f"{key} {value}" for key, value in details.items())
