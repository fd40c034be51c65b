"""The `jax.named_scope`s that an op was traced in."""

import functools
import re

from jaxlib.mlir import ir

from .locations import describe

_TRANSFORM = re.compile(r"(\w+)\((.*)\)")
# What JAX itself puts on the stack of names, an einsum's subscripts included.
_JAXS_OWN = re.compile(
    r"|.*->.*|while|body|cond|scan|branch_\d+_fun|closed_call|checkpoint|remat\w*|custom_[jv]\w+"
)
_CALLS = ("jit", "pjit", "named", "xla_call")


def scopes_of(location: ir.Location) -> tuple[str, ...]:
    """Outermost first. An op of a gradient's backward pass starts with "backward"."""
    return _scopes(location.name_str) if isinstance(location, ir.NameLoc) else ()


def line_of(location: ir.Location) -> str:
    """`file:line` in the user's code, or nothing."""
    return (describe(location) or "").rpartition(":")[0]


@functools.lru_cache(4096)
def _scopes(stack: str) -> tuple[str, ...]:
    """`("backward", "layer0", "attn")`, from `jit(f)/transpose(jvp(layer0))/attn/dot_general`."""
    scopes: list[str] = []
    is_backward = False
    for scope in re.findall(r"(?:[^/(]|\([^)]*\)+)+", stack)[:-1]:
        transforms = []
        while wrapped := _TRANSFORM.fullmatch(scope):
            transforms.append(wrapped[1])
            scope = "" if wrapped[1] in _CALLS else wrapped[2]
        if is_backward and transforms[:1] == ["jvp"]:
            scopes.clear()  # The rule of a custom derivative repeats the stack of its call.
        is_backward |= "transpose" in transforms
        scopes += [part for part in scope.split("/") if not _JAXS_OWN.fullmatch(part)]
    return ("backward",) * is_backward + tuple(scopes)
