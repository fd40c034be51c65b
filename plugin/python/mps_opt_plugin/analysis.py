"""`cost_analysis` and `memory_analysis`, from the compiler's cost model."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mps_opt.artifact import Artifact
from mps_opt.compiler import Options, compiler_lock, load, run_pipeline
from mps_opt.ir.types import TensorType
from mps_opt.reading.reader import Buffer
from mps_opt.targets.cost import cost_of


class Analysis(NamedTuple):
    costs: list[tuple[str, float]]
    # Of the arguments, the outputs, those that both share, the temporaries, and the peak.
    bytes: tuple[int, int, int, int, int]


def analyze(
    module: bytes, options: Options, artifact: Artifact, donated: Collection[int]
) -> Analysis:
    given_up = [index in donated for index in range(len(artifact.arguments))]
    with compiler_lock:
        run_pipeline(lowered := load(Buffer("jit", module, trusted=True)), options)
        cost = cost_of(lowered, given_up)
    costs = {
        "flops": cost.flops,
        "bytes accessed": cost.bytes,
        "optimal_seconds": cost.seconds,
        "launches": cost.launches,
        "waits": cost.waits,
        "host regions": len(cost.host_regions),
    }
    if cost.messages:
        costs |= {"bytes sent": cost.bytes_sent, "messages": cost.messages}
    arguments, outputs = _bytes(artifact.arguments), _bytes(artifact.results)
    shared = min(outputs, _bytes(artifact.arguments[index] for index in donated))
    temporary = max(0, cost.peak_bytes - cost.argument_bytes - outputs + shared)
    peak = arguments + outputs - shared + temporary
    return Analysis(list(costs.items()), (arguments, outputs, shared, temporary, peak))


def _bytes(types: Iterable[TensorType]) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in types)
