"""Runs each lit file as a test, so that one pytest command runs everything.

Starting the tools costs far more than their work. So a file whose RUN lines only pipe a tool into
FileCheck runs in this process, and any other goes through lit. Bazel gives every file to lit.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import filecheck.main
import pytest

from mps_opt.tools import opt, translate
from support.tools import run_tool

LIT_TESTS = Path(__file__).parents[1] / "lit_tests"
FILES = sorted(path for path in LIT_TESTS.rglob("*.mlir") if "Inputs" not in path.parts)
TOOLS = {"mps-opt": opt.main, "mps-translate": translate.main}

DIRECTIVE = re.compile(r"\b((?:RUN|REQUIRES|UNSUPPORTED|XFAIL|DEFINE|REDEFINE):.*)")
WORDS = r"""(?: +(?:%s|(?:[\w.,=:/+-]|"[^"%$\\]*"|'[^'%]*')+))*"""
PLAIN_RUN = re.compile(rf"RUN: +({'|'.join(TOOLS)})({WORDS})(?: +\| +FileCheck({WORDS}))? *")


def run_here(path, tool, flags, check_flags, folder):
    def words(text):
        return [str(path) if word == "%s" else word for word in shlex.split(text)]

    outcome = run_tool(*words(flags), main=TOOLS[tool])
    assert outcome.status == 0, outcome.errors
    if check_flags is not None:
        (output := folder / "output").write_bytes(outcome.data)
        with pytest.raises(SystemExit) as stop:
            filecheck.main.main(["filecheck", *words(check_flags), f"--input-file={output}"])
        assert stop.value.code == 0, f"FileCheck{check_flags} fails on {tool}{flags}"


def run_on_lit(path, folder):
    command = [sys.executable, "-c", "import lit.main; lit.main.main()", "-v", "-j1", str(path)]
    environment = os.environ | {"TEST_TMPDIR": str(folder)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(LIT_TESTS)))
def test_lit(path, tmp_path):
    runs = [PLAIN_RUN.fullmatch(line) for line in DIRECTIVE.findall(path.read_text("utf-8"))]
    if runs and all(runs):
        for run in runs:
            run_here(path, *run.groups(), tmp_path)
    else:
        run_on_lit(path, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "// RUN: mps-opt %s | FileCheck %s\n// CHECK: absent\nmodule {}",
        "// RUN: mps-opt %s --verify-diagnostics\nmodule {}  // expected-error {{absent}}",
    ],
)
def test_a_file_that_lit_would_fail_fails_here(text, tmp_path):
    (path := tmp_path / "wrong.mlir").write_text(text)
    with pytest.raises(AssertionError, match=r"fails on mps-opt|absent"):
        test_lit(path, tmp_path)
