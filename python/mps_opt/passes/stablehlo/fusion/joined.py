"""Attention whose softmax also takes logits that are not q·k, as sinks with values of their own do.

The kernel gets keys of zeros in their places, and the logits as a bias on those keys.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....ir.ops import attr
from ....ir.sizes import typical
from ....ir.types import type_of
from ....matching.axes import Dim, Layout, extent, leaves, new_dims
from ....matching.view import Term
from .exponentials import Softmax
from .masks import Mask, bias_of
from .scores import Step


class Extra(NamedTuple):
    """Logits along their own axes, before or after the scores. Both make up `joined`."""

    logits: Term
    axes: Dim
    comes_first: bool
    joined: Dim

    def join(self, theirs: Tensor, scores: Tensor, axis: int) -> Tensor:
        return hlo.concatenate([theirs, scores][:: 1 if self.comes_first else -1], axis)

    def keys(self, k: Tensor) -> Tensor:
        return self.join(hlo.full((*k.shape[:2], extent(self.axes), k.shape[3]), 0, k.dtype), k, 2)

    def mask(self, steps: list[Step], layout: Layout) -> Mask:
        mask = bias_of(steps, layout) if steps else Mask(hlo.full([1] * 4, 0, dtypes.F32))
        assert mask.tensor is not None
        own = self.logits.tensor([*layout[:3], self.axes], dtypes.F32, compact=True)
        rows = [b if a == 1 else a for a, b in zip(own.shape[:3], mask.tensor.shape, strict=False)]
        bias = self.join(
            own.broadcast_to([*rows, extent(self.axes)]),
            mask.tensor.astype(dtypes.F32).broadcast_to([*rows, extent(layout[3])]),
            3,
        )
        return replace(
            mask, tensor=bias, masked_rows="mean", needs=(*mask.needs, self.logits.dtype)
        )


def _halves(term: Term, joined: Dim, axes: tuple[Dim, Dim] | None = None) -> list[tuple[Term, Dim]]:
    """The two terms that are joined along these axes, each with its own."""
    if term.name != "concatenate" or len(term.op.operands) != 2:
        return []
    axis = attr(term.op, "dimension")
    lengths = [type_of(x).shape[axis] for x in term.op.operands]
    if leaves(term.dims[axis]) != leaves(joined) or 0 in lengths:
        return []
    if axes is not None and lengths != list(map(extent, axes)):
        return []
    halves = []
    for value, own in zip(term.op.operands, axes or new_dims(lengths), strict=True):
        half = Term(value, [*term.dims[:axis], own, *term.dims[axis + 1 :]])
        if half.dtype.itemsize > term.dtype.itemsize:
            return []  # It is rounded after the join.
        halves.append((half, own))
    return halves


def without_extra_logits(core: Softmax, v: Term) -> Iterator[tuple[Softmax, Term, Extra | None]]:
    """The ways to read the softmax as one over scores and other logits, the longer scores first.

    `v` has been identified with the softmax's axes. One logit whose value is zero is a plain sink.
    """
    halves = [] if core.sink or core.scale != 1 else _halves(core.logits, core.axes)
    for at in sorted(range(len(halves)), key=lambda at: -typical(extent(halves[at][1]))):
        (scores, keys), (logits, axes) = halves[at], halves[1 - at]
        values = _halves(v, core.axes, (halves[0][1], halves[1][1]))
        inner = Softmax(scores, keys, core.costly)
        if not axes and values and values[1 - at][0].scalar == 0:
            yield replace(inner, sink=logits), values[at][0], None
        elif keys:
            yield inner, v, Extra(logits, axes, at == 1, core.axes)
