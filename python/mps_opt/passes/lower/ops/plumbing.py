"""Lowerings of ops that compute nothing: barriers, sizes and maps, and the refusal of transfers."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....errors import UnsupportedError
from ....ir import dtypes
from ....ir.ops import LAYER_MARKER, attr, attributes, body, producer
from ....ir.types import type_of
from ..driver import apply_elementwise, lowers


@lowers("stablehlo.optimization_barrier", broadcasts=True)
def optimization_barrier(op: ir.OpView, *operands: Array) -> Sequence[Array]:
    """Each result is a new array, ready only once all operands are. So a checkpointed layer is not
    merged with its forward pass, and waits for its cotangent.
    """
    # A float64 array would have to wait on the CPU stream.
    held = [x for x in operands if x.dtype != dtypes.F64 and x.known is None]
    computed = [x for x in held if producer(x.value) is not None]

    def after_the_others(x: Array) -> Array:
        return mlx.depends(x, [other for other in computed if other is not x] or [x])

    return [after_the_others(x) if any(x is each for each in held) else x for x in operands]


@lowers(LAYER_MARKER)
def layer_marker(op: ir.OpView, *operands: Array) -> Sequence[Array]:
    """It stays, until the layers are copied out."""
    types, values = [result.type for result in op.results], [x.value for x in operands]
    return list(map(Array, ir.Operation.create(op.name, types, values, attributes(op)).results))


@lowers("stablehlo.get_dimension_size", broadcasts=True)
def get_dimension_size(op: ir.OpView, x: Array) -> Array:
    return mlx.constant(type_of(op.operands[0]).shape[attr(op, "dimension")], dtypes.I32)


@lowers("stablehlo.map", broadcasts=True)
def map_elements(op: ir.OpView, *operands: Array) -> Sequence[Array]:
    return apply_elementwise(body(op), *operands)


@lowers("stablehlo.infeed", "stablehlo.outfeed", "stablehlo.send", "stablehlo.recv")
def transfer(op: ir.OpView, *operands: Array) -> Array:
    raise UnsupportedError("there is no channel to the host; use jax.experimental.io_callback")
