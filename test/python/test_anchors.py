"""A fusion is tried only below its rare op, and fuses there all that it would anywhere."""

import jax
import jax.numpy as jnp
import pytest

from mps_opt.compiler import load
from mps_opt.dialects.hlo import Tensor
from mps_opt.ir.context import working_on
from mps_opt.passes.patterns import patterns_in
from mps_opt.passes.stablehlo.fusion import fuse_with
from mps_opt.rewrite.anchors import Paths, Stretch
from mps_opt.rewrite.driver import Pattern, apply_patterns
from mps_opt.rewrite.report import Report
from respelling import FORMULAS, respell
from support.case import normal

NEAR_AN_EXPONENTIAL = (Stretch(("exponential",), ("add",), 2),)
SUM_OF_THAT = (*NEAR_AN_EXPONENTIAL, Stretch(("reduce",), ("negate",), 1))


@pytest.mark.parametrize(
    ("anchor", "path", "holds"),
    [
        (NEAR_AN_EXPONENTIAL, "exponential", True),
        (NEAR_AN_EXPONENTIAL, "exponential reshape add convert add transpose", True),
        (NEAR_AN_EXPONENTIAL, "exponential add add add", False),
        (NEAR_AN_EXPONENTIAL, "exponential negate", False),
        (NEAR_AN_EXPONENTIAL, "exponential reduce add", False),
        (SUM_OF_THAT, "exponential add add reduce negate", True),
        (SUM_OF_THAT, "exponential add", False),
        (SUM_OF_THAT, "exponential add add add reduce", False),
        (SUM_OF_THAT, "exponential reduce negate negate", False),
        (SUM_OF_THAT, "tanh reduce", False),
    ],
)
def test_an_anchor_holds_at_the_end_of_its_path(anchor, path, holds):
    paths, bits = Paths([NEAR_AN_EXPONENTIAL, SUM_OF_THAT]), 0
    for name in path.split():
        bits = paths.after(name, bits)
    assert bool(bits & paths.field(anchor)) == holds


def fused(source, patterns):
    module = load(source)
    with working_on(module):
        fuse_with(module, patterns, Report())
    return str(module)


def assert_anchors_lose_nothing(source):
    patterns = patterns_in("fusion")
    assert fused(source, patterns) == fused(source, [p._replace(anchor=()) for p in patterns])


@pytest.mark.parametrize("seed", range(3 * len(FORMULAS)))
def test_anchors_lose_no_respelling(seed):
    assert_anchors_lose_nothing(respell(seed).text)


@pytest.mark.parametrize("activation", [jax.nn.gelu, jax.nn.silu, jax.nn.log_softmax])
def test_anchors_lose_nothing_of_a_backward_pass(activation):
    def loss(x, w):
        h = jax.nn.standardize(x) * w[0]
        return activation(jax.nn.softmax(h @ w @ h.T) @ h + x).var()

    assert_anchors_lose_nothing(jax.jit(jax.grad(loss, (0, 1))).lower(normal(32, 8), normal(8, 8)))


def test_a_later_sweep_tries_only_the_ops_near_a_change():
    def chain(x):
        x = jnp.exp(x) * x
        for _ in range(100):
            x = jnp.exp(x) + x
        return x

    tried = []
    anchor = (Stretch(("exponential",), ("add", "multiply"), 1),)
    watch = Pattern("watch", ("stablehlo.add",), 1, lambda op: tried.append(1), anchor=anchor)
    drop = Pattern("drop", ("stablehlo.multiply",), 1, lambda op: Tensor(op.operands[0]))
    module = load(jax.jit(chain).lower(normal(4)))
    with working_on(module):
        assert apply_patterns(module, [watch, drop], Report())
    assert 100 < len(tried) < 150
