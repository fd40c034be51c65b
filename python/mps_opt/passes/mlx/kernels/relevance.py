"""Picks the ops that kernels could concern, before any is looked at closely."""

from jaxlib.mlir import ir

from ....dialects.access import SPECS
from ....ir.ops import producer, users
from ..outline.outline import with_nested
from .graph import FREE
from .groups import FUSED

_FUSED_OPS, _FREE_OPS = ({f"mlx.{name}" for name in names} for names in (FUSED, FREE))


def may_share_a_kernel(name: str) -> bool:
    """Whether a generated kernel, or one that `mx.compile` fuses, can hold such an op."""
    spec = SPECS.get(name)
    is_fused_by_mlx = spec is not None and (spec.is_elementwise or spec.is_view)
    return is_fused_by_mlx or name in _FUSED_OPS or name in _FREE_OPS


def ops_that_matter(ops: list[ir.OpView]) -> list[ir.OpView]:
    """Those that a group may hold, their readers and the terminator: in a model, one in three."""
    fused = [op for op in ops if op.name in _FUSED_OPS or len(op.regions)]
    if 2 * len(fused) > len(ops):
        return ops
    before, pending = set(fused), with_nested(fused)
    for op in pending:
        for source in map(producer, op.operands):
            if source is not None and source.name in _FREE_OPS and source not in before:
                before.add(source)
                pending.append(source)
    after, pending = set(fused), list(fused)
    for op in pending:
        for user in [user for result in op.results for user in users(result)]:
            if user not in after:
                after.add(user)
                if user.name in _FREE_OPS:
                    pending.append(user)
    return list(filter({*before, *after, ops[-1]}.__contains__, ops))
