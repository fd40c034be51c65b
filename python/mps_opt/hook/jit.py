"""`mps_opt.jit`: `jax.jit`, on MLX."""

import functools
import itertools
import operator
import time
import types
import weakref
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import Any, overload

import jax
import mlx.core as mx
from jax.tree_util import tree_flatten

from .. import settings
from ..compiler import Options
from ..errors import ArgumentError, UnsupportedError
from ..runtime import donation, threads, watching
from ..runtime.arrays import is_mlx, weakened
from ..runtime.executable import Executable
from ..runtime.pacing import within_plan
from ..targets.selection import resolve_target
from . import nans, primitive
from .arguments import (
    Selection,
    abstract,
    check_leaves,
    selected_leaves,
    take_statics,
    traced_leaves,
)
from .computation import Computation
from .context import tracing_for_mlx
from .describing import Description, code_of
from .internals import register_cache, trace_context, trace_state_clean
from .stages import Compiled, Lowered
from .tracing import Traced, trace, with_constants_as_arguments
from .transfer import (
    as_argument,
    as_host_results,
    as_jax_results,
    mlx_can_hold,
    to_jax,
    to_jax_value,
    to_mlx,
)

Positions = int | Iterable[int] | None
Names = str | Iterable[str] | None

# The options of jax.jit that change no result on one device.
_HINTS = (
    "backend",
    "compiler_options",
    "device",
    "in_shardings",
    "inline",
    "keep_unused",
    "out_shardings",
)

_shape_and_dtype = operator.attrgetter("shape", "dtype")
_uses = itertools.count()


@overload
def jit(fn: Callable[..., Any], /, **options: Any) -> "Jitted": ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], "Jitted"]: ...
def jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles `fn` to MLX, once for each set of argument types. Also a decorator.

    It takes pytrees of JAX, NumPy or MLX arrays. It returns JAX arrays, or MLX arrays when any
    argument is one. `static_argnums`, `static_argnames`, `donate_argnums` and `donate_argnames`
    are those of `jax.jit`; `optimize` and `target` are those of `mps_opt.compile`.
    """
    return functools.partial(Jitted, **options) if fn is None else Jitted(fn, **options)


def _check_hints(hints: dict[str, Any]) -> None:
    for name, value in hints.items():
        if name not in _HINTS:
            raise TypeError(f"mps_opt.jit got an unexpected keyword argument '{name}'")
        if any(getattr(x, "num_devices", 1) > 1 for x in jax.tree.leaves(value)):
            raise UnsupportedError(
                f"{name} spans several devices; use jax.jit on the mlx platform, or export"
            )


class Jitted:
    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        static_argnums: Positions = None,
        static_argnames: Names = None,
        donate_argnums: Positions = None,
        donate_argnames: Names = None,
        optimize: bool = True,
        target: str = "auto",
        placement: str | None = None,
        **hints: Any,
    ) -> None:
        _check_hints(hints)
        if not callable(fn):
            raise TypeError(f"mps_opt.jit takes a function, not a {type(fn).__name__}")
        resolve_target(target)
        functools.update_wrapper(self, fn, updated=())
        placement = settings.placement(placement, "auto")
        self._fn, self._options = fn, Options(optimize, target, placement=placement)
        self.static = Selection.of(fn, static_argnums, static_argnames)
        self._donated = Selection.of(fn, donate_argnums, donate_argnames)
        self._has_statics = any(self.static)
        self._layouts: dict[Hashable, _Layout] = {}
        # Most functions see one layout. A match with it is twice as quick as a look-up.
        self._only: _Layout | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if jax.config.jax_disable_jit:
            return self._call_in_jax(args, kwargs)
        leaves, layout, others = self._look_up(args, kwargs)
        if not trace_state_clean():
            return self._specialize(args, kwargs, leaves, layout, others).bind(
                layout.traced(leaves)
            )
        # Like JAX, it donates nothing that it may need for a second run.
        checks_nans = nans.are_wanted()
        viewed = None
        if layout.donated and not checks_nans:
            viewed = donation.viewed_among(leaves, layout.donated)
        # The types of MLX arrays are slow to read, and the executable checks them anyway.
        special = layout.latest.get(others)
        if special is None or (results := special.try_run(leaves, viewed)) is None:
            special = self._specialize(args, kwargs, leaves, layout, others, will_run=True)
            layout.latest[others] = special
            results = special.run(leaves, viewed)
        special.last_use = next(_uses)
        if checks_nans:
            nans.check(results, special.computation.name, lambda: self._call_in_jax(args, kwargs))
        return special.package(results)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Traces the function for these arguments, which may be `jax.ShapeDtypeStruct`s."""
        leaves, layout, others = self._look_up(args, kwargs)
        special = self._specialize(args, kwargs, leaves, layout, others)
        statics, args, kwargs = take_statics(self.static, args, kwargs)
        given_up = set(selected_leaves(self._donated, args, kwargs))
        donated = [position in given_up for position in layout.positions]
        compiled = Compiled(self, special.computation, statics, special.at_any_size)
        return Lowered(special.computation, special.options, compiled, donated)

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        """The types of the results, as `jax.ShapeDtypeStruct`s."""
        return self._specialize(args, kwargs, *self._look_up(args, kwargs)).result_types()

    def clear_cache(self) -> None:
        self._layouts, self._only = {}, None

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<mps_opt.jit of {self._fn!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_layouts": {}, "_only": None}

    def _call_in_jax(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        results = self._fn(*to_jax(args), **to_jax(kwargs))
        in_mlx = trace_state_clean() and any(map(is_mlx, jax.tree.leaves((args, kwargs))))
        return to_mlx(results) if in_mlx else results

    def _look_up(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], "_Layout", Hashable]:
        """The leaves, their layout, and a key for all that is not an MLX array among them."""
        if (only := self._only) and (leaves := only.leaves_if_same(args, kwargs)) is not None:
            return leaves, only, only.key_of_others(leaves)
        statics: Hashable = ()
        if self._has_statics:
            statics, args, kwargs = take_statics(self.static, args, kwargs)
        leaves, tree = tree_flatten((args, kwargs))
        key = tree, statics, tuple(map(type, leaves)), trace_context()
        try:
            layout = self._layouts.get(key)
        except TypeError as error:
            raise ArgumentError(f"a static argument must be hashable: {error}") from None
        if layout is None:
            layout = self._layouts[key] = _Layout(args, kwargs, self._donated)
            self._only = layout if len(self._layouts) == 1 and not self._has_statics else None
        return leaves, layout, layout.key_of_others(leaves)

    def _specialize(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        leaves: list[Any],
        layout: "_Layout",
        others: Hashable,
        will_run: bool = False,
    ) -> "_Specialized":
        key = others, tuple(_shape_and_dtype(leaves[i]) for i in layout.in_mlx)
        special = layout.known.get(key)
        if special is None:
            started = time.perf_counter()
            traced = trace(self._fn, args, kwargs, self.static)
            special = _Specialized(traced, layout, self._options, leaves)
            if (watcher := watching.current) is not None and not tracing_for_mlx.value:
                if will_run:
                    _ = special.computation.executable
                given, earlier = special.description.arguments, self._known_arguments()
                watcher.compiled(traced.name, code_of(self._fn), given, started, earlier)
            # A tracer that the function closes over is good for this call only.
            if not special.captured:
                special = layout.known.setdefault(key, special)
                self._forget_least_used()
        return special

    def _known_arguments(self) -> list[watching.Arguments]:
        layouts = list(self._layouts.values())
        return [x.description.arguments for layout in layouts for x in list(layout.known.values())]

    def _forget_least_used(self) -> None:
        _with_caches.add(self)
        known = [
            (special.last_use, layout_key, layout, key)
            for layout_key, layout in list(self._layouts.items())
            for key, special in list(layout.known.items())
        ]
        known.sort(key=operator.itemgetter(0))
        for _, layout_key, layout, key in known[: -settings.variant_limit()]:
            layout.forget(key)
            if not layout.known:
                self._layouts.pop(layout_key, None)
                self._only = None


class _Caches(weakref.WeakSet[Jitted]):
    """What `jax.clear_caches()` finds."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def cache_clear(self) -> None:
        for jitted in list(self):
            jitted.clear_cache()


_with_caches = _Caches()
register_cache(_with_caches, "mps_opt.jit")


class _Layout:
    """What follows from the structure of a call and the classes of its leaves."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], donated: Selection) -> None:
        check_leaves((args, kwargs))
        leaves = jax.tree.leaves((args, kwargs))
        self._tree: Any = jax.tree.structure((args, kwargs))
        self._classes, self._context = list(map(type, leaves)), trace_context()
        is_traced = traced_leaves((args, kwargs))
        self.in_mlx = [i for i, x in enumerate(leaves) if is_mlx(x)]
        self.positions = [i for i, traced in enumerate(is_traced) if traced]
        self.donated = [i for i in selected_leaves(donated, args, kwargs) if is_mlx(leaves[i])]
        self._static = [i for i, traced in enumerate(is_traced) if not traced]
        self._foreign = [i for i in self.positions if not is_mlx(leaves[i])]
        self.known: dict[Hashable, _Specialized] = {}
        self.latest: dict[Hashable, _Specialized] = {}

    def forget(self, key: Any) -> None:
        if self.known.pop(key, None) is self.latest.get(key[0]):
            self.latest.pop(key[0], None)

    def leaves_if_same(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        """Slow where the structure differs, since JAX then prints the arguments."""
        try:
            leaves = self._tree.flatten_up_to((args, kwargs))
        except (RuntimeError, TypeError, ValueError):
            return None
        is_same = list(map(type, leaves)) == self._classes and trace_context() == self._context
        return leaves if is_same else None

    def traced(self, leaves: list[Any]) -> list[Any]:
        return [leaves[i] for i in self.positions] if self._static else leaves

    def key_of_others(self, leaves: list[Any]) -> Hashable:
        if not (self._static or self._foreign):
            return ()
        return *[leaves[i] for i in self._static], *[jax.typeof(leaves[i]) for i in self._foreign]


class _Specialized:
    """The function at one set of argument types."""

    def __init__(
        self, traced: Traced, layout: _Layout, options: Options, leaves: list[Any]
    ) -> None:
        self.description = Description(traced, leaves, trace_context())
        jaxpr, self._layout, self._out_tree = traced.jaxpr, layout, traced.out_tree
        if layout.donated:
            options = options._replace(
                donated=tuple(map(set(layout.donated).__contains__, layout.positions))
            )
        outer = [i for i, x in enumerate(jaxpr.consts) if isinstance(x, jax.core.Tracer)]
        self.captured = [jaxpr.consts[i] for i in outer]
        if outer:
            opened = with_constants_as_arguments(jaxpr, outer)
            jaxpr = jax.make_jaxpr(opened)(*self.captured, *map(abstract, jaxpr.in_avals))
            self.computation = Computation(jaxpr, traced.name, options)
        else:
            self.computation = Computation(jaxpr, traced.name, options, lambda: traced.lowering)
        self.options, in_mlx = options, set(layout.in_mlx)
        avals = zip(layout.positions, traced.jaxpr.in_avals, strict=True)
        self._to_move = [(n, aval) for n, (i, aval) in enumerate(avals) if i not in in_mlx]
        self._for_jax = [
            (n, aval)
            for n, aval in enumerate(jaxpr.out_avals)
            if not (in_mlx and mlx_can_hold(aval))
        ]
        self._weak = [
            n
            for n, aval in enumerate(jaxpr.out_avals)
            if aval.weak_type and in_mlx and mlx_can_hold(aval)
        ]
        self.last_use = next(_uses)

    def try_run(self, leaves: list[Any], viewed: Container[int] | None) -> list[Any] | None:
        """None if the MLX arrays are of other types. Without `viewed`, nothing is donated."""
        arrays = self._layout.traced(leaves)
        if self._to_move:
            arrays = arrays.copy()
            for index, aval in self._to_move:
                arrays[index] = as_argument(arrays[index], aval)
        return self._hosted(arrays, leaves, viewed)

    def run(self, leaves: list[Any], viewed: Container[int] | None) -> list[Any]:
        """Also narrows the MLX arrays that are wider than JAX takes them to be."""
        avals = self.computation.jaxpr.in_avals
        results = self._hosted(
            list(map(as_argument, self._layout.traced(leaves), avals)), leaves, viewed
        )
        assert results is not None
        return results

    def _hosted(
        self, arrays: list[mx.array], leaves: list[Any], viewed: Container[int] | None
    ) -> list[Any] | None:
        executable = self.computation.executable  # JAX's settings belong to the caller's thread.
        if not executable.planned:
            return threads.hosted(self._launch, executable, arrays, leaves, viewed, reads=arrays)
        with within_plan(executable.planned):
            return threads.hosted(self._launch, executable, arrays, leaves, viewed, reads=arrays)

    def _launch(
        self,
        executable: Executable,
        arrays: list[mx.array],
        leaves: list[Any],
        viewed: Container[int] | None,
    ) -> list[Any] | None:
        """Gives MLX arrays that any thread may read, and NumPy views of those meant for JAX."""
        results: list[Any] | None
        call = None if watching.current is None else self._watched(executable, viewed is not None)
        run = executable.run_lazily if call is None else call.run
        if viewed is not None and executable.takes_over:
            counts = Counter(map(id, leaves))
            given = [leaves[i] for i in self._layout.donated if counts[id(leaves[i])] == 1]
            with donation.offering(given, viewed):
                results = run(tuple(arrays))
        else:
            results = run(tuple(arrays))
        if results is None:
            return None
        if viewed is not None:
            donation.release([leaves[i] for i in self._layout.donated], viewed)
        if call is not None:
            call.finish(results)
        if len(self._for_jax) < len(results):
            threads.publish(results)
        self._convert(results, as_host_results)
        return results

    def _watched(self, executable: Executable, donates: bool) -> watching.WatchedCall | None:
        return watching.call_of(
            executable,
            donated=[
                n for n, is_donated in enumerate(self.options.donated) if is_donated and donates
            ],
            names=self.description.names,
            moved=[n for n, _ in self._to_move],
        )

    def at_any_size(self, arrays: list[Any]) -> Any:
        """Runs a function that was traced for symbolic shapes."""
        moved = list(map(as_argument, arrays, self.computation.jaxpr.in_avals))
        if any(map(is_mlx, arrays)):
            threads.publish(results := self.computation.executable(*moved))
            return self._out_tree.unflatten(results)
        return self.package(self._hosted(moved, [], None) or [])

    def package(self, results: list[Any]) -> Any:
        self._convert(results, as_jax_results)
        for index in self._weak:
            weakened(results[index])
        return self._out_tree.unflatten(results)

    def _convert(self, results: list[Any], convert: Callable[..., list[Any]]) -> None:
        if self._for_jax:
            indices, avals = zip(*self._for_jax, strict=True)
            moved = convert([results[i] for i in indices], avals)
            for index, array in zip(indices, moved, strict=True):
                results[index] = array

    def bind(self, arrays: Sequence[Any]) -> Any:
        arguments = [*self.captured, *(to_jax_value(x) if is_mlx(x) else x for x in arrays)]
        if tracing_for_mlx.value:
            # The caller runs on MLX too. Traced into it, our weights are shared like its own.
            return self._out_tree.unflatten(self.computation.apply(arguments))
        return self._out_tree.unflatten(primitive.call(self.computation, arguments))

    def result_types(self) -> Any:
        return self._out_tree.unflatten(map(abstract, self.computation.jaxpr.out_avals))
