"""What the runtime executes."""

from dataclasses import dataclass

import numpy as np
from jaxlib.mlir import ir

from ..ir.context import working_on
from ..ir.ops import body, entry_function, terminator
from ..ir.types import TensorType, type_of
from .constants import Storage
from .module import ModuleWriter, bind_parameters
from .standalone import standalone_source
from .syntax import list_of


@dataclass(frozen=True)
class Program:
    """Python source with `main(*arrays) -> list`, and what is needed to run it.

    The source expects the global `constants` to hold the arrays of that name, as evaluated MLX
    arrays. Each function that is safe to compile has the decorator `@mx.compile`.
    """

    source: str
    constants: dict[str, np.ndarray]
    arguments: tuple[TensorType, ...]
    results: tuple[TensorType, ...]


def emit(module: ir.Module, *, standalone: bool = False) -> Program:
    """Prints a module that the pipeline has made printable.

    A `standalone` source needs nothing but MLX: it holds its constants and checks its arguments.
    """
    with working_on(module):
        block = body(entry_function(module))
        arguments = tuple(map(type_of, block.arguments))
        results = tuple(map(type_of, terminator(block).operands))
        if standalone:
            return Program(standalone_source(module), {}, arguments, results)
        writer = ModuleWriter(Storage.BESIDE)
        main = writer.begin(module)
        writer.write_callees(module, {})
        parameters = bind_parameters(main, list(block.arguments))
        main.scope.write(f"return {list_of(main.scope.read(main.block(block)))}")
        writer.add("main", parameters, main.scope.lines, is_compiled=main.is_compiled)
    return Program(writer.source(), writer.shared.constants.arrays, arguments, results)
