"""The one place that reads input."""

import io
import os
import re
from typing import IO, Any, NamedTuple

from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from ..ir.context import blaming_the_module, parse, working_on
from ..ir.entry import bind_platform
from ..ir.locations import UNNAMED, name_source
from ..ir.ops import walk
from . import foreign, formats, limits, rehearsal
from .check_syntax import respell_checks
from .properties import has_own_properties, properties_to_attributes

_CHUNK_BYTES = 1 << 24


class Buffer(NamedTuple):
    """Text, already decoded, or a binary form. It is `trusted` if MLIR has just written it."""

    name: str
    content: str | bytes
    trusted: bool = False
    # One from `new_context` to read it into, in place of a context of its own.
    context: ir.Context | None = None


def read_file(path: str | os.PathLike[str]) -> Buffer:
    name = os.fspath(path)
    try:
        with open(path, "rb") as stream:
            _check_size(os.fstat(stream.fileno()).st_size, name)
            return read_stream(stream, name)
    except OSError as error:
        raise InvalidModuleError(f"cannot read the file: {error.strerror}", f"{name}:0:0") from None


def read_stream(stream: IO[bytes], name: str) -> Buffer:
    data = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        _check_size(data.tell() + len(chunk), name)
        data.write(chunk)
    return Buffer(name, formats.decode(data.getvalue(), name))


def bytecode_of(module: ir.Module | ir.OpView) -> bytes:
    buffer = io.BytesIO()
    module.operation.write_bytecode(buffer)
    return buffer.getvalue()


def read_module(source: Any) -> ir.Module:
    """A private copy of `source`, in a context of its own."""
    buffer, platforms = buffer_of(source), getattr(source, "platforms", ())
    if isinstance(buffer.content, bytes) and not buffer.content.startswith(formats.BYTECODE_MAGIC):
        artifact, platforms = formats.read_export(buffer.content, buffer.name)
        buffer = buffer._replace(content=artifact)
    module = _parse(buffer)
    with working_on(module):
        if isinstance(buffer.content, str) and buffer.name != UNNAMED:
            name_source([module.operation, *walk(module.operation)], buffer.name)
        if isinstance(buffer.content, str) and has_own_properties(buffer.content):
            properties_to_attributes(module)
        if len(platforms) > 1:
            bind_platform(module, platforms)
    return module


def _check_size(size: int, name: str) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise InvalidModuleError(
            f"the file is larger than the limit of {limits.MAX_FILE_BYTES >> 30} GiB; "
            "pass weights as arguments, not as constants",
            f"{name}:0:0",
        )


def buffer_of(source: Any) -> Buffer:
    if isinstance(source, Buffer):
        return source
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        return read_file(source)
    if isinstance(source, str):
        return Buffer(UNNAMED, formats.plain_text(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return Buffer(UNNAMED, formats.decode(bytes(source), UNNAMED))
    if hasattr(source, "mlir_module_serialized"):  # An Exported.
        return Buffer(UNNAMED, bytes(source.mlir_module_serialized), trusted=True)
    if hasattr(source, "compiler_ir") and hasattr(source, "compile"):  # A Lowered.
        source = source.compiler_ir("stablehlo")
    if isinstance(source, ir.Module | ir.Operation | ir.OpView):
        return Buffer(UNNAMED, bytecode_of(source), trusted=True)
    raise InvalidModuleError(
        f"expected a module, not a {type(source).__name__}; {formats.HOW_TO_GET_STABLEHLO}"
    )


def _is_path(text: str) -> bool:
    """No module is one short line without braces, so such a string can only name a file."""
    if len(text) > 4096 or re.search(r"[{\n\0]", text):
        return False
    return os.path.exists(text) or re.fullmatch(r"[^\"<@]*\.mlir(bc)?|[\w./~-]+", text) is not None


def _parse(buffer: Buffer) -> ir.Module:
    name, content, trusted, context = buffer
    is_text = isinstance(content, str)
    if isinstance(content, str):
        foreign.refuse_quantized_text(content, name)
        content = respell_checks(content)
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if is_text:
        limits.check_brackets(data, name)
    # Ordinary text within the limits is not worth half a second for a new interpreter.
    is_risky = not is_text or rehearsal.has_undecodable_string(data)
    if not trusted and (is_risky or rehearsal.is_cheap()) and rehearsal.is_fatal(data):
        damage = "the text is malformed" if is_text else "the bytecode is damaged"
        raise InvalidModuleError(f"{damage} in a way that MLIR cannot read", f"{name}:0:0")
    try:
        with blaming_the_module():
            return parse(data, context)
    except InvalidModuleError as error:
        failure = error
    if isinstance(content, str) and (language := formats.other_language(content)):
        message = f"this is {language}, not StableHLO; {formats.HOW_TO_GET_STABLEHLO}"
        raise InvalidModuleError(message, f"{name}:1:1")
    location = failure.location or f"{UNNAMED}:0:0"
    if location.startswith(f"{UNNAMED}:"):
        location = name + location.removeprefix(UNNAMED)
    if custom := re.match(
        r"Dialect `(?:mps|mlx)' not found for custom op '(.*?)'", failure.message
    ):
        generic = f'"{custom[1]}"(%operand) {{name = value}} : (types) -> type'
        raise InvalidModuleError(f"'{custom[1]}' is written in generic form: {generic}", location)
    if not is_text:
        foreign.refuse_quantized_bytecode(failure, name)
    preface = "" if is_text else "cannot read the bytecode: "
    raise InvalidModuleError(preface + failure.message, location)
