"""Exports SmolLM2 for any batch and any length, and checks its greedy tokens against JAX's."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

import mps_opt
from mps_opt.targets.selection import resolve_target

from .. import hub
from ..backends import backend_named
from ..decoding import Decoder
from . import model
from .conversation import chat_prompt

QUESTION = "Why is the sky blue?"
MAX_LINES = 350


def export(
    config: model.Config,
    params: model.Params,
    folder: Path,
    *,
    bits: int | None = None,
    target: str = "auto",
) -> None:
    has_gpu = resolve_target(target).has_gpu

    def prefill(tokens: Array) -> tuple[Array, model.Cache]:
        x, cache = model.read(config, params, tokens)
        # Cut to the last token, the last layer is written out, and the CPU's spelling is long.
        x = x if has_gpu else jax.lax.optimization_barrier(x)
        return model.head(config, params, x[:, -1]), cache

    def decode(tokens: Array, cache: model.Cache, position: Array) -> tuple[Array, model.Cache]:
        position = jnp.clip(position, 0, cache[0][0].shape[2] - 1)  # One clamp for all its uses.
        return model.decode(config, params, tokens, cache, position)

    def read(tokens: Array) -> tuple[Array, model.Cache]:
        x, cache = model.read(config, params, tokens)
        return model.head(config, params, x), cache

    batch, length, capacity = jax.export.symbolic_shape("batch, length, capacity")
    text, token = (ShapeDtypeStruct((batch, n), np.int32) for n in (length, 1))
    shape = batch, config.kv_heads, capacity, config.head_size
    cache = [(ShapeDtypeStruct(shape, params["norm"].dtype),) * 2] * config.layers
    mps_opt.export(
        {
            "read": (read, text),
            "prefill": (prefill, text),
            "decode": (decode, token, cache, np.int32(0)),
        },
        path=folder,
        target=target,
        quantize={"bits": bits, "group_size": 64} if bits else None,
        merge_gates=True,
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.smollm2.export", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the export")
    parser.add_argument("--bits", type=int, help="pack the weights; that changes some tokens")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument("--target", default="auto", help="pass metal to export for a Mac elsewhere")
    parser.add_argument("--tokens", type=int, default=32, help="how many tokens to compare")
    parser.add_argument("--python", default=sys.executable, help="runs the export; needs only MLX")
    parser.add_argument("--tiny", action="store_true", help="use small random weights")
    options = parser.parse_args(argv)

    dtype = jnp.dtype(options.dtype)
    if options.tiny:
        config, params, prompt = model.TINY, model.random_params(model.TINY, dtype), [1, 2, 3]
    else:
        config, params = model.load(dtype=dtype)
        prompt = hub.read_tokenizer(model.SOURCE).encode(chat_prompt([("user", QUESTION)])).ids
    params = jax.device_put(params)
    export(config, params, options.folder, bits=options.bits, target=options.target)
    if not options.tiny:
        shutil.copyfile(
            hub.fetch(model.SOURCE, "tokenizer.json"), options.folder / "tokenizer.json"
        )
    lines = len((options.folder / "model.py").read_text().splitlines())
    print(f"{options.folder / 'model.py'}: {lines} lines")
    if lines >= MAX_LINES and not options.tiny:  # Two layers are too few to become a loop.
        sys.exit(f"the export should stay under {MAX_LINES} lines")
    if options.bits or dtype != np.float32:
        return

    script = Path(__file__).with_name("run_export.py")
    command = [options.python, "-I", script, options.folder, options.tokens, *prompt]
    ported = list(map(int, subprocess.check_output(list(map(str, command))).split()))
    decoder = Decoder(model, config, params, backend_named("jax"))
    if ported != (original := list(decoder.generate(prompt, options.tokens))):
        sys.exit(f"the export gives {ported}, and JAX {original}")
    print(f"it gives the same {len(ported)} tokens as JAX")


if __name__ == "__main__":
    main()
