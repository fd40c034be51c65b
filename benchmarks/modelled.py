"""The cost model's figures for one step on Metal, for our code and for hand-written MLX.

MLX's lazy graph of a hand-written step is turned into `mlx` ops, so the same rules price both.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import mlx.core as mx
from examples.backends import Backend
from jaxlib.mlir import ir

import mps_opt
from mps_opt.compiler import load
from mps_opt.ir.context import working_on
from mps_opt.ir.ops import body, entry_function, users
from mps_opt.targets.cost import Cost, cost_of

from .calls import arrays_in, lazy_results
from .workload import Run, Workload

_ELEMENTWISE = """Abs Add ArcTan AsType BitwiseBinary Cos Divide Equal Erf Exp Expm1 Greater
    GreaterEqual Less LessEqual Log Log1p LogAddExp LogicalAnd LogicalNot Maximum Minimum Multiply
    Negative NotEqual Power Remainder Select Sigmoid Sign Sin Sqrt Square Subtract Tanh"""
# An op that costs what the primitive does. Any other is one kernel that passes over its arrays.
_OPS = {
    **dict.fromkeys(_ELEMENTWISE.split(), "add"),
    **dict.fromkeys(["ExpandDims", "Flatten", "Reshape", "Squeeze", "Unflatten"], "reshape"),
    **dict.fromkeys(["Copy", "Depends", "StopGradient"], "depends"),
    **dict.fromkeys(["Gather", "GatherAxis"], "take"),
    **dict.fromkeys(["Scatter", "ScatterAxis", "SliceUpdate"], "at"),
    **dict.fromkeys(["Slice", "Split"], "getitem"),
    **{"AsStrided": "as_strided", "Broadcast": "broadcast_to", "Contiguous": "contiguous"},
    **{"AddMM": "addmm", "Convolution": "conv_general"},
    **{"Concatenate": "concatenate", "Matmul": "matmul", "Pad": "pad", "Transpose": "transpose"},
    **{"LogSumExp": "logsumexp", "Softmax": "softmax"},
}
_TYPES = {mx.float32: "f32", mx.bool_: "i1", mx.int32: "i32", mx.uint32: "ui32", mx.int64: "i64"}
_TYPES |= {mx.bfloat16: "bf16", mx.uint64: "ui64", mx.float16: "f16"}

# An array of MLX's graph: its name, shape and type.
Named = tuple[str, tuple[int, ...], mx.Dtype]


def cost_of_ours(workload: Workload) -> Cost:
    class PricedError(Exception):
        """Ends the run at its first call."""

    def jit(fn: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        def price(*arguments: Any) -> None:
            jitted = mps_opt.jit(fn, target="metal", placement="mlx", **options)
            raise PricedError(jitted.lower(*arguments).cost)

        return price

    try:
        workload.in_jax(Backend(jit, lambda tree: tree))()
    except PricedError as priced:
        return priced.args[0]
    raise AssertionError("the workload made no call")


def cost_of_run(run: Run, *, differentiates: bool) -> Cost:
    """`run` must be new, and is of no use afterwards."""
    fast: list[Named] = []
    stand_in = functools.partial(_in_float64, fast)
    real_gather_mm = mx.gather_mm

    def gather_mm(a: mx.array, b: mx.array, *, rhs_indices: mx.array, **options: Any) -> mx.array:
        """MLX cannot export its gradient, which finds each matrix's rows like this."""
        sizes = mx.zeros(b.shape[0], mx.uint32).at[rhs_indices].add(1)
        segments = mx.concatenate([mx.array([0], mx.uint32), mx.cumsum(sizes)])
        indices = mx.depends(rhs_indices, [segments]) if differentiates else rhs_indices
        return stand_in(real_gather_mm, a, b, rhs_indices=indices, **options)

    with mock.patch.object(mx, "gather_mm", gather_mm):
        results = lazy_results(run, stand_in, fused=False, differentiates=differentiates)
    records: list[dict[str, Any]] = []
    mx.export_function(records.append, lambda: results)
    module = load('module attributes {mlx.target = "metal"} { func.func @main() { return } }')
    with working_on(module), ir.Location.unknown():
        donated = _Translation(entry_function(module), fast).write(records)
        return cost_of(module, donated)


def _in_float64(fast: list[Named], function: Any, *args: Any, **options: Any) -> mx.array:
    """Stands for an `mx.fast` call, in a type that marks it and its gradient in the graph."""
    result = function(*args, **options)
    fast.append((function.__name__, result.shape, result.dtype))
    total = sum(x.astype(mx.float64).sum() for x in arrays_in([args, options]))
    number = mx.array(len(fast) + 0.5, mx.float64)
    return mx.broadcast_to(mx.square(total * number), result.shape).astype(result.dtype)


class _Inside(NamedTuple):
    """A value within a stand-in: the arrays that it reads, and the number of the call."""

    sources: tuple[ir.Value, ...] = ()
    call: int | None = None


class _Translation:
    def __init__(self, function: ir.OpView, fast: list[Named]) -> None:
        self._function, self._fast = function, fast
        self._values: dict[str, ir.Value] = {}
        self._inside: dict[str, _Inside] = {}
        self._forward: dict[int, ir.Operation] = {}
        self._backward: dict[int, list[ir.Value]] = {}

    def write(self, records: list[dict[str, Any]]) -> list[bool]:
        """Says of each argument whether the step lets go of it, as of a parameter it updates."""
        block, named = body(self._function), {each["type"]: each for each in records}
        [end] = block.operations
        with ir.InsertionPoint(end):
            for name, x in named["constants"]["constants"]:
                if x.dtype == mx.float64:
                    self._inside[name] = _Inside(
                        (), int(x.item()) - 1 if x.item() % 1 == 0.5 else None
                    )
                else:
                    self._values[name] = block.add_argument(_type(x.shape, x.dtype), end.location)
            for record in records:
                if record["type"] == "primitive":
                    self._primitive(
                        record["name"], record["inputs"], record["outputs"], record["arguments"]
                    )
            results = [self._values[name] for name, *_ in named["outputs"]["outputs"]]
            ir.Operation.create("func.return", [], results)
        end.erase()
        replaced = {x.type for x in results}
        return [
            x.type in replaced and any(op.name == "mlx.add" for op in users(x))
            for x in block.arguments
        ]

    def _primitive(
        self, name: str, inputs: list[Named], outputs: list[Named], state: list[Any]
    ) -> None:
        if outputs[0][2] == mx.float64:
            parts = [self._inside.get(x) or _Inside((self._values[x],)) for x, *_ in inputs]
            call = next((part.call for part in parts if part.call is not None), None)
            sources = tuple(x for part in parts for x in part.sources)
            self._inside[outputs[0][0]] = _Inside(sources, call)
            if call is not None and sources and call not in self._forward and name == "Multiply":
                function, *result_type = self._fast[call]
                self._forward[call] = _fast_op(function, list(sources), _type(*result_type))
        elif inputs and inputs[0][2] == mx.float64:
            self._values[outputs[0][0]] = self._fast_result(self._inside[inputs[0][0]], outputs[0])
        else:
            operands = [self._values[x] for x, *_ in inputs]
            for index, (result, shape, dtype) in enumerate(outputs):
                own = (
                    [operands[index], *operands[len(outputs) :]] if name == "Depends" else operands
                )
                own = [own[2], *own[:2]] if name == "AddMM" else own
                op = _op(
                    _OPS.get(name, "sum"),
                    [_type(shape, dtype)],
                    own,
                    _attributes(name, shape, state),
                )
                self._values[result] = op.result

    def _fast_result(self, inside: _Inside, result: Named) -> ir.Value:
        assert inside.call is not None
        name, wanted = self._fast[inside.call][0], _type(*result[1:])
        forward = self._forward[inside.call]
        primals = list(forward.operands)
        if set(inside.sources) == set(primals):
            return forward.result
        if inside.call not in self._backward:
            cotangent = next(x for x in inside.sources if x not in primals)
            self._backward[inside.call] = _gradients(name, primals, forward.result, cotangent)
        gradients = self._backward[inside.call]
        return gradients.pop(next(i for i, x in enumerate(gradients) if x.type == wanted))


def _type(shape: tuple[int, ...], dtype: mx.Dtype) -> ir.Type:
    return ir.Type.parse(f"tensor<{''.join(f'{n}x' for n in shape)}{_TYPES[dtype]}>")


def _op(
    name: str, results: list[ir.Type], operands: list[ir.Value], named: Any = None
) -> ir.Operation:
    return ir.Operation.create(f"mlx.{name}", results, operands, named)


def _attributes(name: str, shape: tuple[int, ...], state: list[Any]) -> dict[str, ir.Attribute]:
    """Those that the cost model reads."""
    ints = ir.DenseI64ArrayAttr.get
    match name:
        case "Transpose":
            return {"axes": ints(state[0])}
        case "Slice" | "Split":
            return {"steps": ints(state[2] if name == "Slice" else [1] * len(shape))}
        case "AsStrided":
            return {"strides": ints(state[1])}
        case "Softmax":
            return {"axis": ir.IntegerAttr.get(ir.IntegerType.get_signless(64), -1)}
        case "LogSumExp":
            return {"axis": ints([-1])}
    return {}


def _fast_op(name: str, operands: list[ir.Value], result: ir.Type) -> ir.Operation:
    if name == "gather_mm":
        return _op(name, [result], operands, {"sorted_indices": ir.BoolAttr.get(True)})
    sizes = ir.DenseI32ArrayAttr.get([1, 1, 1, len(operands) - 3, 0])
    named = {"operandSegmentSizes": sizes} if "attention" in name else {}
    return _op(f"fast.{name}", [result], operands, named)


def _gradients(name: str, primals: list[ir.Value], output: ir.Value, g: ir.Value) -> list[ir.Value]:
    x, types = primals[0], [each.type for each in primals]
    if name == "gather_mm":
        rows = _fast_op(name, [g, *primals[1:]], types[0])
        return [rows.result, _op("segmented_mm", types[1:2], [x, g, primals[2]]).result]
    if name == "rope":
        return [_op("fast.rope", types[:1], [g]).result]
    if name == "cross_entropy":
        return [_op("vjp.cross_entropy", types[:1], [*primals, g]).result]
    if "attention" in name:
        return list(_op("vjp.attention", types, [*primals, g, output]).results)
    if len(primals) == 1:
        return [_op(f"vjp.{name}", types, [x, g]).result]
    found = list(_op("vjp.scaled_norm", types[:2], [*primals[:2], g]).results)
    return found + [_op("sum", [bias], [g]).result for bias in types[2:]]
