"""`mps_opt.export`: a JAX function as a folder that needs only MLX."""

import inspect
import itertools
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxlib.mlir import ir

from ..analysis.fixed_arguments import FixedArguments
from ..compiler import Options, compiler_lock, load, run_pipeline
from ..emitter.model import exported_source
from ..emitter.model.tree import model_tree
from ..emitter.names import identifier
from ..emitter.standalone import Entry
from ..emitter.trees import Tree
from ..errors import MpsOptError, UnsupportedError
from ..ir import dtypes
from ..ir.dumps import dump_source
from ..ir.ops import body, entry_function, users
from ..runtime.folder import check_replaceable, write_folder
from ..targets.selection import resolve_target
from .arguments import Selection
from .export_gates import with_gates_merged
from .export_shards import (
    divided_weights,
    first_shares,
    keep_shardings,
    tiles_of_weights,
    with_every_share,
)
from .export_weights import (
    Lowered,
    key_of,
    layer_candidates,
    mark,
    named_weights,
    with_packed_weights,
    with_transposes_traced,
)
from .internals import statics_of
from .jit import Jitted, Names, Positions
from .packed import packing_of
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
    quantize: Mapping[str, Any] | None = None,
    merge_gates: bool = False,
    kernels: bool = False,
) -> Path:
    """Writes `fn`, for arguments shaped like `example_args`, as `model.py` in the folder `path`.

    Arrays that `fn` closes over go to `weights.safetensors`. With `quantize`, such as
    `{"bits": 4, "group_size": 64}`, the matrices among them are packed. The module has `Model`, an
    `mlx.nn.Module`; a function named after `fn` that takes and returns pytrees; and `main`, which
    takes and returns their leaves.

    With `merge_gates`, matrices such as `gate` and `up`, whose products share an input and meet in
    an activation, become one layer `gate_up`.

    With `kernels`, the code for a GPU holds generated kernels beside the plain calls.

    Arrays and examples that are sharded make an export for `mlx.launch`.

    For several entry points that share their weights, `fn` is `{name: (fn, *example_args)}`.
    `main` calls the first. Returns the folder.
    """
    folder = Path(path)
    check_replaceable(folder)
    packing = None if quantize is None else packing_of(**quantize)
    entry_points = _entry_points(fn, example_args)
    traces = {
        name: _traced(function, arguments, static_argnums, static_argnames)
        for name, (function, *arguments) in entry_points.items()
    }
    examples = [arguments for _, *arguments in entry_points.values()]
    if keep_shardings([*traces.values()], examples) and packing is not None:
        raise UnsupportedError(
            "`quantize` cannot pack a sharded export; call mlx.nn.quantize on its Model instead"
        )
    if kernels and not resolve_target(target).has_gpu:
        message = "the CPU's kernels need mps-opt to build them, so this export has none"
        warnings.warn(f"{message}; pass the target of a GPU", stacklevel=2)
        kernels = False
    options = Options(target=target, standalone=True, as_module=True, kernels=kernels)
    traced, notes = [*traces.values()], list[str]()
    weights, lowered, built_in = _lowered(traced, options)
    if packing is not None:
        traced, notes = with_packed_weights(traced, lowered, packing, built_in)
        weights, lowered, built_in = _lowered(traced, options)
    with compiler_lock:
        if merge_gates:
            apart = built_in | tiles_of_weights(lowered).keys()
            weights, lowered = with_gates_merged(weights, lowered, apart)
        shares = first_shares(weights, tiles := tiles_of_weights(lowered))
        parameters = {name: x for name, x in shares.items() if name not in built_in}
        tree = model_tree(parameters, layer_candidates(lowered, built_in))
        for each in lowered:
            mark(each, tree)
            run_pipeline(each.module, options, after="mlx")
        entries = list(map(_entry, traces, traced, lowered))
        fixed = {name: x for name, x in weights.items() if name in built_in}
        source, stored = exported_source(entries, tree, fixed, notes)
    for entry in entries:
        dump_source(entry.module, source)
    write_folder(folder, source, with_every_share(stored, weights, tiles))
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
    traced = with_transposes_traced(trace(plain, arguments, static=static, hoists_all_weights=True))
    if traced.lowering.callbacks:
        raise UnsupportedError(f"{traced.name} calls back into Python, which an export cannot do")
    return traced


def _lowered(
    traces: Sequence[Traced], options: Options
) -> tuple[dict[str, np.ndarray], list[Lowered], set[str]]:
    """The weights, the modules as MLX calls, and the weights whose values the code relies on."""
    weights, keys = named_weights(traces)
    lowered, built_in = [], set[str]()
    for traced, names in zip(traces, keys, strict=True):
        # Floats that are all zero are waiting to be trained.
        untrained = {n for n, name in enumerate(names) if _is_zero(weights[name])}
        module, were_read = _calls(traced, options, untrained)
        arguments = body(entry_function(module)).arguments
        # Fusion reads a table to see whether it is a mask or a rope. If it kept it, it may not be.
        if kept := {n for n in were_read if users(arguments[n])}:
            unread, others = _calls(traced, options, untrained | kept)
            if str(unread) == str(module):
                were_read = others
        built_in.update(names[n] for n in were_read)
        lowered.append(Lowered(module, names))
    return weights, lowered, built_in


def _is_zero(array: np.ndarray) -> bool:
    is_float = array.dtype in dtypes.MLIR_NAMES and dtypes.is_float(array.dtype)
    return is_float and not array.flat[:16].any() and not array.any()


def _calls(traced: Traced, options: Options, opaque: set[int]) -> tuple[ir.Module, set[int]]:
    source, host = traced.lowering
    fixed = FixedArguments(host.fixed_arguments().by_position, opaque | divided_weights(traced))
    with compiler_lock:
        module = load(source)
        run_pipeline(module, options, "mlx", fixed=fixed)
    return module, fixed.were_read


def _entry(name: str, traced: Traced, lowered: Lowered) -> Entry:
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
    return Entry(name, lowered.module, parameters, results, lowered.weights, _literals(traced))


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
    keys, children = [key_of(path[0]) for path, _ in found], [_plain(child) for _, child in found]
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
