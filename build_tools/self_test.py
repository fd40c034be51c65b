"""Records the set that `mps-run --self-test` replays. Its expected results are XLA's.

It brings the recording up to date: what is in it stays, and what is new is recorded and replayed.
"""

import argparse
import contextlib
import fnmatch
import functools
import sys
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import mps_opt
from mps_opt.api import load
from mps_opt.checking import fixtures, replay
from mps_opt.checking.engine import run_on_mlx
from mps_opt.checking.reference import Reference, run_on_xla
from mps_opt.checking.xla import XlaError
from mps_opt.compiler import Options, run_pipeline
from mps_opt.ir import dtypes
from mps_opt.ir.ops import walk
from mps_opt.ir.types import TensorType
from mps_opt.passes.lower.driver import LOWERINGS
from mps_opt.passes.patterns import patterns_in
from mps_opt.registry import import_submodules
from mps_opt.rewrite.report import Report

from .op_examples import EXAMPLES, example_module

Program = tuple[str, str, list[np.ndarray]]

TYPES = [dtypes.F32, dtypes.BF16, dtypes.I32, dtypes.U8, dtypes.I64, dtypes.BOOL, dtypes.C64]
# The ops that have a kernel of their own for each type. The others get two types.
IN_ALL_TYPES = """add convert convolution divide dot_general dynamic_update_slice gather iota
    maximum power reduce reduce_window remainder scatter shift_right_arithmetic sign sort top_k"""
# Rows of the table of cases in test/python, chosen for their types and odd values. A fusion or
# a fused op that none of them reaches gets a row by itself.
ROWS = """
    activations/gelu_*_f32 activations/gelu_*_bf16 activations/s*_bf16 activations/relu_f32
    activations/logaddexp_f32 attention/plain_f16 attention/in_a_loop linear/bias_*
    linear/per_channel_f32 linear/grouped_*16 norms/*_pass_f32 norms/two_pass_bf16 norms/rms_*
    rope/halves_bf16 rope/interleaved_f16 rope/tables_bf16 rope/partial softmax/*_bf16
    softmax/*_extremes softmax/long_bf16_row reductions/argmax_* sorting/top_k_*
    sorting/sorted_ends_bfloat16 windows/scans_* windows/pools_*16 gather/take_*
    gather/windows_fill scatter/add_* scatter/set_* scatter/clip_mode control/scan*
    control/data_dependent narrow_types/* fft/* linalg/cholesky* linalg/lu* linalg/qr linalg/svd
    packed/mxfp* packed/nvfp4 packed/routed_bf16 packed/lookup_f32
    experts/routed* experts/out_of_range experts/ragged_* experts/tiles
    norm_gradients/one_pass_* norm_gradients/widened_rms_* norm_gradients/far_from_zero
    linalg/eigh linalg/eig linalg/substitution linalg/*_float64 convolutions/high_padding_*
    gradients/gelu_by_tanh_f32
"""
# These run with kernels forced on: maps, reductions by a thread and by a team, and loops.
KERNEL_ROWS = "draws halves moved nearest standardized selective collatz"


def one_op_programs(kept: Container[str]) -> Iterator[Program]:
    for name in EXAMPLES:
        most = len(TYPES) if name.partition(".")[2] in IN_ALL_TYPES.split() else 2
        found: dict[str, Program] = {}
        for dtype in TYPES:
            text, types = example_module(name, dtype)
            with contextlib.suppress(mps_opt.InvalidModuleError, mps_opt.UnsupportedError):
                if len(found) < most and (
                    f"{name} {dtype}" in kept or mps_opt.optimize(text, lower=True)
                ):
                    arrays = [_awkward(t, position) for position, t in enumerate(types)]
                    if name == "chlo.digamma":  # Versions of jaxlib differ on its pole at 0.
                        arrays = [np.where(x == 0, 4, x).astype(dtype) for x in arrays]
                    found.setdefault(text, (f"{name} {dtype}", text, arrays))
        yield from found.values()


def _awkward(tensor_type: TensorType, position: int) -> np.ndarray:
    """Ties, zeros to divide by, negative numbers, and indices that are out of range."""
    shape, dtype = tensor_type
    values: np.ndarray = np.array([2.5, -7.25, 0, 0.75, 33, -1, 3, 1.5, -0.5])
    if dtype == dtypes.C64:
        values = values / 8 + 0.375j * values[::-1] / 8
    elif dtype == dtypes.BOOL:
        values = values > 1
    elif dtypes.is_integer(dtype):
        values = values.astype(int)
    return np.resize(np.roll(values, 5 * position), shape).astype(dtype)


def table_of_cases() -> dict[str, Any]:
    sys.path.append(str(Path(__file__).parents[1] / "test/python"))
    from cases import all_cases  # type: ignore[import-not-found]

    return all_cases()


def listed_rows(table: dict[str, Any]) -> Iterator[str]:
    for pattern in ROWS.split():
        if not (names := fnmatch.filter(table, pattern)):
            raise LookupError(f"the table of cases has no {pattern}")
        yield from names


def reached_by(text: str) -> set[str]:
    """The patterns that fire on a module, and the ops that are left to be lowered."""
    module, report = load(text), Report()
    run_pipeline(module, Options(), "fused", report=report)
    return {*report.hits, *(op.operation.name for op in walk(module.operation))}


def rows_for_the_rest(table: dict[str, Any], texts: list[str]) -> Iterator[str]:
    """A row for each fusion and each lowering of a fused op that `texts` do not reach."""

    def likeliest_first(op: str, name: str) -> tuple[bool, bool, int]:
        """And of those, the one that adds least to the file."""
        case = table[name]
        is_about = case.fused.get(op) or op.removeprefix("mps.") in name
        return not is_about, not case.fused, sum(np.asarray(x).size for x in case.arguments)

    import_submodules("mps_opt.passes.lower.ops")
    wanted = {pattern.name for pattern in patterns_in("fusion")}
    wanted |= {name for name in LOWERINGS if name.startswith("mps.")} - {"mps.host", "mps.size"}
    wanted = wanted.difference(*map(reached_by, texts))
    while wanted:
        goal = min(wanted)
        op = goal if goal.startswith("mps.") else f"mps.{goal}"
        for name in sorted(table, key=functools.partial(likeliest_first, op)):
            if goal in (reached := reached_by(table[name].text())):
                break
        else:
            raise LookupError(f"no row of the table of cases reaches {goal}")
        wanted -= reached
        yield name


def _attention(q: jax.Array, k: jax.Array, v: jax.Array, mask: jax.Array, hide: Any) -> jax.Array:
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k, preferred_element_type=jnp.float32) / 8
    hidden = scores + jnp.where(mask, 0, -1e9) if hide == "add" else jnp.where(mask, scores, hide)
    return jnp.einsum("bhqk,bhkd->bhqd", jax.nn.softmax(hidden).astype(v.dtype), v)


def metal_attention() -> Iterator[Program]:
    """Shapes that reach each of Metal's fused kernels, with a row whose keys are all masked."""
    generator = np.random.default_rng(0)
    # Inputs of few digits keep the file small.
    pool = np.round(generator.standard_normal(4096) * 2) / 2

    def draw(start: int, dtype: np.dtype, *shape: int) -> np.ndarray:
        return np.resize(pool[start:], shape).astype(dtype)

    def program(name: str, function: Callable[..., jax.Array], *arrays: np.ndarray) -> Program:
        # Every 8th feature says as much as all of them.
        lowered = jax.jit(lambda *xs: function(*xs)[..., ::8]).lower(*arrays)
        return name, lowered.as_text(), list(arrays)

    for kernel, queries, keys in [("short-query", 3, 11), ("tiled", 10, 37)]:
        for dtype, head in [(dtypes.F32, 64), (dtypes.BF16, 128), (dtypes.F16, 96)]:
            name = f"{kernel} attention {dtype} head {head}"
            q, k, v = (draw(i, dtype, 1, 2, n, head) for i, n in enumerate([queries, keys, keys]))
            mask = generator.random((queries, keys)) < 0.7
            mask[1] = False
            for label, hide in [("mean", -1e30), ("NaN", -np.inf), ("bias", "add")]:
                function = functools.partial(_attention, hide=hide)
                yield program(f"{name}, masked row {label}", function, q, k, v, mask)
            q, k, v = (draw(i, dtype, 1, queries, n, head) for i, n in enumerate([4, 2, 2]))
            causal = functools.partial(jax.nn.dot_product_attention, is_causal=True)
            yield program(f"{name}, grouped and causal", causal, q, k, v)

    def gradients(*qkv: jax.Array) -> jax.Array:
        found = jax.grad(lambda qkv: jnp.sum(causal(*qkv) ** 2))(qkv)
        return jnp.concatenate(found, 2)

    q, k, v = (draw(i, dtypes.F32, 1, 10, n, 64) for i, n in enumerate([2, 1, 1]))
    yield program("backward pass of grouped, causal heads of 64", gradients, q, k, v)


def metal_convolution() -> Program:
    """Large enough for Metal's Winograd kernel, with padding at the high end alone."""

    def convolve(pool: jax.Array) -> jax.Array:
        x, kernel = jnp.resize(pool, (1, 64, 64, 128)), jnp.resize(pool, (3, 3, 128, 128))
        layout = "NHWC", "HWIO", "NHWC"
        y = jax.lax.conv_general_dilated(x, kernel, (1, 1), [(0, 2)] * 2, None, None, layout)
        return y[0, ::7, ::7, 0]

    pool = np.random.default_rng(0).integers(-2, 3, 101).astype(np.float32)
    return "Winograd convolution, high padding", jax.jit(convolve).lower(pool).as_text(), [pool]


def recorded(name: str, text: str, arrays: list[np.ndarray], optimize: bool) -> fixtures.Recorded:
    module = load(text)
    try:
        if "!stablehlo.token" in text:
            raise XlaError("a token is no array")
        reference = Reference(module, arrays, run_on_xla(module, arrays))
        tolerances = reference.tolerances
    except XlaError as error:
        print(f"{name}: expecting MLX's own results, because {error}")
        reference = Reference(module, arrays, run_on_mlx(module, arrays))
        tolerances = reference.tolerances_of_last_ops
    case = replay.record(
        name, str(module), arrays, reference.expected, tolerances, optimize=optimize, target="auto"
    )
    return case._replace(environment={"XLA of jaxlib": case.environment["jaxlib"]})


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m build_tools.self_test", description=__doc__)
    parser.add_argument(
        "--afresh", metavar="NAMES", default="", help="record these again; '*' stands for any text"
    )
    afresh, table = parser.parse_args().afresh, table_of_cases()
    old = [] if afresh == "*" else fixtures.read(replay.SELF_TEST)
    kept = {case.name: case for case in old if not fnmatch.fnmatch(case.name, afresh)}

    def case_of(program: Program, optimize: bool) -> fixtures.Recorded:
        return kept.get(program[0]) or recorded(*program, optimize=optimize)

    def row(name: str) -> fixtures.Recorded:
        return kept.get(name) or recorded(name, table[name].text(), table[name].arrays(), True)

    on_metal = [*metal_attention(), metal_convolution()]
    fused = [*map(row, listed_rows(table)), *(case_of(each, True) for each in on_metal)]
    fused += map(row, rows_for_the_rest(table, [case.module for case in fused]))
    fused += (row(f"kernels/{name}")._replace(kernels=True) for name in KERNEL_ROWS.split())
    cases = [*(case_of(program, False) for program in one_op_programs(kept)), *fused]
    replay.SELF_TEST.write_bytes(fixtures.to_bytes(cases))
    new = [case for case in cases if case.name not in kept]
    return bool(new) and not replay.report(new)


if __name__ == "__main__":
    sys.exit(main())
