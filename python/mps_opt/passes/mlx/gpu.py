"""Makes MLX calls legal on a GPU: what it refuses goes to the CPU stream."""

from functools import partial

from jaxlib.mlir import ir

from ...dialects import mlx
from ...dialects.access import SPECS
from ...dialects.array import Array
from ...dialects.devices import TARGET, put_on_cpu
from ...errors import InvalidModuleError, MpsOptError
from ...ir import dtypes
from ...ir.locations import describe
from ...ir.ops import LAYER_MARKER, attr, functions, operands, producer, walk
from ...ir.sizes import in_every_case
from ...ir.types import TensorType, type_of
from ...rewrite.report import Report
from ...targets.legality import gpu_refusal
from ...targets.records import Target
from ...targets.selection import lowered_target, resolve_target
from .padding import balance_padding

_SCANS = ("cummax", "cummin", "cumprod", "cumsum", "logcumsumexp")
_ALONG_ROWS = frozenset(f"mlx.{name}" for name in (*_SCANS, "argsort", "partition", "sort"))
_PRODUCTS = frozenset({"mlx.addmm", "mlx.gather_mm", "mlx.matmul"})


def target_for(module: ir.Module, asked: str) -> Target:
    """The target that a pass was asked for, which a lowered module has already settled."""
    done = lowered_target(module)
    if done is not None and asked != "auto" and resolve_target(asked) is not done:
        raise MpsOptError(f"the module is already lowered for {done.name}, not for {asked}")
    return done or resolve_target(asked)


def legalize_for(module: ir.Module, report: Report, *, target: str) -> bool:
    record, is_new = target_for(module, target), TARGET not in module.operation.attributes
    if is_new:
        _check_lowered(module)
        module.operation.attributes[TARGET] = ir.StringAttr.get(record.name)
    if record.has_gpu:
        legalize(module, record)
    return is_new or record.has_gpu


def _check_lowered(module: ir.Module) -> None:
    for op in (op for function in functions(module).values() for op in walk(function)):
        if not (name := op.operation.name).startswith(("mlx.", "func.return")):
            message = f"{name} is not an MLX call; lower the module first"
            raise InvalidModuleError(message, describe(op.location))


def legalize(module: ir.Module, target: Target) -> None:
    # The results of float64 ops, and of the integer ops that follow them.
    on_cpu: set[ir.Value] = set()
    for op in walk(module.operation):
        name = op.operation.name
        if name == LAYER_MARKER:
            _straighten_operands(op)  # A product behind it would take a view for an argument.
        if name not in SPECS or name == "mlx.array":
            continue
        inputs, results = operands(op), list(op.results)
        takes, gives = list(map(type_of, inputs)), list(map(type_of, results))
        if any(in_every_case(partial(gpu_refusal, op, takes, gives, target))):
            put_on_cpu(op)
            if any(dtype == dtypes.F64 for _, dtype in takes):
                on_cpu.update(results)
        elif on_cpu and _stays_on_cpu(op, takes + gives, on_cpu):
            put_on_cpu(op)
            on_cpu.update(results)
        elif name in _ALONG_ROWS or name in _PRODUCTS:
            _straighten_operands(op)
        elif name == "mlx.conv_general" and not target.convolution_reads_high_padding:
            balance_padding(op)


def _stays_on_cpu(op: ir.OpView, types: list[TensorType], on_cpu: set[ir.Value]) -> bool:
    """The masks and bit tricks between two float64 ops are not worth a wait for the GPU."""
    spec = SPECS[op.name]
    is_exact = all(dtypes.kind(dtype) in ("bool", "int", "uint") for _, dtype in types)
    computed = [value for value in operands(op) if producer(value, "mlx.array") is None]
    is_light = spec.is_elementwise or spec.is_view
    return is_exact and is_light and bool(computed) and on_cpu.issuperset(computed)


def _straighten_operands(op: ir.OpView) -> None:
    """Some kernels misread some views. `mx.contiguous` is free for an array that is in order."""
    for index, x in enumerate(Array.operands(op)):
        if op.name not in _ALONG_ROWS:
            # Batch offsets are unsigned.
            is_misread = _is_reversed(x.value)
        else:
            # Rows are taken in the order of memory, which any transpose upstream may have set.
            is_misread = sum(size != 1 for size in x.shape) > 2
        if is_misread and producer(x.value, "mlx.contiguous") is None:
            with ir.InsertionPoint(op), op.location:
                op.operands[index] = mlx.contiguous(x).value


def _is_reversed(value: ir.Value) -> bool:
    while (op := producer(value)) is not None and op.name in SPECS and SPECS[op.name].is_view:
        if op.name == "mlx.getitem" and min(attr(op, "steps"), default=1) < 0:
            return True
        value = op.operands[0]
    return False
