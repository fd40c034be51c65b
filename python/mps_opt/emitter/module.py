"""Writes the functions of lowered modules as one Python module."""

from collections import Counter
from collections.abc import Collection, Sequence

from jaxlib.mlir import ir

from ..dialects.devices import FULL_PRECISION
from ..ir.ops import attr, body, entry_function, functions, walk
from ..targets.selection import lowered_target
from .constants import Constants, Storage
from .function import Callee, FunctionWriter, Globals, Place
from .names import identifier, parameter_name
from .scope import Expression
from .sizes import make_symbols_identifiers
from .syntax import INDENT, Code, lines_of

# With more, `main` knows its arguments by number.
MAX_NAMED_PARAMETERS = 12

Places = dict[ir.Value, Place]

# Each import, by the text that calls for it.
_STANDARD_IMPORTS = {
    "base64.b64decode(": "import base64",
    "copy.copy(": "import copy",
    "functools.wraps(": "import functools",
    "zlib.decompress(": "import zlib",
    "Path": "from pathlib import Path",
}
_MLX_IMPORTS = {
    "": "import mlx.core as mx",
    "nn.": "from mlx import nn",
    "tree_flatten(": "from mlx.utils import tree_flatten",
}

_NO_TF32 = """\
# Some float32 products need every bit, and MLX's switch is for the whole process.
mx.config.update("MLX_ENABLE_TF32", 0)"""


class ModuleWriter:
    def __init__(self, storage: Storage) -> None:
        self.shared = Globals(Constants(storage), is_standalone=storage is not Storage.BESIDE)
        # Statements that follow the functions.
        self.epilogue: list[str] = []
        self._configuration = ""
        self._functions: list[str] = []
        self._names: dict[str, str] = {}

    def begin(
        self, module: ir.Module, prefix: str = "", parameters: Collection[str] = ()
    ) -> FunctionWriter:
        """Names the functions of `module`, and returns a writer for the entry function."""
        entry = entry_function(module)
        target = lowered_target(module)
        if target and target.has_gpu and FULL_PRECISION in module.operation.attributes:
            self._configuration = _NO_TF32
        callees = [name for name, function in functions(module).items() if function != entry]
        self._names = {name: self.shared.names.take(identifier(prefix + name)) for name in callees}
        make_symbols_identifiers(module, self.shared.names, parameters)
        return FunctionWriter(self.shared, entry)

    def write_callees(self, module: ir.Module, places: Places) -> None:
        """Writes all but the entry function, some of whose arguments are at `places`."""
        named = functions(module)
        if places:
            places = _handed_down(named, places)
        for name, python_name in self._names.items():
            self.shared.callees[name] = self._write_callee(python_name, named[name], places)

    def _write_callee(self, name: str, function: ir.OpView, places: Places) -> Callee:
        writer = FunctionWriter(self.shared, function)
        scope, arguments = writer.scope, list(body(function).arguments)
        placed = [argument for argument in arguments if argument in places]
        roots = [scope.new_name(r) for r in dict.fromkeys(places[a].root for a in placed) if r]
        scope.terms.update(
            {argument: Expression(Code(places[argument].code)) for argument in placed}
        )
        operands = [number for number, argument in enumerate(arguments) if argument not in places]
        passed = bind_parameters(writer, [arguments[number] for number in operands], in_layer=True)
        returned = writer.block(body(function))
        if returned:
            scope.write(f"return {', '.join(scope.read(returned))}")
        self.add(name, roots + passed, scope.lines, is_compiled=writer.is_compiled)
        return Callee(
            name, roots, operands, list(map(scope.suggested_name, returned)), writer.is_compiled
        )

    def add(
        self, name: str, parameters: Sequence[str], lines: Sequence[str], *, is_compiled: bool
    ) -> None:
        header = ["@mx.compile"] * is_compiled + lines_of(f"def {name}({', '.join(parameters)}):")
        self._functions.append("\n".join([*header, *(lines or [f"{INDENT}pass"])]))

    def source(self, docstring: str = "", before: Sequence[str] = ()) -> str:
        """The module. `before` are paragraphs of statements that precede the constants."""
        constants = self.shared.constants
        helpers = [text.strip() for text in (*self.shared.helpers, constants.helper) if text]
        paragraphs = [self._configuration, *before, "\n".join(constants.definitions())]
        definitions = "\n\n".join(filter(None, paragraphs))
        written = " ".join([*helpers, *self.shared.called])
        imports = [
            "\n".join(line for text, line in group.items() if text in written)
            for group in (_STANDARD_IMPORTS, _MLX_IMPORTS)
        ]
        head = [docstring, *imports]
        if not constants.helper:
            head, definitions = [*head, definitions], ""
        parts = ["\n\n".join(filter(None, head)), *helpers, definitions, *self._functions]
        parts.append("\n".join(self.epilogue))
        return "\n\n\n".join(filter(None, parts)) + "\n"


def bind_parameters(
    writer: FunctionWriter, arguments: Sequence[ir.Value], *, in_layer: bool = False
) -> list[str]:
    if writer.scope.is_polished or len(arguments) <= MAX_NAMED_PARAMETERS:
        bases = [parameter_name(argument, in_layer=in_layer) for argument in arguments]
    else:
        bases = [f"arg{number}" for number in range(len(arguments))]
    names = list(map(writer.scope.new_name, bases))
    for argument, name in zip(arguments, names, strict=True):
        writer.scope.bind(argument, name, is_borrowed=True)
    return names


def _handed_down(named: dict[str, ir.OpView], places: Places) -> Places:
    """A function with one caller takes that caller's pytrees whole, rather than leaf by leaf."""
    calls = [op for f in reversed(named.values()) for op in walk(f) if op.name == "mlx.call"]
    counts, places = Counter(attr(call, "function") for call in calls), dict(places)
    for call in calls:
        if counts[name := attr(call, "function")] == 1:
            pairs = zip(call.operands, body(named[name]).arguments, strict=True)
            places.update({inner: places[outer] for outer, inner in pairs if outer in places})
    return places
