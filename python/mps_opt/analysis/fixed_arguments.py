"""Arguments whose values never change: the arrays that a JAX function closes over.

JAX passes all but the smallest as arguments, and each gets the attribute `mps.fixed`. Fusion may
read the masks and the rope tables among them. Nothing else does, so weights stay out of the
program. As with MLIR's resources, the attribute is a key, and the module's context has the data.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

import numpy as np
from jaxlib.mlir import ir

from ..ir import dtypes
from ..ir.context import resources_of
from ..ir.ops import attr, body, entry_function, users
from ..ir.types import type_of

FIXED = "mps.fixed"

Reader = Callable[[], np.ndarray]


@dataclass
class FixedArguments:
    by_position: Mapping[int, Reader] = field(default_factory=dict)
    # Fusion may not read these.
    opaque: Container[int] = ()
    # The program may now be right for the present values of these only.
    were_read: set[int] = field(default_factory=set)


def fix_arguments(module: ir.Module, fixed: FixedArguments) -> None:
    """Marks these arguments of the entry function as fixed, and no others."""
    function = entry_function(module)
    if not fixed.by_position and not any(FIXED in each for each in attr(function, "arg_attrs", ())):
        return
    resources_of(module.context)[FIXED] = fixed
    described = attr(function, "arg_attrs") or [()] * len(body(function).arguments)
    with module.context:
        marks = [{a.name: a.attr for a in each if a.name != FIXED} for each in described]
        for position in fixed.by_position:
            marks[position][FIXED] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), position)
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, marks)))


def is_fixed(argument: ir.BlockArgument) -> bool:
    return _key(argument) is not None


def could_be_table(argument: ir.BlockArgument) -> bool:
    fixed = resources_of(argument.context).get(FIXED)
    if fixed is None or (key := _key(argument)) not in fixed.by_position or key in fixed.opaque:
        return False
    shape, dtype = type_of(argument)
    if dtype not in dtypes.MLX_DTYPES:
        return False
    return len(shape) > 1 or not dtypes.is_float(dtype) or all(map(_makes_index, users(argument)))


def _makes_index(op: ir.OpView) -> bool:
    """Keras keeps the group of each quantised row in a float."""
    return op.name == "stablehlo.convert" and dtypes.is_integer(type_of(op.result).dtype)


def read(argument: ir.BlockArgument) -> np.ndarray:
    fixed = resources_of(argument.context)[FIXED]
    fixed.were_read.add(_key(argument))
    return np.asarray(fixed.by_position[_key(argument)](), type_of(argument).dtype)


def _key(argument: ir.BlockArgument) -> int | None:
    function = argument.owner.owner
    if function.operation.name != "func.func" or "arg_attrs" not in function.attributes:
        return None
    marks = function.attributes["arg_attrs"][argument.arg_number]
    return getattr(marks[FIXED], "value", 0) if FIXED in marks else None
