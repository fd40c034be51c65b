"""What the Metal target routes to the CPU stream or avoids, judged by the calls that it emits."""

import collections
import io
import itertools
import random
import re

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from mps_opt.checking import engine
from mps_opt.checking.reference import Reference
from mps_opt.emitter import control
from mps_opt.runtime.arrays import to_mlx
from mps_opt.runtime.donation import release
from mps_opt.targets.fast_kernels import attention_kernel_miss
from support.case import Case, integers, normal
from support.engines import after, assert_agree, count, run_on_xla
from support.metal import RefusedByMetalError, like_metal, run_like_metal
from support.sources import assert_clean_under_ruff, imported, imported_export


def text_of(function, *arguments):
    return Case("", function, arguments, x64=True).text()


def lowered(function, *arguments, target="metal"):
    return str(mps_opt.optimize(text_of(function, *arguments), lower=True, target=target))


def source_of(function, *arguments, target="metal"):
    return mps_opt.compile(text_of(function, *arguments), target=target).source


def on_cpu(module):
    return set(re.findall(r'"mlx\.([\w.]+)"\(.*mlx\.stream = "cpu"', module))


def assert_runs(function, *arguments):
    text = text_of(function, *arguments)
    reference = Reference(text, arguments, run_on_xla(text, *arguments))
    assert_agree(reference, run_like_metal(text, *arguments))


def doubles(*shape, seed=0):
    return normal(*shape, dtype=np.float64, seed=seed)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + 1,
        lambda x: x[:1],
        lambda x: x.T,
        lambda x: x.astype(mx.float32),
        lambda x: mx.stack([x]),
        lambda x: mx.ones(2).astype(x.dtype),
        lambda x: mx.linalg.qr(mx.eye(2)),
        lambda x: mx.array([1], mx.int64).at[mx.array([0])].add(1),
    ],
)
def test_the_stand_in_for_metal_refuses(call):
    x = to_mlx(doubles(2, 2))
    with like_metal():
        with mx.stream(mx.cpu):
            call(x)
        with pytest.raises(RefusedByMetalError):
            call(x)


FLOAT64 = {
    "arithmetic": lambda x: jnp.where(x > 0, -x * 0.1, jnp.maximum(-0.0, x) ** 3),
    "casts": lambda x: (jnp.tanh(x.astype(np.float32)) + x, x.astype(np.int32)),
    "views": lambda x: (x.T[::-1, 1:].reshape(-1), lax.bitcast_convert_type(x, np.uint32)),
    "constants": lambda x: (x @ doubles(3, 9), jnp.full((2, 2), 0.1), jnp.zeros(0)),
    "indexing": lambda x: x.at[x.argmax(0)].set(1).at[x.argmin(0)].add(x[x.argmax(0)]),
    "rows": lambda x: lax.scan(lambda total, row: (total + row, total * row), x[0], x),
    "loop": lambda x: lax.while_loop(lambda y: y.sum() < 1e3, lambda y: y * y + 1, x),
    "branch": lambda x: lax.cond(x[0, 0] > 0, jnp.sort, lambda y: y @ (y.T @ y), x),
    "activations": lambda x: (jax.nn.gelu(x), jax.nn.softmax(x), jax.nn.logsumexp(x)),
    "linear_algebra": lambda x: jnp.linalg.solve(x.T @ x, x[0]),
    "random": lambda x: jax.random.normal(jax.random.key(0), x.shape) + x,
}


@pytest.mark.parametrize("name", FLOAT64)
def test_float64_stays_on_the_cpu_stream(name):
    assert_runs(FLOAT64[name], doubles(6, 3))


def test_float64_rows_are_joined_on_the_cpu_stream_but_the_body_is_not_held_there(monkeypatch):
    monkeypatch.setattr(control, "ROWS_PER_CHUNK", 4)

    def function(x, y):
        return lax.scan(lambda y, row: (jnp.tanh(y) * y, -row), y, x)

    arguments = doubles(9, 2), normal(3)
    assert_runs(function, *arguments)
    assert re.search(r"^ {8}\w.*loop_step\(", source_of(function, *arguments), re.M)


def test_only_float64_and_the_masks_between_leave_the_gpu():
    def function(x, y):
        return jnp.where((x > 0) & (x < 1), x, 0), jnp.sin(y) * y

    arguments = doubles(4), normal(4)
    for target in ("metal", "cuda"):
        routed = on_cpu(lowered(function, *arguments, target=target))
        assert routed == {"greater", "less", "bitwise_and", "where"}
    assert not on_cpu(lowered(function, *arguments, target="cpu"))
    # Fused there, they would need a C++ compiler.
    compiled = re.findall(r"@mx.compile\n((?:.+\n)+)", source_of(function, *arguments))
    assert "mx.sin" in "".join(compiled) and "mx.cpu" not in "".join(compiled)


def test_float64_passes_through_the_runtime():
    def function(x):
        return jax.pure_callback(np.negative, jax.typeof(x), x) * 2

    x = doubles(3)
    with jax.enable_x64(), like_metal():
        np.testing.assert_array_equal(run_like_metal(jax.jit(function).lower(x), x)[0], -2 * x)
        np.testing.assert_array_equal(mps_opt.to_jax(mps_opt.to_mlx(x)), x)
        release([to_mlx(x)])


def test_float64_passes_through_an_export(tmp_path):
    weights, x = doubles(5, 5), doubles(5)
    with jax.enable_x64():
        mps_opt.export(lambda x: jnp.tanh(weights @ x)[::2], x, path=tmp_path, target="metal")
    assert_clean_under_ruff((tmp_path / "model.py").read_text())
    with like_metal():
        [result] = imported_export(tmp_path).main(to_mlx(x))
    np.testing.assert_allclose(np.array(result), np.tanh(weights @ x)[::2], rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.complex64, np.int32])
@pytest.mark.parametrize("method", ["set", "add", "multiply"])
def test_8_byte_scatters(dtype, method):
    def function(x, i):
        return getattr(x.at[i], method)(x[:2])

    arguments = integers(1, 9, 5, dtype=dtype), np.int32([3, 1])
    has_kernel = dtype == np.int32 or (dtype, method) == (np.complex64, "add")
    routed = set() if has_kernel else {"setitem" if method == "set" else "at"}
    assert on_cpu(lowered(function, *arguments)) == routed
    assert_runs(function, *arguments)


def test_any_body_never_writes_one_row_twice_at_once():
    """Metal's updates are atomics in no order, so each round elects one update for each row."""
    arguments = integers(1, 9, 4), np.int32([1, 1, 2] * 4)
    module = lowered(lambda x, i: x.at[i].apply(lambda v: v * 3 % 11), *arguments)
    assert count(module, "mlx.for") == 1 and 'method = "minimum"' in module


def test_16_bit_scattered_products_are_taken_in_float32():
    def function(x, i):
        return x.at[i].multiply(np.float16([np.inf, -1]))

    arguments = np.float16([0, 0, 2]), np.int32([0, 2])
    assert re.search(r'"mlx.at".*-> tensor<3xf32>', lowered(function, *arguments))
    assert_runs(function, *arguments)


@pytest.mark.parametrize(("rank", "routed"), [(11, set()), (12, {"index", "at"})])
def test_many_index_arrays(rank, routed):
    def function(x, i):
        return x[tuple(i)], x.at[tuple(i)].add(1)

    arguments = normal(*[2] * rank), integers(0, 2, rank, 3)
    assert on_cpu(lowered(function, *arguments)) == routed
    assert_runs(function, *arguments)


@pytest.mark.parametrize(
    ("length", "is_routed"),
    [(2**23 - 1, False), (2**23 + 2, True), (2**24, False), (2**25, True)],
)
def test_long_transforms(length, is_routed):
    def function(x):
        return jnp.fft.irfft(jnp.fft.rfft(x), length)

    x = jax.ShapeDtypeStruct((length,), np.float32)
    assert on_cpu(lowered(function, x)) == ({"fft.rfftn", "fft.irfftn"} if is_routed else set())
    assert not on_cpu(lowered(function, x, target="cuda"))


# A function, its argument, and a call that must be there or, after "!", must not.
AVOIDED = {
    "bool_sort": (jnp.sort, normal(5) > 0, r'sort".*\(tensor<5xui8>\)'),
    "half_sum": (lambda x: lax.reduce_sum(x, [0]), np.ones(9, np.float16), r'"mlx.sum".*<f32>'),
    "half_scan": (lambda x: lax.cumsum(x), np.ones(9, np.float16), r'"mlx.cumsum".*9xf32>'),
    "empty_sum": (lambda x: (x.sum(0), x.prod(0)), np.ones((0, 2), np.uint32), "!mlx.(sum|prod)"),
    "argmax_of_nan": (jnp.argmax, np.float32([1, np.nan, 3]), r'"mlx.argmax".*3xi1>'),
    "argmin_of_nan": (jnp.argmin, np.float32([1, np.nan, 0]), r'"mlx.argmax".*3xi1>'),
    "zero_divisor": (lambda x: lax.div(x, x[::-1]), np.uint32([0, 7]), r'"mlx.where".*\n.*return'),
    "complex_iota": (lambda x: lax.iota(x.dtype, 3) * x, np.complex64(2), r'"mlx.arange".*xi32>'),
    "sorted_view": (lambda x: jnp.sort(x.swapaxes(0, 1)), normal(2, 3, 4), "mlx.contiguous"),
    "sorted_matrix": (lambda x: jnp.sort(x.T), normal(1, 3, 4), "!mlx.contiguous"),
    "scanned_view": (lambda x: x.swapaxes(1, 2).cumsum(2), normal(2, 9, 4), "mlx.contiguous"),
    "reversed_batch": (lambda x: x[::-1] @ x[..., :1], normal(2, 2, 3, 3), "mlx.contiguous"),
    "plain_batch": (lambda x: x @ x[..., :1], normal(2, 2, 3, 3), "!mlx.contiguous"),
}


@pytest.mark.parametrize("name", AVOIDED)
def test_what_metal_lacks_or_misreads_is_avoided(name):
    function, x, call = AVOIDED[name]
    module = lowered(function, x)
    assert bool(re.search(call.removeprefix("!"), module)) != call.startswith("!"), module
    assert not on_cpu(module)
    assert_runs(function, x)


def test_grouped_convolutions_dilate_their_input_beforehand():
    def function(x, kernel):
        return lax.conv_general_dilated(
            x, kernel, (1, 1), [(1, 1)] * 2, lhs_dilation=(2, 2), feature_group_count=2
        )

    arguments = normal(1, 4, 5, 5), normal(4, 2, 3, 3)
    source = source_of(function, *arguments)
    assert "groups=2" in source and "input_dilation=(2, 2)" not in source
    assert_runs(function, *arguments)


@pytest.mark.parametrize(
    ("queries", "keys", "heads", "size", "is_fused"),
    [
        (9, 4, 1, 72, True),
        (9, 9, 1, 32, False),
        (9, 9, 1, 256, True),
        (9, 9, 1, 512, False),
        (8, 8, 4, 256, True),
        (8, 8, 5, 64, False),
        (2, 1, 1, 64, False),
        (1, 8, 1, 80, False),
        (1, 8, 1, 192, True),
    ],
)
def test_half_scores_are_left_only_to_a_fused_kernel(queries, keys, heads, size, is_fused):
    """Any other shape falls back to ops that keep the scores in float16, where they overflow."""
    q, k = (1, heads, queries, size), (1, 1, keys, size)
    assert (attention_kernel_miss(q, k, k) is None) == is_fused
    q, k = (f"tensor<{'x'.join(map(str, shape))}xf16>" for shape in (q, k))
    module = f"""func.func @main(%q: {q}, %k: {k}) -> {q} {{
      %y = "mps.fused_attention"(%q, %k, %k)
        {{scale = 1.0, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}} : ({q}, {k}, {k}) -> {q}
      return %y : {q}
    }}"""
    assert count(after(module, "lower-to-mlx=metal"), "mlx.astype") == (0 if is_fused else 3)
    assert count(after(module, "lower-to-mlx=cuda"), "mlx.astype") == (0 if size <= 128 else 3)


def test_no_row_reaches_the_attention_kernel_without_a_key(monkeypatch):
    """Metal's kernels do not agree on such a row."""
    masks, attend = [], mx.fast.scaled_dot_product_attention

    def spy(*arrays, mask, **options):
        masks.append(np.array(mask))
        return attend(*arrays, mask=mask, **options)

    def function(x, mask):
        return jax.nn.dot_product_attention(x, x, x, mask=mask)

    arguments = normal(1, 3, 1, 64), np.tri(3, k=-1, dtype=bool)
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "never")
    monkeypatch.setattr(mx.fast, "scaled_dot_product_attention", spy)
    mps_opt.compile(text_of(function, *arguments), target="metal")(*arguments)
    assert [mask.any(-1).all() for mask in masks] == [True]


def _product(precision):
    return lambda x: jnp.dot(x, x, precision=precision) + x[0]


FULL_PRECISION = {
    "default": (_product(None), np.float32, False),
    "tensorfloat32": (_product("high"), np.float32, False),
    "highest": (_product("highest"), np.float32, True),
    "algorithm": (_product("F32_F32_F32"), np.float32, True),
    "split_algorithm": (_product("BF16_BF16_F32_X6"), np.float32, True),
    "coarse_algorithm": (_product("BF16_BF16_F32"), np.float32, False),
    "half": (_product("highest"), np.float16, False),
    "solve": (lambda x: jax.scipy.linalg.solve_triangular(x, x), np.float32, True),
}


@pytest.mark.parametrize("name", FULL_PRECISION)
def test_full_precision_turns_the_reduced_matmul_off(name, monkeypatch):
    function, dtype, is_needed = FULL_PRECISION[name]
    updates, x = [], normal(3, 3, dtype=dtype)
    monkeypatch.setattr(mx.config, "update", lambda *update: updates.append(update))
    source_of(function, x, target="cpu")
    source_of(function, x)
    assert updates == [("MLX_ENABLE_TF32", 0)] * is_needed


def test_checks_are_evaluated_in_full_precision(monkeypatch):
    monkeypatch.setattr(engine, "to_numpy", lambda *_: mx.config.get("MLX_ENABLE_TF32", 1))
    mx.config.update("MLX_ENABLE_TF32", 1)
    assert engine.run_on_mlx(text_of(_product(None), normal(2, 2)), [normal(2, 2)]) == [0]


def long_sum(xs):
    total = xs[0]
    for a, b, c, d, e, f in zip(*[iter(xs[1:])] * 6, strict=True):
        total += (a * b + c) * (d * e + f)
    return total


def scanned_sum(xs):
    def step(total, row):
        return long_sum([total, *row]), None

    return lax.scan(step, xs[0], [jnp.stack(xs[k::6][:10]) for k in range(1, 7)])[0]


def partial_products(xs):
    return list(itertools.accumulate(xs[:24], jnp.multiply))


def tangle(seed):
    def function(xs):
        rng, values = random.Random(seed), list(xs)
        while len(values) > 6:
            at = rng.randrange(len(values) - 1)
            x, y = values[at], values.pop(at + 1)
            values[at] = jnp.where(x > y, x, rng.choice(xs)) if rng.random() < 0.3 else x * y
        return values, sum(values)

    return function


def most_buffers(results):
    """As Metal counts them, in the kernels that MLX's own fuser makes. None is built."""
    graph = io.StringIO()
    mx.export_to_dot(graph, results)
    kernels = re.findall(r'(\d+) \[label ="Compiled', graph.getvalue())
    ends = collections.Counter(re.findall(r"-> (\d+)|^(\d+) ->", graph.getvalue(), re.M))
    return 3 + max(ends[kernel, ""] + ends["", kernel] for kernel in kernels)


@pytest.mark.parametrize("is_sliced", [False, True])
@pytest.mark.parametrize(
    "function", [long_sum, scanned_sum, partial_products, *map(tangle, range(3))]
)
def test_fused_kernels_stay_within_31_buffers(function, is_sliced, monkeypatch):
    def whole(*arrays):
        return function([x[i] for x in arrays for i in range(61)] if is_sliced else list(arrays))

    arguments = [normal(61, 2)] if is_sliced else [normal(2, seed=seed) for seed in range(61)]
    with monkeypatch.context() as patch:
        patch.setenv("MPS_OPT_GENERATE_KERNELS", "never")  # They would leave MLX nothing to fuse.
        main = imported(source_of(whole, *arguments), compiled=True).main
    assert most_buffers(main(*map(to_mlx, arguments))) <= 31
    assert_runs(whole, *arguments)
