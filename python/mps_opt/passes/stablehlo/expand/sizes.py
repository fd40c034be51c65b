"""The definition of a symbolic size."""

import functools
import operator

import numpy as np
from jaxlib.mlir import ir

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes, sizes
from ....ir.ops import body
from ....ir.signatures import solve
from . import expands


@expands("mps.size")
def size(*, value: int, dtype: np.dtype) -> Tensor:
    """Reads the symbols from the shapes of the function's arguments."""
    function = ir.InsertionPoint.current.block.owner.operation
    while function.name != "func.func":
        function = function.parent
    arrays = [Tensor(x) for x in body(function).arguments if isinstance(x.type, ir.ShapedType)]
    symbols: dict[str, Tensor] = {}
    for name, argument, axis, slope, rest in solve([x.shape for x in arrays]):
        read = hlo.create(
            "get_dimension_size", ((), dtypes.I32), [arrays[argument]], dimension=hlo.integer(axis)
        )
        symbols[name] = (read.astype(dtypes.I64) - _computed(rest, symbols)) / slope
    return _computed(value, symbols).astype(dtype)


def _computed(size: int, symbols: dict[str, Tensor]) -> Tensor:
    def of_atom(atom: sizes.Atom) -> Tensor:
        if atom.kind == "symbol":
            return symbols[atom.text]
        a, b = (_computed(x, symbols) for x in atom.operands)
        if atom.kind != "//":
            return hlo.elementwise(f"{atom.kind}imum", a, b)
        return (a - hlo.elementwise("remainder", hlo.elementwise("remainder", a, b) + b, b)) / b

    products = (
        functools.reduce(operator.mul, map(of_atom, monomial), hlo.constant(n, dtypes.I64))
        for monomial, n in (sizes.terms_of(size) or {(): 0}).items()
    )
    return functools.reduce(operator.add, products)
