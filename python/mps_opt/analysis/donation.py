"""The arguments that the caller gives up, whose buffers may be written."""

from collections.abc import Sequence

from jaxlib.mlir import ir

from ..ir.context import working_on
from ..ir.ops import attr, body, entry_function
from ..ir.types import NotAStaticTensorError, Typed

DONATED = "mps.donated"
_JAXS_MARKS = ("tf.aliasing_output", "jax.buffer_donor")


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


def given_up_by_jax(function: ir.OpView) -> list[int]:
    """The positions of the arguments that `donate_argnums` has marked."""
    marked = enumerate(attr(function, "arg_attrs", ()))
    return [n for n, named in marked if any(mark in named for mark in (DONATED, *_JAXS_MARKS))]


def donated_of(function: ir.OpView, *, fewest_bytes: float) -> list[ir.Value]:
    """Those of a fixed size of at least so many bytes."""
    marked = zip(body(function).arguments, attr(function, "arg_attrs", ()), strict=False)
    return [x for x, named in marked if DONATED in named and _bytes(x) >= fewest_bytes]


def _bytes(value: ir.Value) -> int:
    try:
        return int(Typed(value).size) * Typed(value).dtype.itemsize
    except NotAStaticTensorError:
        return 0
