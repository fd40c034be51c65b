"""Lowerings of ops that compute nothing on one device: tokens, barriers and collectives."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.array import Array
from ....errors import UnsupportedError
from ....ir import dtypes
from ....ir.ops import LAYER_MARKER, attr, attributes, body, producer
from ....ir.types import type_of
from ..driver import apply_elementwise, lowers
from .elementwise.conversions import converted

_SEVERAL_DEVICES = "it spans several devices; lower the function for one, without pmap or a mesh"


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


@lowers("stablehlo.partition_id", "stablehlo.replica_id")
def device_id(op: ir.OpView) -> Array:
    return mlx.constant(0, dtypes.U32)


@lowers(
    "stablehlo.all_gather",
    "stablehlo.all_reduce",
    "stablehlo.all_to_all",
    "stablehlo.collective_broadcast",
    "stablehlo.collective_reduce",
    "stablehlo.cross-replica-sum",
    "stablehlo.reduce_scatter",
)
def collective(op: ir.OpView, *operands: Array) -> Sequence[Array]:
    """In a group of one, every device already has what it would be sent."""
    _count_own_mentions(op, "replica_groups")
    results = []
    # An operand beyond the results names the root, which can only be this device.
    for x, operand, result in zip(operands, op.operands, op.results, strict=False):
        shape, dtype = type_of(result)
        if shape != x.shape:
            raise UnsupportedError(_SEVERAL_DEVICES)
        results.append(x if dtype == type_of(operand).dtype else converted(x, dtype))
    return results


@lowers("stablehlo.collective_permute")
def collective_permute(op: ir.OpView, x: Array) -> Array:
    """A device that nobody sends to gets zeros."""
    return x if _count_own_mentions(op, "source_target_pairs") else x.like(0)


def _count_own_mentions(op: ir.OpView, attribute: str) -> int:
    """How often the attribute names this device. It must name no other."""
    named = op.attributes[attribute]
    if not isinstance(named, ir.DenseIntElementsAttr):
        return 1
    devices = [named[k] for k in range(len(named))]
    if max(devices, default=0) > 0:
        raise UnsupportedError(_SEVERAL_DEVICES)
    return devices.count(0)


@lowers("stablehlo.infeed", "stablehlo.outfeed", "stablehlo.send", "stablehlo.recv")
def transfer(op: ir.OpView, *operands: Array) -> Array:
    raise UnsupportedError("there is no channel to the host; use jax.experimental.io_callback")
