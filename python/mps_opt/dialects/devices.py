"""The attributes that say where MLX calls run."""

from jaxlib.mlir import ir

# On a module of MLX calls: the backend that it was lowered for.
TARGET = "mlx.target"
# On any op: "cpu" runs it on the CPU stream. On a loop that applies to its rows, not to its body.
STREAM = "mlx.stream"
CPU_STREAM = "cpu"
# On the function of a generated kernel: its text, and how to launch it.
KERNEL = "mlx.generated"
# On a module: its float32 products must keep every bit of their inputs.
FULL_PRECISION = "mlx.full_precision"


def put_on_cpu(op: ir.OpView) -> None:
    op.attributes[STREAM] = ir.StringAttr.get(CPU_STREAM)


# On a module: it has checkpoints, so its author would rather spend time than memory.
RECOMPUTES = "mlx.recomputes"
