"""The op graph, the progress line, and the limits of MLX."""

import contextlib
import io
import re
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mps_opt
from mps_opt import progress
from mps_opt.compiler import load
from mps_opt.passes.manager import run_pass
from mps_opt.rewrite.report import Report
from support.tools import only_error, run_tool


def graph_of(model, *flags):
    x = np.ones((4, 4), np.float32)
    text = jax.jit(model).lower(x, [x] * 5).as_text(debug_info=True)
    outcome = run_tool(*flags, stdin=text)
    assert outcome.status == 0 and "func.func" in outcome.text
    return outcome.errors


def layers(x, weights):
    for w in weights:
        x = x + jax.nn.softmax(jnp.tanh(x @ w) * jnp.sin(weights[4]))
    return x.sum()


def test_a_repeated_layer_is_drawn_once_with_its_fused_ops_marked():
    graph = graph_of(layers, "--mps-fusion", "--view-op-graph")
    assert graph.startswith("digraph") and 'label="5 times"' in graph
    assert re.findall(r'label="([\w.]+)\\n.*penwidth', graph) == ["mps.softmax"]
    assert "weights[0]" in graph and "weights[1]" not in graph
    drawn = set(re.findall(r"^(n\d+) \[", graph, re.MULTILINE))
    assert set(re.findall(r"\bn\d+\b", graph)) == drawn
    whole = graph_of(layers, "--mps-fusion", "--view-op-graph=fold-layers=false")
    assert whole.count("mps.softmax") == 5


def test_layers_that_are_wired_otherwise_are_not_one():
    def model(x, weights):
        for number, w in enumerate(weights[:2]):
            a = x @ w
            b = jnp.tanh(a)
            x = jnp.exp(b - a if number else a - b)
        return x

    assert " times" not in graph_of(model, "--view-op-graph")


def test_a_loop_is_a_box_and_the_graph_may_go_to_a_file(tmp_path):
    def model(x, weights):
        return jax.lax.while_loop(lambda x: x.sum() < 9, jnp.exp, x)

    assert graph_of(model, f"--view-op-graph=file={tmp_path / 'g.dot'}") == ""
    assert 'label="do"' in (tmp_path / "g.dot").read_text()
    outcome = run_tool(f"--view-op-graph=file={tmp_path}", stdin="module {}")
    assert "cannot write" in only_error(outcome)


@pytest.mark.parametrize(
    ("is_terminal", "quiet", "shows"), [(True, 0, True), (False, 0, False), (True, 60, False)]
)
def test_a_long_compilation_shows_progress_on_a_terminal(is_terminal, quiet, shows, monkeypatch):
    stream, module = io.StringIO(), load("module @jit_step {}")
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0.001)

    def slowly(flag, module):
        deadline = time.monotonic() + 30
        while shows and flag not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.001)
        return contextlib.nullcontext()

    with progress.showing_progress(module, report := Report()):
        report.observers = (*report.observers, slowly)
        run_pass("mps-cleanup", module, report)
    shown = stream.getvalue()
    assert (
        bool(re.search(r"compiling step, \d+ s: mps-cleanup\r\x1b\[K$", shown))
        == bool(shown)
        == shows
    )


def test_an_axis_that_mlx_cannot_index_is_refused():
    with pytest.raises(mps_opt.UnsupportedError, match="axis of 2,147,483,648") as caught:
        mps_opt.jit(lambda: jnp.arange(1 << 31, dtype="u4").sum())()
    assert caught.value.location.startswith(__file__)
    with pytest.raises(mps_opt.UnsupportedError, match="axis of 2,147,483,648"):
        mps_opt.jit(lambda x: jnp.full(1 << 31, x))(1.0)


def test_memory_that_is_not_there_is_refused_at_the_call():
    outer = mps_opt.jit(lambda x: jnp.sort(x[:, None] + x).max())
    x = np.ones(1 << 21, np.float32)
    assert "mx.sort" in outer.lower(x).source
    with pytest.raises(mps_opt.OutOfMemoryError, match=r"would allocate about [\d,.]+ GB"):
        outer(x)
