"""A compiled program."""

import functools
import math
from collections.abc import Sequence
from threading import get_ident
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from ..analysis.fixed_arguments import FixedArguments
from ..artifact import Artifact
from ..compiler import Options
from ..emitter.kernels import MAKE_KERNEL
from ..errors import UnsupportedError
from ..ir import dtypes
from ..ir.sizes import typical
from ..ir.types import TensorType
from ..passes.mlx.weights import PREPARE
from ..targets.records import TARGETS
from . import donation, threads, watching
from .arrays import is_mlx, on_host, to_mlx, to_numpy
from .callbacks import call_host
from .device import for_target, on_device_of, wire_memory, with_capture, within_memory
from .host import HostRegion
from .kernels import Kernel
from .processes import world
from .signature import Signature
from .source import execute
from .tiering import Tiered, TieredLibrary
from .weights import prepared_weights

_fresh_handle = mx.array.__copy__


class Host(NamedTuple):
    """What JAX keeps beside a module, and would hand to XLA."""

    # The Python functions that callbacks name by index.
    callbacks: Any = ()
    # How many of @main's first arguments and results are tokens, which only order effects.
    tokens: int = 0
    # The arrays for the arguments that follow the tokens.
    constants: Sequence[Any] = ()

    def fixed_arguments(self) -> FixedArguments:
        """How to read each constant, by its position among @main's arguments."""
        readers = {
            position: functools.partial(to_numpy if isinstance(x, mx.array) else on_host, x)
            for position, x in enumerate(self.constants, self.tokens)
        }
        return FixedArguments(readers)


class Origin(NamedTuple):
    """What a profile needs to compile a program again, with probes."""

    source: Any
    options: Options
    host: Host


class Executable:
    """Call it with the arrays that @main takes. It returns a list of lazy MLX arrays."""

    # Whether the program can use the buffers of donated arguments while it runs.
    takes_over = False
    # The bytes that a call is planned to allocate, if the caller should hold it to them.
    planned = 0
    origin: Origin | None = None

    def __init__(self, artifact: Artifact, host: Host = Host()) -> None:  # noqa: B008
        _require_callbacks(artifact, host.callbacks)
        threads.adopt_thread()
        self._artifact, self._host = artifact, host
        self._signature = signature = Signature(self.arguments, constraints=artifact.constraints)
        # Set by the first call that passes NumPy or JAX arrays. Later ones then convert up front.
        self._converts = False
        self.takes_over = "_take_over(" in artifact.source
        self.planned = artifact.planned
        target = TARGETS[artifact.target]
        if target.wires(_bytes_held(artifact)):
            wire_memory()
        namespace = _execute(artifact, host.callbacks)
        main = namespace["main"]
        body = main.function if isinstance(main, Tiered) else main
        fixed = list(map(to_mlx, host.constants))
        bound = [to_mlx(np.empty(0, dtypes.BOOL))] * host.tokens + fixed
        if artifact.recipes:
            prepare = on_device_of(target, prepared_weights)
            self._weights = prepare(namespace[PREPARE], fixed, artifact.recipes)
            bound = [entry.array for entry in self._weights] + bound
        tokens = host.tokens

        def checked(*arrays: Any) -> list[mx.array] | None:
            # Under mx.compile this runs once for each set of types, so the check is free.
            if not signature.matches(arrays):
                return None
            # A result may be an argument or a constant, and `y[0] = 1` changes the handle itself.
            return list(map(_fresh_handle, body(*bound, *arrays)[tokens:]))

        tiered = Tiered(checked, may_compile=isinstance(main, Tiered))
        tiered = within_memory(tiered, artifact.name, artifact.allocates)
        self._main = with_capture(for_target(target, tiered))

    @property
    def name(self) -> str:
        return self._artifact.name

    @property
    def source(self) -> str:
        """The Python that runs."""
        return self._artifact.source

    @property
    def arguments(self) -> tuple[TensorType, ...]:
        return self._artifact.arguments[self._host.tokens + len(self._host.constants) :]

    @property
    def results(self) -> tuple[TensorType, ...]:
        return self._artifact.results[self._host.tokens :]

    def __call__(self, *arrays: Any) -> list[mx.array]:
        if self._converts:
            arrays = self._signature.convert(arrays)
        try:
            results = self.try_call(arrays)
        except ValueError:
            # mx.compile's way to refuse a NumPy or JAX array.
            if all(map(is_mlx, arrays)):
                raise
            results = None
        if results is None:
            self._converts = self._converts or not all(map(is_mlx, arrays))
            results = self.try_call(self._signature.check(arrays))
        return results  # type: ignore[return-value]

    def accepts(self, arrays: Sequence[Any]) -> bool:
        """Whether `run_lazily` would run this very program on these."""
        return self._signature.matches(arrays)

    def takes_shapes_of(self, arrays: Sequence[Any]) -> bool:
        return self._signature.admits(arrays)

    def try_call(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        """The results, or None if these MLX arrays are not of the types that the program takes."""
        run = self.run_lazily if watching.current is None else self._run_watched
        if get_ident() == threads.MAIN_THREAD:
            return run(arrays)
        return threads.run_shared(run, arrays)

    def _run_watched(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        if (call := watching.call_of(self)) is None:
            return self.run_lazily(arrays)
        if (results := call.run(arrays)) is not None:
            call.finish(results)
        return results

    def run_lazily(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        """`try_call` for a caller that sees to threads itself."""
        return self._main.run(arrays)

    def __repr__(self) -> str:
        takes, gives = (", ".join(map(str, types)) for types in (self.arguments, self.results))
        return f"<Executable ({takes}) -> ({gives})>"


def _bytes_held(artifact: Artifact) -> int:
    given = sum(typical(math.prod(shape)) * dtype.itemsize for shape, dtype in artifact.arguments)
    return given + sum(array.nbytes for array in artifact.constants.values())


def _execute(artifact: Artifact, callbacks: Any) -> dict[str, Any]:
    """Executes the source, with our own choice of when to compile, and returns its globals."""
    provided: dict[str, Any] = {
        "constants": {name: to_mlx(array) for name, array in artifact.constants.items()},
        "_take_over": donation.take_over,
        "_wait": donation.wait,
        MAKE_KERNEL: Kernel,
        "_host_callback": functools.partial(call_host, callbacks),
        "_host": {name: HostRegion(x, callbacks) for name, x in artifact.host_programs.items()},
    }
    if "_world." in artifact.source:
        provided["_world"] = world()
    namespace = execute(artifact.source, provided, Tiered)
    if "nn" in namespace:
        namespace["nn"] = TieredLibrary(namespace["nn"])
    # Left lazy, the source's own constants could be used from this thread only.
    mx.eval(list(filter(is_mlx, namespace.values())))
    return namespace


def _require_callbacks(artifact: Artifact, callbacks: Any) -> None:
    for index, location in artifact.callback_sites.items():
        try:
            callbacks[index]
        except LookupError:
            raise UnsupportedError(
                f"stablehlo.custom_call: the module calls back to Python function {index}, "
                "which it does not hold; compile the Lowered itself, or use mps_opt.jit",
                location,
            ) from None
