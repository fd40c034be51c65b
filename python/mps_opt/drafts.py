"""Hidden folders in which files are written before they take their places."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_PREFIX = ".mps-opt-"
# What tempfile puts after a prefix.
_PATTERN = _PREFIX + "[a-z0-9_]" * 8
# Time for its maker to lock a new folder.
_GRACE_SECONDS = 10


@contextlib.contextmanager
def draft_folder(near: Path) -> Iterator[Path]:
    """A folder for the length of the block. Those of processes that were killed are removed."""
    remove_abandoned(near)
    with tempfile.TemporaryDirectory(dir=near, prefix=_PREFIX) as folder, _opened(folder) as handle:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield Path(folder)


def remove_abandoned(near: Path) -> None:
    for folder in near.glob(_PATTERN):
        with contextlib.suppress(OSError), _opened(folder) as handle:
            if os.listdir(handle) or time.time() - os.fstat(handle).st_mtime > _GRACE_SECONDS:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


@contextlib.contextmanager
def _opened(folder: str | Path) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield handle
    finally:
        os.close(handle)
