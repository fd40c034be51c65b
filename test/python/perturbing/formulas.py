"""The fusions as models write them, in mixed precision and on inputs from the tails.

A function takes a speller, and gives a program and its arguments.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

F32 = np.float32


def _tails(s):
    sizes = np.r_[0, 1e-4, 0.1, 0.5, 1:10, 12, 15, 18, 22, 30, 50, 80, 120, 1e3]
    return (np.outer([1, -1], sizes) * s.values.uniform(1, 1.1, sizes.shape)).astype(s.dtype)


def _logits(s):
    rows = np.array([[1], [10], [30], [0.01], [1], [1]])
    offsets = np.array([[0], [0], [0], [0], [300], [-1e4]])
    return (s.values.standard_normal((6, 16)) * rows + offsets).astype(s.dtype)


def activation(s):
    function = s.pick(
        *(jax.nn.sigmoid, jax.nn.silu, jax.nn.softplus, jax.nn.gelu, jax.nn.log_sigmoid),
        lambda x: 1 / (1 + jnp.exp(-x)),
        lambda x: x / (1 + jnp.exp(-x)),
        lambda x: jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-abs(x))),
        lambda x: x * (1 + lax.erf(x / 2**0.5)) / 2,
        lambda x: jnp.logaddexp(x, x[::-1] / 2),
    )
    return lambda x: function(s.wide(x)).astype(s.pick(x.dtype, F32)), [_tails(s)]


def gelu_with_its_tail(s):
    """MLX's GELU has an absolute error, so the tail is promised only to an op that magnifies it."""
    function = s.pick(
        lambda x: jax.nn.gelu(x, approximate=False),
        jax.grad(lambda x: jax.nn.gelu(x, approximate=False).sum()),
        lambda x: x * jax.nn.sigmoid(1.5957691216 * (x + 0.044715 * x**3)),
    )
    return lambda x: jnp.log(abs(function(s.wide(x)))), [_tails(s)]


def softmax(s):
    temperature = s.pick(0.7, 1e-5, 1e4)

    def tempered(x):
        weights = jnp.exp((x - x.max(-1, keepdims=True)) / temperature)
        return weights / weights.sum(-1, keepdims=True)

    function = s.pick(
        jax.nn.softmax, jax.nn.log_softmax, tempered, lambda x: jax.nn.logsumexp(x, -1)
    )
    return lambda x: function(s.wide(x)).astype(x.dtype), [_logits(s)]


def cross_entropy(s):
    def picked(x, labels):
        return jnp.take_along_axis(x, labels[:, None], -1)[:, 0]

    def program(x, keep, labels):
        x = s.wide(x)
        x = jnp.where(keep, x, s.pick(-6e4, jnp.finfo(x.dtype).min)) if s.pick(True, False) else x
        return s.one_of(
            lambda: -picked(jax.nn.log_softmax(x), labels),
            lambda: picked(jax.nn.log_softmax(x), labels) / -6,
            lambda: jax.nn.logsumexp(x, -1) - picked(x, labels),
        )

    keep = np.arange(16) < np.array([[0], [16], [9], [16], [0], [16]])
    return program, [_logits(s), keep, s.values.integers(0, 9, 6, np.int32)]


def norm(s):
    centred, eps = s.pick(True, False), s.pick(1e-5, 1e-12)

    def program(x, w, b):
        dtype, x = x.dtype, s.wide(x)
        x = x - x.mean(-1, keepdims=True) if centred else x
        unit = x * lax.rsqrt(s.pick(jnp.mean, jnp.sum)(x * x, -1, keepdims=True) + eps)
        scaled = unit.astype(s.pick(dtype, unit.dtype)) * w
        return (scaled + b if centred else scaled).astype(dtype)

    x = s.values.standard_normal((4, 24)) * np.array([[1], [100], [1e-3], [0]])
    weights = s.values.standard_normal((2, 24)).astype(s.pick(s.dtype, s.dtype, F32))
    return program, [x.astype(s.dtype), *weights]


def attention(s):
    queries, head = s.pick(1, 12), s.pick(16, 64)

    def mask(scores, keep, *_):
        fill = s.pick(-1e4, jnp.finfo(scores.dtype).min, *[-1e9] * (scores.dtype != np.float16))
        if s.pick(True, False):
            return jnp.where(keep, scores, fill)
        return scores + jnp.where(keep, 0, fill).astype(scores.dtype)

    steps = s.random.sample(
        [
            mask,
            lambda scores, keep, bias, k: scores + bias,
            lambda scores, *_: scores.astype(F32),
            lambda scores, *_: scores + (jnp.arange(12, dtype=F32) + 2000) * 0.707,
            lambda scores, keep, bias, k: scores / (abs(k.astype(F32)).sum(-1) + 1e-8)[:, :, None],
        ],
        s.pick(1, 2, 3, 3),
    )

    def program(q, k, v, keep, bias):
        wide = s.pick(None, None, F32)
        scores = jnp.einsum("bhqd,bhkd->bhqk", q, k, preferred_element_type=wide) / 8
        for step in steps:
            scores = step(scores, keep, bias, k)
        return jax.nn.softmax(scores).astype(v.dtype) @ v

    k = s.normal(2, 2, 12, head)
    k[:, :, 3] = 0
    keep = (np.arange(12) < np.array([[9], [s.pick(0, 5)]]))[:, None, None]
    bias = s.normal(2, queries, 12) * np.array(s.pick(1, 8), s.dtype)
    return program, [s.normal(2, 2, queries, head), k, s.normal(2, 2, 12, head), keep, bias]


def rope(s):
    start, base = s.pick(0, 3000, 127_000), s.pick(1e4, 5e5)
    exact = base ** (-np.arange(0, 16, 2) / 16)

    def from_positions(x, offset, given):
        frequencies = s.pick(given, exact.astype(F32), base ** (-jnp.arange(0, 16, 2) / 16))
        frequencies = jnp.asarray(frequencies).astype(s.pick(F32, F32, x.dtype, jnp.bfloat16))
        angles = (offset + jnp.arange(8)).astype(F32)[:, None] * frequencies.astype(F32)
        return jnp.cos(angles), jnp.sin(angles)

    def from_tables(*_):
        angles = np.outer(np.arange(start, start + 8), exact)
        return np.cos(angles).astype(F32), np.sin(angles).astype(F32)

    def program(x, offset, given):
        wide = s.wide(x)
        waves = s.pick(from_positions, from_positions, from_tables)(x, offset, given)
        (a, b), (cos, sin) = jnp.split(wide, 2, -1), (w.astype(wide.dtype) for w in waves)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)

    return program, [s.normal(2, 8, 16), np.int32(start), exact.astype(F32)]


def dense(s):
    def program(x, w, b):
        return (jnp.dot(x, w, preferred_element_type=s.pick(None, F32)) + b).astype(x.dtype)

    return program, [s.normal(4, 16), s.normal(16, 8), s.normal(8).astype(s.pick(s.dtype, F32))]


def quantized(s):
    groups, form = s.pick(1, 8), s.pick("zero point", "offset", "signed")

    def program(x, codes, zeros, scales):
        weights = codes.astype(s.pick(x.dtype, scales.dtype))
        if form == "zero point":
            weights = weights - zeros.astype(weights.dtype)
        weights = weights * scales - scales[::-1] * 120 if form == "offset" else weights * scales
        return x @ weights.astype(x.dtype).reshape(-1, 8)

    zeros = s.values.integers(110, 146, (groups, 1, 8))
    codes = np.clip(np.round(s.values.normal(zeros, 40, (groups, 2048 // groups, 8))), 0, 255)
    codes = (codes - 128).astype(np.int8) if form == "signed" else codes.astype(np.uint8)
    scales = s.values.uniform(1, 2, zeros.shape) * s.pick(1e-3, 1e-3, 1e-6)
    scales = scales.astype(s.pick(s.dtype, F32))
    return program, [abs(s.normal(2, 2048)), codes, zeros.astype(np.uint8), scales]


def packed(s):
    """Fields of words, with a scale for each group, in a product, a lookup or a stack."""
    use, has_zeros = s.pick("product", "lookup", "experts"), s.pick(True, False)

    def program(x, words, zeros, scales, rows):
        codes = (words[..., None] >> np.arange(0, 32, 4, dtype=np.uint32)) & np.uint32(15)
        weights = codes.reshape(8, 4, 64).astype(s.pick(x.dtype, scales.dtype))
        weights = (weights - zeros) * scales if has_zeros else weights * scales - scales[::-1] * 8
        weights = weights.astype(x.dtype).reshape(8, 256)
        if use == "experts":
            return jnp.einsum("ek,enk->en", x, weights.reshape(2, 4, 256))
        return weights[rows] if use == "lookup" else x @ weights.T

    words = s.values.integers(0, 1 << 32, (8, 32), np.uint32)
    scales = s.values.uniform(1, 2, (8, 4, 1)) * s.pick(1e-2, 1e-2, 1e-6)
    scales = scales.astype(s.pick(s.dtype, F32))
    zeros = s.values.integers(6, 10, scales.shape).astype(s.dtype)
    return program, [abs(s.normal(2, 256)), words, zeros, scales, np.int32([5, 0, 7])]


def pytorch_erf(s):
    """A quotient of polynomials, alone or in a GELU."""
    over = [0.00022905065861350646, 0.0034082910107109506, 0.050955695062380861]
    over += [0.18520832239976145, 1.128379143519084]
    under = [-1.1791602954361697e-7, 0.000023547966471313185, 0.0010179625278914885]
    under += [0.014070470171167667, 0.11098505178285362, 0.49746925110067538, 1.0]

    def erf(x):
        x = jnp.clip(x, -3.7439211627767994, 3.7439211627767994)
        return x * _horner(over, x * x) / _horner(under, x * x)

    function = s.pick(erf, lambda x: x * 0.5 * (1 + erf(x * 0.5**0.5)))
    return lambda x: function(x.astype(F32)).astype(x.dtype), [_tails(s)]


def _horner(coefficients, x):
    return functools.reduce(lambda y, c: y * x + c, coefficients)


def pytorch_attention(s):
    """A query that sees no key gives zeros."""

    def program(q, k, v, keep):
        scores = s.wide(jnp.einsum("hqd,hkd->hqk", q * 0.5, k * 0.25))
        scores += jnp.where(keep, 0, -jnp.inf).astype(scores.dtype)
        is_dead = (scores == -jnp.inf).all(-1, keepdims=True)
        return jnp.where(is_dead, 0, jax.nn.softmax(scores)).astype(v.dtype) @ v

    keep = np.arange(12) < np.arange(12)[:, None]
    return program, [*(s.normal(2, 12, 64) for _ in range(3)), keep]


def plain_attention(s):
    """As it is trained: with gradients that fuse."""
    mask = s.pick(None, np.tri(12, dtype=bool), np.tri(12, k=-1, dtype=bool))

    def program(q, k, v):
        scores = s.wide(jnp.einsum("hqd,hkd->hqk", q, k) * 0.125)
        if mask is not None:
            scores = jnp.where(mask, scores, s.pick(-1e4, jnp.finfo(scores.dtype).min))
        return jax.nn.softmax(scores).astype(v.dtype) @ v

    size = np.array(s.pick(1, 1, 4), s.dtype)
    return program, [s.normal(2, 12, 64) * size, s.normal(2, 12, 64), s.normal(2, 12, 64)]


def gated(s):
    function = s.pick(jax.nn.silu, jax.nn.gelu, lambda x: x * (1 + lax.erf(x * 0.5**0.5)) / 2)
    return lambda x: function(s.wide(x)).astype(x.dtype), [_tails(s)]


def gradient_of(make, count=1):
    """The backward pass at the first arguments. A change to it is a hand-written gradient."""

    def formula(s):
        function, arrays = make(s)

        def program(cotangent, *arrays):
            y, back = jax.vjp(lambda *xs: function(*xs, *arrays[count:]), *arrays[:count])
            gradients = back(cotangent[: y.size].reshape(y.shape).astype(y.dtype))
            return jnp.concatenate([x.ravel() for x in gradients])

        cotangent = s.values.standard_normal(4096) * s.pick(1, 1, 1e-4, 100)
        return program, [cotangent.astype(s.pick(s.dtype, F32)), *arrays]

    formula.__name__ = f"{make.__name__}_gradient"
    return formula


FORMULAS = [
    *(activation, activation, activation, gelu_with_its_tail, softmax, softmax, cross_entropy),
    *(norm, norm, attention, attention, attention, rope, rope, dense, quantized),
    *(packed, pytorch_erf, pytorch_attention),
    *map(gradient_of, (gated, activation, softmax, cross_entropy, rope)),
    *(gradient_of(norm, 2), gradient_of(attention, 3), gradient_of(plain_attention, 3)),
]
