"""Measures where a program's time goes, by named scope and by line."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator

from ..runtime import watching
from .recorder import Profile

__all__ = ["Profile", "profile", "profile_until_exit"]


@contextlib.contextmanager
def profile(trace: str | os.PathLike[str] | None = None) -> Iterator[Profile]:
    """Profiles every call that mps-opt runs in the block, on any thread. Print what it gives.

    With `trace`, a file that Perfetto opens is written there at the end.
    """
    outer, watching.current = watching.current, (recorded := Profile())
    try:
        yield recorded
    finally:
        watching.current = outer
        if trace is not None:
            recorded.save_trace(trace)


def profile_until_exit(trace: os.PathLike[str] | None) -> None:
    """What MPS_OPT_PROFILE asks for."""
    watching.current = recorded = Profile()

    def report() -> None:
        if recorded.programs:
            print(recorded, file=sys.stderr)
            if trace is not None:
                recorded.save_trace(trace)

    atexit.register(report)
