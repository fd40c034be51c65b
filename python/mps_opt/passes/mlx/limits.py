"""--mlx-check-limits: refuses what MLX cannot index, and notes what may not fit in memory."""

import math

from jaxlib.mlir import ir

from ...dialects.build import TO_ATTRIBUTE
from ...dialects.devices import RECOMPUTES
from ...errors import UnsupportedError
from ...ir.locations import describe
from ...ir.ops import body, entry_function, operations
from ...ir.symbolic import has_symbols
from ...ir.types import from_mlir
from ...rewrite.report import Report
from ...targets.cost import Cost, cost_of

# On a module that has a large array: the bytes that one call allocates, by the cost model.
ALLOCATES = "mlx.allocates"
# On a module with checkpoints: the most that a call is planned to allocate.
PLANNED = "mlx.planned"
# MLX holds each size in an int32.
MAX_AXIS = (1 << 31) - 1
_LARGE_BYTES, _WORTH_PLANNING = 1 << 28, 1 << 20


def check_limits(module: ir.Module, report: Report) -> bool:
    if has_symbols(module):
        return False
    arguments = list(body(entry_function(module)).arguments)
    ops = operations(module.operation)
    types = [x.type for x in arguments] + [each for op in ops for each in op.results.types]
    largest = 0
    for mlir_type in dict.fromkeys(reversed(types)):
        shape, dtype = from_mlir(mlir_type)
        if max(shape, default=0) > MAX_AXIS:
            values = [*arguments, *(result for op in ops for result in op.results)]
            raise UnsupportedError(
                f"{mlir_type} has an axis of {max(shape):,} elements, and MLX's limit is "
                f"{MAX_AXIS:,}; split the array, or loop over parts of it",
                describe(values[types.index(mlir_type)].location),
            )
        largest = max(largest, math.prod(shape) * dtype.itemsize)
    attributes = module.operation.attributes
    if largest >= _LARGE_BYTES:
        attributes[ALLOCATES] = _allocation(cost_of(module, [True] * len(arguments)))
    if largest >= _WORTH_PLANNING and RECOMPUTES in attributes:
        attributes[PLANNED] = _allocation(cost_of(module))
    return False


def _allocation(cost: Cost) -> ir.Attribute:
    return TO_ATTRIBUTE["int"](min(cost.peak_bytes - cost.argument_bytes, (1 << 63) - 1))
