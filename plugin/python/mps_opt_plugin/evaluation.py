"""Starts and waits for arrays that several threads can reach.

Once an array has been started, any thread may use it. But whichever evaluation first finds it
computed takes its event away, without a lock and without the GIL, and another that is reading the
event then crashes. So threads take turns with an array until it has been waited for.
"""

import threading

import mlx.core as mx

from mps_opt.runtime.pacing import within_plan
from mps_opt.runtime.watching import WatchedCall

# Not held for a long wait, which would keep every other thread from queueing work.
turn = threading.RLock()

_waiting_stream = mx.new_thread_unsafe_stream(mx.cpu)


_nothing = mx.array(False)

wait_alone = mx.eval


class Computed(list[mx.array]):
    """Results that need neither a start nor a wait."""


class Joint(list[mx.array]):
    """Results of several processes, of which another may wait for a collective that none needs."""

    def __init__(self, results: list[mx.array], after_collectives: mx.array) -> None:
        super().__init__(results)
        self.after_collectives = after_collectives


class Planned(list[mx.array]):
    """Results of a program with checkpoints, and the bytes that it is planned to allocate."""

    def __init__(self, results: list[mx.array], planned: int) -> None:
        super().__init__(results)
        self.planned = planned


def start(arrays: list[mx.array]) -> mx.array | None:
    """Returns a view, which costs no kernel, and which MLX takes for done once all of them are."""
    if type(arrays) is Computed:
        return None
    if type(arrays) is Watched:
        arrays.call.finish(arrays)
    if type(arrays) is Joint:
        arrays = [*arrays, arrays.after_collectives]
    if type(arrays) is Planned:
        with within_plan(arrays.planned):
            return start(list(arrays))
    with turn:
        marker = _nothing.reshape(1)
        mx.async_eval([marker, *arrays])
    return marker


def wait_briefly(*arrays: mx.array) -> None:
    """For arrays that are computed, or about to be."""
    with turn:
        mx.eval(arrays)


class Watched(list[mx.array]):
    """Results that a profile waits for, once the donated buffers have been dropped."""

    def __init__(self, results: list[mx.array], call: WatchedCall) -> None:
        super().__init__(results)
        self.call = call


def wait(*arrays: mx.array) -> None:
    with turn:
        marker = mx.depends(mx.zeros((), stream=_waiting_stream), arrays)
        mx.async_eval(marker)
    mx.eval(marker)  # No other thread knows of it.
    wait_briefly(*arrays)
