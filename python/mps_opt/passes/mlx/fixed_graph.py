"""--mlx-check-fixed-graph: refuses what MLX's function format cannot hold."""

from jaxlib.mlir import ir

from ...errors import UnsupportedError
from ...ir.locations import describe
from ...ir.ops import attr, walk
from ...rewrite.report import Report

# The format has no loops, so the file holds every step.
MAX_UNROLLED_CALLS = 1_000_000

_READS_A_VALUE = {
    "mlx.while": "a while loop whose end depends on the data",
    "mlx.for": "a loop whose number of steps depends on the data",
    "mlx.switch": "a branch (cond, case or if) that depends on the data",
}


def check_fixed_graph(module: ir.Module, report: Report) -> bool:
    for op in walk(module.operation):
        name = op.operation.name
        if name in _READS_A_VALUE and attr(op, "steps") is None:
            raise UnsupportedError(
                f"{name}: an .mlxfn file cannot hold {_READS_A_VALUE[name]}; use --to-python",
                describe(op.location),
            )
        if name == "mlx.for" and _unrolled_calls(op) > MAX_UNROLLED_CALLS:
            raise UnsupportedError(
                f"{name}: an .mlxfn file has no loops, and this one unrolls to more than "
                f"{MAX_UNROLLED_CALLS:,} calls; use --to-python",
                describe(op.location),
            )
    return False


def _unrolled_calls(op: ir.OpView) -> int:
    if op.name != "mlx.for":
        return 1
    return attr(op, "steps") * sum(map(_unrolled_calls, op.regions[0].blocks[0].operations))
