"""Prints the statement that makes a generated kernel of a function."""

import textwrap
from collections.abc import Iterable, Mapping

from jaxlib.mlir import ir

from ..dialects.devices import KERNEL
from ..ir.ops import body, terminator
from ..ir.types import type_of
from ..targets.kernels import prelude
from .function import Callee
from .syntax import INDENT

# What the runtime provides under this name, and an export defines.
MAKE_KERNEL = "_kernel"

_STANDALONE = '''\
KERNEL_HEADER = """
{header}"""


def _kernel(*, plain, inputs, results, source, threads, threadgroup):
    """A generated kernel, or the plain calls on a machine that cannot run it."""
    if not mx.{language}.is_available():
        return plain
    launch = mx.fast.{language}_kernel(
        name="generated",
        input_names=[f"in{{n}}" for n in range(len(inputs))],
        output_names=[f"out{{n}}" for n in range(len(results))],
        source=source,
        header=KERNEL_HEADER,
    )

    def kernel(*arrays):
        outputs = launch(
            inputs=arrays,
            output_shapes=[shape for shape, _ in results],
            output_dtypes=[dtype for _, dtype in results],
            grid=(threads, 1, 1),
            threadgroup=(threadgroup, 1, 1),
        )
        return outputs if len(outputs) > 1 else outputs[0]

    return kernel
'''


def standalone_helper(function: ir.OpView) -> str:
    language = function.attributes[KERNEL]["language"].value
    return _STANDALONE.format(language=language, header=prelude(language))


def _types(values: Iterable[ir.Value]) -> str:
    types = map(type_of, values)
    listed = (f"({shape}, mx.{dtype}{'_' * (dtype.kind == 'b')})" for shape, dtype in types)
    return f"[{', '.join(listed)}]"


def kernel_statement(
    name: str, plain: str, function: ir.OpView, callees: Mapping[str, Callee], is_standalone: bool
) -> str:
    """The runtime rebinds a compiled function after the source has run, hence the lambdas."""
    record = {entry.name: entry.attr.value for entry in function.attributes[KERNEL]}
    block, source = body(function), textwrap.indent(record.pop("source"), 2 * INDENT)
    arguments = {"plain": f"lambda *arrays: {plain}(*arrays)"}
    if sample := record.pop("sample", None):
        arguments["sample"] = f"lambda *arrays: {callees[sample].name}(*arrays)"
    if is_standalone:
        del record["language"]
    arguments |= {"inputs": _types(block.arguments), "results": _types(terminator(block).operands)}
    arguments |= {k: f"{x:.3g}" if isinstance(x, float) else repr(x) for k, x in record.items()}
    arguments["source"] = f'"""\n{source}{INDENT}"""'
    lines = "".join(f"{INDENT}{key}={code},\n" for key, code in arguments.items())
    return f"{name} = {MAKE_KERNEL}(\n{lines})"
