"""A training step as a whole: what it stores, in which order it runs, and what `explain` says."""

import io
import re
from unittest import mock

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from benchmarks import modelled
from benchmarks.workloads import WORKLOADS
from jax import lax

import mps_opt
from cases.gradients import attention, hidden, qkv, with_gradients
from mps_opt.compiler import PIPELINE, Options, load, translate
from mps_opt.passes.lower.query_blocks import query_blocks
from support.case import normal
from support.sources import assert_clean_under_ruff, imported

STANDALONE = Options(target="metal", standalone=True)


def shaped(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def lowered(function, *arguments, target="metal", **options):
    return mps_opt.jit(function, target=target, **options).lower(*arguments)


def deep_gradient(wrap=lambda layer: layer):
    def layer(x, w):
        for _ in range(4):
            x = jnp.tanh(x @ w)
        return x

    def loss(weights, x):
        for w in weights:
            x = wrap(layer)(x, w)
        return x.sum()

    return jax.grad(loss)


def test_checkpoints_save_memory():
    arguments = [shaped(32, 32)] * 12, shaped(8192, 32)
    kept = lowered(deep_gradient(), *arguments).cost
    redone = lowered(deep_gradient(jax.checkpoint), *arguments).cost
    assert redone.peak_bytes < 0.45 * kept.peak_bytes
    assert redone.flops > 1.2 * kept.flops


@pytest.mark.parametrize(("wrap", "is_paced"), [(jax.checkpoint, True), (lambda f: f, False)])
def test_a_step_with_checkpoints_is_held_to_its_plan(wrap, is_paced, monkeypatch):
    arguments = mps_opt.to_mlx(([np.eye(32, dtype="f")] * 2, np.ones((8192, 32), "f")))
    step = mps_opt.jit(deep_gradient(wrap), target="metal")
    cost, usual = step.lower(*arguments).cost, mx.get_memory_limit()
    monkeypatch.setattr(mx, "get_active_memory", lambda: 0)
    monkeypatch.setattr(mx, "set_memory_limit", limit := mock.Mock())
    step(*arguments)
    planned = int(1.25 * (cost.peak_bytes - cost.argument_bytes))
    assert limit.call_args_list == [mock.call(planned), mock.call(usual)] * is_paced


def test_huge_factors_of_a_cotangent_are_not_multiplied_together():
    """JAX runs this op by op, since some versions of XLA overflow on it themselves."""
    gradient = jax.grad(lambda x, w: (jax.nn.softmax(x) * 1e25 * w * 1e25).sum())
    x, w = normal(4, 8), normal(4, 8, seed=1) * np.float32(1e-30)
    found = mps_opt.jit(gradient, target="metal")(x, w)
    np.testing.assert_allclose(found / 1e20, gradient(x, w) / 1e20, atol=1e-5, equal_nan=False)


def test_the_blocks_of_any_length_are_few_and_hold_every_query():
    blocks = query_blocks(1 << 32, 1 << 32, causal=True, window=0)
    assert len(blocks) == 256 and blocks[-1].queries.stop == 1 << 32


def primitives_of(function, *arrays):
    """In the graph that `mx.compile` leaves of Metal's code. Nothing is evaluated."""
    source = translate(load(jax.jit(function).lower(*arrays)), STANDALONE).source
    assert_clean_under_ruff(source)
    graph = io.StringIO()
    mx.export_to_dot(graph, imported(source, compiled=True).main(*map(mx.array, arrays)))
    return re.findall(r'label ="(\w+)"', graph.getvalue())


def test_mlx_does_not_merge_a_checkpointed_layer_with_its_forward_pass():
    def products(wrap):
        function = lambda v, w, x: deep_gradient(wrap)([v, w], x)  # noqa: E731
        found = primitives_of(function, normal(4, 4), normal(4, 4), normal(3, 4))
        return found.count("Matmul") + found.count("AddMM")

    assert products(jax.checkpoint) == products(lambda layer: layer) + 4


def test_mlx_merges_the_forward_call_of_a_gradient_with_the_real_one():
    function = with_gradients(attention(), 0, 1, 2)
    assert primitives_of(function, *qkv(size=64), qkv(size=64)[0]).count("Softmax") == 1


def test_gradients_and_updates_are_not_left_until_last(monkeypatch):
    def step(weights, x):
        def loss(weights):
            h = x
            for w in weights:
                h = jnp.tanh(h @ w)
            return (h * h).sum()

        return [w - g / 8 for w, g in zip(weights, jax.grad(loss)(weights), strict=True)]

    def peak_bytes():
        arguments = [shaped(256, 256)] * 12, shaped(256, 256)
        cost = lowered(lambda *xs: step(*xs), *arguments, donate_argnums=0).cost
        return cost.peak_bytes - cost.argument_bytes

    scheduled = peak_bytes()
    arrays = [normal(256, 256, seed=seed) / 16 for seed in range(12)], normal(256, 256)
    got = mps_opt.jit(step, target="metal")(*arrays)
    np.testing.assert_allclose(np.array(got), np.array(step(*arrays)), atol=1e-3)
    steps = [each for each in PIPELINE["mlx"] if each.flag != "mlx-schedule"]
    monkeypatch.setitem(PIPELINE, "mlx", steps)
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", "0")
    assert scheduled < 0.8 * peak_bytes()


@pytest.mark.parametrize("target", ["metal", "cpu"])
def test_masked_attention_takes_memory_linear_in_the_length(target):
    def peak_bytes(length):
        x, mask = shaped(1, 4, length, 32), jax.ShapeDtypeStruct((length,), bool)
        function = with_gradients(attention(hidden(-1e30)), 0, 1, 2)
        return lowered(function, x, x, x, mask, x, target=target).cost.peak_bytes

    assert peak_bytes(4096) < 2.2 * peak_bytes(2048)


def test_a_scan_stacks_no_scores():
    def loss(x, weights):
        def layer(x, w):
            q, k, v = jnp.split((x @ w).reshape(1, 24, 3, 64), 3, 2)
            return x + jax.nn.dot_product_attention(q, k, v, is_causal=True)[:, :, 0], None

        return jnp.sum(lax.scan(layer, x, weights)[0] ** 2)

    stages = lowered(jax.grad(loss, 1), shaped(1, 24, 64), shaped(6, 64, 192))
    assert "24x24x" not in stages.mlx and "mlx.vjp.attention" in stages.mlx


REASONS = {
    "needed elsewhere, as they are for the gradient of a bias": (
        attention(lambda scores, bias: scores + bias),
        (0, 3),
    ),
    "such as dropout": (attention(weigh=lambda weights, noise: weights * (noise > 0)), (0, 1, 2)),
    "no soft cap": (attention(lambda scores, _: jnp.tanh(scores)), (0, 1, 2)),
}


@pytest.mark.parametrize("reason", REASONS)
def test_explain_gives_the_true_reason(reason):
    function, wanted = REASONS[reason]
    arrays = *qkv(), normal(4, 10, 10), qkv()[0]
    remarks = mps_opt.explain(jax.jit(with_gradients(function, *wanted)).lower(*arrays))
    assert any(r.pattern == "attention_gradient" and reason in r.message for r in remarks)
    assert "is not over the axis" not in str(remarks)


def test_a_hand_written_graph_is_priced_like_ours(monkeypatch):
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "never")
    workload = WORKLOADS["lora-step"].make(True)
    ours = modelled.cost_of_ours(workload)
    by_hand = modelled.cost_of_run(workload.by_hand(), differentiates=True)
    assert ours.flops == pytest.approx(by_hand.flops, rel=0.1)
    assert ours.launches == pytest.approx(by_hand.launches, rel=0.15)
