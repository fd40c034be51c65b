"""Runs the functions of the simplifier's lit tests on StableHLO's reference interpreter.

A function that is named after a pattern must trigger it, unless its name ends in `_miss`.
"""

import re
from pathlib import Path

import numpy as np
import pytest

from mps_opt.api import load
from mps_opt.passes._patterns_gen import PATTERNS
from mps_opt.passes.manager import run_pass
from mps_opt.rewrite.report import Report
from support.reference import assert_identical, interpret

SAMPLES = {
    match[1]: match[0].replace(f"@{match[1]}", "@main")
    for path in sorted(Path(__file__).parents[1].glob("lit_tests/simplify/*.mlir"))
    for match in re.finditer(r"^func\.func @(\w+).*?^}", path.read_text(), re.M | re.S)
}
GROUPS = "canonical", "simplify", "fast_math"
NAMES = [name for name, spec in PATTERNS.items() if spec.group in GROUPS]


def samples_of(pattern):
    return {name: text for name, text in SAMPLES.items() if f"{name}_".startswith(f"{pattern}_")}


def hits(flag, module, **options):
    report = Report()
    run_pass(flag, module, report, **options)
    return set(report.hits)


def apply_alone(pattern, module):
    hits("mps-generate-td", module, patterns=pattern)
    applied = hits("transform-interpreter", module)
    hits("mps-remove-transform", module)
    return applied


@pytest.mark.parametrize("pattern", NAMES)
def test_pattern_alone(pattern):
    samples, exact = samples_of(pattern), PATTERNS[pattern].group != "fast_math"
    assert {pattern, f"{pattern}_miss"} <= set(samples)
    for name, text in samples.items():
        module = load(text)
        if name.endswith("_miss"):
            assert not apply_alone(pattern, module), name
            continue
        expected = interpret(module, special=exact)
        assert apply_alone(pattern, module) == {pattern}, name
        if exact:
            assert_identical(interpret(module), expected)
        else:
            np.testing.assert_allclose(interpret(module, special=False), expected, rtol=1e-3)


@pytest.mark.parametrize("pattern", NAMES)
def test_simplify_is_exact_and_settles_without(pattern, monkeypatch):
    monkeypatch.setenv("MPS_OPT_DISABLE_PATTERNS", pattern)
    module = load(SAMPLES[pattern])
    expected = interpret(module)
    assert pattern not in hits("mps-simplify", module)
    assert not hits("mps-simplify", module)
    assert_identical(interpret(module), expected)


def test_a_parameter_sets_the_limit():
    assert not apply_alone("unroll_loop(4)", load(SAMPLES["unroll_loop_miss"]))
    assert apply_alone("unroll_loop(5)", load(SAMPLES["unroll_loop_miss"]))


def test_the_higher_benefit_wins():
    text = SAMPLES["subtract_zero"]
    assert apply_alone("subtract_zero<3>;fast_add_zero<2>", load(text)) == {"subtract_zero"}
    assert apply_alone("subtract_zero<2>;fast_add_zero<3>", load(text)) == {"fast_add_zero"}
