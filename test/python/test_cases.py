"""Runs the table of cases on every engine, against XLA on the original module."""

import pytest

import mps_opt
from cases import all_cases
from mps_opt.checking.reference import Reference
from support.engines import after, assert_agree, count, run_on_mlx, run_on_xla
from support.metal import run_like_metal

CASES = all_cases()


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]
    text, arrays = case.text(), case.arrays()
    optimized = str(mps_opt.optimize(text))
    assert {op: count(optimized, op) for op in case.fused} == case.fused
    lowered = after(optimized, "lower-to-mlx=metal", "mlx-tune")
    assert {op: count(lowered, op) for op in case.calls} == case.calls

    plain = after(text, "mps-expand") if '"mps.' in text else text
    reference = Reference(text, arrays, run_on_xla(plain, *arrays))
    engines = {
        "MLX, unfused": lambda: run_on_mlx(text, *arrays, optimize=False),
        "MLX, fused": lambda: run_on_mlx(
            after(optimized, "lower-to-mlx", "mlx-tune"), *arrays, optimize=False
        ),
        "MLX, fused for Metal": lambda: run_like_metal(lowered, *arrays, optimize=False),
    }
    if '"mps.' in optimized:
        engines["XLA, expanded"] = lambda: run_on_xla(after(optimized, "mps-expand"), *arrays)
    for engine, run in engines.items():
        try:
            assert_agree(reference, run())
        except Exception as error:
            error.add_note(f"on {engine}")
            raise
