"""A quick share of the perturbed fusions, and the faults that such programs have shown."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mps_opt
from mps_opt.dialects import derivatives
from mps_opt.ir.dtypes import BF16, F16, F32
from perturbing import Program, fault, perturbed
from support.case import integers, normal
from support.engines import count, run_on_mlx

TAILS = np.float32([-110, -40, -17, -6, -1, 0, 2, 25])
# Each of these was once flagged.
FLAGGED = [140, 589, 1880, 2523, 2726, 2825, 2996, 3095, 3435, 3570, 3742, 4231, 4418, 4850]


@pytest.mark.parametrize("seed", [*range(60), *FLAGGED])
def test_perturbed_fusion_is_as_accurate_as_xla(seed):
    program = perturbed(seed)
    assert not fault(program, ("cpu", "metal")[seed // 20 % 2]), program.description


def attention(on_scores, dtype):
    def program(q, k, v):
        scores = on_scores(jnp.einsum("hqd,hkd->hqk", q, k) * 0.125, k)
        return jax.nn.softmax(scores).astype(dtype) @ v

    q, k, v = (normal(2, 10, 64, dtype=dtype, seed=seed) for seed in range(3))
    k[:, 4] = 0
    return program, q, k, v


def rotation(cos_and_sin):
    def program(x, start):
        (a, b), (cos, sin) = jnp.split(x, 2, -1), cos_and_sin(start)
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    return program, normal(2, 4, 16), np.int32(128_000)


def waves(angles, module=jnp):
    return module.cos(angles).astype(F32), module.sin(angles).astype(F32)


def tempered(x):
    weights = jnp.exp((x.astype(F32) - x.astype(F32).max(-1, keepdims=True)) * 1e6)
    return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)


def masked_loss(x, labels):
    logits = jnp.where(labels[:, None] > 0, x, -1e9)
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], -1)


def mean_loss(x, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], -1).mean()


def zero_point(x, codes, zeros, scales):
    return x @ ((codes.astype(BF16) - zeros.astype(BF16)) * scales)


def small_bias(x, w):
    unit = jax.nn.standardize(x.astype(F32))
    return (unit * w + 1e-3 - w).astype(x.dtype)


def by_hand(x, peak=lambda x: x.max(-1, keepdims=True)):
    weights = jnp.exp(x - peak(x))
    return weights / weights.sum(-1, keepdims=True)


def backward(function):
    return lambda x, g: jax.vjp(function, x)[1](g)[0]


def inverse_of_backward(function):
    return lambda x, g: 1 / backward(function)(x, g)


FREQUENCIES = 1e4 ** (-np.arange(8) / 8)
MASKED = normal(3, 5) - np.float32([[1e9], [0], [0]])
ROWS = np.arange(10)[:, None] < 7
# The op that must still be fused, if any, then the program and its arguments.
KNOWN = {
    "epsilon": ("sigmoid", lambda x: jnp.log(jax.nn.sigmoid(x) + 1e-12), TAILS),
    "epsilon_inside": ("", lambda x: jnp.log(0.5 * (1 + jnp.tanh(x / 2)) + 1e-4), TAILS),
    "floor": ("silu", lambda x: 1 / jnp.minimum(jax.nn.silu(x), -1e-9), TAILS),
    "clamp": ("", lambda x: 1 / (1 + jnp.exp(-jnp.maximum(x, -30))), TAILS),
    "wide_floor": (
        "softplus",
        lambda x: 1 / (jax.nn.softplus(x).astype(F32) + 1e-4),
        TAILS.astype(BF16),
    ),
    "wide_factor": (
        "",
        lambda x: x * jax.nn.sigmoid(x.astype(BF16).astype(F32) * 1.0),
        TAILS + 0.01,
    ),
    "tail_of_gelu": ("", lambda x: jnp.log(-jax.nn.gelu(x, approximate=False)), TAILS[2:5] / 2),
    "tail_of_its_gradient": (
        "",
        lambda x: 1 / jax.grad(lambda x: jax.nn.gelu(x, approximate=False).sum())(x),
        TAILS[2:5] / 2,
    ),
    "wide_mask": (
        "fused_attention",
        *attention(lambda s, k: jnp.where(ROWS, (s + k[0, :, 0]).astype(F32), -1e9), F16),
    ),
    "wide_bias": (
        "fused_attention",
        *attention(lambda s, k: jnp.where(ROWS.T, s, -1e9) + np.arange(900, 910, dtype=F32), BF16),
    ),
    "wide_divisor": (
        "fused_attention",
        *attention(lambda s, k: s / (abs(k.astype(F32)).max(-1) + 1e-9)[:, None], F16),
    ),
    "wide_temperature": ("softmax", tempered, normal(3, 8, dtype=F16)),
    "softmax_nearly_one": (
        "softmax_gradient",
        *(backward(by_hand), np.float32([[0, 9, -1], [0, 1, 15], [25, 0, 2]]), normal(3, 3)),
    ),
    "softmax_of_one_class": (
        "softmax_gradient",
        inverse_of_backward(by_hand),
        *(np.float32([[0, 1, 1e3]]), np.float32([[-1, 1, 2]])),
    ),
    "wide_constant": ("layer_norm", small_bias, normal(3, 8, dtype=BF16), np.ones(8, BF16)),
    "rounded_frequencies": (
        "",
        *rotation(
            lambda start: waves(
                (start + jnp.arange(4.0))[:, None] * (1e4 ** (-jnp.arange(8) / 8)).astype(BF16)
            )
        ),
    ),
    "tables_in_float64": (
        "",
        *rotation(lambda _: waves(np.outer(np.arange(128_000, 128_004), FREQUENCIES), np)),
    ),
    "masked_row": ("cross_entropy", masked_loss, normal(3, 5), np.int32([0, 1, 4])),
    "masked_row_in_a_mean": ("cross_entropy", mean_loss, MASKED, np.int32([0, 1, 4])),
    "gradient_of_a_masked_row": (
        "cross_entropy_gradient",
        *(jax.grad(mean_loss), MASKED, np.int32([0, 1, 4])),
    ),
    "zero_point": (
        "quantized_matmul",
        zero_point,
        abs(normal(2, 4096, dtype=BF16)),
        integers(100, 150, 4096, 4, dtype=np.uint8),
        np.uint8([123, 125, 127, 121]),
        np.array([1.3e-3, 1.7e-3, 1.1e-3, 1.9e-3], BF16),
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_fault(name):
    op, function, *arrays = KNOWN[name]
    traced = jax.jit(function, keep_unused=True).trace(*arrays)
    assert not op or count(mps_opt.optimize(traced.lower()), f"mps.{op}") == 1
    for target in ("cpu", "metal"):
        assert not fault(Program(name, traced, arrays, ""), target)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("sigmoid", lambda x: jnp.where(x < 0, jnp.exp(-abs(x)), 1) / (1 + jnp.exp(-abs(x)))),
        ("softplus", lambda x: jnp.where(x > 0, x + jnp.log1p(jnp.exp(-x)), jnp.log1p(jnp.exp(x)))),
    ],
)
def test_a_proof_follows_both_signs(op, function):
    assert count(mps_opt.optimize(jax.jit(function).lower(TAILS)), f"mps.{op}") == 1


@pytest.mark.parametrize("target", ["cpu", "metal"])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("silu", jax.nn.silu),
        ("gelu", jax.nn.gelu),
        ("gelu", lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2),
    ],
)
def test_a_gradient_that_vanishes_is_positive_zero(op, function, target):
    arrays = np.float32([-1e3, -1e3, -1e15, -1e15]), np.float32([2, -2, 2, -2])
    lowered = jax.jit(backward(function)).lower(*arrays)
    assert count(mps_opt.optimize(lowered), f"mps.{op}_gradient") == 1
    (got,) = run_on_mlx(lowered.as_text(), *arrays, target=target)
    assert np.asarray(got).tobytes() == np.asarray(lowered.compile()(*arrays)).tobytes()


@pytest.mark.parametrize(("function", "refined"), [(by_hand, True), (jax.nn.softmax, False)])
def test_only_a_gradient_through_the_maximum_is_refined(function, refined):
    text = str(mps_opt.optimize(jax.jit(backward(function)).lower(MASKED, MASKED)))
    assert count(text, "mps.softmax_gradient") == 1
    assert ("refined = true" in text) == refined


@pytest.mark.parametrize(
    ("peak", "fuses"),
    [
        (lambda x: x.max(-1, keepdims=True), True),
        (lambda x: x.max(-1, keepdims=True).astype(BF16).astype(F32), False),
        (lambda x: x.astype(BF16).max(-1, keepdims=True).astype(F32), False),
    ],
)
def test_a_maximum_that_is_rounded_alone_keeps_its_overflow(peak, fuses):
    x = np.float32([[0, 1, 2], [0, 1, 2**20 + 1000]])
    lowered = jax.jit(lambda x: by_hand(x, peak)).lower(x)
    assert count(mps_opt.optimize(lowered), "mps.softmax") == fuses
    (got,) = run_on_mlx(lowered.as_text(), x)
    assert np.isnan(got).any(-1).tolist() == [False, not fuses]


PLANTED = {
    "sign_of_zero": lambda x, g, sigmoid: g * (sigmoid(x) * (1 + x * sigmoid(-x))),
    "epsilon": lambda x, g, sigmoid, silu=derivatives.silu: silu(x, g, sigmoid) + 1e-4,
    "factor": lambda x, g, sigmoid, silu=derivatives.silu: silu(x, g, sigmoid) * 1.05,
}


@pytest.mark.parametrize("target", ["cpu", "metal"])
@pytest.mark.parametrize("dtype", [F32, F16])
@pytest.mark.parametrize("name", PLANTED)
def test_the_judge_finds_a_planted_fault(name, dtype, target, monkeypatch):
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", "0")
    arrays = [np.array([-1e3, -6, 2], dtype), np.ones(3, dtype)]

    def judged():
        function = inverse_of_backward(lambda x: jax.nn.silu(x.astype(F32)).astype(dtype))
        return fault(Program(name, jax.jit(function).trace(*arrays), arrays, "1/x"), target)

    assert not judged()
    monkeypatch.setattr(derivatives, "silu", PLANTED[name])
    assert judged()
