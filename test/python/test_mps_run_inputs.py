"""Which array of the files each argument gets."""

import functools

import jax
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from mps_opt.tools import run
from support.tools import only_error, run_tool

X, W = np.float32([5, 7]), np.float32([1, 2])
LOWERED = jax.jit(lambda x, w: x - w).lower(X, W)
NAMED, UNNAMED = LOWERED.as_text(debug_info=True), LOWERED.as_text()
BY_HAND = UNNAMED.replace("%arg0", "%x").replace("%arg1", "%w")
NESTED = jax.jit(lambda p, x: x - p["layers"][0]).lower({"layers": [W]}, X).as_text(debug_info=True)

mps_run = functools.partial(run_tool, main=run.main)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(suffix, arrays):
    if suffix == "npy":
        for name, array in arrays.items():
            np.save(name, array)
        return [f"{name}.npy" for name in arrays]
    save_file(arrays, "in.safetensors") if suffix == "safetensors" else np.savez("in", **arrays)
    return [f"in.{suffix}"]


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors"])
@pytest.mark.parametrize(
    ("module", "arrays"),
    [
        (NAMED, {"w": W, "x": X}),
        (BY_HAND, {"w": W, "x": X}),
        (NAMED, {"unused": X, "w": W, "x": X}),
        (NESTED, {"x": X, "p.layers.0": W}),
        (NESTED, {"x": X, "layers.0": W}),
    ],
    ids=["jax", "text", "extra", "path", "inner_path"],
)
def test_arrays_are_matched_by_name(module, arrays, suffix):
    assert "[4. 5.]" in mps_run("--inputs", *saved(suffix, arrays), stdin=module).text


@pytest.mark.parametrize("module", [NAMED, UNNAMED])
def test_an_order_that_nothing_settles(module):
    arrays = {"b": X, "a": W}
    assert "order is unknown" in only_error(
        mps_run("--inputs", *saved("safetensors", arrays), stdin=module)
    )
    outcome = mps_run("--inputs", *saved("npz", arrays), stdin=module)
    assert "[4. 5.]" in outcome.text and "order in which they were saved" in outcome.errors


def test_types_can_settle_it():
    module = jax.jit(lambda x, w: x - w).lower(X, W[:1]).as_text()
    files = saved("safetensors", {"b": X, "a": W[:1]})
    assert "[4. 6.]" in mps_run("--inputs", *files, stdin=module).text


def test_numbers_are_not_names():
    files = saved("npz", {"arg0": W, "arg1": X, "arg2": W})
    assert "expected 2 arguments, got 3" in only_error(mps_run("--inputs", *files, stdin=UNNAMED))


def test_the_module_may_follow_the_inputs(tmp_path):
    (tmp_path / "module").write_text(NAMED)
    assert "[4. 5.]" in mps_run("--inputs", *saved("npz", {"w": W, "x": X}), "module").text
    assert "absent.mlir:0:0" in only_error(mps_run("--inputs", "in.npz", "absent.mlir"))


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [(ml_dtypes.int4, np.int8(-8), np.int8(8)), (ml_dtypes.float8_e4m3fn, X[0], np.float32(1e3))],
)
def test_a_value_that_a_narrow_type_cannot_hold_is_refused(dtype, good, bad):
    module = jax.jit(lambda x: x).lower(np.zeros((), dtype)).as_text()
    assert mps_run("--inputs", *saved("npy", {"x": good}), stdin=module).status == 0
    outcome = mps_run("--inputs", *saved("npy", {"x": bad}), stdin=module)
    assert f"argument 0 holds {bad}, which does not fit" in only_error(outcome)


def test_a_check_of_nans_says_that_it_tests_little():
    module = jax.jit(lambda x: jax.numpy.log(x).sum()).lower(np.ones(64, np.float32)).as_text()
    assert "is NaN in 1 of 1 places" in mps_run("--check", stdin=module).errors


def test_numbered_weights_keep_their_names_beside_an_unnamed_file():
    weights = {"w1": W, "w2": 2 * W}
    lowered = jax.jit(lambda x, p: x * p["w1"] - p["w2"]).lower(X, weights)
    files = [*saved("npz", weights), *saved("npy", {"batch": X})]
    assert "[ 3. 10.]" in mps_run("--inputs", *files, stdin=lowered.as_text(debug_info=True)).text
