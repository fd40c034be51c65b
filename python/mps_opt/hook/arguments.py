"""Splits the arguments of a call into the arrays that are traced and the values that are not."""

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..errors import ArgumentError, DonatedError, UnsupportedError
from ..runtime.arrays import WeakArray, is_mlx, numpy_dtype
from ..runtime.donation import Donated

PYTHON_SCALARS = (bool, int, float, complex)
NO_OUTER_REFS = (
    "a jax.Ref from outside the function cannot be changed in place on MLX; "
    "pass its value, and return the new one"
)


class Selection(NamedTuple):
    """Some parameters of a function, by position and by name."""

    positions: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        fn: Callable[..., Any],
        positions: int | Iterable[int] | None,
        names: str | Iterable[str] | None,
    ) -> "Selection":
        """Given only positions or only names, finds the others in the signature like jax.jit."""
        by_position = (positions,) if isinstance(positions, int) else tuple(positions or ())
        by_name = (names,) if isinstance(names, str) else tuple(names or ())
        if not (by_position or by_name):
            return cls()
        try:
            parameters = list(inspect.signature(fn).parameters.values())
        except (TypeError, ValueError):
            return cls(by_position, by_name)
        _check_selection(parameters, by_position, by_name)
        either = {i: p.name for i, p in enumerate(parameters) if p.kind == p.POSITIONAL_OR_KEYWORD}
        if positions is None:
            by_position = tuple(i for i, name in either.items() if name in by_name)
        if names is None:
            by_name = tuple(name for i, name in either.items() if i in by_position)
        return cls(by_position, by_name)

    def keys(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[int | str]:
        """The selected positions and names that a call really passes."""
        count = len(args)
        passed = [i % count for i in self.positions if -count <= i < count]
        return [*passed, *(name for name in self.names if name in kwargs)]


def _check_selection(
    parameters: list[inspect.Parameter], positions: tuple[int, ...], names: tuple[str, ...]
) -> None:
    kinds = {p.kind for p in parameters}
    count = sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    for position in positions:
        if inspect.Parameter.VAR_POSITIONAL not in kinds and not -count <= position < count:
            raise ValueError(f"the function has no argument {position}: it takes {count}")
    for name in names:
        if inspect.Parameter.VAR_KEYWORD not in kinds and all(p.name != name for p in parameters):
            raise ValueError(f"the function has no argument named '{name}'")


Statics = tuple[tuple[int | str, type, Any], ...]


def take_statics(
    static: Selection, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Statics, tuple[Any, ...], dict[str, Any]]:
    """The static arguments, and the call with `None` in their places.

    Each comes with its type, because 1, 1.0 and True are equal and trace differently.
    """
    args, kwargs, taken = list(args), dict(kwargs), []
    for key in static.keys(args, kwargs):
        holder: Any = args if isinstance(key, int) else kwargs
        taken.append((key, type(holder[key]), holder[key]))
        holder[key] = None
    return tuple(taken), tuple(args), kwargs


def selected_leaves(selection: Selection, args: Sequence[Any], kwargs: dict[str, Any]) -> list[int]:
    """The positions, among the leaves of `(args, kwargs)`, of those in the selected arguments."""
    tree: Any = jax.tree.structure((args, kwargs))
    by_position, by_name = tree.unflatten(range(tree.num_leaves))
    keys = selection.keys(args, kwargs)
    return jax.tree.leaves([(by_position if isinstance(k, int) else by_name)[k] for k in keys])


def merge(marks: Sequence[bool], marked: Iterable[Any], others: Iterable[Any]) -> list[Any]:
    """Interleaves two sequences: the next of `marked` where the mark is set, else of `others`."""
    sources = iter(others), iter(marked)
    return [next(sources[mark]) for mark in marks]


def traced_leaves(call: Any) -> list[bool]:
    """Which leaves are traced: arrays, and Python numbers outside Equinox modules.

    The rest, such as the activation function or the dropout flag in a model, are static.
    """
    module = getattr(sys.modules.get("equinox"), "Module", ())
    traced: list[bool] = []
    for node in jax.tree.leaves(call, is_leaf=lambda node: isinstance(node, module)):
        if isinstance(node, module):
            traced += map(is_array, jax.tree.leaves(node))
        else:
            traced.append(is_array(node) or isinstance(node, PYTHON_SCALARS))
    return traced


def check_leaves(call: Any) -> None:
    """Refuses the leaves that can be neither traced nor safely static."""
    if Donated in map(type, jax.tree.leaves(call)):
        raise DonatedError("an argument was donated to an earlier call")
    module = getattr(sys.modules.get("equinox"), "Module", ())
    for node in jax.tree.leaves(call, is_leaf=lambda node: isinstance(node, module)):
        for leaf in itertools.filterfalse(is_array, jax.tree.leaves(node)):
            name = type(leaf).__name__
            if isinstance(leaf, jax.Ref):
                raise UnsupportedError(NO_OUTER_REFS)
            if not isinstance(leaf, Hashable):
                raise ArgumentError(f"a {name} is neither an array nor hashable")
            if leaf is node and _may_change_unseen(leaf):
                raise ArgumentError(
                    f"a {name} is not an array, and a change to it would go unnoticed; "
                    "register it as a pytree, or name it in static_argnums"
                )


def _may_change_unseen(leaf: Any) -> bool:
    """Whether it is an object, other than a function or a class, that only equals itself."""
    is_code = callable(leaf) and (hasattr(leaf, "__name__") or isinstance(leaf, functools.partial))
    return type(leaf).__hash__ is object.__hash__ and not is_code


def is_array(leaf: Any) -> bool:
    return is_mlx(leaf) or isinstance(
        leaf, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct
    )


def is_key(value: Any) -> bool:
    """Whether an array or an abstract value holds typed PRNG keys."""
    dtype = getattr(value, "dtype", None)
    return not is_mlx(value) and jax.dtypes.issubdtype(dtype or np.int32, jax.dtypes.prng_key)


def abstract(leaf: Any) -> jax.ShapeDtypeStruct:
    """The type that JAX gives a leaf."""
    if is_mlx(leaf):
        dtype = jax.dtypes.canonicalize_dtype(numpy_dtype(leaf))
        leaf = jax.ShapeDtypeStruct(leaf.shape, dtype, weak_type=type(leaf) is WeakArray)
    aval = leaf if isinstance(leaf, jax.core.ShapedArray) else jax.typeof(leaf)
    # Under a mesh with explicit axes, the sharding is part of the type.
    sharding = aval.sharding if any(aval.sharding.spec) else None
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=sharding, weak_type=aval.weak_type)
