"""Shows on a terminal that a long compilation is under way."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from jaxlib.mlir import ir

from .ir.entry import program_name
from .rewrite.report import Report

QUIET_SECONDS, REDRAW_SECONDS = 2.0, 0.2
_CLEAR_LINE = "\r\x1b[K"

_is_showing = threading.Lock()


@contextlib.contextmanager
def showing_progress(
    module: ir.Module, report: Report, *, is_wanted: bool = True
) -> Iterator[None]:
    """One line with the pass that runs, which is erased at the end."""
    stream = sys.stderr
    if not (_is_terminal(stream) and _is_showing.acquire(blocking=False)):
        yield
        return
    name = program_name(module)
    started, done, running = time.monotonic(), threading.Event(), ["starting"]

    @contextlib.contextmanager
    def around(flag: str, _: ir.Module) -> Iterator[None]:
        running.append(flag)
        try:
            yield
        finally:
            running.pop()

    def draw() -> None:
        if not is_wanted or done.wait(QUIET_SECONDS):
            return
        while not done.is_set():
            seconds = time.monotonic() - started
            stream.write(
                f"{_CLEAR_LINE}mps-opt: compiling {name[:30]}, {seconds:.0f} s: {running[-1]}"
            )
            stream.flush()
            done.wait(REDRAW_SECONDS)
        stream.write(_CLEAR_LINE)
        stream.flush()

    painter = threading.Thread(target=draw, daemon=True)
    others, report.observers = report.observers, (*report.observers, around)
    try:
        painter.start()
        yield
    finally:
        report.observers = others
        done.set()
        painter.join()
        _is_showing.release()


def _is_terminal(stream: TextIO) -> bool:
    """Standard error may be closed, or be a logger that lacks the method."""
    with contextlib.suppress(AttributeError, ValueError):
        return stream.isatty() and os.environ.get("TERM") != "dumb"
    return False
