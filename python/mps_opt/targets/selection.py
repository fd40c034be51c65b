"""The MLX backends that code can be lowered for."""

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
        return TARGETS[_running_backend()]
    if target not in TARGETS:
        raise MpsOptError(f"the target must be auto, {', '.join(TARGETS)}; got '{target}'")
    return TARGETS[target]


def lowered_target(module: ir.Module) -> Target | None:
    """The target of a module of MLX calls, or None if it has not been lowered."""
    return TARGETS.get(attr(module.operation, TARGET))


def _running_backend() -> str:
    """Where MLX's calls go now. Only MLX knows, so this is the compiler's one use of it."""
    import mlx.core as mx

    if mx.default_device() != mx.gpu:
        return "cpu"
    return "metal" if mx.metal.is_available() else "cuda"
