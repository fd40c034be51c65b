"""mps-run: its inputs, its outputs, its diagnostics and StableHLO's test programs."""

import functools
import re

import jax
import numpy as np
import pytest
import safetensors.numpy

from mps_opt.dialects import mlx
from mps_opt.ir.dtypes import BF16
from mps_opt.tools import run
from support.engines import plant
from support.tools import only_error, run_tool

SUBTRACT = """
func.func @main(%x: tensor<2xbf16>, %y: tensor<2xi32>) -> tensor<2xbf16> {
  %0 = stablehlo.convert %y : (tensor<2xi32>) -> tensor<2xbf16>
  %1 = stablehlo.subtract %x, %0 : tensor<2xbf16>
  return %1 : tensor<2xbf16>
}"""
TEST_PROGRAM = """
func.func @main() {
  %x = stablehlo.constant dense<[0.0, 1.0]> : tensor<2xf32>
  %y = stablehlo.exponential %x : tensor<2xf32>
  %e = stablehlo.constant dense<[1.0, VALUE]> : tensor<2xf32>
  stablehlo.custom_call @check.NAME(%y, %e) : (tensor<2xf32>, tensor<2xf32>) -> ()
  return
}"""
X, Y = np.array([1.5, 8], BF16), np.int32([1, 2])
PRINTED = "result 0: tensor<2xbf16>\n[0.5 6]\n"

mps_run = functools.partial(run_tool, main=run.main, stdin=SUBTRACT)


@pytest.fixture(autouse=True)
def in_a_folder_with_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("positional.npz", X, Y)
    np.savez("numbered.npz", arg10=Y, arg9=X.astype(np.float32))
    np.savez("named.npz", x=X, a=Y)
    safetensors.numpy.save_file({"arg0": X, "arg1": Y}, "both.safetensors")
    for name, array in {"x": X, "y": Y, "long": np.int32([1, 2, 3])}.items():
        np.save(name, array)
    np.save("objects", np.array([{}]), allow_pickle=True)
    for suffix in ("npz", "npy", "safetensors"):
        (tmp_path / f"cut.{suffix}").write_bytes((tmp_path / "named.npz").read_bytes()[:90])


@pytest.mark.parametrize(
    "files", ["positional.npz", "numbered.npz", "named.npz", "both.safetensors", "x.npy y.npy"]
)
def test_inputs(files):
    assert mps_run("--inputs", *files.split()).text == PRINTED


@pytest.mark.parametrize("flag", ["--no-optimize", "--target=metal"])
def test_other_code_gives_the_same(flag):
    assert mps_run("--inputs", "named.npz", flag).text == PRINTED


def test_random_inputs_follow_the_seed():
    assert mps_run().text == mps_run("--seed=0").text != mps_run("--seed=1").text


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.npy", np.load),
        ("out.npz", lambda name: np.load(name)["result0"]),
        ("out.safetensors", lambda name: safetensors.numpy.load_file(name)["result0"]),
    ],
)
def test_saves_results(name, read):
    assert mps_run("--inputs", "named.npz", "-o", name) == (0, b"", "")
    assert read(name).tolist() == [0.5, 6]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--inputs x.npy", "expected 2 arguments, got 1"),
        ("--inputs x.npy long.npy", "argument 1 must be tensor<2xi32>, but is tensor<3xi32>"),
        ("--inputs y.npy y.npy", "argument 0 must be tensor<2xbf16>, but is tensor<2xi32>"),
        ("--inputs absent.npz", "absent.npz: No such file"),
        ("--inputs objects.npy", "cannot read objects.npy"),
        ("--inputs cut.npz", "cannot read cut.npz"),
        ("--inputs cut.npy", "cannot read cut.npy"),
        ("--inputs cut.safetensors", "cannot read cut.safetensors"),
        ("-o out.txt", "must end in .npy, .npz or .safetensors"),
        ("--exact", "--exact goes with --replay"),
        ("--self-test --check", "a replay takes no module"),
    ],
)
def test_diagnostics(flags, message):
    assert message in only_error(mps_run(*flags.split()))


def test_elided_constants_are_refused():
    text = TEST_PROGRAM.replace("dense<[1.0, VALUE]>", "dense_resource<__elided__>")
    error = only_error(mps_run("--check", stdin=text.replace("NAME", "expect_eq")))
    assert re.match(r"<stdin>:5:\d+: error: .*elided", error)


def test_dynamic_shapes_come_from_the_inputs():
    declared = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    text = jax.export.export(jax.jit(lambda x: x.sum()))(declared).mlir_module()
    assert "equals XLA's" in mps_run("--inputs", "long.npy", "--check", stdin=text).text
    assert "needs --inputs" in only_error(mps_run(stdin=text))


def test_bench_reports_three_times(monkeypatch):
    monkeypatch.setattr(run, "_BENCH_SECONDS", 0)
    labels = re.findall(r"^([a-z ]+?) +[\d.]+ ms", mps_run("--bench").text, re.MULTILINE)
    assert labels == ["compile", "first call", "later calls"]


@pytest.mark.parametrize(
    ("name", "value", "holds"),
    [
        ("expect_close", "2.7182817", True),
        ("expect_close", "2.7188", False),
        ("expect_almost_eq", "2.7188", True),
        ("expect_almost_eq", "2.72", False),
        ("expect_eq", "2.71828", False),
    ],
)
def test_a_test_program_is_held_to_its_own_checks(name, value, holds):
    outcome = mps_run("--check", stdin=TEST_PROGRAM.replace("NAME", name).replace("VALUE", value))
    if holds:
        assert outcome == (0, b"1 of the module's 1 checks hold\n", "")
    else:
        assert only_error(outcome).startswith(f"<stdin>:6:3: error: check.{name} fails")


def test_a_large_error_within_rounding_is_accepted_with_a_warning(monkeypatch):
    def cancels(x):
        return jax.numpy.exp(x) - 1

    # Whether a device's own exp is off in the last place is up to the device.
    plant(monkeypatch, "stablehlo.exponential", lambda op, x: mlx.exp(x) * (1 + 2**-23))
    x = np.float32([0])
    np.save("one", x)
    outcome = mps_run("--check", "--inputs", "one.npy", stdin=jax.jit(cancels).lower(x).as_text())
    assert outcome.status == 0
    assert "warning: result 0 is so sensitive to rounding" in outcome[2]


@pytest.mark.parametrize("operands", ["%y, %e", "%e, %y"])
def test_either_side_of_a_check_may_be_the_one_that_rounds(operands):
    program = TEST_PROGRAM.replace("NAME", "expect_close").replace("VALUE", "2.718286")
    assert mps_run("--check", stdin=program.replace("%y, %e", operands)).status == 0
