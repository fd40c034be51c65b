"""Runs Shardy in a process of its own, because it aborts on what it does not expect.

The process is kept for the next module, and ends when this one closes its pipe.
"""

import atexit
import functools
import io
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import cast

from ....errors import MpsOptError, UnsupportedError
from ....ir.context import parse, working_on
from ....reading.reader import bytecode_of
from . import shardy

_ADVICE = "write that part with jax.shard_map, or replicate it with with_sharding_constraint"


class _Worker:
    def __init__(self) -> None:
        paths = [str(Path(__file__).parents[4]), *sys.path]
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        )
        atexit.register(self.stop)

    def ask(self, module: bytes) -> bytes | MpsOptError:
        assert self.process.stdin and self.process.stdout
        pickle.dump(module, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def stop(self) -> str:
        """Returns its last words."""
        atexit.unregister(self.stop)
        self.process.kill()
        self.process.communicate()
        with self.log:
            self.log.seek(0)
            lines = self.log.read().decode(errors="replace").splitlines()
        telling = [line.partition("] ")[2] for line in lines if "Check failed" in line]
        return (telling or lines or ["it crashed"])[-1].strip()


_worker = functools.cache(_Worker)


def localize(module: bytes) -> bytes:
    """`shardy.localize`, from bytecode to bytecode."""
    worker = _worker()
    try:
        answer = worker.ask(module)
    except BaseException as error:
        _worker.cache_clear()  # After Ctrl-C, its next answer would be to this question.
        reason = worker.stop()
        if not isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
            raise
        answer = UnsupportedError(f"Shardy cannot partition the program ({reason}); {_ADVICE}")
    if isinstance(answer, MpsOptError):
        raise answer
    return answer


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests = cast(io.BufferedReader, sys.stdin.buffer)
    while requests.peek(1):
        module = parse(pickle.load(requests))
        answer: bytes | MpsOptError
        try:
            with working_on(module):
                shardy.localize(module)
            answer = bytecode_of(module)
        except UnsupportedError as error:
            answer = error
        except MpsOptError as error:
            message = f"Shardy cannot partition the program: {error.message}; {_ADVICE}"
            answer = UnsupportedError(message, error.location)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
