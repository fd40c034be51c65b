"""Tells the forms of input apart: text in its encodings, bytecode, a serialised jax.export."""

import json
import re
import struct
from typing import NamedTuple

from ..errors import InvalidModuleError

BYTECODE_MAGIC = b"ML\xefR"
HOW_TO_GET_STABLEHLO = "get StableHLO with jax.jit(f).lower(*args).as_text()"

_OTHER_LANGUAGES = {
    "HLO text": r"\s*(HloModule\s|ENTRY\s)",
    "a jaxpr": r"\s*(let\s[^\n]*)?\{\s*(\x1b\[[\d;]*m)*lambda\b",
}

# Offsets in the table `Exported` of JAX's serialization.fbs, whose fields never move.
_PLATFORMS_FIELD, _MODULE_FIELD = 22, 30


class Export(NamedTuple):
    artifact: bytes
    platforms: tuple[str, ...]


def decode(data: bytes, name: str) -> str | bytes:
    """The text in `data`, or `data` itself if it holds bytecode."""
    if data.startswith(BYTECODE_MAGIC) or (b"\0" in data[:8] and BYTECODE_MAGIC in data):
        return data
    try:
        # Like JSON, MLIR's syntax is ASCII. A stray byte can only be in a comment or a string.
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError as error:
        raise InvalidModuleError(f"the file is not valid {error.encoding}", f"{name}:0:0") from None
    if "\0" in text:
        raise InvalidModuleError(
            "this is neither MLIR text nor bytecode, nor a serialised jax.export; "
            + HOW_TO_GET_STABLEHLO,
            f"{name}:0:0",
        )
    return plain_text(text)


def plain_text(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def other_language(text: str) -> str | None:
    """What `text` is, if it is something else that JAX prints."""
    return next((name for name, start in _OTHER_LANGUAGES.items() if re.match(start, text)), None)


def read_export(data: bytes, name: str) -> Export:
    """The parts of `Exported.serialize()` that matter here, read without importing jax."""
    from flatbuffers.table import Table

    try:
        table = Table(data, struct.unpack_from("<I", data)[0])
        module, platforms = table.Offset(_MODULE_FIELD), table.Offset(_PLATFORMS_FIELD)
        start, count = table.Vector(platforms), min(table.VectorLen(platforms), 64)
        names = tuple(table.String(start + 4 * index).decode() for index in range(count))
        artifact = table.String(table.Pos + module)
    except (struct.error, TypeError, ValueError):
        artifact = b""
    if not artifact.startswith(BYTECODE_MAGIC):
        raise InvalidModuleError("the serialised jax.export is damaged", f"{name}:0:0")
    return Export(artifact, names)
