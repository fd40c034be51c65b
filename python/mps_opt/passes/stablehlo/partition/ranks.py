"""Restates a program in terms of processes: each is a replica, whose id is its rank in MLX.

StableHLO has four ways to say which devices a collective joins. Afterwards only one is left.
"""

from collections.abc import Sequence

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....errors import InvalidModuleError, UnsupportedError
from ....ir import dtypes
from ....ir.collectives import (
    COLLECTIVES,
    TILES,
    Groups,
    groups_name,
    groups_of,
    is_sharded,
    marks_of,
    set_marks,
    tiles_of,
)
from ....ir.locations import describe
from ....ir.ops import attr, functions, walk
from ....ir.types import type_of

# On an op: the one device that runs it. The others are sent its results.
ONLY_ON = "mps.only_on"

_MAY_SPAN_BOTH = ("stablehlo.all_gather", "stablehlo.all_reduce", "stablehlo.reduce_scatter")


def name_ranks(module: ir.Module, rank_of_device: Sequence[int]) -> None:
    by_partition = is_sharded(module)
    own_id = "stablehlo.partition_id" if by_partition else "stablehlo.replica_id"
    for op in walk(module.operation):
        name = op.operation.name
        with ir.InsertionPoint(op), op.location:
            if name in COLLECTIVES:
                groups = _device_groups(op, len(rank_of_device), by_partition)
                _set_groups(op, [[rank_of_device[device] for device in group] for group in groups])
            elif name in ("stablehlo.partition_id", "stablehlo.replica_id"):
                number = (
                    _device_id(rank_of_device) if name == own_id else hlo.constant(0, dtypes.U32)
                )
                op.result.replace_all_uses_with(number.value)
                op.erase()
            elif ONLY_ON in op.attributes:
                _run_on_one(op, rank_of_device[attr(op, ONLY_ON)], len(rank_of_device))
    for function in functions(module).values():
        _reorder_tiles(function, np.argsort(rank_of_device))


def _rank() -> Tensor:
    return hlo.create("replica_id", ((), dtypes.U32), [])


def _device_id(rank_of_device: Sequence[int]) -> Tensor:
    if list(rank_of_device) == sorted(rank_of_device):
        return _rank()
    table = hlo.constant(np.argsort(rank_of_device), dtypes.U32)
    entry = ((1,), dtypes.U32)
    return hlo.create("dynamic_slice", entry, [table, _rank()], slice_sizes=hlo.ints([1])).reshape(
        ()
    )


def _device_groups(op: ir.OpView, count: int, by_partition: bool) -> Groups:
    """Follows the specification, for a module with only partitions or only replicas."""
    name, groups = op.operation.name, groups_of(op)
    if groups is None:
        reason = f"{name} names its groups by axes of a mesh; write them as lists of devices"
        raise UnsupportedError(reason, describe(op.location))
    channel = attr(op, "channel_handle")
    has_channel = channel is not None and stablehlo.ChannelHandle(channel).handle > 0
    is_permute = name == "stablehlo.collective_permute"
    if "use_global_device_ids" in op.attributes:
        names_devices = True
    elif has_channel and name in _MAY_SPAN_BOTH:
        if by_partition:
            return [list(range(count))]
        names_devices = True
    else:
        names_devices = has_channel == by_partition
    if not names_devices:
        return [[device] * (1 + is_permute) for device in range(count) if groups or not is_permute]
    if any(device >= count for group in groups for device in group):
        message = f"{name} names a device beyond the module's {count}"
        raise InvalidModuleError(message, describe(op.location))
    return groups if any(groups) or is_permute else [list(range(count))]


def _set_groups(op: ir.OpView, groups: Groups) -> None:
    op.attributes[groups_name(op)] = _table(groups)
    for name in ("channel_handle", "use_global_device_ids"):
        if name in op.attributes:
            del op.attributes[name]


def _table(groups: Groups) -> ir.Attribute:
    width = max(map(len, groups), default=2)
    rows = [group + [-1] * (width - len(group)) for group in groups]
    return ir.DenseElementsAttr.get(np.array(rows, np.int64).reshape(len(groups), width))


def _run_on_one(op: ir.OpView, rank: int, count: int) -> None:
    del op.attributes[ONLY_ON]
    types = [result.type for result in op.results]
    is_chosen = hlo.compare(_rank(), "EQ", rank)
    branch = ir.Operation.create("stablehlo.if", types, [is_chosen.value], regions=2)
    everyone = _table([[rank, *(other for other in range(count) if other != rank)]])
    for old, new in zip(op.results, branch.results, strict=True):
        sent = hlo.create(
            "collective_broadcast", type_of(new), [Tensor(new)], replica_groups=everyone
        )
        old.replace_all_uses_with(sent.value)
    hlo.fill_region(branch.regions[0], [], lambda: list(map(Tensor, op.results)))
    op.move_before(branch.regions[0].blocks[0].operations[0])
    zeros = list(map(type_of, branch.results))
    hlo.fill_region(branch.regions[1], [], lambda: [hlo.full(s, 0, dtype) for s, dtype in zeros])


def _reorder_tiles(function: ir.OpView, device_of_rank: np.ndarray) -> None:
    for key in ("arg_attrs", "res_attrs"):
        marks = marks_of(function, key)
        for each, tiles in zip(marks, tiles_of(function, key), strict=True):
            if tiles is not None:
                each[TILES] = ir.DenseElementsAttr.get(tiles[device_of_rank])
        if any(marks):
            set_marks(function, key, marks)
