"""Joins the compiler to the runtime: from a module to an executable."""

import functools
from collections.abc import Callable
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
from ..runtime import threads
from ..runtime.executable import Executable, Host
from ..runtime.signature import check_count, type_of_array


def build(source: Any, options: Options, host: Host, loaded: ir.Module | None = None) -> Executable:
    built = compile_artifact(source, options, host.fixed_arguments(), loaded)
    if isinstance(built, Artifact) and built.host_programs and options.placement == "auto":
        in_mlx = functools.partial(build, source, options._replace(placement="mlx"), host)
        return threads.hosted(PlacedExecutable, built, host, in_mlx, reads=host.constants)
    if isinstance(built, Artifact):
        return threads.hosted(Executable, built, host, reads=host.constants)
    return PolymorphicExecutable(built, options, host)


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
            with compiler_lock:
                static = specialize(self._module, types)
                executable = build(static, self._options, self._host, loaded=static)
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

    def try_call(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        return self(*arrays)

    run_lazily = try_call

    def __repr__(self) -> str:
        if self._general is not None:
            return repr(self._general)
        return f"<Executable with dynamic shapes, compiled for {len(self._by_types)} so far>"
