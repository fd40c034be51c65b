"""Keeps weights packed: products read them as they are, and lookups unpack only their rows."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import SEGMENT_SIZES, attributes_of, group_operands
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....dialects.devices import TARGET
from ....ir import dtypes
from ....ir.ops import attr, attributes, body, producer
from ....ir.types import Shape, TensorType, to_mlir
from ....rewrite.driver import require
from ....rewrite.sweep import Outcome
from ....targets.records import TARGETS
from ..matrices import Side, keeps_elements, plus_addend, sides


def multiply_packed(op: ir.OpView) -> Array | None:
    a, b, *indices = Array.operands(op)[op.name == "mlx.addmm" :]
    for side in sides(a, b):
        unpacking = producer(side.matrix.source.value, "mlx.dequantize")
        if unpacking is None or a.dtype == dtypes.F64 or (side.is_left and indices):
            continue
        if side.other.ndim == 1 and len(side.matrix.shape) > 2:
            continue
        storage = side.matrix.storage()
        require(storage, "the packed weights are not laid out as the matrix of this product")
        assert storage is not None
        shape, is_transposed = storage
        require(shape[-1] % attr(unpacking, "group_size") == 0, "the product cuts through a group")
        product = _product(op, side, unpacking, shape, is_transposed != side.is_left, indices)
        return plus_addend(op, product) if op.name == "mlx.addmm" else product
    return None


def _product(
    op: ir.OpView,
    side: Side,
    unpacking: ir.OpView,
    shape: Shape,
    transpose: bool,
    indices: Sequence[Array],
) -> Array:
    packing, rows = attributes_of(unpacking), side.rows()
    # The CPU's kernel sums in the type of its input.
    is_narrow = packing.pop("dtype") == rows.dtype and _sums_wide(op)
    x = rows.astype(rows.dtype if is_narrow else dtypes.F32)
    size = side.matrix.source.size
    parts = [
        part.reshape([*shape[:-1], part.size * shape[-1] // size])
        for part in Array.operands(unpacking)
    ]
    if indices:
        packing |= {"rhs_indices": indices[0], "sorted_indices": attr(op, "sorted_indices", False)}
        product = mlx.gather_qmm(x, *parts, **packing, transpose=transpose)
    else:
        x = x.reshape([1, x.size]) if x.ndim == 1 else x
        product = mlx.quantized_matmul(x, *parts, **packing, transpose=transpose)
    return side.result(product.astype(rows.dtype)).reshape(Array(op.result).shape)


def _sums_wide(op: ir.OpView) -> bool:
    module = op.operation
    while module.parent is not None:
        module = module.parent
    target = TARGETS.get(attr(module, TARGET))
    return target is not None and target.fused_calls_compute_wide


def pick_before_unpacking(op: ir.OpView) -> Outcome:
    """Follows the views that keep the first axis, to the ops that pick along it."""
    changed = False
    pending: list[list[ir.OpView]] = [[]]
    while pending:
        steps = pending.pop()
        value = (steps[-1] if steps else op).result
        for user, number in [(use.owner, use.operand_number) for use in value.uses]:
            if _keeps_first_axis(user):
                pending.append([*steps, user])
            elif user.name != "mlx.for" and number == 0:
                changed |= _pick(user, op, steps)
        # A loop is replaced whole, so its other uses are looked up anew.
        while scan := next(filter(_is_scanned, value.uses), None):
            _unpack_in_loop(scan.owner, scan.operand_number, op, steps)
            changed = True
    return changed or None


def _keeps_first_axis(op: ir.OpView) -> bool:
    if op.name == "mlx.transpose":
        return attr(op, "axes")[0] == 0
    return keeps_elements(op) and Array(op.result).shape[:1] == Array(op.operands[0]).shape[:1]


def _unpacked(unpacking: ir.OpView, steps: Sequence[ir.OpView], parts: Sequence[Array]) -> Array:
    """The same unpacking and the same views, for parts with another length of the first axis."""
    (x,) = rebuild(unpacking, Array, parts)
    for step in steps:
        shape, dtype = Array(step.result).type
        if step.name == "mlx.transpose":
            x = x.transpose(attr(step, "axes"))
        else:
            x = x.astype(dtype).reshape([x.shape[0], *shape[1:]])
    return x


def _pick(user: ir.OpView, unpacking: ir.OpView, steps: Sequence[ir.OpView]) -> bool:
    parts, (whole, *indices) = Array.operands(unpacking), Array.operands(user)
    with ir.InsertionPoint(user), user.location:
        if user.name == "mlx.getitem":
            first, *others = map(_slice, *attributes_of(user).values())
            if len(range(whole.shape[0])[first]) in (0, whole.shape[0]):
                return False
            picked = _unpacked(unpacking, steps, [x[first] for x in parts])[slice(None), *others]
        elif user.name == "mlx.slice" and attr(user, "axes") == (0,):
            count, *sizes = attr(user, "slice_size")
            if tuple(sizes) != whole.shape[1:]:
                return False
            rows = [mlx.slice(x, indices[0], [0], [count, *x.shape[1:]]) for x in parts]
            picked = _unpacked(unpacking, steps, rows)
        elif user.name in ("mlx.take", "mlx.index") and _takes_rows(user, indices):
            (chosen,) = indices
            if steps or not chosen.ndim:
                chosen = chosen.reshape([chosen.size])
            picked = _unpacked(unpacking, steps, [mlx.take(x, chosen, 0) for x in parts])
        else:
            return False
        user.result.replace_all_uses_with(picked.reshape(Array(user.result).shape).value)
    user.erase()
    return True


def _slice(start: int, stop: int, step: int) -> slice:
    return slice(start, stop if stop >= 0 else None, step) if range(start, stop, step) else slice(0)


def _takes_rows(op: ir.OpView, indices: Sequence[Array]) -> bool:
    return len(indices) == 1 and indices[0].size != 0 and attr(op, "axis", 0) == 0


def _is_scanned(use: ir.OpOperand) -> bool:
    if use.owner.name != "mlx.for":
        return False
    return use.operand_number in group_operands(use.owner, range(len(use.owner.operands)))[1]


def _unpack_in_loop(
    loop: ir.OpView, number: int, unpacking: ir.OpView, steps: Sequence[ir.OpView]
) -> None:
    """Makes the loop scan over the packed parts in place of its operand `number`."""
    parts, block = Array.operands(unpacking), body(loop)
    row = block.arguments[number]
    with ir.InsertionPoint.at_block_begin(block), loop.location:
        types = [to_mlir(TensorType(x.shape[1:], x.dtype)) for x in parts]
        rows = [Array(block.add_argument(each, row.location)) for each in types]
        unpacked = _unpacked(unpacking, steps, [x.reshape([1, *x.shape]) for x in rows])
        row.replace_all_uses_with(unpacked.reshape(Array(row).shape).value)
    block.erase_argument(number)
    others = [x for index, x in enumerate(loop.operands) if index != number]
    inits, xs, count = attr(loop, SEGMENT_SIZES)
    sizes = ir.DenseI32ArrayAttr.get([inits, xs - 1 + len(parts), count])
    wider = ir.Operation.create(
        loop.name,
        [result.type for result in loop.results],
        [*others, *(x.value for x in parts)],
        attributes(loop) | {SEGMENT_SIZES: sizes},
        regions=1,
        loc=loop.location,
        ip=ir.InsertionPoint(loop),
    )
    block.append_to(wider.regions[0])
    for old, new in zip(loop.results, wider.results, strict=True):
        old.replace_all_uses_with(new)
    loop.erase()
