"""A repeated layer is rewritten once, and the result is what rewriting every layer gives."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback

import mps_opt
from mps_opt.compiler import Options, load, run_pipeline
from mps_opt.ir.ops import attr, body, entry_function, functions
from mps_opt.passes.stablehlo.layers import finding, folding
from mps_opt.rewrite.report import Report
from support.case import normal

DEPTH = 8
X = normal(2, 4, 8)
WEIGHTS = [{name: normal(8, 8, seed=n) for name in "qkvo"} for n in range(DEPTH)]


@pytest.fixture(autouse=True)
def small_layers_are_folded(monkeypatch):
    monkeypatch.setattr(finding, "FEWEST_SAVED_OPS", 16)


def rms(x):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5)


def rope(x, angles):
    (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def attend(x, w, mask, angles):
    scores = jnp.einsum("bqd,bkd->bqk", rope(x @ w["q"], angles), rope(x @ w["k"], angles))
    return jax.nn.softmax(jnp.where(mask, scores, -1e9)) @ (x @ w["v"])


def shared():
    return jnp.tri(4, dtype=bool), jnp.arange(4)[:, None] * 100 ** (-jnp.arange(4) / 4)


def pre_norm(weights, x):
    tables, keys = shared(), []
    for index, w in enumerate(weights):
        with jax.named_scope(f"layer_{index}"):
            x += attend(rms(x), w, *tables)
            keys.append(x @ w["k"])
            x += jax.nn.silu(rms(x) @ w["o"])
    return x, keys


def post_norm(weights, x):
    for w in weights:
        x = jax.nn.standardize(x + attend(x, w, *shared())) * w["o"][0] + w["o"][1]
    return x


def stacked(weights, x):
    for index in range(DEPTH):
        x += jax.nn.gelu(rms(x) @ weights[index])
    return x


def with_control_flow(weights, x):
    for w in weights:
        x = lax.cond(x[0, 0, 0] > 0, lambda x, w=w: rms(x @ w["q"]), jax.nn.softmax, x)
        x = lax.fori_loop(0, 9, lambda _, x, w=w: jax.nn.silu(x @ w["k"]), x)
    return x


def two_stacks(weights, x):
    memory = post_norm(weights, x)
    for w in weights:
        x += rms(x) @ w["q"] * memory
    return x


def masks_that_differ(weights, x):
    masks = [jnp.tri(4, k=index % 4, dtype=bool) for index in range(DEPTH)]
    for w, mask in zip(weights, masks, strict=True):
        x += attend(rms(x), w, mask, shared()[1])
    return x


def reads_two_layers_back(weights, x):
    earlier = x
    for w in weights:
        earlier, x = x, x + rms(earlier) @ w["q"]
    return x


def channels_first(weights, x):
    x = x.reshape(1, 8, 2, 4)
    for w in weights:
        kernel = jnp.tile(w["q"][:, :, None, None], (3, 3))
        x += jax.nn.silu(lax.conv(x, kernel, (1, 1), "SAME"))
    return x


def ends_reversed(weights, x):
    for w in weights:
        x = jax.nn.silu(rms(x) * w["q"][0])[::-1]
    return x @ x.mT


def magnified_tail(weights, x):
    """The last GELU must stay as written, though the logarithm is outside its layer."""
    for w in weights:
        x = jax.nn.gelu(rms(x) @ w["q"] - abs(x @ w["k"]), approximate=False)
    return jnp.log(abs(x))


def scores_are_carried(weights, x):
    """A sum with two readers links these layers too, but an attention lies across it."""
    mask, scores = jnp.tri(4, dtype=bool), x @ x.mT
    for w in weights:
        x = jax.nn.softmax(scores + jnp.where(mask, 0, -1e9)) @ w["v"][:4]
        scores = x @ w["k"][:, :4]
    return scores


def residual_of_convolutions(weights, x):
    x = x.reshape(1, 8, 2, 4)
    convolve = jax.jit(
        lambda x, w: lax.conv(x, jnp.tile(w[:, :, None, None], (3, 3)), (1, 1), "SAME")
    )
    for w in weights:
        x += convolve(jax.nn.silu(x), w["q"])
    return x


def last_token(weights, x):
    """The slice moves up into the last layer."""
    return rms(pre_norm(weights, x)[0])[:, -1]


def one_constant_differs(weights, x):
    for index, w in enumerate(weights):
        x += rms(x) @ w["q"] * (3 if index == 5 else 2)
    return x


def masks_alternate(weights, x):
    masks = jnp.tri(4, dtype=bool), jnp.tri(4, k=1, dtype=bool)
    for index, w in enumerate(weights):
        x += attend(rms(x), w, masks[index % 2], shared()[1])
    return x


def pre_norm_step(weights, x):
    return jax.grad(lambda weights: jnp.tanh(pre_norm(weights, x)[0]).sum())(weights)


def pre_norm_with_adam(weights, x):
    steps = gradient(pre_norm)(weights, x)
    return jax.tree.map(lambda w, g: w - g * lax.rsqrt(g * g + 1), weights, steps)


def pre_norm_with_descent(weights, x):
    """Each gradient has one reader, which may take its product in."""
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradient(pre_norm)(weights, x))


def gradient(model):
    return jax.grad(lambda weights, x: jax.tree.leaves(model(weights, x))[0].sum())


def with_update(weights, x):
    steps = gradient(post_norm)(weights, x)
    return jax.tree.map(lambda w, g: w - g * lax.rsqrt(g * g + 1), weights, steps)


# Each program, and whether some of its layers must be left out.
PROGRAMS = {
    "pre_norm": (pre_norm, True),
    "post_norm": (post_norm, True),
    "stacked": (stacked, True),
    "with_control_flow": (with_control_flow, True),
    "two_stacks": (two_stacks, True),
    "reads_two_layers_back": (reads_two_layers_back, False),
    "masks_that_differ": (masks_that_differ, False),
    "masks_alternate": (masks_alternate, False),
    "one_constant_differs": (one_constant_differs, False),
    "channels_first": (channels_first, False),
    "ends_reversed": (ends_reversed, False),
    "magnified_tail": (magnified_tail, False),
    "gradient_of_pre_norm": (gradient(pre_norm), True),
    "gradient_of_stacked": (gradient(stacked), False),
    "with_update": (with_update, True),
    "last_token": (last_token, True),
    "scores_are_carried": (scores_are_carried, False),
    "residual_of_convolutions": (residual_of_convolutions, False),
    "pre_norm_with_adam": (pre_norm_with_adam, True),
    "pre_norm_with_descent": (pre_norm_with_descent, False),
}


def lowered_for_metal(lowered, *, fold):
    """A limit on rewrites, however far off, keeps every layer."""
    module, report = load(lowered), Report(rewrite_limit=None if fold else 1 << 30)
    run_pipeline(module, Options(target="metal"), "mlx", report=report)
    return module, report.hits.total()


def dataflow(module):
    """What is returned, as a hash of all that it is computed from, whatever the ops' order."""
    named, known = functions(module), {}

    def visit(block, depth):
        known.update({value: (depth, value.arg_number) for value in block.arguments})
        for op in block.operations:
            inner = [visit(region.blocks[0], depth + 1) for region in op.regions]
            attributes = sorted((name, str(op.attributes[name])) for name in op.attributes)
            if op.name == "mlx.kernel":
                attributes = [visit(body(named[attr(op, "function")]), 0)]
            digest = hash((op.name, *attributes, *inner, *(known[x] for x in op.operands)))
            known.update({y: (digest, y.result_number, str(y.type)) for y in op.results})
        return digest

    return visit(body(entry_function(module)), 0)


@pytest.mark.parametrize("name", PROGRAMS)
def test_folding_changes_nothing(name):
    function, folds = PROGRAMS[name]
    weights = np.stack([w["q"] for w in WEIGHTS]) if "stacked" in name else WEIGHTS
    lowered = jax.jit(function).lower(weights, X)
    (plain, all_hits), (folded, hits) = (lowered_for_metal(lowered, fold=f) for f in (False, True))
    assert dataflow(folded) == dataflow(plain)
    assert not folds or hits < 0.8 * all_hits


@pytest.mark.parametrize("function", [pre_norm, pre_norm_step], ids=["forward", "gradient"])
def test_layers_on_a_residual_are_rewritten_at_most_twice(function):
    def hits(depth, fold):
        return lowered_for_metal(jax.jit(function).lower(WEIGHTS[:depth], X), fold=fold)[1]

    assert hits(DEPTH, fold=True) < hits(3, fold=False)


def test_the_first_layer_is_folded_too_though_it_makes_the_tables():
    def model(weights, x):
        for w in weights:
            x += attend(rms(x), w, *shared())
        return x

    def hits(depth):
        return lowered_for_metal(jax.jit(model).lower(WEIGHTS[:depth], X), fold=True)[1]

    assert hits(DEPTH) == hits(1)


@pytest.mark.parametrize("function", [two_stacks, pre_norm_step])
def test_layers_that_are_put_back_are_as_they_were(function, monkeypatch):
    monkeypatch.setattr(folding.Folded, "unfold", lambda *_: False)
    lowered = jax.jit(function).lower(WEIGHTS, X)
    plain, put_back = (lowered_for_metal(lowered, fold=fold)[0] for fold in (False, True))
    assert dataflow(put_back) == dataflow(plain)


# What a layer takes from its argument, and the shape and type of that in most layers and in one.
UNLIKE_ARGUMENTS = {
    "rows": (lambda w, i: w.at[i].get(mode="clip"), ((3, 8), "f4"), ((9, 8), "f4")),
    "window": (
        lambda w, i: lax.dynamic_slice(w, (i[1], i[0]), (4, 8)),
        ((5, 8), "f4"),
        ((12, 8), "f4"),
    ),
    "terms": (lambda w, i: w.sum(0), ((1, 8), "f4"), ((3, 8), "f4")),
    "dtype": (lambda w, i: w.astype("f4"), ((8,), "u1"), ((8,), "f2")),
}


@pytest.mark.parametrize("name", UNLIKE_ARGUMENTS)
def test_layers_that_differ_only_in_an_argument_keep_their_values(name):
    read, usual, odd = UNLIKE_ARGUMENTS[name]
    types = [odd if index == 5 else usual for index in range(DEPTH)]
    weights = [abs(normal(*shape, seed=n) * 3).astype(t) for n, (shape, t) in enumerate(types)]

    def model(x, indices, *weights):
        for w in weights:
            x = rms(x + read(w, indices))
        return x

    arguments = X, np.uint32([0, 8, 5, 2]), *weights
    jitted = jax.jit(model, keep_unused=True)
    (got,) = mps_opt.compile(jitted.lower(*arguments))(*arguments)
    np.testing.assert_allclose(np.array(got), jitted(*arguments), rtol=1e-5, atol=1e-6)


def test_each_copy_keeps_the_scope_of_its_layer():
    module, _ = lowered_for_metal(jax.jit(pre_norm).lower(WEIGHTS, X), fold=True)
    ops = body(entry_function(module)).operations
    for name in ("mlx.fast.scaled_dot_product_attention", "mlx.nn.silu"):
        scopes = [re.search(r"layer_(\d)", str(op.location))[1] for op in ops if op.name == name]
        assert scopes == list(map(str, range(DEPTH)))


def test_effects_happen_once_in_each_layer_and_in_order():
    seen = []

    def note(*_):
        seen.append(len(seen))
        return np.float32(len(seen))

    def counted(weights, x):
        for w in weights:
            x = rms(x @ w["q"]) * io_callback(note, jax.ShapeDtypeStruct((), np.float32))
        return x

    (got,) = mps_opt.compile(jax.jit(counted).lower([{"q": w["q"]} for w in WEIGHTS], X))(
        *(w["q"] for w in WEIGHTS), X
    )
    np.testing.assert_allclose(np.mean(np.array(got) ** 2), DEPTH**2, rtol=1e-3)
