"""Host callbacks: `pure_callback`, `io_callback`, `debug.print` and the like.

JAX's CPU rules emit a custom call with an index into the module's list of callbacks. PJRT has no
way to pass that list, so the module carries a number under which it is filed here.
"""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from jax.interpreters import mlir
from jaxlib.mlir import ir

_ATTRIBUTE = "mps.host_callbacks"


class _Filed:
    """Lives as long as the lowering that owns the callbacks."""

    def __init__(self, callbacks: list[Callable[..., Any]]) -> None:
        self.callbacks = callbacks


_numbers = itertools.count()
_filed: weakref.WeakValueDictionary[int, _Filed] = weakref.WeakValueDictionary()


def calling_back(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a rule usable that emits a callback, which JAX does only for platforms it knows."""

    def lower(ctx: mlir.LoweringRuleContext, *operands: Any, **parameters: Any) -> Any:
        module_context = ctx.module_context
        if len(module_context.platforms) > 1:
            return rule(ctx, *operands, **parameters)  # JAX explains that it cannot.
        on_cpu = ctx.replace(module_context=module_context.replace(platforms=["cpu"], backend=None))
        results = rule(on_cpu, *operands, **parameters)
        if on_cpu.tokens_out is not None:
            ctx.set_tokens_out(on_cpu.tokens_out)
        if module_context.host_callbacks:
            _file(module_context)
        return results

    return lower


def _file(module_context: mlir.ModuleContext) -> None:
    attributes = module_context.module.operation.attributes
    if _ATTRIBUTE not in attributes:
        number, filed = next(_numbers), _Filed(module_context.host_callbacks)
        _filed[number] = filed
        module_context.add_keepalive(filed)
        attributes[_ATTRIBUTE] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)


def callbacks_of(module: ir.Module) -> Sequence[Callable[..., Any]]:
    attributes = module.operation.attributes
    filed = _filed.get(attributes[_ATTRIBUTE].value) if _ATTRIBUTE in attributes else None
    return filed.callbacks if filed else ()
