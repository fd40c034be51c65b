"""What placement asks about a single op."""

import math

from jaxlib.mlir import ir

from ....ir.collectives import ACROSS_PROCESSES
from ....ir.ops import attr, blocks, operands, producer, walk
from ....ir.types import NotAStaticTensorError, TensorType, type_of
from ....registry import import_submodules
from ...lower.ops.custom_calls import CUSTOM_CALLS, advice_for, annotation
from .threefry import THREEFRY_CALLS

CONTROL_FLOW = ("stablehlo.case", "stablehlo.if", "stablehlo.while")
CUSTOM_CALL = "stablehlo.custom_call"
FRONTEND_ATTRIBUTES = "mhlo.frontend_attributes"
LINEAR_ALGEBRA_CALLS = ("lapack_", "blas_")

# These need other devices, or a state that only MLX has.
_STAYING = ACROSS_PROCESSES | {
    f"stablehlo.{name}" for name in ("async_start", "infeed", "outfeed", "send", "recv", "rng")
}
# Of the calls that MLX has a lowering for, those that XLA's CPU backend knows too.
_SHARED_CALLS = (*LINEAR_ALGEBRA_CALLS, "cpu_", "mhlo.", "TopK", "xla_ffi_python_cpu_callback")
# A larger table is passed to a region, and not written into its text.
_LARGEST_COPIED_CONSTANT = 1024


def with_nested(op: ir.OpView) -> list[ir.OpView]:
    return [op, *walk(op)] if len(op.regions) else [op]


def inputs_of(op: ir.OpView) -> list[ir.Value]:
    """Its operands, and the values from outside that its regions use."""
    if not len(op.regions):
        return operands(op)
    ops = with_nested(op)
    own = {x for inner in ops for block in blocks(inner) for x in block.arguments}
    own.update(result for inner in ops for result in inner.results)
    return list(dict.fromkeys(x for inner in ops for x in inner.operands if x not in own))


def tensor_type(value: ir.Value) -> TensorType | None:
    """None for a token, a tuple and a dynamic shape."""
    try:
        return type_of(value)
    except NotAStaticTensorError:
        return None


def size_of(value: ir.Value) -> int:
    found = tensor_type(value)
    return math.prod(found.shape) if found else 0


def bytes_crossing(op: ir.OpView) -> list[int]:
    """The arrays that would be copied to and from the host, if it went alone."""
    read = [x for x in inputs_of(op) if (source := producer(x)) is None or not is_copied(source)]
    types = filter(None, map(tensor_type, (*read, *op.results)))
    return [math.prod(shape) * dtype.itemsize for shape, dtype in types]


def is_token(value: ir.Value) -> bool:
    return tensor_type(value) is None and str(value.type) == "!stablehlo.token"


def call_target(op: ir.OpView) -> str:
    return attr(op, "call_target_name") if op.name == CUSTOM_CALL else ""


def is_linear_algebra(op: ir.OpView) -> bool:
    is_own_op = op.name in ("stablehlo.cholesky", "stablehlo.triangular_solve")
    return is_own_op or call_target(op).startswith(LINEAR_ALGEBRA_CALLS)


def is_annotation(op: ir.OpView) -> bool:
    return CUSTOM_CALLS.get(call_target(op)) is annotation


def is_marked(op: ir.OpView) -> bool:
    """Whether it was traced under `compute_on("device_host")`."""
    marks = attr(op, FRONTEND_ATTRIBUTES, ())
    return "_xla_compute_type" in marks and marks["_xla_compute_type"].value == "host"


def is_copied(op: ir.OpView) -> bool:
    """A constant or a broadcast of one, which a region makes for itself."""
    if op.name in ("stablehlo.broadcast_in_dim", "stablehlo.reshape"):
        source = producer(op.operands[0])
        return source is not None and is_copied(source)
    if op.name not in ("stablehlo.constant", "chlo.constant"):
        return op.name == "stablehlo.iota"
    if size_of(op.result) <= _LARGEST_COPIED_CONSTANT or type_of(op.result).dtype.kind == "c":
        return True
    return getattr(op.attributes["value"], "is_splat", False)


def is_ordered(op: ir.OpView) -> bool:
    """Whether it may have an effect, and so keeps its place among the others that do."""
    return any(
        inner.name in _STAYING or inner.name == "mps.host" or attr(inner, "has_side_effect", False)
        for inner in with_nested(op)
    )


def can_run_on_host(op: ir.OpView) -> bool:
    import_submodules("mps_opt.passes.lower.ops")
    crossing = (*inputs_of(op), *op.results)
    can_cross = all(tensor_type(value) is not None or is_token(value) for value in crossing)
    return can_cross and all(map(_is_known_to_xla, with_nested(op)))


def _is_known_to_xla(op: ir.OpView) -> bool:
    if op.name != CUSTOM_CALL:
        return op.name.startswith(("stablehlo.", "chlo.", "mps.")) and op.name not in _STAYING
    target = call_target(op)
    if target.startswith(_SHARED_CALLS) or target in THREEFRY_CALLS or is_annotation(op):
        return True
    # Anything else that no one has advice on is taken for a kernel that the user has registered.
    return target not in CUSTOM_CALLS and advice_for(target) is None
