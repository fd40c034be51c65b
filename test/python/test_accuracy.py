"""How `mps-run --check` judges programs in 16 bits, and results that are NaN."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from mps_opt.checking.accuracy import StrictReference
from mps_opt.checking.engine import run_on_mlx
from mps_opt.checking.jitter import NO_ERRORS
from mps_opt.checking.reference import inlined
from mps_opt.checking.widening import widen
from mps_opt.checking.xla import compile_on_xla
from mps_opt.dialects import mlx
from mps_opt.ir.context import working_on
from mps_opt.ir.dtypes import BF16
from mps_opt.passes.lower.driver import LOWERINGS
from mps_opt.registry import import_submodules
from mps_opt.tools import run
from support.case import normal
from support.tools import run_tool

X, WEIGHTS = normal(16, 32, dtype=BF16), (normal(6, 5, 32, 32) / 32**0.5).astype(BF16)


def transformer(x, weights, activation=jax.nn.silu, gain=1):
    def norm(x):
        return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5) * gain

    def layer(x, w):
        h = norm(x)
        x += jax.nn.softmax((h @ w[0]) @ (h @ w[1]).T / 6) @ (h @ w[2])
        return x + activation(norm(x) @ w[3]) @ w[4], None

    return lax.scan(layer, x, weights)[0]


@pytest.fixture(scope="module")
def reference():
    return StrictReference(jax.jit(transformer).lower(X, WEIGHTS), [X, WEIGHTS])


@pytest.mark.parametrize("options", [{"optimize": False}, {"target": "cpu"}, {"target": "metal"}])
def test_a_right_transformer_passes(reference, options):
    assert not reference.differences(run_on_mlx(reference.module, reference.arrays, **options))


@pytest.mark.parametrize("planted", [{"activation": jax.nn.gelu}, {"gain": 1.05}])
def test_a_slightly_different_transformer_fails(reference, planted):
    other = jax.jit(lambda x, w: transformer(x, w, **planted)).lower(X, WEIGHTS)
    assert reference.differences(run_on_mlx(other, [X, WEIGHTS]))


def test_the_tool_names_the_planted_op(monkeypatch):
    import_submodules("mps_opt.passes.lower.ops")
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", "0")
    monkeypatch.setitem(LOWERINGS, "mps.silu", LOWERINGS["mps.silu"]._replace(function=mlx.nn_gelu))
    text = jax.jit(lambda x, w: jax.nn.silu(x @ w) @ w).lower(X, WEIGHTS[0, 0]).as_text()
    outcome = run_tool("--check", stdin=text, main=run.main)
    assert outcome.status == 1
    assert "mps.silu is the first op to diverge" in outcome.errors


def test_widening_keeps_written_roundings_and_the_ops_that_read_bits():
    def function(x):
        bits = lax.bitcast_convert_type(x.astype(BF16), np.int16)
        spectrum = abs(jnp.fft.rfft(x))
        return x + 1e-10 - x, x.astype(BF16).astype(np.float32), bits, spectrum, jnp.sort(x)

    x = normal(8)
    module = inlined(jax.jit(function).lower(x))
    with working_on(module):
        widen(module)
    small, *others = compile_on_xla(module)(x, *NO_ERRORS)
    np.testing.assert_allclose(small, 1e-10, rtol=1e-4)
    for got, want in zip(others, jax.jit(function)(x)[1:], strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "warning"),
    [
        (
            lambda x: jnp.sqrt(-1 - abs(x)),
            "is NaN in 512 of 512 places, so nothing was checked",
        ),
        (lambda x: jnp.sqrt(x - 1), "of 512 places, which tests little"),
    ],
)
def test_nan_results_are_reported(function, warning):
    outcome = run_tool("--check", stdin=jax.jit(function).lower(X).as_text(), main=run.main)
    assert outcome.status == 0
    assert warning in outcome.errors
