"""Checks that the real SmolLM2 gives JAX's greedy tokens through `jit`, the plugin and an export.

All three run Metal's code, unless MPS_OPT_TARGET names another target. It needs the plugin and the
`examples` extra.
"""

import os
import runpy
import sys
import tempfile
from typing import Any

import jax
import numpy as np
from examples import hub
from examples.backends import Backend, backend_named
from examples.decoding import Decoder
from examples.smollm2 import model
from examples.smollm2.__main__ import chat_prompt

import mps_opt

TOKENS = 32
QUESTION = "Explain in a few sentences why the sky is blue."


def on_platform(name: str) -> Backend:
    return Backend(jax.jit, lambda tree: jax.device_put(tree, jax.devices(name)[0]))


def from_export(config: model.Config, params: model.Params, prompt: list[int]) -> list[int]:
    """Reads the prompt in one call, and then takes a token at a time."""

    def prefill(tokens: Any) -> Any:
        return model.prefill(config, params, tokens, len(prompt) + TOKENS)

    def decode(token: Any, cache: Any, position: Any) -> Any:
        return model.decode(config, params, token, cache, position)

    tokens = np.array([prompt], np.int32)
    _, cache = jax.eval_shape(prefill, tokens)
    entries = {"prefill": (prefill, tokens), "decode": (decode, tokens[:, :1], cache, np.int32(0))}
    with tempfile.TemporaryDirectory() as folder:
        port = runpy.run_path(str(mps_opt.export(entries, path=f"{folder}/port") / "model.py"))
        logits, cache = port["prefill"](mps_opt.to_mlx(tokens))
        found = [logits.argmax().item()]
        for position in range(len(prompt), len(prompt) + TOKENS - 1):
            token, at = mps_opt.to_mlx((np.int32([found[-1:]]), np.array(position, "i")))
            logits, cache = port["decode"](token, cache, at)
            found.append(logits.argmax().item())
    return found


def main() -> int:
    os.environ.setdefault("MPS_OPT_TARGET", "metal")
    jax.config.update("jax_platforms", "cpu,mlx")
    config, params = model.load()
    prompt = hub.read_tokenizer(model.SOURCE).encode(chat_prompt([("user", QUESTION)])).ids

    def decoded(backend: Backend) -> list[int]:
        return list(Decoder(model, config, params, backend).generate(prompt, TOKENS))

    expected = decoded(on_platform("cpu"))
    found = {
        "mps_opt.jit": decoded(backend_named("mlx")),
        "the plugin": decoded(on_platform("mlx")),
        "an export": from_export(config, jax.device_put(params), prompt),
    }
    for way, tokens in found.items():
        verdict = f"JAX's {TOKENS} tokens" if tokens == expected else f"{tokens}, not {expected}"
        print(f"{way} gives {verdict}")
    return int(any(tokens != expected for tokens in found.values()))


if __name__ == "__main__":
    sys.exit(main())
