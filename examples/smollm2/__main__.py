"""Chats with SmolLM2, streaming its replies. End the chat with Ctrl-D."""

import argparse
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp

from .. import hub
from ..backends import add_backend_option, backend_named
from ..decoding import Decoder
from . import model
from .conversation import END_OF_TURN, Turn, chat_prompt, typed_messages


def reply(decoder: Decoder, tokenizer: Any, turns: Sequence[Turn], limit: int) -> Iterator[str]:
    """Yields the assistant's next turn, piece by piece."""
    (end,) = tokenizer.encode(END_OF_TURN).ids
    prompt = tokenizer.encode(chat_prompt(turns)).ids
    # A long chat forgets its beginning.
    prompt = prompt[-(decoder.positions - limit) :]
    stream = tokenizer.decode_stream(skip_special_tokens=True)
    for token in itertools.takewhile(lambda token: token != end, decoder.generate(prompt, limit)):
        yield stream.step(token) or ""  # Nothing, while a character is incomplete.


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.smollm2", description=__doc__)
    parser.add_argument("messages", nargs="*", help="say these instead of reading the keyboard")
    parser.add_argument("--tokens", type=int, default=256, help="the longest reply")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument("--model", default=model.SOURCE, help="a Hugging Face name, or a folder")
    add_backend_option(parser)
    options = parser.parse_args(argv)

    tokenizer = hub.read_tokenizer(options.model)
    loaded = model.load(options.model, jnp.dtype(options.dtype))
    decoder = Decoder(model, *loaded, backend_named(options.backend))
    del loaded  # The backend has its own copy.
    if not 0 < options.tokens < decoder.positions:
        parser.error(f"--tokens must be between 1 and {decoder.positions - 1}")
    turns: list[Turn] = []
    with contextlib.suppress(KeyboardInterrupt):
        for message in options.messages or typed_messages():
            turns.append(("user", message))
            answer = ""
            for piece in reply(decoder, tokenizer, turns, options.tokens):
                print(piece, end="", flush=True)
                answer += piece
            print()
            turns.append(("assistant", answer))


if __name__ == "__main__":
    main()
