"""--record, --replay and --self-test."""

import functools
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from build_tools.op_examples import ALWAYS_REFUSED

import mps_opt
from mps_opt import compiler
from mps_opt.api import load
from mps_opt.checking import fixtures, replay
from mps_opt.ir.context import new_context
from mps_opt.passes.lower.driver import LOWERINGS
from mps_opt.passes.patterns import patterns_in
from mps_opt.registry import import_submodules
from mps_opt.targets.fast_kernels import attention_kernel_miss
from mps_opt.tools import run
from support.tools import only_error, run_tool

ATTENTION = Path(__file__).parents[2] / "examples/attention.mlir"
VERSION_1 = Path(__file__).parent / "data/recording_v1.zip"

mps_run = functools.partial(run_tool, main=run.main)


def test_a_recording_gathers_runs_and_replays_them(tmp_path):
    path = tmp_path / "runs.zip"
    for seed in (0, 1, 1):
        assert mps_run(ATTENTION, "--seed", seed, "--record", path).status == 0
    outcome = mps_run("--replay", path, "--exact")
    assert outcome.status == 0
    assert re.search(r"recorded with .*mlx \d.*device \w", outcome.text)
    assert outcome.text.endswith("2 of 2 agree bit for bit\n")


def test_version_1_still_replays():
    assert mps_run("--replay", VERSION_1).text.endswith("1 of 1 agree within tolerance\n")


@pytest.mark.parametrize(
    ("factor", "flags", "status"), [(1 + 2e-7, [], 0), (1 + 2e-7, ["--exact"], 1), (1.01, [], 1)]
)
def test_a_replay_notices_other_results(tmp_path, factor, flags, status):
    (case,) = fixtures.read(VERSION_1)
    moved = case._replace(results=[y * np.float32(factor) for y in case.results])
    (tmp_path / "moved.zip").write_bytes(fixtures.to_bytes([moved]))
    outcome = mps_run("--replay", tmp_path / "moved.zip", *flags)
    assert (outcome.status, "FAILED: result 0" in outcome.text) == (status, status)


def test_damage_is_an_error_or_harmless(tmp_path):
    data, path = VERSION_1.read_bytes(), tmp_path / "damaged.zip"
    intact = fixtures.to_bytes(fixtures.read(VERSION_1))
    places = [*range(80), *range(80, len(data), 97), *range(len(data) - 140, len(data))]
    for at in places:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert fixtures.to_bytes(fixtures.read(path)) == intact
            except mps_opt.MpsOptError as error:
                assert re.search("is damaged|not a recording", error.message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2, and this mps-opt reads version 1"),
        ({"format": "other"}, "not a recording"),
        ({"cases": []}, "damaged"),
        ({"cases": [{"name": 1}]}, "damaged"),
    ],
)
def test_a_strange_manifest_is_refused_and_never_overwritten(tmp_path, change, message):
    path = tmp_path / "strange.zip"
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w") as new:
        new.writestr("manifest.json", json.dumps(json.loads(old.read("manifest.json")) | change))
        new.writestr("arrays.bin", old.read("arrays.bin"))
    before = path.read_bytes()
    assert message in only_error(mps_run("--replay", path))
    assert message in only_error(mps_run(ATTENTION, "--record", path))
    assert path.read_bytes() == before


def test_the_self_test_passes_and_covers_every_lowering_and_fusion(monkeypatch):
    import_submodules("mps_opt.passes.lower.ops")
    seen, run_pass = set(), compiler.run_pass

    def watched(name, function, *arguments, **keywords):
        seen.add(name)
        return function(*arguments, **keywords)

    def run_and_watch(flag, module, report, **options):
        report.explain = flag == "mlx-form-kernels"
        run_pass(flag, module, report, **options)
        seen.update(report.hits, (each.message.partition(" over ")[0] for each in report.remarks))

    for name, lowering in LOWERINGS.items():
        function = functools.partial(watched, name, lowering.function)
        monkeypatch.setitem(LOWERINGS, name, lowering._replace(function=function))
    monkeypatch.setattr(compiler, "run_pass", run_and_watch)
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", "0")
    outcome = mps_run("--self-test", "--target=metal")
    assert outcome.status == 0, re.findall(".*FAILED.*", outcome.text) or outcome.errors

    # Ops with dynamic shapes, and deprecated ones, are rewritten before they can be lowered.
    seen |= set(re.findall(r"^(\S+) \w+: ok$", outcome.text, re.MULTILINE))
    seen |= {"mps.size", "mps.host"}  # A recording has fixed shapes, and runs wholly in MLX.
    context = new_context()
    is_known = lambda op: op.startswith(("mps.", "narrow.")) or context.is_registered_operation(op)  # noqa: E731
    context.load_all_available_dialects()
    advice = "run `python -m build_tools.self_test`"
    assert set(filter(is_known, LOWERINGS)) - seen == set(ALWAYS_REFUSED), advice
    assert {pattern.name for pattern in patterns_in("fusion")} <= seen, advice
    assert {"a map", "a reduction", "a loop"} <= seen
    assert replay.SELF_TEST.stat().st_size < 300_000


def test_the_self_test_reaches_the_attention_kernels_of_metal():
    cases = [case for case in fixtures.read(replay.SELF_TEST) if " attention " in case.name]
    queries = set()
    for case in cases:
        compiler.run_pipeline(module := load(case.module), compiler.Options(), "fused")
        (operands,) = re.findall(r'"mps.fused_attention".* : \((.*)\) ->', str(module))
        q, k, v = (
            tuple(map(int, shape.split("x")))
            for shape in re.findall(r"<(\d+x\d+x\d+x\d+)x", operands)[:3]
        )
        assert attention_kernel_miss(q, k, v) is None
        queries.add(q[2])
    assert min(queries) <= 8 < max(queries)
    assert any(x.dtype == bool and not x.any(-1).all() for case in cases for x in case.inputs)
