"""Writes a program in MLX's own function format, which C++ and Swift can import."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import mlx.core as mx

from ..emitter import Program
from ..errors import UnsupportedError
from .arrays import TO_MLX_DTYPE
from .source import execute

# MLX recurses along the graph, with a few hundred bytes of stack for each op in a row.
_STACK_BYTES = 1 << 30


def loses_fused_kernels() -> bool:
    """Without a GPU, MLX records each `mx.fast` call as the ordinary ops that it falls back to."""
    return mx.default_device() == mx.cpu


def to_mlxfn(program: Program) -> bytes:
    """The file for a standalone program that is one fixed graph."""
    usual = threading.stack_size(_STACK_BYTES)
    try:
        with ThreadPoolExecutor(1) as worker:
            return worker.submit(_recorded, program).result()
    finally:
        threading.stack_size(usual)


def _recorded(program: Program) -> bytes:
    namespace = execute(program.source, {}, lambda function: function)
    # MLX records a graph, and nothing can be evaluated while it does.
    namespace["mx"] = SimpleNamespace(**vars(mx) | {"async_eval": lambda *arrays: None})
    examples = [mx.zeros(s, TO_MLX_DTYPE[dtype], stream=mx.cpu) for s, dtype in program.arguments]
    try:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "main.mlxfn")
            mx.export_function(str(file), namespace["main"], tuple(examples))  # type: ignore[arg-type]
            return file.read_bytes()
    except ValueError as error:
        raise UnsupportedError(f"MLX cannot export this program: {error}") from None
    finally:
        mx.clear_streams()
