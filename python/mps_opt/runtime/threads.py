"""MLX's streams belong to one thread. This makes results outlive the thread that asked for them."""

import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import mlx.core as mx

from ..errors import MpsOptError
from .arrays import no_value

# None in a process that MLX cannot run in.
MAIN_THREAD = threading.main_thread().ident

T = TypeVar("T")
Arrays = tuple[Any, ...]

_local = threading.local()
_has_used_mlx = False
# MLX takes an array's event away, without a lock, when it first finds the array computed.
_turn = threading.Lock()


def _after_fork() -> None:
    global MAIN_THREAD
    MAIN_THREAD = None if _has_used_mlx else threading.get_ident()


os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _workers() -> concurrent.futures.Executor:
    """Starts a thread only when none is idle. It cannot be used once the main thread has ended."""
    return concurrent.futures.ThreadPoolExecutor(256, "mps-opt", _become_worker)


def _become_worker() -> None:
    _local.is_worker = True
    adopt_thread()


class _Streams:
    """Dies with its thread. A thread that ends with live streams can abort the process."""

    def __init__(self) -> None:
        # Module globals may be gone by the time this dies.
        self._current, self._owner = threading.get_ident, threading.get_ident()
        # Waiting for an idle stream would start a system thread for it.
        self.have_work = False

    def __del__(self) -> None:
        # A daemon thread's locals are freed by the main thread, whose streams must stay.
        if self._current() == self._owner:
            if self.have_work:
                mx.synchronize()
            mx.clear_streams()


def adopt_thread(*, queues_work: bool = True) -> None:
    """Arranges for this thread's streams to be cleared when it ends."""
    global _has_used_mlx
    if MAIN_THREAD is None:
        raise MpsOptError(
            "this process was forked after MLX had started its threads, which a fork loses; "
            'use multiprocessing.get_context("spawn")'
        )
    _has_used_mlx = True
    if threading.get_ident() != MAIN_THREAD:
        if not hasattr(_local, "streams"):
            _local.streams = None if _is_foreign() else _Streams()
        if queues_work and _local.streams:
            _local.streams.have_work = True


def hosted(work: Callable[..., T], *arguments: Any, reads: Iterable[Any] = ()) -> T:
    """Calls `work` on a thread that lasts: the main one, or a worker. It `reads` those arrays.

    MLX starts a system thread for each thread that uses it, and never ends one. It also traces a
    compiled function anew for each thread.
    """
    if threading.get_ident() == MAIN_THREAD or hasattr(_local, "is_worker"):
        return work(*arguments)
    arrays = [x for x in reads if isinstance(x, mx.array)]
    adopt_thread(queues_work=False)
    if not threading.main_thread().is_alive() or are_traced(arrays):
        return work(*arguments)
    with _turn, _explaining_lazy_arguments():
        mx.eval(arrays)
    try:
        done = _workers().submit(work, *arguments)
    except RuntimeError:  # The interpreter has begun to exit.
        return work(*arguments)
    return done.result()


def are_traced(arrays: list[mx.array]) -> bool:
    """Whether this thread is inside mx.grad or the like, whose graph another thread would cut.

    MLX tells only by refusing to evaluate. The placeholder makes it give up in either case.
    """
    try:
        mx.async_eval(mx.depends(mx.zeros((), stream=mx.cpu), [no_value(), *arrays]))
    except ValueError:
        return True
    except RuntimeError:
        pass
    return False


def publish(results: list[mx.array]) -> None:
    """Starts `results`, and waits for them unless that would leave a GPU idle for nothing.

    Two threads that wait for one unfinished array can crash MLX.
    """
    if share(results) and (mx.default_device() != mx.gpu or _has_company()):
        mx.eval(results)


def _has_company() -> bool:
    """Progress bars and notebooks keep daemon threads, which do not read arrays."""
    if threading.get_ident() != MAIN_THREAD:
        return True
    return threading.active_count() > 1 and sum(not t.daemon for t in threading.enumerate()) > 1


def run_shared(run: Callable[[Arrays], Any], arrays: Arrays) -> Any:
    """Calls `run` off the main thread, and starts its results, which any thread may then use."""
    if _is_foreign():
        # Its streams cannot be cleared, and a compiled call there aborts the process at exit.
        return hosted(_run_and_share, run, arrays, reads=arrays)
    return _run_and_share(run, arrays)


def _run_and_share(run: Callable[[Arrays], Any], arrays: Arrays) -> Any:
    adopt_thread()
    if (results := run(arrays)) is not None:
        share(results)
    return results


def _is_foreign() -> bool:
    """Whether C++ owns this thread, as XLA does its pool.

    Its locals die after each visit to Python, and MLX cannot use a thread again once it is cleared.
    """
    return type(threading.current_thread()).__name__ == "_DummyThread"


def share(arrays: list[mx.array]) -> bool:
    """Starts computing `arrays`, after which any thread may use them.

    Gives False inside one of MLX's own transformations, where there is nothing to compute yet.
    """
    adopt_thread()
    try:
        with _explaining_lazy_arguments():
            mx.async_eval(arrays)
    except ValueError as error:
        if "transformation" not in str(error):
            raise
        return False
    return True


@contextlib.contextmanager
def _explaining_lazy_arguments() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "in current thread" in str(error):
            error.add_note("Another thread made an argument and left it lazy: mx.eval it there.")
        raise
