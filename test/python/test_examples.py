"""The examples on MLX against the same code on JAX: tiny and random, and with real weights."""

import dataclasses
import functools
import itertools
import re
import subprocess
import sys
from pathlib import Path

import jax
import mlx.core as mx
import numpy as np
import pytest
from examples import hub
from examples.backends import backend_named
from examples.decoding import Decoder
from examples.gpt2 import __main__ as generate
from examples.gpt2 import model as gpt2
from examples.smollm2 import __main__ as chat
from examples.smollm2 import export, lora, run_export
from examples.smollm2 import model as smollm2
from examples.train import __main__ as training
from examples.train.model import Sorter

from support.case import integers
from support.engines import count
from support.sources import imported_export

pretrained = pytest.mark.pretrained
MODELS = [
    pytest.param(gpt2, False, id="tiny_gpt2"),
    pytest.param(smollm2, False, id="tiny_smollm2"),
    pytest.param(gpt2, True, id="distilgpt2", marks=pretrained),
    pytest.param(smollm2, True, id="smollm2", marks=pretrained),
]


@functools.cache
def model_and_prompt(model, real):
    if not real:
        return model.TINY, model.random_params(model.TINY), [5, 1, 40, 7, 22]
    question = chat.chat_prompt([("user", "Explain in a few sentences why the sky is blue.")])
    text = question if model is smollm2 else generate.PROMPT
    return *model.load(), hub.read_tokenizer(model.SOURCE).encode(text).ids


@pytest.mark.parametrize(("model", "real"), MODELS)
def test_greedy_tokens_are_jaxs(model, real):
    config, params, prompt = model_and_prompt(model, real)
    got, want = (
        list(Decoder(model, config, params, backend_named(name)).generate(prompt, 32))
        for name in ("mlx", "jax")
    )
    assert got == want
    assert len(want) == 32 and len(set(want)) > 3


@pytest.mark.parametrize(("model", "real"), MODELS)
def test_every_layer_is_fused_in_prefill_and_in_decode(model, real):
    config, params, prompt = model_and_prompt(model, real)
    decoder, n = Decoder(model, config, params, backend_named("mlx")), config.layers
    tokens = np.array([prompt], np.int32)
    token, cache = jax.eval_shape(lambda p: decoder.prefill(p, tokens, 64), params)
    attention = {"mps.fused_attention": n, "mlx.fast.scaled_dot_product_attention": n}
    expected = attention | (
        {"mps.layer_norm": 2 * n + 1, "mlx.fast.layer_norm": 2 * n + 1, "mps.gelu": n}
        if model is gpt2
        else {"mlx.fast.rms_norm": 2 * n + 1, "mlx.fast.rope": 2 * n}
    )
    for lowered in (
        decoder.prefill.lower(params, tokens, 64),
        decoder.decode.lower(params, token, cache, np.int32(len(prompt))),
    ):
        assert {op: count(lowered.fused + lowered.mlx, op) for op in expected} == expected


@pytest.mark.parametrize("model", [gpt2, smollm2])
def test_the_cache_gives_what_reading_the_whole_text_gives(model):
    config, params, prompt = model_and_prompt(model, False)
    prefill = jax.jit(model.prefill, static_argnums=(0, 3))
    tokens = np.array([prompt])
    _, cache = prefill(config, params, tokens[:, :-1], 8)
    step = jax.jit(model.decode, static_argnums=0)(config, params, tokens[:, -1:], cache, 4)
    np.testing.assert_allclose(step[0], prefill(config, params, tokens, 8)[0], atol=1e-4)


def test_fifty_training_steps_follow_jaxs_loss_curve(monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "never")  # Spares a dozen C++ builds.
    got, want = (
        list(training.train(Sorter(16, 1), backend_named(name), 50, 16)) for name in ("mlx", "jax")
    )
    np.testing.assert_allclose(got, want, rtol=1e-4)
    assert got[-1] < 0.9 * got[0]


@pytest.mark.parametrize("target", ["metal", "cpu"])
def test_one_packed_export_takes_any_prompt_and_learns(tmp_path, monkeypatch, target):
    config = dataclasses.replace(smollm2.TINY, width=64, hidden=64, heads=2, kv_heads=1, layers=3)
    params = jax.tree.map(lambda x: x / 4, smollm2.random_params(config))
    export.export(config, jax.device_put(params), tmp_path, bits=4, target=target)
    source = (tmp_path / "model.py").read_text()
    assert len(source.splitlines()) < export.MAX_LINES
    assert source.count("dequantize") == (target == "cpu")  # There, of one tile at a time.
    model = imported_export(tmp_path).Model()
    monkeypatch.setattr(run_export, "CACHE_STEP", 4)
    for shape in (1, 1), (2, 7):
        text = mx.array(integers(0, config.vocabulary, *shape))
        for token in itertools.islice(run_export.generate(model, text), 6):
            assert token.tolist() == model(text)[0][:, -1:].argmax(-1).tolist()
            text = mx.concatenate([text, token], 1)
    lora.add_adapters(model)
    first, *_, last = lora.train(model, [1, 2, 3], [4, 5], steps=5)
    assert last < first


def test_the_jax_backend_does_without_this_package():
    code = (
        "import sys, examples.gpt2.__main__, examples.smollm2.__main__, examples.train.__main__;"
        "examples.backends.backend_named('jax'); assert not {'mps_opt', 'mlx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(hub.__file__).parents[1])


def test_the_training_command(capsys):
    training.main(["--steps=3", "--width=16", "--layers=0"])
    printed = capsys.readouterr()
    assert "3/3" in printed.err and "after 3 steps" in printed.out


@pretrained
def test_the_gpt2_command(capsys):
    generate.main(["Once upon a", "--tokens=4"])
    printed = capsys.readouterr().out
    assert printed.startswith("Once upon a time")
    assert re.search(r"\nfused: [\d.]+ tokens/s\nunfused: [\d.]+ tokens/s\n", printed)


@pretrained
def test_the_chat_command(capsys):
    chat.main(["What is the capital of France?", "And of Italy?", "--tokens=16"])
    first, second = capsys.readouterr().out.splitlines()
    assert "Paris" in first and "Rome" in second
