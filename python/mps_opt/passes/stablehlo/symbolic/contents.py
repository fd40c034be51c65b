"""Works out the small integer tensors in which a program computes its shapes."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from jaxlib.mlir import ir

from ....ir import dtypes, sizes
from ....ir.constants import constant_value
from ....ir.ops import attr, enum_attr, producer
from ....ir.sizes import larger, proven, smaller
from ....ir.types import NotAStaticTensorError, type_of

# The elements in row-major order, with None for one that depends on data. True is 1.
Elements = list[Any]

_MOST_ELEMENTS = 64


def _at_least(a: int, b: int) -> int:
    return smaller(larger(a - b + 1, 0), 1)


def _equal(a: int, b: int) -> int:
    return smaller(_at_least(a, b), _at_least(b, a))


def _truncating(function: Callable[[int, int], int]) -> Callable[[int, int], int | None]:
    return lambda a, b: function(a, b) if proven(a) and proven(b - 1) else None


_COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "EQ": _equal,
    "NE": lambda a, b: 1 - _equal(a, b),
    "GE": _at_least,
    "GT": lambda a, b: _at_least(a, b + 1),
    "LE": lambda a, b: _at_least(b, a),
    "LT": lambda a, b: _at_least(b, a + 1),
}
_ON_INTEGERS: dict[str, Callable[..., int | None]] = {
    "abs": abs,
    "add": operator.add,
    "clamp": lambda low, x, high: smaller(larger(x, low), high),
    "convert": lambda x: x,
    "divide": _truncating(operator.floordiv),
    "maximum": larger,
    "minimum": smaller,
    "multiply": operator.mul,
    "negate": operator.neg,
    "remainder": _truncating(operator.mod),
    "select": lambda condition, a, b: b + condition * (a - b),
    "sign": lambda x: smaller(larger(x, -1), 1),
    "subtract": operator.sub,
}
_ON_BOOLEANS: dict[str, Callable[..., int | None]] = {
    "and": smaller,
    "not": lambda x: 1 - x,
    "or": larger,
    "select": _ON_INTEGERS["select"],
}


class Contents(dict[ir.Value, Elements]):
    """What is known of each such tensor, if no step overflows."""

    def visit(self, op: ir.OpView) -> None:
        try:
            shape, dtype = type_of(op.results[0]) if len(op.results) == 1 else ((), dtypes.F32)
        except NotAStaticTensorError:
            return
        count = math.prod(shape)
        if dtype in (dtypes.I32, dtypes.I64, dtypes.BOOL) and count <= _MOST_ELEMENTS:
            found = self._derive(
                op, op.name.removeprefix("stablehlo."), count, dtype == dtypes.BOOL
            )
            if found is not None and any(x is not None for x in found):
                self[op.result] = list(map(settled, found))

    def whole(self, value: ir.Value) -> tuple[int, ...] | None:
        """The elements, if all are known."""
        elements = self.get(value, [None] * math.prod(type_of(value).shape))
        return None if any(x is None for x in elements) else tuple(elements)

    def _of(self, value: ir.Value, count: int) -> Elements:
        elements = self.get(value, [None])
        return elements * count if len(elements) == 1 else elements

    def _derive(self, op: ir.OpView, name: str, count: int, is_bool: bool) -> Elements | None:
        if name == "constant":
            known = constant_value(op.result)
            return None if known is None else list(map(int, known.ravel()))
        rounding = self._floored(op) if name == "select" else None
        if not rounding and not any(x in self for x in op.operands):
            return None
        if name in ("reshape", "broadcast_in_dim"):
            dims = list(attr(op, "broadcast_dimensions", ()))
            elements = self._of(op.operands[0], count)
            return elements if len(elements) == count and dims == sorted(dims) else None
        if name == "concatenate" and attr(op, "dimension") == 0:
            return [x for v in op.operands for x in self._of(v, math.prod(type_of(v).shape))]
        if name == "slice" and len(type_of(op.result).shape) == 1:
            limits = (attr(op, key)[0] for key in ("start_indices", "limit_indices", "strides"))
            return self[op.operands[0]][slice(*limits)]
        function = (_ON_BOOLEANS if is_bool else _ON_INTEGERS).get(name)
        operands: Sequence[ir.Value] = list(op.operands)
        if name == "compare" and enum_attr(op, "compare_type") != "UNSIGNED":
            function = _COMPARISONS[enum_attr(op, "comparison_direction")]
        elif rounding is not None:
            function, operands = rounding
        if function is None:
            return None
        columns = zip(*(self._of(x, count) for x in operands), strict=True)
        return [None if any(x is None for x in xs) else function(*xs) for xs in columns]

    def _floored(self, select: ir.OpView) -> tuple[Callable[..., Any], Sequence[ir.Value]] | None:
        """JAX writes `//` and `%` as StableHLO's, which truncate, and then corrects the sign."""
        plain = producer(select.operands[2], "stablehlo.divide", "stablehlo.remainder")
        if plain is None:
            return None
        (a, b), result = plain.operands, plain.result
        is_off: tuple[Any, ...]
        formula: tuple[Any, ...]
        if plain.name == "stablehlo.divide":
            is_off = "and", ("NE", ("sign", a), ("sign", b)), ("NE", ("remainder", a, b), 0)
            function, formula = (
                operator.floordiv,
                ("select", is_off, ("subtract", result, 1), result),
            )
        else:
            is_off = "and", ("NE", ("LT", result, 0), ("LT", b, 0)), ("NE", result, 0)
            function, formula = operator.mod, ("select", is_off, ("add", result, b), result)
        if not self._spells(select.result, formula):
            return None
        return lambda x, y: function(x, y) if proven(y - 1) or proven(-y - 1) else None, (a, b)

    def _spells(self, value: ir.Value, formula: Any) -> bool:
        if isinstance(formula, ir.Value):
            return value == formula
        if isinstance(formula, int):
            return all(
                x is not None and sizes.identical(x, formula) for x in self.get(value, [None])
            )
        op = producer(value)
        name = op and enum_attr(op, "comparison_direction", op.name.removeprefix("stablehlo."))
        return (
            op is not None
            and name == formula[0]
            and all(map(self._spells, op.operands, formula[1:]))
        )


def settled(size: Any) -> Any:
    """The number that a size must be, if there is one."""
    if not isinstance(size, sizes.Size):
        return size
    low, high = sizes.bounds(size)
    return int(low) if low == high else size
