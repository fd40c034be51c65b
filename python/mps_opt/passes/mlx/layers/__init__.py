"""--mlx-call-layers: the uses of a weight that is marked `mlx.layer` become calls of its layer.

A model's owner may then replace the layer, as `nn.quantize` and LoRA do.
"""

from collections.abc import Mapping

from jaxlib.mlir import ir

from ....dialects import mlx
from ....dialects.access import group_operands
from ....dialects.array import Array
from ....dialects.devices import STREAM
from ....dialects.packing import AFFINE
from ....ir import dtypes
from ....ir.ops import attr, body, entry_function, producer, walk
from ....rewrite.report import Report
from ....targets.selection import lowered_target
from ...cleanup import cleanup
from ..matrices import plus_addend
from .piecewise import attend_in_blocks, keep_rows_narrow
from .uses import Use, layer_uses

# On a fixed argument: the kind of layer whose weight it is, or "bias" if a layer adds it.
LAYER = "mlx.layer"


def mark_layers(module: ir.Module, marks: Mapping[int, str]) -> None:
    function = entry_function(module)
    described = [{a.name: a.attr for a in each} for each in attr(function, "arg_attrs", ())]
    for position, mark in marks.items():
        described[position][LAYER] = ir.StringAttr.get(mark)
    if marks:
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, described)))


def call_layers(module: ir.Module, report: Report) -> bool:
    function = entry_function(module)
    described = zip(body(function).arguments, attr(function, "arg_attrs", ()), strict=False)
    marks = {argument: each[LAYER].value for argument, each in described if LAYER in each}
    target = lowered_target(module)
    widens = target is not None and not target.multiplies_narrow_fast
    # The last first, so that what an earlier one reads is still in use.
    for use in reversed(layer_uses(module)):
        if use.parts[0] in marks:
            _call(use, marks[use.parts[0]], has_bias=use.bias in marks, widens=widens)
    for op in walk(function):
        if op.name == "mlx.layer" and attr(op, "widens", False):
            keep_rows_narrow(op)
        elif (
            op.name == "mlx.fast.scaled_dot_product_attention"
            and target
            and not target.attention_kernels
        ):
            attend_in_blocks(op)
        _keep_types(op)
    cleanup(module, report)
    return True


def _call(use: Use, layer: str, *, has_bias: bool, widens: bool) -> None:
    op, role, side, result = use.op, use.role, use.side, Array(use.op.result)
    kind: str = "norm" if layer.endswith("norm") else role.kind
    kind = "as_linear" if (kind, layer) == ("linear", "embedding") else kind
    features, dtype = role.inputs if kind == "embedding" else role.outputs, result.dtype
    if kind == "embedding" and role.packing and role.packing.mode != AFFINE:
        dtype = dtypes.BF16
    adds = op.name == "mlx.addmm" and not has_bias
    is_plain = attr(op, "alpha", 1) == attr(op, "beta", 1) == 1
    widens &= kind.endswith("linear") and (role.packing is not None or dtype.itemsize == 2)
    fuses = adds and is_plain and kind == "linear" and not (side.is_left or widens)
    with ir.InsertionPoint(op), op.location:
        addend = Array(op.operands[0]) if fuses else None
        called = mlx.layer(
            side.rows(),
            Array(use.parts[0]),
            addend,
            kind=kind,
            features=features,
            dtype=dtype,
            widens=widens,
        )
        y = side.result(called).astype(result.dtype).reshape(result.shape)
        op.result.replace_all_uses_with((plus_addend(op, y) if adds and not fuses else y).value)
    if has_bias and use.adder is not None and use.adder.name == "mlx.add":
        (product,) = (x for x in use.adder.operands if _origin(x) != use.bias)
        use.adder.result.replace_all_uses_with(product)


def _origin(value: ir.Value) -> ir.Value:
    while (op := producer(value, "mlx.reshape")) is not None:
        value = op.operands[0]
    return value


def _keep_types(op: ir.OpView) -> None:
    """After `set_dtype`, floats have other types. These calls must get the ones that they had."""
    if op.name == "mlx.fast.scaled_dot_product_attention":
        mask = group_operands(op, Array.operands(op))[3]
        if mask is None or not dtypes.is_float(mask.dtype):
            return
    elif op.name != "mlx.view":
        return
    x = Array(op.operands[0])
    if x.dtype in (dtypes.F32, dtypes.BF16, dtypes.F16) and STREAM not in op.attributes:
        with ir.InsertionPoint(op), op.location:
            op.operands[0] = mlx.astype(x, x.dtype).value
