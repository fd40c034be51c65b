"""Damages valid modules at random, and checks that mps-opt handles each or gives a diagnostic.

    PYTHONPATH=test/python python -m support.mutations --count 2000

Each mutant runs in a forked process, so jax must not have been imported.
"""

import argparse
import contextlib
import os
import random
import re
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from jaxlib.mlir.dialects import stablehlo

from mps_opt import MpsOptError
from mps_opt.api import load
from mps_opt.ir.entry import select_entry
from mps_opt.ir.ops import functions
from mps_opt.passes.manager import run_pass
from mps_opt.reading.reader import Buffer, bytecode_of
from mps_opt.rewrite.report import Report
from support.sources import emit

from .tools import only_error, run_tool

LIT_TESTS = Path(__file__).parents[2] / "lit_tests"
CPU_SECONDS = 30
VERDICTS = {0: "accepted", 1: "refused", 2: "faulty", -signal.SIGPROF: "hung"}

NUMBERS = ["0", "1", "2", "3", "-1", "64", "4294967296", "-9223372036854775808", "?", "1e39"]
ELEMENTS = [
    "i1",
    "i4",
    "ui8",
    "i32",
    "ui64",
    "bf16",
    "f32",
    "f64",
    "f8E5M2",
    "complex<f32>",
    "index",
]
ELEMENT = r"(?<=[x<])(?:u?i\d+|b?f\d+)(?=>)"
# Tokens are exchanged within their kind, so that most mutants get past the parser.
KINDS = [r"%\w+", r"@\w+", r"(?:stablehlo|chlo|mps|mlx)\.[\w.]+", r"tensor<\w+>", r"\w+ = [^,}\n]+"]


def replace_one(rng, text, pattern, choices):
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    match = rng.choice(found)
    return (
        text[: match.start()]
        + rng.choice(choices or re.findall(pattern, text))
        + text[match.end() :]
    )


def replace_all(rng, text, pattern, choices):
    """Changes one token wherever it occurs, which often leaves the module valid."""
    old, new = rng.choice(re.findall(pattern, text) or [""]), rng.choice(choices)
    return re.sub(pattern, lambda match: new if match[0] == old else match[0], text)


def move_line(rng, text):
    lines = text.splitlines(keepends=True)
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randint(0, len(lines)), line)
    return "".join(lines)


def damage_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data))
        data[start : start + rng.choice([1, 1, 1, 1, 0, 8])] = rng.randbytes(1)
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.15 else data)


TEXT_MUTATIONS = [
    lambda rng, text: replace_one(rng, text, rng.choice(KINDS), None),
    lambda rng, text: replace_one(rng, text, rng.choice(KINDS), None),
    lambda rng, text: replace_one(rng, text, r"(?<=[ \[])-?\d+\b", NUMBERS),
    lambda rng, text: replace_all(rng, text, r"(?<=[x<])\d+(?=x)", NUMBERS),
    lambda rng, text: replace_all(rng, text, ELEMENT, ELEMENTS),
    move_line,
]


def valid_module(rng, paths):
    """One function of one of the files, at some stage of the pipeline."""
    while True:
        with contextlib.suppress(MpsOptError):
            module = load(rng.choice(rng.choice(paths).read_text().split("// -----")))
            select_entry(module, rng.choice(list(functions(module)) or ["main"]))
            if stage := rng.choice([None, None, "mps-fusion", "mps-pipeline"]):
                run_pass(stage, module, Report())
            return module


def mutant(seed, paths):
    rng = random.Random(seed)
    module, form = valid_module(rng, paths), rng.random()
    text = module.operation.get_asm(print_generic_op_form=rng.random() < 0.3)
    if form < 0.7:
        return rng.choice(TEXT_MUTATIONS)(rng, text).encode()
    if form < 0.8:
        return damage_bytes(rng, text.encode())
    if form < 0.9:
        with contextlib.suppress(ValueError), open(os.devnull, "w") as silence:
            os.dup2(silence.fileno(), 2)  # It complains of every op that is not StableHLO's.
            version = stablehlo.get_current_version()
            return damage_bytes(rng, stablehlo.serialize_portable_artifact(module, version))
    return damage_bytes(rng, bytecode_of(load(text)))


def check(path):
    """The exit status of mps-opt. It gives one diagnostic, or IR that reads back and emits."""
    outcome = run_tool(path, "--mps-pipeline")
    if outcome.status:
        only_error(outcome)
        return 1
    lowered = load(Buffer("output", outcome.text, trusted=True))
    with contextlib.suppress(MpsOptError):
        compile(emit(lowered).source, "emitted", "exec")
    return 0


def verdict(seed, paths, path):
    if child := os.fork():
        return VERDICTS.get(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "crashed")
    status = 2
    try:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        path.write_bytes(mutant(seed, paths))
        status = check(path)
    except Exception:
        print(traceback.format_exc(limit=-4), end="", flush=True)
    finally:
        os._exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("modules", nargs="*", type=Path, help="default: the lit tests")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    paths = options.modules or sorted(LIT_TESTS.rglob("*.mlir"))
    folder, tally = Path(tempfile.mkdtemp(prefix="mps-opt-mutants-")), Counter()
    os.environ["MPS_OPT_TRACEBACK"] = "1"
    # Imports every pass once, ahead of the forks.
    run_tool("--mps-pipeline", stdin="func.func @main() { return }")
    for seed in range(options.first_seed, options.first_seed + options.count):
        found = verdict(seed, paths, path := folder / f"{seed}.mlir")
        tally[found] += 1
        if found in ("accepted", "refused"):
            path.unlink()
        else:
            print(f"{found}: {path}", flush=True)
    print(", ".join(f"{count} {found}" for found, count in sorted(tally.items())))
    with contextlib.suppress(OSError):
        folder.rmdir()
    return int(tally["accepted"] + tally["refused"] < options.count)


if __name__ == "__main__":
    sys.exit(main())
