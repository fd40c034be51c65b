"""--mps-partition: a sharded module becomes the program of one process, with collectives."""

import hashlib

from jaxlib.mlir import ir

from ....errors import MpsOptError, UnsupportedError
from ....ir.collectives import DIGEST, REPLICAS, is_sharded, process_count, set_counts
from ....ir.context import parse
from ....ir.locations import describe
from ....ir.ops import attr
from ....reading.reader import bytecode_of
from ....reading.sharding import remove_annotations
from ....rewrite.report import Report
from ..inline import inline
from . import worker
from .ranks import name_ranks


def partition(module: ir.Module, report: Report, *, ranks: str) -> bool:
    count, attributes = process_count(module), module.operation.attributes
    if count == 1 or DIGEST in attributes:
        return False
    if is_sharded(module) and attr(module.operation, REPLICAS, 1) > 1:
        reason = "the module has several replicas and several partitions; use one mesh for both"
        raise UnsupportedError(reason, describe(module.operation.location))
    rank_of_device = _parse_ranks(ranks, count)
    inline(module, report)
    digest = _digest(module, rank_of_device)
    if is_sharded(module):
        _replace_body(module, parse(worker.localize(bytecode_of(module)), module.context))
    else:
        remove_annotations(module)
    name_ranks(module, rank_of_device)
    set_counts(module, partitions=1, replicas=count)
    attributes[DIGEST] = ir.StringAttr.get(digest)
    return True


def _parse_ranks(text: str, count: int) -> list[int]:
    usual = list(map(str, range(count)))
    words = text.split(",") if text else usual
    if sorted(words) != sorted(usual):
        raise MpsOptError(f"`ranks` must name each of 0 to {count - 1} once; got '{text}'")
    return list(map(int, words))


def _digest(module: ir.Module, rank_of_device: list[int]) -> str:
    """Leaves out locations and the module's own attributes, in which processes may differ."""
    digest = hashlib.sha256(bytes(str(rank_of_device), "ascii"))
    for op in module.body.operations:
        digest.update(op.get_asm(binary=True, assume_verified=True))
    return digest.hexdigest()[:12]


def _replace_body(module: ir.Module, other: ir.Module) -> None:
    for op in list(module.body.operations):
        op.erase()
    for op in list(other.body.operations):
        module.body.append(op)
