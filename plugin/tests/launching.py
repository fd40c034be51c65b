"""Starts a program on several processes of this machine, as `mlx.launch` does for the ring.

The launcher itself keeps a core busy, and hides exit statuses.
"""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
from typing import NamedTuple


class Ended(NamedTuple):
    status: int
    output: str


def free_ports(count):
    """Consecutive ones, as the launcher wants, below those that outgoing connections are given."""
    while True:
        ports = range(first := random.SystemRandom().randrange(10_000, 30_000), first + count)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in ports:
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return ports


def launch(count, arguments, folder, timeout=240, **variables):
    """Runs `python *arguments`. No process outlives the call."""
    hostfile = folder / "hosts.json"
    hostfile.write_text(json.dumps([[f"127.0.0.1:{port}"] for port in free_ports(count)]))
    environment = os.environ | {"JAX_PLATFORMS": "mlx", "MLX_HOSTFILE": str(hostfile)}
    environment |= {"MPS_OPT_COMPILE_KERNELS": "never"} | variables
    logs, processes = [folder / f"rank{rank}.log" for rank in range(count)], []
    try:
        for rank, log in enumerate(logs):
            with log.open("w") as output:
                command, own = [sys.executable, *map(str, arguments)], {"MLX_RANK": str(rank)}
                processes.append(
                    subprocess.Popen(command, env=environment | own, stdout=output, stderr=output)
                )
        deadline = time.monotonic() + timeout
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
        ended = [Ended(p.poll(), log.read_text()) for p, log in zip(processes, logs, strict=True)]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert None not in [each.status for each in ended], f"still running: {ended}"
    return ended


def succeed(*arguments, **keywords):
    """What each process has printed."""
    ended = launch(*arguments, **keywords)
    assert not any(each.status for each in ended), "\n".join(each.output for each in ended)
    return [each.output for each in ended]
