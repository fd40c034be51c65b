"""The profile: what it measures, and the faults that it finds."""

import itertools
import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax

import mps_opt
from mps_opt.ir.scopes import _scopes
from mps_opt.tools import run
from support.case import normal
from support.tools import run_tool
from support.trees import assert_same


@pytest.fixture(autouse=True)
def without_the_cpp_compiler(monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "never")


def line_of(function, offset):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}"


def found(profile, kind):
    return [finding for finding in profile.findings if finding.kind == kind]


def model(x, w):
    with jax.named_scope("heavy"):
        h = x @ w
    with jax.named_scope("light"), jax.named_scope("inner"):
        return jax.nn.softmax(h[0])


def test_work_is_put_down_to_its_scope_and_line(tmp_path):
    fn, x = mps_opt.jit(model, target="metal"), mx.array(normal(128, 128))
    want = fn(x, x)
    with mps_opt.profile(tmp_path / "trace.json") as profile:
        assert_same([fn(x, x) for _ in range(5)], [np.asarray(want)] * 5)
    (program,) = profile.programs
    heavy, light = program.rows.values()
    assert list(program.rows) == [
        (("heavy",), line_of(model, 2)),
        (("light", "inner"), line_of(model, 4)),
    ]
    assert (len(program.seconds), heavy.launches, light.launches) == (5, 1, 1)
    assert heavy.bytes > light.bytes > 0 and heavy.memory >= light.memory and not profile.findings
    assert "light/inner" in str(profile) and "model: 5 calls" in str(profile)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [(e["tid"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X"]
    assert {"model", "heavy", "light", "inner"} <= {event["name"] for event in events}
    for (track, a, b), (other, c, d) in itertools.permutations(spans, 2):
        assert track != other or not a < c < b < d, "Perfetto drops spans that cross"


def test_each_of_many_like_layers_has_its_own_scope():
    def deep(x, weights):
        for number, w in enumerate(weights):
            for part in "ab":
                with jax.named_scope(f"layer{number}"), jax.named_scope(part):
                    x = x + jax.nn.softmax(jax.nn.gelu(x @ w))
        return x

    x = mx.ones((4, 4))
    with mps_opt.profile() as profile:
        mps_opt.jit(deep, target="metal")(x, [x] * 8)
    scopes = {scopes for scopes, _ in profile.programs[0].rows}
    assert scopes == {(f"layer{number}", part) for number in range(8) for part in "ab"}
    assert "  layer*/a\n" in str(profile)


def write(cache, x, position):
    return {"k": lax.dynamic_update_slice(cache["k"], x, (position, 0))}


def write_in_a_loop(cache, x, position):
    return {"k": lax.fori_loop(0, 40, lambda i, k: k.at[i].set(x[0]), cache["k"])}


def write_if_needed(cache, x, position):
    return lax.cond(position >= 0, write, lambda cache, *_: cache, cache, x, position)


@pytest.mark.parametrize("donates", [False, True])
def test_it_follows_a_cache_through_a_write_on_its_bits(donates):
    fn = mps_opt.jit(lambda k, x, at: k.at[at].set(x), donate_argnums=[0] * donates)
    cache, row = mx.zeros((1024, 512)), mx.ones(512)
    assert ".view(" in fn.lower(cache, row, 0).source
    with mps_opt.profile() as profile:
        for position in range(2):
            cache = fn(cache, row, position)
    reasons = [copy.message.rpartition(": ")[2] for copy in found(profile, "copy")]
    assert reasons == ([] if donates else ["it is not donated"])


@pytest.mark.parametrize(
    ("step", "donates", "is_viewed", "reason"),
    [
        (write, True, False, None),
        (write, False, False, "it is not donated"),
        (write, True, True, "a view holds it"),
        (write_if_needed, True, False, "a branch keeps its old value"),
        (write_in_a_loop, False, False, "it is not donated"),
    ],
)
@pytest.mark.parametrize("target", ["cpu", "metal"])
def test_it_finds_a_copy_of_a_cache(step, donates, is_viewed, reason, target):
    fn = mps_opt.jit(step, donate_argnums=[0] * donates, target=target, placement="mlx")
    cache = {"k": mx.array(normal(64, 64))}
    with mps_opt.profile() as profile:
        for position in range(2):
            view = is_viewed and np.asarray(cache["k"])
            cache = fn(cache, mx.ones((1, 64)), position)
    assert cache["k"][1, 0] == 1 and (view is False or view[1, 0] != 1)
    if reason is None:
        assert not profile.findings
    else:
        (copy,) = found(profile, "copy")
        assert "cache['k']" in copy.message and reason in copy.message
        assert copy.line in (line_of(step, 1), line_of(write, 1)) and "copy in write" in str(
            profile
        )


@pytest.mark.parametrize("is_viewed", [False, True])
def test_it_finds_a_donated_buffer_that_is_still_held(is_viewed):
    step = mps_opt.jit(lambda w, b: (w + 1, b + 1), donate_argnums=(0, 1))
    w, b = (mx.array(normal(512, 512)) for _ in range(2))
    with mps_opt.profile() as profile:
        view = is_viewed and np.asarray(b)
        step(w, b)
    del view
    assert [each.message[:21] for each in profile.findings] == ["b (1.0 MB) is donated"] * is_viewed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (({"x": mx.ones(3)}, 2), "tree['x'] was float32[2] and is float32[3]"),
        (({"x": np.ones(2, "f")}, 2), "tree['x'] was float32[2] and is float32[2] in NumPy"),
        (({"x": mx.ones(2)}, 3), "power was 2 and is 3"),
        (({"x": mx.ones(2), "y": 1.0}, 2), "tree['y'] was absent and is weak float32[] in Python"),
    ],
)
def test_it_names_the_cause_of_a_recompilation(arguments, cause):
    fn = mps_opt.jit(lambda tree, power: tree["x"] ** power, static_argnums=1)
    fn({"x": mx.ones(2)}, 2)
    with mps_opt.profile() as profile:
        fn({"x": mx.ones(2)}, 2)
        fn(*arguments)
    assert [finding.message for finding in found(profile, "recompilation")] == [cause]


def test_it_finds_a_function_that_is_wrapped_anew():
    with mps_opt.profile() as profile:
        for _ in range(3):
            mps_opt.jit(lambda x: -x)(mx.ones(2))
    assert list(profile.findings.values()) == [2] and "the function is new" in str(profile)


def test_it_counts_waits_and_sees_transfers():
    def halve(x):
        return lax.while_loop(lambda x: x.max() > 1, lambda x: x / 2, x)

    with mps_opt.profile() as profile:
        assert mps_opt.jit(halve)(np.full(1 << 18, 8, np.float32))[0] == 1
    (wait,), (transfer,) = found(profile, "wait"), found(profile, "transfer")
    assert "4 times" in wait.message and wait.line == line_of(halve, 1)
    assert transfer.message.startswith("x (1.0 MB)")


def test_effects_happen_once():
    calls = []
    fn = mps_opt.jit(lambda x: jax.debug.callback(calls.append, x) or x * 2)
    with mps_opt.profile() as profile:
        assert [fn(mx.array(n)).item() for n in range(5)] == [0, 2, 4, 6, 8]
    assert calls == list(range(5)) and profile.programs[0].rows


def test_a_gradient_through_mlx_is_left_alone():
    with mps_opt.profile():
        assert mx.grad(mps_opt.jit(jnp.square))(mx.array(3.0)) == 6


@pytest.mark.parametrize(
    ("stack", "scopes"),
    [
        ("jit(f)/a/jit(<lambda>)/while/body/b/mul", ("a", "b")),
        ("jit(f)/vmap(jvp(a))/b/mul", ("a", "b")),
        ("jit(f)/transpose(jvp(a))/b/jvp(a)/b/mul", ("backward", "a", "b")),
        ("jit(f)/transpose(jvp())/mul", ("backward",)),
    ],
)
def test_scopes_leave_out_what_jax_adds(stack, scopes):
    assert _scopes(stack) == scopes


def test_mps_run(tmp_path):
    x = normal(64, 64)
    text = jax.jit(write).lower({"k": x}, x[:1], 0).as_text(debug_info=True)
    outcome = run_tool("--profile", "--trace", tmp_path / "t.json", main=run.main, stdin=text)
    assert "write: 5 calls" in outcome.text and "cache['k'] (16.4 kB) is copied" in outcome.text
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    text = jax.jit(write, donate_argnums=0).lower({"k": x}, x[:1], 0).as_text()
    assert "Findings" not in run_tool("--profile", main=run.main, stdin=text).text


def test_the_environment_profiles_a_whole_program(tmp_path):
    module = jax.jit(jnp.negative).lower(1.0).as_text()
    command = [sys.executable, "-c", f"import mps_opt; mps_opt.compile({module!r})(1.0)"]
    environment = os.environ | {"MPS_OPT_PROFILE": str(tmp_path / "t.json")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "negative: 1 call" in done.stderr and (tmp_path / "t.json").exists()
