"""Lowerings of `stablehlo.case` and `stablehlo.if`."""

import functools
import math
from collections.abc import Sequence

from jaxlib.mlir import ir

from ....analysis.loops import has_effects
from ....dialects import mlx
from ....dialects.array import Array
from ....ir.collectives import COLLECTIVES
from ....ir.ops import blocks, walk
from ....ir.sizes import typical
from ....ir.types import type_of
from ..driver import lower_block, lowers, range_of

# Reading the index stalls the device and splits the compiled function in two. That costs about
# as much as this many kernels, each over `_ELEMENTS_PER_KERNEL` elements.
_KERNELS_PER_WAIT = 24
_ELEMENTS_PER_KERNEL = 1 << 16
_FREE = {"constant", "broadcast_in_dim", "reshape", "return"}
_PRODUCTS = {"dot", "dot_general", "mps.addmm", "mps.fused_attention", "mps.quantized_matmul"}
_COSTLY = {
    *("while", "case", "if", "cholesky", "triangular_solve", "convolution", "fft"),
    *("sort", "scatter", "reduce_window", "select_and_scatter"),
}


@lowers("stablehlo.case", "stablehlo.if")
def branch(op: ir.OpView, index: Array) -> Sequence[Array]:
    branches = list(blocks(op))[:: -1 if op.name == "stablehlo.if" else 1]
    known = 0 if len(branches) == 1 else range_of(op.operands[0]).only
    if known is not None:
        return lower_block(branches[known if 0 <= known < len(branches) else -1], [])
    if _is_cheaper_than_waiting(op):
        *earlier, chosen = (lower_block(block, []) for block in branches)
        for number, results in enumerate(earlier):
            picked = index.equals(number)
            chosen = [mlx.where(picked, *sides) for sides in zip(results, chosen, strict=True)]
        return chosen
    types = list(map(type_of, op.results))
    return mlx.switch(index, types, [functools.partial(lower_block, b, []) for b in branches])


def _elements(value: ir.Value) -> int:
    return typical(math.prod(type_of(value).shape))


def _is_cheaper_than_waiting(op: ir.OpView) -> bool:
    """Whether to compute every branch and select. No lowering fails on a value it is given."""
    if has_effects(op):
        return False
    cost = sum(_elements(x) for x in op.results) / _ELEMENTS_PER_KERNEL
    for inner in walk(op):
        name = inner.operation.name.removeprefix("stablehlo.")
        if name in _COSTLY or inner.operation.name in COLLECTIVES or cost > _KERNELS_PER_WAIT:
            return False
        if name not in _FREE:
            sizes = [_elements(x) for x in (*inner.operands, *inner.results)]
            # A product of matrices does more work than it has elements.
            work = math.sqrt(math.prod(sizes)) if name in _PRODUCTS else max(sizes, default=0)
            cost += 1 + work / _ELEMENTS_PER_KERNEL
    return cost <= _KERNELS_PER_WAIT
