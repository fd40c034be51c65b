"""mps-translate: IR to a program that needs only MLX."""

import argparse
from collections.abc import Sequence

from ..compiler import Options, translate
from ..targets.records import TARGETS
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
    chosen = Options(
        not options.no_optimize, options.target, standalone=True, fixed_graph=options.to_mlxfn
    )
    program = translate(cli.load_input(options), chosen)
    if options.to_python:
        cli.write_output(options.output, program.source)
        return
    from ..runtime import mlxfn

    cli.write_output(options.output, mlxfn.to_mlxfn(program))
    if mlxfn.loses_fused_kernels():
        warning = (
            "MLX has no GPU here, so the file holds the pieces of each mx.fast call, not its "
            "fused kernel; translate on the kind of machine that will run it"
        )
        cli.print_diagnostic("warning", warning, None, cli.input_name(options))
