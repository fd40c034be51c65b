import argparse
import itertools
import os
import sys

from . import fault, formula_of, perturbed

names = sorted({formula_of(seed)[0] for seed in range(1000)})
parser = argparse.ArgumentParser(description="Perturbs the fusions at random.")
parser.add_argument("count", type=int)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--target", choices=("cpu", "metal"), help="default: each in turn")
parser.add_argument("-k", default="", choices=names, help="only this formula")
parser.add_argument("--show", action="store_true", help="print each wrong program")
options = parser.parse_args()
os.environ["MPS_OPT_DISK_CACHE_BYTES"] = "0"

wrong = 0
seeds = (n for n in itertools.count(options.first) if options.k in ("", formula_of(n)[0]))
for seed in itertools.islice(seeds, options.count):
    program, target = perturbed(seed), options.target or ("cpu", "metal")[seed // 20 % 2]
    if found := fault(program, target):
        wrong += 1
        blame = " (unfused too)" * bool(fault(program, target, optimize=False))
        print(f"seed {seed}, {target}{blame}: {program.description}: {found}", flush=True)
        if options.show:
            print(program.traced.lower().as_text())
print(f"{wrong} of {options.count} are wrong")
sys.exit(bool(wrong))
