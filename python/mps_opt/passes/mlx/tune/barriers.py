"""Keeps `mx.compile` from fusing a costly function of a small array into a large kernel.

A fused kernel evaluates all its ops for every element of its result. So the rsqrt of a batch norm
would be taken once per pixel, which a GPU hides behind its memory traffic and a CPU does not.
"""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import SPECS
from ....dialects.array import Array
from ....ir.ops import users

_COSTLY = frozenset(
    f"mlx.{name}"
    for name in ("cos", "erf", "exp", "log", "power", "rsqrt", "sigmoid", "sin", "sqrt", "tanh")
)
# How many evaluations a barrier has to save, to pay for being one more call.
_FEWEST_REPEATS = 4096


def keep_small_results_small(ops: Sequence[ir.OpView]) -> bool:
    pending = [op.result for op in ops if op.name in _COSTLY]
    seen, changed = set(pending), False
    while pending:
        value = pending.pop()
        small, wide = Array(value), []
        for use in value.uses:
            if not _fuses(use.owner):
                continue
            result = use.owner.result
            if Array(result).size >= small.size + _FEWEST_REPEATS:
                wide.append((use.owner, use.operand_number))
            elif result not in seen:
                seen.add(result)
                pending.append(result)
        # MLX fuses an op only into a kernel that holds all its users.
        if wide and all(map(_fuses, users(value))):
            with ir.InsertionPoint.after(value.owner), value.location:
                barrier = mlx.contiguous(small).value
            for user, index in wide:
                user.operands[index] = barrier
            changed = True
    return changed


def _fuses(op: ir.OpView) -> bool:
    spec = SPECS.get(op.name)
    return spec is not None and spec.is_elementwise and op.name != "mlx.contiguous"
