"""Fuses a matrix product with the tensor that is added to it."""

from typing import NamedTuple

from ....dialects import mps
from ....dialects.hlo import Tensor
from ....ir import dtypes
from ....matching.algebra import scaled
from ....matching.axes import Dim, among, flatten, without
from ....matching.reductions import Reduction
from ....matching.view import FUSED_DTYPES, Site, Term, at_site, feeds_only, promote
from ....rewrite.driver import require
from .labels import adds_to_zeros


class Matmul(NamedTuple):
    """a[*batch, *rows, inner] @ b[*batch, inner, columns]."""

    a: Term
    b: Term
    batch: list[Dim]
    rows: list[Dim]
    inner: Dim
    columns: Dim

    @property
    def result(self) -> list[Dim]:
        return [*self.batch, *self.rows, self.columns]


def as_matmul(site: Site, dot: Reduction, a: Term, b: Term) -> Matmul | None:
    """Lays a dot out so that b, which is usually a weight, needs no copy."""
    if {*a.axes, *b.axes} != {*site.axes, *dot.axes} or not set(dot.axes) <= {*a.axes} & {*b.axes}:
        return None
    shared = set(a.axes) & set(b.axes)
    batch = [found for dim in site.dims if (found := among(dim, shared))]
    # Dimensions of size 1 are kept, so that a decode step needs no reshape.
    rows = [found for dim in site.dims if (found := without(dim, b.axes)) or not dim]
    if batch or not rows:
        rows = [flatten(rows)]
    return Matmul(a, b, batch, rows, among(b.axes, dot.axes), without(b.axes, shared))


@at_site
def addmm(site: Site) -> Tensor | None:
    """alpha * a·b + beta * c."""
    if site.term.name not in ("add", "subtract"):
        return None
    left, right = site.term.args
    sign = 1 if site.term.name == "add" else -1
    for multiplied, alpha, c, beta in ((left, 1, right, sign), (right, sign, left, 1)):
        term, scale = scaled(multiplied)
        dot = Reduction.of(term, "add") if term.name == "dot_general" else None
        if dot is None or c.scalar is not None:
            continue
        if adds_to_zeros(c) and site.dtype == dtypes.F32:
            continue  # `scatter_into_sum` spares the array of zeros.
        a, b = dot.operands
        if site.axes and site.axes[-1] not in b.axes:
            a, b = b, a
        found = as_matmul(site, dot, a, b)
        if found is None or any(x.dtype not in FUSED_DTYPES for x in (a, b, c)):
            continue
        dtype = promote(site.dtype, a.dtype, b.dtype, c.dtype)
        if dtype.itemsize > min(term.dtype.itemsize, multiplied.dtype.itemsize):
            continue  # The product would be computed in a wider type than it was.
        require(feeds_only(term.value, site.op), "the product is also used without the addend")
        result = mps.addmm(
            c.tensor(found.result, dtype, compact=True),
            a.tensor([*found.batch, *found.rows, found.inner], dtype),
            b.tensor([*found.batch, found.inner, found.columns], dtype),
            alpha=alpha * scale,
            beta=beta,
        )
        return site.result(result, found.result)
    return None
