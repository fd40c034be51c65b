"""Source for people to keep: entry points that take pytrees and check them, and `main`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxlib.mlir import ir

from ..ir.ops import attr, body, entry_function, functions, terminator
from ..ir.types import TensorType, type_of
from ..passes.mlx.weights import PREPARE, recipes_of
from ..targets.records import CPU, Target
from ..targets.selection import lowered_target
from .constants import Storage
from .function import Place
from .module import MAX_NAMED_PARAMETERS, ModuleWriter, Places
from .names import Path, argument_path, identifier, parameter_name
from .preamble import ON_CPU, ON_CPU_HELPER, preamble
from .scope import Expression, Scope
from .syntax import INDENT, Code, lines_of, list_of, literal, string
from .trees import Tree, from_paths, leaves, written

DOCSTRING = '"""A JAX program, compiled to MLX by mps-opt."""'

_CHECK = '''
def _check(expected, given, sizes, name=""):
    """The code holds for these types only. `sizes` keeps each named size the same."""
    if isinstance(expected, str):
        found = type(given).__name__
        if isinstance(given, mx.array):
            found = f"{given.dtype}{list(given.shape)}".removeprefix("mlx.core.")
            dtype, _, shape = expected[:-1].partition("[")
            names = shape.split(", ") if shape else []
            pairs = zip(names, given.shape, strict=False)
            due = [int(a) if a.isdigit() else sizes.setdefault(a, n) for a, n in pairs]
            is_same = found in (f"{dtype}{due}", f"{sizes.get(dtype)}{due}")
            if is_same and len(names) == given.ndim:
                return
        known = "".join(f", with {size} = {n}" for size, n in sizes.items())
        raise TypeError(f"{name} must be an MLX array {expected}, not {found}{known}")
    elif isinstance(expected, dict):
        for key, child in expected.items():
            _check(child, given[key], sizes, f"{name}[{key!r}]" if name else key)
    elif expected:
        if len(given) != len(expected):
            raise TypeError(f"{name} must have {len(expected)} items, not {len(given)}")
        _check(dict(enumerate(expected)), given, sizes, name)
'''

_FILLED = '''
def _filled(tree, arrays):
    """`tree` with the next of `arrays` at each leaf."""
    if isinstance(tree, dict):
        return {key: _filled(child, arrays) for key, child in tree.items()}
    if isinstance(tree, str):
        return next(arrays)
    return tree and [_filled(child, arrays) for child in tree]
'''

_LEAVES = """
def _leaves(tree):
    return [leaf for _, leaf in tree_flatten(tree) if leaf is not None]
"""


class Entry(NamedTuple):
    """A lowered module, and how Python calls it.

    The module takes the `weights` of these names, and then the leaves of `parameters`.
    """

    name: str
    module: ir.Module
    parameters: Sequence[tuple[str, Tree]]
    results: Tree
    weights: Sequence[str] = ()
    # The value that each static parameter had, and so must have.
    statics: Mapping[str, bool | int | float | str] = {}


class Holder(NamedTuple):
    """How the entry points of an export, which are written as `function`, get their weights."""

    function: str
    # The names of its leading parameters: the model, and what `prepare` has made of it.
    model: str
    prepared: str
    paths: Mapping[str, Path]
    places: Mapping[str, Place]
    # Whether the model may have been given another float type for its arguments.
    has_other_types: bool


def standalone_source(module: ir.Module) -> str:
    """One file with `main`. Arguments that have pytree paths also get an entry point."""
    block = body(entry_function(module))
    arguments, results = list(block.arguments), list(range(len(terminator(block).operands)))
    paths = [argument_path(argument) or () for argument in arguments]
    tree = from_paths(paths) if all(paths) and any(len(path) > 1 for path in paths) else None
    if tree is not None and "arrays" not in tree:
        name = identifier(str(attr(module.operation, "sym_name", "")).removeprefix("jit"), "apply")
        entry = Entry(name, module, list(tree.items()), results)
    elif len(arguments) > MAX_NAMED_PARAMETERS:
        entry = Entry("main", module, [("*", list(range(len(arguments))))], results)
    else:
        named = [(parameter_name(argument), n) for n, argument in enumerate(arguments)]
        entry = Entry("main", module, named, results)
    writer = ModuleWriter(Storage.EMBEDDED)
    name = writer.shared.names.take(entry.name)
    signature, _ = write_entry(writer, name, entry)
    if name != "main":
        write_main(writer, name, entry)
    return writer.source(DOCSTRING, [*preamble(target_of(entry), 0), signature])


def target_of(entry: Entry) -> Target:
    return lowered_target(entry.module) or CPU


def _signature_name(name: str) -> str:
    return "ARGUMENTS" if name == "main" else f"{name.upper()}_ARGUMENTS"


def write_entry(
    writer: ModuleWriter, name: str, entry: Entry, prefix: str = "", holder: Holder | None = None
) -> tuple[str, list[str]]:
    """Returns the statement that defines what the entry takes, and the names of its parameters."""
    block = body(entry_function(entry.module))
    count = len(recipes_of(entry.module)) if holder else 0
    prepared, everything = list(block.arguments)[:count], list(block.arguments)[count:]
    weights, arguments = everything[: len(entry.weights)], everything[len(entry.weights) :]
    places: Places = {}
    leading = []
    if holder and holder.places:
        leading = [holder.model, *[holder.prepared] * bool(prepared)]
        for key, argument in zip(entry.weights, weights, strict=True):
            _locate(argument, ("weights", *holder.paths[key]))
            places[argument] = holder.places[key]
        if prepared:
            sources = body(functions(entry.module)[PREPARE]).arguments
            places.update(zip(sources, list(places.values()), strict=True))
        for number, argument in enumerate(prepared):
            places[argument] = Place(f"{holder.prepared}[{number}]", holder.prepared)
    for given, tree in entry.parameters:
        for path, number in leaves(tree):
            _locate(arguments[number], (given, *path))
    function = writer.begin(entry.module, prefix, [identifier(x) for x, _ in entry.parameters])
    scope = function.scope
    signature = {
        scope.new_name("arrays" if given == "*" else identifier(given)): tree
        for given, tree in entry.parameters
    }
    for root, tree in signature.items():
        for path, number in leaves(tree):
            if path:
                code = root + "".join(f"[{literal(key)}]" for key in path)
                places[arguments[number]] = Place(code, root)
            else:
                scope.bind(arguments[number], root, is_borrowed=True)
    scope.terms.update({value: Expression(Code(place.code)) for value, place in places.items()})
    writer.write_callees(entry.module, places)
    if arguments:
        writer.shared.helpers[_CHECK] = None
        known = (
            f'dict(vars({holder.model}).get("_also", ()))'
            if holder and holder.has_other_types
            else "{}"
        )
        scope.write(f"_check({_signature_name(name)}, locals(), {known})")
    for root, (given, _) in zip(signature, entry.parameters, strict=True):
        if given in entry.statics:
            _write_static_check(scope, root, entry.statics[given])
    results = written(entry.results, scope.read(function.block(block)).__getitem__)
    is_tuple = isinstance(entry.results, tuple) and len(entry.results) > 1 and results[0] == "("
    scope.write(f"return {results[1:-1] if is_tuple else results}")
    parameters = ["*arrays" if root == "arrays" else root for root in signature]
    defined = holder.function if holder else name
    writer.add(defined, leading + parameters, scope.lines, is_compiled=function.is_compiled)
    if not target_of(entry).has_gpu:
        writer.shared.helpers[ON_CPU_HELPER] = None
        writer.epilogue.append(f"{defined} = {ON_CPU}({defined})")
    types = written(signature, lambda number: string(_described(type_of(arguments[number]))))
    definition = lines_of(f"{_signature_name(name)} = {types}") if arguments else []
    return "\n".join(definition), parameters


def _write_static_check(scope: Scope, name: str, value: bool | int | float | str) -> None:
    spelled = string(value) if isinstance(value, str) else repr(value)
    scope.write(f"if {name} not in (None, {spelled}):")
    scope.write(f"{INDENT}raise ValueError({string(f'this was exported for {name}={value!r}')})")


def _locate(argument: ir.Value, path: Path) -> None:
    """Records the path as JAX would, for the functions that name a parameter after it."""
    if path[0] != "*":
        words = ("".join(c if c.isalnum() else "_" for c in str(key)) or "_" for key in path)
        argument.set_location(ir.Location.name(".".join(words)))


def _described(tensor_type: TensorType) -> str:
    sizes = (str(size).replace(", ", ",") for size in tensor_type.shape)
    return f"{tensor_type.dtype.name}[{', '.join(sizes)}]"


def write_main(writer: ModuleWriter, name: str, entry: Entry) -> None:
    trees = [tree for _, tree in entry.parameters]
    count, lines = len(list(leaves(trees))), []
    if all(isinstance(tree, int) for tree in trees):
        call = f"{name}(*arrays)"
    elif count == 0:
        call = f"{name}({', '.join(written(tree, str) for tree in trees)})"
    else:
        writer.shared.helpers[_FILLED] = None
        lines = [
            f"if len(arrays) != {count}:",
            f'{INDENT}raise TypeError(f"main takes {count} arrays, not {{len(arrays)}}")',
            f"arguments = _filled({_signature_name(name)}, iter(arrays))",
        ]
        call = f"{name}(**arguments)"
    if isinstance(entry.results, int):
        call = list_of([call])
    elif not (isinstance(entry.results, list) and all(isinstance(r, int) for r in entry.results)):
        writer.shared.helpers[_LEAVES] = None
        call = f"_leaves({call})"
    docstring = f'"""`{name}` on flattened arguments, with flattened results."""'
    statements = [docstring, *lines, f"return {call}"]
    lines = [line for statement in statements for line in lines_of(statement, INDENT)]
    writer.add("main", ["*arrays"], lines, is_compiled=False)
