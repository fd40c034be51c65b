"""Computes only the part of a result that a slice keeps, such as the last token of a prompt."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ....dialects.access import SPECS, attributes_of
from ....dialects.array import Array
from ....dialects.build import rebuild
from ....dialects.devices import STREAM
from ....ir.ops import attr, users
from ....ir.spans import Span
from ....rewrite.sweep import Outcome
from .kernel_choice import kernel_of_attention


class Cut(NamedTuple):
    """Elements `start` to `stop` of one axis, which is counted from the end as broadcasts do."""

    axis: int
    start: int
    stop: int

    def of(self, x: Array) -> Array:
        """The part of `x` that this cut of a result needs, if `x` broadcasts to that result."""
        if x.ndim < -self.axis or x.shape[self.axis] == 1:
            return x
        return x.along(x.ndim + self.axis, slice(self.start, self.stop))


# Builds the cut of the op's result from cuts of its operands, or else nothing.
Rule = Callable[[ir.OpView, list[Array], Cut], Array | None]


def compute_only_what_is_sliced(op: ir.OpView) -> Outcome:
    spec = SPECS.get(op.name)
    if spec is None or spec.rule not in _RULES or STREAM in op.attributes:
        return None
    if (cut := _only_cut(op.result)) is None:
        return None
    if (part := _RULES[spec.rule](op, Array.operands(op), cut)) is None:
        return None
    for user in users(op.result):
        user.result.replace_all_uses_with(part.value)
        user.erase()
    op.erase()
    return True


def _only_cut(value: ir.Value) -> Cut | None:
    """The cut that every use of `value` takes."""
    readers = users(value)
    if any(user.name != "mlx.getitem" for user in readers):
        return None
    slices = {tuple(attributes_of(user).values()) for user in readers}
    if len(slices) != 1:
        return None
    [(starts, stops, steps)], shape = slices, Array(value).shape
    cuts = [Cut(axis, starts[axis], stops[axis]) for axis in range(-len(shape), 0)]
    cuts = [cut for cut in cuts if not Span(cut.start, cut.stop).is_whole(shape[cut.axis])]
    is_plain = len(cuts) == 1 and set(steps) == {1} and cuts[0].start < cuts[0].stop
    return cuts[0] if is_plain else None


def _again(op: ir.OpView, operands: Sequence[Array]) -> Array:
    return rebuild(op, Array, operands)[0]


def _elementwise(op: ir.OpView, operands: list[Array], cut: Cut) -> Array:
    return _again(op, list(map(cut.of, operands)))


def _product(op: ir.OpView, operands: list[Array], cut: Cut) -> Array | None:
    """Rows and batches only: some columns of a matrix are not a matrix that BLAS can read."""
    *others, b = operands
    if cut.axis == -1 or min(others[-1].ndim, b.ndim) < 2:
        return None
    return _again(op, [*map(cut.of, others), b if cut.axis == -2 else cut.of(b)])


def _by_rows(op: ir.OpView, operands: list[Array], cut: Cut) -> Array | None:
    """For ops that treat each row of their first operand alike."""
    return None if cut.axis == -1 else _again(op, [cut.of(operands[0]), *operands[1:]])


def _by_packed_rows(op: ir.OpView, operands: list[Array], cut: Cut) -> Array | None:
    return _by_rows(op, operands, cut) if operands[1].ndim == 2 else None


def _transpose(op: ir.OpView, operands: list[Array], cut: Cut) -> Array:
    axes = attr(op, "axes")
    return cut._replace(axis=axes[cut.axis] - len(axes)).of(operands[0]).transpose(axes)


def _reshape(op: ir.OpView, operands: list[Array], cut: Cut) -> Array | None:
    [x], shape = operands, list(attr(op, "shape"))
    for axis in range(-x.ndim, 0):
        is_aligned = math.prod(x.shape[:axis]) == math.prod(shape[: cut.axis])
        if x.size and is_aligned and x.shape[axis] == shape[cut.axis]:
            shape[cut.axis] = cut.stop - cut.start
            return cut._replace(axis=axis).of(x).reshape(shape)
    return None


def _attention(op: ir.OpView, operands: list[Array], cut: Cut) -> Array | None:
    """Queries only. MLX aligns the last query with the last key, so flags need the last ones."""
    q, k, v, *others = operands
    has_flags = attr(op, "causal") or attr(op, "window_size", -1) > 0
    if cut.axis != -2 or (has_flags and cut.stop != q.shape[2]):
        return None
    if q.dtype.itemsize < 4 and kernel_of_attention(op, cut.stop - cut.start) is None:
        return None  # Outside the fused kernel, the scores would be rounded to 16 bits.
    return _again(op, [cut.of(q), k, v, *map(cut.of, others)])


# By the name of the op's type rule.
_RULES: dict[str, Rule] = {
    **{spec.rule: _elementwise for spec in SPECS.values() if spec.is_elementwise},
    **dict.fromkeys(["addmm", "matmul"], _product),
    "mlx_quantized_matmul": _by_packed_rows,
    "norm": _by_rows,
    "mlx_attention": _attention,
    "reshape": _reshape,
    "transpose": _transpose,
}
