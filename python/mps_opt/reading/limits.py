"""How much input is accepted. Each limit is far above what JAX writes for a real model."""

import re

import numpy as np
from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from ..ir.locations import describe

MAX_FILE_BYTES = 2 << 30
MAX_BRACKET_DEPTH = 1000  # MLIR's parser recurses, and overflows its stack at a few thousand.
MAX_REGION_DEPTH = 100
MAX_CALL_DEPTH = 1000
MAX_INLINED_OPS = 1_000_000

_HIDES_BRACKETS = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"|//[^\n]*+')
_IRRELEVANT = bytes(set(range(256)) - set(b'([{<>}])"\n'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"([{<")], _STEP[list(b")]}>")] = 1, -1


def check_brackets(text: bytes, name: str) -> None:
    text = text.replace(b"->", b"  ").replace(b">=", b"  ")
    if b"\\" not in text and b"//" not in text:  # It spares the search most of the text.
        text = text.translate(None, _IRRELEVANT)
    kept = _HIDES_BRACKETS.sub(b"", text).translate(None, _IRRELEVANT)
    too_deep = np.cumsum(_STEP[np.frombuffer(kept, np.uint8)], dtype=np.int32) > MAX_BRACKET_DEPTH
    if too_deep.any():
        line = kept.count(b"\n", 0, int(too_deep.argmax())) + 1
        raise InvalidModuleError(
            f"brackets are nested deeper than the limit of {MAX_BRACKET_DEPTH}", f"{name}:{line}:1"
        )


def check_regions(holders: list[ir.Operation]) -> None:
    """Passes recurse into regions, so their depth must fit Python's stack.

    `holders` are the module's ops with regions, each after those inside it.
    """
    depths: dict[ir.Operation, int] = {}
    for op in reversed(holders):
        depths[op] = depths.get(op.parent, 0) + 1
    # A function comes on top.
    if too_deep := [op for op in holders if depths[op] == MAX_REGION_DEPTH + 2]:
        raise InvalidModuleError(
            f"regions are nested deeper than the limit of {MAX_REGION_DEPTH}",
            describe(too_deep[0].location),
        )
