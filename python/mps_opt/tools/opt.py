"""mps-opt: IR to IR, with the habits of mlir-opt."""

import argparse
import atexit
import functools
import gc
import re
from collections import Counter
from collections.abc import Callable, Sequence

from jaxlib.mlir import ir

from .. import settings
from ..errors import MpsOptError
from ..ir.locations import describe
from ..passes._passes_gen import PASSES
from ..passes._patterns_gen import PATTERNS
from ..passes.manager import NATIVE_PASSES, run_pass
from ..progress import showing_progress
from ..reading.reader import Buffer, bytecode_of
from ..rewrite.report import Report
from . import cli
from .expectations import Diagnostic, mismatches
from .instruments import IrPrinter, Timer, print_statistics
from .pass_flags import ALIASES, Step, parse_pipeline, parse_step

_OPTIMIZATIONS = ("mps-fast-math", "mps-fusion", "mps-simplify")
_SWITCHES = {
    "mps-explain": "say what was fused, and why a near miss was not",
    "list-patterns": "list the patterns and exit",
    "split-input-file": f"treat each part between '{cli.SPLIT_MARKER}' lines as its own module",
    "verify-diagnostics": "check diagnostics against expected-error and expected-remark comments",
    "emit-bytecode": "write MLIR bytecode",
    "mlir-print-debuginfo": "print locations",
    "mlir-print-op-generic": "print every op in generic form",
    "mlir-print-local-scope": "print locations and attributes in place, without aliases",
    "mlir-print-ir-before-all": "print the IR before each pass",
    "mlir-print-ir-after-all": "print the IR after each pass",
    "mlir-timing": "report the time of each pass",
    "mlir-pass-statistics": "report the hits of each pattern",
    "mlir-disable-threading": "has no effect: passes run on one thread",
    "verify-each": "has no effect: the module is verified after every pass",
}


class _Parser(cli.ToolParser):
    def __init__(self) -> None:
        super().__init__(
            "mps-opt",
            "Optimizes StableHLO and lowers it to MLX calls. Flags take one dash or two.",
            usage="mps-opt [options] [passes] [input]",
        )
        for flag, summary in _SWITCHES.items():
            self.add_argument(f"--{flag}", action="store_true", help=summary)
        self.add_argument(
            "--mlir-elide-elementsattrs-if-larger",
            type=_count,
            metavar="N",
            help="leave out the data of constants with more than N elements",
        )
        for when in ("before", "after"):
            self.add_argument(
                f"--mlir-print-ir-{when}",
                action="extend",
                type=self._pass_names,
                default=[],
                metavar="PASSES",
                help=f"print the IR {when} these passes, which commas separate",
            )
        self.set_defaults(steps=[])
        self._add_passes()

    def _pass_names(self, text: str) -> list[str]:
        try:
            return [parse_step(name, "").flag for name in text.split(",")]
        except MpsOptError as error:
            self.error(error.message)

    def _add_passes(self) -> None:
        ours = self.add_argument_group(
            "passes", "They run in the order given. Options read --pass='name=value name=value'."
        )
        self._add_steps(ours, "pass-pipeline", "builtin.module(a,b{name=value})", parse_pipeline)
        for flag, spec in PASSES.items():
            options = [f"{o.name}: {o.summary} (default: {o.default!r})" for o in spec.options]
            self._add_steps(ours, flag, ". ".join([spec.summary, *options]), _one_step(flag))
        native = self.add_argument_group("passes of MLIR and StableHLO")
        for flag, summary in NATIVE_PASSES.items():
            self._add_steps(native, flag, summary, _one_step(flag))
        for alias, flag in ALIASES.items():
            self._add_steps(native, alias, f"The same as --{flag}", _one_step(flag))

    def _add_steps(
        self,
        group: argparse._ArgumentGroup,
        flag: str,
        summary: str,
        parse: Callable[[str], list[Step]],
    ) -> None:
        def convert(text: str) -> list[Step]:
            try:
                return parse(text)
            except MpsOptError as error:
                self.error(error.message)

        group.add_argument(
            f"--{flag}",
            dest="steps",
            action="extend",
            type=convert,
            metavar="",
            help=summary.replace("%", "%%"),
        )

    def respell(self, word: str) -> str | None:
        """A pass takes its options after `=` only, so that the next word can be the input."""
        spelled = super().respell(word)
        is_bare_pass = any(spelled == f"--{flag}" for flag in (*PASSES, *NATIVE_PASSES, *ALIASES))
        return f"{spelled}=" if is_bare_pass else spelled


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a count")
    return int(text)


def _one_step(flag: str) -> Callable[[str], list[Step]]:
    return lambda options: [parse_step(flag, options)]


def _list_patterns() -> str:
    names = {
        name: f"{name}({spec.parameter[0]}={spec.parameter[1]})" if spec.parameter else name
        for name, spec in PATTERNS.items()
    }
    width = max(map(len, names.values()))
    return "".join(
        f"{names[spec.name]:{width}}  {spec.group:9}  {spec.summary}\n"
        for spec in sorted(PATTERNS.values(), key=lambda spec: (spec.group, spec.name))
    )


def _text(options: argparse.Namespace, module: ir.Module) -> str:
    limit = options.mlir_elide_elementsattrs_if_larger
    printed = module.operation.get_asm(
        large_elements_limit=limit,
        large_resource_limit=limit,
        enable_debug_info=options.mlir_print_debuginfo,
        print_generic_op_form=options.mlir_print_op_generic,
        use_local_scope=options.mlir_print_local_scope,
        assume_verified=True,
    )
    return printed.rstrip("\n") + "\n"


def _prints_meanwhile(options: argparse.Namespace) -> bool:
    """Whether a line of progress would get between the lines of IR or of a graph."""
    prints_ir = any(on for name, on in vars(options).items() if name.startswith("mlir_print_ir"))
    return prints_ir or any(step.flag == "view-op-graph" for step in options.steps)


def _transform(
    options: argparse.Namespace, part: Buffer, report: Report, timer: Timer
) -> tuple[bytes, list[Diagnostic]]:
    """What to write for one module, and what to say about it."""
    output, errors = b"", []
    try:
        with timer.around("Parser"):
            module = cli.load_input(options, part)
        if options.mps_explain and not options.steps:
            run_pass("mps-fusion", cli.load_input(options, part), report)
        with showing_progress(module, report, is_wanted=not _prints_meanwhile(options)):
            for step in options.steps:
                if not (step.flag in _OPTIMIZATIONS and settings.optimization_disabled()):
                    run_pass(step.flag, module, report, **step.options)
        with timer.around("Output"):
            as_text = not options.emit_bytecode
            output = _text(options, module).encode() if as_text else bytecode_of(module)
    except MpsOptError as error:
        errors = [Diagnostic("error", error.message, error.location)]
    remarks = [
        Diagnostic("remark", str(remark), describe(remark.location), remark.kind != "fused")
        for remark in report.remarks
    ]
    return output, remarks + errors


def _run(options: argparse.Namespace) -> int:
    if options.list_patterns:
        cli.write_output(options.output, _list_patterns())
        return 0
    buffer = cli.read_input(options)
    parts = cli.split(buffer) if options.split_input_file else [buffer]
    if options.emit_bytecode and len(parts) > 1:
        raise MpsOptError("--emit-bytecode writes one module, but the input has several")
    timer, hits, outputs, failed = Timer(), Counter[str](), [], False
    every_pass = [*PASSES, *NATIVE_PASSES]
    printer = IrPrinter(
        functools.partial(_text, options),
        every_pass if options.mlir_print_ir_before_all else options.mlir_print_ir_before,
        every_pass if options.mlir_print_ir_after_all else options.mlir_print_ir_after,
    )
    for part in parts:
        report = Report(explain=options.mps_explain, observers=(printer.around, timer.around))
        output, diagnostics = _transform(options, part, report, timer)
        if options.verify_diagnostics and isinstance(part.content, str):
            diagnostics = mismatches(part.content, part.name, diagnostics)
        for found in diagnostics:
            cli.print_diagnostic(found.severity, found.message, found.location, part.name)
            failed |= found.severity == "error"
        outputs.append(output)
        hits += report.hits
    if not failed or options.output == cli.STANDARD_STREAM:
        cli.write_output(options.output, f"{cli.SPLIT_MARKER}\n".encode().join(outputs))
    if options.mlir_pass_statistics:
        print_statistics(hits)
    if options.mlir_timing:
        timer.print()
    return int(failed)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # The process is ours and short. Python's collector would take a tenth of a small run.
        gc.freeze()
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    return cli.run_tool(_Parser(), _run, arguments)
