"""The comparator's tolerance, and how it finds the op or pattern at fault."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from mps_opt.checking.compare import difference
from mps_opt.checking.engine import run_on_mlx
from mps_opt.checking.reference import Reference
from mps_opt.dialects import mlx
from mps_opt.passes import patterns
from mps_opt.tools import run
from support.case import normal
from support.engines import plant
from support.tools import run_tool

EPSILON = np.finfo(np.float32).eps
X = normal(4, 8)


def reference(function, *arrays):
    return Reference(jax.jit(function).lower(*arrays), arrays)


def test_integers_and_data_movement_are_exact():
    moved = reference(lambda x, n: (jnp.maximum(x.T[::2], x[0, 0]), n * n), X, np.int32([3, 1e4]))
    floats, integers = moved.expected
    assert not moved.differences([floats, integers])
    assert list(moved.differences([np.nextafter(floats, 9), integers + 1])) == [0, 1]


def test_a_function_may_be_off_by_a_few_epsilons():
    tanh = reference(jnp.tanh, X)
    assert not tanh.differences([tanh.expected[0] * (1 + 2 * EPSILON)])
    assert tanh.differences([tanh.expected[0] * (1 + 20 * EPSILON)])


def test_a_sum_is_allowed_more_for_more_and_larger_terms():
    short, long = np.float32([1, -1] * 2), np.float32([1, -1] * 500)
    sums = reference(lambda *xs: [x @ abs(x) for x in xs], short, long, 100 * long)
    assert sums.expected == [0, 0, 0]
    of_short, of_long, of_large = sums.tolerances
    assert 0 < of_short < 40 * EPSILON
    assert of_long > 250 * of_short
    assert of_large == pytest.approx(1e4 * of_long, rel=0.01)


def test_only_a_close_call_may_go_either_way():
    x, y = np.float32([0.3, 0.3]), np.tanh(np.float32([0.3, 0.31]))
    decided = reference(lambda x, y: jnp.tanh(x) < y, x, y)
    assert not decided.differences([decided.expected[0] ^ [True, False]])
    assert decided.differences([decided.expected[0] ^ [False, True]])


def wide_sum(x):
    return lax.reduce(x, x.dtype.type(0), lax.add, (1,))


MANY = [normal(200_000, seed=seed) for seed in range(3)]
WAVE = np.cos(np.arange(12) * np.pi / 3)[:, None, None] * normal(10, 14)
RIGHT_RESULTS = {
    "quotients_that_end_in_zeros": (lambda x, y: x / 3.3 + y, *MANY[:2]),
    "products_that_end_in_zeros": (lambda x, y, z: x * y + z, *MANY[:2], -MANY[0] * MANY[1]),
    "equal_products": (jnp.cross, X[:, :3], X[:, :3]),
    "beyond_float32": (lambda x, y, z: x * y - x * z, *(1e60 * x.astype(float) for x in MANY)),
    "terms_that_overflow": (wide_sum, normal(8, 2000, dtype=np.float16) * 100),
    "empty_planes_of_a_spectrum": (jnp.fft.fftn, WAVE.astype(np.complex64)),
    "ties_made_by_rounding": (lambda x: jnp.argsort(jnp.tanh(x)), MANY[0][:20_000] + 1),
}


@pytest.mark.parametrize("name", RIGHT_RESULTS)
def test_a_right_result_passes(name):
    function, *arrays = RIGHT_RESULTS[name]
    with jax.enable_x64(arrays[0].dtype == float):
        right = reference(function, *arrays)
    assert not right.differences(run_on_mlx(right.module, arrays))


def test_an_infinite_term_leaves_the_others_their_rounding():
    scan = reference(lax.cumlogsumexp, np.float32([-np.inf, 1, 2, 3]))
    assert 0 < scan.tolerances[0][1:].min() < scan.tolerances[0].max() < 1e-4


def test_counting_in_floats_is_exact():
    counted = reference(lambda x: (x * 6 / 3 - x * x).astype(int), np.arange(40, dtype=np.float32))
    assert not counted.tolerances[0].any()


def test_a_scatter_is_allowed_only_the_terms_of_each_element():
    rows, updates = np.arange(512, dtype=np.int32) // 2, normal(512, 64, dtype=jnp.bfloat16)
    sums = reference(lambda i, x: jnp.zeros_like(x).at[i].add(x), rows, updates)
    assert sums.tolerances[0].mean() < 0.2
    assert sums.differences([np.zeros_like(updates)])


def test_a_loop_that_runs_until_it_converges_ends():
    def fixed_point(x):
        step = lambda s: (s[1], 0.5 * jnp.tanh(s[1]) + 1)  # noqa: E731
        return lax.while_loop(lambda s: jnp.any(abs(s[0] - s[1]) > 2e-7), step, (x, x + 1))[1]

    (tolerance,) = reference(fixed_point, X).tolerances
    assert 0 < tolerance.max() < 1e-5


@pytest.mark.parametrize(
    ("got", "want", "agrees"),
    [
        (np.nan, np.nan, True),
        (np.inf, np.inf, True),
        (1e-40, 0, True),
        (np.nan, 1, False),
        (1, np.nan, False),
        (np.inf, -np.inf, False),
        (3e38, np.inf, False),
    ],
)
def test_special_values(got, want, agrees):
    assert (difference(np.float32([got]), np.float32([want]), 1e-50) is None) == agrees


def test_large_integers_are_not_rounded():
    assert difference(np.int64([2**62 + 1]), np.int64([2**62]))


def waves(x):
    return jnp.cos(jnp.tanh(x) * 2) + x


def waves_in_a_loop(x):
    return lax.fori_loop(0, 9, lambda _, x: lax.cond(x[0, 0] < 99, waves, jnp.sin, x), x)


def rectified(x):
    return jax.nn.sigmoid(jnp.maximum(x, 0)) + jax.nn.softmax(x)


@pytest.fixture
def check(monkeypatch):
    """The last line that `mps-run --check` prints about a function that has to fail."""
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", "0")

    def last_line(function):
        text = jax.jit(function).lower(X).as_text(debug_info=True)
        outcome = run_tool("--check", stdin=text, main=run.main)
        assert outcome.status == 1
        return outcome.errors.splitlines()[-1]

    return last_line


def line_of(function):
    return f"test_comparator.py:{function.__code__.co_firstlineno + 1}:"


@pytest.mark.parametrize("function", [waves, waves_in_a_loop])
def test_a_wrong_lowering_is_named(check, monkeypatch, function):
    plant(monkeypatch, "stablehlo.tanh", lambda op, x: mlx.tanh(x) * 1.001)
    error = check(function)
    assert "error: stablehlo.tanh is the first op to diverge" in error
    assert line_of(waves) in error


def test_a_wrong_pattern_is_named(check, monkeypatch):
    load = patterns.load_pattern

    def planted(name):
        def drop_the_maximum(op):
            fused = load(name).function(op)
            return fused and type(fused)(fused.value.owner.operands[0])

        wrong = load(name)._replace(function=drop_the_maximum, narrow=None)
        return wrong if name == "relu" else load(name)

    monkeypatch.setattr(patterns, "load_pattern", planted)
    error = check(rectified)
    assert "error: the pattern 'relu' is the first to diverge" in error
    assert line_of(rectified) in error


def test_a_wrong_lowering_of_a_fused_op_is_not_blamed_on_its_pattern(check, monkeypatch):
    plant(monkeypatch, "mps.sigmoid", lambda x: mlx.tanh(x))
    assert "mps.sigmoid is the first op to diverge" in check(rectified)
