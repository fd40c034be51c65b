"""A jaxpr that runs on MLX, and the computations that JAX's transformations derive from it."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from ..compiler import Options
from ..runtime.arrays import to_mlx
from ..runtime.executable import Executable
from .arguments import abstract, merge
from .building import build
from .packed import viewed_part
from .tracing import Lowering, lower_jaxpr


class _Moved:
    """Keeps a JAX array alive beside its copy, so that its id stays its own."""

    def __init__(self, array: jax.Array) -> None:
        self.array, self.copy = array, to_mlx(array)


# Functions that close over the same weights, and one function at many shapes, share one copy.
_moved: weakref.WeakValueDictionary[int, _Moved] = weakref.WeakValueDictionary()


class Linearized(NamedTuple):
    """`forward` gives the results and then residuals; `linear` takes those and then tangents."""

    forward: "Computation"
    linear: "Computation"
    has_tangent: list[bool]


class Computation:
    def __init__(
        self, jaxpr: Any, name: str, options: Options, lower: Callable[[], Lowering] | None = None
    ) -> None:
        self.jaxpr, self.name, self._options = jaxpr, name, options
        self.lower = lower or functools.partial(lower_jaxpr, jaxpr, name)
        self._derived: dict[Hashable, Any] = {}
        self._weights: list[_Moved] = []

    def __repr__(self) -> str:
        return self.name

    @functools.cached_property
    def executable(self) -> Executable:
        module, host = self.lower()
        host = host._replace(constants=list(map(self._shared, host.constants)))
        return build(module, self._options, host)

    def like(self, jaxpr: Any, suffix: str) -> "Computation":
        return Computation(jaxpr, f"{self.name}_{suffix}", self._options)

    def linearized(self, varies: tuple[bool, ...]) -> Linearized:
        """The derivative with respect to the arguments marked in `varies`."""
        return self._once(self._linearize, varies)

    def transposed(self, is_linear: tuple[bool, ...]) -> "Computation":
        """Takes the other arguments and then the cotangents; gives those of the linear ones."""
        return self._once(self._transpose, is_linear)

    def batched(
        self, axes: tuple[int | None, ...], size: int, axis_name: Hashable
    ) -> tuple["Computation", list[int | None]]:
        """The computation mapped over `axes`, and the mapped axis of each result."""
        return self._once(self._batch, axes, size, axis_name)

    def _linearize(self, varies: tuple[bool, ...]) -> Linearized:
        has_tangent = [
            core.primal_dtype_to_tangent_dtype(x.dtype) != jax.dtypes.float0
            for x in self.jaxpr.out_avals
        ]

        def forward(*arguments: Any) -> Any:
            def of_varying(*varying: Any) -> Any:
                results = self.apply(merge(varies, varying, _pick(arguments, varies, False)))
                return _pick(results, has_tangent, True), results

            _, pushforward, results = jax.linearize(
                of_varying, *_pick(arguments, varies, True), has_aux=True
            )
            return results, pushforward

        traced, (_, pushforward) = jax.make_jaxpr(forward, return_shape=True)(
            *map(abstract, self.jaxpr.in_avals)
        )
        residuals = traced.out_avals[len(has_tangent) :]
        structure: Any = jax.tree.structure(pushforward)
        linear = self._trace(
            lambda *xs: structure.unflatten(xs[: len(residuals)])(*xs[len(residuals) :]),
            [*residuals, *_pick(self.jaxpr.in_avals, varies, True)],
            "jvp",
        )
        return Linearized(Computation(traced, self.name, self._options), linear, has_tangent)

    def _transpose(self, is_linear: tuple[bool, ...]) -> "Computation":
        fixed, linear = (_pick(self.jaxpr.in_avals, is_linear, side) for side in (False, True))

        def transposed(*arguments: Any) -> Any:
            pullback = jax.linear_transpose(
                lambda *xs: self.apply(merge(is_linear, xs, arguments)), *map(abstract, linear)
            )
            return pullback(list(arguments[len(fixed) :]))

        return self._trace(transposed, [*fixed, *self.jaxpr.out_avals], "transpose")

    def _batch(
        self, axes: tuple[int | None, ...], size: int, axis_name: Hashable
    ) -> tuple["Computation", list[int | None]]:
        out_axes = [0 if varies else None for varies in _dependent(self.jaxpr.jaxpr, axes)]
        mapped = jax.vmap(self.apply, (list(axes),), out_axes, axis_name, size)
        avals = [
            x if axis is None else core.unmapped_aval(size, axis, x)
            for x, axis in zip(self.jaxpr.in_avals, axes, strict=True)
        ]
        return self._trace(lambda *xs: mapped(list(xs)), avals, "vmap"), out_axes

    def apply(self, arguments: Sequence[Any]) -> list[Any]:
        return list(core.jaxpr_as_fun(self.jaxpr)(*arguments))

    def _trace(self, fn: Callable[..., Any], avals: Sequence[Any], suffix: str) -> "Computation":
        return self.like(jax.make_jaxpr(fn)(*map(abstract, avals)), suffix)

    def _once(self, derive: Callable[..., Any], *arguments: Hashable) -> Any:
        key = derive.__name__, arguments
        if key not in self._derived:
            self._derived[key] = derive(*arguments)
        return self._derived[key]

    def _shared(self, constant: Any) -> Any:
        if isinstance(constant, np.ndarray):
            # Any other may have changed since it was last moved.
            return constant if (part := viewed_part(constant)) is None else part
        moved = _moved.get(id(constant)) or _moved.setdefault(id(constant), _Moved(constant))
        self._weights.append(moved)
        return moved.copy


def _pick(items: Sequence[Any], marks: Sequence[bool], mark: bool) -> list[Any]:
    return [item for item, its_mark in zip(items, marks, strict=True) if its_mark == mark]


def _dependent(jaxpr: Any, axes: Sequence[int | None]) -> list[bool]:
    """Which results may differ along the mapped axis. `axis_index` does, by way of an effect."""
    found = {x for x, axis in zip(jaxpr.invars, axes, strict=True) if axis is not None}

    def is_found(x: Any) -> bool:
        return isinstance(x, core.Var) and x in found

    for equation in jaxpr.eqns:
        if equation.effects or any(map(is_found, equation.invars)):
            found.update(equation.outvars)
    return list(map(is_found, jaxpr.outvars))
