"""Dispatches `stablehlo.custom_call` on its target."""

from collections.abc import Callable, Sequence
from typing import Any

from jaxlib.mlir import ir

from ....dialects.array import Array
from ....errors import UnsupportedError
from ....ir.ops import attr
from ..driver import Function, lowers

CUSTOM_CALLS: dict[str, Callable[..., Array | Sequence[Array]]] = {}

# What to tell the user about a target that has no lowering, by the start of its name.
_ADVICE = {
    ("cu", "hip", "mosaic_gpu", "tpu_", "triton", "__gpu$", "__cudnn"): (
        "it is a kernel for another accelerator; lower the function for JAX's CPU platform"
    ),
    ("lapack_", "blas_"): "MLX has no such routine; run that step in JAX or in jax.pure_callback",
    ("SPMD", "xla.sdy."): "it belongs to a multi-device program; lower the function for one device",
}
_GENERAL_ADVICE = "write that step with JAX's own ops, or run it outside the compiled function"


def lowers_custom_call(*targets: str) -> Callable[[Function], Function]:
    """Registers the lowering of these targets. It takes the op and then its operands."""

    def register(function: Function) -> Function:
        for target in targets:
            if CUSTOM_CALLS.setdefault(target, function) is not function:
                raise ValueError(f"the custom call {target} has two lowerings")
        return function

    return register


def advice_for(target: str) -> str | None:
    return next((text for starts, text in _ADVICE.items() if target.startswith(starts)), None)


def call_option(op: ir.OpView, name: str, default: Any = None) -> Any:
    """A number or a string from the dictionary of options that an FFI call carries."""
    for key in ("mhlo.backend_config", "backend_config"):
        options = attr(op, key)
        if isinstance(options, ir.DictAttr) and name in options:
            return options[name].value
    return default


@lowers("stablehlo.custom_call")
def custom_call(op: ir.OpView, *operands: Array) -> Array | Sequence[Array]:
    target = attr(op, "call_target_name")
    if target not in CUSTOM_CALLS:
        advice = advice_for(target) or _GENERAL_ADVICE
        raise UnsupportedError(f"there is no lowering of @{target}: {advice}")
    return CUSTOM_CALLS[target](op, *operands)


@lowers_custom_call(
    "Sharding",
    "LayoutConstraint",
    "annotate_device_placement",
    "MoveToDevice",
    "MoveToHost",
    "xla.sdy.FuncResultSharding",
)
def annotation(op: ir.OpView, *operands: Array) -> Sequence[Array]:
    """Says where or how to store a value, which on one device with unified memory is moot."""
    if [x.type for x in op.operands] != [x.type for x in op.results]:
        raise UnsupportedError("an annotation must give the types that it takes")
    return operands
