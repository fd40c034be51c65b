"""Adds a recurrent cell's input and state projections once, rather than for each gate."""

from jaxlib.mlir import ir

from ....analysis.loops import is_defined_outside
from ....dialects import mlx
from ....dialects.access import attributes_of
from ....dialects.array import Array
from ....ir import dtypes
from ....ir.ops import attr, producer, users


def add_row_in_product(loop: ir.OpView, row: ir.Value, stacks: dict[ir.Value, Array]) -> None:
    """row[s] + (h @ w + bias)[s], gate by gate, becomes addmm(row + bias, h, w)[s]."""
    sums = _sums_of_equal_slices(row)
    partners = {other.operands[0] for _, other in sums}
    if len(partners) != 1:
        return
    product = producer(partners.pop(), "mlx.matmul", "mlx.addmm")
    if (
        product is None
        or product.result.type != row.type
        or len(users(product.result)) != len(sums)
    ):
        return
    *addend, h, w = Array.operands(product)
    is_plain = h.ndim > 1 and w.ndim == 2 and attr(product, "beta", 1) == 1
    if not is_plain or h.dtype != dtypes.F32 or is_defined_outside(product.result, loop):
        return
    if addend and not is_defined_outside(addend[0].value, loop):
        return
    if addend:
        with ir.InsertionPoint(loop), product.location:
            stacks[row] = _with_bias(stacks[row], addend[0])
    with ir.InsertionPoint(product), product.location:
        whole = mlx.addmm(Array(row), h, w, attr(product, "alpha", 1.0))
    product.result.replace_all_uses_with(whole.value)
    for add, other in sums:
        add.result.replace_all_uses_with(other.result)


def _with_bias(products: Array, bias: Array) -> Array:
    if (plain := producer(products.value, "mlx.matmul")) is None:
        return products + bias
    rows, weights = Array.operands(plain)
    return mlx.addmm(bias, rows, weights)


def _sums_of_equal_slices(x: ir.Value) -> list[tuple[ir.OpView, ir.OpView]]:
    """Each `x[s] + y[s]` and its `y[s]`, if `x` and those slices serve nothing else."""
    found = []
    for ours in users(x):
        readers = users(ours.result) if ours.name == "mlx.getitem" else []
        if len(readers) != 1 or readers[0].name != "mlx.add":
            return []
        [other] = [value for value in readers[0].operands if value != ours.result]
        theirs = producer(other, "mlx.getitem")
        if theirs is None or len(users(other)) != 1 or attributes_of(theirs) != attributes_of(ours):
            return []
        found.append((readers[0], theirs))
    return found
