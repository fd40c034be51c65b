"""Runs JAX's own test files on the mlx platform, and groups the failures by cause.

    python plugin/run_jax_tests.py ~/src/jax lax_test.py random_test.py -k float32
    python plugin/run_jax_tests.py ~/src/jax --one-in 5 --placement mlx

The checkout supplies only the tests: it should be at the tag of the installed jax. Each file runs
in a process of its own. A test that kills or hangs it counts as failed, and the rest go on.
A test that fails is tried on the CPU backend too, and is left out of the rate if it fails there.
"""

import argparse
import collections
import faulthandler
import json
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

DIED = "the process crashed or timed out"


class Result(NamedTuple):
    test: str
    outcome: str  # passed, failed, skipped, or "not on the CPU" if that backend does not pass it
    cause: str = ""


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


class Recorder:
    """A pytest plugin that keeps a journal, and leaves out the tests that are already in it."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.journal, self.timeout = options.journal, options.timeout
        self.one_in, self.seed = options.one_in, options.seed
        self.only = json.loads(options.only.read_text()) if options.only else None
        self.stderr = os.dup(2)  # Before pytest captures it.

    def write(self, result: Result) -> None:
        with self.journal.open("a") as stream:
            print(json.dumps(result), file=stream)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            error = str(report.longrepr).splitlines()[-1].removeprefix("E ")
            self.write(Result(report.nodeid, "failed", f"not collected: {cause_of(error)}"))

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        done = read_journal(self.journal)
        items[:] = [item for item in items if item.nodeid not in done and self.wants(item.nodeid)]

    def wants(self, test: str) -> bool:
        if self.only is not None:
            return test in self.only
        return zlib.crc32(f"{test} {self.seed}".encode()) % self.one_in == 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self.write(Result(item.nodeid, "failed", DIED))
        self.result = Result(item.nodeid, "passed")
        faulthandler.dump_traceback_later(self.timeout, exit=True, file=self.stderr)
        handled = yield
        faulthandler.cancel_dump_traceback_later()
        self.write(self.result)
        return handled

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else str(report.longrepr)
            self.result = Result(report.nodeid, "failed", cause_of(message))
        elif report.skipped and self.result.outcome == "passed":
            self.result = Result(report.nodeid, "skipped")


def run_in_this_process(file: Path, options: argparse.Namespace) -> None:
    # Without the checkout's configuration, whose conftest would put its jax on the path.
    isolated = ["--noconftest", "-c", os.devnull, f"--rootdir={file.parent}"]
    quiet = ["-p", "no:cacheprovider", "-p", "no:faulthandler", "--tb=line", "--assert=plain"]
    recorder = Recorder(options)
    pytest.main([str(file), "-k", options.k, *isolated, *quiet], plugins=[recorder])


def run_file(file: Path, options: argparse.Namespace) -> list[Result]:
    results = run_on(options.platform, file, options)
    failed = [result.test for result in results if result.outcome == "failed"]
    if options.platform == "cpu" or not failed:
        return results
    baseline = run_on("cpu", file, options, failed)
    excused = {result.test for result in baseline if result.outcome != "passed"}
    return [Result(x.test, "not on the CPU") if x.test in excused else x for x in results]


def run_on(
    platform: str, file: Path, options: argparse.Namespace, only: list[str] | None = None
) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        journal, chosen = Path(folder, "journal"), Path(folder, "chosen")
        journal.touch()
        command = [sys.executable, "-P", __file__, str(options.checkout), str(file)]
        command += [f"-k={options.k}", f"--timeout={options.timeout}", f"--journal={journal}"]
        command += [f"--one-in={options.one_in}", f"--seed={options.seed}"]
        if only is not None:
            chosen.write_text(json.dumps(only))
            command.append(f"--only={chosen}")
        environment = os.environ | {
            "JAX_PLATFORMS": platform,
            "MPS_OPT_PLACEMENT": options.placement,
        }
        results: dict[str, Result] = {}
        while subprocess.run(command, env=environment, capture_output=True).returncode:
            earlier, results = results, read_journal(journal)
            if results == earlier:  # It died outside any test, and would again.
                return [*results.values(), Result(file.name, "failed", DIED)]
        return list(read_journal(journal).values())


def tally(results: list[Result]) -> str:
    count = collections.Counter(result.outcome for result in results)
    ran = count["passed"] + count["failed"]
    rate = f" ({count['passed'] / ran:.1%})" if ran else ""
    excused = f", {count['not on the CPU']} not passed by the CPU" * ("not on the CPU" in count)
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
    parser.add_argument("--results", type=Path, help="a file to add each result to, as JSON")
    parser.add_argument("--only", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--journal", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()

    if options.one_in < 1:
        parser.error("--one-in must be at least 1")
    folder = options.checkout.resolve() / "tests"
    files = [folder / name for name in options.files] or sorted(folder.glob("*_test.py"))
    if not files:
        parser.error(f"{folder} has no test files")
    if missing := [str(file) for file in files if not file.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    if options.journal:
        run_in_this_process(files[0], options)
        return 0

    results: list[Result] = []
    for file in files:
        results += (of_file := run_file(file, options))
        print(f"{file.name}: {tally(of_file)}", flush=True)
        if options.results:
            with options.results.open("a") as stream:
                stream.writelines(json.dumps(result) + "\n" for result in of_file)
    print(f"\nIn all: {tally(results)}")
    print_causes(results)
    return any(result.outcome == "failed" for result in results)


if __name__ == "__main__":
    sys.exit(main())
