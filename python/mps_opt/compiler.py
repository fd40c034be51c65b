"""The one road from a module to Python source: the list of passes, and its options."""

import contextlib
import functools
import gc
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from jaxlib.mlir import ir

from . import disk_cache, settings
from .analysis.donation import mark_donated
from .analysis.fixed_arguments import FixedArguments, fix_arguments
from .artifact import Artifact, HostProgram
from .dialects.devices import TARGET
from .dialects.verifier import CHECKED_HERE, check_dialects
from .emitter import Program, emit
from .emitter.host import name_of_region
from .errors import UnsupportedError
from .ir.collectives import process_count
from .ir.context import constraints_of, run_native, working_on
from .ir.dumps import dump_module, dump_source
from .ir.entry import program_name, select_entry
from .ir.locations import describe
from .ir.ops import attr, declared_types, entry_function, operations
from .ir.symbolic import has_symbols
from .passes.manager import option_names, run_pass
from .passes.mlx.limits import ALLOCATES, PLANNED
from .passes.mlx.outline.folded import as_calls
from .passes.mlx.weights import recipes_of
from .passes.stablehlo.jax_mps import read_custom_calls
from .passes.stablehlo.layers import rewrite_folded
from .passes.stablehlo.specialize import has_dynamic_shapes, is_polymorphic, resolve_inner_shapes
from .progress import showing_progress
from .reading.foreign import naturalize
from .reading.reader import buffer_of, read_module
from .reading.sharding import read_sharding
from .rewrite.report import Explanation, Remark, Report
from .targets.legality import verify
from .targets.selection import lowered_target, resolve_target

# The passes share caches of types. They hold the GIL, so nothing is lost by taking turns.
compiler_lock = threading.RLock()


class Options(NamedTuple):
    """All that changes what a module compiles to. A pass gets the fields that it declares."""

    optimize: bool = True
    target: str = "auto"
    # The one function to keep.
    entry: str | None = None
    # The source needs nothing but MLX, and people will read it.
    standalone: bool = False
    # Weights may be in the layers of an `mlx.nn.Module`.
    as_module: bool = False
    # The program is recorded as one graph, so it cannot read a value while it runs.
    fixed_graph: bool = False
    # "auto" lets XLA run regions on the host, and "mlx" keeps all work in MLX.
    placement: str = "mlx"
    # For each of the last arguments, whether the caller gives it up.
    donated: tuple[bool, ...] = ()
    # Whether source that is standalone may hold generated kernels.
    kernels: bool = False
    # The program reports to the profiler after each line.
    profile: bool = False
    # The rank of the process behind each device of a sharded module, if they are not in order.
    ranks: str = ""


class Step(NamedTuple):
    """A pass that Passes.td declares, when it runs, and the options that it always has."""

    flag: str
    when: Callable[[Options], object] = lambda options: True
    options: Mapping[str, Any] = {}
    # It treats unknown ops as opaque, and a layer alike however many there are, so one will do.
    folds: bool = False
    # It is only for a module that several processes run.
    for_several: bool = False


def _optimizing(options: Options) -> bool:
    return options.optimize


def _donating(options: Options) -> bool:
    return options.optimize and any(options.donated)


def _placing(options: Options) -> bool:
    return options.placement == "auto"


def _generating(options: Options) -> bool:
    return (
        options.optimize and not options.fixed_graph and (options.kernels or not options.standalone)
    )


Stage = Literal["fused", "mlx", "printable"]

# Each stage, with the passes that lead to it from the one before.
PIPELINE: dict[Stage, list[Step]] = {
    "fused": [
        Step("mps-partition", for_several=True),
        # Rewrites drop the user's marks, and would be wasted on a long loop that XLA compiles anew.
        Step("mps-place", _placing, {"early": True}),
        Step("mps-fusion", _optimizing, {"tidy": False}, folds=True),
        Step("mps-simplify", _optimizing, folds=True),
        Step("mps-merge-reductions", _optimizing, for_several=True),
        Step("mps-update-in-place", _donating),
        Step("mps-place", _placing),
    ],
    "mlx": [
        Step("lower-to-mlx", folds=True),
        Step("mlx-expose-lanes", _generating, folds=True),
        Step("mlx-tune", _optimizing, folds=True),
        Step("mlx-schedule", _optimizing),
        Step("mlx-form-kernels", _generating),
        Step("mlx-meet", for_several=True),
    ],
    "printable": [
        Step("mlx-check-fixed-graph", lambda options: options.fixed_graph),
        Step("mlx-call-layers", lambda options: options.as_module),
        Step("mlx-run-ahead", _optimizing),
        Step("mlx-prepare-weights", _optimizing),
        Step("mlx-wait-for-readers", _donating),
        Step("mlx-print-kernels"),
        Step("mlx-check-limits"),
        Step("mlx-insert-probes", lambda options: options.profile),
        Step("mlx-partition"),
        Step("mlx-guard-compiled"),
        # Only source that is kept is read often enough to pay for the search.
        Step("mlx-outline-layers", lambda options: options.standalone),
        Step("mlx-carry-sizes"),
    ],
}


def load(
    source: Any, *, entry: str | None = None, allow_unregistered: bool = True, merge: bool = False
) -> ir.Module:
    """A verified private copy of `source`. With `entry`, only that function and its callees.

    Ops of unknown dialects pass by default, so that the lowering can name them all. `merge` makes
    equal ops one, which halves the time of all that follows.
    """
    copy = read_module(source)
    with working_on(copy):
        if merge and not settings.dump_directory():
            run_native(copy, "cse")
        survey = naturalize(copy)
        dump_module(copy, "input")
        if not allow_unregistered:
            check_dialects(copy)
        if survey.has(*CHECKED_HERE) or has_symbols(copy) or TARGET in copy.operation.attributes:
            verify(copy)
        if survey.has("stablehlo.custom_call"):
            read_custom_calls(copy)
        read_sharding(copy, survey)
        if entry is not None:
            select_entry(copy, entry)
        return resolve_inner_shapes(copy)


def run_pipeline(
    module: ir.Module,
    options: Options,
    until: Stage = "printable",
    *,
    after: Stage | None = None,
    fixed: FixedArguments | None = None,
    report: Report | None = None,
) -> None:
    """Takes a loaded module, or one that is at the stage `after`, to a later stage in place."""
    report = report or Report()
    # MLX calls that were stored run as they are.
    if settings.optimization_disabled() or (after is None and lowered_target(module)):
        options = options._replace(optimize=False)
    if has_dynamic_shapes(module):  # XLA would need them fixed.
        options = options._replace(placement="mlx")
    with compiler_lock, showing_progress(module, report), _collecting_rarely():
        # Stored IR may carry marks, but only the caller can say that it will bind those arguments.
        if fixed is not None or (after is None and until == "printable"):
            fix_arguments(module, fixed or FixedArguments())
        if after is None and _donating(options):
            mark_donated(module, options.donated)
        stages = list(PIPELINE)
        stages = stages[stages.index(after) + 1 if after else 0 : stages.index(until) + 1]
        steps = [step for stage in stages for step in PIPELINE[stage] if step.when(options)]
        if process_count(module) == 1:
            steps = [step for step in steps if not step.for_several]
        # The names in an export, and the scopes in a profile, come from each op's own location.
        may_fold = options.optimize and not (options.standalone or options.profile)
        calling = functools.partial(as_calls, module, is_donating=_donating(options))
        # IR that is shown or stored has every layer.
        condense = calling if until == "printable" else None
        for folds, group in itertools.groupby(steps, lambda step: step.folds and may_fold):
            run = functools.partial(_run_steps, list(group), module, options, report)
            if not (folds and rewrite_folded(module, report, run, condense=condense)):
                run(fold=folds)  # Fusion alone asks less of a layer's edges.


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A pass's graphs would outlive enough collections to set off full ones, of 0.1 s each."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, 500_000), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def _run_steps(
    steps: list[Step], module: ir.Module, options: Options, report: Report, *, fold: bool = False
) -> None:
    available = options._asdict() | {"fold": fold}
    is_unverified = False
    for step in steps:
        given = {name: available[name] for name in option_names(step.flag) & available.keys()}
        # MLIR's own passes may crash on a module that is not valid, but none runs on MLX calls.
        verifies = lowered_target(module) is None
        given |= step.options
        if run_pass(step.flag, module, report, verifies=verifies, **given):
            is_unverified = not verifies
    if is_unverified:
        with working_on(module):
            verify(module, is_input=False)


def pipeline_pass(module: ir.Module, report: Report, **options: Any) -> None:
    """--mps-pipeline."""
    run_pipeline(module, Options(**options), "mlx", report=report)


def explain(
    module: ir.Module, fixed: FixedArguments | None = None, options: Options | None = None
) -> Explanation:
    """What fusion makes of a loaded module, which it changes, its kernels and its host regions."""
    report = Report(explain=True)
    with compiler_lock:
        if fixed is not None:
            fix_arguments(module, fixed)
        is_placed = options is not None and _placing(options) and not has_dynamic_shapes(module)
        target = options.target if options else "auto"
        run_pass("mps-partition", module, report)
        if is_placed:
            run_pass("mps-place", module, report, target=target, early=True)
        run_pass("mps-fusion", module, report)
        if is_placed:
            run_pass("mps-simplify", module, Report())
            run_pass("mps-place", module, report, target=target)
        if options is not None and _generating(options) and not has_dynamic_shapes(module):
            report.remarks += _kernel_remarks(module, options)
    return Explanation(report.remarks)


def _kernel_remarks(module: ir.Module, options: Options) -> list[Remark]:
    report = Report(explain=True)
    # What cannot be lowered has no kernels, and is refused when it is compiled.
    with contextlib.suppress(UnsupportedError):
        run_pass("mps-simplify", module, Report())
        run_pipeline(module, options, "mlx", after="fused", report=report)
    return [remark for remark in reversed(report.remarks) if remark.pattern == "kernel"]


def translate(module: ir.Module, options: Options, fixed: FixedArguments | None = None) -> Program:
    """Runs every pass on a loaded module, and prints it."""
    with compiler_lock, _collecting_rarely():
        if lowered_target(module) is None:
            with working_on(module):
                select_entry(module)
        run_pipeline(module, options, fixed=fixed)
        program = emit(module, standalone=options.standalone)
    dump_source(module, program.source)
    return program


def compile_artifact(
    source: Any,
    options: Options,
    fixed: FixedArguments | None = None,
    loaded: ir.Module | None = None,
) -> Artifact | ir.Module:
    """The program for `source`, from the disk cache if it is there. Needs no MLX.

    A caller that has loaded `source` hands that module over. One with dynamic shapes comes back
    as it was loaded.
    """
    fixed = fixed or FixedArguments()
    with compiler_lock, _collecting_rarely():
        buffer, platforms = buffer_of(source), getattr(source, "platforms", None)
        context = options, resolve_target(options.target).name, platforms, list(fixed.by_position)
        key = disk_cache.key_for(buffer.content, context)
        if key and (cached := disk_cache.read(key)) is not None:
            return cached
        started, module = time.perf_counter(), loaded
        if module is None:
            merges = options.optimize and not settings.optimization_disabled()
            module = load(source if platforms else buffer, entry=options.entry, merge=merges)
        is_open = is_polymorphic(module)
        if is_open or lowered_target(module):  # `translate` does this for any other module.
            select_entry(module)
        if is_open:
            return module
        artifact = _artifact(module, translate(module, options, fixed), len(fixed.by_position))
        is_slow = time.perf_counter() - started >= disk_cache.SHORTEST_COMPILE_SECONDS
        if key and is_slow and not fixed.were_read:
            disk_cache.write(key, artifact)
    return artifact


def compile_for_every_size(module: ir.Module, options: Options, fixed: FixedArguments) -> Artifact:
    """One program for a module with symbolic shapes, which is left as it is."""
    with compiler_lock:
        copy = load(module)
        artifact = _artifact(copy, translate(copy, options, fixed), len(fixed.by_position))
        return artifact._replace(constraints=constraints_of(copy))


def print_lowered(module: ir.Module, options: Options, fixed: FixedArguments) -> Artifact:
    """The program for a module that `run_pipeline` has taken to the stage "mlx"."""
    with compiler_lock:
        run_pipeline(module, options, after="mlx", fixed=fixed)
        return _artifact(module, emit(module), len(fixed.by_position))


def _artifact(module: ir.Module, program: Program, fixed_count: int) -> Artifact:
    on_host = [op for op in operations(module.operation) if op.name.startswith("mlx.host_")]
    callback_sites = {
        attr(op, "index"): describe(op.location) for op in on_host if op.name == "mlx.host_callback"
    }
    regions = [op for op in on_host if op.name == "mlx.host_call"]
    is_all = bool(regions) and all(
        op.name in ("mlx.host_call", "mlx.array", "func.return")
        for op in operations(entry_function(module))
    )
    host_programs = {
        name_of_region(op): HostProgram(
            attr(op, "program"), describe(op.location), attr(op, "reason"), is_all
        )
        for op in regions
    }
    arguments, results = declared_types(entry_function(module))
    recipes = recipes_of(module) if fixed_count else []
    given = tuple(arguments[len(recipes) :])
    target = attr(module.operation, TARGET)
    return Artifact(
        program.source,
        program.constants,
        given,
        (*results,),
        callback_sites,
        target,
        recipes,
        host_programs,
        name=program_name(module),
        allocates=attr(module.operation, ALLOCATES, 0),
        planned=attr(module.operation, PLANNED, 0),
    )
