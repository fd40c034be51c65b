"""mps-translate: IR to a program that needs only MLX."""

import argparse
from collections.abc import Sequence

from ..emitter import emit
from ..ir.context import working_on
from ..ir.dumps import dump_source
from ..ir.entry import select_entry
from ..passes import pipeline
from ..rewrite.report import Report
from ..targets.records import TARGETS
from ..targets.selection import lowered_target
from . import cli


def main(arguments: Sequence[str] | None = None) -> int:
    parser = cli.ToolParser("mps-translate", "Translates StableHLO, or MLX-call IR, for MLX.")
    forms = parser.add_mutually_exclusive_group(required=True)
    forms.add_argument(
        "--to-python", action="store_true", help="a Python module with main(*arrays)"
    )
    forms.add_argument(
        "--to-mlxfn", action="store_true", help="MLX's function format, for C++ and Swift"
    )
    parser.add_argument(
        "--target",
        choices=("auto", *TARGETS),
        default="auto",
        help="the MLX backend (default: this machine's)",
    )
    parser.add_argument("--no-optimize", action="store_true", help="neither simplify nor fuse")
    return cli.run_tool(parser, _translate, arguments)


def _translate(options: argparse.Namespace) -> None:
    module, report = cli.load_input(options), Report()
    optimizes = lowered_target(module) is None and not options.no_optimize
    if lowered_target(module) is None:
        with working_on(module):
            select_entry(module)
    if optimizes:
        pipeline.optimize(module, report)
    pipeline.lower(module, report, target=options.target, tune=optimizes)
    if options.to_python:
        source = emit(module, standalone=True).source
        dump_source(module, source)
        cli.write_output(options.output, source)
        return
    from ..runtime import mlxfn

    cli.write_output(options.output, mlxfn.to_mlxfn(module))
    if mlxfn.loses_fused_kernels():
        warning = (
            "MLX has no GPU here, so the file holds the pieces of each mx.fast call, not its "
            "fused kernel; translate on the kind of machine that will run it"
        )
        cli.print_diagnostic("warning", warning, None, cli.input_name(options))
