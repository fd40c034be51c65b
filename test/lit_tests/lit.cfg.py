"""Configures lit. It finds the tools on PATH, or beside the Python that runs it."""

import os
import sys
import tempfile

import lit.formats

config = globals()["config"]
config.name = "mps-opt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.environ.get("TEST_TMPDIR") or tempfile.mkdtemp(prefix="mps-opt-lit-")
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
for name in ("PYTHONPATH", "MPS_OPT_TARGET"):
    config.environment[name] = os.environ.get(name, "")
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
