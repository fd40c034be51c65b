"""mps-run --report, with one small program in each part."""

import jax.numpy as jnp
import pytest

from mps_opt.checking import fixtures, replay
from mps_opt.dialects import mlx
from mps_opt.tools import report, run
from support.engines import plant
from support.tools import run_tool


@pytest.fixture(autouse=True)
def shortened(monkeypatch, tmp_path):
    first = fixtures.read(str(replay.SELF_TEST))[:1]
    (tmp_path / "short.zip").write_bytes(fixtures.to_bytes(first))
    monkeypatch.setattr(replay, "SELF_TEST", tmp_path / "short.zip")
    monkeypatch.setattr(report, "SECONDS_PER_TIMING", 0)
    monkeypatch.setattr(report, "BENCHMARKS", {"tanh": report.Program(jnp.tanh, [(4,)])})


def test_it_has_three_parts_and_is_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "KERNELS", {"a scan": report.KERNELS["a scan"]})
    outcome = run_tool("--report", "--target=cpu", "-o", tmp_path / "report.txt", main=run.main)
    assert outcome.status == 0 and outcome.text == (tmp_path / "report.txt").read_text()
    lines = dict(line.partition(": ")[::2] for line in outcome.text.splitlines())
    assert "1 of 1 agree within tolerance" in lines and len(lines["tanh"].split(", ")) == 3
    assert lines["a scan"] in ("1 passed", "1 slower")


def test_a_wrong_result_is_reported(monkeypatch):
    monkeypatch.setattr(report, "KERNELS", {})
    plant(monkeypatch, "stablehlo.tanh", lambda op, x: mlx.exp(x))
    outcome = run_tool("--report", main=run.main)
    assert outcome.status == 1 and "tanh: FAILED: ArithmeticError" in outcome.text
