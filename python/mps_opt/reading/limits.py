"""How much input is accepted. Each limit is far above what JAX writes for a real model."""

import re

import numpy as np
from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from ..ir.locations import describe
from ..ir.ops import blocks

MAX_FILE_BYTES = 2 << 30
MAX_BRACKET_DEPTH = 1000  # MLIR's parser recurses, and overflows its stack at a few thousand.
MAX_REGION_DEPTH = 100
MAX_CALL_DEPTH = 1000
MAX_INLINED_OPS = 1_000_000

_HIDES_BRACKETS = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"|//[^\n]*+|->|>=')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"([{<>}])\n"))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"([{<")], _STEP[list(b")]}>")] = 1, -1


def check_brackets(text: bytes, name: str) -> None:
    kept = _HIDES_BRACKETS.sub(b"", text).translate(None, _NOT_BRACKETS)
    too_deep = np.cumsum(_STEP[np.frombuffer(kept, np.uint8)], dtype=np.int32) > MAX_BRACKET_DEPTH
    if too_deep.any():
        line = kept.count(b"\n", 0, int(too_deep.argmax())) + 1
        raise InvalidModuleError(
            f"brackets are nested deeper than the limit of {MAX_BRACKET_DEPTH}", f"{name}:{line}:1"
        )


def check_regions(root: ir.OpView) -> None:
    """Passes recurse into regions, so their depth must fit Python's stack."""
    level = [root]
    for _ in range(MAX_REGION_DEPTH + 2):  # A module and a function come on top.
        inside = (op for outer in level for block in blocks(outer) for op in block.operations)
        if not (level := [op for op in inside if len(op.regions)]):
            return
    raise InvalidModuleError(
        f"regions are nested deeper than the limit of {MAX_REGION_DEPTH}",
        describe(level[0].location),
    )
