"""Which processes run a program, and how its arrays are divided, as PJRT reports them."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from mps_opt import UnsupportedError
from mps_opt.ir.collectives import tiles_of

from . import _pjrt, internals


class Partitioning(NamedTuple):
    """The counterpart of `Partitioning` in src/backend.h."""

    # The rank of the process behind each partition.
    ranks: Sequence[int]
    assignment: bytes
    argument_shardings: Sequence[bytes] = ()
    output_shardings: Sequence[bytes] = ()

    @property
    def partitions(self) -> int:
        return len(self.ranks)

    @property
    def runs_here(self) -> bool:
        return _pjrt.processes()[0] in self.ranks

    @property
    def label(self) -> str:
        """The ranks, for --mps-partition. Empty for the program of one device."""
        return ",".join(map(str, self.ranks)) if self.partitions > 1 else ""

    @classmethod
    def from_label(cls, label: str) -> "Partitioning":
        return _on_ranks(tuple(map(int, label.split(","))) if label else _pjrt.processes()[:1])

    def with_shardings_of(self, main: ir.OpView) -> "Partitioning":
        """`main` is the program of one process."""
        takes, gives = (
            [_sharding(tiles, self.ranks) for tiles in tiles_of(main, key)]
            for key in ("arg_attrs", "res_attrs")
        )
        return self._replace(argument_shardings=takes, output_shardings=gives)


def partitioning_for(options: bytes) -> Partitioning:
    """`options` are XLA's serialized options of a compilation."""
    rank, count = _pjrt.processes()
    given = None if count == 1 or not options else internals.CompileOptions.ParseFromString(options)
    if given is None or given.device_assignment is None:
        return _on_ranks((rank,))
    if given.device_assignment.replica_count() > 1:
        raise UnsupportedError("the mlx platform has no replicas; use a mesh, with jax.shard_map")
    # After the two counts, each partition is a message that holds a list of one device.
    ranks = tuple(_varints(given.device_assignment.serialize()))[8::5]
    return _on_ranks(ranks)


@functools.cache
def _on_ranks(ranks: tuple[int, ...]) -> Partitioning:
    if len(ranks) not in (1, count := _pjrt.processes()[1]):
        raise UnsupportedError(
            f"the mesh has {len(ranks)} devices, and there are {count} processes; MLX cannot "
            "divide its processes, so a mesh must hold all of jax.devices()"
        )
    return Partitioning(ranks, internals.DeviceAssignment.create(np.array([ranks])).serialize())


def _varints(proto: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in proto:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _sharding(tiles: np.ndarray | None, ranks: Sequence[int]) -> bytes:
    """An OpSharding, which lists the partitions tile by tile."""
    proto = internals.OpSharding()
    if tiles is not None and tiles.any():
        counts = tiles.max(0) + 1
        copies = len(ranks) // counts.prod()
        order = np.ravel_multi_index(tuple(tiles[list(ranks)].T), counts)
        proto.type = internals.OpSharding.Type.OTHER
        proto.tile_assignment_dimensions = counts.tolist() + [int(copies)] * int(copies > 1)
        proto.tile_assignment_devices = np.argsort(order, kind="stable").tolist()
        proto.replicate_on_last_tile_dim = bool(copies > 1)
    return proto.SerializeToString()
