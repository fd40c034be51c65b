"""The engines that a case runs on, and the comparison of their results."""

import numpy as np

import mps_opt
from mps_opt.api import load
from mps_opt.checking.xla import compile_on_xla
from mps_opt.passes.lower.driver import LOWERINGS
from mps_opt.passes.manager import run_pass
from mps_opt.registry import import_submodules
from mps_opt.rewrite.report import Report
from mps_opt.runtime.arrays import to_numpy

CEILING = {"bfloat16": 2e-2, "float16": 4e-3, "float32": 1e-5, "complex64": 1e-5, "float64": 1e-6}


def after(module, *flags):
    """The text of `module` after the passes with these flags, such as `lower-to-mlx=metal`."""
    copy = load(module)
    for flag in flags:
        name, _, target = flag.partition("=")
        run_pass(name, copy, Report(), **({"target": target} if target else {}))
    return str(copy)


def count(module, op_name):
    """How many mps or mlx ops of this name the module holds."""
    return str(module).count(f'"{op_name}"(')


def plant(monkeypatch, name, function):
    """Makes `function` the lowering of the op with this name."""
    import_submodules("mps_opt.passes.lower.ops")
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", "0")
    monkeypatch.setitem(LOWERINGS, name, LOWERINGS[name]._replace(function=function))


def run_on_xla(text, *arrays):
    return compile_on_xla(text)(*arrays)


def run_on_mlx(module, *arrays, **options):
    return [to_numpy(y) for y in mps_opt.compile(module, **options)(*arrays)]


def assert_agree(reference, results):
    """Checks `results` as `mps-run --check` does, and against a ceiling for each type.

    The comparator excuses what is ill-conditioned. No case of ours may need that.
    """
    found = reference.differences(results)
    assert not found, found
    text = str(reference.module)
    coarse = [name for name, t in [("bfloat16", "bf16>"), ("float16", "f16>")] if t in text]
    for got, want in zip(results, reference.expected, strict=True):
        if want.dtype.name not in CEILING:
            np.testing.assert_array_equal(got, want)
            continue
        got, wide = got.astype(np.complex128), want.astype(np.complex128)
        tolerance = 2 * max(CEILING[name] for name in [want.dtype.name, *coarse])
        ordinary = np.abs(wide[np.abs(wide) < 1e4])
        scale = np.sqrt(np.mean(ordinary**2)) if ordinary.size else 0
        np.testing.assert_allclose(got, wide, rtol=tolerance, atol=tolerance * scale)
