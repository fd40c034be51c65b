"""Tells the forms of input apart: text in its encodings, bytecode, a serialised jax.export."""

import codecs
import re
import struct
from typing import NamedTuple

from ..errors import InvalidModuleError

BYTECODE_MAGIC = b"ML\xefR"
HOW_TO_GET_STABLEHLO = "get StableHLO with jax.jit(f).lower(*args).as_text()"

# UTF-32 comes first, because one of its marks begins like one of UTF-16's.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_WITHOUT_MARK = {"utf-16-le": rb"([^\0]\0){2}", "utf-16-be": rb"(\0[^\0]){2}"}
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
    if data.startswith(BYTECODE_MAGIC):
        return data
    marked = [key for key, marks in _BYTE_ORDER_MARKS.items() if data.startswith(marks)]
    guessed = [key for key, start in _WITHOUT_MARK.items() if re.match(start, data)]
    if not marked and b"\0" in data[:8] and BYTECODE_MAGIC in data:
        return data
    encoding = next(iter(marked + guessed), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise InvalidModuleError(f"the file is not valid {encoding}", f"{name}:0:0") from None
        text = data.decode("latin-1")  # MLIR's own syntax is ASCII, so this is in a comment.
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
