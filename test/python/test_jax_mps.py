"""The custom calls of jax-mps, against the formulas that they stand for."""

import json

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest

import mps_opt
from mps_opt.checking.reference import run_on_xla
from mps_opt.ir.dtypes import MLIR_NAMES
from support.case import normal
from support.engines import count, run_on_mlx
from support.trees import assert_same


def calling(name, options, arrays, results):
    takes, gives = (
        [f"tensor<{''.join(f'{n}x' for n in x.shape)}{MLIR_NAMES[x.dtype]}>" for x in group]
        for group in (arrays, results)
    )
    xs, ys = (", ".join(f"%{c}{n}" for n in range(len(g))) for c, g in (("x", takes), ("y", gives)))
    parameters = ", ".join(f"%x{n}: {t}" for n, t in enumerate(takes))
    config = json.dumps(options).replace('"', r"\22")
    return f"""
    func.func @main({parameters}) -> ({", ".join(gives)}) {{
      {ys} = stablehlo.custom_call @mps.{name}({xs}) {{backend_config = "{config}"}}
        : ({", ".join(takes)}) -> ({", ".join(gives)})
      return {ys} : {", ".join(gives)}
    }}"""


def rms_norm(x, w):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 0.1) * w


def layer_norm(x, w, b):
    return rms_norm(x - x.mean(-1, keepdims=True), w) + b


def sdpa(q, k, v, mask):
    scores = q @ jnp.repeat(k, 2, 1).mT * 0.3
    scores = jnp.where(mask, scores, -jnp.inf) if mask.dtype == bool else scores + mask
    return jax.nn.softmax(scores) @ jnp.repeat(v, 2, 1)


def causal(q, k, v):
    return sdpa(q, k, v, jnp.tri(5, dtype=bool))


def rope(x, offset):
    angles = (offset + jnp.arange(x.shape[-2]))[:, None] * 0.5 * 100.0 ** -(jnp.arange(2) / 2)
    a, b, cos, sin = x[..., :2], x[..., 2:4], jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos, x[..., 4:]], -1)


X, W, B = normal(2, 3, 8), normal(8), normal(8, seed=1)
QKV = normal(1, 4, 5, 8), normal(1, 2, 5, 8), normal(1, 2, 5, 8, seed=1)
ROPE = {"dims": 4, "traditional": False, "base": 100.0, "rope_scale": 0.5}
# The call, its options, its formula, its arguments, how many have gradients, and our op.
CALLS = {
    "rms_norm": ("rms_norm", {"eps": 0.1}, rms_norm, (X, W), 2, "mps.rms_norm"),
    "layer_norm": ("layer_norm", {"eps": 0.1}, layer_norm, (X, W, B), 3, "mps.layer_norm"),
    "mask": (
        "sdpa",
        {"scale": 0.3},
        sdpa,
        (*QKV, np.tri(5, k=1, dtype=bool)),
        3,
        "mps.fused_attention",
    ),
    "bias": ("sdpa", {"scale": 0.3}, sdpa, (*QKV, normal(1, 1, 5, 5)), 3, "mps.fused_attention"),
    "causal": ("sdpa_causal", {"scale": 0.3}, causal, QKV, 3, "mps.fused_attention"),
    "rope": ("rope", ROPE, rope, (X, np.int32(3)), 1, "mps.rope"),
    "gelu": ("gelu", {}, jax.nn.gelu, (X,), 1, "mps.gelu"),
    "softmax": ("softmax", {"axis": -2}, lambda x: jax.nn.softmax(x, 1), (X,), 0, "mps.softmax"),
    "addmm": ("addmm", {}, lambda a, b, c: a @ b + c, (X, normal(8, 8), B), 0, "mps.addmm"),
}


@pytest.mark.parametrize("case", CALLS)
def test_forward_and_backward(case):
    name, options, formula, arrays, varying, op = CALLS[case]
    want, pullback = jax.vjp(lambda *xs: formula(*xs, *arrays[varying:]), *arrays[:varying])
    text = calling(name, options, arrays, [want])
    assert count(mps_opt.optimize(text), op) == 1
    assert_same([run_on_mlx(text, *arrays), run_on_xla(text, arrays)], [[want]] * 2)
    if varying:
        arrays = *arrays, normal(*want.shape, seed=7)
        gradients = list(pullback(arrays[-1]))
        text = calling(f"{name}_bwd", options, arrays, gradients)
        assert_same(run_on_mlx(text, *arrays), gradients, 1e-4)


@pytest.mark.parametrize("transpose", [0, 1])
def test_packed_weights(transpose):
    packed, x = mx.quantize(mx.array(normal(64, 64)), 32, 4), normal(3, 64)
    want = np.asarray(mx.quantized_matmul(mx.array(x), *packed, bool(transpose), 32, 4))
    arrays = [x, *map(np.asarray, packed)]
    options = {"transpose": transpose, "group_size": 32, "bits": 4}
    text = calling("quantized_matmul", options, arrays, [want])
    assert_same(run_on_mlx(text, *arrays), [want], 1e-4)
    assert "quantized_matmul" in mps_opt.compile(text, target="metal").source


@pytest.mark.parametrize("shape", [(2, 4, 3), (3, 4)])
@pytest.mark.parametrize("full", [False, True])
def test_factorisations(shape, full):
    a = normal(*shape)
    u, s, vt = jnp.linalg.svd(a, full_matrices=full)
    values, vectors = jnp.linalg.eigh(a @ a.mT)
    for name, options, x, want in [
        ("qr", {"full_matrices": full}, a, jnp.linalg.qr(a, "complete" if full else "reduced")),
        ("svd", {"full_matrices": full}, a, (s, u, vt)),
        ("svd", {}, a, (s,)),
        ("eigh", {"lower": full}, a @ a.mT, (vectors, values)),
    ]:
        text = calling(name, options, [x], want)
        for got in (run_on_mlx(text, x), run_on_xla(text, [x])):
            assert_same(list(map(np.abs, got)), list(map(np.abs, want)), 1e-3)


@pytest.mark.parametrize(
    ("options", "arrays"),
    [({"epsilon": 1}, (X, W)), ({"eps": "a"}, (X, W)), ([], (X, W)), ({}, (X,)), ({}, (X, X))],
)
def test_a_call_that_jax_mps_would_not_write_is_refused(options, arrays):
    with pytest.raises(mps_opt.UnsupportedError, match=r"3:\d+: @mps.rms_norm is not called as"):
        mps_opt.compile(calling("rms_norm", options, arrays, [X]))
