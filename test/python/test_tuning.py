"""Tuning patterns are patterns like any other: listed, scripted, disabled and bisected."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

from mps_opt.api import load
from mps_opt.checking.blame import blame
from mps_opt.checking.reference import Reference
from mps_opt.passes import patterns
from mps_opt.passes._patterns_gen import PATTERNS
from mps_opt.passes.manager import run_pass
from mps_opt.rewrite.report import Report
from mps_opt.targets.records import TARGETS

TUNING = [name for name, spec in PATTERNS.items() if spec.is_tuning]
FILES = {
    "attend_by_groups": "attention",
    "attend_in_blocks": "attention",
    "batch_row_products": "scans",
    "compute_only_what_is_sliced": "slices",
    "group_light_steps": "scans",
    "keep_small_results_small": "barriers",
    "multiply_by_tiles": "vectors",
    "transpose_with_unit_axes": "views",
}


def lowered_sample(pattern):
    text = (Path(__file__).parents[1] / f"lit_tests/tune/{FILES[pattern]}.mlir").read_text()
    module = load(text)
    if re.match(".*--lower-to-mlx", text):
        run_pass("lower-to-mlx", module, Report(), target="cpu")
    return module


def hits(flag, module, **options):
    report = Report()
    run_pass(flag, module, report, **options)
    return set(report.hits)


def test_targets_name_only_what_is_declared_and_leave_nothing_out():
    named = {name for target in TARGETS.values() for name in target.tuning}
    assert named <= {*TUNING, "tune", "tune_cpu", "tune_gpu"}
    assert all(named & {name, PATTERNS[name].group} for name in TUNING)


@pytest.mark.parametrize("pattern", FILES)
def test_a_script_applies_it_alone(pattern):
    module = lowered_sample(pattern)
    hits("mps-generate-td", module, patterns=pattern)
    assert hits("transform-interpreter", module) == {pattern}


@pytest.mark.parametrize("pattern", FILES)
def test_it_can_be_disabled(pattern, monkeypatch):
    assert pattern in hits("mlx-tune", lowered_sample(pattern))
    monkeypatch.setenv("MPS_OPT_DISABLE_PATTERNS", pattern)
    assert pattern not in hits("mlx-tune", lowered_sample(pattern))


def test_a_wrong_one_is_named(monkeypatch):
    load_pattern = patterns.load_pattern

    def planted(name):
        right = load_pattern(name)
        if name != "attend_by_groups":
            return right
        return right._replace(function=lambda op: right.function(op) * 2)

    monkeypatch.setattr(patterns, "load_pattern", planted)
    random = np.random.default_rng(0)
    arrays = [random.normal(size=(1, *s, 8)).astype("f4") for s in [(1, 4), (5, 2), (5, 2)]]
    module = load(jax.jit(jax.nn.dot_product_attention).lower(*arrays))
    culprit = blame(Reference(module, arrays), "cpu")
    assert culprit.message == "the pattern 'attend_by_groups' is the first to diverge"
