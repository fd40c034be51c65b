"""`mps_opt.explain`, and fusions that read the arrays that a function closes over."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mps_opt
from mps_opt.passes.stablehlo.fusion import softmax as softmax_patterns
from support.case import normal


def eps_outside(x):
    return x / (jnp.sqrt((x * x).mean(-1, keepdims=True)) + 1e-3)


def test_near_miss_is_reported_once_at_the_users_line():
    lowered = jax.jit(lambda x, w: eps_outside(x) * w).lower(normal(4, 8), normal(8))
    (remark,) = (each for each in mps_opt.explain(lowered) if each.pattern != "kernel")
    line = inspect.getsourcelines(eps_outside)[1] + 1
    assert str(remark) == "rms_norm declined: eps is added outside the square root"
    assert remark.source.startswith(f"{__file__}:{line}:")


def test_repeated_layers_print_once_with_a_count():
    def layers(x):
        for _ in range(3):
            x = jax.nn.softmax(x)
        return x

    assert str(mps_opt.explain(jax.jit(layers).lower(normal(4, 8)))).endswith("softmax fused (x3)")


@pytest.mark.parametrize(("features", "notes"), [(64, 0), (48, 1)])
def test_head_sizes_without_a_metal_kernel_get_a_note(features, notes):
    arrays = [normal(1, 16, 2, features)] * 3
    remarks = mps_opt.explain(jax.jit(jax.nn.dot_product_attention).lower(*arrays))
    assert [remark.kind for remark in remarks] == ["fused"] + ["note"] * notes


def test_exception_in_a_matcher_is_not_swallowed(monkeypatch):
    monkeypatch.setattr(softmax_patterns, "find_softmax", lambda factors: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        mps_opt.optimize(jax.jit(jax.nn.softmax).lower(normal(4, 8)))


def attention_with(angles, mask):
    cos, sin = (jnp.asarray(f(angles), jnp.float32) for f in (np.cos, np.sin))

    def attend(x):
        a, b = jnp.split(x, 2, -1)
        q = jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)
        return jax.nn.softmax(jnp.where(mask, q @ x.T / 8, -1e9)) @ x

    return attend


def test_closed_over_tables_and_masks_are_read_and_never_mixed_up():
    x, causal = normal(256, 64), np.tri(256, dtype=bool)
    for base, mask in [(1e4, causal), (500.0, causal.T)]:
        attend = attention_with(np.outer(np.arange(256), base ** (-np.arange(32) / 32)), mask)
        compiled = mps_opt.jit(attend)
        source = compiled.lower(x).source
        assert f"base={base}" in source
        assert ('mask="causal"' in source) == (mask is causal)
        np.testing.assert_allclose(compiled(x), jax.jit(attend)(x), atol=2e-4)
