"""Quick looks upstream, which spare the axis view most of the dots in a program."""

from collections.abc import Iterable, Iterator

from jaxlib.mlir import ir

from ....dialects.hlo import DotDimensions
from ....ir import dtypes
from ....ir.moves import TRANSPARENT
from ....ir.ops import name_of, producer
from ....ir.types import type_of
from ....matching.algebra import is_outer_product
from ....matching.view import Site, once_per_site


def _stablehlo(names: str) -> frozenset[str]:
    return frozenset(f"stablehlo.{name}" for name in names.split())


_TRANSPARENT = frozenset(f"stablehlo.{name}" for name in TRANSPARENT)
_PRODUCTS = _TRANSPARENT | _stablehlo("multiply divide negate")
_SUMS = _stablehlo("add subtract")
_DOT = "stablehlo.dot_general"
_REDUCTIONS = frozenset({_DOT, "stablehlo.reduce"})
_TO_CODES = _PRODUCTS | _SUMS
_ROUTERS = _stablehlo("select") | {"mps.gather"}
_FIELDS = _stablehlo("and concatenate shift_right_logical")
_DEPTH = 20

# A value, and the name of the op that defines it.
Source = tuple[ir.Value, str]


def may_multiply_codes(site: Site) -> bool:
    sources = _upstream(_reduced(site), _TO_CODES)
    return any(dtypes.is_integer(type_of(value).dtype) for value, _ in sources)


def may_be_dequantised(weights: ir.Value) -> bool:
    sources = _upstream([(weights, name_of(weights.owner))], _TO_CODES)
    types = ((type_of(value).dtype, name) for value, name in sources)
    return any(t.itemsize == 1 or (name in _FIELDS and dtypes.is_integer(t)) for t, name in types)


def may_be_ragged(dot: ir.OpView) -> bool:
    """Whether a dot's rows are masked by a range, so that it may yet become `mps.ragged_matmul`."""
    masked = producer(dot.operands[0], "stablehlo.select")
    return (
        masked is not None
        and producer(masked.operands[0], "stablehlo.and") is not None
        and len(DotDimensions.of(dot).lhs_contracting) > 1
    )


def may_route_rows(site: Site) -> bool:
    return any(name in _ROUTERS for _, name in _upstream(_reduced(site), _TRANSPARENT))


@once_per_site
def _reduced(site: Site) -> list[Source]:
    """The operands of the dots and reductions that are factors of the site."""
    factors = _upstream([(site.op.result, site.op.name)], _PRODUCTS)
    return [each for x, name in factors if name in _REDUCTIONS for each in _operands(x.owner)]


def _operands(op: ir.OpView) -> list[Source]:
    return [(value, name_of(value.owner)) for value in op.operands]


def _upstream(starts: Iterable[Source], through: frozenset[str]) -> Iterator[Source]:
    """All that lies behind `starts`, through these ops and through dots that contract nothing."""
    pending, seen = [(start, _DEPTH) for start in starts], set()
    while pending:
        (value, name), depth = pending.pop()
        yield value, name
        passes = name in through or (name == _DOT and is_outer_product(value.owner))
        if passes and depth > 0 and value not in seen:
            seen.add(value)
            # Following sums far would walk the residual stream.
            depth -= _DEPTH // 3 if name in _SUMS else 1
            pending += [(source, depth) for source in _operands(value.owner)]
