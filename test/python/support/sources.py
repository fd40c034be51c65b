"""Builds, runs and lints emitted source."""

import re
import subprocess
import sys
from types import SimpleNamespace

import mlx.core as mx
from jaxlib.mlir import ir

from mps_opt.compiler import Options, translate
from mps_opt.dialects.array import Array
from mps_opt.ir.context import new_context, working_on
from mps_opt.ir.types import TensorType, to_mlir
from mps_opt.runtime.arrays import to_mlx, to_numpy

# Makes the imports fail that a machine with only MLX would not have.
ONLY_MLX = """
import sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "numpy", "ml_dtypes", "mps_opt"]))
import mlx.core as mx
"""


def built(fn, *arrays):
    """A module of MLX calls whose @main is `fn` on values like `arrays`."""
    module = ir.Module.parse('module attributes {mlx.target = "cpu"} {}', new_context())
    with working_on(module), ir.InsertionPoint(module.body):
        main = ir.Operation.create("func.func", regions=1)
        takes = [to_mlir(TensorType(x.shape, x.dtype)) for x in arrays]
        block = main.regions[0].blocks.append(*takes)
        with ir.InsertionPoint(block):
            results = [result.value for result in fn(*map(Array, block.arguments))]
            ir.Operation.create("func.return", [], results)
        signature = ir.FunctionType.get(takes, [result.type for result in results])
        main.attributes["sym_name"] = ir.StringAttr.get("main")
        main.attributes["function_type"] = ir.TypeAttr.get(signature)
    return module


def emit(module, *, standalone=False):
    return translate(module, Options(standalone=standalone))


def standalone(fn, *arrays):
    return emit(built(fn, *arrays), standalone=True).source


def imported(source, *, compiled=False, **provided):
    """The module that `source` defines. Compiling on the CPU takes a second per kernel."""
    namespace = dict(provided)
    exec(source if compiled else re.sub(r"(?m)^ *@mx\.compile\n", "", source), namespace)
    return SimpleNamespace(**namespace)


def imported_export(folder, **options):
    model = folder / "model.py"
    return imported(model.read_text(), __file__=str(model), **options)


def call_main(module, *arrays):
    results = module.main(*map(to_mlx, arrays))
    assert type(results) is list and all(isinstance(result, mx.array) for result in results)
    return list(map(to_numpy, results))


def run_with_only_mlx(script, folder):
    command = [sys.executable, "-c", ONLY_MLX + script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_clean_under_ruff(source):
    for command in (["check"], ["check", "--select=B,E,F,I,W"], ["format", "--diff"]):
        done = subprocess.run(
            [sys.executable, "-m", "ruff", *command, "--isolated", "--stdin-filename=model.py"],
            input=source,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
