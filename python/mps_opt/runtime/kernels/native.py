"""Builds C++ with this machine's compiler, and keeps the libraries in the disk cache."""

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from ... import disk_cache
from ...errors import MpsOptError
from ...targets.kernels import PRELUDES

# No flag may change a result: a product is rounded before it is added, as it is in MLX's calls.
_FLAGS = ["-shared", "-fPIC", "-pipe", "-w", "-Wno-psabi", "-fopenmp-simd", "-ffp-contract=off"]
_FLAGS += ["-fno-math-errno", "-fno-trapping-math", "-fno-exceptions", f"-I{PRELUDES}"]
_FOR_THIS_CPU = {"x86_64": ["-march=native", "-mprefer-vector-width=512"]}


class BuildError(MpsOptError):
    pass


def compiler() -> tuple[str, ...] | None:
    """The command in CXX, or else the usual one. None if it is not installed."""
    return _command(os.environ.get("CXX") or "c++", os.environ.get("PATH"))


@functools.cache
def _command(text: str, path: str | None) -> tuple[str, ...] | None:
    program, *flags = shlex.split(text) or [""]
    found = shutil.which(program, path=path)
    command = (found, *_FOR_THIS_CPU.get(platform.machine(), []), *flags) if found else None
    return command if command and identity(command) else None


@functools.cache
def identity(command: tuple[str, ...]) -> str | None:
    """Names the compiler, this CPU's instructions and the preludes: machines may share a cache."""
    asked = [*command, "-dM", "-E", "-x", "c++", os.devnull]
    done = subprocess.run(asked, capture_output=True, check=False)
    digest = hashlib.sha256(repr((command, _FLAGS, sorted(done.stdout.splitlines()))).encode())
    for path in sorted(PRELUDES.glob("*.h")):
        digest.update(path.read_bytes())
    return None if done.returncode else digest.hexdigest()


def build(source: str, *flags: str) -> Callable[..., None]:
    """The function `run(buffers, part, parts)` of `source`."""
    return function_of(library(source, *flags), "run")


def function_of(library: ctypes.CDLL, name: str) -> Callable[..., None]:
    run = library[name]
    run.argtypes, run.restype = [ctypes.c_void_p, ctypes.c_long, ctypes.c_long], None
    return run


def library(source: str, *flags: str) -> ctypes.CDLL:
    command = compiler()
    assert command is not None
    return _built(command, source, flags)


@functools.cache
def _built(command: tuple[str, ...], source: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    key = hashlib.sha256(repr((identity(command), flags, source)).encode()).hexdigest()
    # A copy is loaded, since another process may evict or replace the entry.
    with tempfile.TemporaryDirectory(prefix="mps-opt-") as folder:
        path = Path(folder) / "kernel.so"
        if (cached := disk_cache.read_bytes(key)) is not None:
            path.write_bytes(cached)
        else:
            asked = [command[0], *_FLAGS, *flags, *command[1:], "-x", "c++", "-", "-o", str(path)]
            done = subprocess.run(asked, input=source, capture_output=True, text=True, check=False)
            if done.returncode:
                raise BuildError(f"{command[0]} cannot build a kernel:\n{done.stderr[:4000]}")
            disk_cache.write_bytes(key, path.read_bytes())
        return ctypes.CDLL(str(path))
