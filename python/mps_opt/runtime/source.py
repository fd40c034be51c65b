"""Executes emitted source, exactly as it was printed."""

import types
from collections.abc import Callable, Mapping
from typing import Any

import mlx.core as mx

from ..emitter.preamble import ON_CPU

_COMPILED = type(mx.compile(lambda: None))


def execute(
    source: str, provided: Mapping[str, Any], wrap: Callable[[Callable[..., Any]], Any]
) -> dict[str, Any]:
    """Gives the source's globals, with `wrap` in place of each `@mx.compile`."""
    namespace = dict(provided)
    exec(compile(source, "<mps-opt>", "exec"), namespace)
    for name, value in namespace.items():
        if type(value) is _COMPILED:
            namespace[name] = wrap(types.FunctionType(value.__code__, namespace))
        elif type(inner := getattr(value, "__wrapped__", None)) is _COMPILED:
            namespace[name] = namespace[ON_CPU](wrap(types.FunctionType(inner.__code__, namespace)))  # type: ignore[union-attr]
    return namespace
