"""StableHLO as other frameworks write it."""

import functools

import numpy as np
import pytest

import mps_opt
from mps_opt.compiler import load
from mps_opt.tools import run
from support.engines import count, run_on_mlx
from support.tools import only_error, run_tool

X = np.float32([[3, -1, np.nan], [0.0, -0.0, 2]])
T = "tensor<2x3xf32>"

check = functools.partial(run_tool, "--check", main=run.main)


def module(*lines, argument="", result=T):
    return f"func.func @main(%x: {T} {argument}) -> {result} {{\n" + "\n".join(
        [*lines, f"return %y : {result}", "}"]
    )


@pytest.mark.parametrize(
    "text",
    [
        module(f"%c = arith.constant dense<2.0> : {T}", f"%y = stablehlo.add %x, %c : {T}"),
        module(
            "%c = arith.constant dense<(1.0, 2.0)> : tensor<2x3xcomplex<f32>>",
            f"%y = stablehlo.imag %c : (tensor<2x3xcomplex<f32>>) -> {T}",
        ),
        module(f"%t = mhlo.erf %x : {T}", f"%c = mhlo.copy %t : {T}", f"%y = mhlo.tan %c : {T}"),
        module(
            f"%y, %i = mhlo.topk(%x, k=3) : {T} -> ({T}, tensor<2x3xi32>)",
        ),
        module(
            "%z = mhlo.constant dense<0.0> : tensor<f32>",
            "%y = mhlo.reduce(%x init: %z) applies mhlo.add across dimensions = [0]"
            f" : ({T}, tensor<f32>) -> tensor<3xf32>",
            result="tensor<3xf32>",
        ),
        module(
            f"%y = stablehlo.tanh %x {{vendor.note = #vendor.note<a>}} : {T}",
            argument="{vendor.role = [#vendor.role<input>]}",
        ).replace(f"-> {T} {{", f"-> {T} attributes {{vendor.abi = #vendor.abi<c>}} {{"),
    ],
    ids=["arith", "arith_complex", "mhlo", "mhlo_top_k", "mhlo_region", "foreign_attributes"],
)
def test_it_agrees_with_xla(text):
    outcome = check(stdin=text)
    assert (outcome.status, outcome.errors) == (0, "") and "XLA" in outcome.text


@pytest.mark.parametrize("label", ["name", "result", "value", "dimensions", "call_target_name"])
def test_a_label_on_an_op_changes_nothing(label):
    lines = [
        f"%t = stablehlo.transpose %x, dims = [1, 0] LABEL : ({T}) -> tensor<3x2xf32>",
        "%h = stablehlo.tanh %t LABEL : tensor<3x2xf32>",
        "%v, %i = chlo.top_k(%h, k = 2) LABEL : tensor<3x2xf32>",
        "-> (tensor<3x2xf32>, tensor<3x2xi32>)",
        f"%y = stablehlo.reshape %v LABEL : (tensor<3x2xf32>) -> {T}",
    ]
    labelled, plain = (module(*lines).replace("LABEL", t) for t in (f'{{{label} = "a"}}', ""))
    assert str(load(labelled)) == str(load(plain))


def test_an_op_keeps_its_own_optional_attributes():
    compare = f"stablehlo.compare GT, %x, %x, TOTALORDER : ({T}, {T}) -> tensor<2x3xi1>"
    assert "TOTALORDER" in str(load(module(f"%y = {compare}", result="tensor<2x3xi1>")))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f'%y = "mhlo.bitcast"(%x) : ({T}) -> {T}', "2:6: mhlo.bitcast: StableHLO has no such op"),
        (
            f"%y = stablehlo.uniform_quantize %x : ({T}) -> tensor<2x3x!quant.uniform<i8:f32, 1.>>",
            "2:.*quantised types.*quant-to-math",
        ),
    ],
)
def test_what_cannot_run_is_unsupported_and_not_invalid(line, message):
    with pytest.raises(mps_opt.UnsupportedError, match=message):
        mps_opt.compile(module(line))


def test_a_comment_is_not_code():
    comment = "// Was !quant.uniform<i8:f32, 0.5>: check.expect_eq %x, %x : tensor<f32>"
    assert "check" not in str(load(module(comment, f"%y = stablehlo.abs %x : {T}")))


@pytest.mark.parametrize(("taken", "fused"), [("0:2", 1), ("1:3", 0)])
def test_the_start_of_a_descending_sort_is_a_top_k(taken, fused):
    text = module(
        '%s = "stablehlo.sort"(%x) <{dimension = 1 : i64, is_stable = true}> ({',
        "^bb0(%a: tensor<f32>, %b: tensor<f32>):",
        "%p = stablehlo.compare GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>",
        "stablehlo.return %p : tensor<i1>",
        f"}}) : ({T}) -> {T}",
        f"%y = stablehlo.slice %s [0:2, {taken}] : ({T}) -> tensor<2x2xf32>",
        result="tensor<2x2xf32>",
    )
    assert count(mps_opt.optimize(text), "mps.top_k") == fused
    want = np.float32([[np.nan, 3, -1], [2, 0.0, -0.0]])[:, slice(*map(int, taken.split(":")))]
    assert run_on_mlx(text, X)[0].tobytes() == want.tobytes()


def interpreter_test(statement):
    return f"""func.func @test() {{
  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = stablehlo.constant dense<[1.0, 2.0005]> : tensor<2xf32>
  check.{statement}
  func.return
}}
"""


@pytest.mark.parametrize(
    ("statement", "holds"),
    [
        ("expect_eq_const %x, dense<[1.0,\n 2.0]> : tensor<2xf32>", True),
        ("expect_eq_const %x, dense<1.0> : tensor<2xf32>", False),
        ("expect_eq %x, %x : tensor<2xf32>", True),
        ("expect_almost_eq %x, %y : tensor<2xf32>", False),
        ("expect_almost_eq %x, %y, tolerance = 0.01 : tensor<2xf32>", True),
        ("expect_almost_eq_const %x, dense<1.5> : tensor<2xf32> {tolerance = 0.6 : f64}", True),
        ("expect_almost_eq_const %x, dense<1.5> : tensor<2xf32>, tolerance = 0.4", False),
        ("expect_close %x, %y, max_ulp_difference = 9000 : tensor<2xf32>, tensor<2xf32>", True),
        ("expect_close %x, %y, max_ulp_difference = 3 : tensor<2xf32>, tensor<2xf32>", False),
    ],
)
def test_the_check_dialect(statement, holds):
    outcome = check(stdin=interpreter_test(statement))
    if holds:
        assert outcome == (0, b"1 of the module's 1 checks hold\n", "")
    else:
        assert only_error(outcome).startswith("<stdin>:4:3: error: check.expect")


def test_each_part_of_an_interpreter_test_is_run():
    parts = [interpreter_test(f"expect_eq %x, {other} : tensor<2xf32>") for other in ("%y", "%x")]
    outcome = check(stdin="// -----\n".join(["// RUN: a comment alone\n", *parts]))
    assert only_error(outcome).startswith("<stdin>:6:3") and "1 of 2 modules pass" in outcome.text
