"""What a module says about the processes that run it.

A sharded module has several partitions, and its arrays are whole. --mps-partition makes it a
module of several replicas: the program of one process, whose rank is its `replica_id`.
"""

import numpy as np
from jaxlib.mlir import ir

from .ops import attr

PARTITIONS, REPLICAS = "mhlo.num_partitions", "mhlo.num_replicas"
# On the program of one process: a hash of what it was made from, which the processes compare.
DIGEST = "mps.digest"
# On its arguments and results, unless every process holds all of it. Row r is the position of the
# tile that rank r holds.
TILES = "mps.tiles"

COLLECTIVES = frozenset(
    f"stablehlo.{name}"
    for name in (
        *("all_gather", "all_reduce", "all_to_all", "reduce_scatter", "cross-replica-sum"),
        *("collective_broadcast", "collective_permute", "collective_reduce"),
    )
)
# Only the process itself can compute these, and it must do so whenever the others do.
ACROSS_PROCESSES = COLLECTIVES | {"stablehlo.partition_id", "stablehlo.replica_id"}

Groups = list[list[int]]


def is_sharded(module: ir.Module) -> bool:
    return _count(module.operation, PARTITIONS) > 1


def process_count(inside: ir.Module | ir.OpView) -> int:
    """How many processes run the module, given it or any op in it."""
    op = inside.operation
    while op.parent is not None:
        op = op.parent
    return _count(op, PARTITIONS) * _count(op, REPLICAS)


def _count(module: ir.Operation, name: str) -> int:
    count = attr(module, name)
    return max(count, 1) if isinstance(count, int) else 1


def set_counts(module: ir.Module, *, partitions: int, replicas: int) -> None:
    for name, count in ((PARTITIONS, partitions), (REPLICAS, replicas)):
        module.operation.attributes[name] = ir.IntegerAttr.get(
            ir.IntegerType.get_signless(32), count
        )


def groups_name(op: ir.OpView) -> str:
    is_permute = op.operation.name == "stablehlo.collective_permute"
    return "source_target_pairs" if is_permute else "replica_groups"


def groups_of(op: ir.OpView) -> Groups | None:
    """The groups of a collective, or the pairs of a permute. None if they are axes of a mesh."""
    named = op.attributes[groups_name(op)]
    if not isinstance(named, ir.DenseIntElementsAttr):
        return None
    return [[member for member in row if member >= 0] for row in _rows(named).tolist()]


def marks_of(function: ir.OpView, key: str) -> list[dict[str, ir.Attribute]]:
    """The attributes of each argument, or of each result. `key` is arg_attrs or res_attrs."""
    signature = function.attributes["function_type"].value
    count = len(signature.inputs if key == "arg_attrs" else signature.results)
    entries = attr(function, key, [()] * count)
    return [{entry[i].name: entry[i].attr for i in range(len(entry))} for entry in entries]


def set_marks(function: ir.OpView, key: str, marks: list[dict[str, ir.Attribute]]) -> None:
    function.attributes[key] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, marks)))


def tiles_of(function: ir.OpView, key: str) -> list[np.ndarray | None]:
    return [_rows(each[TILES]) if TILES in each else None for each in marks_of(function, key)]


def share_of(whole: np.ndarray, tiles: np.ndarray | None, rank: int) -> np.ndarray:
    """The part of an array that this rank holds."""
    if tiles is None:
        return whole
    lengths = np.array(whole.shape) // (tiles.max(0) + 1)
    return whole[tuple(map(slice, tiles[rank] * lengths, (tiles[rank] + 1) * lengths))]


def _rows(table: ir.DenseIntElementsAttr) -> np.ndarray:
    items = [table[index] for index in range(len(table))]
    return np.array(items, np.int64).reshape(table.type.shape)
