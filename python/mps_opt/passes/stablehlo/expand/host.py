"""A host region is its program."""

from jaxlib.mlir import ir

from ....dialects.hlo import Tensor
from ....ir.context import parse
from ....ir.ops import body, entry_function, splice, walk
from . import expands


@expands("mps.host")
def host(inputs: list[Tensor], *, program: str, reason: str, seconds: float) -> list[Tensor]:
    module = parse(program.encode(), ir.Context.current)
    function = entry_function(module)
    for op in walk(function):
        op.operation.location = ir.Location.current
    before = ir.InsertionPoint.current.ref_operation
    results = splice(body(function), [x.value for x in inputs], before)
    return list(map(Tensor, results))
