"""The generator behind `jax.random`, for XLA's CPU backend, which has no custom call for it."""

from collections.abc import Callable

from jaxlib.mlir import ir

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes

THREEFRY_CALLS = ("cu_threefry2x32_ffi", "hip_threefry2x32_ffi")

_PARITY = 0x1BD11BDA
_ROTATIONS = 13, 15, 26, 6, 17, 29, 16, 24
_GROUPS = 5


def expand_threefry(op: ir.OpView) -> None:
    """A loop over the groups of four rounds. Unrolled, each use would slow XLA's compiler."""
    with ir.InsertionPoint(op), op.location:
        k0, k1, x0, x1 = Tensor.operands(op)[:4]
        k2 = hlo.elementwise("xor", hlo.elementwise("xor", k0, k1), _PARITY)
        inits = [hlo.constant(0, dtypes.U32), x0 + k0, x1 + k1, k1, k2, k0]
        inits += [hlo.constant(amount, dtypes.U32) for amount in _ROTATIONS]
        types = [x.value.type for x in inits]
        loop = ir.Operation.create("stablehlo.while", types, [x.value for x in inits], regions=2)
        bodies: list[Callable[..., list[Tensor]]] = [_goes_on, _four_rounds]
        for region, build in zip(loop.regions, bodies, strict=True):
            block = region.blocks.append(*types)
            with ir.InsertionPoint(block):
                results = build(*map(Tensor, block.arguments))
                ir.Operation.create("stablehlo.return", [], [x.value for x in results])
    for old, new in zip(op.results, list(loop.results)[1:3], strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def _goes_on(group: Tensor, *_: Tensor) -> list[Tensor]:
    return [hlo.compare(group, "LT", _GROUPS)]


def _four_rounds(group: Tensor, x0: Tensor, x1: Tensor, *carried: Tensor) -> list[Tensor]:
    """The amounts are carried, because LLVM is slow to compile a shift by a selected one."""
    keys, amounts, next_amounts = carried[:3], carried[3:7], carried[7:]
    for amount in amounts:
        x0 = x0 + x1
        left = hlo.elementwise("shift_left", x1, amount)
        rotated = left | hlo.elementwise("shift_right_logical", x1, 32 - amount)
        x1 = hlo.elementwise("xor", x0, rotated)
    group = group + 1
    return [group, x0 + keys[0], x1 + keys[1] + group, *keys[1:], keys[0], *next_amounts, *amounts]
