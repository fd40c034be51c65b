"""Bad input gets one diagnostic, quickly, and never takes the process down."""

import itertools
import subprocess
import sys

import jax
import numpy as np
import pytest

import mps_opt
from mps_opt.reading import limits, rehearsal
from mps_opt.reading.reader import bytecode_of
from support.tools import only_error, run_tool

X = np.ones(4, np.float32)
JITTED = jax.jit(lambda x: x + 1)
LOWERED = JITTED.lower(X)
TEXT = LOWERED.as_text()
EXPORT = bytes(jax.export.export(JITTED)(X).serialize())
T = "tensor<4xf32>"


def function(name, *lines, visibility="private"):
    body = "\n".join(lines)
    return f"func.func {visibility} @{name}(%x: {T}) -> {T} {{\n{body}\nreturn %y : {T}\n}}\n"


def call(result, callee, argument):
    return f"{result} = func.call @{callee}({argument}) : ({T}) -> {T}"


def call_tree(depth, calls_each):
    """@main calls f1, which calls f2, and so on, each as often as `calls_each` says."""
    values = ["%x", *(f"%v{n}" for n in range(calls_each - 1)), "%y"]
    return function(f"f{depth}", f"%y = stablehlo.add %x, %x : {T}") + "".join(
        function(
            f"f{level}" if level else "main",
            *(call(new, f"f{level + 1}", old) for old, new in itertools.pairwise(values)),
            visibility="private" if level else "public",
        )
        for level in range(depth)
    )


def nested_cases(depth):
    opening = '"stablehlo.case"(%i) ({\n' * depth
    closing = "stablehlo.return\n}) : (tensor<i32>) -> ()\n" * depth
    return f"func.func @main(%i: tensor<i32>) {{\n{opening}{closing}return\n}}"


BAD = {
    "truncated": (TEXT[: TEXT.index("return")], ":5:"),
    "ill_typed": (TEXT.replace("return %1 : tensor<4xf32>", "return %1 : tensor<5xf32>"), "type"),
    "hlo": (LOWERED.as_text("hlo"), "this is HLO text, not StableHLO; get StableHLO with jax.jit"),
    "compiled_hlo": (LOWERED.compile().as_text(), "this is HLO text"),
    "jaxpr": (str(jax.make_jaxpr(JITTED)(X)), "this is a jaxpr, not StableHLO; get StableHLO"),
    "binary": (b"\x93NUMPY\x01\x00v\x00", "neither MLIR text nor bytecode"),
    "half_a_character": (TEXT.encode("utf-16")[:-1], "not valid utf-16"),
    "name_not_utf8": (TEXT.replace("@main", r'@"\FF"'), "not valid UTF-8"),
    "op_name_not_utf8": (r'"mps.\FF"() : () -> ()', "malformed"),
    "file_name_not_utf8": (r'"mps.x"() : () -> () loc("\FF":1:1)', "malformed"),
    "short_bytecode": (bytecode_of(LOWERED.compiler_ir())[:-9], "bytecode"),
    "short_export": (EXPORT[: EXPORT.index(b"ML\xefR") + 99], "jax.export is damaged"),
    "deep_attribute": ("module attributes {a.b = " + "[" * 100_000, "deeper than the limit"),
    "deep_type": ("func.func private @f(" + "tuple<" * 100_000, "deeper than the limit"),
    "deep_modules": ("module {" * 100_000 + "}" * 100_000, "deeper than the limit"),
    "deep_regions": (nested_cases(limits.MAX_REGION_DEPTH + 1), "regions are nested deeper"),
    "recursion": (function("main", call("%y", "main", "%x"), visibility=""), "@main is recursive"),
    "declaration": (
        f"func.func private @f({T}) -> {T}" + function("main", call("%y", "f", "%x")),
        "1:1: error: @f has no body",
    ),
    "unranked": ("func.func @main(%x: tensor<*xf32>) { return }", "rank"),
    "exponential_calls": (call_tree(60, 2), "more than the limit of 1,000,000 ops"),
    "deep_calls": (call_tree(limits.MAX_CALL_DEPTH + 1, 1), "nests calls deeper"),
}


@pytest.mark.parametrize("kind", BAD)
def test_one_diagnostic_names_the_file_and_the_cause(kind, tmp_path):
    content, reason = BAD[kind]
    (path := tmp_path / "in.mlir").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    outcome = run_tool(path, "--mps-pipeline")
    assert only_error(outcome).startswith(f"{path}:")
    assert reason in outcome.errors
    assert outcome.text == ""


@pytest.mark.parametrize("kind", ["truncated", "ill_typed", "jaxpr", "deep_type", "binary"])
def test_the_api_raises_its_own_error(kind):
    content, reason = BAD[kind]
    with pytest.raises(mps_opt.InvalidModuleError, match=reason):
        mps_opt.optimize(content)


@pytest.mark.parametrize(
    "mistake", [JITTED, JITTED.trace(X), LOWERED.compile(), LOWERED.compiler_ir("hlo"), None]
)
def test_the_api_says_how_to_get_a_module(mistake):
    with pytest.raises(mps_opt.InvalidModuleError, match=r"lower\(\*args\)"):
        mps_opt.optimize(mistake)


def test_a_file_that_is_missing_a_folder_or_too_large(tmp_path):
    assert "No such file" in only_error(run_tool(tmp_path / "absent.mlir"))
    assert "directory" in only_error(run_tool(tmp_path))
    with (tmp_path / "huge.mlir").open("wb") as sparse:
        sparse.truncate(limits.MAX_FILE_BYTES + 1)
    assert "larger than the limit" in only_error(run_tool(tmp_path / "huge.mlir"))


def test_input_within_the_limits_is_accepted():
    assert "func.call" not in run_tool("--mps-inline", stdin=call_tree(200, 1)).text
    assert run_tool("--mps-inline", stdin=call_tree(9, 2)).text.count("stablehlo.add") == 2**9
    assert run_tool("--mps-pipeline", stdin=nested_cases(limits.MAX_REGION_DEPTH)).errors == ""
    brackets_as_text = f'// {"(" * 5000}\nmodule attributes {{a.b = "\\"{"[" * 5000}"}} {{}}'
    assert run_tool(stdin=brackets_as_text).errors == ""
    never_called = function("loop", call("%y", "loop", "%x")) + call_tree(1, 1)
    assert run_tool("--mps-inline", stdin=never_called).text.count("func.func") == 1


def test_a_file_of_private_functions_keeps_the_outermost():
    inlined = run_tool("--mps-inline", stdin=call_tree(2, 1).replace("public", "private")).text
    assert (inlined.count("func.func"), inlined.count("stablehlo.add")) == (1, 1)


def test_a_terabyte_splat_is_never_written_out():
    huge = "tensor<1048576x262144xf32>"
    text = f"""func.func @main() -> {huge} {{
      %0 = stablehlo.constant dense<1.5> : {huge}
      %1 = stablehlo.multiply %0, %0 : {huge}
      return %1 : {huge}
    }}"""
    assert len(run_tool("--canonicalize", "--mps-pipeline", stdin=text).text) in range(1, 2000)
    assert len(mps_opt.compile(text).source) < 2000


def test_an_elided_constant_cannot_be_run():
    text = function("main", f"%y = stablehlo.constant dense_resource<__elided__> : {T}")
    with pytest.raises(mps_opt.InvalidModuleError, match=r"<string>:2:6: .* was elided"):
        mps_opt.compile(text)


def test_a_location_with_shared_parts_is_described_quickly():
    aliases = "".join(f"#l{n + 1} = loc(callsite(#l{n} at #l{n}))\n" for n in range(60))
    text = f'#l0 = loc("model.py":7:1)\n{aliases}"mps.nothing"() : () -> () loc(#l60)'
    with pytest.raises(mps_opt.InvalidModuleError, match=r"model\.py:7:1"):
        mps_opt.optimize(text)


# The parser recurses on each minus sign, and no bracket gives that away.
FATAL = f"module attributes {{a.b = affine_map<(d) -> ({'- ' * 500_000}d)>}} {{}}".encode()


def test_input_that_kills_the_parser_kills_only_a_child():
    assert rehearsal.is_fatal(FATAL)
    command = [sys.executable, "-c", "from mps_opt.tools.opt import main; exit(main())"]
    done = subprocess.run(command, input=FATAL, capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"<stdin>:0:0: error: the text is malformed")


def test_bytecode_that_asks_for_a_huge_table_is_refused():
    data = bytecode_of(LOWERED.compiler_ir())
    # The first section follows the producer's name, and opens with the number of dialects.
    section = data.index(b"\0", 5) + 1
    huge = b"\0" + (1 << 40).to_bytes(8, "little")
    size = bytes([data[section + 1] + 2 * (len(huge) - 1)])
    with pytest.raises(mps_opt.InvalidModuleError, match="the bytecode is damaged"):
        mps_opt.optimize(data[: section + 1] + size + huge + data[section + 3 :])
