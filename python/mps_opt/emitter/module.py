"""Writes the functions of lowered modules as one Python module."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from jaxlib.mlir import ir

from ..dialects.devices import FULL_PRECISION, KERNEL
from ..ir.ops import attr, body, entry_function, functions, walk
from ..passes.mlx.weights import PREPARE
from ..targets.selection import lowered_target
from .constants import Constants, Storage
from .distributed import WORLD, world_helper
from .function import Callee, FunctionWriter, Globals, Place
from .kernels import kernel_statement, standalone_helper
from .model_texts import COMPILED
from .names import identifier, parameter_name
from .scope import Expression
from .sizes import make_symbols_identifiers
from .submodules import Submodule, submodules
from .syntax import INDENT, Code, lines_of
from .trees import written

# With more, `main` knows its arguments by number.
MAX_NAMED_PARAMETERS = 12

Places = dict[ir.Value, Place]

# Each import, by the text that calls for it.
_STANDARD_IMPORTS = {
    "atexit.": "import atexit",
    "base64.b64decode(": "import base64",
    "contextlib.suppress(": "import contextlib",
    "copy.copy(": "import copy",
    "copy.deepcopy(": "import copy",
    "ctypes.": "import ctypes",
    "functools.wraps(": "import functools",
    "os.environ": "import os",
    "sys.stderr": "import sys",
    "threading.": "import threading",
    "weakref.": "import weakref",
    "zlib.decompress(": "import zlib",
    "Callable[": "from collections.abc import Callable, Sequence",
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
        # In an export, the parameter that holds the model.
        self.model: str | None = None
        # The functions and the classes.
        self.definitions: list[str] = []
        self._configuration = ""
        self._written: dict[tuple[object, ...], str] = {}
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
        calls: dict[str, list[ir.OpView]] = defaultdict(list)
        for function in reversed(named.values()) if places else ():
            for call in (op for op in walk(function) if op.name == "mlx.call"):
                calls[attr(call, "function")].append(call)
        places = _handed_down(named, calls, places)
        for name, python_name in self._names.items():
            if KERNEL in named[name].attributes:
                self.shared.callees[name] = self._write_kernel(python_name, named[name])
                continue
            groups = submodules(calls[name], places) if len(calls[name]) > 1 else []
            callee = self._write_callee(python_name, named[name], places, groups)
            self.shared.callees[name] = callee

    def _write_kernel(self, name: str, function: ir.OpView) -> Callee:
        shared = self.shared
        plain = self._write_callee(shared.names.take(f"plain_{name}"), function, {}, [])
        self.definitions.append(
            kernel_statement(name, plain.name, function, shared.callees, shared.is_standalone)
        )
        if shared.is_standalone:
            shared.helpers[standalone_helper(function)] = None
        # It may evaluate its inputs, so what is dead by then should be freed first.
        return plain._replace(name=name, is_compiled=False)

    def _write_callee(
        self, name: str, function: ir.OpView, places: Places, groups: Sequence[Submodule]
    ) -> Callee:
        writer = FunctionWriter(self.shared, function)
        scope, arguments = writer.scope, list(body(function).arguments)
        placed = [argument for argument in arguments if argument in places]
        wanted = dict.fromkeys(root for a in placed if (root := places[a].root))
        roots = [self.model] * (self.model in wanted) if self.model else []
        roots += [
            root if root in self.shared.names else scope.new_name(root)
            for root in wanted
            if root != self.model
        ]
        scope.terms.update(
            {argument: Expression(Code(places[argument].code)) for argument in placed}
        )
        passed, suffixes = [], dict[int, str]()
        for group in groups:
            passed.append(scope.new_name("block"))
            suffixes.update([next(iter(group.items()))])
            scope.terms.update(
                {arguments[n]: Expression(Code(passed[-1] + rest)) for n, rest in group.items()}
            )
        operands = [n for n, argument in enumerate(arguments) if argument not in scope.terms]
        passed += bind_parameters(writer, [arguments[number] for number in operands], in_layer=True)
        returned = writer.block(body(function))
        is_once = self.model is not None and attr(function, "sym_name") == PREPARE
        if is_once:
            codes = scope.read(returned)
            scope.write(f"return {written(list(range(len(codes))), codes.__getitem__)}")
        elif returned:
            scope.write(f"return {', '.join(scope.read(returned))}")
        is_compiled = writer.is_compiled and not is_once
        # Entry points often have functions in common.
        if (
            first := self._written.setdefault((is_compiled, *roots, *passed, *scope.lines), name)
        ) == name:
            self.add(name, roots + passed, scope.lines, is_compiled=is_compiled)
        results = list(map(scope.suggested_name, returned))
        return Callee(first, roots, [*suffixes, *operands], results, writer.is_compiled, suffixes)

    def add(
        self, name: str, parameters: Sequence[str], lines: Sequence[str], *, is_compiled: bool
    ) -> None:
        decorator = "@mx.compile"
        if is_compiled and self.model in parameters[:1]:
            decorator, self.shared.helpers[COMPILED] = "@_compiled", None
        signature = f"def {name}({', '.join(parameters)}):"
        header = [decorator] * is_compiled
        header += lines_of(signature) if self.shared.is_standalone else [signature]
        self.definitions.append("\n".join([*header, *(lines or [f"{INDENT}pass"])]))

    def source(self, docstring: str = "", before: Sequence[str] = ()) -> str:
        """The module. `before` are paragraphs of statements that precede the constants."""
        constants = self.shared.constants
        has_world = self.shared.is_standalone and WORLD in " ".join(self.shared.called)
        if has_world:
            self.shared.helpers = {world_helper(): None} | self.shared.helpers
        helpers = [text.strip() for text in (*self.shared.helpers, constants.helper) if text]
        paragraphs = [self._configuration, *before, "\n".join(constants.definitions())]
        definitions = "\n\n".join(filter(None, paragraphs))
        mentioned = " ".join([*helpers, *self.shared.called])
        imports = [
            "\n".join({line: None for text, line in group.items() if text in mentioned})
            for group in (_STANDARD_IMPORTS, _MLX_IMPORTS)
        ]
        head = [docstring, *imports]
        if not (constants.helper or has_world):
            head, definitions = [*head, definitions], ""
        parts = ["\n\n".join(filter(None, head)), *helpers, definitions, *self.definitions]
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


def _handed_down(
    named: dict[str, ir.OpView], calls: dict[str, list[ir.OpView]], places: Places
) -> Places:
    """A function with one caller takes that caller's pytrees whole, rather than leaf by leaf."""
    places = dict(places)
    for name, (call, *others) in calls.items():
        if not others:
            pairs = zip(call.operands, body(named[name]).arguments, strict=True)
            places.update({inner: places[outer] for outer, inner in pairs if outer in places})
    return places
