"""--mps-merge-reductions: small reductions that do not wait for each other share their messages."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from jaxlib.mlir import ir

from ....analysis.loops import may_have_effects
from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir.collectives import groups_of, process_count
from ....ir.ops import attr, blocks, operations, terminator, walk
from ....ir.types import TensorType, to_mlir, type_of
from ....rewrite.report import Report


def merge_reductions(module: ir.Module, report: Report, *, bucket_bytes: int) -> bool:
    if process_count(module) == 1:
        return False
    changed = False
    holders = [op for op in walk(module.operation) if len(op.regions) and _key(op) is None]
    for block in (block for op in holders for block in blocks(op)):
        for key in dict.fromkeys(filter(None, map(_key, block.operations))):
            buckets = [b for b in _buckets(block, key, bucket_bytes) if len(b) > 1]
            for bucket in buckets:
                _merge(bucket)
            if buckets:
                _sort(block)
                changed = True
    return changed


def _key(op: ir.OpView) -> Hashable:
    """What two reductions must have in common. None for any other op."""
    name = op.operation.name
    if name not in ("stablehlo.all_reduce", "stablehlo.reduce_scatter") or len(op.results) != 1:
        return None
    kind, dtype, groups = hlo.combiner(op), type_of(op.result).dtype, groups_of(op)
    if kind is None or not groups or len(groups[0]) < 2 or type_of(op.operands[0]).dtype != dtype:
        return None
    return name, kind, dtype, str(groups)


def _needs(ops: Sequence[ir.OpView]) -> list[set[int]]:
    """For each op of a block, the positions of those that must come before it."""
    defined = {value: index for index, op in enumerate(ops) for value in op.results}
    needs, last_effect = [], None
    for index, op in enumerate(ops):
        readers = [op, *operations(op)] if len(op.regions) else [op]
        needs.append({defined[x] for each in readers for x in each.operands if x in defined})
        if may_have_effects(op):
            needs[-1] |= set() if last_effect is None else {last_effect}
            last_effect = index
    return needs


def _buckets(block: ir.Block, key: Hashable, limit: int) -> Iterator[list[ir.OpView]]:
    """Reductions that follow equally many of their kind cannot depend on each other."""
    *ops, _ = block.operations
    depths: list[int] = []
    by_depth = defaultdict(list)
    for op, needed in zip(ops, _needs(ops), strict=True):
        is_one = _key(op) == key
        depths.append(max((depths[index] for index in needed), default=0) + is_one)
        if is_one:
            by_depth[depths[-1]].append(op)
    for peers in by_depth.values():
        bucket: list[ir.OpView] = []
        filled = 0
        for op in peers:
            x = Tensor(op.operands[0])
            if not 0 < (size := x.size * x.dtype.itemsize) <= limit // 2:
                continue
            if filled + size > limit:
                yield bucket
                bucket, filled = [], 0
            bucket.append(op)
            filled += size
        yield bucket


def _merge(bucket: Sequence[ir.OpView]) -> None:
    last = bucket[-1]
    scatters = last.operation.name == "stablehlo.reduce_scatter"
    count = len((groups_of(last) or [[]])[0]) if scatters else 1
    with ir.InsertionPoint(last), last.location:
        rows = [_as_rows(op, count) for op in bucket]
        joined = hlo.concatenate(rows, 1)
        attributes = {"replica_groups": last.attributes["replica_groups"]}
        attributes |= {"scatter_dimension": hlo.integer(0)} if scatters else {}
        result = to_mlir(TensorType((1, joined.shape[1]), joined.dtype))
        merged = ir.Operation.create(last.name, [result], [joined.value], attributes, regions=1)
        kind, scalars = hlo.combiner(last) or "", [TensorType((), joined.dtype)] * 2
        hlo.fill_region(merged.regions[0], scalars, lambda a, b: [hlo.elementwise(kind, a, b)])
        ends = itertools.accumulate(row.shape[1] for row in rows)
        for op, row, end in zip(bucket, rows, ends, strict=True):
            part = Tensor(merged.result)[:, end - row.shape[1] : end]
            op.result.replace_all_uses_with(part.reshape(type_of(op.result).shape).value)
    for op in bucket:
        op.erase()


def _as_rows(op: ir.OpView, count: int) -> Tensor:
    """The operand, with a row for each process that gets a different part of the result."""
    x = Tensor(op.operands[0])
    if count > 1 and (axis := attr(op, "scatter_dimension")):
        x = x.reshape([*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :]])
        x = x.transpose([axis, *range(axis), *range(axis + 1, x.ndim)])
    return x.reshape([count, x.size // count])


def _sort(block: ir.Block) -> None:
    """Moves each op down to after what it needs, and otherwise keeps the order."""
    *ops, _ = block.operations
    missing, waiting = _needs(ops), defaultdict(list)
    for index, needed in enumerate(missing):
        for other in needed:
            waiting[other].append(index)
    ready, end = [index for index, needed in enumerate(missing) if not needed], terminator(block)
    while ready:
        ops[index := heapq.heappop(ready)].move_before(end)
        for other in waiting[index]:
            missing[other].remove(index)
            if not missing[other]:
                heapq.heappush(ready, other)
