"""Arguments whose values never change: the arrays that a JAX function closes over.

JAX passes all but the smallest as arguments. Fusion may still read the masks and the rope tables
among them. Nothing else does, so weights stay out of the program.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from jaxlib.mlir import ir

from ..ir import dtypes
from ..ir.ops import is_public
from ..ir.types import type_of

Reader = Callable[[], np.ndarray]


@dataclass
class FixedArguments:
    by_position: Mapping[int, Reader]
    # Whether the program may now be right for these values only.
    were_read: bool = False


_current: ContextVar[FixedArguments | None] = ContextVar("fixed arguments", default=None)


@contextlib.contextmanager
def fixing(by_position: Mapping[int, Reader]) -> Iterator[FixedArguments]:
    """Lets patterns read these arguments of the module's one public function."""
    fixed = FixedArguments(by_position)
    token = _current.set(fixed)
    try:
        yield fixed
    finally:
        _current.reset(token)


def could_be_table(argument: ir.BlockArgument) -> bool:
    fixed, function = _current.get(), argument.owner.owner
    if fixed is None or argument.arg_number not in fixed.by_position:
        return False
    if function.operation.name != "func.func" or not is_public(function):
        return False
    shape, dtype = type_of(argument)
    return dtype in dtypes.MLX_DTYPES and (len(shape) > 1 or not dtypes.is_float(dtype))


def read(argument: ir.BlockArgument) -> np.ndarray:
    fixed = _current.get()
    assert fixed is not None
    fixed.were_read = True
    return np.asarray(fixed.by_position[argument.arg_number](), type_of(argument).dtype)
