"""Runs seeded random programs on MLX, with and without optimisation, and compares with XLA.

python -m build_tools.sweeps.programs --count 5000
python -m build_tools.sweeps.programs --start 1234 --save /tmp/1234
"""

import functools
import os
import sys
from pathlib import Path

import jax
import ml_dtypes
import numpy as np

from mps_opt.checking.blame import blame, return_every_value
from mps_opt.checking.compare import magnitude
from mps_opt.checking.engine import run_on_mlx
from mps_opt.checking.reference import Reference, inlined
from mps_opt.checking.xla import XlaError, compile_on_xla
from mps_opt.ir import dtypes
from mps_opt.ir.context import working_on

from . import runner
from .drawing import Draw
from .operations import extend
from .runner import Verdict


def program(seed: int) -> tuple[str, list[np.ndarray]]:
    """A module and its arguments. The first trace finds out which arguments it takes."""

    def results(draw: Draw) -> list[jax.Array]:
        extend(draw, draw.randint(2, 8))
        return [draw.values[-1], *draw.sample(draw.values[-5:-1], min(2, len(draw.values) - 1))]

    with jax.enable_x64():
        rehearsal = Draw(seed)
        jax.eval_shape(lambda: results(rehearsal))
        return runner.lowered(lambda *given: results(Draw(seed, iter(given))), rehearsal.inputs)


def check(target: str, seed: int) -> Verdict:
    text, arrays = program(seed)
    try:
        reference = Reference(text, arrays, compile_on_xla(text, quickly=True)(*arrays))
    except XlaError as error:
        return Verdict("skipped", runner.verdict_on(error).cause)
    for optimize in (False, True):
        if reference.differences(run_on_mlx(text, arrays, optimize=optimize, target=target)):
            if meets_a_subnormal(text, arrays):
                return Verdict("skipped", "a subnormal number arises, which XLA flushes to zero")
            culprit = blame(reference, target)
            cause, _, detail = culprit.message.partition(": ")
            return Verdict("wrong", cause, f"{detail} ({culprit.location})")
    return Verdict("agree")


def meets_a_subnormal(text: str, arrays: list[np.ndarray]) -> bool:
    module = inlined(text)
    with working_on(module):
        return_every_value(module)
    sizes = [
        (magnitude(y), float(ml_dtypes.finfo(y.dtype).smallest_normal))
        for y in run_on_mlx(module, arrays, optimize=False)
        if y.dtype in (dtypes.BF16, dtypes.F32, dtypes.F64)
    ]
    return any(np.any((size > 0) & (size < least)) for size, least in sizes)


def save(seed: int, folder: Path) -> None:
    text, arrays = program(seed)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "module.mlir").write_text(text)
    np.savez(folder / "inputs.npz", *arrays)


def main(arguments: list[str] | None = None) -> int:
    parser = runner.parser(__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write one program for mps-run")
    options = parser.parse_args(arguments)
    if options.save:
        save(options.start, options.save)
        return 0
    os.environ["JAX_PLATFORMS"] = "cpu"
    seeds = range(options.start, options.start + options.count)
    return runner.sweep(functools.partial(check, options.target), seeds, options.timeout)


if __name__ == "__main__":
    sys.exit(main())
