"""Tries MLIR's parser in a child process first, since damaged input can crash it or hang it."""

import contextlib
import io
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import NoReturn

from jaxlib.mlir import ir

from ..ir.context import blaming_the_module, parse
from ..ir.locations import describe
from ..ir.ops import walk

_HIGH_ESCAPES = re.compile(rb"\\[89A-Fa-f][0-9A-Fa-f](?:\\[89A-Fa-f][0-9A-Fa-f])*")
_CHILD = f"import sys; from {__name__} import _rehearse; _rehearse(sys.stdin.buffer.read())"


def is_cheap() -> bool:
    """Whether this process can fork. JAX and MLX run threads, which rules that out."""
    # The tool mps-opt imports MLX only to ask for its device, which starts nothing.
    mlx = "mps_opt.runtime" if "mps_opt.tools.opt" in sys.modules else "mlx.core"
    return threading.active_count() == 1 and not {"jax", mlx} & sys.modules.keys()


def is_fatal(data: bytes) -> bool:
    """Whether reading `data` would end the process. An ordinary parse error does not count."""
    if is_cheap():
        if not (child := os.fork()):
            _rehearse(data)
        return os.waitpid(child, 0)[1] != 0
    paths = [str(Path(__file__).parents[2]), *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-P", "-c", _CHILD]
    done = subprocess.run(command, input=data, env=environment, capture_output=True, check=False)
    return done.returncode < 0


def has_undecodable_string(text: bytes) -> bool:
    """Whether escapes spell something that is not UTF-8. As a name, that aborts the bindings."""
    for run in set(_HIGH_ESCAPES.findall(text)):
        if "\ufffd" in bytes.fromhex(run.decode().replace("\\", "")).decode(errors="replace"):
            return True
    return False


def _rehearse(data: bytes) -> NoReturn:
    try:
        with contextlib.suppress(OSError, ValueError):
            _confine(len(data))
        with blaming_the_module():
            module = parse(data)
        # Damage that the parser lets through shows when the module is written in some form.
        module.operation.write_bytecode(io.BytesIO())
        for generic in (False, True):
            text = module.operation.get_asm(
                binary=True,
                large_elements_limit=1 << 16,
                large_resource_limit=1 << 16,
                enable_debug_info=True,
                print_generic_op_form=generic,
            )
        if has_undecodable_string(text):
            for op in [module.operation, *walk(module.operation)]:
                _names(op)
    except (IndexError, MemoryError, OverflowError, RuntimeError, ValueError):
        # These are C++ exceptions, which MLIR is not written to unwind.
        os.abort()
    finally:
        os._exit(0)  # Any other error is for the parent to meet, and to report.


def _names(op: ir.OpView) -> list[str | None]:
    attributes = (op.attributes[index] for index in range(len(op.attributes)))
    return [op.operation.name, describe(op.location), *(each.name for each in attributes)]


def _confine(input_bytes: int) -> None:
    """Silences the child, and bounds its time and memory in proportion to the input."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for fatal in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGPROF):
        signal.signal(fatal, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, 3 + input_bytes / 500_000)
    if sys.platform == "linux":  # macOS does not enforce this limit.
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        allowed = used + (1 << 30) + 200 * input_bytes
        resource.setrlimit(resource.RLIMIT_AS, (allowed, allowed))
