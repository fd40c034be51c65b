"""`mps_opt.export`: what it writes, and how it treats the folder."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from mps_opt import MpsOptError, UnsupportedError
from mps_opt.runtime.arrays import to_mlx, to_numpy
from support.sources import assert_clean_under_ruff, call_main, imported_export, run_with_only_mlx

RNG = np.random.default_rng(0)


def normal(*shape):
    return jnp.asarray(RNG.normal(0, 0.5, shape), jnp.float32)


def assert_same_results(fn, folder, *args):
    results = call_main(imported_export(folder), *jax.tree.leaves(args))
    for got, want in zip(results, jax.tree.leaves(jax.jit(fn)(*args)), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def block(layer, x, state, gate):
    with jax.named_scope("mixer"):
        state = 0.5 * state + jnp.tanh(x @ layer["up"])
        return x + (state * gate) @ layer["down"], state


def stack(layers, x, states):
    """The gate is first needed, and so computed, in the middle of the first layer."""
    updated, start = [], x
    for layer, state in zip(layers, states, strict=True):
        x, state = block(layer, jnp.sin(x), state, jnp.cos(start[:, :1]))
        updated.append(state)
    return x, updated


def layers_of(depth):
    return [{"up": normal(4, 6), "down": normal(6, 4)} for _ in range(depth)]


def closed_over(depth):
    params = {"layers": layers_of(depth)}
    return (lambda x, states: stack(params["layers"], x, states)), normal(2, 4), states_of(depth)


def states_of(depth):
    return [normal(2, 6) for _ in range(depth)]


def in_a_list(depth):
    return stack, layers_of(depth), normal(2, 4), states_of(depth)


def in_numbered_keys(depth):
    def model(params, x, states):
        names = [f"layer_{i}" for i in range(depth)]
        x, updated = stack([params[n] for n in names], x, [states[n] for n in names])
        return x, dict(zip(names, updated, strict=True))

    def numbered(items):
        return {f"layer_{i}": item for i, item in enumerate(items)}

    return model, numbered(layers_of(depth)), normal(2, 4), numbered(states_of(depth))


def in_flat_keys(depth):
    def model(params, x, states):
        layers = [{k: params[f"h.{i}.{k}"] for k in ("up", "down")} for i in range(depth)]
        return stack(layers, x, states)

    flat = {f"h.{i}.{k}": w for i, layer in enumerate(layers_of(depth)) for k, w in layer.items()}
    return model, flat, normal(2, 4), states_of(depth)


def stacked(depth):
    def model(up, down, x, states):
        return stack([{"up": up[i], "down": down[i]} for i in range(depth)], x, states)

    return model, normal(depth, 4, 6), normal(depth, 6, 4), normal(2, 4), states_of(depth)


def inside_a_loop(depth):
    def model(layers, x, states):
        def step(carry):
            x, states = stack(layers, carry[1], [carry[2]] * depth)
            return carry[0] + 1, x / 8, states[-1]

        return lax.while_loop(lambda carry: carry[0] < 2 + x[0, 0], step, (0.0, x, states[0]))

    return model, layers_of(depth), normal(2, 4), states_of(depth)


@pytest.mark.parametrize(
    "layout", [closed_over, in_a_list, in_numbered_keys, in_flat_keys, stacked, inside_a_loop]
)
def test_a_repeated_layer_is_one_function_in_a_loop(layout, tmp_path):
    fn, *args = layout(13)
    source = (mps_opt.export(fn, *args, path=tmp_path) / "model.py").read_text()
    assert source.count("def layer(") == source.count("mx.tanh(") == 1
    assert "for i in range(13):" in source
    deeper = mps_opt.export(*layout(19), path=tmp_path / "deeper") / "model.py"
    assert len(source.splitlines()) == len(deeper.read_text().splitlines()) < 200
    assert_clean_under_ruff(source)
    assert_same_results(fn, tmp_path, *args)


def test_an_export_runs_compiled_with_only_mlx(tmp_path):
    params = {"dense": {"kernel": normal(3, 2), "bias": normal(2)}}

    def predict(x):
        return {"y": x @ params["dense"]["kernel"] + params["dense"]["bias"], "none": None}

    folder = mps_opt.export(predict, np.ones((1, 3), np.float32), path=tmp_path / "new" / "port")
    assert sorted(file.name for file in folder.iterdir()) == ["model.py", "weights.safetensors"]
    assert set(mx.load(str(folder / "weights.safetensors"))) == {"dense.kernel", "dense.bias"}
    script = """
import model
x = mx.ones((1, 3))
assert model.predict(x)["none"] is None and mx.array_equal(model.predict(x)["y"], *model.main(x))
print(*model.main(x)[0][0].tolist())
"""
    printed = list(map(float, run_with_only_mlx(script, folder).split()))
    np.testing.assert_allclose(printed, predict(jnp.ones((1, 3)))["y"][0], rtol=1e-5)


class Pair(NamedTuple):
    first: jax.Array
    second: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class State:
    total: jax.Array
    count: jax.Array


def test_the_entry_point_keeps_the_structure(tmp_path):
    def step(state, pair, unused, scale, key):
        noise = jax.random.bits(key, (2,))
        return (
            State(state.total + pair.first * scale, state.count + 1),
            Pair(pair.second, noise),
            [],
        )

    args = State(normal(2), np.int32(1)), Pair(normal(2), normal(3)), None, 2.0, jax.random.key(0)
    model = imported_export(mps_opt.export(step, *args, path=tmp_path, static_argnums=3))
    state = {"total": to_mlx(args[0].total), "count": mx.array(1)}
    key = to_mlx(jax.random.key_data(args[4]))
    state, (second, noise), nothing = model.step(state, jax.tree.map(to_mlx, args[1]), None, 2, key)
    expected = step(*args)
    assert (list(state), state["count"].item(), nothing) == (["total", "count"], 2, [])
    np.testing.assert_allclose(to_numpy(state["total"]), expected[0].total, rtol=1e-6)
    np.testing.assert_array_equal(to_numpy(second), args[1].second)
    np.testing.assert_array_equal(to_numpy(noise), expected[1].second)


def test_entry_points_share_their_weights(tmp_path):
    table, head = RNG.normal(size=(5, 4)).astype(np.float32), normal(4, 5)
    encode, score = (lambda x: x @ table), (lambda h: jnp.tanh(h @ head) @ table)
    x, h = normal(2, 5), normal(3, 4)
    mps_opt.export({"encode": (encode, x), "score": (score, h)}, path=tmp_path)
    assert set(mx.load(str(tmp_path / "weights.safetensors"))) == {"table", "head"}
    assert_same_results(encode, tmp_path, x)
    scores = imported_export(tmp_path).score(to_mlx(h))
    np.testing.assert_allclose(to_numpy(scores), score(h), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [jax.jit, mps_opt.jit, lambda f: lambda x: jax.jit(lambda y: jax.jit(f)(y) + 1)(x)],
    ids=["jax", "mps_opt", "nested"],
)
def test_weights_behind_a_jit_reach_the_file(wrap, tmp_path):
    kernel, x = normal(5, 4), normal(2, 5)
    fn = wrap(lambda x: x @ kernel)
    mps_opt.export(fn, x, path=tmp_path)
    assert set(mx.load(str(tmp_path / "weights.safetensors"))) == {"kernel"}
    assert_same_results(fn, tmp_path, x)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float64, np.uint64, np.bool_, np.complex64])
def test_weights_keep_every_bit(dtype, tmp_path):
    weight = (RNG.random(40) * 1e3).round(9).astype(dtype)
    with jax.enable_x64():
        mps_opt.export(lambda: jnp.asarray(weight), path=tmp_path, target="cpu")
    (result,) = call_main(imported_export(tmp_path))
    assert (result.dtype, result.tobytes()) == (weight.dtype, weight.tobytes())


def test_keys_stay_text(tmp_path):
    keys = ['"]; import os #', "a\nb", "{x}1", "{x}2", "{x}3", "\\", "é😀", "mx", "a,(", "[ for "]
    weights = {key: normal(20) for key in keys}

    def mx_(mx, weights_, lambda_):
        return {key: mx[key] + weights[key] * lambda_ for key in keys}

    args = {key: normal(20) for key in keys}, normal(1), normal(20)
    assert_same_results(mx_, mps_opt.export(mx_, *args, path=tmp_path), *args)


def test_wrong_arguments_are_refused(tmp_path):
    def pick(table, index):
        return table["rows"][0][index]

    model = imported_export(mps_opt.export(pick, {"rows": [normal(9)]}, 1, path=tmp_path))
    with pytest.raises(TypeError, match=r"table\['rows'\]\[0\] must be .*\[9\], not float32\[3\]"):
        model.main(mx.zeros(3), mx.array(8))
    with pytest.raises(TypeError, match=r"index must be an MLX array int32\[\], not int"):
        model.pick({"rows": [mx.zeros(9)]}, 8)
    with pytest.raises(TypeError, match="main takes 2 arrays, not 1"):
        model.main(mx.zeros(9))


def test_a_callback_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="calls back into Python"):
        mps_opt.export(lambda x: jax.debug.print("{}", x), 1.0, path=tmp_path / "port")
    assert not any(tmp_path.iterdir())


def export_scaled(folder, factor):
    weight = jnp.full(20, factor)
    return mps_opt.export(lambda x: x * weight, jnp.ones(20), path=folder)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_an_export_replaces_an_export_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    export_scaled(tmp_path, 2.0)
    export_scaled(tmp_path, 3.0)
    assert call_main(imported_export(tmp_path), np.ones(20, np.float32))[0][0] == 3
    mps_opt.export(jnp.negative, 1.0, path=tmp_path)
    assert contents(tmp_path).keys() == {"model.py", "notes.txt"}
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("model.py", lambda _: b"print('mine')"),
        ("model.py", lambda old: old + b"# An edit.\n"),
        ("model.py", lambda old: old.replace(b"format 1", b"format 2")),
        ("weights.safetensors", lambda _: b"\xff" * 20),
        ("weights.safetensors", lambda old: old.replace(b"mps_opt_format", b"another_format")),
    ],
)
def test_foreign_and_edited_files_are_kept(name, change, tmp_path):
    file = export_scaled(tmp_path, 2.0) / name
    file.write_bytes(change(file.read_bytes()))
    before = contents(tmp_path)
    with pytest.raises(MpsOptError, match=name):
        export_scaled(tmp_path, 3.0)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing_move", range(4))
def test_a_failed_export_leaves_the_old_one(failing_move, tmp_path, monkeypatch):
    before, rename, moves = contents(export_scaled(tmp_path, 2.0)), Path.rename, []

    def unreliable(source, destination):
        moves.append(source)
        if len(moves) == failing_move + 1:
            raise OSError(28, "No space left on device")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", unreliable)
    with pytest.raises(MpsOptError, match="No space left"):
        export_scaled(tmp_path, 3.0)
    assert contents(tmp_path) == before


def test_a_failed_first_export_leaves_no_folder(tmp_path, monkeypatch):
    def full(*_):
        raise RuntimeError("[write] Unable to write")

    monkeypatch.setattr(mx, "save_safetensors", full)
    with pytest.raises(MpsOptError, match="Unable to write"):
        export_scaled(tmp_path / "port", 2.0)
    assert not any(tmp_path.iterdir())


class Plain:
    """No pytree, and it holds something that JAX cannot flatten."""

    def __init__(self):
        self.table, self.blocks = {1: 0, "a": 0}, [{"w": normal(4, 4)}]

    def __call__(self, x):
        return x @ self.blocks[0]["w"]


@pytest.mark.parametrize("wrap", [jax.vmap, jax.jit, lambda f: mps_opt.jit(f.__call__)])
def test_weights_are_named_through_wrappers_and_plain_objects(wrap, tmp_path):
    fn = wrap(Plain())
    assert_same_results(fn, mps_opt.export(fn, normal(2, 4), path=tmp_path), normal(2, 4))
    assert list(imported_export(tmp_path).weights) == ["blocks.0.w"]


@pytest.mark.parametrize("jit", [jax.jit, mps_opt.jit])
def test_a_jit_brings_its_static_arguments_and_other_values_are_refused(jit, tmp_path):
    def scale(x, mode):
        return x if mode == 'keep "it"' else -x

    mps_opt.export(jit(scale, static_argnames="mode"), normal(2), 'keep "it"', path=tmp_path)
    model, x = imported_export(tmp_path), mx.ones(2)
    assert model.main(x)[0].tolist() == model.scale(x, 'keep "it"').tolist() == [1, 1]
    with pytest.raises(ValueError, match="exported for mode="):
        model.scale(x, "negate")
