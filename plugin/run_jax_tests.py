"""Runs JAX's own test files on the mlx platform, and groups the failures by cause.

    python plugin/run_jax_tests.py ~/src/jax lax_test.py random_test.py -k float32
    python plugin/run_jax_tests.py ~/src/jax --one-in 5 --placement mlx --keep results

The checkout supplies only the tests: it should be at the tag of the installed jax. Each file runs
in a process of its own. A test that kills or hangs it counts as failed, and the rest go on.
A test that fails is tried on the CPU backend too, and is left out of the rate if it fails there.
"""

import argparse
import collections
import faulthandler
import gc
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pytest

DIED = "the process crashed or timed out"
NOT_ON_CPU = "not on the CPU"

# Imported once, in the process from which the others are forked. None of them starts a backend.
PRELOADED = [
    *("absl.testing.parameterized", "hypothesis", "pytest", "scipy.signal", "scipy.stats"),
    *("jax.scipy.stats", "mps_opt.compiler"),
]


class Result(NamedTuple):
    test: str
    outcome: str  # passed, failed, skipped, or NOT_ON_CPU if that backend does not pass it
    cause: str = ""
    cpu_seconds: float = 0.0


def cause_of(message: str) -> str:
    """The first line of an error, without what differs between tests that fail alike."""
    if re.search(r"Not equal to tolerance|Arrays are not (almost )?equal", message):
        return "the values differ"
    line = message.strip().partition("\n")[0].removeprefix("jax.errors.JaxRuntimeError: ")
    line = re.sub(r"\S+:\d+:\d+: ", "", line)
    return re.sub(r"\b\d+(\.\d+)?\b", "N", line)[:160]


def read_journal(journal: Path) -> dict[str, Result]:
    """The last word on each test."""
    results = (Result(*json.loads(line)) for line in journal.read_text().splitlines())
    return {result.test: result for result in results}


def append(file: Path, results: Iterable[Result]) -> None:
    with file.open("a") as stream:
        stream.writelines(json.dumps(result) + "\n" for result in results)


class Run(NamedTuple):
    """One file on one platform."""

    file: Path
    platform: str
    options: argparse.Namespace
    # In place of the sample.
    only: Collection[str] | None = None

    @property
    def journal(self) -> Path:
        options = self.options
        folder = "cpu" if self.platform == "cpu" else f"{self.platform}-{options.placement}"
        name = os.path.relpath(self.file, options.checkout / "tests") + options.k
        return options.keep / folder / quote(name, safe="")

    def beside_journal(self, suffix: str) -> Path:
        return Path(f"{self.journal}.{suffix}")

    def wants(self, test: str) -> bool:
        if self.only is not None:
            return test in self.only
        number = zlib.crc32(f"{test} {self.options.seed}".encode())
        return number % self.options.one_in == 0 or "::" not in test

    def results(self) -> list[Result]:
        return [x for x in read_journal(self.journal).values() if self.wants(x.test)]


class Recorder:
    """A pytest plugin that keeps a journal, and leaves out the tests that are already in it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.stderr = os.dup(2)  # Before pytest captures it.

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            error = str(report.longrepr).splitlines()[-1].removeprefix("E ")
            cause = f"not collected: {cause_of(error)}"
            append(self.run.journal, [Result(report.nodeid, "failed", cause)])

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        done = read_journal(self.run.journal)
        items[:] = [x for x in items if x.nodeid not in done and self.run.wants(x.nodeid)]
        gc.freeze()  # Or each collection of garbage would walk every test.
        gc.enable()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        append(self.run.journal, [Result(item.nodeid, "failed", DIED)])
        self.result, started = Result(item.nodeid, "passed"), time.process_time()
        faulthandler.dump_traceback_later(self.run.options.timeout, exit=True, file=self.stderr)
        handled = yield
        faulthandler.cancel_dump_traceback_later()
        seconds = round(time.process_time() - started, 3)
        append(self.run.journal, [self.result._replace(cpu_seconds=seconds)])
        return handled

    def pytest_runtest_logreport(self, report: Any) -> None:
        # JAX's own checks object to what a test leaves behind if it skips itself as it sets up.
        if report.failed and self.result.outcome != "skipped":
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else str(report.longrepr)
            self.result = Result(report.nodeid, "failed", cause_of(message))
        elif report.skipped and self.result.outcome == "passed":
            self.result = Result(report.nodeid, "skipped")


def run_in_this_process(run: Run) -> None:
    import jax

    gc.disable()
    with run.beside_journal("log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ.update(JAX_PLATFORMS=run.platform, MPS_OPT_PLACEMENT=run.options.placement)
    jax.config.update("jax_platforms", run.platform)
    # Without the checkout's configuration, whose conftest would put its jax on the path.
    isolated = ["--noconftest", "-c", os.devnull, f"--rootdir={run.file.parent}"]
    quiet = ["-p", "no:cacheprovider", "-p", "no:faulthandler", "--tb=short", "--assert=plain"]
    pytest.main([str(run.file), "-k", run.options.k, *isolated, *quiet], plugins=[Recorder(run)])


def complete(run: Run) -> list[Result]:
    """Runs the tests that have no result yet."""
    run.journal.parent.mkdir(parents=True, exist_ok=True)
    run.journal.touch()
    finished = run.beside_journal(f"has-one-in-{run.options.one_in}-seed-{run.options.seed}")
    if run.only is None and run.options.retry and _forget_failures(run):
        finished.unlink(missing_ok=True)
    results = run.results()
    if finished.exists() if run.only is None else len(results) == len(run.only):
        return results
    while _exit_code(run):
        earlier, results = results, run.results()
        if results == earlier:  # It died outside any test, and would again.
            return [*results, Result(run.file.name, "failed", DIED)]
    if run.only is None:
        finished.touch()
    return run.results()


def _forget_failures(run: Run) -> bool:
    results = read_journal(run.journal).values()
    kept = [x for x in results if x.outcome != "failed" or not run.wants(x.test)]
    run.journal.write_text("")
    append(run.journal, kept)
    return len(kept) < len(results)


def _exit_code(run: Run) -> int | None:
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=run_in_this_process, args=[run])
    process.start()
    process.join()
    return process.exitcode


def run_file(file: Path, options: argparse.Namespace) -> list[Result]:
    results = complete(Run(file, options.platform, options))
    if options.platform == "cpu":
        return results
    doubtful = {x.test for x in results if x.outcome == "failed" or options.all_on_cpu}
    baseline = complete(Run(file, "cpu", options, doubtful))
    excused = {x.test for x in baseline if x.outcome != "passed"}
    # JAX makes no test of a type that it knows the CPU to lack.
    excused |= {test for test in doubtful if "::" in test} - {x.test for x in baseline}
    return [x._replace(outcome=NOT_ON_CPU) if x.test in excused else x for x in results]


def tally(results: list[Result]) -> str:
    count = collections.Counter(result.outcome for result in results)
    ran = count["passed"] + count["failed"]
    rate = f" ({count['passed'] / ran:.2%})" if ran else ""
    excused = f", {count[NOT_ON_CPU]} not passed by the CPU" * (NOT_ON_CPU in count)
    return f"{count['passed']} of {ran} passed{rate}, {count['skipped']} skipped{excused}"


def print_causes(results: list[Result]) -> None:
    by_cause = collections.defaultdict(list)
    for result in results:
        if result.outcome == "failed":
            by_cause[result.cause].append(result.test)
    for cause, tests in sorted(by_cause.items(), key=lambda group: -len(group[1])):
        print(f"{len(tests):6}  {cause}\n        for example {tests[0]}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path, help="a checkout of JAX")
    parser.add_argument("files", nargs="*", help="files in its tests/ folder (default: all)")
    parser.add_argument("-k", default="", help="run only the tests that match, as in pytest")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each test")
    parser.add_argument("--platform", default="mlx", help="`cpu` gives a baseline")
    parser.add_argument("--placement", default="auto", choices=["auto", "mlx"])
    parser.add_argument("--one-in", type=int, default=1, metavar="N", help="run a sample")
    parser.add_argument("--seed", type=int, default=0, help="which sample")
    parser.add_argument("--all-on-cpu", action="store_true", help="not only the tests that fail")
    parser.add_argument("--results", type=Path, help="a file to add each result to, as JSON")
    parser.add_argument("--keep", type=Path, help="a folder for logs, from which a run resumes")
    parser.add_argument("--retry", action="store_true", help="with --keep, run failed tests again")
    options = parser.parse_args()

    if options.one_in < 1:
        parser.error("--one-in must be at least 1")
    folder = options.checkout.resolve() / "tests"
    files = [folder / name for name in options.files] or sorted(folder.glob("*_test.py"))
    if not files:
        parser.error(f"{folder} has no test files")
    if missing := [str(file) for file in files if not file.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")

    multiprocessing.set_forkserver_preload(PRELOADED)
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch:
        options.checkout, options.keep = folder.parent, (options.keep or Path(scratch)).resolve()
        for file in files:
            results += (of_file := run_file(file, options))
            print(f"{file.name}: {tally(of_file)}", flush=True)
            if options.results:
                append(options.results, of_file)
    print(f"\nIn all: {tally(results)}")
    print_causes(results)
    return any(result.outcome == "failed" for result in results)


if __name__ == "__main__":
    sys.exit(main())
