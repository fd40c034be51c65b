"""Runs the table of cases, or random loops over lanes, with kernels forced on, against XLA.

python -m build_tools.sweeps.kernels cases --target metal
python -m build_tools.sweeps.kernels loops --target cpu --count 500
python -m build_tools.sweeps.kernels cases --target cuda --only 'kernels/*'

Without a GPU, Metal's text is built as C++ and run. CUDA's is compiled by NVRTC, and not run.
"""

import fnmatch
import functools
import os
import sys

import numpy as np

import mps_opt
from mps_opt.checking.engine import run_on_mlx
from mps_opt.checking.reference import Reference

from ..self_test import table_of_cases
from . import lanes, nvrtc, runner
from .runner import Verdict

_table = functools.cache(table_of_cases)


def check(target: str, item: str | int) -> Verdict:
    text: str
    arrays: list[np.ndarray]
    if isinstance(item, str):
        text, arrays = _table()[item].text(), _table()[item].arrays()
    else:
        text, arrays = lanes.program(item)
    source = mps_opt.compile(text, target=target).source
    if "_kernel(" not in source:
        return Verdict("skipped", "it has no kernel")
    if target == "cuda":
        nvrtc.compile_kernels(text)
    elif found := Reference(text, arrays).differences(run_on_mlx(text, arrays, target=target)):
        return Verdict("wrong", "a result differs", str(found))
    return Verdict("agree")


def main(arguments: list[str] | None = None) -> int:
    parser = runner.parser(__doc__)
    parser.add_argument("kind", choices=("cases", "loops"))
    parser.add_argument("--only", default="*", help="the names of cases; '*' stands for any text")
    parser.add_argument("--start", type=int, default=0, help="the first case or seed")
    parser.add_argument("--count", type=int, default=100, help="of loops")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth case")
    options = parser.parse_args(arguments)
    os.environ.update(JAX_PLATFORMS="cpu", MPS_OPT_GENERATE_KERNELS="always")
    items: list[str] | range = range(options.start, options.start + options.count)
    if options.kind == "cases":
        items = fnmatch.filter(_table(), options.only)[options.start :: options.every]
    return runner.sweep(functools.partial(check, options.target), items, options.timeout)


if __name__ == "__main__":
    sys.exit(main())
