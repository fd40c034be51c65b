"""Keeps what a program derives from its fixed arguments, once for all programs."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import mlx.core as mx

from ..passes.mlx.weights import Recipe
from .tiering import Tiered


@dataclass
class Prepared:
    """Holds the sources too, so that their ids stay their own."""

    array: mx.array
    sources: list[mx.array]


# A function that is compiled at many shapes repacks its weights only the first time.
_prepared: weakref.WeakValueDictionary[Hashable, Prepared] = weakref.WeakValueDictionary()


def prepared_weights(
    prepare: Callable[..., Any], fixed: Sequence[mx.array], recipes: Sequence[Recipe]
) -> list[Prepared]:
    """The results of `prepare(*fixed)`. Those that another program holds are never computed."""
    results = (prepare.function if isinstance(prepare, Tiered) else prepare)(*fixed)
    found = []
    for array, recipe in zip(results if len(recipes) > 1 else [results], recipes, strict=True):
        sources = [fixed[index] for index in recipe.sources]
        key = recipe.digest, *map(id, sources)
        if (entry := _prepared.get(key)) is None:
            mx.eval(array)
            entry = _prepared[key] = Prepared(array, sources)
        found.append(entry)
    return found
