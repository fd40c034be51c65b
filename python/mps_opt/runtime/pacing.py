"""Keeps the host from queueing so far ahead of the device that checkpoints save nothing.

MLX allocates a result when its kernel is queued, and frees the inputs only once it has run. Above
its memory limit it waits for queued work before it queues more, which is the brake used here.
"""

import contextlib
import threading
from collections.abc import Iterator

import mlx.core as mx

# Room for the cost model's error, and for enough queued work to keep the device busy.
_SLACK = 1.25

# MLX has one limit for the whole process.
_turn = threading.Lock()


@contextlib.contextmanager
def within_plan(planned_bytes: int) -> Iterator[None]:
    """Paces the work that is queued in the block. Nothing fails for exceeding the plan."""
    if not _turn.acquire(blocking=False):
        yield
        return
    usual = mx.get_memory_limit()
    try:
        mx.set_memory_limit(min(usual, mx.get_active_memory() + int(_SLACK * planned_bytes)))
        yield
    finally:
        mx.set_memory_limit(usual)
        _turn.release()
