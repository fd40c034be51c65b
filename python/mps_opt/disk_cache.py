"""Compiled programs on disk, one file each. Any trouble with the cache only makes it miss."""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
import time
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import jaxlib.version
import numpy as np

from . import settings
from .artifact import Artifact

# Below either bound, compiling again is about as quick as the cache.
SMALLEST_MODULE_BYTES = 4096
SHORTEST_COMPILE_SECONDS = 0.05

_ENTRY, _PARTIAL = ".mpsopt", ".mpsopt-partial"
_ABANDONED_AFTER_SECONDS = 3600
_DAMAGE = (OSError, EOFError, LookupError, ValueError, TypeError, RuntimeError)
_PACKAGE, _IMPORTED_AT = Path(__file__).parent, time.time()


def key_for(content: str | bytes, options: object) -> str | None:
    """The name of a module's entry, or None if it is not to be cached."""
    wanted = settings.disk_cache_limit() > 0 and settings.dump_directory() is None
    if not wanted or len(content) < SMALLEST_MODULE_BYTES:
        return None
    digest = hashlib.sha256(repr((_compiler(), options, settings.compiler_switches())).encode())
    digest.update(content.encode(errors="replace") if isinstance(content, str) else content)
    return digest.hexdigest()


def read(key: str) -> Artifact | None:
    if (folder := _private_folder()) is None:
        return None
    path = folder / (key + _ENTRY)
    try:
        with path.open("rb") as file:
            artifact = Artifact.read(file, key)
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return artifact


def write(key: str, artifact: Artifact) -> None:
    size = len(artifact.source) + sum(x.nbytes for x in artifact.constants.values())
    with contextlib.suppress(OSError):
        if not _was_edited():
            _write(key, size, lambda file: artifact.write(file, key))


def read_bytes(key: str) -> bytes | None:
    """An entry of another kind than a program: a kernel's library, or the verdict of its trial."""
    if settings.disk_cache_limit() == 0 or (folder := _private_folder()) is None:
        return None
    try:
        with zipfile.ZipFile(path := folder / (key + _ENTRY)) as archive:
            data = archive.read(key)
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def write_bytes(key: str, data: bytes) -> None:
    def as_zip(file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(key, data)

    with contextlib.suppress(OSError):
        _write(key, len(data), as_zip)


def _write(key: str, size: int, content: Callable[[IO[bytes]], None]) -> None:
    limit = settings.disk_cache_limit()
    if size > limit or (folder := _private_folder()) is None:
        return
    handle, partial = tempfile.mkstemp(_PARTIAL, dir=folder)
    try:
        with open(handle, "wb") as file:
            content(file)
        # Atomic, so another process reads a whole entry or none.
        os.replace(partial, folder / (key + _ENTRY))
    finally:
        Path(partial).unlink(missing_ok=True)
    _evict(folder, limit)


def _evict(folder: Path, limit: int) -> None:
    """Keeps the most recently used entries that fit. Files of other kinds are not ours."""
    entries = []
    for path in folder.glob(f"*{_ENTRY}*"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            if path.suffix == _ENTRY:
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif (
                path.suffix == _PARTIAL and time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS
            ):
                path.unlink()
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            path.unlink(missing_ok=True)


def _private_folder() -> Path | None:
    """Entries hold code that is executed, so only this user may be able to write them."""
    try:
        folder = settings.disk_cache_directory()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        warnings.warn(
            f"other users can write to {folder}, so nothing is cached there", stacklevel=1
        )
        return None
    return folder


def _was_edited() -> bool:
    """After an edit or an upgrade, the code that runs need not be the code that a key names."""
    now = time.time()
    return any(_IMPORTED_AT < path.stat().st_mtime <= now for path in _PACKAGE.rglob("*.py"))


@functools.cache
def _compiler() -> tuple[str, ...]:
    """The source identifies the compiler: in a checkout it changes while the version does not."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest(), sys.version, jaxlib.version.__version__, np.__version__
