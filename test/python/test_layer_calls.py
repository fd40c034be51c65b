"""A deep stack stays one function, where that costs the program nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mps_opt
from mps_opt.compiler import Options, load, run_pipeline
from mps_opt.ir.context import working_on
from mps_opt.ir.ops import entry_function, functions, walk
from mps_opt.passes.stablehlo.layers import finding, folding
from mps_opt.targets.cost import cost_of
from support.case import normal

DEPTH, WIDTH = 9, 64
X = normal(2, 32, WIDTH)
WEIGHTS = [
    {name: normal(WIDTH, WIDTH, seed=7 * n + k) / WIDTH for k, name in enumerate("qkvgud")}
    for n in range(DEPTH)
]
CACHES = [normal(2, 48, WIDTH, seed=n) for n in range(DEPTH)]


@pytest.fixture(autouse=True)
def small_layers_are_folded(monkeypatch):
    monkeypatch.setattr(finding, "FEWEST_SAVED_OPS", 16)


def rms(x):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5)


def attend(q, k, v):
    return jax.nn.softmax(q @ k.mT / 8) @ v


def block(x, w):
    h = rms(x)
    x += attend(h @ w["q"], h @ w["k"], h) @ w["v"]
    h = rms(x)
    return x + (jax.nn.silu(h @ w["g"]) * (h @ w["u"])) @ w["d"]


def forward(weights, x):
    for w in weights:
        x = block(x, w)
    return x


def every_state(weights, x):
    return [x := block(x, w) for w in weights]


def ends_in_a_sum(weights, x):
    for w in weights:
        x += jnp.tanh(rms(x) @ w["q"])
    return jnp.sin(x) * x


def with_caches(state, x):
    updated = []
    for w, cache in zip(*state, strict=True):
        h = rms(x)
        updated.append(cache := lax.dynamic_update_slice(cache, h @ w["k"], (0, 3, 0)))
        x += attend(h @ w["q"], cache, cache) @ w["v"]
    return x, updated


def returns_views(weights, x):
    keys = []
    for w in weights:
        keys.append((rms(x) @ w["k"]).reshape(2, 32, 4, 16).transpose(0, 2, 1, 3))
        x = block(x, w)
    return x, keys


def returns_sums(weights, x):
    """One kernel takes the sums of many layers."""
    sums = []
    for w in weights:
        sums.append((h := rms(x) @ w["k"]).sum(0))
        x += jnp.tanh(h) @ w["q"]
    return x, sums


def gradient(weights, x):
    return jax.grad(lambda weights: jnp.tanh(forward(weights, x) @ x[0].T).sum())(weights)


def with_update(weights, x):
    steps = gradient(weights, x)
    return jax.tree.map(lambda w, g: w - g * lax.rsqrt(g * g + 1), weights, steps)


def starts_elementwise(weights, x):
    """One kernel holds the end of a layer and the start of the next."""
    for w in weights:
        x += jnp.tanh(jnp.sin(x) @ w["q"])
    return x


def with_a_loop(weights, x):
    for w in weights:
        x += lax.fori_loop(0, 40, lambda _, h, w=w: jnp.tanh(h @ w["k"]), rms(x)) @ w["q"]
    return x


# Each program, its first argument, whether that is donated, and how many functions its layer has.
PROGRAMS = {
    "forward": (forward, WEIGHTS, False, 1),
    "every_state": (every_state, WEIGHTS, False, 1),
    "ends_in_a_sum": (ends_in_a_sum, WEIGHTS, False, 1),
    "caches": (with_caches, (WEIGHTS, CACHES), False, 1),
    "returns_views": (returns_views, WEIGHTS, False, 1),
    "returns_sums": (returns_sums, WEIGHTS, False, 0),
    "gradient": (gradient, WEIGHTS, False, 2),
    "update": (with_update, WEIGHTS, False, 2),
    "donated_update": (with_update, WEIGHTS, True, 2),
    "donated_caches": (with_caches, (WEIGHTS, CACHES), True, 0),
    "starts_elementwise": (starts_elementwise, WEIGHTS, False, 0),
    "with_a_loop": (with_a_loop, WEIGHTS, False, 0),
    "shallow": (forward, WEIGHTS[:4], False, 0),
}


def printable(name):
    """The module for Metal, and its cost."""
    function, first, is_donated, _ = PROGRAMS[name]
    donated = (*[is_donated] * len(jax.tree.leaves(first)), False)
    module = load(jax.jit(function, keep_unused=True).lower(first, X))
    run_pipeline(module, Options(target="metal", donated=donated))
    with working_on(module):
        return module, cost_of(module, donated)


@pytest.mark.parametrize("name", PROGRAMS)
def test_calls_cost_what_copies_do(name, monkeypatch):
    module, called = printable(name)
    assert sum(each.startswith("layer") for each in functions(module)) == PROGRAMS[name][3]
    monkeypatch.setattr(folding, "FEWEST_CONDENSED", 1 << 30)
    _, copied = printable(name)
    assert called.launches <= copied.launches + 1
    one_layer = sum(w.nbytes for w in WEIGHTS[0].values())
    assert called.peak_bytes <= copied.peak_bytes + one_layer


@pytest.mark.parametrize("target", ["cpu", "metal"])
@pytest.mark.parametrize("name", [name for name, row in PROGRAMS.items() if row[3]])
def test_calls_give_the_numbers_of_jax(name, target):
    function, first, is_donated, _ = PROGRAMS[name]
    options = {"placement": "mlx", "target": target, "donate_argnums": (0,) * is_donated}
    got, wanted = mps_opt.jit(function, **options)(first, X), jax.jit(function)(first, X)
    for ours, theirs in zip(*map(jax.tree.leaves, (got, wanted)), strict=True):
        np.testing.assert_allclose(np.array(ours), theirs, atol=2e-5 * np.abs(theirs).max())


def names_in_main(name):
    module, _ = printable(name)
    return [op.name for op in walk(entry_function(module))]


def test_the_kernel_that_ends_a_stack_takes_no_buffers_of_its_reader(monkeypatch):
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "never")
    assert names_in_main("ends_in_a_sum").count("mlx.contiguous") == 1


def test_results_of_native_kernels_are_returned_as_they_are():
    assert "mlx.contiguous" not in names_in_main("caches")


def test_hundreds_of_calls_are_not_nested_in_one_expression():
    def deep(weights, x):
        for w in weights:
            x += jnp.tanh(x @ w)
        return x

    weights, x = [normal(4, 4, seed=n) / 100 for n in range(250)], normal(2, 4)
    executable = mps_opt.compile(jax.jit(deep).lower(weights, x))
    assert "def layer(" in executable.source
    np.testing.assert_allclose(np.array(executable(*weights, x)[0]), deep(weights, x), atol=1e-4)


def test_weights_that_are_closed_over_are_prepared_though_the_first_are_arguments():
    frozen = [{name: w.astype(np.float16) for name, w in each.items()} for each in WEIGHTS]

    def model(first, x):
        for w in [first, *frozen[1:]]:
            x += jnp.tanh(rms(x) @ w["q"].astype(np.float32))
        return x

    source = mps_opt.jit(model, placement="mlx").lower(frozen[0], X).compile().source
    assert source.partition("def main")[2].count(".astype(") == 1
    assert "def layer" not in source
