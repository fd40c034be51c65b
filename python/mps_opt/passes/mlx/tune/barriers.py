"""Keeps `mx.compile` from fusing a costly function of a small array into a large kernel.

A fused kernel evaluates all its ops for every element of its result. So the rsqrt of a batch norm
would be taken once per pixel, which a GPU hides behind its memory traffic and a CPU does not.
"""

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import SPECS
from ....dialects.array import Array
from ....ir.ops import users
from ....rewrite.sweep import Outcome

# How many evaluations a barrier has to save, to pay for being one more call.
_FEWEST_REPEATS = 4096
# MLX fuses no longer chain than this.
_DEEPEST_KERNEL = 11


def keep_small_results_small(op: ir.OpView) -> Outcome:
    pending, seen, changed = [(op.result, 1)], {op.result}, False
    for value, depth in pending:
        small, wide = Array(value), []
        for use in value.uses:
            if not _fuses(use.owner):
                continue
            result = use.owner.result
            if Array(result).size >= small.size + _FEWEST_REPEATS:
                wide.append((use.owner, use.operand_number))
            elif result not in seen and depth < _DEEPEST_KERNEL:
                seen.add(result)
                pending.append((result, depth + 1))
        # MLX fuses an op only into a kernel that holds all its users.
        if wide and all(map(_fuses, users(value))):
            with ir.InsertionPoint.after(value.owner), value.location:
                barrier = mlx.contiguous(small).value
            for user, index in wide:
                user.operands[index] = barrier
            changed = True
    return changed or None


def _fuses(op: ir.OpView) -> bool:
    spec = SPECS.get(op.name)
    return spec is not None and spec.is_elementwise and op.name != "mlx.contiguous"
