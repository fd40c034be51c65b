"""Constants: Python scalars where MLX gives them the right dtype, and otherwise globals."""

import base64
import enum
import functools
import hashlib
import textwrap
import zlib
from collections.abc import Hashable

import numpy as np
from jaxlib.mlir import ir

from ..ir import dtypes
from ..ir.constants import read_constant
from ..passes.mlx.outline.guards import is_fragile
from .names import Names
from .syntax import ATOM, INDENT, UNARY, Code, lines_of, list_of, literal, string, tuple_of

MAX_LITERAL_ELEMENTS = 16

_DECODE = """
def _decode(dtype, shape, data):
    raw = mx.array(memoryview(zlib.decompress(base64.b64decode(data))))
    return raw.view(dtype, stream=mx.cpu).reshape(shape, stream=mx.cpu)
"""


class Storage(enum.Enum):
    """Where the source finds the constants that are too large for a literal."""

    BESIDE = "in the global `constants`, which whoever executes it provides"
    EMBEDDED = "in its own text"
    WEIGHTS = "in the global `weights`"


class Constants:
    """The constants of one Python module. Each is made and evaluated once, on import."""

    def __init__(self, storage: Storage) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.helper = ""
        self._storage = storage
        self._names = Names()
        self._known: dict[Hashable, Code] = {}
        self._lines: list[str] = []
        self._lazy: list[str] = []

    def name_of(self, op: ir.OpView) -> Code:
        value = read_constant(op)
        is_splat = value.size > 1 and not any(value.strides)
        data = np.array(value[(0,) * value.ndim] if is_splat else value, value.dtype, order="C")
        key = (value.dtype, value.shape, hashlib.sha256(_bytes_of(data)).digest())
        if key not in self._known:
            name = self._known[key] = Code(self._names.take(_suggested_name(data)))
            text = self._literal(data) or self._stored(name, data)
            if is_splat:
                text = f"mx.broadcast_to({text}, {literal(value.shape)}, stream=mx.cpu)"
            if text.endswith("stream=mx.cpu)") or text.startswith(("_decode", "weights")):
                self._lazy.append(name)
            self._lines += [f"{name} = {text}"] if "\n" in text else lines_of(f"{name} = {text}")
        return self._known[key]

    def definitions(self) -> list[str]:
        # Only an evaluated array may be used by another thread.
        return self._lines + (lines_of(f"mx.eval({', '.join(self._lazy)})") if self._lazy else [])

    def _literal(self, data: np.ndarray) -> str | None:
        dtype = literal(data.dtype)
        if data.size == 0:
            return f"mx.zeros({literal(data.shape)}, {dtype}, stream=mx.cpu)"
        if data.size > MAX_LITERAL_ELEMENTS:
            return None
        items = [exact_literal(data.dtype, element.tobytes()) or "" for element in data.reshape(-1)]
        if not all(items):
            return None
        for size in reversed(data.shape):
            items = [list_of(items[at : at + size]) for at in range(0, len(items), size)]
        return f"mx.array({items[0]}, {dtype})"

    def _stored(self, name: str, data: np.ndarray) -> str:
        if self._storage is Storage.BESIDE:
            self.arrays[name] = data
            return f"constants[{string(name)}]"
        if self._storage is Storage.WEIGHTS:
            self.arrays[f"__constants__.{name}"] = data
            return f"weights[{string(f'__constants__.{name}')}]"
        self.helper = _DECODE
        encoded = base64.b64encode(zlib.compress(_bytes_of(data))).decode()
        chunks = "\n".join(f'"{encoded[at : at + 80]}"' for at in range(0, len(encoded), 80))
        arguments = f"{literal(data.dtype)},\n{tuple_of(map(str, data.shape))},\n{chunks},"
        return f"_decode(\n{textwrap.indent(arguments, INDENT)}\n)"


def _bytes_of(data: np.ndarray) -> memoryview:
    return data.reshape(-1).view(np.uint8).data


def _suggested_name(data: np.ndarray) -> str:
    if data.size != 1:
        return "TABLE"
    if data.dtype == dtypes.BOOL:
        return str(data.item()).upper()
    word = {0: "ZERO", 1: "ONE"}.get(data.item(), "SCALAR")
    return f"{word}_{short_name(data.dtype).upper()}"


def short_name(dtype: np.dtype) -> str:
    special = {dtypes.BOOL: "bool", dtypes.C64: "c64"}
    return special.get(dtype) or dtypes.MLIR_NAMES[dtype].replace("ui", "u")


def weak_scalar(op: ir.OpView) -> Code | None:
    """The Python number that MLX turns into this very constant, beside an array of its dtype."""
    value = read_constant(op)
    if value.ndim or value.dtype == dtypes.BOOL or is_fragile(value):
        return None
    text = exact_literal(value.dtype, value.tobytes())
    return None if text is None else Code.binding(text, UNARY if text[0] == "-" else ATOM)


@functools.lru_cache(4096)
def exact_literal(dtype: np.dtype, raw: bytes) -> str | None:
    """The shortest literal from which MLX makes these bits, if there is one."""
    scalar = np.frombuffer(raw, dtype).reshape(())
    value = scalar.item()
    if dtypes.kind(dtype) == "complex":
        return None
    if not dtypes.is_float(dtype):
        return repr(value) if value < 2**63 else None
    if value != value:
        return None if is_fragile(scalar) else "mx.nan"
    # MLX may round to float32 on the way to a narrower type.
    between = dtypes.accumulator(dtype)
    candidates = [] if value.is_integer() and abs(value) < 1e7 else range(1, 10)
    with np.errstate(over="ignore"):
        for digits in candidates:
            short = np.array(float(f"{value:.{digits}g}"))
            if (
                short.astype(dtype).tobytes()
                == short.astype(between).astype(dtype).tobytes()
                == raw
            ):
                return literal(short.item())
    return literal(value)
