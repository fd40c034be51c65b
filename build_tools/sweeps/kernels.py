"""Runs the table of cases, or random programs, with kernels forced on, against XLA.

python -m build_tools.sweeps.kernels cases --target metal
python -m build_tools.sweeps.kernels programs --target cpu metal --count 5000
python -m build_tools.sweeps.kernels loops --target cpu --count 500
python -m build_tools.sweeps.kernels cases --target cuda --only 'kernels/*'

Without a GPU, Metal's text is built as C++ and run. CUDA's is compiled by NVRTC, and not run.
Flags in CXX come last, so `CXX='c++ -O0'` makes a sweep quicker.
"""

import argparse
import contextlib
import fnmatch
import functools
import os
import sys

import numpy as np

import mps_opt
from mps_opt.checking.engine import run_executable
from mps_opt.checking.reference import Reference, run_on_xla
from mps_opt.checking.xla import XlaError, compile_on_xla
from mps_opt.runtime.executable import Executable
from mps_opt.targets.records import TARGETS

from ..self_test import table_of_cases
from . import batches, lanes, nvrtc, programs, runner
from .runner import Verdict

# The name of a case or a seed, and a target.
Item = tuple[str | int, str]

_BATCH = 200
_table = functools.cache(table_of_cases)


@functools.lru_cache(_BATCH)
def _program(kind: str, name: str | int) -> tuple[str, list[np.ndarray]]:
    if isinstance(name, str):
        return _table()[name].text(), _table()[name].arrays()
    return (lanes if kind == "loops" else programs).program(name)


@functools.lru_cache(_BATCH)
def _compiled(kind: str, name: str | int, target: str) -> Executable:
    return mps_opt.compile(_program(kind, name)[0], target=target)


@functools.lru_cache(1)
def _reference(kind: str, name: str | int) -> Reference:
    text, arrays = _program(kind, name)
    run = functools.partial(run_on_xla, text, arrays)
    expected = run() if kind == "cases" else compile_on_xla(text, quickly=True)(*arrays)
    return Reference(text, arrays, expected)


class Check:
    """Checks one item. The kernels of the items that follow it are built along with its own."""

    def __init__(self, kind: str, items: list[Item]) -> None:
        self._kind, self._items = kind, items
        self._batch: list[Item] = []
        self._built: batches.Built = {}

    def __call__(self, item: Item) -> Verdict:
        name, target = item
        if item not in self._batch:
            self._prepare(self._items[self._items.index(item) :][:_BATCH])
        executable, (text, arrays) = _compiled(self._kind, *item), _program(self._kind, name)
        if not (texts := list(batches.kernels_in(executable.source))):
            return Verdict("skipped", "it has no kernel")
        if target == "cuda":
            nvrtc.compile_kernels(texts)
            return Verdict("agree")
        try:
            reference = _reference(self._kind, name)
        except XlaError as error:
            return Verdict("skipped", runner.verdict_on(error).cause)
        with batches.using(self._built):
            found = reference.differences(run_executable(executable, arrays))
        if found and self._kind == "programs" and programs.meets_a_subnormal(text, arrays):
            return Verdict("skipped", "a subnormal number arises, which XLA flushes to zero")
        return Verdict("wrong", "a result differs", str(found)) if found else Verdict("agree")

    def _prepare(self, batch: list[Item]) -> None:
        self._batch, texts = batch, list[batches.Text]()
        for item in batch:
            # It is raised again in its turn.
            with contextlib.suppress(Exception):
                texts += batches.kernels_in(_compiled(self._kind, *item).source)
        self._built = batches.build(text for text in texts if text.language != "cuda")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=("cases", "programs", "loops"))
    parser.add_argument("--target", nargs="+", choices=TARGETS, default=["cpu", "metal"])
    parser.add_argument("--only", default="*", help="the names of cases; '*' stands for any text")
    parser.add_argument("--start", type=int, default=0, help="the first case or seed")
    parser.add_argument("--count", type=int, default=100, help="of programs or loops")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth case")
    parser.add_argument("--timeout", type=float, default=1200, help="seconds for each batch")
    options = parser.parse_args(arguments)
    os.environ.update(JAX_PLATFORMS="cpu", MPS_OPT_GENERATE_KERNELS="always")
    names: list[str] | range = range(options.start, options.start + options.count)
    if options.kind == "cases":
        names = fnmatch.filter(_table(), options.only)[options.start :: options.every]
    items: list[Item] = [(name, target) for name in names for target in options.target]
    return runner.sweep(Check(options.kind, items), items, options.timeout)


if __name__ == "__main__":
    sys.exit(main())
