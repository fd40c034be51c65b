"""Fuses the gradients of a norm's scale, of embeddings and of experts."""

import itertools

from jaxlib.mlir import ir

from ....dialects import hlo, mps
from ....dialects.access import attributes_of
from ....dialects.build import rebuild
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.moves import TRANSPARENT
from ....ir.ops import attr, producer, users
from ....matching.algebra import Product, build_product, product
from ....matching.axes import among, arrange, flatten, leaves, new_dims, without
from ....matching.reductions import Reduction
from ....matching.view import (
    FUSED_DTYPES,
    Site,
    Term,
    at_site,
    feeds_only,
    promote,
    same,
)
from .experts import groups_of


@at_site
def norm_scale_gradient(site: Site) -> Tensor | None:
    """sum(g * norm(x)) over the rows, beside the gradient at x for g * scale."""
    if len(site.axes) != 1 or (over := Reduction.of(site.term, "add")) is None:
        return None
    factors = product(*over.operands)
    for unit in factors.terms(1):
        if unit.name not in ("mps.rms_norm", "mps.layer_norm") or len(unit.op.operands) != 1:
            continue
        x, g = Term(unit.op.operands[0], unit.dims), factors.without(unit)
        if leaves(unit.dims[-1]) != site.axes or set(unit.axes) != {*site.axes, *over.axes}:
            continue
        for op in _readers(x.value, f"{unit.name}_gradient"):
            if attr(op, "eps") == attr(unit.op, "eps") and (found := _fuse_norm(site, op, x, g)):
                return found
    return None


def _readers(value: ir.Value, name: str) -> list[ir.OpView]:
    """The ops with this name that read `value`, in any layout and type."""
    found = []
    for op in users(value):
        if op.name == name:
            found.append(op)
        elif op.name.removeprefix("stablehlo.") in TRANSPARENT:
            found += _readers(op.result, name)
    return found


def _fuse_norm(site: Site, op: ir.OpView, x: Term, g: Product[Term]) -> Tensor | None:
    own_x, _ = Tensor.operands(op)
    dims = new_dims(own_x.shape, op)
    if not users(op.result) or op.operation.block != site.op.operation.block:
        return None
    if not same(Term(own_x.value, dims), x, op, depth=0) or leaves(dims[-1]) != site.axes:
        return None
    if any(axis.binder is op for axis in flatten(dims)):
        return None
    scale = product(Term(op.operands[1], dims))
    for term, power in g.factors:
        twin = next((t for t, n in scale.factors if n == power and same(t, term, depth=0)), None)
        if twin is None:
            return None
        scale.factors.remove(next(f for f in scale.factors if f.term is twin))
    if not all(term.varies_only_along(site.axes) for term, _ in scale.factors):
        return None
    scale.coefficient /= g.coefficient
    first = op if op.operation.is_before_in_block(site.op.operation) else site.op
    needed = [producer(t.value) for t in (x, *(f.term for f in (*g.factors, *scale.factors)))]
    own = [
        each.operation for each in needed if each and each.operation.block == first.operation.block
    ]
    if not g.factors or not all(each.is_before_in_block(first.operation) for each in own):
        return None
    with ir.InsertionPoint(first):
        weight = build_product(scale, dims[-1:], dtypes.F32) or hlo.constant(1, dtypes.F32)
        cotangent = build_product(g, dims, dtypes.F32)
        assert cotangent is not None
        dx, dscale = mps.scaled_norm_gradient(
            x.tensor(dims, dtypes.F32),
            weight.broadcast_to(own_x.shape[-1:]),
            cotangent.broadcast_to(own_x.shape),
            attr(op, "eps"),
            op.name == "mps.layer_norm_gradient",
        )
        op.result.replace_all_uses_with(dx.astype(own_x.dtype).value)
    return site.result(dscale, dims[-1:])


def scatter_into_sum(op: ir.OpView) -> Tensor | None:
    """x + zeros.at[i].add(u), as the gradient of tied embeddings is."""
    for x, scattered in itertools.permutations(Tensor.operands(op)):
        scatter = producer(scattered.value, "mps.scatter")
        if scatter is None or attr(scatter, "method") != "add" or len(users(scattered.value)) > 1:
            continue
        # In 16 bits, a large x would round away each of many small updates.
        if hlo.splat_value(scatter.operands[0]) == 0 and x.dtype == dtypes.F32:
            return rebuild(scatter, Tensor, [x, *Tensor.operands(scatter)[1:]])[0]
    return None


@at_site
def ragged_matmul_gradient(site: Site) -> Tensor | None:
    """a · b over the rows, where both are zero outside the rows of each group."""
    dot = Reduction.of(site.term, "add") if site.term.name == "dot_general" else None
    if dot is None or not all(map(_is_masked, dot.operands)):
        return None
    groups = [groups_of(masked.args[0]) for masked in dot.operands]
    if groups[0] is None or groups[1] is None:
        return None
    (sizes, group, rows), (same_sizes, *same_axes) = groups[0], groups[1]
    a, b = (masked.args[1] for masked in dot.operands)
    if sizes.value != same_sizes.value or [group, rows] != same_axes or set(rows) != set(dot.axes):
        return None
    inner, columns = without(a.axes, rows), without(b.axes, rows)
    if sorted(map(id, site.axes)) != sorted(map(id, (*group, *inner, *columns))):
        return None
    dtype = promote(site.dtype, *(masked.dtype for masked in dot.operands))
    inputs, g = (
        x.tensor([rows, own], masked.dtype).astype(dtype)
        for x, own, masked in zip((a, b), (inner, columns), dot.operands, strict=True)
    )
    return site.result(mps.ragged_matmul_gradient(inputs, g, sizes), [group, inner, columns])


def _is_masked(term: Term) -> bool:
    is_select = term.name == "select" and term.dtype in FUSED_DTYPES
    return is_select and term.args[0].name == "and" and term.args[2].scalar == 0


def gather_matmul_gradient(op: ir.OpView) -> Tensor | None:
    """zeros.at[indices].add(the products of each row with its cotangent)."""
    addressing, (stack, indices, *_, updates) = attributes_of(op), Tensor.operands(op)
    is_plain = addressing["windows"] == (1,) and not addressing["batch_axes"]
    if (
        not is_plain
        or addressing["method"] != "add"
        or stack.ndim < 3
        or stack.dtype not in FUSED_DTYPES
    ):
        return None
    dims = new_dims(updates.shape)
    term = Term(updates.value, dims)
    if term.name != "dot_general" or not feeds_only(term.value, op) or not updates.size:
        return None
    a, b, summed = term.dot_operands()
    grid, entry = dims[: indices.ndim], dims[indices.ndim :]
    inner, columns = among(flatten(entry), a.axes), without(flatten(entry), a.axes)
    if not inner or not columns or among(b.axes, inner) or promote(a.dtype, b.dtype) != stack.dtype:
        return None
    [axis] = addressing["axes"]
    rows, count = (*flatten(grid), *summed), stack.shape[axis]
    chosen = Term(indices.value, grid).tensor([rows])
    if chosen.dtype != dtypes.I32:
        return None
    if addressing["wrapped_axes"]:
        chosen = hlo.select(hlo.compare(chosen, "LT", 0), chosen + count, chosen)
    if addressing["clip"]:
        chosen = hlo.elementwise("clamp", 0, chosen, count - 1)
    matrices = a.tensor([rows, inner], stack.dtype), b.tensor([rows, columns], stack.dtype)
    [which] = new_dims([count])
    result = arrange(
        mps.gather_matmul_gradient(*matrices, chosen, count),
        [which, inner, columns],
        [*entry[:axis], which, *entry[axis:]],
    )
    return result if hlo.splat_value(stack.value) == 0 else stack + result
