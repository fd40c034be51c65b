"""mps-run: runs a module on MLX, and checks, times or records the run."""

import argparse
import contextlib
import functools
import os
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import mlx.core as mx
import numpy as np
from jaxlib.mlir import ir

from .. import api
from ..analysis.donation import given_up_by_jax
from ..checking import assertions, fixtures, replay
from ..checking.accuracy import StrictReference
from ..checking.blame import blame
from ..checking.compare import distance, magnitude, summary
from ..checking.engine import full_precision
from ..checking.reference import Reference, inlined
from ..errors import MpsOptError
from ..ir.context import working_on
from ..ir.entry import select_entry
from ..ir.ops import DECLARED_DTYPE, attr, body, entry_function
from ..ir.types import TensorType
from ..passes.stablehlo.specialize import is_polymorphic, specialize
from ..profiling import profile
from ..reading.check_syntax import has_check_ops
from ..reading.reader import Buffer
from ..runtime import donation
from ..runtime.arrays import to_mlx, to_numpy
from ..runtime.executable import Executable
from ..runtime.signature import type_of_array
from ..targets.records import TARGETS
from . import array_files, binding, cli

_BENCH_SECONDS, _BENCH_RUNS, _PROFILED_CALLS = 1.0, 5, 5
# As a share of the largest element.
_LARGE_ERROR = 0.1


def main(arguments: Sequence[str] | None = None) -> int:
    parser = cli.ToolParser("mps-run", "Runs a module on MLX, and prints or saves its results.")
    add = parser.add_argument
    add(
        "--inputs",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="the arguments, in .npy, .npz or .safetensors files (default: random ones)",
    )
    add("--seed", type=_seed, default=0, help="of the random arguments (default: 0)")
    add(
        "--target",
        choices=("auto", *TARGETS),
        default="auto",
        help="the MLX backend to generate code for (default: this machine's)",
    )
    add("--no-optimize", action="store_true", help="neither simplify nor fuse")
    add("--check", action="store_true", help="compare with XLA, or test the module's own checks")
    add("--split-input-file", action="store_true", help="check each part between '// -----' lines")
    add("--bench", action="store_true", help="time the compilation and the calls")
    add("--profile", action="store_true", help="measure the calls by named scope and by line")
    add("--trace", metavar="FILE", help="profile, and write a trace that Perfetto opens")
    modes = parser.add_mutually_exclusive_group().add_argument
    modes("--record", metavar="FILE", help="add this run to a recording, or start one")
    modes("--replay", metavar="FILE", help="run a recording again, and compare")
    modes("--self-test", action="store_true", help="replay the recording that mps-opt ships")
    modes("--report", action="store_true", help="test and time this machine, for a bug report")
    add("--exact", action="store_true", help="in a replay, ask for the same bits")
    return cli.run_tool(parser, _act, arguments)


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a natural number")
    return int(text)


def _act(options: argparse.Namespace) -> int:
    options.profile |= options.trace is not None
    if options.exact and not (options.replay or options.self_test):
        raise MpsOptError("--exact goes with --replay or --self-test")
    if not (options.replay or options.self_test or options.report):
        _find_module_among_inputs(options)
        buffer = cli.read_input(options)
        is_a_test = isinstance(buffer.content, str) and has_check_ops(buffer.content)
        parts = cli.split(buffer) if options.split_input_file or is_a_test else [buffer]
        return _run(options, buffer) if len(parts) == 1 else _run_parts(options, parts)
    flags = (options.inputs, options.check, options.bench, options.no_optimize, options.entry)
    has_others = any(flags) or options.profile or options.input != cli.STANDARD_STREAM
    if options.report:
        if has_others:
            raise MpsOptError("--report takes no module, and no flag but -o and --target")
        return _report(options)
    if has_others or options.output != cli.STANDARD_STREAM:
        raise MpsOptError("a replay takes no module, and no flag but --exact and --target")
    options.input = options.replay or str(replay.SELF_TEST)
    cases = fixtures.read(options.input)
    return not replay.report(cases, target=options.target, exact=options.exact)


def _report(options: argparse.Namespace) -> int:
    from .report import report  # It imports JAX.

    if options.output == cli.STANDARD_STREAM:
        return not report(options.target)
    # Written line by line, so that it survives if the GPU kills the process.
    with open(options.output, "w", encoding="utf-8") as file, cli.copying_output(file):
        return not report(options.target)


def _find_module_among_inputs(options: argparse.Namespace) -> None:
    """In `--inputs a.npz m.mlir`, the flag has taken the module too."""
    could = options.input == cli.STANDARD_STREAM and len(options.inputs or ()) > 1
    if could and not array_files.holds_arrays(options.inputs[-1]):
        options.input = options.inputs.pop()


def _run_parts(options: argparse.Namespace, parts: list[Buffer]) -> int:
    if options.output != cli.STANDARD_STREAM or options.record:
        raise MpsOptError("-o and --record take one module, but the input has several")
    parts = [part for part in parts if re.search(r"(?m)^\s*(?!//)\S", str(part.content))]
    failed = 0
    for part in parts:
        try:
            _run(options, part)
        except MpsOptError as error:
            failed += 1
            cli.print_diagnostic("error", error.message, error.location, part.name)
    print(f"{len(parts) - failed} of {len(parts)} modules pass")
    return int(failed > 0)


def _run(options: argparse.Namespace, buffer: Buffer) -> int:
    module = cli.load_input(options, buffer)
    with working_on(module):
        select_entry(module)
    arrays = _read_inputs(options, module, buffer)
    module, checks = _with_checks_returned(options, module)
    if is_polymorphic(module):
        module = _specialized(module, arrays)
    started = time.perf_counter()
    executable = api.compile(module, optimize=not options.no_optimize, target=options.target)
    if "_host[" in executable.source:
        _warn(options, "parts of the module run on XLA, which MPS_OPT_PLACEMENT=mlx prevents")
    compile_seconds = time.perf_counter() - started
    if options.inputs is None:
        arrays = array_files.random_arrays(executable.arguments, options.seed)
    shown = checks[0].position if checks else len(executable.results)
    if options.output != cli.STANDARD_STREAM:
        array_files.check_output_name(options.output, shown)

    started = time.perf_counter()
    with full_precision() if options.check or options.record else contextlib.nullcontext():
        typed = zip(executable(*arrays), executable.results, strict=True)
        results = [to_numpy(y, dtype) for y, (_, dtype) in typed]
    first_seconds = time.perf_counter() - started
    if options.output != cli.STANDARD_STREAM:
        array_files.write_arrays(options.output, results[:shown])
    elif not (options.check or options.bench or options.profile or options.record):
        for index, y in enumerate(results[:shown]):
            print(f"result {index}: {TensorType(y.shape, y.dtype)}\n{y}")
    if options.bench:
        print(f"compile     {compile_seconds * 1e3:10.3f} ms")
        print(f"first call  {first_seconds * 1e3:10.3f} ms")
        _bench(executable, arrays)
    if options.profile:
        with working_on(module):
            donated = given_up_by_jax(entry_function(module))
        _profile(executable, arrays, donated, options.trace)

    reference = StrictReference(module, arrays, None if options.check and not checks else results)
    if options.check and checks:
        _check_assertions(checks, reference)
    elif options.check:
        _check_against_xla(reference, results, options)
    if options.record:
        _record(reference, results, options)
    return 0


def _warn(options: argparse.Namespace, message: str) -> None:
    cli.print_diagnostic("warning", message, None, cli.input_name(options))


def _read_inputs(
    options: argparse.Namespace, module: ir.Module, buffer: Buffer
) -> list[np.ndarray]:
    if options.inputs is None:
        return []
    with working_on(module):
        main = entry_function(module)
        names = binding.argument_names(main, buffer)
        types = [argument.type for argument in body(main).arguments]
        for number, marks in enumerate(attr(main, "arg_attrs", ())):
            if DECLARED_DTYPE in marks:
                types[number] = ir.RankedTensorType.get(
                    types[number].shape, marks[DECLARED_DTYPE].value
                )
        return binding.bind(options.inputs, names, types, functools.partial(_warn, options))


def _with_checks_returned(
    options: argparse.Namespace, module: ir.Module
) -> tuple[ir.Module, list[assertions.Assertion]]:
    if not assertions.has_assertions(module):
        return module, []
    if not options.check:
        _warn(options, "the module's own checks are tested only with --check")
    module = inlined(module)
    return module, assertions.return_assertions(module)


def _specialized(module: ir.Module, arrays: list[np.ndarray]) -> ir.Module:
    if not arrays:
        raise MpsOptError("the module has dynamic shapes, so it needs --inputs")
    return specialize(module, [type_of_array(x, f"argument {i}") for i, x in enumerate(arrays)])


def _bench(executable: Executable, arrays: list[np.ndarray]) -> None:
    on_device, times = list(map(to_mlx, arrays)), list[float]()
    deadline = time.perf_counter() + _BENCH_SECONDS
    while len(times) < _BENCH_RUNS or time.perf_counter() < deadline:
        started = time.perf_counter()
        mx.eval(executable(*on_device))
        times.append(time.perf_counter() - started)
    median, least = statistics.median(times) * 1e3, min(times) * 1e3
    print(f"later calls {median:10.3f} ms (median of {len(times)}; the best took {least:.3f} ms)")


def _profile(
    executable: Executable, arrays: list[np.ndarray], donated: list[int], trace: str | None
) -> None:
    on_device = list(map(to_mlx, arrays))
    with profile(trace) as measured:
        for _ in range(_PROFILED_CALLS):
            call = measured.watch(executable, donated)
            results = call.run(tuple(on_device))
            assert results is not None
            donation.release([on_device[n] for n in donated])
            call.finish(results)
            for number in donated:
                on_device[number] = to_mlx(arrays[number])
        print(measured)


def _check_assertions(checks: list[assertions.Assertion], reference: Reference) -> None:
    for check, difference in assertions.failures(checks, reference):
        raise MpsOptError(f"{check.name} fails: {difference}", check.location)
    print(f"{len(checks)} of the module's {len(checks)} checks hold")


def _check_against_xla(
    reference: Reference, results: list[np.ndarray], options: argparse.Namespace
) -> None:
    if found := reference.differences(results):
        cli.print_diagnostic(
            "note", f"MLX differs from XLA in {summary(found)}", None, cli.input_name(options)
        )
        raise MpsOptError(*blame(reference, options.target))
    for index, (got, want) in enumerate(zip(results, reference.expected, strict=True)):
        gap = distance(got, want).max(initial=0)
        verdict = f"agrees with XLA; the largest error is {gap:.2g}" if gap else "equals XLA's"
        print(f"result {index}: {TensorType(got.shape, got.dtype)} {verdict}")
        if gap > _LARGE_ERROR * magnitude(want).max(initial=0):
            _warn(options, f"result {index} is so sensitive to rounding that this says little")
        if 2 * (count := np.count_nonzero(want != want)) > want.size:
            worth = "so nothing was checked" if count == want.size else "which tests little"
            warning = f"result {index} is NaN in {count} of {want.size} places, {worth}"
            _warn(options, warning + "; give --inputs that suit it" * (options.inputs is None))


def _record(reference: Reference, results: list[np.ndarray], options: argparse.Namespace) -> None:
    """A run replaces an earlier one of the same name, and the others stay."""
    name = Path(cli.input_name(options)).name
    name += "".join(f" {Path(path).name}" for path in options.inputs or ())
    name += f" seed {options.seed}" * bool(options.seed) + " unoptimised" * options.no_optimize
    earlier = fixtures.read(options.record) if os.path.isfile(options.record) else []
    case = replay.record(
        name,
        reference.module.operation.get_asm(enable_debug_info=True),
        reference.arrays,
        results,
        reference.tolerances,
        optimize=not options.no_optimize,
        target=options.target,
    )
    cases = [*(other for other in earlier if other.name != name), case]
    with cli.replacing(options.record) as draft:
        draft.write_bytes(fixtures.to_bytes(cases))
    print(f"recorded '{name}'; {options.record} holds {len(cases)} in all")
