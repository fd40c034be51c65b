"""MLIR contexts, and native passes."""

import contextlib
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager

from ..errors import InvalidModuleError
from . import bindings, sizes
from .locations import describe
from .scripts import scripts_set_aside
from .symbols import erase_unused_functions
from .types import forget_cached_types

# On a module: what its symbolic sizes satisfy.
CONSTRAINTS = "mps.constraints"


@functools.cache
def _provide_dialect_modules() -> None:
    """Gives an empty module to each dialect that has none.

    The bindings try to import a dialect's module whenever they hand out one of its ops, and
    remember only success. The failed imports would cost more than all else that a pass does.
    """
    for dialect in ("check", "layers", "mlx", "mps", "transform", "vhlo"):
        sys.modules[f"{__name__}.{dialect}"] = types.ModuleType(dialect)
    bindings.dialect_modules.append_dialect_search_prefix(__name__)


class _Context(ir.Context):
    def __init__(self) -> None:
        super().__init__()
        self.resources: dict[str, Any] = {}


def resources_of(context: ir.Context) -> dict[str, Any]:
    """Data that attributes name by a key. MLIR's own resources cannot be read from Python."""
    return getattr(context, "resources", {})


def new_context() -> ir.Context:
    """A context that parses what JAX writes, and our own ops as unregistered ones."""
    _provide_dialect_modules()
    context = _Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    registry = ir.DialectRegistry()
    bindings.register_dialects(registry)
    context.append_dialect_registry(registry)
    stablehlo.register_dialect(context)
    bindings.chlo.register_dialect(context)
    bindings.mhlo.register_mhlo_dialect(context)
    bindings.sdy.register_dialect(context)
    context.get_dialect_descriptor("func")  # Loads it.
    return context


def parse(data: bytes, context: ir.Context | None = None) -> ir.Module:
    """Text or bytecode as a valid module, by default in a new context. VHLO becomes StableHLO."""
    module = ir.Module.parse(data, context or new_context())
    if any(op.operation.name.startswith("vhlo.") for op in module.body.operations):
        version = stablehlo.get_current_version()
        run_native(module, f"vhlo-to-version{{target={version}}},vhlo-legalize-to-stablehlo")
        verify_natively(module)
    return module


def verify_natively(module: ir.Module) -> None:
    """MLIR's own checks, which its parser makes too."""
    with blaming_the_module():
        module.operation.verify()


@contextlib.contextmanager
def blaming_the_module() -> Iterator[None]:
    """Turns MLIR's diagnostics, and strings that Python cannot hold, into InvalidModuleError."""
    try:
        try:
            yield
        except ir.MLIRError as error:
            for first in error.error_diagnostics:
                # A diagnostic's location comes without its subclass.
                location = ir.Location.from_attr(first.location.attr, first.location.context)
                raise InvalidModuleError(first.message, describe(location)) from None
            raise InvalidModuleError(str(error)) from None
    except (UnicodeDecodeError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "conversion error" not in str(error):
            raise
        raise InvalidModuleError("a name or a string is not valid UTF-8") from None


def constraints_of(module: ir.Module | ir.Operation) -> list[int]:
    """Sizes that are at least 0 whenever the module runs."""
    attributes = module.operation.attributes
    texts = attributes[CONSTRAINTS] if CONSTRAINTS in attributes else ()  # noqa: SIM401
    return [sizes.parse(text.value) for text in texts]


@contextlib.contextmanager
def working_on(module: ir.Module) -> Iterator[None]:
    """Makes the module's context current, so that ops, types and attributes can be built."""
    facts = sizes.given(functools.partial(constraints_of, module))
    try:
        with module.context, ir.Location.unknown(), blaming_the_module(), facts:
            yield
    finally:
        forget_cached_types()


@functools.cache
def _register_native_passes() -> None:
    stablehlo.register_stablehlo_passes()


def run_native(module: ir.Module, pipeline: str) -> None:
    """Runs passes of MLIR's own. Any handle to an op that they erase must not be used again."""
    _register_native_passes()
    manager = PassManager.parse(f"builtin.module({pipeline})", module.context)
    manager.enable_verifier(False)
    with scripts_set_aside(module):
        try:
            manager.run(module.operation)
        except ir.MLIRError as error:
            if pipeline != "symbol-dce" or "unknown symbol table" not in str(error):
                raise
            erase_unused_functions(module)
