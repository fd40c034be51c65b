"""Works around what `mx.compile` gets wrong: some scalars, and kernels with many buffers."""

import numpy as np
from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.devices import put_on_cpu
from ....ir import dtypes
from ....ir.constants import read_constant
from ....ir.ops import body, functions, operations, users
from ....ir.types import type_of
from ....rewrite.report import Report
from ....targets.selection import lowered_target
from .buffers import limit_buffers
from .outline import CONSTANT
from .partition import COMPILE


def guard(module: ir.Module, report: Report) -> bool:
    target = lowered_target(module)
    constants = [op.opview for op in operations(module.operation) if op.name == CONSTANT]
    changes = list(map(_hide_if_fragile, constants))
    if target is None or target.limits_kernel_buffers:
        compiled = [each for each in functions(module).values() if COMPILE in each.attributes]
        changes += [limit_buffers(body(function)) for function in compiled]
    return any(changes)


def is_fragile(scalar: np.ndarray) -> bool:
    """Whether a one-element array may change when MLX writes it into a kernel's source."""
    kind, value = dtypes.kind(scalar.dtype), scalar.item()
    if kind != "float":
        return kind == "complex" or abs(value) >= 2**63
    if value != value:
        plain_nan = np.array(np.nan, scalar.dtype)
        return scalar.dtype == dtypes.F16 or scalar.tobytes() != plain_nan.tobytes()
    return value == 0 and any(scalar.tobytes())


def _hide_if_fragile(op: ir.OpView) -> bool:
    """MLX does not fuse a view, so the kernel reads the bits from a buffer."""
    if any(size != 1 for size in type_of(op.result).shape):
        return False
    value = read_constant(op)
    if not is_fragile(value) or all(user.name == "mlx.view" for user in users(op.result)):
        return False
    bits = dtypes.U64 if value.dtype == dtypes.I64 else dtypes.signed(value.dtype)
    with ir.InsertionPoint(op), op.location:
        hidden = mlx.constant(value.view(bits), bits).view(value.dtype).value
        if value.dtype == dtypes.F64:
            put_on_cpu(hidden.owner)
    op.result.replace_all_uses_with(hidden)
    op.erase()
    return True
