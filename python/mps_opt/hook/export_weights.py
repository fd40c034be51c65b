"""The weights of an export: their names, which are packed, and which make layers."""

import dataclasses
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import KeyPath
from jaxlib.mlir import ir

from ..dialects.packing import Packing
from ..emitter.model.tree import Candidate, Layer, Node, leaves_of
from ..ir import dtypes
from ..ir.context import working_on
from ..ir.ops import body, entry_function
from ..ir.types import Shape
from ..matching.view import FUSED_DTYPES
from ..passes.mlx.layers import mark_layers
from ..passes.mlx.layers.uses import layer_uses, matrix_uses, other_uses
from ..runtime.arrays import on_host
from .arguments import abstract
from .captured import captured_paths, identity
from .packed import PARTS, Packed
from .tracing import Traced

# Tables that are looked up or multiplied by, but that nobody wants rounded to a few bits.
_NOT_LEARNT = re.compile(r"(?i)^weight_\d+_*$|(^|[._])(cos|sin|rope|freqs?)([._]|$)")


class Lowered(NamedTuple):
    """A module of MLX calls, and the names of its leading arguments."""

    module: ir.Module
    weights: Sequence[str]

    def names(self) -> dict[ir.Value, str]:
        return dict(zip(body(entry_function(self.module)).arguments, self.weights, strict=False))


def key_of(entry: Any) -> str | int:
    key = next((getattr(entry, a) for a in ("key", "idx", "name") if hasattr(entry, a)), entry)
    return key if type(key) is int else str(key)


def named_weights(traces: Sequence[Traced]) -> tuple[dict[str, np.ndarray], list[list[str]]]:
    """Every closed-over array once, and for each trace the names of its own."""
    paths: dict[Hashable, KeyPath | None] = {}
    arrays: dict[Hashable, Any] = {}
    for traced in traces:
        for array, path in zip(traced.lowering.constants, traced.constant_paths(), strict=True):
            arrays[identity(array)] = array
            paths[identity(array)] = paths.get(identity(array)) or path
    known = [path for path in paths.values() if path]
    # `params.` says nothing if every name starts with it.
    is_nested = all(len(path) > 1 + (path[-1] in PARTS) for path in known)
    skipped = len({path[0] for path in known}) == 1 and is_nested
    weights, names = {}, {}
    for number, (known_as, path) in enumerate(paths.items()):
        name = ".".join(str(key_of(key)) for key in path[skipped:]) if path else ""
        if not name.isprintable() or not name or name.startswith("__") or name in weights:
            name = f"weight_{number}"
        while name in weights:
            name += "_"
        weights[name], names[known_as] = dtypes.to_storage(on_host(arrays[known_as])), name
    return weights, [[names[identity(x)] for x in t.lowering.constants] for t in traces]


def with_packed_weights(
    traces: Sequence[Traced], lowered: Sequence[Lowered], packing: Packing, keep: Collection[str]
) -> tuple[list[Traced], list[str]]:
    """The same functions with their matrices packed, and a note on each that stays dense."""
    layouts: dict[str, list[tuple[bool, Shape]]] = defaultdict(list)
    for each in lowered:
        with working_on(each.module):
            names = each.names()
            for value, matrices, transposed in matrix_uses(each.module):
                layouts[names[value]].append((transposed, matrices))
    arrays = {
        name: array
        for traced, each in zip(traces, lowered, strict=True)
        for name, array in zip(each.weights, traced.lowering.constants, strict=True)
    }
    packed, notes = {}, []
    for name, (transposed, matrices) in ((name, min(found)) for name, found in layouts.items()):
        array, length = arrays[name], matrices[-2 if transposed else -1]
        if name in keep or _NOT_LEARNT.search(name) or array.dtype not in FUSED_DTYPES:
            continue
        if length % packing.group_size:
            notes.append(f"{name} stays dense: {length} is no multiple of {packing.group_size}.")
        else:
            packed[identity(array)] = Packed.of(array, packing, matrices, transposed=transposed)
    return [_with_packed(traced, packed) for traced in traces], notes


def _with_packed(traced: Traced, packed: Mapping[Hashable, Packed]) -> Traced:
    paths = dict(traced.captured_paths)
    for known_as in packed.keys() & paths.keys():
        parts = zip(packed[known_as].shared_parts, PARTS, strict=False)
        paths |= {identity(part): (*paths[known_as], key) for part, key in parts}
    return _retraced(traced, {key: node.__jax_array__ for key, node in packed.items()}, paths)


def with_transposes_traced(traced: Traced) -> Traced:
    """NumPy computes `w.T` before JAX sees it. The export should hold, and name, `w` itself."""
    unnamed = (x for x in traced.jaxpr.consts if identity(x) not in traced.captured_paths)
    originals = {
        identity(x): np.asarray(x).T
        for x in unnamed
        if not isinstance(x, jax.Array) and np.ndim(x) == 2
    }
    found = captured_paths(traced.fn, set(map(identity, originals.values())))
    made = {
        key: functools.partial(jnp.transpose, x)
        for key, x in originals.items()
        if identity(x) in found
    }
    return _retraced(traced, made, traced.captured_paths | found)


def _retraced(
    traced: Traced, made: Mapping[Hashable, Callable[[], Any]], paths: dict[Hashable, KeyPath]
) -> Traced:
    """The function with some of its constants computed from others, which are at `paths`."""
    closed = traced.jaxpr
    if made.keys().isdisjoint(map(identity, closed.consts)):
        return traced

    def call(*arrays: Any) -> Any:
        constants = [made[identity(x)]() if identity(x) in made else x for x in closed.consts]
        return jax.core.eval_jaxpr(closed.jaxpr, constants, *arrays)

    jaxpr = jax.make_jaxpr(call)(*map(abstract, closed.in_avals))
    return dataclasses.replace(traced, jaxpr=jaxpr, known_paths=paths)


def layer_candidates(lowered: Sequence[Lowered], excluded: Collection[str]) -> list[Candidate]:
    """The weights that every entry point reads as a layer would, and in no other way."""
    found: dict[str, set[Candidate]] = defaultdict(set)
    owners: dict[str, set[tuple[str, int]]] = defaultdict(set)
    refused = set(excluded)
    for each in lowered:
        with working_on(each.module):
            names, uses = each.names(), layer_uses(each.module)
            refused.update(names[value] for value in other_uses(each.module, uses))
        for use in uses:
            parts = tuple(names[part] for part in use.parts)
            bias = None if use.bias is None else names[use.bias]
            found[parts[0]].add(Candidate(use.role, parts, bias))
            for place, name in [*enumerate(parts), *[(-1, bias)] * (bias is not None)]:
                owners[str(name)].add((parts[0], place))
    refused.update(name for name, its in owners.items() if len(its) > 1 or _NOT_LEARNT.search(name))
    # A table that a program has quantised for itself has its scales looked up beside it.
    looked_up = (
        name for name, uses in found.items() if any(u.role.kind == "embedding" for u in uses)
    )
    refused.update(name for name in looked_up if name.endswith(("scale", "scales")))
    agreed = (_agreed(uses, refused) for uses in found.values())
    return [each for each in agreed if each is not None and refused.isdisjoint(each.parts)]


def _agreed(uses: set[Candidate], refused: Collection[str]) -> Candidate | None:
    if any(use.role.kind == "embedding" for use in uses):
        # A tied head multiplies by the table's transpose.
        uses = {
            Candidate(
                role._replace(kind="embedding") if role.kind == "linear" else role, parts, None
            )
            for role, parts, _ in uses
        }
    first, *others = uses
    if any(other[:2] != first[:2] for other in others):
        return None
    if others or first.bias in refused:
        return first._replace(bias=None) if first.role.kind == "linear" else None
    return first


def mark(lowered: Lowered, tree: Node) -> None:
    """Says in the module which of its weights are in the layers of `tree`."""
    marks: dict[str, str] = {}
    for _, layer in leaves_of(tree):
        if isinstance(layer, Layer):
            marks[next(iter(layer.members.values())).name] = layer.role.kind
            if layer.bias is not None:
                marks[layer.members[layer.bias].name] = "bias"
    with working_on(lowered.module):
        found = {n: marks[name] for n, name in enumerate(lowered.weights) if name in marks}
        mark_layers(lowered.module, found)
