"""Finds where a callable keeps the arrays that it closes over, so that they can be named."""

import collections
import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.tree_util import GetAttrKey, KeyPath

from .packed import PARTS, is_packed

# How many functions and plain objects may lie between a callable and a weight.
_MAX_HOPS = 12
_LIBRARIES = ("jax", "jaxlib", "logging", "mlx", "mps_opt", "numpy")


def identity(array: Any) -> Hashable:
    """Each trace wraps a NumPy array anew, so those are known by their memory."""
    if isinstance(array, jax.Array):
        return id(array)
    host = np.asarray(array)
    return host.ctypes.data, host.shape, host.strides, host.dtype


def parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][:count]
    return names + [f"arg{i}" for i in range(len(names), count)]


def captured_paths(fn: Callable[..., Any], wanted: set[Hashable]) -> dict[Hashable, KeyPath]:
    """The nearest path to each array of a `wanted` identity. It starts with a variable's name."""
    paths: dict[Hashable, KeyPath] = {}
    seen: dict[int, Any] = {}
    pending: collections.deque[tuple[KeyPath, Any, int]] = collections.deque()
    pending.append((_root("model"), fn, 0))
    # Keras has names of its own, which are worth a longer search.
    keras = getattr(sys.modules.get("keras"), "Layer", ())
    named: dict[Hashable, KeyPath] = {}
    while pending and len(named if keras else paths) < len(wanted):
        start, tree, hops = pending.popleft()
        for rest, leaf in _leaves(tree):
            if isinstance(leaf, jax.Array | np.ndarray):
                if identity(leaf) in wanted:
                    paths.setdefault(identity(leaf), start + rest)
            elif isinstance(leaf, keras):
                held = ((identity(v.value), v.path.split("/")) for v in leaf.variables)
                named |= {key: (*map(GetAttrKey, path),) for key, path in held if key in wanted}
            elif hops < _MAX_HOPS and id(leaf) not in seen:
                seen[id(leaf)] = leaf
                pending += ((*held, hops + 1) for held in _held(leaf, start + rest))
    return paths | named


def _root(name: str) -> KeyPath:
    return (GetAttrKey(name),)


def _leaves(tree: Any) -> list[tuple[KeyPath, Any]]:
    try:
        found = jax.tree.leaves_with_path(tree, is_leaf=is_packed)
    except Exception:  # A function can reach anything, such as keys that cannot be sorted.
        return []
    leaves = []
    for path, leaf in found:
        if is_packed(leaf):
            leaves += [((*path, key), x) for key, x in zip(PARTS, leaf.shared_parts, strict=False)]
        else:
            leaves.append((path, leaf))
    return leaves


def _held(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """What a leaf refers to. A variable, or a private attribute, starts a new path."""
    if isinstance(value, functools.partial):
        names = parameter_names(value.func, len(value.args))
        bound = [*zip(names, value.args, strict=True), *value.keywords.items()]
        yield from ((_root(name), x) for name, x in [*bound, ("model", value.func)])
    elif isinstance(value, types.MethodType):
        yield from ((path, value.__self__), (path, value.__func__))
    elif isinstance(value, types.FunctionType):
        yield from ((_root(name), x) for name, x in _variables(value))
    elif not isinstance(value, type | types.ModuleType):
        with contextlib.suppress(TypeError):
            for name, x in list(vars(value).items()):
                if name == "__wrapped__":
                    yield path, x
                elif not _is_library(type(value).__module__):
                    yield (() if name.startswith("_") else path) + _root(name), x


def _variables(fn: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not assigned yet.
            yield name, cell.cell_contents
    if not _is_library(fn.__globals__.get("__name__")):
        names = _names_in(fn.__code__)
        yield from ((name, fn.__globals__[name]) for name in names if name in fn.__globals__)
        parameters = reversed(fn.__code__.co_varnames[: fn.__code__.co_argcount])
        yield from zip(parameters, reversed(fn.__defaults__ or ()), strict=False)


def _names_in(code: types.CodeType) -> list[str]:
    nested = (x for x in code.co_consts if isinstance(x, types.CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names_in(inner))]


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
