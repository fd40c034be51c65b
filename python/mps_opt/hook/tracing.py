"""From a JAX function and its arguments to a StableHLO module."""

import contextvars
import functools
import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import source_info_util
from jax.tree_util import GetAttrKey, KeyPath, PyTreeDef
from jaxlib.mlir import ir

from ..errors import UnsupportedError
from ..ir.ops import operations
from ..reading.reader import read_module
from ..runtime.executable import Host
from .arguments import (
    NO_OUTER_REFS,
    Selection,
    Statics,
    abstract,
    merge,
    take_statics,
    traced_leaves,
)
from .captured import captured_paths, identity, parameter_names
from .context import tracing_for_mlx
from .internals import export_for_cpu, host_of, lower_for_cpu
from .packed import PARTS, unpacked
from .pivots import lower_permutation

# Closed-over arrays up to this many elements stay in the module, where patterns can read them.
LARGEST_EMBEDDED_CONSTANT = 16
# Newer versions of JAX have several kinds of inlining.
_INLINE = getattr(getattr(jax, "Inline", None), "JAX_EARLY", True)
# JAX does not inline a jit with explicit shardings, however often it is asked.
_MAX_JIT_DEPTH = 8
_OWN_RULES = {jax.lax.linalg.lu_pivots_to_permutation_p: lower_permutation}
_MLX_IS_NOT_TRACED = (
    "JAX cannot trace an MLX array that a function closes over. Pass it as an argument, or close "
    "over mps_opt.to_jax(array), which is moved to MLX once."
)


_lowering_for_mlx = contextvars.ContextVar("lowering_for_mlx", default=False)

# The location of an op is then the user's line, and never one of ours.
source_info_util.register_exclusion(os.path.dirname(__file__))


class Lowering(NamedTuple):
    """@main takes the host's tokens, then its constants, then the function's arguments."""

    module: ir.Module
    host: Host

    @property
    def constants(self) -> Sequence[Any]:
        return self.host.constants

    @property
    def callbacks(self) -> Sequence[Callable[..., Any]]:
        return self.host.callbacks


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True)
class _Static:
    """Carries what is not traced past JAX, in a tree's structure. Unflattening unwraps it."""

    value: Any

    def tree_flatten(self) -> tuple[tuple[()], Any]:
        return (), self.value

    @staticmethod
    def tree_unflatten(value: Any, _: Any) -> Any:
        return value


@dataclass
class Traced:
    """A function traced for one set of argument types.

    `in_tree` is the structure of `(args, kwargs)` with `None` for static arguments, and
    `is_traced` says which of its leaves reach the module. PRNG keys travel as their uint32 data.
    """

    fn: Callable[..., Any]
    stage: Any
    jaxpr: Any
    in_tree: PyTreeDef
    is_traced: list[bool]
    out_tree: PyTreeDef
    statics: Statics
    # Whether even small float arrays are kept out of the module, if the function names them.
    hoists_all_weights: bool = False
    # Where the weights are kept, if `jaxpr` has others than `fn`.
    known_paths: dict[Hashable, KeyPath] | None = None

    @property
    def name(self) -> str:
        return _name_of(self.fn)

    @functools.cached_property
    def lowering(self) -> Lowering:
        """The module, with debug locations, and closed-over arrays as its leading arguments."""
        hoisted = [i for i, x in enumerate(self.jaxpr.consts) if self._is_hoisted(x)]
        if hoisted or is_symbolic(self.jaxpr):
            return lower_jaxpr(self.jaxpr, self.name, hoisted)
        return _lower(self.stage)

    def _is_hoisted(self, constant: Any) -> bool:
        is_large = np.size(constant) > LARGEST_EMBEDDED_CONSTANT
        if not self.hoists_all_weights or np.size(constant) <= 1:
            return is_large
        if identity(constant) in self.captured_paths:
            is_part = self.captured_paths[identity(constant)][-1] in PARTS
            return is_large or is_part or jax.dtypes.issubdtype(constant.dtype, np.inexact)
        # A mask that was made while tracing is no weight, and patterns want to read it.
        return is_large and constant.dtype != np.bool_

    def named_arguments(self) -> list[tuple[str, Any]]:
        """Each argument by the name of its parameter, with its leaves numbered."""
        args, kwargs = self.in_tree.unflatten(range(self.in_tree.num_leaves))
        return [*zip(parameter_names(self.fn, len(args)), args, strict=True), *kwargs.items()]

    def argument_paths(self) -> list[KeyPath]:
        """A path for each traced leaf, which starts with the name of its parameter."""
        named = self.named_arguments()
        paths = {i: path for name, tree in named for path, i in _paths(name, tree)}
        return [paths[i] for i, traced in enumerate(self.is_traced) if traced]

    def result_paths(self) -> list[KeyPath]:
        marks = [np.empty(0) for _ in range(self.out_tree.num_leaves)]
        found = jax.tree.leaves_with_path(self.out_tree.unflatten(marks))
        return [path for path, leaf in found if isinstance(leaf, np.ndarray)]

    def constant_paths(self) -> list[KeyPath | None]:
        """Where the function keeps each of `lowering.constants`, if that can be found."""
        return [self.captured_paths.get(identity(x)) for x in self.lowering.constants]

    @functools.cached_property
    def captured_paths(self) -> dict[Hashable, KeyPath]:
        return self.known_paths or captured_paths(self.fn, set(map(identity, self.jaxpr.consts)))


def trace(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    static: Selection = Selection(),  # noqa: B008
    *,
    hoists_all_weights: bool = False,
) -> Traced:
    """Traces `fn(*args, **kwargs)`. Leaves may be JAX, NumPy or MLX arrays, or only their types."""
    statics, args, kwargs = take_statics(static, args, kwargs or {})
    in_tree, is_traced = jax.tree.structure((args, kwargs)), traced_leaves((args, kwargs))
    types, named_types = _with_statics_hidden((list(args), kwargs), abstract)
    for key, _, value in statics:
        (types if isinstance(key, int) else named_types)[key] = _Static(value)

    # With the name and signature of `fn`, JAX's own errors point at the user's function.
    @functools.wraps(fn, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = unpacked((args, kwargs))
        return _with_statics_hidden(fn(*args, **kwargs), lambda array: array)

    call.__name__ = _name_of(fn)
    try:
        with tracing_for_mlx(True):
            stage = jax.jit(call, keep_unused=True).trace(*types, **named_types)
            jaxpr = stage.jaxpr
            outer = [*jaxpr.jaxpr.constvars, *jaxpr.jaxpr.invars]
            if any(isinstance(x.aval, jax.ref.AbstractRef) for x in outer):
                raise UnsupportedError(NO_OUTER_REFS)
            if len(jaxpr.in_avals) != sum(is_traced):
                # `fn` closes over tracers. jax.jit hides them among the arguments; this lists them.
                jaxpr = jax.make_jaxpr(call)(*types, **named_types)
    except (TypeError, ValueError) as error:
        if "mlx.core.array" in str(error):
            error.add_note(_MLX_IS_NOT_TRACED)
        raise
    jaxpr = _with_inner_weights(jaxpr, 0 if hoists_all_weights else LARGEST_EMBEDDED_CONSTANT)
    return Traced(fn, stage, jaxpr, in_tree, is_traced, stage.out_tree, statics, hoists_all_weights)


def _with_inner_weights(jaxpr: Any, largest_embedded: int) -> Any:
    """Inlines each `jax.jit` that closes over arrays, which JAX would write into the module."""
    known: dict[int, bool] = {}

    def has_weights(eqn: Any) -> bool:
        if eqn.primitive.name != "jit":
            return False
        inner = eqn.params["jaxpr"]
        if id(inner) not in known:
            holds = any(np.size(x) > largest_embedded for x in inner.consts)
            known[id(inner)] = holds or any(map(has_weights, inner.eqns))
        return known[id(inner)]

    for _ in range(_MAX_JIT_DEPTH):
        if not any(map(has_weights, jaxpr.eqns)):
            break
        eqns = [
            eqn.replace(params=eqn.params | {"inline": _INLINE}) if has_weights(eqn) else eqn
            for eqn in jaxpr.eqns
        ]
        call = functools.partial(jax.core.eval_jaxpr, jaxpr.jaxpr.replace(eqns=eqns), jaxpr.consts)
        jaxpr = jax.make_jaxpr(call)(*map(abstract, jaxpr.in_avals))
        known.clear()
    return jaxpr


def _with_statics_hidden(tree: Any, convert: Callable[[Any], Any]) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    marked = zip(leaves, traced_leaves(tree), strict=True)
    return jax.tree.unflatten(structure, [convert(x) if keep else _Static(x) for x, keep in marked])


def with_constants_as_arguments(jaxpr: Any, positions: Sequence[int]) -> Callable[..., Any]:
    """A function of the constants at `positions` and then the jaxpr's own arguments."""
    chosen = set(positions)
    marks = [i in chosen for i in range(len(jaxpr.consts))]
    kept = [x for i, x in enumerate(jaxpr.consts) if i not in chosen]
    code = jaxpr.jaxpr

    def call(*arrays: Any) -> Any:
        return jax.core.eval_jaxpr(code, merge(marks, arrays, kept), *arrays[len(chosen) :])

    return call


def lower_jaxpr(
    jaxpr: Any, name: str, hoisted: Sequence[int] | None = None, **shardings: Any
) -> Lowering:
    """`hoisted` says which constants become arguments. By default the large ones do."""
    if hoisted is None:
        hoisted = [i for i, x in enumerate(jaxpr.consts) if np.size(x) > LARGEST_EMBEDDED_CONSTANT]
    constants = [jaxpr.consts[i] for i in hoisted]
    call = with_constants_as_arguments(jaxpr, hoisted)
    call.__name__ = name
    types, jitted = (
        list(map(abstract, [*constants, *jaxpr.in_avals])),
        jax.jit(call, keep_unused=True, **shardings),
    )
    module, host = _lower(jitted.trace(*types))
    if is_symbolic(jaxpr):
        if host.callbacks:
            raise UnsupportedError(f"{name} calls back into Python, which needs fixed shapes")
        module, host = _exported(jitted, types, module), Host()
    return Lowering(module, host._replace(constants=[*host.constants, *constants]))


def is_symbolic(jaxpr: Any) -> bool:
    return any(jax.export.is_symbolic_dim(size) for x in jaxpr.in_avals for size in x.shape)


def _exported(jitted: Any, types: Sequence[Any], lowered: ir.Module) -> ir.Module:
    """Only an export says how the symbols follow from the shapes, and what they must satisfy."""
    calls = (op for op in operations(lowered.operation) if op.name == "stablehlo.custom_call")
    targets = {op.attributes["call_target_name"].value for op in calls}
    unchecked = list(map(jax.export.DisabledSafetyCheck.custom_call, sorted(targets)))
    token = _lowering_for_mlx.set(True)
    try:
        exported = export_for_cpu(jitted, unchecked)(*types)
    finally:
        _lowering_for_mlx.reset(token)
    return read_module(exported)


def is_lowering_for_mlx() -> bool:
    return _lowering_for_mlx.get()


def _lower(stage: Any) -> Lowering:
    token = _lowering_for_mlx.set(True)
    try:
        lowered = lower_for_cpu(stage, _OWN_RULES)
    finally:
        _lowering_for_mlx.reset(token)
    return Lowering(lowered.compiler_ir("stablehlo"), host_of(lowered))


def _name_of(fn: Any) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return getattr(fn, "__name__", type(fn).__name__)


def _paths(name: str, tree: Any) -> list[tuple[KeyPath, Any]]:
    return [((GetAttrKey(name), *path), leaf) for path, leaf in jax.tree.leaves_with_path(tree)]
