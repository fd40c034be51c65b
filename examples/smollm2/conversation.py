"""How a chat is put to the model."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
END_OF_TURN = "<|im_end|>"

# Who speaks, and what they say.
Turn = tuple[str, str]


def chat_prompt(turns: Sequence[Turn]) -> str:
    said = (
        f"<|im_start|>{who}\n{text}{END_OF_TURN}\n" for who, text in [("system", SYSTEM), *turns]
    )
    return "".join(said) + "<|im_start|>assistant\n"


def read_tokenizer(export: Path) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(export / "tokenizer.json")).compile()


def typed_messages() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            yield input("> ")
