"""From a module to an executable, by way of the disk cache."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import mlx.core as mx
from jaxlib.mlir import ir

from .. import settings
from ..analysis.fixed_arguments import fixing
from ..emitter import emit
from ..errors import MpsOptError
from ..ir.context import working_on
from ..ir.dumps import dump_source
from ..ir.entry import select_entry
from ..ir.locations import describe
from ..ir.ops import attr, body, declared_types, entry_function, walk
from ..ir.types import TensorType
from ..passes import pipeline
from ..passes.mlx.weights import prepare_weights
from ..passes.stablehlo.specialize import is_polymorphic, specialize
from ..reading.reader import buffer_of
from ..rewrite.report import Report
from ..targets.selection import resolve_target
from . import disk_cache
from .artifact import Artifact
from .executable import Executable, Host
from .signature import check_count, type_of_array

# The passes share caches of types. They hold the GIL, so nothing is lost by taking turns.
compiler_lock = threading.RLock()


class Options(NamedTuple):
    optimize: bool = True
    target: str = "auto"
    entry: str | None = None


def build(
    source: Any, options: Options, host: Host, load: Callable[[Any], ir.Module]
) -> Executable:
    """Compiles `load(source)`, which it changes. A cached program is found without loading it."""
    built = build_artifact(source, options, load, host)
    if isinstance(built, Artifact):
        return Executable(built, host)
    return PolymorphicExecutable(built, options, host)


def build_artifact(
    source: Any, options: Options, load: Callable[[Any], ir.Module], host: Host | None = None
) -> Artifact | ir.Module:
    """The part of `build` that needs no MLX stream. A module with dynamic shapes is only loaded."""
    with compiler_lock, fixing(host.fixed_arguments() if host else {}) as fixed:
        buffer, platforms = buffer_of(source), getattr(source, "platforms", None)
        key = disk_cache.key_for(
            buffer.content,
            (options, resolve_target(options.target).name, platforms, len(fixed.by_position)),
        )
        artifact = disk_cache.read(key) if key else None
        if artifact is None:
            started = time.perf_counter()
            module = load(source if platforms else buffer)
            select_entry(module)
            if is_polymorphic(module):
                return module
            artifact = _compile(
                module, options, len(fixed.by_position) if 0 in fixed.by_position else 0
            )
            is_slow = time.perf_counter() - started >= disk_cache.SHORTEST_COMPILE_SECONDS
            if key and is_slow and not fixed.were_read:
                disk_cache.write(key, artifact)
    return artifact


def build_loaded(module: ir.Module, options: Options, host: Host) -> Executable:
    """Compiles, and changes, a module that the caller has loaded."""
    return build(module, options, host, lambda _: module)


def _compile(module: ir.Module, options: Options, fixed_count: int) -> Artifact:
    report = Report()
    if options.optimize:
        pipeline.optimize(module, report)
    pipeline.lower(module, report, target=options.target, tune=options.optimize)
    callback_sites = {
        attr(op, "index"): describe(op.location)
        for op in walk(module.operation)
        if op.operation.name == "mlx.host_callback"
    }
    arguments, results = declared_types(entry_function(module))
    recipes = []
    if options.optimize and not settings.optimization_disabled():
        with working_on(module):
            recipes = prepare_weights(module, fixed_count)
    program = emit(module)
    dump_source(module, program.source)
    return Artifact(
        program.source, program.constants, (*arguments,), (*results,), callback_sites, recipes
    )


class PolymorphicExecutable(Executable):
    """A module with dynamic shapes, compiled once for each set of shapes that it is called with.

    `source`, `arguments` and `results` describe the latest of these.
    """

    def __init__(self, module: ir.Module, options: Options, host: Host) -> None:
        self._module, self._options, self._host = module, options, host
        self._count = len(body(entry_function(module)).arguments)
        self._by_types: dict[tuple[TensorType, ...], Executable] = {}
        self._latest: Executable | None = None

    @property
    def _artifact(self) -> Artifact:  # type: ignore[override]
        if self._latest is None:
            raise MpsOptError("the module has dynamic shapes: call it, or `specialize` it, first")
        return self._latest._artifact

    def specialize(self, *arrays: Any) -> Executable:
        """The executable for the shapes of `arrays`."""
        check_count(self._count, arrays)
        types = tuple(type_of_array(x, f"argument {i}") for i, x in enumerate(arrays))
        executable = self._by_types.get(types)
        if executable is None:
            with compiler_lock:
                executable = build_loaded(
                    specialize(self._module, types), self._options, self._host
                )
            self._by_types[types] = executable
        self._latest = executable
        return executable

    def __call__(self, *arrays: Any) -> list[mx.array]:
        return self.specialize(*arrays)(*arrays)

    def try_call(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        return self(*arrays)

    def __repr__(self) -> str:
        return f"<Executable with dynamic shapes, compiled for {len(self._by_types)} so far>"
