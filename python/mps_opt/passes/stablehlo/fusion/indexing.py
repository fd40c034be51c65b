"""Gathers and scatters, with the index arithmetic that JAX puts around them.

An index may be wrapped, clamped, widened, broadcast and stacked with others, in any layout.
Arithmetic that is not exactly that stays in front of the fused op. No value changes.
"""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ....analysis.indices import (
    GridValue,
    Label,
    before_clamping,
    before_wrapping,
    index_terms,
    tests_bounds,
)
from ....analysis.ranges import value_range
from ....dialects import hlo, mps
from ....dialects.addressing import Addressing, Dimensions, update_method
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import producer
from ....ir.types import Shape, type_of
from ....rewrite.driver import require


class _Access:
    """A gather or a scatter, with each index traced back."""

    def __init__(self, op: ir.OpView) -> None:
        self.x, self.dimensions = Tensor(op.operands[0]), Dimensions.of(op)
        self.terms = index_terms(op.operands[1], self.dimensions)
        types = list(map(type_of, op.operands))
        empty = 0 in (*self.x.shape, *self.dimensions.block_shape, *self.addressing.windows)
        require(self.terms and not empty, "there is nothing to index")
        require(all(t.dtype in dtypes.MLX_DTYPES for t in types), "MLX lacks its element type")

    @property
    def addressing(self) -> Addressing:
        return self.dimensions.addressing

    @property
    def lasts(self) -> list[int]:
        """The last start of each index's window."""
        pairs = zip(self.addressing.axes, self.addressing.windows, strict=True)
        return [self.x.shape[axis] - window for axis, window in pairs][: len(self.terms)]

    def unclamped(self) -> list[GridValue | None]:
        return list(map(before_clamping, self.terms, self.lasts))

    def build(self, terms: Sequence[GridValue]) -> tuple[list[Tensor], dict[str, Shape | None]]:
        """The indices and the attributes of the fused op."""
        rank, indices, wrapped = len(self.dimensions.positions), [], []
        for term, axis in zip(terms, self.addressing.axes, strict=False):
            source = before_wrapping(term, self.x.shape[axis]) or term
            wrapped += [axis] if source is not term else []
            indices.append(source.place(Tensor(source.value), rank))
        indices += [
            hlo.full((1,) * rank, 0, dtypes.I32) for _ in self.addressing.axes[len(terms) :]
        ]
        attributes = {**self.addressing._asdict(), "wrapped_axes": tuple(wrapped)}
        return indices, {name: value or None for name, value in attributes.items()}

    def gathered(self, terms: Sequence[GridValue], fill: Tensor | None) -> Tensor:
        indices, attributes = self.build(terms)
        taken = mps.gather(self.x, indices, fill, **attributes)  # type: ignore[arg-type]
        return self.dimensions.in_block_order(taken).broadcast_to(self.dimensions.block_shape)


def gather(op: ir.OpView) -> Tensor:
    access = _Access(op)
    terms = [inner or term for inner, term in zip(access.unclamped(), access.terms, strict=True)]
    return access.gathered(terms, None)


def gather_fill(op: ir.OpView) -> Tensor | None:
    mask, taken, other = op.operands
    source = producer(taken, "stablehlo.gather")
    if source is None:
        return None
    access, rank = _Access(source), len(type_of(taken).shape)
    # Window axes get labels beyond the grid's, so a mask that varies along one matches no index.
    labels: list[Label] = [access.dimensions.block_order.index(dim) for dim in range(rank)]
    test, fill = (
        GridValue.of(mask, labels if type_of(mask).shape else ()),
        GridValue.of(other, labels),
    )
    if not tests_bounds(test, access.terms, access.lasts):
        return None
    number = hlo.splat_value(other)
    require(number is not None or Tensor(fill.value).size == 1, "the fill is not a scalar")
    scalar = (
        Tensor(fill.value).reshape(()) if number is None else hlo.constant(number, access.x.dtype)
    )
    return access.gathered(access.terms, scalar.astype(access.x.dtype))


def scatter(op: ir.OpView) -> Tensor:
    method = update_method(op)
    require(method, "the update does not just set, add, multiply, or take a maximum or minimum")
    access = _Access(op)
    dimensions, terms, unclamped = access.dimensions, access.terms, access.unclamped()
    clip = any(unclamped) and all(
        inner or value_range(term.value).within(0, last)
        for inner, term, last in zip(unclamped, terms, access.lasts, strict=True)
    )
    if clip:
        terms = [inner or term for inner, term in zip(unclamped, terms, strict=True)]
    indices, attributes = access.build(terms)
    shapes = [index.shape for index in indices]
    if access.addressing.positions(access.x.shape, shapes) != dimensions.positions:
        indices[0] = indices[0].broadcast_to(dimensions.positions)
    updates = dimensions.positions_first(Tensor(op.operands[2]))
    if method == "subtract":
        method, updates = "add", -updates
    return mps.scatter(access.x, indices, updates, method, clip=clip, **attributes)  # type: ignore[arg-type]
