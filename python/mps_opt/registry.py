"""Finds the functions that decorators register and that TableGen records name."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any


@functools.cache
def import_submodules(package: str) -> None:
    """Imports every module of a package, so that a new file needs no entry in a list."""
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{found.name}")


def named_function(package: str, name: str) -> Callable[..., Any]:
    """The function that `module:function` names inside `package`, or with a dot, beside it."""
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(f".{module}", package), function)
