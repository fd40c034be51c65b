"""--mlx-check-limits: refuses what MLX cannot index, and notes what may not fit in memory."""

import math

from jaxlib.mlir import ir

from ...dialects.build import TO_ATTRIBUTE
from ...errors import UnsupportedError
from ...ir.locations import describe
from ...ir.ops import body, entry_function, operations
from ...ir.symbolic import has_symbols
from ...ir.types import type_of
from ...rewrite.report import Report
from ...targets.cost import cost_of

# On a module that has a large array: the bytes that one call allocates, by the cost model.
ALLOCATES = "mlx.allocates"
# MLX holds each size in an int32.
MAX_AXIS = (1 << 31) - 1
_LARGE_BYTES = 1 << 28


def check_limits(module: ir.Module, report: Report) -> bool:
    if has_symbols(module):
        return False
    arguments = list(body(entry_function(module)).arguments)
    results = [result for op in operations(module.operation) for result in op.results]
    largest = 0
    for value in {value.type: value for value in reversed([*arguments, *results])}.values():
        shape, dtype = type_of(value)
        if max(shape, default=0) > MAX_AXIS:
            raise UnsupportedError(
                f"{value.type} has an axis of {max(shape):,} elements, and MLX's limit is "
                f"{MAX_AXIS:,}; split the array, or loop over parts of it",
                describe(value.location),
            )
        largest = max(largest, math.prod(shape) * dtype.itemsize)
    if largest >= _LARGE_BYTES:
        cost = cost_of(module, [True] * len(arguments))
        allocated = min(cost.peak_bytes - cost.argument_bytes, (1 << 63) - 1)
        module.operation.attributes[ALLOCATES] = TO_ATTRIBUTE["int"](allocated)
    return False
