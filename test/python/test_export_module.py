"""An export is an `mlx.nn.Module`, and is right whatever is done to its weights."""

import io
import runpy
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import equinox as eqx
import flax.linen as linen
import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from flax import nnx
from jax import lax
from mlx import nn
from mlx.utils import tree_flatten

import mps_opt
from support.case import integers, normal
from support.sources import assert_clean_under_ruff

TOKENS, X = integers(0, 96, 2, 5), normal(3, 64)


@pytest.fixture
def exported(tmp_path):
    """Without `mx.compile`, unless a test turns it on: a kernel takes a second to build."""

    def export(fn, *examples, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        file = mps_opt.export(fn, *examples, path=folder, **({"target": "metal"} | options))
        source = (file / "model.py").read_text()
        return SimpleNamespace(**runpy.run_path(str(file / "model.py")), source=source)

    mx.disable_compile()
    yield export
    mx.enable_compile()


def assert_close(got, want, tolerance=2e-5):
    got, want = np.asarray(mps_opt.to_jax(got), np.float32), np.asarray(want, np.float32)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, atol=tolerance * abs(want).max())


def flat(tree):
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def perturbed(tree):
    leaves, structure = jax.tree.flatten(tree)
    noisy = [x + normal(*x.shape, seed=n) / 8 for n, x in enumerate(leaves)]
    return structure.unflatten(noisy)


class Tagger(linen.Module):
    @linen.compact
    def __call__(self, tokens):
        embed = linen.Embed(96, 64)
        x = embed(tokens)
        for _ in range(3):
            x += linen.MultiHeadDotProductAttention(2)(linen.LayerNorm()(x))
            x += linen.Dense(64, use_bias=False)(jnp.tanh(linen.Dense(128)(linen.RMSNorm()(x))))
        return embed.attend(x)


@pytest.fixture(scope="module")
def tagger():
    shapes = jax.eval_shape(Tagger().init, jax.random.key(0), TOKENS)["params"]
    params = perturbed(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))
    return params, jax.jit(lambda params, tokens: Tagger().apply({"params": params}, tokens))


def test_flax_layers_keep_their_names_and_train(exported, tagger):
    params, apply = tagger
    port = exported(lambda tokens: apply(params, tokens), TOKENS)
    model = port.Model()
    assert (
        dict(tree_flatten(model.parameters())).keys() == flat(params).keys() == port.weights.keys()
    )
    assert all(
        isinstance(m, nn.Linear | nn.Embedding | nn.LayerNorm | nn.RMSNorm)
        for _, m in leaves(model)
    )
    assert_close(model(mx.array(TOKENS)), apply(params, TOKENS))
    _, got = nn.value_and_grad(model, lambda: mx.mean(model(mx.array(TOKENS)) ** 2))()
    want = flat(jax.jit(jax.grad(lambda p: jnp.mean(apply(p, TOKENS) ** 2)))(params))
    for name, gradient in tree_flatten(got):
        np.testing.assert_allclose(gradient, want[name], atol=1e-5, err_msg=name)
    other = perturbed(params)
    model.load_weights([(name, mx.array(x)) for name, x in flat(other).items()])
    assert_close(model(mx.array(TOKENS)), apply(other, TOKENS))
    assert_clean_under_ruff(port.source)


def leaves(model):
    return tree_flatten(model.leaf_modules(), is_leaf=nn.Module.is_module)


@pytest.mark.parametrize("packing", [{"bits": 8, "group_size": 32}, {"mode": "mxfp8"}], ids=str)
def test_exporting_packed_is_quantizing_the_export(exported, tagger, packing):
    params, apply = tagger
    model = exported(lambda tokens: apply(params, tokens), TOKENS).Model()
    nn.quantize(model, **packing)
    port = exported(lambda tokens: apply(params, tokens), TOKENS, quantize=packing)
    assert port.weights.keys() == dict(tree_flatten(model.parameters())).keys()
    for name, array in tree_flatten(model.parameters()):
        assert mx.array_equal(array, port.weights[name]), name
    assert_close(port.Model()(mx.array(TOKENS)), apply(params, TOKENS), 0.1)
    assert_close(model(mx.array(TOKENS)), apply(params, TOKENS), 0.1)


def test_equinox_and_nnx_layers(exported):
    mlp = eqx.nn.MLP(64, 32, 64, 2, key=jax.random.key(0))
    for fn, x in (jax.vmap(mlp), X), (mlp, X[0]):
        model = exported(fn, x).Model()
        assert [(n, type(m)) for n, m in leaves(model)] == [
            (f"layers.{i}", nn.Linear) for i in range(3)
        ]
        assert_close(model(mx.array(x)), fn(x))
    rngs = nnx.Rngs(0)
    net = nnx.Sequential(nnx.Linear(64, 8, rngs=rngs), nnx.LayerNorm(8, rngs=rngs))
    model = exported(lambda x: net(x), X).Model()
    names = {"layers.0.kernel", "layers.0.bias", "layers.1.scale", "layers.1.bias"}
    assert dict(tree_flatten(model.parameters())).keys() == names
    assert_close(model(mx.array(X)), net(X))


class LowRank(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.strength = base, 1.0
        self.down, self.up = mx.ones((64, 2)) / 64, mx.ones((2, 64))

    def __call__(self, x):
        return self.base(x) + self.strength * (x @ self.down) @ self.up


def residual(params, x):
    return x + x @ params["out"].T


@pytest.mark.parametrize("compiled", [False, True])
def test_a_replaced_layer_is_called(exported, compiled):
    params = {"out": normal(64, 64)}
    model = exported(lambda x: residual(params, x), X).Model()
    if compiled:
        mx.enable_compile()
    assert_close(model(mx.array(X)), residual(params, X))
    model.out = LowRank(model.out)
    for model.out.strength in 1.0, 3.0:
        adapted = {"out": params["out"] + model.out.strength / 32}
        assert_close(model(mx.array(X)), residual(adapted, X))
    model.out = model.out.base
    model.out.weight = mx.zeros((64, 64))
    with ThreadPoolExecutor(1) as pool:
        mx.eval(model.parameters())
        pool.submit(lambda: (assert_close(model(mx.array(X)), X), mx.clear_streams())).result()


def test_set_dtype(exported):
    params = {"w": normal(64, 64) / 8, "table": normal(3, 3)}

    def attend(x):
        y = x @ params["w"]
        return jnp.copysign(jax.nn.softmax(y @ y.T / 8 + np.tri(3, dtype="f")) @ y, 1 + x * x)

    model = exported(attend, X).Model()
    with pytest.raises(TypeError, match="float32"):
        model(mx.array(X, mx.bfloat16))
    model.set_dtype(mx.bfloat16)
    assert_close(model(mx.array(X, mx.bfloat16)), attend(X), 0.05)
    assert_close(model(mx.array(X)), attend(X), 0.05)


def dense(params, x):
    return x @ params["w"]


def prepared(params, x):
    return x @ jnp.tanh(params["w"])


def in_a_loop(params, x):
    return lax.scan(
        lambda x, _: (x @ params["w"] + x @ jnp.sin(params["w"]) / 8, None), x, length=33
    )[0]


@pytest.mark.parametrize("fn", [dense, prepared, in_a_loop])
def test_changes_to_weights_are_seen(exported, fn):
    params = {"w": np.eye(64, dtype="f") * 0.9 + normal(64, 64) / 99}
    port = exported(lambda x: fn(params, x), X)
    if fn is not in_a_loop:
        mx.enable_compile()
    weights, x = port.weights, mx.array(X)

    def check():
        assert_close(port.main(x)[0], fn({"w": np.array(weights["w"])}, X), 1e-4)

    check()
    weights["w"] = weights["w"].T
    check()
    weights["w"] = mx.array(params["w"])
    check()
    weights["w"] *= 0.99
    check()
    weights["w"][0] = 0
    check()

    def loss(given):
        weights.update(given)
        return port.main(x)[0].sum()

    mx.disable_compile()
    gradient = mx.grad(loss)({"w": mx.array(params["w"])})["w"]
    assert_close(gradient, jax.grad(lambda p: fn(p, X).sum())(params)["w"], 1e-4)
    weights["w"] = mx.zeros((2, 2))
    with pytest.raises(ValueError, match="shape"):
        port.main(x)


def test_entry_points_share_what_is_prepared_once(exported):
    params = {"w": normal(64, 64)}
    entries = {
        name: (lambda x: prepared(params, x), x) for name, x in [("many", X), ("update", X[:1])]
    }
    port = exported(entries)
    model, graph = port.Model(), io.StringIO()
    mx.eval(model.many(mx.array(X)))
    mx.export_to_dot(graph, model.update_(mx.array(X[:1])), port.Model.__call__(model, mx.array(X)))
    assert port.source.count("mx.tanh(") == 1 and "Tanh" not in graph.getvalue()


def test_a_table_that_is_built_in_cannot_be_swapped(exported):
    tables = {
        "mask": np.tri(9, dtype=bool),
        "learnt": normal(9, 9),
        "untrained": np.zeros((9, 9), "f"),
    }

    def attend(x):
        x = jax.nn.softmax(jnp.where(tables["mask"], x @ x.T / 8, -np.inf)) @ x
        return sum(
            jax.nn.softmax(x @ x.T / 8 + tables[name]) @ x for name in ("learnt", "untrained")
        )

    port, x = exported(attend, normal(9, 64)), normal(9, 64) / 4
    assert '"causal"' in port.source and port.Model().parameters().keys() == {"learnt", "untrained"}
    for name in "learnt", "untrained":
        tables[name] = normal(9, 9, seed=1)
        port.weights[name] = mx.array(tables[name])
    assert_close(port.main(mx.array(x))[0], attend(x))
    port.weights["mask"] = mx.ones((9, 9), mx.bool_)
    with pytest.raises(ValueError, match="mask is built into the code"):
        port.main(mx.array(x))
    assert_clean_under_ruff(port.source)


W, B = normal(64, 64) / 8, normal(64)
SHARED_IN_ODD_WAYS = {
    "also_read_whole": lambda p, x: x @ p["kernel"] + p["bias"] + p["kernel"].sum(),
    "both_ways": lambda p, x: x @ p["kernel"] @ p["kernel"].T + p["bias"],
    "bias_once": lambda p, x: jnp.tanh(x @ p["kernel"] + p["bias"]) @ p["kernel"],
    "bias_elsewhere": lambda p, x: (x @ p["kernel"] + p["bias"]) * p["bias"],
    "with_itself": lambda p, x: x @ (p["kernel"] @ p["kernel"]) + p["bias"],
    "bias_by_rows": lambda p, x: jnp.tile(x, (22, 1))[:64] @ p["kernel"] + p["bias"][:, None],
    "scaled": lambda p, x: 2 * (x @ p["kernel"]) - p["bias"],
    "product_used_twice": lambda p, x: (x @ p["kernel"] + p["bias"]) * (x @ p["kernel"]),
    "returned": lambda p, x: jnp.concatenate([x @ p["kernel"] + p["bias"], p["kernel"]]),
    "table_and_bias": lambda p, x: (
        jnp.take(p["kernel"], x.argmax(1), 0, mode="clip") @ p["kernel"].T + p["bias"]
    ),
    "on_the_left": lambda p, x: jnp.tanh(p["kernel"] @ x.T + p["bias"][:, None]),
    "norm_and_bias": lambda p, x: jax.nn.standardize(x @ p["kernel"] + p["bias"]) * p["bias"],
}


@pytest.mark.parametrize("name", SHARED_IN_ODD_WAYS)
def test_weights_with_several_uses(exported, name):
    params, fn = (
        {"a": {"dense": {"kernel": W, "bias": B}, "unused": B + 1}},
        SHARED_IN_ODD_WAYS[name],
    )
    for options, tolerance in ({}, 2e-5), ({"quantize": {"bits": 8}}, 0.03):
        model = exported(lambda x: fn(params["a"]["dense"], x), X, **options).Model()
        assert_close(model(mx.array(X)), fn(params["a"]["dense"], X), tolerance)
        nn.quantize(model, bits=8)
        assert_close(model(mx.array(X)), fn(params["a"]["dense"], X), 0.03)


@pytest.mark.parametrize(
    "names",
    [
        ("0", "2"),
        ("7", "900"),
        ("01", "1"),
        ("a", "a.b"),
        ("_a", "a"),
        ("values", "class"),
        ("apply", ""),
    ],
)
def test_any_names_make_a_module(exported, names, tmp_path):
    params = dict(zip(names, [W, W.T.copy()], strict=True))
    port = exported(lambda x: jnp.tanh(x @ params[names[0]]) @ params[names[1]].T, X)
    model = port.Model()
    model.save_weights(saved := str(tmp_path / "saved.safetensors"))
    for file in saved, port.WEIGHTS_FILE:
        assert_close(model.load_weights(file)(mx.array(X)), np.tanh(X @ W) @ W)
    assert len(tree_flatten(model.parameters())) == 2


def test_stacks_experts_and_misfits_are_packed_as_they_fit(exported):
    params = {"stack": normal(3, 64, 64) / 8, "experts": normal(4, 64, 32), "head": normal(32, 7)}

    def model(x):
        x = lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, params["stack"])[0]
        return (
            jnp.einsum(
                "tk,tkn->tn", x, jnp.asarray(params["experts"])[np.int32([3, 0, 2]) * (x[:, 0] < 9)]
            )
            @ params["head"]
        )

    port = exported(model, X, quantize={"bits": 8, "group_size": 64})
    assert "# head stays dense: 32 is no multiple of 64." in port.source
    assert "gather_qmm" in port.source and "dequantize" not in port.source
    assert [
        name for name, x in port.weights.items() if x.size > 1000 and x.dtype != mx.uint32
    ] == []
    assert_close(port.main(mx.array(X))[0], model(X), 0.03)


def gated(p, x):
    return jax.nn.silu(x @ p["gate"]["kernel"]) * (x @ p["up"]["kernel"])


GATED = {"gate": {"kernel": W}, "up": {"kernel": W.T.copy()}}


@pytest.mark.parametrize("options", [{}, {"quantize": {"bits": 8}}], ids=["dense", "packed"])
def test_gates_merge(exported, options):
    params = {"mlp": GATED, "out": W + 1}

    def fn(x):
        return gated(params["mlp"], x) @ params["out"]

    port = exported({"many": (fn, X), "one": (fn, X[0])}, merge_gates=True, **options)
    model = port.Model()
    assert sorted(name for name, _ in leaves(model)) == ["mlp.gate_up", "out"]
    for got, x in (model(mx.array(X)), X), (port.one(mx.array(X[0])), X[0]):
        assert_close(got, fn(x), 0.03 if options else 2e-5)
    assert_clean_under_ruff(port.source)


@pytest.mark.parametrize(
    "other",
    [
        lambda p, x: x @ p["up"]["kernel"],
        lambda p, x: gated(p, x) + jnp.sum(p["gate"]["kernel"]),
        lambda p, x: gated({"gate": p["up"], "up": p["gate"]}, x),
        lambda p, x: gated(p, gated(p, x)),
    ],
)
def test_gates_with_other_uses_stay_apart(exported, other):
    entries = {"first": (lambda x: gated(GATED, x), X), "other": (lambda x: other(GATED, x), X)}
    port = exported(entries, merge_gates=True)
    assert port.weights.keys() == {"gate.kernel", "up.kernel"}
    assert_close(port.other(mx.array(X)), other(GATED, X))


def test_packed_weights_may_be_closed_over(exported):
    packed = mps_opt.quantize({"table": normal(96, 64), "mix": W})
    port = exported(lambda t: packed["table"][t] @ packed["mix"] @ packed["table"].T, TOKENS)
    table, mix = np.asarray(packed["table"]), np.asarray(packed["mix"])
    assert isinstance(port.Model().table, nn.QuantizedEmbedding) and len(port.weights) == 6
    assert_close(port.main(mx.array(TOKENS))[0], table[TOKENS] @ mix @ table.T)


def test_a_private_name_does_not_take_its_siblings(exported):
    params = {"_gain": jnp.asarray(normal(64)), "gain": jnp.asarray(normal(3, 64))}

    def apply(x):
        return x * params["_gain"] + params["gain"]

    net = exported(apply, X).Model()
    net.load_weights(tree_flatten(net.parameters()))
    assert_close(net.gain, params["gain"])
    assert_close(net(mx.array(X)), apply(X))
