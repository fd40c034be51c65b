"""A call of `jit` in words, from which a profile says why the function was compiled again."""

import functools
import inspect
import reprlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import mlx.core as mx
import numpy as np
from jax.tree_util import keystr

from ..runtime.watching import Arguments
from .tracing import Traced

_HOMES = {mx.array: "", np.ndarray: " in NumPy", np.generic: " in NumPy", jax.Array: " in JAX"}


class Description:
    """Holds no array. The words are found only when a profile asks for them."""

    def __init__(self, traced: Traced, leaves: Sequence[Any], context: Hashable) -> None:
        self._traced, self._context = traced, context
        marked = list(zip(leaves, traced.is_traced, strict=True))
        self._classes = [type(x) for x, is_traced in marked if is_traced]
        self._untraced = {n: x for n, (x, is_traced) in enumerate(marked) if not is_traced}

    @functools.cached_property
    def names(self) -> list[str]:
        """Of the arrays, such as `params['w']`."""
        return [keystr(path).removeprefix(".") for path in self._traced.argument_paths()]

    @functools.cached_property
    def arguments(self) -> Arguments:
        traced = self._traced
        named = traced.named_arguments()
        arrays = map(_array_in_words, traced.jaxpr.in_avals, self._classes)
        said: dict[str, Any] = dict(zip(self.names, arrays, strict=True))
        for name, tree in named:
            for path, number in jax.tree.leaves_with_path(tree):
                if number in self._untraced:
                    said[name + keystr(path)] = _Value(self._untraced[number])
        for key, _, value in traced.statics:
            said[named[key][0] if isinstance(key, int) else key] = _Value(value)
        others: dict[str, Any] = {
            f"the structure of {name}, or a static field in it,": jax.tree.structure(tree)
            for name, tree in named
        }
        others["a setting of JAX, such as jax_enable_x64,"] = self._context
        return Arguments(said, others)


class _Value:
    """A static argument. Two objects that print alike may still differ."""

    def __init__(self, value: Any) -> None:
        self._key = type(value), value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Value) and self._key == other._key

    def __str__(self) -> str:
        shortened = reprlib.Repr()
        shortened.maxother = shortened.maxstring = 80
        return shortened.repr(self._key[1])


def _array_in_words(aval: Any, kind: type) -> str:
    homes = (words for home, words in _HOMES.items() if issubclass(kind, home))
    home = next(homes, " in Python" if kind.__module__ == "builtins" else " in JAX")
    return f"{'weak ' * aval.weak_type}{aval.dtype}{list(aval.shape)}{home}"


def code_of(fn: Callable[..., Any]) -> Hashable:
    """What stays the same when a lambda or a closure is made again."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    fn = inspect.unwrap(fn)
    return getattr(fn, "__code__", None) or type(fn).__qualname__
