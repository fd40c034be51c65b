"""The source of an export: an `mlx.nn.Module`, and plain functions on its `weights`."""

import textwrap
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...ir import dtypes
from ...ir.context import working_on
from ...ir.ops import body, entry_function
from ...ir.types import type_of
from ...passes.mlx.weights import PREPARE, Recipe, recipes_of
from .. import model_texts as texts
from ..constants import Storage
from ..distributed import weight_loader
from ..function import Place
from ..module import ModuleWriter
from ..names import Path
from ..preamble import ON_CPU, preamble
from ..standalone import DOCSTRING, Entry, Holder, target_of, write_entry, write_main
from ..syntax import INDENT, LINE_WIDTH, Code, lines_of, list_of, string
from ..trees import written
from .classes import MODULE_ATTRIBUTES, Classes
from .tree import Node, Parameter, leaves_of, parameters_of

WEIGHTS_FILE = "weights.safetensors"


def exported_source(
    entries: Sequence[Entry],
    tree: Node,
    built_in: Mapping[str, np.ndarray],
    notes: Sequence[str] = (),
) -> tuple[str, dict[str, np.ndarray]]:
    """The source, and the arrays of its file, which holds a float64 array as its int64 bits.

    `tree` has the model's parameters. The code is right only for the values that are `built_in`.
    """
    writer = ModuleWriter(Storage.WEIGHTS)
    names = [writer.shared.names.take(entry.name) for entry in entries]
    methods = [f"{name}_" if name in MODULE_ATTRIBUTES else name for name in names]
    classes, (stored, renamed) = Classes(tree, methods), _stored(tree, built_in)
    root, prepared = (_unused(writer, entries, word) for word in ("model", "prepared"))
    writer.model = root
    paths, places = _places(tree, classes, root, built_in)
    floats = [_float_arguments(entry) if tree else set() for entry in entries]
    signatures, method_lines, functions = [], [], []
    for name, method, entry, own in zip(names, methods, entries, floats, strict=True):
        holder = Holder(
            writer.shared.names.take(f"run_{name}"), root, prepared, paths, places, bool(own)
        )
        with working_on(entry.module):
            prefix = f"{name}_" * (len(names) > 1)
            signature, parameters = write_entry(writer, name, entry, prefix, holder)
            method_lines += ["", *_method(writer, method, parameters, entry, holder)]
        signatures.append(signature)
        functions.append(
            (name, parameters, f"return _shared_model().{method}({', '.join(parameters)})")
        )
    stored |= writer.shared.constants.arrays

    load = weight_loader(writer.shared, [entry.module for entry in entries])
    lines = _constructor(classes, stored, renamed, built_in, load)
    if taken := sorted(set().union(*floats)):
        lines += ["", texts.SET_DTYPE.format(floats=list_of(map(string, taken)))]
    lines += [*method_lines, "", f"{INDENT}__call__ = {methods[0]}"]
    writer.definitions += [*classes.definitions.values(), "\n".join(lines)]
    for name, parameters, statement in functions:
        writer.add(name, parameters, lines_of(statement, INDENT), is_compiled=False)
    write_main(writer, names[0], entries[0])

    writer.shared.helpers[texts.SHARED_MODEL] = None
    writer.shared.called |= {"nn.Module", "contextlib.suppress(", "threading.Lock"}
    if any("_STATELESS" in helper for helper in writer.shared.helpers):
        writer.epilogue += _stateless(["Model", *classes.definitions, *sorted(classes.library)])
    before = preamble(target_of(entries[0]), sum(array.nbytes for array in stored.values()))
    before += [_loading(writer, stored, built_in, load), _renaming(renamed, stored)]
    before.append("\n".join(filter(None, signatures)))
    writer.epilogue.append("_shared, _lock = {}, threading.Lock()")
    comments = "\n".join(f"# {string(note)[1:-1]}" for note in notes)
    return writer.source(DOCSTRING, [comments, *before]), stored


def _unused(writer: ModuleWriter, entries: Sequence[Entry], word: str) -> str:
    """A name that takes none away from a parameter."""
    given = {name for entry in entries for name, _ in entry.parameters}
    is_taken = word in given or word in writer.shared.names
    return writer.shared.names.take(f"own_{word}" if is_taken else word)


def _stored(
    tree: Node, built_in: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays by their names in the file, and the model's names where they differ.

    A model with packed layers has the names that `nn.quantize` would give it.
    """
    stored, renamed = dict(built_in), {}
    taken = {*built_in, *(parameter.name for _, parameter, _ in parameters_of(tree))}
    is_packed = any(layer and layer.role.packing for *_, layer in parameters_of(tree))
    for own, (name, array), layer in parameters_of(tree):
        if layer is not None and is_packed and own not in taken:
            name = own
        stored[name] = array
        if name != own:
            renamed[name] = own
    return stored, renamed


def _places(
    tree: Node, classes: Classes, root: str, built_in: Collection[str]
) -> tuple[dict[str, Path], dict[str, Place]]:
    """For each weight, its path and its expression. Those of a layer stand for the layer."""
    paths: dict[str, Path] = {name: (*name.split("."),) for name in built_in}
    places = {name: Place(f"BUILT_IN[{string(name)}]", root) for name in built_in}
    for path, leaf in leaves_of(tree):
        steps = tuple(classes.accessors(path))
        for parameter in [leaf] if isinstance(leaf, Parameter) else leaf.members.values():
            paths[parameter.name] = path
            places[parameter.name] = Place(root + "".join(steps), root, steps)
    return paths, places


def _stateless(classes: Sequence[str]) -> list[str]:
    first, *others = textwrap.wrap(", ".join(["mx.array, dict, list", *classes]), LINE_WIDTH - 16)
    lines = [f"_STATELESS = {{{first.rstrip(',')}}}"]
    return lines + [f"_STATELESS |= {{{line.rstrip(',')}}}" for line in others]


def _float_arguments(entry: Entry) -> set[str]:
    with working_on(entry.module):
        count = len(recipes_of(entry.module)) + len(entry.weights)
        found = {
            type_of(x).dtype for x in list(body(entry_function(entry.module)).arguments)[count:]
        }
    return {dtype.name for dtype in found & {dtypes.F32, dtypes.BF16, dtypes.F16}}


def _method(
    writer: ModuleWriter, name: str, parameters: Sequence[str], entry: Entry, holder: Holder
) -> list[str]:
    statements, leading = [], ["self"] * bool(holder.places)
    if recipes := recipes_of(entry.module):
        statements, leading = (
            [_preparation(writer, entry, holder, recipes)],
            ["self", holder.prepared],
        )
    statements.append(f"return {holder.function}({', '.join([*leading, *parameters])})")
    header = lines_of(f"def {name}({', '.join(['self', *parameters])}):", INDENT)
    return header + [line for statement in statements for line in lines_of(statement, 2 * INDENT)]


def _preparation(
    writer: ModuleWriter, entry: Entry, holder: Holder, recipes: Sequence[Recipe]
) -> str:
    writer.shared.helpers[texts.ONCE] = None
    prepare, numbers = writer.shared.callees[PREPARE].name, {n for r in recipes for n in r.sources}
    places = [holder.places[entry.weights[number]] for number in sorted(numbers)]
    arrays = ["self" + "".join(place.steps) for place in places if place.steps]
    if not target_of(entry).has_gpu and f"{prepare} = {ON_CPU}({prepare})" not in writer.epilogue:
        writer.epilogue.append(f"{prepare} = {ON_CPU}({prepare})")
    sources = written(list(range(len(arrays))), arrays.__getitem__)
    return f"{holder.prepared} = _once({prepare}, self, {sources})"


def _loading(
    writer: ModuleWriter, stored: Mapping[str, np.ndarray], built_in: Collection[str], load: str
) -> str:
    if not stored:
        return "weights = {}"
    writer.shared.called.add("Path")
    lines = [
        f'WEIGHTS_FILE = str(Path(__file__).with_name("{WEIGHTS_FILE}"))',
        "# Each array is read when it is first needed, on any thread.",
        f"weights = {load}(WEIGHTS_FILE, stream=mx.new_thread_unsafe_stream(mx.cpu))",
    ]
    if wide := [string(name) for name, array in stored.items() if array.dtype == dtypes.F64]:
        lines += lines_of(f"FLOAT64 = {written(list(range(len(wide))), wide.__getitem__)}")
        lines += ["for label in FLOAT64:"]
        lines += [f"{INDENT}weights[label] = weights[label].view(mx.float64, stream=mx.cpu)"]
        lines += ["mx.eval([weights[label] for label in FLOAT64])"]
    if labels := list(map(string, built_in)):
        lines += ["# The code was made for these very values."]
        listed = written(list(range(len(labels))), labels.__getitem__)
        lines += lines_of(f"BUILT_IN = {{label: copy.copy(weights[label]) for label in {listed}}}")
        writer.shared.called.add("copy.copy(")
    return "\n".join(lines)


def _renaming(renamed: Mapping[str, str], stored: Collection[str]) -> str:
    if not renamed:
        return ""
    owns = list(renamed.values())
    table = written({name: n for n, name in enumerate(renamed)}, lambda n: string(owns[n]))
    if renamed == {name: f"{name}.weight" for name in stored}:
        table = Code('{label: f"{label}.weight" for label in weights}')
    return "\n".join(["# The model's own names for some weights.", *lines_of(f"NAMES = {table}")])


def _constructor(
    classes: Classes,
    stored: Mapping[str, np.ndarray],
    renamed: Mapping[str, str],
    built_in: Collection[str],
    load: str,
) -> list[str]:
    return [
        "class Model(nn.Module):",
        f'{INDENT}"""The program, with the weights of its file unless it is given others."""',
        "",
        f"{INDENT}def __init__(self, weights={'WEIGHTS_FILE' if stored else '()'}):",
        f"{2 * INDENT}super().__init__()",
        *(f"{2 * INDENT}# {layer} calls {call}." for layer, call in classes.kernels.items()),
        *classes.constructor,
        f"{2 * INDENT}self.load_weights(weights)",
        f"{2 * INDENT}with contextlib.suppress(ValueError):  # They are being traced.",
        f"{3 * INDENT}mx.eval(self.parameters())",
        *_load_weights(stored, renamed, built_in, load),
    ]


def _load_weights(
    stored: Mapping[str, np.ndarray],
    renamed: Mapping[str, str],
    built_in: Collection[str],
    load: str,
) -> list[str]:
    """The method, if the file holds anything that MLX's own would not take."""
    loading = []
    if any(array.dtype == dtypes.F64 for array in stored.values()):
        loading += [
            "for label in given.keys() & FLOAT64:",
            f"{INDENT}if given[label].dtype == mx.int64:",
            f"{2 * INDENT}given[label] = given[label].view(mx.float64, stream=mx.cpu)",
        ]
    if built_in:
        loading += [
            "for label in given.keys() & BUILT_IN:",
            f"{INDENT}new, old = given.pop(label), BUILT_IN[label]",
            f"{INDENT}if not mx.array_equal(new, old, equal_nan=True, stream=mx.cpu):",
            f'{2 * INDENT}raise ValueError(f"{{label}} is built into the code; export it again")',
        ]
    has_constants = any(name.startswith("__constants__.") for name in stored)
    if renamed or has_constants:
        own = "NAMES.get(label, label)" if renamed else "label"
        only = ' if not label.startswith("__")' * has_constants
        loading += [f"given = {{{own}: x for label, x in given.items(){only}}}"]
    if not loading and load == "mx.load":
        return []
    statements = [
        f"given = ({load} if isinstance(file_or_weights, str) else dict)(file_or_weights)",
        *loading,
        "return super().load_weights(list(given.items()), strict)",
    ]
    return [
        "",
        f"{INDENT}def load_weights(self, file_or_weights, strict=True):",
        f'{2 * INDENT}"""Takes the names in the export\'s file, as well as the model\'s own."""',
        *(line for statement in statements for line in _statement_lines(statement)),
    ]


def _statement_lines(statement: str) -> list[str]:
    text = statement.lstrip()
    return lines_of(text, 2 * INDENT + statement.removesuffix(text))
