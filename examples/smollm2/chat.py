"""Chats with an export of SmolLM2. Needs MLX and tokenizers. End the chat with Ctrl-D."""

import argparse
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx

from . import lora
from .conversation import END_OF_TURN, Turn, chat_prompt, read_tokenizer, typed_messages
from .run_export import generate, load


def reply(model: Any, tokenizer: Any, turns: Sequence[Turn], limit: int) -> Iterator[str]:
    """Yields the assistant's next turn, piece by piece."""
    (end,) = tokenizer.encode(END_OF_TURN).ids
    prompt = mx.array([tokenizer.encode(chat_prompt(turns)).ids])
    tokens = (token.item() for token in itertools.islice(generate(model, prompt), limit))
    stream = tokenizer.decode_stream(skip_special_tokens=True)
    for token in itertools.takewhile(lambda token: token != end, tokens):
        yield stream.step(token) or ""  # Nothing, while a character is incomplete.


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.smollm2.chat", description=__doc__)
    parser.add_argument("folder", type=Path, help="made by examples.smollm2.export")
    parser.add_argument("messages", nargs="*", help="say these instead of reading the keyboard")
    parser.add_argument("--tokens", type=int, default=256, help="the longest reply")
    parser.add_argument("--adapters", type=Path, help="made by examples.smollm2.lora")
    options = parser.parse_intermixed_args(argv)

    model, tokenizer = load(options.folder), read_tokenizer(options.folder)
    if options.adapters:
        lora.load_adapters(model, options.adapters)
    turns: list[Turn] = []
    with contextlib.suppress(KeyboardInterrupt):
        for message in options.messages or typed_messages():
            turns.append(("user", message))
            answer = ""
            for piece in reply(model, tokenizer, turns, options.tokens):
                print(piece, end="", flush=True)
                answer += piece
            print()
            turns.append(("assistant", answer))


if __name__ == "__main__":
    main()
