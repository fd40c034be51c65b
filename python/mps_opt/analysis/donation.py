"""The arguments that the caller gives up, whose buffers may be written."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ..ir.context import working_on
from ..ir.ops import attr, body, entry_function
from ..ir.types import NotAStaticTensorError, Typed

DONATED = "mps.donated"


def mark_donated(module: ir.Module, donated: Sequence[bool]) -> None:
    """`donated` speaks of the last arguments of the entry function."""
    with working_on(module):
        function = entry_function(module)
        count = len(body(function).arguments)
        described = [
            {x.name: x.attr for x in each} for each in attr(function, "arg_attrs", [()] * count)
        ]
        for named, is_donated in zip(reversed(described), reversed(donated), strict=False):
            named.update({DONATED: ir.UnitAttr.get()} if is_donated else {})
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, described)))


def donated_of(function: ir.OpView, *, fewest_bytes: float) -> list[ir.Value]:
    """Those of a fixed size of at least so many bytes."""
    marked = zip(body(function).arguments, attr(function, "arg_attrs", ()), strict=False)
    return [x for x, named in marked if DONATED in named and _bytes(x) >= fewest_bytes]


def _bytes(value: ir.Value) -> int:
    try:
        return int(Typed(value).size) * Typed(value).dtype.itemsize
    except NotAStaticTensorError:
        return 0
