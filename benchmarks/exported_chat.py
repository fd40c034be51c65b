"""One export of SmolLM2 against mlx-lm, at 4 bits and at bfloat16, for any prompt and batch.

Both sides have the same trained weights, pack them with `mx.quantize`, and decode greedily. The
loop around mlx-lm's model is leaner than its own, as in `workloads/language.py`.
"""

import argparse
import dataclasses
import functools
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
from examples import hub
from examples.smollm2 import model as smollm2
from examples.smollm2 import run_export
from examples.smollm2.export import export
from mlx import nn

from .calls import primitives
from .measure import settled_bytes
from .workload import Run
from .workloads.language import SMOLLM2

PRECISIONS = {"4-bit": 4, "bfloat16": None}
LIMITS = {"time": 1.0, "launches": 1.0, "memory": 1.05}
STEPS = 8
WARM_UP_TOKENS = 8
TINY = dataclasses.replace(smollm2.TINY, width=192, hidden=128, heads=3, kv_heads=1)
TEXT = """The sky is blue because air scatters short waves of light far more than long ones. At
sunset the light crosses more air, so most of the blue is lost on the way and the red remains."""


class Contender(NamedTuple):
    """`prefill` and `decode` give the next logits, and a cache with room."""

    prefill: Callable[[mx.array], tuple[mx.array, Any]]
    decode: Callable[[mx.array, Any, int], tuple[mx.array, Any]]
    logits: Callable[[mx.array], mx.array]


def ours(folder: Path) -> Contender:
    model = run_export.load(folder)

    def prefill(tokens: mx.array) -> tuple[mx.array, Any]:
        logits, cache = model.prefill(tokens)
        return logits, run_export.with_room(cache, tokens.shape[1])

    def decode(token: mx.array, cache: Any, position: int) -> tuple[mx.array, Any]:
        cache = run_export.with_room(cache, position + 1)
        return model.decode(token.view(mx.int32), cache, mx.array(position))

    return Contender(prefill, decode, lambda tokens: model.read(tokens)[0])


def theirs(config: smollm2.Config, params: Any, bits: int | None, file: Path) -> Contender:
    """`file` keeps the packed weights, which take seconds to make."""
    from mlx_lm.models.cache import KVCache

    model, _ = SMOLLM2.in_mlx_lm(config, params)
    if bits:
        nn.quantize(model, group_size=64, bits=bits)
        if not file.exists():
            model.save_weights(str(file))
        model.load_weights(str(file))
    mx.eval(model.parameters())

    def decode(tokens: mx.array, cache: Any, position: int) -> tuple[mx.array, Any]:
        for layer in cache:
            layer.offset = position
        return model.embed_tokens.as_linear(model(tokens, cache)[:, -1]), cache

    return Contender(
        lambda tokens: decode(tokens, [KVCache() for _ in model.layers], 0),
        decode,
        lambda tokens: model.embed_tokens.as_linear(model(tokens)),
    )


def _arrays(cache: Any) -> list[Any]:
    return [layer if isinstance(layer, tuple) else (layer.keys, layer.values) for layer in cache]


def reading(contender: Contender, prompt: mx.array) -> Run:
    def run() -> Any:
        logits, cache = contender.prefill(prompt)
        return logits.argmax(-1, keepdims=True), _arrays(cache)

    return run


def stepping(contender: Contender, prompt: mx.array) -> Run:
    """Steps at the end of the prompt. What the cache holds costs nothing, so it starts as zeros."""
    length = prompt.shape[1]
    _, cache = contender.prefill(prompt)
    _, cache = contender.decode(prompt[:, :1], cache, length)
    for index, pair in enumerate(_arrays(cache)):
        keys, values = map(mx.zeros_like, pair)
        if isinstance(cache[index], tuple):
            cache[index] = keys, values
        else:
            cache[index].keys, cache[index].values = keys, values
    first = prompt[:, :1].astype(mx.uint32)
    mx.eval(first, _arrays(cache))

    def run() -> Any:
        nonlocal cache
        token = first
        for position in range(length, length + STEPS):
            logits, cache = contender.decode(token, cache, position)
            mx.async_eval(token := logits.argmax(-1, keepdims=True))
        return token

    return run


def launches(run: Run) -> int:
    with mock.patch.object(mx, "dequantize", _one_dequantize):
        return primitives(run, fused=True, differentiates=False).total()


def _one_dequantize(w: mx.array, scales: mx.array, biases: mx.array, bits: int, **_: Any) -> Any:
    """The CPU build spells it out, where Metal has one kernel."""
    shape = *w.shape[:-1], w.shape[-1] * 32 // bits
    return mx.depends(mx.broadcast_to(mx.array(0, scales.dtype), shape), [w, scales, biases])


class Pass(NamedTuple):
    seconds: float
    peak_bytes: int


def warm_up(contender: Contender, batch: int) -> None:
    """Builds the kernels, which the process then keeps for every length."""
    length = max(WARM_UP_TOKENS // batch, 2)
    logits, cache = contender.prefill(mx.zeros((batch, length), mx.int32))
    mx.eval(contender.decode(logits.argmax(-1, keepdims=True), cache, length)[0])


def prepared(make: Callable[[], Contender], phase: Any, prompt: mx.array) -> Callable[[], Pass]:
    """What times one pass. The prompt is traced beforehand, but not evaluated."""
    others, contender = settled_bytes(), make()
    contender.prefill(prompt)
    run = phase(contender, prompt)
    held = settled_bytes() - others

    def one_pass() -> Pass:
        nonlocal held
        mx.synchronize()
        others = mx.get_active_memory() - held
        mx.reset_peak_memory()
        started = time.perf_counter()
        mx.eval(run())
        seconds = time.perf_counter() - started
        mx.synchronize()
        held = mx.get_active_memory() - others
        return Pass(seconds, mx.get_peak_memory() - others)

    return one_pass


def rounds_of(sides: Sequence[Callable[[], Pass]], most: int, budget: float) -> list[list[Pass]]:
    """As many rounds as fit `budget` seconds. The first only warms up, unless no other fits."""
    rounds, spent = [], 0.0
    while not rounds or (len(rounds) <= most and spent + spent / len(rounds) <= budget):
        rounds.append([one_pass() for one_pass in sides])
        spent += sum(each.seconds for each in rounds[-1])
    return rounds[1:] or rounds


def errors(contender: Contender, tokens: np.ndarray, exact: np.ndarray) -> tuple[float, float]:
    """Of the logits against the float32 model's: the relative error, and the mean divergence."""
    logits = np.array(contender.logits(mx.array(tokens)).astype(mx.float32))
    ours, theirs = jax.nn.log_softmax(logits), jax.nn.log_softmax(exact)
    divergence = (jnp.exp(theirs) * (theirs - ours)).sum(-1).mean()
    return float(np.linalg.norm(logits - exact) / np.linalg.norm(exact)), float(divergence)


def rows(
    options: argparse.Namespace, config: smollm2.Config, folders: Sequence[Path], make_theirs: Any
) -> Iterator[tuple[str, dict[str, tuple[float, ...]], int]]:
    """`folders` has the export for this machine, and the one for Metal whose launches count."""
    makers = functools.partial(ours, folders[0]), make_theirs
    for make, batch in itertools.product(makers, options.batches if options.rounds else ()):
        warm_up(make(), batch)
    for length, batch in itertools.product(options.prompts, options.batches):
        drawn = np.random.default_rng(0).integers(config.vocabulary, size=(batch, length))
        prompt = mx.array(drawn, mx.int32)
        for name, phase, steps in ("prefill", reading, 1), ("decode", stepping, STEPS):
            counted = functools.partial(ours, folders[1]), make_theirs
            figures = {"launches": tuple(_counted(make, phase, prompt) / steps for make in counted)}
            rounds = []
            if options.rounds:
                sides = [prepared(make, phase, prompt) for make in makers]
                rounds = rounds_of(sides, options.rounds, options.seconds)
                del sides
                figures["memory"] = tuple(
                    statistics.median(each.peak_bytes for each in side) / 1e6
                    for side in zip(*rounds, strict=True)
                )
                figures["time"] = statistics.median(a.seconds / b.seconds for a, b in rounds), 1.0
            yield f"{name}, {batch} x {length}", figures, len(rounds)


def _counted(make: Callable[[], Contender], phase: Any, prompt: mx.array) -> int:
    """The count must see the tracing, which `stepping` has done once already."""
    inner = [make()]
    run = phase(Contender(*(functools.partial(_call, inner, n) for n in range(3))), prompt)
    inner[0] = make()
    return launches(run)


def _call(holder: list[Contender], number: int, *arguments: Any) -> Any:
    return holder[0][number](*arguments)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.exported_chat", description=__doc__)
    parser.add_argument("--prompts", type=int, nargs="*", default=[16, 128, 1024])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=list(PRECISIONS))
    parser.add_argument("--rounds", type=int, default=5, help="the most; 0 only counts launches")
    parser.add_argument("--seconds", type=float, default=6, help="for the rounds of one row")
    parser.add_argument("--layers", type=int, help="cut the model, for a quick look")
    parser.add_argument("--no-accuracy", action="store_true")
    parser.add_argument("--tiny", action="store_true", help="a smoke test, with no download")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    options, missed = parse(argv), []
    jax.config.update("jax_platforms", "cpu")
    if options.tiny:
        config, params, tokens = TINY, smollm2.random_params(TINY, jnp.bfloat16), [1, 5, 2, 8]
    else:
        config, params = smollm2.load(dtype=jnp.bfloat16)
        tokens = _encoded(TEXT)
    if options.layers:
        params["layers"] = params["layers"][: options.layers]
        config = dataclasses.replace(config, layers=len(params["layers"]))
    text = np.array([tokens], np.int32)
    for precision in options.precisions:
        bits = PRECISIONS[precision]
        with tempfile.TemporaryDirectory() as scratch:
            packed = Path(scratch, "mlx-lm.safetensors")
            make_theirs = functools.partial(theirs, config, params, bits, packed)
            folders = [Path(scratch, target) for target in ("auto", "metal")]
            for folder in folders:
                export(config, jax.device_put(params), folder, bits=bits, target=folder.name)
            print(f"\n| {precision} | launches | peak MB | time, ours / mlx-lm | rounds |")
            print("|---|--:|--:|--:|--:|", flush=True)
            for name, figures, rounds in rows(options, config, folders, make_theirs):
                pairs = [figures.get(what) for what in ("launches", "memory")]
                cells = [f"{x[0]:.0f} / {x[1]:.0f} = {x[0] / x[1]:.2f}" if x else "" for x in pairs]
                cells += [f"{figures['time'][0]:.2f}" if "time" in figures else ""]
                print(f"| {' | '.join([name, *cells, str(rounds)])} |", flush=True)
                over = (what for what, (a, b) in figures.items() if a / b > LIMITS[what])
                missed += [f"{precision} {name}: {what}" for what in over]
            if not options.no_accuracy:
                exact = _exact_logits(config, params, text)
                for name, make in ("ours", lambda: ours(folders[0])), ("mlx-lm", make_theirs):  # noqa: B023
                    error, divergence = errors(make(), text, exact)
                    print(f"{name}: logits off by {error:.4f}, KL divergence {divergence:.4f}")
    print(*(f"Missed: {each}" for each in missed if not options.tiny), sep="\n")
    return 0


def _encoded(text: str) -> list[int]:
    """mlx-lm brings an older `tokenizers` than the examples use."""
    from tokenizers import Tokenizer

    return Tokenizer.from_file(hub.fetch(smollm2.SOURCE, "tokenizer.json")).encode(text).ids


def _exact_logits(config: smollm2.Config, params: Any, text: np.ndarray) -> np.ndarray:
    def logits(params: Any) -> jax.Array:
        wide = jax.tree.map(lambda x: x.astype(np.float32), params)
        return smollm2.head(config, wide, smollm2.read(config, wide, text)[0])

    return np.asarray(jax.jit(logits)(params))


if __name__ == "__main__":
    sys.exit(main())
