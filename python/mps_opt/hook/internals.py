"""Every use of JAX's private API, each with its reason."""

from typing import Any

import jax

# `checkify` has no public way to give a primitive a rule.
from jax._src.checkify import checkify_jaxpr, error_checks

# The settings that change what a function traces to, such as `jax_enable_x64`, as one key.
from jax._src.config import trace_context

# Whether no transformation is under way. A call with concrete arguments does not reveal it.
from jax._src.core import trace_state_clean

# Under `keep_unused` this weak cache holds its own key, and with it the module, for good.
from jax._src.interpreters.pxla import _dce_jaxpr
from jax._src.lax.lax import _convert_element_type, composite_p

# What `jax.clear_caches()` clears.
from jax._src.util import register_cache

from ..runtime.executable import Host

__all__ = [
    "checkify_jaxpr",
    "error_checks",
    "host_of",
    "register_cache",
    "statics_of",
    "trace_context",
    "trace_state_clean",
    "weaken",
    "wrap_key",
]


def common_rule(primitive: Any) -> Any:
    """How JAX lowers a primitive where a platform has no rule. It has no public way to read one."""
    return jax._src.interpreters.mlir._lowerings[primitive].rule


def _composite_with_sizes(context: Any, *operands: Any, **parameters: Any) -> Any:
    sizes = context.dim_var_values
    return common_rule(composite_p)(context, *sizes, *operands, **parameters)


# Older versions of JAX give the symbolic sizes to a composite's function, but not to the composite.
_REPAIRED_RULES = (
    {}
    if "dim_var_values" in common_rule(composite_p).__code__.co_names
    else {composite_p: _composite_with_sizes}
)


def export_for_cpu(jitted: Any, unchecked: Any) -> Any:
    rules: Any = tuple(_REPAIRED_RULES.items()) or None
    return jax.export.export(
        jitted, platforms=["cpu"], disabled_checks=unchecked, _override_lowering_rules=rules
    )


def lower_for_cpu(stage: Any, rules: dict[Any, Any]) -> Any:
    """Lowers with these rules for these primitives. Registering one would change XLA's too."""
    pairs: Any = tuple((_REPAIRED_RULES | rules).items())
    parameters = jax.interpreters.mlir.LoweringParameters(override_lowering_rules=pairs)
    lowered = stage.lower(lowering_platforms=("cpu",), _private_parameters=parameters)
    _dce_jaxpr.evict_weakref(stage.jaxpr)  # type: ignore[attr-defined]
    return lowered


def host_of(lowered: Any) -> Host:
    """The callbacks, tokens and `jax.const` arrays of a `Lowered`. JAX hands them only to XLA."""
    if isinstance(own := getattr(lowered, "host", None), Host):
        return own
    lowering = getattr(lowered, "_lowering", None)
    details = getattr(lowering, "compile_args", {})
    return Host(
        callbacks=list(details.get("host_callbacks", ())),
        tokens=len(details.get("ordered_effects", ())),
        constants=list(getattr(lowering, "const_args", ())),
    )


def statics_of(fn: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The `static_argnums` and `static_argnames` of a `jax.jit`, which shows neither."""
    info = getattr(fn, "_jit_info", None)
    return tuple(getattr(info, "static_argnums", ())), tuple(getattr(info, "static_argnames", ()))


def weaken(array: jax.Array) -> jax.Array:
    """Makes an array promote like a Python number. The public conversion only does the reverse."""
    return _convert_element_type(array, array.dtype, weak_type=True)


def wrap_key(data: Any, key_dtype: Any) -> jax.Array:
    """Makes PRNG keys of raw bits. No public call names the generator of a key dtype."""
    return jax.random.wrap_key_data(data, impl=key_dtype._impl)
