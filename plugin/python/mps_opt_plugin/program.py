"""A module from JAX, compiled, with what PJRT asks about it."""

import itertools
import re
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mlx.core as mx
from jaxlib.mlir import ir

from mps_opt import InvalidModuleError, UnsupportedError, settings
from mps_opt.analysis.donation import given_up_by_jax
from mps_opt.artifact import Artifact
from mps_opt.compiler import Options, compile_artifact, compiler_lock, load
from mps_opt.ir.context import new_context
from mps_opt.ir.ops import attr, body, entry_function
from mps_opt.ir.types import from_mlir
from mps_opt.passes.manager import run_pass
from mps_opt.reading.reader import Buffer
from mps_opt.rewrite.report import Report
from mps_opt.runtime import donation, watching
from mps_opt.runtime.executable import Executable, Host, Origin
from mps_opt.runtime.processes import world

from . import evaluation
from .analysis import Analysis, analyze
from .callbacks import callbacks_of
from .element_types import NUMBERS, TOKEN
from .partitioning import Partitioning
from .views import detached, results_that_may_be_slices

_SERIALIZED = b"mps-opt executable 1"
_HEADER = re.compile(_SERIALIZED + rb"(?: on (\d+(?:,\d+)+))?\n")

# What the emitter prints for branches, long loops, callbacks and updates in place.
_EVALUATING_CALLS = (".item()", "mx.async_eval(", "_host_callback(", "_host[", "_wait(")

# Making an MLIR context is a third of the time that one eager op takes to compile, so small modules
# share one. It is replaced now and then, because a context never frees its types and constants.
_SMALL_MODULE_BYTES, _MODULES_PER_CONTEXT = 8192, 128


def _shared_contexts() -> Iterator[ir.Context]:
    while True:
        yield from itertools.repeat(new_context(), _MODULES_PER_CONTEXT)


_contexts = _shared_contexts()
# The collectives of two threads must not interleave.
_collectives_turn = threading.RLock()


class Output(NamedTuple):
    element_type: int
    shape: tuple[int, ...]
    memory_kind: str
    layout: str


class Program:
    def __init__(self, serialized: bytes, partitioning: Partitioning) -> None:
        self.module, self.partitioning = serialized, partitioning
        started, watcher = time.perf_counter(), watching.current
        with compiler_lock:
            context = next(_contexts) if len(serialized) < _SMALL_MODULE_BYTES else None
            buffer = Buffer("jit", serialized, trusted=True, context=context)
            module = load(buffer)
            self.name = attr(module.operation, "sym_name", "main")
            if partitioning.partitions > 1:
                run_pass("mps-partition", module, Report(), ranks=partitioning.label)
                self.partitioning = partitioning.with_shardings_of(entry_function(module))
            main = entry_function(module)
            self.donated, self.outputs = _read_signature(main)
            self.parameter_layouts = _parameter_layouts(main)
            self._slices = results_that_may_be_slices(main)
            arguments = watcher and _in_words(main)
            self._host = Host(callbacks_of(module))
            self._options = Options(
                placement=settings.placement(None, "auto"),
                # A call whose callback raises donates nothing, so it must not write early.
                donated=() if self._host.callbacks else _flags(self.donated, main),
                ranks=partitioning.label,
            )
            artifact = compile_artifact(buffer, self._options, loaded=module)
        if not isinstance(artifact, Artifact):
            raise UnsupportedError(f"{self.name} has dynamic shapes")
        if watcher and arguments:
            watcher.compiled(artifact.name, artifact.name, arguments, started)
        self.source = artifact.source
        self._evaluates = any(call in self.source for call in _EVALUATING_CALLS)
        self._is_joint = "_world.begin(" in self.source
        self._is_on_host = any(region.is_all for region in artifact.host_programs.values())
        if self._is_on_host:
            self._slices = []  # Its results are copies.
        self._artifact = artifact
        self._executable: Executable | None = None

    def serialized(self) -> bytes:
        """The module. The compiler's own cache makes loading it quick."""
        if self._host.callbacks:
            raise UnsupportedError(f"{self.name} calls back to Python, so it cannot be serialized")
        label = self.partitioning.label.encode()
        return _SERIALIZED + (label and b" on " + label) + b"\n" + self.module

    @classmethod
    def from_serialized(cls, serialized: bytes) -> "Program":
        if not (header := _HEADER.match(serialized)):
            raise InvalidModuleError("these bytes are not an executable of the mlx platform")
        return cls(serialized[header.end() :], Partitioning.from_label((header[1] or b"").decode()))

    def analysis(self) -> Analysis:
        return analyze(self.module, self._options, self._artifact, self.donated)

    def run(
        self, arrays: tuple[mx.array, ...], are_computed: bool, unshared: Sequence[int] = ()
    ) -> list[mx.array]:
        """The lazy results. `unshared` are the donated arguments that nothing else holds."""
        if self._is_joint:  # It is not profiled, since extra runs would need the others too.
            if not are_computed:
                evaluation.wait(*arrays)
            with _collectives_turn:
                return evaluation.Joint(self._build_graph(arrays, unshared), world().last)
        if watching.current is not None and (watched := self._run_watched(arrays)) is not None:
            return watched
        if self._evaluates:
            # It may run for ever, or call back into JAX, so it cannot keep its turn.
            if not are_computed:
                evaluation.wait(*arrays)
            results = self._build_graph(arrays, unshared)
            return evaluation.Computed(results) if self._is_on_host else results
        with evaluation.turn:
            results = self._build_graph(arrays, ())
        planned = self._artifact.planned
        return evaluation.Planned(results, planned) if planned else results

    def _run_watched(self, arrays: tuple[mx.array, ...]) -> evaluation.Watched | None:
        evaluation.wait(*arrays)
        call = watching.call_of(self._executable or self._load(), donated=self.donated)
        if call is None or (results := call.run(arrays)) is None:
            return None
        return evaluation.Watched(self._detached(results), call)

    def _build_graph(self, arrays: tuple[mx.array, ...], unshared: Sequence[int]) -> list[mx.array]:
        executable = self._executable or self._load()
        if unshared and executable.takes_over:
            with donation.offering([arrays[index] for index in unshared], viewed=()):
                return self._build_graph(arrays, ())
        results = executable.try_call(arrays)
        if results is None:
            results = executable(*arrays)
        return self._detached(results)

    def _detached(self, results: list[mx.array]) -> list[mx.array]:
        for index in self._slices:
            results[index] = detached(results[index])
        return results

    def _load(self) -> Executable:
        """Put off until the first run: JAX compiles on pooled threads, which have no MLX stream."""
        self._executable = Executable(self._artifact, self._host)
        buffer = Buffer("jit", self.module, trusted=True)
        self._executable.origin = Origin(buffer, self._options, self._host)
        return self._executable


def _in_words(main: ir.OpView) -> watching.Arguments:
    named = {
        getattr(x.location, "name_str", "") or f"argument {number}": str(x.type)
        for number, x in enumerate(body(main).arguments)
    }
    return watching.Arguments(named)


def _read_signature(main: ir.OpView) -> tuple[list[int], list[Output]]:
    donated = given_up_by_jax(main)
    types = main.attributes["function_type"].value.results
    return donated, list(map(_output, types, attr(main, "res_attrs", [{}] * len(types))))


def _flags(positions: Sequence[int], main: ir.OpView) -> tuple[bool, ...]:
    return tuple(map(set(positions).__contains__, range(len(body(main).arguments))))


def _output(result: ir.Type, marks: ir.DictAttr) -> Output:
    memory_kind = marks["mhlo.memory_kind"].value if "mhlo.memory_kind" in marks else "device"
    if str(result) == "!stablehlo.token":
        return Output(TOKEN, (), memory_kind, _layout(result, marks))
    shape, dtype = from_mlir(result)
    return Output(NUMBERS[dtype], shape, memory_kind, _layout(result, marks))


def _parameter_layouts(main: ir.OpView) -> list[str]:
    types = main.attributes["function_type"].value.inputs
    return list(map(_layout, types, attr(main, "arg_attrs", [{}] * len(types))))


def _layout(value_type: ir.Type, marks: ir.DictAttr) -> str:
    """The one that was asked for, or else row-major. It is only a label."""
    asked = marks["mhlo.layout_mode"].value if "mhlo.layout_mode" in marks else ""
    axes = reversed(range(getattr(value_type, "rank", 0)))
    return asked if asked.startswith("{") else f"{{{','.join(map(str, axes))}}}"
