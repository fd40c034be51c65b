"""`mps_opt.export`: a JAX function as a folder that needs only MLX."""

import inspect
import itertools
import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import KeyPath

from ..compiler import Options, compiler_lock, load, run_pipeline
from ..emitter.names import identifier
from ..emitter.standalone import Entry, exported_source
from ..emitter.trees import Tree
from ..errors import MpsOptError, UnsupportedError
from ..ir import dtypes
from ..ir.dumps import dump_source
from ..runtime.arrays import on_host
from ..runtime.folder import check_replaceable, write_folder
from .arguments import Selection
from .captured import identity
from .internals import statics_of
from .jit import Jitted, Names, Positions
from .tracing import Traced, trace


@dataclass
class _Leaf:
    number: int


def export(
    fn: Callable[..., Any] | Mapping[str, Sequence[Any]],
    *example_args: Any,
    path: str | os.PathLike[str],
    target: str = "auto",
    static_argnums: Positions = None,
    static_argnames: Names = None,
) -> Path:
    """Writes `fn`, for arguments shaped like `example_args`, as `model.py` in the folder `path`.

    Arrays that `fn` closes over go to `weights.safetensors`. The module has a function named after
    `fn` that takes and returns pytrees, and `main`, which takes and returns their leaves.

    For several entry points that share their weights, `fn` is `{name: (fn, *example_args)}`.
    `main` calls the first. Returns the folder.
    """
    folder = Path(path)
    check_replaceable(folder)
    traces = {
        name: _traced(function, arguments, static_argnums, static_argnames)
        for name, (function, *arguments) in _entry_points(fn, example_args).items()
    }
    weights, keys = _named_weights(list(traces.values()))
    entries = [
        _entry(name, traced, own_keys, target)
        for (name, traced), own_keys in zip(traces.items(), keys, strict=True)
    ]
    source, constants = exported_source(entries, weights)
    for entry in entries:
        dump_source(entry.module, source)
    write_folder(folder, source, weights | constants)
    return folder


def _entry_points(fn: Any, example_args: Sequence[Any]) -> Mapping[str, Sequence[Any]]:
    if callable(fn):
        return {"": (fn, *example_args)}
    is_table = isinstance(fn, Mapping) and len(fn) > 0 and not example_args
    if not (
        is_table and all(isinstance(c, tuple | list) and c and callable(c[0]) for c in fn.values())
    ):
        raise TypeError(
            "export takes a function and its arguments, or {name: (function, *arguments)}"
        )
    for name in fn:
        if not isinstance(name, str) or identifier(name) != name:
            raise ValueError(f"{name!r} cannot name an entry point; try {identifier(str(name))!r}")
    return fn


def _traced(
    fn: Callable[..., Any], arguments: Sequence[Any], positions: Positions, names: Names
) -> Traced:
    static = Selection.of(fn, positions, names)
    if not any(static):
        static = fn.static if isinstance(fn, Jitted) else Selection(*statics_of(fn))
    plain = inspect.unwrap(fn, stop=lambda wrapper: not isinstance(wrapper, Jitted))
    traced = trace(plain, arguments, static=static, hoists_all_weights=True)
    if traced.lowering.callbacks:
        raise UnsupportedError(f"{traced.name} calls back into Python, which an export cannot do")
    return traced


def _entry(name: str, traced: Traced, weights: Sequence[str], target: str) -> Entry:
    module, host = traced.lowering
    with compiler_lock:
        module = load(module)
        run_pipeline(module, Options(target=target, standalone=True), fixed=host.fixed_arguments())
    numbers = itertools.count()
    leaves = [_Leaf(next(numbers)) if is_traced else None for is_traced in traced.is_traced]
    parameters = [
        (given, _plain(jax.tree.map(leaves.__getitem__, tree)))
        for given, tree in traced.named_arguments()
    ]
    results = _plain(traced.out_tree.unflatten(map(_Leaf, range(traced.out_tree.num_leaves))))
    if not name:
        name = identifier(traced.name)
        name = "apply" if name.endswith("_") or not traced.name.isidentifier() else name
    return Entry(name, module, parameters, results, weights, _literals(traced))


def _literals(traced: Traced) -> dict[str, Any]:
    """The static arguments that source can spell, by the names of their parameters."""
    names = [name for name, _ in traced.named_arguments()]
    return {
        names[key]: value
        for key, kind, value in traced.statics
        if isinstance(key, int) and kind in (bool, int, float, str) and _is_finite(value)
    }


def _is_finite(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _plain(tree: Any) -> Tree:
    """A pytree in lists, tuples and dictionaries alone. What is no array becomes `None`."""
    if isinstance(tree, _Leaf):
        return tree.number
    found = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree)
    if tree is None or (found and not found[0][0]):
        return None
    keys, children = [_key(path[0]) for path, _ in found], [_plain(child) for _, child in found]
    if isinstance(tree, tuple):
        return tuple(children)
    if isinstance(tree, Mapping):
        named = dict(zip(keys, children, strict=True))
    elif keys == list(range(len(keys))) and (keys or isinstance(tree, list)):
        return children
    else:
        fields = zip(keys, children, strict=True)
        named = {key: child for key, child in fields if child not in (None, {})}
    if len(set(keys)) < len(keys):
        raise MpsOptError(f"the keys of a {type(tree).__name__} are not distinct as text: {keys}")
    return named


def _key(entry: Any) -> str | int:
    key = next((getattr(entry, a) for a in ("key", "idx", "name") if hasattr(entry, a)), entry)
    return key if type(key) is int else str(key)


def _named_weights(traces: Sequence[Traced]) -> tuple[dict[str, np.ndarray], list[list[str]]]:
    """Every closed-over array once, and for each trace the names of its own."""
    paths: dict[Hashable, KeyPath | None] = {}
    arrays: dict[Hashable, Any] = {}
    for traced in traces:
        for array, path in zip(traced.lowering.constants, traced.constant_paths(), strict=True):
            arrays[identity(array)] = array
            paths[identity(array)] = paths.get(identity(array)) or path
    known = [path for path in paths.values() if path]
    # `params.` says nothing if every name starts with it.
    skipped = len({path[0] for path in known}) == 1 and all(len(path) > 1 for path in known)
    weights, names = {}, {}
    for number, (known_as, path) in enumerate(paths.items()):
        name = ".".join(str(_key(key)) for key in path[skipped:]) if path else ""
        if not name.isprintable() or not name or name.startswith("__") or name in weights:
            name = f"weight_{number}"
        while name in weights:
            name += "_"
        weights[name], names[known_as] = dtypes.to_storage(on_host(arrays[known_as])), name
    return weights, [[names[identity(x)] for x in t.lowering.constants] for t in traces]
