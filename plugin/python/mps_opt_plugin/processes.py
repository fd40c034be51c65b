"""Joins the processes that `mlx.launch` has started, and parts from them.

Arrays travel through `mx.distributed`. JAX's coordination service is started beside it, for the
barriers of libraries such as Orbax, and for its heartbeats, which notice a machine that hangs.
"""

import atexit
import contextlib
import json
import os
import signal
import socket
import sys
import threading
import time
import warnings
from pathlib import Path

from . import _pjrt, internals

# Keeps the children of a launched process, which inherit its rank, from joining in its place.
_JOINED = "_MPS_OPT_JOINED"
_HEARTBEAT_SECONDS = 60
_CONNECT_SECONDS = 5


def _is_launched() -> bool:
    if not {"MLX_RANK", "OMPI_COMM_WORLD_RANK"} & os.environ.keys() or _JOINED in os.environ:
        return False
    # An empty file is the launcher's way to say that there is one process.
    hostfile = os.environ.get("MLX_HOSTFILE")
    return not hostfile or bool(Path(hostfile).read_text().strip())


def join() -> bool:
    """Call before the client is made. Says whether there are other processes."""
    import mlx.core as mx

    from mps_opt.runtime.processes import world

    if not _is_launched():
        return False
    # `mpirun` may have started the process for a reason of its own.
    group = mx.distributed.init(strict="MLX_RANK" in os.environ)
    if group.size() == 1:
        return False
    os.environ[_JOINED] = "1"
    state = internals.coordination
    if state.client and (state.process_id, state.num_processes) != (group.rank(), group.size()):
        raise RuntimeError(
            f"jax.distributed.initialize was told that this is process {state.process_id} of "
            f"{state.num_processes}, but mlx.launch made it {group.rank()} of {group.size()}; "
            "the call is not needed"
        )
    _pjrt.set_processes(group.rank(), group.size())
    atexit.register(_after_leaving, _Exit())
    world().starts_late = True
    world().begin(group.size(), "0")
    world().end()
    return True


def coordinate() -> None:
    """Call once the clients are made, since JAX would make one CPU backend of all machines."""
    import mlx.core as mx

    if internals.coordination.client:
        return
    group = mx.distributed.init()
    address = os.environ.get("JAX_COORDINATOR_ADDRESS") or _meeting_point(group.rank())
    if address is None:
        warnings.warn(
            "some processes cannot reach process 0 directly, so Orbax will not work and a machine "
            "that hangs will not be noticed; set JAX_COORDINATOR_ADDRESS to its host and a port",
            stacklevel=1,
        )
        return
    on_termination = signal.getsignal(signal.SIGTERM)
    internals.start_coordination(address, group.size(), group.rank(), _HEARTBEAT_SECONDS)
    # JAX takes SIGTERM for a notice, and runs on. It is how the launcher ends a process.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination or signal.SIG_DFL)


def _first_host() -> str | None:
    """The address that the launcher has given to process 0."""
    if hostfile := os.environ.get("MLX_HOSTFILE"):
        return json.loads(Path(hostfile).read_text())[0][0].rpartition(":")[0]
    jaccl = os.environ.get("MLX_JACCL_COORDINATOR", "").rpartition(":")[0]
    return jaccl or os.environ.get("NCCL_HOST_IP")


def _meeting_point(rank: int) -> str | None:
    """A free port of process 0, if all can reach it. A ring of cables joins only neighbours."""
    import mlx.core as mx

    if (host := _first_host()) is None:
        return None
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((host, 0))) if rank == 0 else None
        port = int(mx.distributed.all_sum(mx.array(listener.getsockname()[1] if listener else 0)))
        try:
            socket.create_connection((host, port), _CONNECT_SECONDS).close()
            is_reached = 1
        except OSError:
            is_reached = 0
        return f"{host}:{port}" if mx.distributed.all_min(mx.array(is_reached)).item() else None


class _Exit:
    """`atexit` drops its arguments after the last handler."""

    abandoned: object = None

    def __del__(self) -> None:
        if self.abandoned:
            sys.stdout.flush()
            sys.stderr.flush()
            # When process 0 goes, JAX kills the others, who may not have said what went wrong.
            time.sleep(1)
            os._exit(1)


def _after_leaving(end: _Exit) -> None:
    """After a failure, JAX would wait for minutes for the others to shut down with it."""
    from mps_opt.runtime.processes import world

    has_failed = hasattr(sys, "last_value")
    if has_failed or not world().is_whole:
        if not has_failed:
            print("error: the processes did not all end together", file=sys.stderr)
        end.abandoned = internals.abandon_coordination()
