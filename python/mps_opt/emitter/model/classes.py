"""Writes the constructors of a model and of its submodules."""

import builtins
import itertools
import keyword
import re
from collections.abc import Collection, Iterable, Sequence

from ...dialects.packing import AFFINE
from ...ir import dtypes
from .. import model_texts as texts
from ..names import Path, identifier
from ..printers import shortest
from ..series import Series
from ..syntax import INDENT, lines_of, list_of, literal, string
from .tree import Layer, Node, Parameter, leaves_of

# A child of one of these names is reached by a subscript, since the attribute is taken.
MODULE_ATTRIBUTES = frozenset(
    {*dir(dict), "apply", "apply_to_modules", "children", "eval", "filter_and_map", "freeze"}
    | {"is_module", "leaf_modules", "load_weights", "modules", "named_modules", "parameters"}
    | {"save_weights", "set_dtype", "state", "train", "trainable_parameter_filter", "training"}
    | {"trainable_parameters", "unfreeze", "update_modules", "valid_child_filter"}
    | {"valid_parameter_filter"}
)
_TAKEN = {*dir(builtins), "Model", "Path", "Dense", "DenseGeneral", "Embed", "LayerNorm", "RMSNorm"}
_KERNELS = {
    "nn.LayerNorm": "mx.fast.layer_norm",
    "nn.QuantizedLinear": "mx.quantized_matmul",
    "nn.RMSNorm": "mx.fast.rms_norm",
}
_BODY = 2 * INDENT


class Classes:
    def __init__(self, tree: Node, methods: Collection[str]) -> None:
        self._tree, self._methods = tree, methods
        # The text of each class by its name, and the name by what the class is made from.
        self.definitions: dict[str, str] = {}
        self._names: dict[Sequence[str], str] = {}
        # The classes of MLX that are used, or that `nn.quantize` may bring in.
        self.library: dict[str, None] = {}
        # The fused calls that the source would not show, by the class that makes them.
        self.kernels: dict[str, str] = {}
        self.constructor = self._statements(tree)

    def accessors(self, path: Path) -> list[str]:
        """What follows the model's name in an expression for the node at `path`."""
        node, found = self._tree, []
        for key in path:
            found.append(self._accessor(node, key))
            node = node[key]
        return found

    def _accessor(self, node: Node, key: str | int) -> str:
        if isinstance(key, int):
            return f"[{key}]"
        is_taken = key in MODULE_ATTRIBUTES or (node is self._tree and key in self._methods)
        # Numbered siblings may be visited by a loop.
        is_numbered = key != _stem(key) and sum(_stem(other) == _stem(key) for other in node) > 2
        is_plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
        return f".{key}" if is_plain and not is_taken and not is_numbered else f"[{string(key)}]"

    def _statements(self, node: dict[str, Node]) -> list[str]:
        lines = []
        made = [(key, self._expression(key, child)) for key, child in node.items()]
        for (_, expression), run in itertools.groupby(made, lambda m: (_stem(m[0]), m[1])):
            targets = [f"self{self._accessor(node, key)}" for key, _ in run]
            series = Series(len(targets), "i", "j")
            if len(targets) > 2 and (target := series.template(targets)):
                lines += lines_of(f"for {series.header()}:", _BODY)
                lines += lines_of(f"{target} = {expression}", _BODY + INDENT)
            else:
                lines += _all_lines(f"{target} = {expression}" for target in targets)
        if frozen := _without_gradients(node):
            lines += _all_lines(
                [f"self.freeze(recurse=False, keys={list_of(map(string, frozen))})"]
            )
        return lines

    def _expression(self, key: str, node: Node) -> str:
        if node is None:
            return "{}"
        if isinstance(node, Parameter):
            return f"mx.zeros({literal(node.array.shape)})"
        if isinstance(node, Layer):
            return self._layer(node)
        if isinstance(node, dict):
            return f"{self._class(key, self._statements(node))}()"
        items = [self._expression(key.removesuffix("s"), child) for child in node]
        if len(items) > 1 and len(set(items)) == 1:
            return f"[{items[0]} for _ in range({len(items)})]"
        return list_of(items)

    def _class(self, key: str, statements: list[str]) -> str:
        if (known := self._names.get(tuple(statements))) is not None:
            return known
        base = "".join(
            map(str.capitalize, identifier(key.rstrip("0123456789_"), "part").split("_"))
        )
        base = f"{base}Part" if base in _TAKEN or len(base) == 1 else base
        name = self._names[tuple(statements)] = self._free(base)
        self.definitions[name] = "\n".join([texts.SUBMODULE.format(name=name), *statements])
        return name

    def _free(self, base: str) -> str:
        names = (f"{base}{n}" if n > 1 else base for n in itertools.count(1))
        return next(name for name in names if name not in self.definitions)

    def _subclass(self, base: str, template: str, **names: object) -> str:
        key = template, *map(str, names.values())
        if key not in self._names:
            name = self._names[key] = self._free(base)
            self.definitions[name] = template.format(name=name, **names).strip()
        return self._names[key]

    def _layer(self, layer: Layer) -> str:
        role, key = layer.role, next(iter(layer.members))
        no_bias = ["bias=False"] * (layer.bias is None)
        if role.kind.endswith("norm"):
            base = "RMSNorm" if role.kind == "rms_norm" else "LayerNorm"
            arguments = [str(role.inputs), f"eps={literal(shortest(role.eps))}"]
            if key == "weight":
                return self._call(f"nn.{base}", arguments + no_bias * (base == "LayerNorm"))
            return self._call(
                self._subclass(base, texts.norm(base, layer.bias), key=key), arguments
            )
        base = "Linear" if role.kind == "linear" else "Embedding"
        self.library[f"nn.Quantized{base}"] = None
        arguments = [str(role.inputs), str(role.outputs), *no_bias]
        if role.kind == "embedding":
            arguments = [str(role.outputs), str(role.inputs)]
        if role.packing is not None:
            size, bits, mode = role.packing
            packing = (
                [f"group_size={size}", f"bits={bits}"] if mode == AFFINE else [f'mode="{mode}"']
            )
            return self._call(f"nn.Quantized{base}", arguments + packing)
        if key == "weight":
            return self._call(f"nn.{base}", arguments)
        if role.kind == "embedding":
            return self._call(self._subclass("Embed", texts.EMBED, key=key), arguments)
        shapes = [member.array.shape for member in layer.members.values()]
        if (
            not role.outputs_first
            and shapes == [(role.inputs, role.outputs), (role.outputs,)][: len(shapes)]
        ):
            return self._call(self._subclass("Dense", texts.DENSE), arguments)
        arguments = [str(role.outputs), *map(literal, shapes)]
        arguments += ["outputs_first=True"] * role.outputs_first
        return self._call(self._subclass("DenseGeneral", texts.DENSE_GENERAL), arguments)

    def _call(self, name: str, arguments: Sequence[str]) -> str:
        if name.startswith("nn."):
            self.library[name] = None
        if name in _KERNELS:
            self.kernels[name] = _KERNELS[name]
        return f"{name}({', '.join(arguments)})"


def _stem(key: str) -> str:
    return re.sub(r"\d+", "", key)


def _all_lines(statements: Iterable[str]) -> list[str]:
    return [line for statement in statements for line in lines_of(statement, _BODY)]


def _without_gradients(node: dict[str, Node]) -> list[str]:
    """The arrays of a module, in its lists too, that are not floats."""
    return [
        ".".join(map(str, path))
        for path, leaf in leaves_of(node)
        if isinstance(leaf, Parameter)
        and all(isinstance(key, int) for key in path[1:])
        and dtypes.kind(leaf.array.dtype) not in ("float", "complex")
    ]
