"""A quick share of the large comparisons with XLA, and the generated table of ops."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from build_tools import op_table
from build_tools.op_examples import ALWAYS_REFUSED, EXAMPLES
from build_tools.sweeps import invariants, programs, runner

from mps_opt.passes.lower.driver import LOWERINGS
from mps_opt.registry import import_submodules
from support.case import normal


@pytest.mark.parametrize("seed", range(24))
def test_random_program(seed):
    assert programs.check("metal" if seed % 2 else "cpu", seed) == runner.Verdict("agree")


def test_a_sample_of_harnesses(tmp_path):
    command = ["-m", "build_tools.sweeps.harnesses", "--sample=30", f"--cache={tmp_path}"]
    done = subprocess.run(
        [sys.executable, *command], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_crash_costs_one_check():
    verdicts = [verdict for _, verdict in runner.isolated(os._exit, [1, 1], timeout=300)]
    assert verdicts == [runner.Verdict("failed", "the process died")] * 2


def test_invariants_forgive_only_what_is_open():
    x = normal(4, 4)
    w, v = np.linalg.eigh(x + x.T)
    assert invariants.eigh({}, [], [-v, w], [v, w])
    assert not invariants.eigh({}, [], [v[:, ::-1], w], [v, w])
    u, s, vh = np.linalg.svd(x)
    assert invariants.svd({}, [], [-u, s, -vh], [u, s, vh])
    assert not invariants.svd({}, [], [-u, s, vh], [u, s, vh])
    keys, values = np.int32([1, 1, 2]), np.int32([5, 6, 7])
    unstable = {"is_stable": False, "num_keys": 1, "dimension": 0}
    assert invariants.sort(unstable, [], [keys, values[[1, 0, 2]]], [keys, values])
    assert not invariants.sort(unstable, [], [keys, values[[0, 2, 1]]], [keys, values])


def test_every_op_has_an_example():
    import_submodules("mps_opt.passes.lower.ops")
    public = {name for name in LOWERINGS if name.startswith(("stablehlo.", "chlo."))}
    public |= {"stablehlo.after_all", "stablehlo.create_token"}  # --mps-flatten replaces these.
    assert public - {"stablehlo.custom_call"} == {*EXAMPLES, *ALWAYS_REFUSED}


def test_an_op_is_refused_for_a_type_that_it_has_no_formula_for():
    assert op_table.cell("chlo.bessel_i1e", np.dtype(np.complex64)) == "✗"
    for name in ("atan2", "next_after", "polygamma"):
        assert op_table.cell(f"chlo.broadcast_{name}", np.dtype(np.int32)) == "✗"
