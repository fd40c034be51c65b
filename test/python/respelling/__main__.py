import argparse
import sys
from collections import Counter

from . import break_in_one_place, fuses_and_agrees, op_of, respell

parser = argparse.ArgumentParser(description="Respells or breaks the fusions at random.")
parser.add_argument("count", type=int)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--broken", action="store_true", help="break each formula in one place")
parser.add_argument("-k", default="", help="only the ops whose name holds this")
options = parser.parse_args()

tried, fused, wrong = Counter(), Counter(), 0
for seed in range(options.first, options.first + options.count):
    if options.k not in op_of(seed):
        continue
    program = (break_in_one_place if options.broken else respell)(seed)
    tried[program.op] += 1
    try:
        if fuses_and_agrees(program):
            fused[program.op] += 1
        elif not options.broken:
            print(f"seed {seed}: {program.op} did not fuse", flush=True)
    except AssertionError as error:
        wrong += 1
        print(
            f"seed {seed}: {program.op} differs: {' '.join(str(error).split())[:200]}", flush=True
        )
for op in tried:
    print(f"{op:24}{fused[op]:5} of {tried[op]} fused")
print(f"{fused.total()} of {tried.total()} fused, {wrong} differ from XLA")
sys.exit(bool(wrong) or (not options.broken and fused.total() < 0.98 * tried.total()))
