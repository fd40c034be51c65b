"""One view of a computation, in which layout and float converts have disappeared.

A `Term` is a value read at the axes of the op that is being matched: `k[b, s, h, d]`. Its
arguments are terms too, so a matcher reads formulas and never sees a reshape, a transpose, a
broadcast or a convert.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from jaxlib.mlir import ir

from ..analysis.evaluate import evaluate
from ..dialects import hlo
from ..dialects.hlo import DotDimensions, Tensor, splat_value
from ..ir import dtypes
from ..ir.moves import TRANSPARENT
from ..ir.ops import attr, operands, producer, short_name
from ..ir.types import Shape, type_of
from ..rewrite.driver import Replacement, Viewing, failures_cache, require
from .axes import Axis, Dim, Layout, arrange, flatten, identify, leaves, new_dims, regroup, without

T = TypeVar("T")

# Fused kernels compute in float32, so float64 is never fused.
FUSED_DTYPES = (dtypes.F32, dtypes.BF16, dtypes.F16)

ELEMENTWISE = frozenset(
    {"abs", "add", "and", "clamp", "compare", "complex", "convert", "cosine", "divide", "erf"}
    | {"erfc", "exp2", "exponential", "exponential_minus_one", "fma", "imag", "is_finite", "log"}
    | {"log_plus_one", "logistic", "maximum", "minimum", "multiply", "negate", "not", "or"}
    | {"power", "real", "rsqrt", "select", "sine", "sqrt", "square", "subtract", "tanh"}
    | {"mps.relu", "mps.sigmoid"}
)


# Of how many ops a scalar may be made. The simplifier has folded nearly all of them.
_SCALAR_REACH = 4
_UNKNOWN: Any = object()
_not_numbers: dict[ir.Value, None] = failures_cache()


def promote(*types: np.dtype) -> np.dtype:
    """The narrowest fused dtype that holds all of these."""
    return types[0] if len(set(types)) == 1 else dtypes.F32


def holds(dtype: np.dtype, number: float) -> bool:
    """Whether a float type has this number exactly."""
    with np.errstate(over="ignore"):
        return float(dtype.type(number)) == number or math.isnan(number)


class Term:
    """`value`, with `dims` giving the axes of each of its dimensions.

    `name` is the defining op's, without `stablehlo.` or `chlo.`. `dtype` is the narrowest type
    that the value passes through on its way to the reader.
    """

    __slots__ = ("_args", "_scalar", "dims", "dtype", "name", "op", "value")

    def __init__(self, value: ir.Value, dims: Sequence[Any]) -> None:
        """A scalar ignores `dims`, as the operand of a `select` or a `clamp` may be one."""
        shape, self.dtype = type_of(value)
        dims = dims if shape else ()
        self._args: list[Self] | None = None
        self._scalar: float | None = _UNKNOWN
        self.op: ir.OpView  # None for a block's argument, whose name is empty.
        while True:
            self.value, self.dims, self.op = value, tuple(dims), producer(value)
            self.name = "" if self.op is None else short_name(self.op.name)
            inner = self._look_through()
            if inner is None:
                return
            value, dims = inner

    def _look_through(self) -> tuple[ir.Value, Sequence[Any]] | None:
        """The operand and its dims, if the defining op only moves or rounds its elements."""
        name, dims = self.name, self.dims
        if name not in TRANSPARENT:
            return None
        source = self.op.operands[0]
        shape, dtype = type_of(source)
        if name == "reshape":
            regrouped = None if 0 in shape else self._regroup(shape)
            return None if regrouped is None else (source, regrouped)
        if name == "transpose":
            permutation = attr(self.op, "permutation")
            return source, [dims[permutation.index(axis)] for axis in range(len(dims))]
        if name == "broadcast_in_dim":
            targets = zip(attr(self.op, "broadcast_dimensions"), shape, strict=True)
            return source, [self._unit() if size == 1 else dims[axis] for axis, size in targets]
        if dtype == self.dtype or (dtype == dtypes.F32 and self.dtype in FUSED_DTYPES):
            return source, dims
        if dtype in FUSED_DTYPES and self.dtype == dtypes.F32:
            self.dtype = dtype
            return source, dims
        return None

    def _regroup(self, shape: Shape) -> Sequence[Any] | None:
        return regroup(self.dims, shape)

    def _unit(self) -> Any:
        return ()

    @property
    def args(self) -> list[Self]:
        """The operands of an elementwise op."""
        if self._args is None:
            values = operands(self.op) if self.name in ELEMENTWISE else ()
            self._args = [type(self)(x, self.dims) for x in values]
        return self._args

    def dot_operands(self, binder: object = None) -> tuple[Self, Self, Dim]:
        """The operands of a `dot_general`, and new axes for the dimensions that it contracts."""
        numbers = DotDimensions.of(self.op)
        lhs, rhs = self.op.operands
        lhs_shape, rhs_rank = type_of(lhs).shape, len(type_of(rhs).shape)
        summed = new_dims((lhs_shape[axis] for axis in numbers.lhs_contracting), binder)
        inner = [dim or self._unit() for dim in summed]
        lhs_free, rhs_free = numbers.lhs_free(len(lhs_shape)), numbers.rhs_free(rhs_rank)
        batch, rest = self.dims[: len(numbers.lhs_batch)], self.dims[len(numbers.lhs_batch) :]

        def operand(value: ir.Value, positions: list[int], free: Sequence[Any]) -> Any:
            placed = dict(zip(positions, [*batch, *inner, *free], strict=True))
            return type(self)(value, [placed[axis] for axis in range(len(placed))])

        return (
            operand(
                lhs,
                [*numbers.lhs_batch, *numbers.lhs_contracting, *lhs_free],
                rest[: len(lhs_free)],
            ),
            operand(
                rhs,
                [*numbers.rhs_batch, *numbers.rhs_contracting, *rhs_free],
                rest[len(lhs_free) :],
            ),
            flatten(summed),
        )

    @property
    def axes(self) -> Dim:
        """The axes that the value is stored along, in the order of its storage."""
        return () if self._splat() is not None else flatten(self.dims)

    def _has_axes(self) -> bool:
        return any(self.dims)

    def _splat(self) -> np.generic | None:
        return splat_value(self.value) if self.name == "constant" else None

    @property
    def scalar(self) -> float | None:
        """The value, if it is one real number that is known at compile time."""
        if self._scalar is _UNKNOWN:
            self._scalar = self._find_scalar()
        return self._scalar

    def _find_scalar(self) -> float | None:
        if self.op is None or (self.name != "constant" and self._has_axes()):
            return None
        if dtypes.kind(self.dtype) == "complex":
            return None
        number = self._splat()
        if self.name != "constant" and self.value not in _not_numbers:
            known = None
            if _not_numbers.keys().isdisjoint(operands(self.op)):
                known = evaluate(self.value, 64, reach=_SCALAR_REACH)
            if known is None:
                _not_numbers[self.value] = None
            number = None if known is None or known.size != 1 else known.flat[0]
        if number is None:
            return None
        if number.dtype == self.dtype:
            return float(number)
        with np.errstate(over="ignore"):
            return float(number.astype(self.dtype))

    def varies_only_along(self, axes: Iterable[Axis]) -> bool:
        return set(self.axes) <= set(leaves(axes))

    def tensor(
        self, layout: Layout, dtype: np.dtype | None = None, *, compact: bool = False
    ) -> Tensor:
        """Builds the value in this layout. See `arrange`.

        Every operand of a fused op is built here, and none may be narrower than the program's.
        """
        x, dtype = Tensor(self.value), self.dtype if dtype is None else dtype
        require(self._fits(dtype), f"a {self.dtype} value would be rounded to {dtype}")
        if (number := self._splat()) is not None:
            x = hlo.constant(number, x.dtype)
        x = x.astype(self.dtype).astype(dtype)
        return arrange(x, self.dims if number is None else (), layout, compact=compact)

    def _fits(self, dtype: np.dtype) -> bool:
        if dtype == self.dtype or not dtypes.is_float(self.dtype):
            return True
        if dtype == dtypes.F32 and self.dtype.itemsize < 4:
            return True
        return self.scalar is not None and holds(dtype, self.scalar)

    def __repr__(self) -> str:
        return f"{self.name or 'argument'}{[list(leaves(dim)) for dim in self.dims]}"


def same(inner: Term, outer: Term, binder: object = None, depth: int = 3) -> bool:
    """Whether two terms are equal up to rounding. Axes of `binder` are bound to make them so."""
    if inner.value == outer.value and inner.name != "constant":
        return all(identify(a, b, binder) for a, b in zip(inner.dims, outer.dims, strict=True))
    if inner.name != outer.name or not inner.name:
        return False
    if inner.name == "constant":
        if inner.scalar is not None or inner.value != outer.value:
            return inner.scalar is not None and inner.scalar == outer.scalar
        return all(identify(a, b, binder) for a, b in zip(inner.dims, outer.dims, strict=True))
    if depth == 0 or inner.name not in ELEMENTWISE or inner.name in ("compare", "convert"):
        return False
    return all(same(a, b, binder, depth - 1) for a, b in zip(inner.args, outer.args, strict=True))


class Site:
    """The op that a fusion would replace, with an axis for each of its dimensions."""

    def __init__(self, op: ir.OpView) -> None:
        self.op = op
        self.shape, self.dtype = type_of(op.result)
        self.dims = new_dims(self.shape)
        self.findings: dict[Callable[[Site], Any], Any] = {}

    @functools.cached_property
    def term(self) -> Term:
        return Term(self.op.result, self.dims)

    @property
    def axes(self) -> Dim:
        return flatten(self.dims)

    def layout_ending_in(self, last: Sequence[Axis]) -> list[Dim]:
        """The site's own layout, with these axes moved into one last dimension."""
        last = leaves(last)
        others = [(dim, without(dim, last)) for dim in self.dims]
        return [*(rest for dim, rest in others if rest or not dim), last]

    def result(self, x: Tensor, layout: Layout) -> Tensor:
        """`x`, which has this layout, in the site's layout and dtype."""
        return arrange(x.astype(self.dtype), layout, self.dims)


def site_of(op: ir.OpView) -> Site | None:
    """The site of `op`, if it gives floats that a fused kernel could compute.

    A convert to 16 bits is a site too: there the kernel can write the narrow type directly.
    """
    if len(op.results) != 1:
        return None
    shape, dtype = type_of(op.result)
    if dtype not in FUSED_DTYPES or 0 in shape:
        return None
    if op.name == "stablehlo.convert":
        source = op.operands[0]
        if dtype == dtypes.F32 or type_of(source).dtype != dtypes.F32 or len(list(source.uses)) > 1:
            return None
    return Site(op)


def at_site(function: Callable[[Site], Replacement]) -> Viewing[Site]:
    """Makes a pattern of a function that takes the site of the op."""
    return Viewing(site_of, function)


def once_per_site(analysis: Callable[[Site], T]) -> Callable[[Site], T]:
    """Shares an analysis among all the patterns that are tried at a site."""

    @functools.wraps(analysis)
    def shared(site: Site) -> T:
        if analysis not in site.findings:
            site.findings[analysis] = analysis(site)
        return site.findings[analysis]

    return shared


def feeds_only(value: ir.Value, root: ir.OpView, *others: str) -> bool:
    """Whether `value` matters only through `root`, and through ops with these other names."""
    seen, pending = {root.operation}, [] if value in list(root.results) else [value]
    while pending:
        for use in pending.pop().uses:
            user = use.owner.operation
            if user not in seen and user.name not in others:
                seen.add(user)
                if not len(user.results) or len(seen) > 128:
                    return False
                pending += user.results
    return True
