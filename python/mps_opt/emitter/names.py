"""Identifiers. Text from a module becomes one only through `identifier`."""

import builtins
import functools
import keyword
import re
from collections.abc import Container

from jaxlib.mlir import ir

from ..dialects.access import SPECS
from ..ir import dtypes
from ..ir.ops import attr
from ..ir.types import TensorType, type_of

# The variables of loops and comprehensions, outermost first.
COUNTERS = ("i", "j", "i2", "j2", "i3", "j3")
# Constants are in capitals and helpers start with an underscore; no identifier does either.
RESERVED = frozenset(
    {*keyword.kwlist, *keyword.softkwlist, *dir(builtins), *COUNTERS, "l", "label", "leaf"}
    | {"arrays", "base64", "constants", "copy", "main", "weights", "zlib"}
    | {"mx", "nn", "self", "tree_flatten"}
    | {"contextlib", "ctypes", "functools", "threading", "weakref"}
)
MAX_LENGTH = 32

Path = tuple[str | int, ...]

_KEY = re.compile(r"""\.(\w+)|\[(\d{1,9}|'[^'\\]*')\]""")
_TRANSFORM = re.compile(r"(?:jvp|transpose|vmap|remat\w*)\((.*)\)")
_NOT_A_SCOPE = re.compile(r"while|body|cond|scan|branch_\d+_fun|closed_call|checkpoint|remat\w*")
_CONTAINER = re.compile(r"(?i:params|layers?|blocks?|h)?_?\d*")
_LIBRARY = re.compile(r"^eqx\.(nn\.)?")
_ROLES = frozenset({"b", "bias", "embedding", "kernel", "mean", "scale", "var", "w", "weight"})
_BY_OP = {
    "mlx.arange": "steps",
    "mlx.argsort": "order",
    "mlx.cos": "cos",
    "mlx.fast.layer_norm": "normed",
    "mlx.fast.rms_norm": "normed",
    "mlx.fast.scaled_dot_product_attention": "attended",
    "mlx.max": "peak",
    "mlx.sin": "sin",
    "mlx.softmax": "probs",
    "mlx.sum": "total",
}
# Ops whose result is still much the same thing as their first operand.
_KEEPS_NAME = frozenset(
    {name for name, spec in SPECS.items() if spec.is_view}
    | {"mlx.astype", "mlx.contiguous", "mlx.fast.rope", "mlx.put_along_axis", "mlx.slice_update"}
)
# Which operand is the weight.
_PROJECTIONS = {
    "mlx.addmm": 2,
    "mlx.conv_general": 1,
    "mlx.layer": 1,
    "mlx.matmul": 1,
    "mlx.quantized_matmul": 1,
}
_BY_KIND = {"bool": "mask", "int": "index", "uint": "bits", "float": "h", "complex": "z"}


@functools.lru_cache(4096)
def identifier(text: str, fallback: str = "x") -> str:
    """Lower-case ASCII words, never a keyword, a builtin or a name that emitted code relies on."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text[-4 * MAX_LENGTH :])
    words = re.findall(r"[a-z0-9]+", spaced.lower())
    while words and (len("_".join(words)) > MAX_LENGTH or words[0][0].isdigit()):
        del words[0]
    name = "_".join(words) or fallback
    return f"{name}_" if name in RESERVED else name


def argument_path(argument: ir.Value) -> Path | None:
    """The pytree path that JAX left as an argument's location, such as `params['w'][0]`."""
    location = argument.location
    if not isinstance(location, ir.NameLoc):
        return None
    text = _name_of(location)
    root = re.match(r"\w+", text)
    if root is None or _KEY.sub("", text[root.end() :]):
        return (text,)
    keys = _KEY.findall(text, root.end())
    return root[0], *(name or (key[1:-1] if key[0] == "'" else int(key)) for name, key in keys)


def parameter_name(argument: ir.Value, *, in_layer: bool = False) -> str:
    """From the argument's path. Within a layer, most of that path says nothing."""
    path = argument_path(argument)
    if path is None or "/" in str(path[0]) or path[0] == "arrays":
        name = name_for_type(type_of(argument))
        return "x" if name == "h" else name
    words = [str(key) for key in path]
    return identifier("_".join(_within_layer(words) if in_layer else words))


def _within_layer(words: list[str]) -> list[str]:
    """The last words that say what an array is for, or else its position within its layer."""
    root, *keys = words
    # Flax keeps some arrays in a box with one field.
    if keys[-1:] == ["value"] and keys[-2:-1] and keys[-2] in _ROLES:
        keys.pop()
    telling = [key for key in keys if not _CONTAINER.fullmatch(key)]
    if not telling:
        return [root, *keys[1:]]
    return telling[-2:] if telling[-1] in _ROLES else telling[-1:]


def _name_of(location: ir.NameLoc) -> str:
    """From the printed form, because `name_str` aborts the process on bytes that are not UTF-8."""
    return re.sub(r"\\(\w\w|.)", "_", str(location).split('"', 2)[1])


def name_for_value(value: ir.Value) -> str:
    """After the op, the weight that it applies, JAX's innermost name scope, or else the dtype."""
    source = _origin(value)
    op = source.owner
    if isinstance(op, ir.Block):
        return parameter_name(source, in_layer=True)
    name, tensor_type = op.name, type_of(value)
    if name in _BY_OP:
        return _BY_OP[name]
    if name == "mlx.layer" and (kind := attr(op, "kind")) != "linear":
        return {"norm": "normed", "embedding": "embedded"}.get(kind, "logits")
    if name in _PROJECTIONS:
        weight = _origin(op.operands[_PROJECTIONS[name]])
        if isinstance(weight.owner, ir.Block) and len(argument_path(weight) or ()) > 1:
            given = parameter_name(weight, in_layer=True)
            stem = re.sub(r"_(kernel|weight|w)$", "", given)
            if given in _ROLES:
                return name_for_type(tensor_type)
            return identifier(f"{stem}_proj" if stem == given else stem)
    if dtypes.is_float(tensor_type.dtype) and isinstance(op.location, ir.NameLoc):
        return _scope(_name_of(op.location)) or name_for_type(tensor_type)
    return name_for_type(tensor_type)


def _origin(value: ir.Value) -> ir.Value:
    for _ in range(4):
        op = value.owner
        if isinstance(op, ir.Block) or op.name not in _KEEPS_NAME:
            break
        value = op.operands[0]
    return value


def name_for_type(tensor_type: TensorType) -> str:
    return _BY_KIND[dtypes.kind(tensor_type.dtype)]


@functools.lru_cache(4096)
def _scope(stack: str) -> str:
    """`attn`, from `jit(f)/layer_3/jvp(attn_0)/dot_general`."""
    for scope in reversed(stack.split("/")[:-1]):
        while transformed := _TRANSFORM.fullmatch(scope):
            scope = transformed[1]
        if re.fullmatch(r"[\w.]+", scope) and not any(
            pattern.fullmatch(scope) for pattern in (_NOT_A_SCOPE, _CONTAINER)
        ):
            return identifier(_LIBRARY.sub("", scope).rstrip("0123456789_").partition(".")[0], "h")
    return ""


class Names:
    """Hands out distinct names. One that is given back is the next to be handed out."""

    def __init__(self, outer: Container[str] = ()) -> None:
        self._outer = outer
        self._bases: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self._free: dict[str, list[str]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._bases or name in self._outer

    def take(self, base: str) -> str:
        if free := self._free.get(base):
            return free.pop()
        name = base
        while name in self._bases or name in self._outer:
            self._counts[base] = self._counts.get(base, 1) + 1
            name = f"{base}{'_' * base[-1].isdigit()}{self._counts[base]}"
        self._bases[name] = base
        return name

    def give_back(self, name: str) -> None:
        self._free.setdefault(self._bases[name], []).append(name)
