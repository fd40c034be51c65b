"""Runs checks in a worker process, so that a crash or a hang costs one check, and tallies them."""

import argparse
import collections
import contextlib
import multiprocessing
import os
import re
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from mps_opt import MpsOptError, UnsupportedError
from mps_opt.hook.internals import host_of
from mps_opt.runtime.arrays import on_host
from mps_opt.targets.records import TARGETS


class Verdict(NamedTuple):
    """`skipped` is for what XLA cannot run. Checks with the same `cause` are listed together."""

    outcome: Literal["agree", "skipped", "refused", "wrong", "failed"]
    cause: str = ""
    detail: str = ""


Check = Callable[[Any], Verdict]


def lowered(function: Callable[..., Any], arguments: list[Any]) -> tuple[str, list[np.ndarray]]:
    """A module and all that it takes. JAX may pass closed-over arrays in front of the arguments."""
    stage = jax.jit(function, keep_unused=True).lower(*arguments)
    arrays = [*host_of(stage).constants, *jax.tree.leaves(arguments)]
    return stage.as_text(), [on_host(jax.device_put(x)) for x in arrays]


def verdict_on(error: Exception) -> Verdict:
    text = error.message if isinstance(error, MpsOptError) else f"{type(error).__name__}: {error}"
    line = text.strip().partition("\n")[0]
    # The plugin's refusals come wrapped in JAX's own error.
    is_refusal = isinstance(error, UnsupportedError) or "UNIMPLEMENTED" in line
    cause = re.sub(r"\b\d+\b", "N", re.sub(r"\S+:\d+:\d+: ", "", line))[:160]
    return Verdict("refused" if is_refusal else "failed", cause)


def _serve(connection: Connection, check: Check) -> None:
    while True:
        item = connection.recv()
        try:
            connection.send(check(item))
        except Exception as error:
            connection.send(verdict_on(error))


def isolated(check: Check, items: Iterable[Any], timeout: float) -> Iterator[tuple[Any, Verdict]]:
    spawn, worker = multiprocessing.get_context("spawn"), None
    try:
        for item in items:
            if worker is None:
                ours, theirs = spawn.Pipe()
                worker = spawn.Process(target=_serve, args=(theirs, check), daemon=True)
                worker.start()
                theirs.close()
            try:
                ours.send(item)
                verdict = ours.recv() if ours.poll(timeout) else None
                cause = "it timed out"
            except (EOFError, ConnectionError):
                verdict, cause = None, "the process died"
            if verdict is None:
                worker.kill()
                worker = None
            yield item, verdict or Verdict("failed", cause)
    finally:
        if worker is not None:
            worker.kill()


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("--target", choices=("auto", *TARGETS), default="auto")
    result.add_argument("--timeout", type=float, default=300, help="seconds for each check")
    return result


def sweep(check: Check, items: Iterable[Any], timeout: float, at_least: float = 1) -> int:
    """Prints each fault as it comes, then the causes. None may be wrong, and enough must agree."""
    os.environ["MPS_OPT_DISK_CACHE_BYTES"] = "0"
    os.environ.setdefault("MPS_OPT_PLACEMENT", "mlx")
    causes = collections.defaultdict(list)
    count = collections.Counter[str]()
    finished = False
    with contextlib.suppress(KeyboardInterrupt):  # What has run so far is still reported.
        for item, (outcome, cause, detail) in isolated(check, items, timeout):
            count[outcome] += 1
            if count.total() % 1000 == 0:
                print(f"so far: {dict(count)}", flush=True)
            if cause:
                causes[outcome, cause].append(item)
            if outcome in ("wrong", "failed"):
                print(f"{outcome:8}{item}: {cause}" + f": {detail}" * bool(detail), flush=True)
        finished = True
    print()
    for (outcome, cause), alike in sorted(causes.items(), key=lambda x: (x[0][0], -len(x[1]))):
        print(f"{len(alike):5} {outcome:8}{cause}\n{'':14}such as {alike[0]}")
    ran, agreed = count.total() - count["skipped"], count.pop("agree", 0)
    rest = "".join(f", {n} {outcome}" for outcome, n in sorted(count.items()))
    print(f"{agreed} of {ran} agree ({agreed / max(ran, 1):.2%}){rest}")
    return int(
        not finished or not ran or agreed < at_least * ran or count["wrong"] + count["failed"] > 0
    )
