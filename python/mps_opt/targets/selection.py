"""The MLX backends that code can be lowered for."""

import functools
import importlib.metadata
import sys

from jaxlib.mlir import ir

from .. import settings
from ..dialects.devices import TARGET
from ..errors import MpsOptError
from ..ir.ops import attr
from .records import TARGETS, Target


def resolve_target(target: str) -> Target:
    if target == "auto":
        target = settings.default_target()
    if target == "auto":
        return TARGETS[_installed_backend()]
    if target not in TARGETS:
        raise MpsOptError(f"the target must be auto, {', '.join(TARGETS)}; got '{target}'")
    return TARGETS[target]


def lowered_target(module: ir.Module) -> Target | None:
    """The target of a module of MLX calls, or None if it has not been lowered."""
    return TARGETS.get(attr(module.operation, TARGET))


@functools.cache
def _installed_backend() -> str:
    """Asks the package metadata, because the compiler never imports MLX."""
    if sys.platform == "darwin":
        return "metal"
    for name in ("mlx-cuda-13", "mlx-cuda-12", "mlx-cuda"):
        if any(True for _ in importlib.metadata.distributions(name=name)):
            return "cuda"
    return "cpu"
