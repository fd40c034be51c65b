"""Arranges an export's weights as the tree of an `mlx.nn.Module`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...passes.mlx.layers.uses import Role
from ..names import Path

# What libraries call the main weight of a layer.
_WEIGHTS = ("kernel", "weight", "w", "embedding", "embeddings", "scale", "gamma", "g")
_PARTS = ("weight", "scales", "biases")
# The names that our subclasses of MLX's layers keep, by the kind of layer.
_KEPT = {
    "embedding": ("embedding", "embeddings"),
    "rms_norm": ("scale", "gamma"),
    "layer_norm": ("scale", "gamma"),
}


class Candidate(NamedTuple):
    """Weights, by name, that every entry point uses as one layer."""

    role: Role
    parts: tuple[str, ...]
    bias: str | None


class Parameter(NamedTuple):
    name: str
    array: np.ndarray


@dataclass
class Layer:
    role: Role
    # By their names within the layer: the weight, its other parts if it is packed, and the bias.
    members: dict[str, Parameter] = field(default_factory=dict)
    bias: str | None = None


# Dictionaries, and lists with `None` in their gaps, whose leaves are layers and parameters.
Node = Any


def model_tree(weights: Mapping[str, np.ndarray], candidates: Sequence[Candidate]) -> Node:
    paths = _unboxed(_paths(weights))
    below: dict[Path, set[str]] = {}
    for name, path in paths.items():
        for length in range(len(path) + 1):
            below.setdefault(path[:length], set()).add(name)
    placed = {name: (path, Parameter(name, weights[name])) for name, path in paths.items()}
    items: dict[str, tuple[Path, Node]] = dict(placed)
    for candidate in candidates:
        if (found := _layer(candidate, paths, below, weights)) is not None:
            for member in list(found[1].members.values())[1:]:
                del items[member.name]
            items[candidate.parts[0]] = found
    root: dict[str, Node] = {}
    for number, (path, node) in enumerate(items.values()):
        spare = f"weight_{number}"
        while not _insert(root, path, node):
            path = ((spare := f"{spare}_"),)
    tree = _with_lists(root)
    return {"layers": tree} if isinstance(tree, list) else tree


def _paths(names: Collection[str]) -> dict[str, Path]:
    """MLX takes no name that starts with an underscore for a parameter."""
    given = {name: name.split(".") for name in names}
    taken = {(*keys[: at + 1],) for keys in given.values() for at in range(len(keys))}

    def visible(above: Sequence[str], key: str) -> str:
        own = key.lstrip("_") or "unnamed"
        # `load_weights` takes both spellings, so `_a` must not become its sibling `a`.
        while own != key and (*above, own) in taken:
            own += "_"
        return own

    return {
        name: tuple(visible(keys[:at], key) for at, key in enumerate(keys))
        for name, keys in given.items()
    }


def _unboxed(paths: dict[str, Path]) -> dict[str, Path]:
    """Flax keeps some arrays in a box with one field."""
    fields: dict[Path, set[str | int]] = {}
    for path in paths.values():
        for length, key in enumerate(path):
            fields.setdefault(path[:length], set()).add(key)

    def is_box(path: Path, at: int) -> bool:
        is_last = at == len(path) - 1 or (at == len(path) - 2 and path[-1] in _PARTS)
        return at > 0 and is_last and fields[path[:at]] in ({"value"}, {"raw_value"})

    return {
        name: tuple(key for at, key in enumerate(path) if not is_box(path, at))
        for name, path in paths.items()
    }


def _layer(
    candidate: Candidate,
    paths: Mapping[str, Path],
    below: Mapping[Path, Collection[str]],
    weights: Mapping[str, np.ndarray],
) -> tuple[Path, Layer] | None:
    """A layer takes the place of the node that holds just its weights, or else of its weight."""
    role, parts, bias = candidate
    own = paths[parts[0]][:-1] if role.packing else paths[parts[0]]
    if not own or {*below[own]} != {*parts}:
        return None
    is_whole = len(own) > 1 and own[-1] in _WEIGHTS
    if bias is not None and not (is_whole and {*below[own[:-1]]} == {*parts, bias}):
        if role.kind == "layer_norm":
            return None
        bias = None
    is_whole = is_whole and len(below[own[:-1]]) == len(parts) + (bias is not None)
    keys: list[Any] = list(_PARTS[: len(parts)])
    if is_whole and not role.packing and own[-1] in _KEPT.get(role.kind, ()):
        keys = [own[-1]]
    elif role.kind == "linear" and not role.packing:
        is_plain = weights[parts[0]].ndim == 2 and (bias is None or weights[bias].ndim == 1)
        keys = ["weight" if role.outputs_first and is_plain else "kernel"]
    layer = Layer(role, {k: Parameter(n, weights[n]) for k, n in zip(keys, parts, strict=True)})
    if bias is not None:
        layer.bias = "beta" if (keys[0], paths[bias][-1]) == ("gamma", "beta") else "bias"
        array = weights[bias].reshape(-1) if role.packing else weights[bias]
        layer.members[layer.bias] = Parameter(bias, array)
    return own[:-1] if is_whole else own, layer


def _insert(root: dict[Any, Node], path: Path, leaf: Node) -> bool:
    node = root
    for key in path[:-1]:
        if not isinstance(node := node.setdefault(key, {}), dict):
            return False
    return node.setdefault(path[-1], leaf) is leaf


def _with_lists(node: Node) -> Node:
    """MLX reads a level of names as a list if all are numbers."""
    if not isinstance(node, dict):
        return node
    children = {key: _with_lists(child) for key, child in node.items()}
    try:
        numbers = list(map(int, children))
    except ValueError:
        return children
    is_dense = min(numbers, default=-1) >= 0 and max(numbers) < 4 * len(numbers) + 16
    if is_dense and list(map(str, numbers)) == list(children):
        return [children.get(str(number)) for number in range(max(numbers) + 1)]
    return {f"item_{key}": child for key, child in children.items()}


def leaves_of(node: Node, path: Path = ()) -> Iterator[tuple[Path, Layer | Parameter]]:
    if isinstance(node, Layer | Parameter):
        yield path, node
    elif node is not None:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves_of(child, (*path, key))


def parameters_of(tree: Node) -> Iterator[tuple[str, Parameter, Layer | None]]:
    """Each parameter under its name in the model, with the layer that holds it."""
    for path, leaf in leaves_of(tree):
        name = ".".join(map(str, path))
        if isinstance(leaf, Parameter):
            yield name, leaf, None
        else:
            yield from ((f"{name}.{key}", member, leaf) for key, member in leaf.members.items())
