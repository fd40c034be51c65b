"""Generated kernels give XLA's results. build_tools/sweeps/kernels.py checks many more."""

import random
import re
import runpy

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from build_tools.sweeps.programs import program as random_program
from jax.experimental import io_callback

import mps_opt
from cases import kernels as programs
from mps_opt.checking.reference import Reference
from mps_opt.compiler import Options, load, run_pipeline
from mps_opt.passes.mlx.kernels.indices import Indices
from mps_opt.runtime.kernels import launchers, native
from support.case import normal
from support.engines import assert_agree, run_on_mlx

CASES = {case.name: case for case in programs.CASES}
# Each is built for one target, since a build takes long. CI builds them all for all.
ON_METAL = ["draws", "halves", "standardized", "selective", "collatz", "whole_numbers"]
ON_CPU = ["functions", "halves", "moved", "nearest", "recurrence_gradient", "rollouts", "chains"]
LAUNCHES = {"draws": 3, "adam": 1, "nearest": 1, "standardized": 1, "recurrence": 1, "collatz": 1}
LAUNCHES |= {"recurrence_gradient": 2, "grouped_steps": 1, "rollouts": 1, "selective_gradient": 9}
LAUNCHES |= {"chains": 1, "policy": 1, "counted": 1}


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "always")


def lowered(name, target="metal"):
    return mps_opt.jit(CASES[name].program, target=target).lower(*CASES[name].arguments)


@pytest.mark.parametrize(
    ("name", "target"), [*((n, "metal") for n in ON_METAL), *((n, "cpu") for n in ON_CPU)]
)
def test_agrees_with_xla(name, target):
    text, arrays = CASES[name].text(), CASES[name].arrays()
    assert "= _kernel(" in mps_opt.compile(text, target=target).source
    assert_agree(Reference(text, arrays), run_on_mlx(text, *arrays, target=target))


@pytest.mark.parametrize("name", LAUNCHES)
def test_launches(name):
    cost = lowered(name).cost
    assert cost.launches <= LAUNCHES[name] and cost.waits == 0


def test_the_vector_functions_are_accurate_over_their_range():
    sizes = np.geomspace(1e-30, 1e30, 3000)
    x = np.concatenate([sizes, -sizes, np.linspace(-100, 100, 4000), np.arange(5000) * np.pi / 2])
    x = x.astype(np.float32)
    names = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]
    results = mps_opt.jit(lambda x: [getattr(jnp, n)(x) for n in names], target="cpu")(x)
    for name, got in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            wanted = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(got, wanted, rtol=6e-7, atol=1e-37, err_msg=name)


@pytest.mark.parametrize("target", ["cpu", "metal"])
def test_a_long_sum_does_not_drift(target):
    x = np.full((8000, 70), 0.1, np.float32)
    got = mps_opt.jit(lambda x: (x * x).sum(0), target=target)(x)
    np.testing.assert_allclose(got, 80, rtol=2e-6)


def cross_entropy_and_gradient(x, labels):
    def losses(x):
        return jax.nn.logsumexp(x, -1) - jnp.take_along_axis(x, labels[..., None], -1)[..., 0]

    loss, pull_back = jax.vjp(losses, x)
    return loss, *pull_back(jnp.linspace(-2, 2, loss.size).reshape(loss.shape))


@pytest.mark.parametrize("builds", ["always", "never"])
@pytest.mark.parametrize(
    ("function", "call"),
    [(lambda x, _: [jax.nn.softmax(x)], "softmax"), (cross_entropy_and_gradient, "cross_entropy")],
)
def test_large_exponentials_are_spelled_out_for_the_cpu(function, call, builds, monkeypatch):
    x, labels = 5 * normal(2, 64, 1030), np.arange(128, dtype=np.int32).reshape(2, 64) * 8
    x[0, 0, 0] = x[0, 1, 0] = np.inf
    x[0, 2] = x[0, 3, 24] = x[0, 4, 100:] = -np.inf
    x[0, 5, 7], x[0, 6, 48], x[0, 7, 1] = np.nan, 200, 1e30
    labels[1, :3] = -1, 1030, -2000
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "never")
    assert f".{call}(" in mps_opt.jit(function, target="cpu").lower(x, labels).source
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "auto")
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", builds)
    jitted = mps_opt.jit(function, target="cpu")
    source = jitted.lower(x, labels).source
    assert "k_exp(" in source and f".{call}" not in source
    expected = list(map(np.array, jax.jit(function)(x, labels)))
    # A row with +inf is NaN throughout, as in JAX 0.12. JAX 0.10's gradient also has zeros.
    expected[-1][0, :2] = np.nan
    for got, wanted in zip(jitted(x, labels), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=1e-6)


def test_a_row_is_stored_across_the_axis_of_its_lane():
    def over_channels(x):
        return x / (x * x).sum((0, 2), keepdims=True)

    function, x = mps_opt.jit(over_channels, target="cpu"), normal(15, 2, 7)
    assert "k_scatter" in function.lower(x).source
    np.testing.assert_allclose(function(x), over_channels(x), rtol=1e-5)


def test_index_arithmetic_keeps_every_value():
    draw = random.Random(0)
    for _ in range(300):
        pool, extents = Indices(), [draw.randint(2, 6) for _ in range(2)]
        i, j = (pool.variable(1 << n, extent) for n, extent in enumerate(extents))
        a, b, c = draw.choice([-4, 1, 2, 6, 12]), draw.choice([-1, 1, 2, 3]), draw.randint(25, 40)
        shape = tuple(draw.randint(2, 6) for _ in range(3))
        point = pool.unravel((i * a + j * b + c).clamp(np.prod(shape).item()), shape)
        for at in np.ndindex(*extents):

            def value(index, at=at):
                total = index.offset
                for atom, factor in index.terms.items():
                    x, n = atom.source and value(atom.source), atom.constant
                    rules = {"div": np.floor_divide, "mod": np.mod, "clamp": np.minimum}
                    total += factor * (rules[atom.name](x, n) if atom.source else at[n >> 1])
                assert index.low <= total <= index.high
                return total

            offset = min(at[0] * a + at[1] * b + c, np.prod(shape) - 1)
            assert tuple(map(value, point)) == np.unravel_index(offset, shape)
            assert value(pool.ravel(point, shape)) == offset


@pytest.mark.parametrize(("rows", "offset"), [(1 << 10, "I32"), (1 << 17, "I64")])
def test_offsets_are_as_wide_as_they_need_to_be(rows, offset):
    x = jax.ShapeDtypeStruct((rows, 1 << 15), jnp.float32)
    text = jax.jit(lambda x: (x * x).sum(1)).lower(x).as_text()
    assert f"typedef {offset} Offset" in mps_opt.compile(text, target="metal").source


def test_the_switch_and_the_explanation(monkeypatch):
    assert re.search(
        r"kernels.py:\d+:\d+: kernel fused: a loop over 33 lanes", lowered("recurrence").explanation
    )
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "never")
    assert "kernel" not in lowered("recurrence").source
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "yes")
    with pytest.raises(mps_opt.MpsOptError, match="must be auto, always or never"):
        lowered("recurrence").compile()


def test_a_loop_that_has_no_lanes_says_why():
    def mixed(x):
        return jax.lax.fori_loop(0, 20, lambda _, x: x / x.sum(), x)

    explanation = mps_opt.jit(mixed, target="metal").lower(normal(200)).explanation
    assert "kernel declined: a step reads across 200 elements of the state" in explanation


@pytest.mark.parametrize("steps", [3, 40])
@pytest.mark.parametrize("has_result", [False, True])
def test_a_loop_keeps_the_callbacks_that_no_result_needs(steps, has_result):
    seen = []

    def note(x):
        seen.append(x)
        return x if has_result else None

    def step(x, _):
        io_callback(note, x[0] if has_result else None, x[0])
        return jnp.sin(x) + 1, x.sum()

    def loops(x):
        last = jax.lax.fori_loop(0, steps, lambda _, x: step(x, None)[0], x)
        return jax.lax.scan(step, last, length=steps)

    mps_opt.jit(loops, target="metal")(normal(300))
    assert len(seen) == 2 * steps


def test_a_call_is_stored_by_one_kernel_and_repeated_in_an_earlier_one():
    def masked(n, x, y):
        below = jnp.arange(64) < n
        return jnp.where(below, x, 0) + 1, jnp.sin(y) * 2, below

    arrays = np.int32(20), normal(3, 64), normal(64)
    found = mps_opt.jit(masked, target="metal")(*arrays)
    for got, expected in zip(found, masked(*arrays), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "metal"])
def test_no_kernel_reads_a_value_that_another_has_erased(target):
    text, _ = random_program(251)
    assert mps_opt.compile(text, target=target).source.count("_kernel(") > 1


def test_a_gpu_has_no_kernel_for_a_loop_that_passes_float64_on():
    def last(x, y):
        return jax.lax.fori_loop(0, 6, lambda *_: y, x)

    with jax.enable_x64():
        found = mps_opt.jit(last, target="metal")(np.zeros(7), np.ones(7))
    assert found.tolist() == [1] * 7


def test_stored_text_is_never_built():
    module = load(CASES["adam"].text())
    run_pipeline(module, Options(target="cpu"))
    stored = str(module).replace("k_mul", "planted")
    assert "planted" in stored and "planted" not in mps_opt.compile(stored).source


def test_mlx_accepts_the_call_and_writes_the_signature_that_is_emulated(tmp_path):
    """Without Metal, MLX makes a custom kernel only while it exports a function."""
    found = {}
    source = lowered("standardized").source
    exec(source, {"_kernel": lambda plain, **text: found.update(text), "constants": {}})
    text, x, path = launchers.Text(**found), mx.zeros((3, 150)), tmp_path / "kernel.mlxfn"
    mx.export_function(str(path), launchers.on_the_gpu(text), x)

    def parameters(source):
        return sorted(re.findall(r"(\w[\w ]*[*&]? \w+) \[\[(?:buffer|thread)", source))

    theirs = parameters(path.read_bytes().decode("latin-1"))
    assert len(theirs) == 5 and theirs == parameters(launchers.as_cpp(text)[0])


def test_mlx_can_transform_a_function_with_kernels():
    function, x = mps_opt.jit(lambda x: jnp.tanh(x) * x, target="cpu"), mx.array(normal(20))
    executable = function.lower(x).compile().executable

    def ours(x):
        return executable(x)[0]

    def plain(x):
        return mx.tanh(x) * x

    for transform in (
        lambda f: f(x),
        lambda f: mx.grad(lambda x: f(x).sum())(x),
        lambda f: mx.vmap(f)(mx.stack([x, -x])),
        lambda f: mx.jvp(f, [x], [x])[1][0],
    ):
        np.testing.assert_allclose(transform(ours), transform(plain), rtol=1e-5, atol=1e-6)


def test_without_a_compiler_the_plain_calls_run(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert native.compiler() is None
    text, arrays = CASES["adam"].text(), CASES["adam"].arrays()
    assert_agree(Reference(text, arrays), run_on_mlx(text, *arrays, target="cpu"))


@pytest.mark.parametrize("target", ["metal", "cuda"])
def test_an_export_has_kernels_only_if_asked(tmp_path, target):
    case = CASES["recurrence"]
    for asked in (False, True):
        folder = tmp_path / str(asked)
        mps_opt.export(case.program, *case.arguments, path=folder, target=target, kernels=asked)
        assert (f"mx.fast.{target}_kernel" in (folder / "model.py").read_text()) == asked
    got = runpy.run_path(str(folder / "model.py"))["recurrence"](*map(mx.array, case.arguments))
    np.testing.assert_allclose(got, case.program(*case.arguments), atol=1e-5)


def test_symbolic_sizes_have_no_kernels(tmp_path):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), jnp.float32)
    folder = mps_opt.export(
        programs.standardized, x, path=tmp_path / "m", target="metal", kernels=True
    )
    assert "_kernel" not in (folder / "model.py").read_text()
