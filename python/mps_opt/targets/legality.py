"""What MLX's GPU backends refuse, though its CPU runs it. docs/metal.md has the sources."""

import functools
from collections.abc import Sequence

from jaxlib.mlir import ir

from ..dialects.access import group_operands
from ..dialects.devices import STREAM, TARGET
from ..dialects.rules import check
from ..dialects.verifier import verify as verify_ops
from ..errors import InvalidModuleError
from ..ir import dtypes
from ..ir.locations import describe
from ..ir.ops import attr
from ..ir.types import TensorType
from .records import CPU, TARGETS, Target

_LAUNCH_NOTHING = frozenset(
    f"mlx.{name}"
    for name in (
        "array",
        "call",
        "host_call",
        "host_callback",
        "switch",
        "take_over",
        "wait",
        "while",
        "yield",
    )
)
_SCATTERS = ("mlx.at", "mlx.setitem")


def verify(module: ir.Module, *, is_input: bool = True) -> None:
    """Verifies the ops, and that the target of a lowered module can run each where it is put."""
    name = attr(module.operation, TARGET, CPU.name)
    if name not in TARGETS:
        message = f"`{TARGET}` must be one of {', '.join(TARGETS)}; got {name}"
        raise InvalidModuleError(message, describe(module.operation.location))
    verify_ops(module, is_input=is_input, check_call=functools.partial(_check_runs, TARGETS[name]))


def _check_runs(
    target: Target, op: ir.OpView, operands: Sequence[TensorType], results: Sequence[TensorType]
) -> None:
    reason = gpu_refusal(op, operands, results, target)
    check(not reason, 'cannot run on {}: {}; give it {} = "cpu"', target.name, reason, STREAM)


def gpu_refusal(
    op: ir.OpView, operands: Sequence[TensorType], results: Sequence[TensorType], target: Target
) -> str | None:
    """Why the GPU of `target` cannot run this mlx op, if it has one and it cannot."""
    name = op.name
    if not target.has_gpu or name in _LAUNCH_NOTHING or name.startswith("mlx.distributed."):
        return None
    if name == "mlx.for":
        carried, operands, _ = group_operands(op, operands)
        results = results[len(carried) :]
    if any(dtype == dtypes.F64 for _, dtype in (*operands, *results)):
        return "the GPU has no float64"
    if name.startswith("mlx.linalg."):
        return "the GPU has no linear algebra"
    if name == "mlx.arange" and results[0].dtype in (dtypes.BOOL, dtypes.C64):
        return f"the GPU does not count in {results[0].dtype}"
    if name in _SCATTERS and (dtype := results[0].dtype).itemsize == 8:
        is_complex_sum = dtype == dtypes.C64 and attr(op, "method") == "add"
        if not (is_complex_sum and target.scatters_complex_sums):
            return f"the GPU does not scatter {dtype}"
    return _beyond_limits(op, operands, target)


def _beyond_limits(op: ir.OpView, operands: Sequence[TensorType], target: Target) -> str | None:
    if (most := target.max_index_arrays) and (op.name == "mlx.index" or op.name in _SCATTERS):
        if (count := len(group_operands(op, operands)[1])) > most:
            return f"a kernel takes at most {most} index arrays, not {count}"
    elif (longest := target.max_fft_length) and op.name.startswith("mlx.fft."):
        for length in attr(op, "s"):
            if length > longest // 2 and length != longest:
                return f"no kernel transforms {length} points"
    return None
