"""Compile time against the program's size, on random deep graphs and on any modules given.

Each module has a budget of 0.3 s of CPU time plus 0.5 ms for each op.
"""

import argparse
import os
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_FIXED_SECONDS, _SECONDS_PER_OP = 0.3, 0.5e-3
_UNARY = (
    "tanh",
    "exponential",
    "log",
    "log_plus_one",
    "logistic",
    "negate",
    "abs",
    "sqrt",
    "rsqrt",
)
_BINARY = ("add", "subtract", "multiply", "multiply", "divide", "maximum", "minimum", "power")


class _Graph:
    """Writes ops that mostly read the last few values, with no two stretches alike."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.is_scalar = self.random.random() < 0.3
        self.type = "tensor<f32>" if self.is_scalar else "tensor<8x8xf32>"
        self.reach = self.random.choice([1, 2, 4, 30])
        self.lines: list[str] = []
        # Graphs of one argument are what activations look like, and those of none fold.
        self.values = [f"%x{n}" for n in range(self.random.choice([1, 1, 3]))]
        self.arguments = list(self.values)

    def write(self, text: str) -> str:
        self.lines.append(f"  %{len(self.lines)} = stablehlo.{text}")
        return f"%{len(self.lines) - 1}"

    def constant(self) -> str:
        number = self.random.choice([0.5, 1, 2, self.random.uniform(-3, 3)])
        return self.write(f"constant dense<{number:.6e}> : {self.type}")

    def recent(self) -> str:
        return self.random.choice(self.values[-self.reach :])

    def unary(self, x: str) -> str:
        return self.write(f"{self.random.choice(_UNARY)} {x} : {self.type}")

    def binary(self, x: str) -> str:
        other = self.constant() if self.random.random() < 0.4 else self.recent()
        return self.write(f"{self.random.choice(_BINARY)} {x}, {other} : {self.type}")

    def select(self, x: str) -> str:
        flags, t = self.type.replace("f32", "i1"), self.type
        test = self.write(f"compare LT, {x}, {self.constant()} : ({t}, {t}) -> {flags}")
        return self.write(f"select {test}, {x}, {self.recent()} : {flags}, {t}")

    def round_trip(self, x: str) -> str:
        narrow = self.type.replace("f32", "bf16")
        rounded = self.write(f"convert {x} : ({self.type}) -> {narrow}")
        return self.write(f"convert {rounded} : ({narrow}) -> {self.type}")

    def transpose(self, x: str) -> str:
        return self.write(f"transpose {x}, dims = [1, 0] : ({self.type}) -> {self.type}")

    def dot(self, x: str) -> str:
        signature = f"({self.type}, {self.type}) -> {self.type}"
        return self.write(
            f"dot_general {x}, {self.recent()}, contracting_dims = [1] x [0] : {signature}"
        )

    def against_its_sum(self, x: str) -> str:
        zero = self.write("constant dense<0.0> : tensor<f32>")
        total = self.write(
            f"reduce({x} init: {zero}) applies stablehlo.add across dimensions = [1] "
            f": ({self.type}, tensor<f32>) -> tensor<8xf32>"
        )
        row = self.write(f"broadcast_in_dim {total}, dims = [0] : (tensor<8xf32>) -> {self.type}")
        return self.write(f"{self.random.choice(_BINARY)} {x}, {row} : {self.type}")


def deep_graph(seed: int, largest: int) -> str:
    graph = _Graph(seed)
    kinds = [graph.unary, graph.binary, graph.binary, graph.select, graph.round_trip]
    kinds += [] if graph.is_scalar else [graph.transpose, graph.dot, graph.against_its_sum]
    weights = [graph.random.random() ** 2 for _ in kinds]
    size = largest ** graph.random.uniform(0.6, 1)
    while len(graph.lines) < size:
        graph.values.append(graph.random.choices(kinds, weights)[0](graph.values[-1]))
    signature = ", ".join(f"{x}: {graph.type}" for x in graph.arguments)
    lines = [f"func.func @main({signature}) -> {graph.type} {{", *graph.lines]
    return "\n".join([*lines, f"  return {graph.values[-1]} : {graph.type}", "}"])


def _modules(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    yield from ((str(path), path.read_text()) for path in options.modules)
    for seed in range(options.first, options.first + options.count):
        yield f"seed {seed}", deep_graph(seed, options.largest)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", type=Path, help="files of StableHLO text")
    parser.add_argument("--count", type=int, default=1000, help="of random graphs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--largest", type=int, default=3000, help="ops in a random graph")
    options = parser.parse_args(arguments)
    os.environ["MPS_OPT_DISK_CACHE_BYTES"] = "0"
    import mps_opt

    mps_opt.compile(deep_graph(-1, 300), target="metal")  # Imports the passes.
    shares, seconds, ops = {}, 0.0, 0
    for name, text in _modules(options):
        count = sum(line.lstrip().startswith("%") for line in text.splitlines())
        started = time.process_time()
        mps_opt.compile(text, target="metal")
        spent = time.process_time() - started
        shares[f"{name}, {count:,} ops"] = spent / (_FIXED_SECONDS + _SECONDS_PER_OP * count)
        seconds, ops = seconds + spent, ops + count
    for name in sorted(shares, key=shares.__getitem__)[-5:]:
        print(f"{name:80}{shares[name]:6.2f} of its budget")
    over = sum(share > 1 for share in shares.values())
    print(f"{over} of {len(shares)} are over budget; an op takes {seconds / ops * 1e3:.2f} ms")
    return int(over > 0)


if __name__ == "__main__":
    sys.exit(main())
