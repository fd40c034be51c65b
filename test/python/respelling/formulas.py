"""Each fusion's formula. A function takes a speller, and gives a program and its arguments."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

N = 8


def _shifted(s, x):
    return s.minus(x, s.reduce(jnp.max, s.tensor(x)))


def _softmax(s, x):
    weights = s.exp(_shifted(s, x))
    return s.over(weights, s.reduce(jnp.sum, s.tensor(weights)))


def _unary(formula):
    """A formula of one tensor, which may be computed in float32."""

    def make(s):
        return lambda x: formula(s, s.wide(x)).astype(x.dtype), [
            s.normal(*s.pick((N, N), (3, N, N)))
        ]

    return make


def fused_attention(s):
    groups, masking = s.pick(1, 2), s.pick("none", "causal", "given", "added", "bias")
    fill, scale_on = s.pick(-1e4, -np.inf, jnp.finfo(s.dtype).min), s.pick("q", "k", "scores", "")

    def program(q, k, v, mask, bias):
        dtype, scale = q.dtype, s.constant(0.25)
        q = s.times(q, scale) if scale_on == "q" else q if scale_on else q / 4
        k = s.times(k, scale) if scale_on == "k" else k
        wide = {"preferred_element_type": s.pick(None, jnp.float32)}
        if repeats := s.pick(True, False):
            k, v = jnp.repeat(k, groups, 1), jnp.repeat(v, groups, 1)
            scores = s.einsum("bhqd,bhkd->bhqk", q, k, **wide)
        else:
            scores = s.einsum("bhgqd,bhkd->bhgqk", q.reshape(2, 2, groups, N, N), k, **wide)
        scores = s.wide(s.times(scores, scale) if scale_on == "scores" else scores)
        mask = s.tensor(jnp.tri(N, dtype=bool) if masking == "causal" else mask)
        if masking in ("causal", "given"):
            scores = s.one_of(
                lambda: jnp.where(mask, scores, fill), lambda: jnp.where(~mask, fill, scores)
            )
        elif masking != "none":
            scores = s.plus(
                scores, bias if masking == "bias" else jnp.where(mask, 0, fill).astype(dtype)
            )
        mixing = "bhqk,bhkd->bhqd" if repeats else "bhgqk,bhkd->bhgqd"
        if s.pick(True, False):
            return s.einsum(mixing, s.tensor(_softmax(s, scores)).astype(dtype), v).reshape(q.shape)
        weights = s.exp(_shifted(s, scores))
        mixed = s.einsum(mixing, weights.astype(dtype), v)
        return s.over(mixed, s.reduce(jnp.sum, weights)).astype(dtype).reshape(q.shape)

    mask = (s.normal(N, N) > 0) | np.eye(N, dtype=bool)
    return program, [
        s.normal(2, 2 * groups, N, N),
        s.normal(2, 2, N, N),
        s.normal(2, 2, N, N),
        mask,
        s.normal(N, N),
    ]


def _norm(centred):
    def make(s):
        def program(x, w, b):
            dtype, x = x.dtype, s.wide(x)
            numerator = s.minus(x, mean := s.mean(s.tensor(x))) if centred else x
            if centred and s.pick(True, False):
                variance = s.minus(s.mean(s.square(x)), s.square(mean))
                variance = (
                    jnp.maximum(variance, 0)
                    if s.pick(True, False) or s.fault is not None
                    else variance
                )
            else:
                variance = s.mean(s.square(s.tensor(numerator)))
            root, scale = s.plus(variance, 0.01), s.pick([], [w], [1 + w])
            result = s.one_of(
                lambda: s.times(numerator, s.rsqrt(root), *scale),
                lambda: s.times(s.over(numerator, jnp.sqrt(root)).astype(dtype), *scale),
            )
            return (s.plus(result, b) if centred and s.pick(True, False) else result).astype(dtype)

        return program, [s.normal(*s.pick((N, N), (3, N, N))), s.normal(N), s.normal(N)]

    return make


def _gradient(make_forward):
    def make(s):
        forward, arrays = make_forward(s)

        def program(x, w, b, cotangent):
            return jax.vjp(forward, x, w, b)[1](cotangent)[0]

        return program, [*arrays, np.flip(arrays[0], (-2, -1))]

    return make


def _backward(make_forward, *choices):
    """The result and the gradients at one of these choices of arguments."""

    def make(s):
        (forward, arrays), wanted = make_forward(s), s.pick(*choices)

        def program(*arguments):
            *arrays, noise = arguments

            def of_wanted(*chosen):
                given = dict(zip(wanted, chosen, strict=True))
                return forward(*(given.get(index, x) for index, x in enumerate(arrays)))

            y, pull_back = jax.vjp(of_wanted, *(arrays[index] for index in wanted))
            return y, pull_back(noise[: y.size].reshape(y.shape).astype(y.dtype))

        return program, [*arrays, s.normal(2 * N**3)]

    return make


def _scaled_norm(s):
    def program(x, w):
        wide = x.astype(jnp.float32)
        wide = s.minus(wide, s.mean(s.tensor(wide))) if s.pick(True, False) else wide
        unit = s.times(wide, s.rsqrt(s.plus(s.mean(s.square(wide)), 0.01)))
        return s.times(unit.astype(s.pick(x.dtype, unit.dtype)), s.pick(w, 1 + w)).astype(x.dtype)

    return program, [s.normal(*s.pick((N, N), (3, N, N))), s.normal(N)]


def _experts(spelling):
    def make(s):
        sizes, chosen = np.int32([3, 0, 4]), s.values.integers(-1, 4, N).astype(np.int32)
        return lambda x, w, *rest: spelling(s, s.tensor(x), w, *rest), [
            s.normal(N, N),
            s.normal(3, N, N),
            sizes,
            chosen,
        ]

    return make


def rope(s):
    width, interleaved, joins_first = s.pick(N, N // 2), s.pick(True, False), s.pick(True, False)

    def join(a, b):
        if interleaved:
            return jnp.stack([a, b], -1).reshape(*a.shape[:-1], width)
        return s.one_of(
            lambda: jnp.concatenate([a, b], -1),
            lambda: jnp.stack([a, b], -2).reshape(*a.shape[:-1], width),
        )

    def program(whole, offset):
        x = s.wide(whole[..., :width])
        positions = jnp.arange(N) + s.pick(0, 3, offset)
        periods = 100 ** (jnp.arange(0, width, 2) / width)
        angles = s.one_of(
            lambda: positions[:, None] / periods,
            lambda: jnp.einsum("t,f->tf", positions, 1 / periods),
        )
        cos, sin = (f(s.constant(1) * angles).astype(x.dtype) for f in (jnp.cos, jnp.sin))
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else jnp.split(x, 2, -1)
        if joins_first:
            turned = s.plus(
                s.times(x, join(cos, cos)), s.times(join(s.sign(-b), a), join(sin, sin))
            )
        else:
            first = s.minus(s.times(a, cos), s.times(b, sin))
            turned = join(first, s.plus(s.times(s.sign(a), sin), s.times(b, s.constant(1) * cos)))
        return jnp.concatenate([turned.astype(whole.dtype), whole[..., width:]], -1)

    return program, [s.normal(*s.pick((N, N), (3, N, N), (2, 3, N, N))), np.int32(5)]


def _log_softmax(s, x):
    shifted = _shifted(s, x)
    return s.minus(shifted, jnp.log(s.reduce(jnp.sum, s.exp(s.tensor(shifted)))))


def _logsumexp(s, x):
    peak = s.reduce(jnp.max, x)
    return s.plus(s.sign(peak), jnp.log(s.reduce(jnp.sum, s.exp(s.minus(s.tensor(x), peak)))))


def _sigmoid(s, x):
    return s.one_of(
        lambda: s.over(1, s.plus(s.constant(1), s.exp(s.sign(-x)))),
        lambda: s.times(0.5, s.plus(1, jnp.tanh(s.times(x, s.constant(0.5))))),
    )


def _gelu(s, x):
    def by_tanh():
        cubic = s.times(s.constant(0.044715), x, x, s.tensor(x))
        return s.plus(1, jnp.tanh(s.times(math.sqrt(2 / math.pi), s.plus(x, cubic))))

    gate = s.one_of(
        by_tanh,
        lambda: s.plus(s.constant(1), lax.erf(x / math.sqrt(2))),
        lambda: lax.erfc(s.times(s.sign(x), -math.sqrt(0.5))),
    )
    return s.times(s.constant(0.5), s.tensor(x), gate)


def _softplus(s, x):
    return s.plus(jnp.maximum(s.tensor(x), 0), jnp.log1p(s.exp(s.sign(-abs(x)))))


def addmm(s):
    def program(x, w, b):
        return s.one_of(lambda: s.plus(product(x, w), s.sign(b)), lambda: s.minus(x, product(x, w)))

    def product(x, w):
        return s.einsum("bti,io->bto", x, s.tensor(w))

    return program, [s.normal(3, N, N), s.normal(N, N), s.normal(N)]


def quantized_matmul(s):
    groups = s.pick(1, 2)

    def program(x, codes, scales, zeros):
        weights = s.tensor(codes).astype(x.dtype).reshape(groups, -1, 64)
        weights = s.minus(weights, zeros[:, None]) if s.pick(True, False) else weights
        if groups == 1 and s.pick(True, False):
            return s.times(s.einsum("ti,io->to", x, weights[0]), scales[0])
        return s.einsum("ti,io->to", x, s.times(weights, scales[:, None]).reshape(64, 64))

    codes = s.values.integers(-128, 128, (64, 64)).astype(np.int8)
    return program, [
        s.normal(3, 64),
        codes,
        s.normal(groups, 64) / np.array(64, s.dtype),
        np.round(s.normal(groups, 64)),
    ]


def _indexed(*spellings):
    """Library calls on a matrix and on indices, some of which are out of range."""

    def make(s):
        spelling, indices = (
            s.pick(*spellings),
            s.values.permutation(np.arange(-2, N + 2, dtype=np.int32))[:N],
        )
        return lambda x, at: spelling(s, s.tensor(x), at), [s.normal(N, N), indices]

    return make


def _picked(x, labels, axis):
    return jnp.take_along_axis(x if axis == -1 else x.T, labels[:, None], -1)[:, 0]


def _pooled(s, x):
    init, function = s.pick((-jnp.inf, lax.max), (0.0, lax.add))
    return lax.reduce_window(
        x,
        np.array(s.constant(init), x.dtype),
        function,
        (2, 2),
        s.pick((1, 1), (2, 2)),
        s.pick("SAME", "VALID"),
    )


FORMULAS = {
    "fused_attention": fused_attention,
    "layer_norm": _norm(centred=True),
    "rms_norm": _norm(centred=False),
    "layer_norm_gradient": _gradient(_norm(centred=True)),
    "rms_norm_gradient": _gradient(_norm(centred=False)),
    "rope": rope,
    "softmax": _unary(_softmax),
    "log_softmax": _unary(_log_softmax),
    "logsumexp": _unary(_logsumexp),
    "cross_entropy": _indexed(
        lambda s, x, at: s.minus(jax.nn.logsumexp(x, s.axis()), _picked(x, at, s.axis())),
        lambda s, x, at: s.sign(-_picked(jax.nn.log_softmax(x, s.axis()), at, s.axis())),
    ),
    "gelu": _unary(_gelu),
    "silu": _unary(lambda s, x: s.times(s.tensor(x), _sigmoid(s, x))),
    "sigmoid": _unary(_sigmoid),
    "relu": _unary(lambda s, x: s.elementwise(jnp.maximum, *s.random.sample([s.sign(x), 0], 2))),
    "softplus": _unary(_softplus),
    "logaddexp": _unary(lambda s, x: s.elementwise(jnp.logaddexp, x, s.sign(x.mT))),
    "addmm": addmm,
    "quantized_matmul": quantized_matmul,
    "gather": _indexed(
        lambda s, x, at: x[at],
        lambda s, x, at: jnp.take(x, at, s.axis(), mode=s.pick("clip", "fill", "wrap")),
    ),
    "scatter": _indexed(
        lambda s, x, at: x.at[at].add(x),
        lambda s, x, at: x.at[:, at].max(x, mode=s.pick("clip", "drop")),
    ),
    "cumulative": _unary(
        lambda s, x: s.pick(lax.cumsum, lax.cummax)(
            s.tensor(x), s.axis() % x.ndim, s.pick(True, False)
        )
    ),
    "argmax": _unary(lambda s, x: s.sign(x).argmax(s.axis())),
    "top_k": _unary(lambda s, x: lax.top_k(s.tensor(x), 3)[s.pick(0, 1)]),
    "pool": _indexed(lambda s, x, _: _pooled(s, x)),
}
FORMULAS |= {
    "attention_gradient": _backward(fused_attention, (0, 1, 2), (0, 1, 2), (0,), (1, 2), (2,)),
    "softmax_gradient": _backward(FORMULAS["softmax"], (0,)),
    "cross_entropy_gradient": _backward(FORMULAS["cross_entropy"], (0,)),
    "scaled_norm_gradient": _backward(_scaled_norm, (0, 1)),
    "silu_gradient": _backward(_unary(lambda s, x: s.times(s.tensor(x), jax.nn.sigmoid(x))), (0,)),
    "gelu_gradient": _backward(FORMULAS["gelu"], (0,)),
    "ragged_matmul_gradient": _backward(
        _experts(lambda s, x, w, sizes, _: lax.ragged_dot(x, w, sizes)), (0, 1), (1,)
    ),
    "gather_matmul_gradient": _backward(
        _experts(lambda s, x, w, _, chosen: s.einsum("ti,tio->to", x, w[chosen])), (0, 1), (1,)
    ),
}
