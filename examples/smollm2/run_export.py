"""Greedy decoding from an export, with nothing but MLX: run_export.py FOLDER COUNT TOKEN..."""

import itertools
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlx.core as mx

# The cache grows by so many tokens at a time, and MLX traces the decode step once for each size.
CACHE_STEP = 256

Cache = list[tuple[mx.array, mx.array]]


def load(folder: str | Path) -> Any:
    return runpy.run_path(f"{folder}/model.py")["Model"]()


def with_room(cache: Cache, length: int) -> Cache:
    """The cache with room for `length` tokens, rounded up to whole steps."""
    if (missing := length + -length % CACHE_STEP - cache[0][0].shape[2]) <= 0:
        return cache
    room = [(0, 0), (0, 0), (0, missing), (0, 0)]
    return [(mx.pad(keys, room), mx.pad(values, room)) for keys, values in cache]


def generate(model: Any, prompts: mx.array) -> Iterator[mx.array]:
    """Yields the next token of each prompt, [batch, 1], while the device works on the one after."""
    logits, cache = model.prefill(prompts)
    token = logits.argmax(-1, keepdims=True).astype(mx.int32)
    for position in itertools.count(prompts.shape[1]):
        mx.async_eval(token)
        cache = with_room(cache, position + 1)
        logits, cache = model.decode(token, cache, mx.array(position))
        latest, token = token, logits.argmax(-1, keepdims=True).astype(mx.int32)
        mx.async_eval(token)
        yield latest


def main(folder: str, count: str, *prompt: str) -> None:
    tokens = generate(load(folder), mx.array([list(map(int, prompt))]))
    print(*(token.item() for token in itertools.islice(tokens, int(count))))


if __name__ == "__main__":
    main(*sys.argv[1:])
