"""Joins the compiler to the runtime: from a module to an executable."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
from jaxlib.mlir import ir

from .. import settings
from ..artifact import Artifact
from ..compiler import Options, compile_artifact, compile_for_every_size, compiler_lock
from ..errors import MpsOptError, UnsupportedError
from ..ir.ops import body, entry_function
from ..ir.types import TensorType
from ..passes.stablehlo.specialize import specialize
from ..reading.reader import Buffer, buffer_of
from ..runtime import threads, watching
from ..runtime.executable import Executable, Host, Origin
from ..runtime.signature import check_count, type_of_array

# A module is kept for a later profile, unless its constants make it large.
_LARGEST_KEPT_MODULE = 16 << 20


def build(source: Any, options: Options, host: Host, loaded: ir.Module | None = None) -> Executable:
    if not hasattr(source, "platforms"):  # The caller may go on to change a file or a live module.
        with compiler_lock:
            source = buffer_of(source)
    built = compile_artifact(source, options, host.fixed_arguments(), loaded)
    if not isinstance(built, Artifact):
        return PolymorphicExecutable(built, options, host)
    executable: Executable
    if built.host_programs and options.placement == "auto":
        in_mlx = functools.partial(build, source, options._replace(placement="mlx"), host)
        executable = threads.hosted(PlacedExecutable, built, host, in_mlx, reads=host.constants)
    else:
        executable = threads.hosted(Executable, built, host, reads=host.constants)
    content = source.content if isinstance(source, Buffer) else source.mlir_module_serialized
    if len(content) <= _LARGEST_KEPT_MODULE or watching.current is not None:
        executable.origin = Origin(source, options, host)
    return executable


class PlacedExecutable(Executable):
    """A program with host regions. Under `mx.grad` or `mx.compile`, its form for MLX alone runs.

    MLX cannot see into a region, and would take its results for constants.
    """

    def __init__(self, artifact: Artifact, host: Host, in_mlx: Callable[[], Executable]) -> None:
        super().__init__(artifact, host)
        self._in_mlx = functools.cache(in_mlx)

    def run_lazily(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        if threads.are_traced([x for x in arrays if isinstance(x, mx.array)]):
            return self._in_mlx().run_lazily(arrays)
        return super().run_lazily(arrays)


class PolymorphicExecutable(Executable):
    """A module with dynamic shapes, compiled once for all sizes.

    If it cannot be, `reason` says why, and it is compiled for each set of shapes that it is called
    with. `source`, `arguments` and `results` then describe the latest of these.
    """

    def __init__(self, module: ir.Module, options: Options, host: Host) -> None:
        self._module, self._options, self._host = module, options, host
        self._count = len(body(entry_function(module)).arguments)
        self._general: Executable | None = None
        self.reason: UnsupportedError | None = None
        try:
            artifact = compile_for_every_size(module, options, host.fixed_arguments())
            self._general = threads.hosted(Executable, artifact, host, reads=host.constants)
        except UnsupportedError as error:
            if host.constants:
                raise
            self.reason = error
        self._by_types: dict[tuple[TensorType, ...], Executable] = {}
        self._latest = self._general

    @property
    def _artifact(self) -> Artifact:  # type: ignore[override]
        if self._latest is None:
            raise MpsOptError("the module has dynamic shapes: call it, or `specialize` it, first")
        return self._latest._artifact

    def specialize(self, *arrays: Any) -> Executable:
        """The executable for the shapes of `arrays`."""
        check_count(self._count, arrays)
        types = tuple(type_of_array(x, f"argument {i}") for i, x in enumerate(arrays))
        executable = self._by_types.pop(types, None)
        if executable is None:
            started = time.perf_counter()
            with compiler_lock:
                static = specialize(self._module, types)
                executable = build(static, self._options, self._host, loaded=static)
            if (watcher := watching.current) is not None:
                *earlier, given = map(_in_words, (*self._by_types, types))
                watcher.compiled(executable.name, id(self), given, started, earlier)
            for oldest in list(self._by_types)[: 1 - settings.variant_limit() or None]:
                self._by_types.pop(oldest, None)
        self._by_types[types] = self._latest = executable
        return executable

    def __call__(self, *arrays: Any) -> list[mx.array]:
        general = self._general
        # Specialising serves sizes of 0, and gives the module's own message for other misfits.
        if general and (self._host.constants or general.takes_shapes_of(arrays)):
            self._latest = general
            return general(*arrays)
        return self.specialize(*arrays)(*arrays)

    def accepts(self, arrays: Sequence[Any]) -> bool:
        return False  # One of its own executables runs.

    def try_call(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        return self(*arrays)

    run_lazily = try_call

    def __repr__(self) -> str:
        if self._general is not None:
            return repr(self._general)
        return f"<Executable with dynamic shapes, compiled for {len(self._by_types)} so far>"


def _in_words(types: Sequence[TensorType]) -> watching.Arguments:
    return watching.Arguments({f"argument {n}": str(each) for n, each in enumerate(types)}, {})
