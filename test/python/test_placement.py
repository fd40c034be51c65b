"""What goes to the host, what stays, and that both give JAX's results."""

import functools
import inspect

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from benchmarks.workloads import WORKLOADS
from examples.backends import Backend
from jax import lax
from jax.experimental import io_callback
from jax.experimental.compute_on import compute_on

import mps_opt
from mps_opt.hook.pivots import permutation
from support.engines import after, run_on_xla

X = np.linspace(0.1, 1, 4, dtype=np.float32)
placed = functools.partial(mps_opt.jit, placement="auto", target="metal")


def types(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def agreeing(fn, *args, tolerance=1e-5):
    """The stages of `fn`, after checking its results."""
    ours = placed(fn)
    for got, want in zip(*map(jax.tree.leaves, (ours(*args), jax.jit(fn)(*args))), strict=True):
        assert got.dtype == want.dtype
        got, want = (np.asarray(x).astype(np.complex128) for x in (got, want))
        np.testing.assert_allclose(got, want, tolerance, tolerance)
    return ours.lower(*args)


def settle(x):
    return lax.while_loop(lambda y: y.sum() < 100, lambda y: y * 1.1 + jnp.tanh(y[::-1]), x)


def test_a_small_program_with_a_loop_is_one_region():
    lowered = agreeing(lambda x: (settle(jnp.sin(x)) + 1, x * 2), X)
    (region,) = lowered.cost.host_regions
    assert (lowered.cost.launches, lowered.cost.waits, lowered.cost.flops) == (0, 1, 0)
    assert region.source.startswith(__file__) and "each step of this loop" in region.reason
    assert f"{region.source}: on the host: {region.reason}" in lowered.explanation
    assert lowered.fused.count('"mps.host"') == lowered.mlx.count('"mlx.host_call"') == 1


def test_many_small_results_keep_their_places_shapes_and_bits():
    odd = np.float32([-0.0, 1e-42, np.nan, np.inf])

    def fn(x, odd):
        y = settle(x)
        floats = y, y[1], y.reshape(2, 2).T, y[:0], odd[::-1], jnp.tile(y, 300), y[2:3]
        return (
            floats,
            [y > n for n in range(3)],
            y.argmax(),
            [y.astype(jnp.bfloat16) * n for n in (1, 2, 4)],
        )

    assert len(placed(fn).lower(X, odd).cost.host_regions) == 1
    for got, want in zip(
        *map(jax.tree.leaves, (placed(fn)(X, odd), jax.jit(fn)(X, odd))), strict=True
    ):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert np.asarray(got).tobytes() == np.asarray(want).tobytes()


def test_large_work_around_a_loop_stays_in_mlx():
    def fn(w, x):
        start = jnp.tanh(w @ w).mean(0)[:4]
        return w * settle(jnp.abs(start) + x).sum()

    lowered = agreeing(fn, np.eye(384, dtype=np.float32), X)
    assert len(lowered.cost.host_regions) == 1 and " @ " in lowered.source
    (call,) = [line for line in lowered.mlx.splitlines() if "mlx.host_call" in line]
    assert "384x384" not in call


def test_loops_that_data_does_not_join_share_a_region():
    fn = lambda w, x, y: (settle(x), w @ w, settle(y))  # noqa: E731
    assert len(agreeing(fn, np.eye(384, dtype=np.float32), X, X + 1).cost.host_regions) == 1


def test_a_large_array_does_not_cross_for_a_few_of_its_elements():
    def looked_up(table):
        return lax.fori_loop(0, 20, lambda _, at: table[at, 1] + 1, 0)

    assert not placed(looked_up).lower(types(1 << 16, 1024, dtype=np.int32)).cost.host_regions
    text = placed(lambda w: settle(w[0, :4])).lower(types(4096, 4096)).mlx
    assert "4096" not in next(line for line in text.splitlines() if "mlx.host_call" in line)


def test_an_empty_array_crosses():
    def fn(x, nothing):
        return lax.while_loop(lambda s: s[0].sum() < 99, lambda s: (s[0] * 2, -s[1]), (x, nothing))

    assert agreeing(fn, X, np.ones((0, 3), np.float32)).cost.host_regions


def test_a_small_loop_inside_a_large_one():
    def fn(w, x):
        step = lambda _, w: jnp.tanh(w @ w) * settle(x + w[0, :4] ** 2).mean() / 30  # noqa: E731
        return lax.fori_loop(0, 10, step, w)

    lowered = agreeing(fn, np.eye(384, dtype=np.float32), X)
    assert len(lowered.cost.host_regions) == 1 and lowered.cost.waits == 10


@pytest.mark.parametrize(
    ("fn", "shape"),
    [
        (lambda x: lax.while_loop(lambda y: y.sum() < 9, jnp.exp, x), (2048, 2048)),
        (lambda x: lax.fori_loop(0, 100, lambda _, y: jnp.tanh(y @ x), x), (256, 256)),
        (lambda x: lax.fori_loop(0, 6, lambda _, y: jnp.tanh(y @ x) @ y, x), (4, 4)),
        (lambda x: jax.random.normal(jax.random.key(x[0].astype(int)), (4,)), (4,)),
        (jnp.linalg.cholesky, (64, 64)),
        (jnp.linalg.qr, (64, 64)),
        (lambda x: lax.fori_loop(0, x[0, 0].astype(int), lambda _, y: y @ x, x), (128, 128)),
        (jax.nn.softmax, (2,)),
    ],
)
def test_near_misses_stay(fn, shape):
    assert not placed(fn).lower(types(*shape)).cost.host_regions


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_benchmark_model_has_a_region(name):
    def regions(tiny):
        found = []

        def jit(fn, **options):
            def call(*args):
                jitted = placed(fn, **options)
                found.extend(jitted.lower(*args).cost.host_regions)
                return jitted.eval_shape(*args)

            return call

        WORKLOADS[name].make(tiny).in_jax(Backend(jit, lambda tree: tree))()
        return found

    # What stays in MLX when it is tiny does so at any size. Only a tiny recurrence may go.
    assert not regions(True) or not regions(False)


def test_a_long_loop_goes_before_fusion_and_as_it_was_written():
    def fn(x):
        def step(y, _):
            for _ in range(40):
                y = jax.nn.softmax(y * 3 + x)
            return y, y

        return lax.scan(step, x, length=50)

    lowered = agreeing(fn, X, tolerance=0)
    assert "softmax" not in lowered.explanation and "these 50 steps" in lowered.explanation


def test_a_region_expands_to_its_program():
    module = mps_opt.optimize(jax.jit(settle).lower(X), placement="auto")
    text = after(module, "mps-expand")
    assert "mps.host" in str(module) and "mps.host" not in text
    np.testing.assert_allclose(run_on_xla(text, X)[0], settle(X), 1e-6)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float8_e4m3fn, jnp.int4, jnp.bool_])
def test_every_type_crosses(dtype):
    def fn(x, rows):
        step = lambda state: (state[0] * 2, jnp.roll(state[1], 1, 0))  # noqa: E731
        return lax.while_loop(lambda state: state[0].sum() < 99, step, (x, rows))

    rows = np.arange(-3, 4).reshape(7, 1).astype(dtype)
    assert agreeing(fn, X, rows, tolerance=0).cost.host_regions


def test_views_cross():
    x = mx.arange(24.0).reshape(4, 6)
    for view in x.T[1], x[::-1, 0], mx.broadcast_to(x[1, 1], (4,)):
        np.testing.assert_allclose(placed(settle)(view), settle(np.array(view)), 1e-5)


def test_complex128():
    with jax.enable_x64():
        z = np.array([[1 + 2j, complex(np.inf, -0.0)], [1e-200j, 3]])
        assert placed(lambda z: z.T)(z).tobytes() == z.T.tobytes()
        assert placed(lambda: jnp.complex128(1j))() == 1j
        spectrum = agreeing(lambda x: jnp.fft.rfft(x) * 1j, np.arange(8.0), tolerance=1e-14)
        assert spectrum.cost.host_regions[0].reason == "MLX has no complex128"
        with pytest.raises(mps_opt.UnsupportedError, match="MLX has no complex128"):
            mps_opt.jit(jnp.fft.rfft, placement="mlx")(np.arange(8.0))


def test_what_mlx_lacks():
    a = np.float32([[4, 1], [2, 3]])
    (region,) = agreeing(jax.scipy.linalg.sqrtm, a).cost.host_regions
    assert "gees" in region.reason
    with pytest.raises(mps_opt.UnsupportedError, match="gees"):
        mps_opt.jit(jax.scipy.linalg.sqrtm, placement="mlx")(a)


def test_a_loop_over_columns_is_lapack_on_the_host():
    a = np.random.default_rng(0).standard_normal((24, 24), np.float32)
    (region,) = agreeing(jax.scipy.linalg.hessenberg, a).cost.host_regions
    assert "linear algebra" in region.reason


def test_a_kernel_that_nobody_has_is_named():
    fn = lambda x: jax.ffi.ffi_call("nobodys_kernel", types(4))(x)  # noqa: E731
    with pytest.raises(mps_opt.UnsupportedError, match=r"test_placement.py.*@nobodys_kernel, and"):
        placed(fn)(X)


def test_compute_on_takes_what_it_marks_and_no_more():
    options = {"compute_type": "device_host", "out_memory_spaces": jax.memory.Space.Device}
    is_old = "out_memory_spaces" not in inspect.signature(compute_on).parameters
    marked = (compute_on("device_host") if is_old else compute_on(**options))(jax.jit(jnp.sin))
    lowered = placed(lambda x: jnp.cos(marked(x))).lower(X)
    np.testing.assert_allclose(lowered.compile()(X), np.cos(np.sin(X)), 1e-6)
    assert "compute_on" in lowered.cost.host_regions[0].reason
    assert "mx.cos" in lowered.source and "mx.sin" not in lowered.source


def test_callbacks_keep_their_order_across_a_region():
    seen = []

    def note(x):
        io_callback(lambda value: seen.append(int(value)), None, x, ordered=True)

    def fn(w, n):
        note((w @ w).sum())
        lax.fori_loop(0, n, lambda i, _: note(i), None)
        note(w.T @ w[:, 0] @ w[0] * 7)

    jitted, w = placed(fn), np.eye(384, dtype=np.float32)
    jitted(w, 3)
    assert seen == [384, 0, 1, 2, 7] and jitted.lower(w, 3).cost.host_regions


def test_mlx_can_still_differentiate_and_compile_it(monkeypatch):
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "never")
    jitted = placed(
        lambda x: lax.fori_loop(0, 30, lambda _, y: jnp.sin(y[::-1]).cumsum() / 3, x).sum()
    )
    assert jitted.lower(X).cost.host_regions
    gradient = mx.grad(jitted)(mx.array(X))
    np.testing.assert_allclose(gradient, jax.grad(jitted.__wrapped__)(X), 1e-3)


def test_defaults_and_the_variable(monkeypatch):
    def regions(**options):
        jitted = mps_opt.jit(settle, **options).lower(X).source
        return "_host[" in jitted, "_host[" in mps_opt.compile(module, **options).source

    module = jax.jit(settle).lower(X)
    assert regions() == (False, False) and regions(placement="auto") == (True, True)
    monkeypatch.setenv("MPS_OPT_PLACEMENT", "auto")
    assert regions() == (True, True) and regions(placement="mlx") == (False, False)
    monkeypatch.delenv("MPS_OPT_PLACEMENT")
    assert regions() == (True, False)
    monkeypatch.setenv("MPS_OPT_PLACEMENT", "cpu")
    with pytest.raises(mps_opt.MpsOptError, match="MPS_OPT_PLACEMENT must be auto or mlx"):
        regions()


def test_an_export_has_no_host(monkeypatch, tmp_path):
    monkeypatch.setenv("MPS_OPT_PLACEMENT", "auto")
    mps_opt.export(settle, X, path=tmp_path / "port")
    assert "while" in (source := (tmp_path / "port/model.py").read_text()) and "_host" not in source


def test_a_region_comes_back_from_the_disk_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("mps_opt.disk_cache.SHORTEST_COMPILE_SECONDS", 0)
    monkeypatch.setattr("mps_opt.disk_cache.SMALLEST_MODULE_BYTES", 0)
    text = jax.jit(settle).lower(X).as_text()
    mps_opt.compile(text, placement="auto")
    monkeypatch.setattr("mps_opt.compiler.translate", None)
    np.testing.assert_allclose(mps_opt.compile(text, placement="auto")(X)[0], settle(X), 1e-6)


@pytest.mark.parametrize(("steps", "size"), [(1, 1), (1, 3), (7, 7), (8, 8), (16, 20)])
def test_pivots_give_the_permutation_of_jax(steps, size):
    swaps = np.random.default_rng(steps).integers(size, size=(50, steps), dtype=np.int32)
    # The longest chains: every step takes the row that the one before it put down.
    swaps[0], swaps[1] = size - 1, np.minimum(np.arange(steps) + 1, size - 1)
    ours = mps_opt.jit(functools.partial(permutation, permutation_size=size))(swaps)
    np.testing.assert_array_equal(ours, lax.linalg.lu_pivots_to_permutation(swaps, size))


def test_a_solve_in_mlx_has_no_loop_over_rows():
    def launches(n):
        solve = mps_opt.jit(jnp.linalg.solve, placement="mlx", target="metal")
        return solve.lower(types(n, n), types(n)).cost.launches

    assert launches(128) < min(launches(32) + 10, 128)
