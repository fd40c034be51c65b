"""Layers as PyTorch/XLA and torch-mlir spell them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from support.case import Case, normal

# The rational approximation of Eigen and XLA, in powers of x², highest first.
OVER = [-2.72614225801306e-10, 2.77068142495902e-08, -2.10102402082508e-06, -5.69250639462346e-05]
OVER += [-7.34990630326855e-04, -2.95459980854025e-03, -1.60960333262415e-02]
UNDER = [-1.45660718464996e-05, -2.13374055278905e-04, -1.68282697438203e-03]
UNDER += [-7.37332916720468e-03, -1.42647390514189e-02]


def gelu(x, clamp=lambda x: jax.lax.clamp(-4.0, x, 4.0), over=OVER, outer=lambda erf: erf):
    def horner(coefficients):
        return functools.reduce(lambda sum, c: sum * (t * t) + c, coefficients, jnp.zeros_like(t))

    t = clamp(x * 0.7071067811865476)
    return x * 0.5 * (outer(t * horner(over) / horner(UNDER)) + 1)


def layer_norm(shape, statistics=False):
    rows, features = f"tensor<{shape}xf32>", f"tensor<{shape.split('x')[1]}xf32>"
    types = f"{rows}, {features}, {features}" if statistics else rows
    return f"""
    func.func @main(%x: {rows}, %w: tensor<8xf32>) -> ({types}) {{
      %ones = stablehlo.constant dense<1.0> : {features}
      %zeros = stablehlo.constant dense<0.0> : {features}
      %n:3 = "stablehlo.batch_norm_training"(%x, %ones, %zeros)
        {{epsilon = 0.01 : f32, feature_index = 1 : i64}}
        : ({rows}, {features}, {features}) -> ({rows}, {features}, {features})
      %ws = stablehlo.broadcast_in_dim %w, dims = [2] : (tensor<8xf32>) -> {rows}
      %y = stablehlo.multiply %n#0, %ws : {rows}
      return %y{", %n#1, %n#2" * statistics} : {types}
    }}"""


def attend(q, k, v, mask, hide=jnp.add):
    scores = hide(q @ k.mT / 8, mask)
    dead = ~jnp.any(~(scores.astype(jnp.float64) == -jnp.inf), axis=-1, keepdims=True)
    return jnp.where(dead, 0, jax.nn.softmax(scores)) @ v


X = np.r_[normal(64) * 3, 0, 1e-20, -30, 1e30, np.inf, np.nan].astype(np.float32)
Q, K, V = (normal(2, 3, 5, 4, seed=seed) for seed in range(3))
VISIBLE = np.tri(5, k=-1, dtype=bool)
BIAS = np.where(VISIBLE, normal(5, 5), -np.inf).astype(np.float32)
SPOILED = Q.copy()
SPOILED[1, 2, 0, 3] = np.nan
ONLY_ATTENTION = {"fused": {"mps.fused_attention": 1, "mps.addmm": 0}, "calls": {"mlx.matmul": 0}}

CASES = [
    Case("gelu", gelu, (X,), fused={"mps.gelu": 1}),
    Case(
        "gelu_by_min_and_max",
        functools.partial(
            gelu, clamp=lambda x: jnp.clip(x, -4, 4), outer=lambda y: jax.lax.clamp(-1.0, y, 1.0)
        ),
        (X,),
        fused={"mps.gelu": 1},
    ),
    Case(
        "nearly_gelu",
        functools.partial(gelu, over=[*OVER[:-1], OVER[-1] * 1.0001]),
        (X[:64],),
        fused={"mps.gelu": 0},
    ),
    Case("layer_norm", layer_norm("1x6x8"), (normal(1, 6, 8), normal(8)), {"mps.layer_norm": 1}),
    Case("layer_norm_with_statistics", layer_norm("1x6x8", True), (normal(1, 6, 8), normal(8))),
    Case("batch_norm", layer_norm("2x6x8"), (normal(2, 6, 8), normal(8)), {"mps.layer_norm": 0}),
    Case("attention", attend, (Q, K, V, BIAS), x64=True, **ONLY_ATTENTION),
    Case("attention_with_a_nan", attend, (SPOILED, K, V, BIAS), x64=True, **ONLY_ATTENTION),
    Case(
        "attention_by_select",
        functools.partial(attend, hide=lambda scores, mask: jnp.where(mask, scores, -jnp.inf)),
        (Q, K, V, VISIBLE),
        x64=True,
        **ONLY_ATTENTION,
    ),
    Case(
        "attention_without_a_mask",
        functools.partial(attend, mask=None, hide=lambda scores, _: scores),
        (Q, K, V),
        x64=True,
        **ONLY_ATTENTION,
    ),
]
