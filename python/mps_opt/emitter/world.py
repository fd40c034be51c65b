"""What emitted code calls as `_world`. An export gets the class as text, so it needs only MLX."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Sequence

import mlx.core as mx


class World:
    """The processes of `mlx.launch`.

    Each collective depends on the one before it, so every process runs them in program order,
    whichever results it asks for first.
    """

    def __init__(self) -> None:
        # It is computed once every collective so far has run.
        self.last = mx.array(0)
        # Set by a caller that starts `last` itself, after it has let go of donated arrays.
        self.starts_late = False
        # Whether the processes can still hear each other.
        self.is_whole = True
        self._has_begun = self._is_inside = False

    def group(self, processes: int) -> mx.distributed.Group:
        group = mx.distributed.init()
        if group.size() != processes:
            raise RuntimeError(
                f"the program is laid out for {processes} processes, and there are "
                f"{group.size()}; start it with `mlx.launch -n {processes}`"
            )
        return group

    def rank(self, processes: int) -> mx.array:
        return mx.array(self.group(processes).rank(), mx.uint32)

    def begin(self, processes: int, digest: str) -> None:
        self.group(processes)
        if self._is_inside or not self.is_whole:
            # The others would take what it sends now for the rest of that call.
            raise RuntimeError("an earlier sharded call has failed, and the processes are apart")
        if not self._has_begun:
            self._has_begun = True
            atexit.register(self.leave)
        seconds = float(os.environ.get("MPS_OPT_PEER_TIMEOUT") or 600)
        alarm = threading.Timer(seconds, self._give_up, [seconds])
        alarm.daemon = True
        alarm.start()
        try:
            digests = self._hear_all(mx.array(int(digest, 16)))
        finally:
            alarm.cancel()
        if -1 in digests:
            self.is_whole = False
            raise RuntimeError(f"process {digests.index(-1)} has ended, and this one needs it")
        for rank, theirs in enumerate(digests):
            if theirs != int(digest, 16):
                raise RuntimeError(
                    f"process {rank} runs a different program from this one. All must make the "
                    "same calls, in one order, on the same shapes and constants"
                )
        self._is_inside = True

    def end(self) -> None:
        self._is_inside = False
        if not self.starts_late:
            mx.async_eval(self.last)

    def leave(self) -> None:
        """At exit, waits until the others end too, or learn that this one has."""
        self.is_whole &= not self._is_inside
        if self.is_whole and not hasattr(sys, "last_value"):
            self.is_whole = set(self._hear_all(mx.array(-1))) == {-1}

    def unanimous(self, x: mx.array) -> mx.array:
        if len(set(self._hear_all(x))) > 1:
            self._is_inside = False  # All of them stop here.
            raise RuntimeError("the processes disagree at a branch or loop that holds a collective")
        return x

    def all_sum(self, x: mx.array) -> mx.array:
        return self._in_turn(mx.distributed.all_sum, x)

    def all_max(self, x: mx.array) -> mx.array:
        return self._in_turn(mx.distributed.all_max, x)

    def all_min(self, x: mx.array) -> mx.array:
        return self._in_turn(mx.distributed.all_min, x)

    def all_gather(self, x: mx.array, processes: int) -> mx.array:
        group = self.group(processes)
        return self._in_turn(lambda x: mx.distributed.all_gather(x[None], group=group), x)

    def permute(self, x: mx.array, pairs: Sequence[Sequence[int]]) -> mx.array:
        group = mx.distributed.init()
        rank, size = group.rank(), group.size()
        with self._stream_for(x):
            result = x if any(a == b == rank for a, b in pairs) else mx.zeros_like(x)
        # `recv` has no input that could make it wait its turn, so each step is started here.
        mx.async_eval(self.last, x)
        for step in (1, -1):
            hops = {source: (target - source) * step % size for source, target in pairs}
            hops = {source: n for source, n in hops.items() if 2 * n < size + (step > 0)}
            held = x
            for hop in range(max(hops.values(), default=0)):
                calls = []
                if hops.get((rank - hop * step) % size, 0) > hop:
                    calls.append(mx.distributed.send(held, (rank + step) % size))
                if (to_go := hops.get((rank - (hop + 1) * step) % size, 0) - hop) > 0:
                    calls.append(held := mx.distributed.recv_like(x, (rank - step) % size))
                    result = held if to_go == 1 else result
                # A large send blocks until it is received, so not everyone may send first.
                for call in calls[:: -1 if rank % 2 else 1]:
                    mx.async_eval(call)
        return result

    def _in_turn(self, collective: Callable[[mx.array], mx.array], x: mx.array) -> mx.array:
        with self._stream_for(x):
            result = collective(mx.depends(x, self.last))
            self.last = mx.depends(mx.array(0), result)
        return result

    def _stream_for(self, x: mx.array) -> mx.StreamContext:
        return mx.stream(mx.cpu if x.dtype == mx.float64 else mx.default_device())

    def _hear_all(self, number: mx.array) -> list[int]:
        try:
            heard = self._in_turn(mx.distributed.all_gather, number.astype(mx.int64))
            mx.eval(heard, self.last)
        except RuntimeError as error:
            self.is_whole = False
            raise RuntimeError(f"another process has died or cannot be reached: {error}") from None
        return [int(each) for each in heard]

    def _give_up(self, seconds: float) -> None:
        """MLX's wait cannot be interrupted, so this ends the process."""
        message = f"error: the other processes did not join this call within {seconds:g} seconds"
        print(f"{message}; MPS_OPT_PEER_TIMEOUT sets that time", file=sys.stderr, flush=True)
        os._exit(1)
