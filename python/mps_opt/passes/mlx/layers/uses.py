"""Finds the weights that are used as `nn.Linear`, `nn.Embedding` or a norm would use them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from jaxlib.mlir import ir

from ....analysis.fixed_arguments import is_fixed
from ....dialects.access import attributes_of, group_operands
from ....dialects.array import Array
from ....dialects.packing import WORD_BITS, Packing
from ....ir import dtypes
from ....ir.ops import attr, body, entry_function, operations, producer, users
from ....matching.view import FUSED_DTYPES
from ..matrices import Side, Viewed, keeps_elements, sides

Kind = Literal["linear", "embedding", "rms_norm", "layer_norm"]


class Role(NamedTuple):
    """What a weight is to its user. A table has an output for each row, as its tied head has."""

    kind: Kind
    inputs: int
    outputs: int
    # A matrix is stored as [outputs, inputs].
    outputs_first: bool = True
    eps: float = 0.0
    packing: Packing | None = None


class Use(NamedTuple):
    op: ir.OpView
    role: Role
    # The weight, and if it is packed, its scales and biases. All are fixed arguments.
    parts: Sequence[ir.Value]
    # What the layer would be called with.
    side: Side
    bias: ir.Value | None = None
    # The op that adds the bias, which may be `op` itself.
    adder: ir.OpView | None = None


def layer_uses(module: ir.Module) -> list[Use]:
    finders = ((op, _FINDERS.get(op.name)) for op in operations(entry_function(module)))
    return [use for op, find in finders if find and (use := find(op.opview)) is not None]


def other_uses(module: ir.Module, uses: Sequence[Use]) -> set[ir.Value]:
    """The fixed arguments that are read in some way besides `uses`."""
    claims: dict[ir.Value, int] = defaultdict(int)
    for use in uses:
        for value in *use.parts, *[use.bias] * (use.bias is not None):
            claims[value] += 1
    fixed = filter(is_fixed, body(entry_function(module)).arguments)
    return {x for x in fixed if _count_readers(x) != claims[x]}


def _count_readers(value: ir.Value) -> int:
    return sum(_count_readers(op.result) if keeps_elements(op) else 1 for op in users(value))


def _is_weight(x: Array) -> bool:
    return producer(x.value) is None and is_fixed(x.value) and x.size > 0


def _is_stored_float(viewed: Viewed) -> bool:
    return _is_weight(viewed.source) and viewed.source.dtype in FUSED_DTYPES and not viewed.is_cast


def _product(op: ir.OpView) -> Use | None:
    *addend, a, b = Array.operands(op)
    for side in sides(a, b):
        matrix = side.matrix
        if len(matrix.shape) != 2 or not _is_stored_float(matrix) or matrix.source.ndim < 2:
            continue
        if (storage := matrix.storage()) is None:
            continue
        inputs, outputs = matrix.shape[:: -1 if side.is_left else 1]
        outputs_first = storage[1] != side.is_left
        if 1 in matrix.shape:
            outputs_first = matrix.source.shape[-1] != outputs
        role = Role("linear", inputs, outputs, outputs_first)
        use = Use(op, role, [matrix.source.value], side)
        if not addend:
            return _with_bias(use)
        is_plain = attr(op, "alpha", 1) == attr(op, "beta", 1) == 1
        bias = _bias(addend[0], use, Array(op.result)) if is_plain else None
        return use._replace(bias=bias, adder=None if bias is None else op)
    return None


def _packed_product(op: ir.OpView) -> Use | None:
    x, *parts = Array.operands(op)
    if not attr(op, "transpose", True) or (role := _packed_role("linear", op, parts)) is None:
        return None
    side = Side(Viewed.of(parts[0]), x, False)
    return _with_bias(Use(op, role, [part.value for part in parts], side))


def _packed_role(kind: Kind, op: ir.OpView, parts: Sequence[Array]) -> Role | None:
    if not all(map(_is_weight, parts)) or parts[0].ndim != 2:
        return None
    given = attributes_of(op)
    packing = Packing(given["group_size"], given["bits"], given["mode"])
    rows, words = parts[0].shape
    return Role(kind, words * WORD_BITS // packing.bits, rows, packing=packing)


def _with_bias(use: Use) -> Use:
    """Follows a product to a bias, past a cast back and a reshape that splits its outputs."""
    y = Array(use.op.result)
    while len(readers := users(y.value)) == 1:
        (op,) = readers
        if op.name == "mlx.add" and Array(op.result).shape == y.shape:
            other = next(x for x in Array.operands(op) if x.value != y.value)
            if (bias := _bias(other, use, y)) is not None:
                return use._replace(bias=bias, adder=op)
        if op.name not in ("mlx.astype", "mlx.reshape") or not keeps_elements(op):
            break
        if use.side.is_left or Array(op.result).dtype not in FUSED_DTYPES:
            break
        y = Array(op.result)
    return use


def _bias(addend: Array, use: Use, product: Array) -> ir.Value | None:
    """The weight that `addend` is, if it has one element for each output, in their order."""
    viewed, shape = Viewed.of(addend), addend.shape
    if not _is_stored_float(viewed) or addend.size != use.role.outputs:
        return None
    if any(step.name != "mlx.reshape" for step in viewed.steps):
        return None
    if use.side.is_left and use.side.other.ndim > 1:
        return viewed.source.value if shape[-2:] == (addend.size, 1) else None
    while shape[:1] == (1,):
        shape = shape[1:]
    return viewed.source.value if product.shape[product.ndim - len(shape) :] == shape else None


def _lookup(op: ir.OpView) -> Use | None:
    table, indices = Array.operands(op)
    if attr(op, "axis") != 0 or table.ndim != 2 or not _is_weight(table):
        return None
    if table.dtype not in FUSED_DTYPES:
        return None
    role = Role("embedding", table.shape[1], table.shape[0])
    # The scales of a packed table are looked up too, but are no table themselves.
    is_part = any(user.name == "mlx.dequantize" for user in users(op.result))
    return None if is_part else Use(op, role, [table.value], Side(Viewed.of(table), indices, False))


def _packed_lookup(op: ir.OpView) -> Use | None:
    takes = [take for x in op.operands if (take := producer(x, "mlx.take")) is not None]
    if len(takes) != len(op.operands) or any(len(users(take.result)) > 1 for take in takes):
        return None
    parts, indices = [Array(take.operands[0]) for take in takes], Array(takes[0].operands[1])
    if any(attr(take, "axis") != 0 or take.operands[1] != indices.value for take in takes):
        return None
    if (role := _packed_role("embedding", op, parts)) is None:
        return None
    return Use(op, role, [part.value for part in parts], Side(Viewed.of(parts[0]), indices, False))


def _norm(op: ir.OpView) -> Use | None:
    x, weight, *bias = group_operands(op, Array.operands(op))
    vectors = [Viewed.of(vector) for vector in (weight, *bias) if vector is not None]
    if weight is None or x.dtype not in FUSED_DTYPES or not attr(op, "eps") > 0:
        return None
    for vector in vectors:
        # MLX widens the vectors itself.
        types = {vector.source.dtype, *(Array(step.result).dtype for step in vector.steps)}
        is_as_stored = len(vector.steps) <= 1 and vector.source.shape == weight.shape
        if not (_is_weight(vector.source) and is_as_stored and types <= {*FUSED_DTYPES}):
            return None
        if vector.is_cast and x.dtype != dtypes.F32:
            return None
    kind: Kind = "rms_norm" if op.name == "mlx.fast.rms_norm" else "layer_norm"
    role = Role(kind, weight.size, weight.size, eps=attr(op, "eps"))
    use = Use(op, role, [vectors[0].source.value], Side(vectors[0], x, False))
    return use._replace(bias=vectors[1].source.value, adder=op) if len(vectors) > 1 else use


_FINDERS = {
    "mlx.addmm": _product,
    "mlx.dequantize": _packed_lookup,
    "mlx.fast.layer_norm": _norm,
    "mlx.fast.rms_norm": _norm,
    "mlx.matmul": _product,
    "mlx.quantized_matmul": _packed_product,
    "mlx.take": _lookup,
}


def matrix_uses(module: ir.Module) -> Iterator[tuple[ir.Value, tuple[int, ...], bool]]:
    """Each fixed argument that is multiplied or looked up, as matrices in its own order.

    The flag says that a product sums along their columns.
    """
    for op in (each.opview for each in operations(entry_function(module))):
        if op.name == "mlx.take" and (use := _lookup(op)) is not None:
            yield use.parts[0], (use.role.outputs, use.role.inputs), False
        if op.name not in ("mlx.matmul", "mlx.addmm", "mlx.gather_mm"):
            continue
        a, b, *_ = Array.operands(op)[op.name == "mlx.addmm" :]
        for side in sides(a, b):
            whole = _stack_of(side.matrix.source)
            if _is_weight(whole) and whole.ndim > 1 and (storage := side.matrix.storage()):
                (*stack, rows, columns), is_transposed = storage
                if whole.value != side.matrix.source.value:
                    count = whole.size // (whole.shape[0] * rows * columns)
                    stack = [whole.shape[0], count][: 1 + (count > 1)] if count else []
                if whole.value == side.matrix.source.value or stack:
                    yield whole.value, (*stack, rows, columns), is_transposed == side.is_left


def _stack_of(x: Array) -> Array:
    """The stack that `x` was picked from, by a slice or by a step of a scan. Or else `x`."""
    stack, owner = x, x.value.owner
    if isinstance(owner, ir.Block) and owner.owner.name == "mlx.for":
        inits, xs, _ = group_operands(owner.owner, Array.operands(owner.owner))
        number = x.value.arg_number - len(inits)
        stack = xs[number] if number >= 0 else x
    elif producer(x.value, "mlx.getitem", "mlx.slice", "mlx.take") is not None:
        source = Array(owner.operands[0])
        is_whole = x.shape[x.ndim - source.ndim + 1 :] == source.shape[1:]
        stack = source if is_whole and attr(owner, "axis", 0) == 0 else x
    return stack if stack.ndim > 2 else x
