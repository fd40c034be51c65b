"""Makes a size of each row of the table of cases symbolic, and checks the one program against XLA.

The sizes tried are those where general code goes wrong: 1, 2, and the row's other sizes.

    python -m build_tools.sweeps.symbolic [--share 0.1] [-k TEXT]
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import mps_opt
from build_tools.self_test import table_of_cases
from mps_opt.checking.reference import Reference
from mps_opt.compiler import load
from mps_opt.ir.types import TensorType
from mps_opt.passes.stablehlo.specialize import specialize
from mps_opt.runtime.arrays import to_numpy

_LARGEST = 300


def exports_of(case: Any, generator: random.Random) -> Iterator[tuple[int, Any, int]]:
    """Each size that JAX can make symbolic, the export, and its least size."""
    leaves, tree = jax.tree.flatten(case.arguments)
    sizes = sorted({size for x in leaves for size in np.shape(x) if 1 < size <= _LARGEST})
    for size in generator.sample(sizes, len(sizes)):
        for least in (1, size):
            (n,) = jax.export.symbolic_shape("n", constraints=[f"n >= {least}"])
            types = [
                jax.ShapeDtypeStruct([n if own == size else own for own in x.shape], x.dtype)
                for x in case.arrays()
            ]
            try:
                exported = jax.export.export(jax.jit(case.program, keep_unused=True))(
                    *jax.tree.unflatten(tree, types)
                )
            except Exception:  # The row's function needs this size as it is.
                continue
            yield size, exported, least
            break


def outcome_of(case: Any, size: int, exported: Any, least: int, target: str) -> str:
    compiled: Any = mps_opt.compile(exported, target=target)
    if compiled.reason is not None:
        return f"refused: {compiled.reason.message.splitlines()[0]}"
    others = sorted({own for x in case.arrays() for own in x.shape if own <= _LARGEST} - {size})
    for n in dict.fromkeys(n for n in (least, least + 1, *others[-2:], size + 7) if n >= least):
        shapes = [[n if own == size else own for own in x.shape] for x in case.arrays()]
        arrays = [np.resize(x, shape) for x, shape in zip(case.arrays(), shapes, strict=True)]
        try:
            static = specialize(load(exported), [TensorType(x.shape, x.dtype) for x in arrays])
            reference = Reference(str(static), arrays)
        except mps_opt.MpsOptError:
            continue  # XLA does not take this size either.
        if found := reference.differences(list(map(to_numpy, compiled(*arrays)))):
            return f"WRONG at {n}: {found}"
    text = str(mps_opt.optimize(exported))
    lost = [name for name, count in case.fused.items() if text.count(f'"{name}"(') < count]
    return f"unfused: {', '.join(lost)}" if lost else "ok"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "-k", nargs="*", default=[""], help="only rows whose name holds one of these"
    )
    options, tally = parser.parse_args(), Counter[str]()
    for name, case in table_of_cases().items():
        generator = random.Random(f"{options.seed} {name}")
        is_chosen = any(text in name for text in options.k) and generator.random() < options.share
        if not is_chosen or isinstance(case.program, str):
            continue
        with jax.enable_x64(case.x64):
            for size, exported, least in exports_of(case, generator):
                target = generator.choice(["cpu", "metal"])
                try:
                    outcome = outcome_of(case, size, exported, least, target)
                except Exception as error:
                    outcome = f"FAILED: {type(error).__name__}: {error}"
                tally[outcome.split()[0].rstrip(":")] += 1
                if outcome != "ok":
                    print(f"{name}, {size} as n >= {least}, {target}: {outcome[:200]}", flush=True)
    print(dict(tally))
    return int(tally["WRONG"] + tally["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
