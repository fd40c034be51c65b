"""How an op is written: from its ODS record, or by a printer that is registered here."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxlib.mlir import ir

from ..dialects.access import attributes_of, group_operands
from ..dialects.spec import Attribute, OpSpec
from ..ir.ops import attr
from ..ir.sizes import identical, is_symbolic
from ..ir.types import Shape, pass_cache, type_of
from .model_texts import ATTEND, DOT
from .syntax import Code, atom, list_of, literal, operation, tuple_of

Function = TypeVar("Function", bound=Callable[..., str])
# Source, or what chooses it for an op.
Helper = str | Callable[[ir.OpView], str]

# `mx.array` has no reflected form of these, so a Python number cannot come first.
_UNREFLECTED = frozenset({"&", "|", "^", "<<", ">>"})


class Printer(NamedTuple):
    function: Callable[..., str]
    helper: Helper


PRINTERS: dict[str, Printer] = {}
_templates: dict[Hashable, str] = pass_cache()


def prints(name: str, *, helper: Helper = "") -> Callable[[Function], Function]:
    """Registers the syntax of an op that is not a plain call.

    The printer takes the op, its operands as they are declared, and its attributes as keywords.
    It returns a call or a subscript. `helper` is source that a module gets if the printer calls
    a function whose name starts with an underscore.

    Ops with equal types and attributes share one text, so an operand is only a hole to be filled.
    """

    def register(function: Function) -> Function:
        PRINTERS[name] = Printer(function, helper)
        return function

    return register


def expression(
    op: ir.OpView, spec: OpSpec, operands: Sequence[Code], *, on_cpu: bool, starts_weak: bool
) -> Code:
    if spec.operator and not on_cpu and not (starts_weak and spec.operator in _UNREFLECTED):
        return operation(spec.operator, operands)
    # Ops that look alike, as those of each layer do, are spelled once, with holes for operands.
    ranks = [code.precedence for code in operands]
    key = spec.name, on_cpu, *ranks, *op.attributes.items()
    if spec.name in PRINTERS:
        key += (*[x.type for x in op.operands], *op.results.types)
    if (template := _templates.get(key)) is None:
        holes = [Code.binding(f"\0{number}\1", rank) for number, rank in enumerate(ranks)]
        text = _call(op, spec, holes, on_cpu).replace("{", "{{").replace("}", "}}")
        template = _templates[key] = text.replace("\0", "{").replace("\1", "}")
    return Code(template.format(*operands))


def _call(op: ir.OpView, spec: OpSpec, operands: Sequence[Code], on_cpu: bool) -> str:
    grouped = group_operands(op, operands)
    attributes = {name: shortest(value) for name, value in attributes_of(op).items()}
    if spec.name in PRINTERS:
        return PRINTERS[spec.name].function(op, *grouped, **attributes)
    arguments = _arguments(spec, grouped, attributes) + ["stream=mx.cpu"] * on_cpu
    if spec.is_method:
        return f"{atom(operands[0])}.{spec.name[4:]}({', '.join(arguments[1:])})"
    return f"{spec.callee}({', '.join(arguments)})"


def shortest(value: Any) -> Any:
    """MLX takes `eps`, `scale` and the like in single precision, so more digits say nothing."""
    if type(value) is not float or not abs(value) < 1e38:
        return value
    return float(str(np.float32(value))) if float(np.float32(value)) == value else value


def _arguments(spec: OpSpec, grouped: Sequence[Any], attributes: dict[str, Any]) -> list[str]:
    operands, arguments, by_name = iter(grouped), [], False
    for declared in spec.arguments:
        by_name = by_name or declared.name in spec.keywords
        if isinstance(declared, Attribute):
            value, by_name = attributes[declared.name], by_name or not declared.required
            if value is None or (not declared.required and value == declared.default):
                continue
            text = _attribute(declared, value, spread=spec.is_method and not by_name)
        elif (operand := next(operands)) is None:
            if by_name:
                continue
            text = "None"
        else:
            text = list_of(operand) if declared.arity == "many" else operand
        arguments.append(f"{declared.name}={text}" if by_name else text)
    return arguments


def _attribute(declared: Attribute, value: Any, *, spread: bool) -> str:
    if declared.kind == "ints" and value and (spread or (declared.name, len(value)) == ("axis", 1)):
        return ", ".join(map(str, value))
    return literal(value)


@prints("mlx.transpose")
def transpose(op: ir.OpView, a: Code, *, axes: Shape) -> str:
    if axes == (1, 0):
        return f"{atom(a)}.T"
    return f"{atom(a)}.transpose({', '.join(map(str, axes))})"


@prints("mlx.getitem")
def getitem(op: ir.OpView, a: Code, *, starts: Shape, stops: Shape, steps: Shape) -> str:
    slices = list(map(_slice, starts, stops, steps, type_of(op.operands[0]).shape))
    while slices and slices[-1] == ":":
        slices.pop()
    if not slices:
        return atom(a)
    if len(slices) == len(starts) > 2 and set(slices[:-1]) == {":"}:
        slices[:-1] = ["..."]
    return f"{atom(a)}[{', '.join(slices)}]"


def _slice(start: int, stop: int, step: int, size: int) -> str:
    if is_symbolic((start, stop, size)):
        return _symbolic_slice(start, stop, step, size)
    if not range(start, stop, step):
        return ":0"
    if (stop, step) == (start + 1, 1) and size > 1:
        return f"{start}:{stop}"
    first, last = (0, size) if step > 0 else (size - 1, -1)
    bounds = f"{'' if start == first else start}:{'' if stop == last or stop < 0 else stop}"
    return bounds if step == 1 else f"{bounds}:{step}"


def _symbolic_slice(start: int, stop: int, step: int, size: int) -> str:
    def bound(index: int, default: int) -> str:
        if identical(index, default):
            return ""
        back = index - size
        is_near_end = is_symbolic([index]) and not is_symbolic([back]) and back < 0
        return str(back if is_near_end else index)

    first, last = (0, size) if step > 0 else (size - 1, -1)
    ends = [bound(start, first), bound(stop, last), *[str(step)] * (step != 1)]
    return (" : " if any(" " in end for end in ends) else ":").join(ends).strip()


@prints("mlx.index")
def index(op: ir.OpView, a: Code, indices: list[Code]) -> str:
    return f"{atom(a)}[{', '.join(indices) or '...'}]"


@prints("mlx.at")
def at(op: ir.OpView, a: Code, indices: list[Code], updates: Code, *, method: str) -> str:
    return f"{atom(a)}.at[{', '.join(indices) or '...'}].{method}({updates})"


_ASSIGNED = '''
def _assigned(array, index, updates):
    """`array` with `updates` at `index`. The copy is a handle: no data moves."""
    result = copy.copy(array)
    result[index] = updates
    return result
'''


@prints("mlx.setitem", helper=_ASSIGNED)
def setitem(op: ir.OpView, a: Code, indices: list[Code], updates: Code) -> str:
    return f"_assigned({a}, {indices[0] if len(indices) == 1 else tuple_of(indices)}, {updates})"


_GATHER_MM = '''
def _gather_mm(a, b, **indices):
    """`mx.gather_mm`, for a type that it takes only on a GPU."""
    if mx.default_device() == mx.gpu:
        return mx.gather_mm(a, b, **indices)
    return mx.gather_mm(a.astype(mx.float32), b.astype(mx.float32), **indices).astype(a.dtype)
'''


@prints("mlx.gather_mm", helper=_GATHER_MM)
def gather_mm(op: ir.OpView, a: Code, b: Code, indices: Code, *, sorted_indices: bool) -> str:
    callee = "_gather_mm" if type_of(op.result).dtype.itemsize < 4 else "mx.gather_mm"
    return f"{callee}({a}, {b}, rhs_indices={indices}{', sorted_indices=True' * sorted_indices})"


_NORM_VJP = '''
def _norm_vjp(norm, x, cotangent, *parameters):
    """The gradient of an `mx.fast` norm at `x`. It is lazy, so the norm itself never runs."""
    _, (gradient,) = mx.vjp(lambda x: norm(x, *parameters), [x], [cotangent])
    return gradient
'''


@prints("mlx.vjp.layer_norm", helper=_NORM_VJP)
def layer_norm_vjp(op: ir.OpView, x: Code, cotangent: Code, *, eps: float) -> str:
    return f"_norm_vjp(mx.fast.layer_norm, {x}, {cotangent}, None, None, {literal(eps)})"


@prints("mlx.vjp.rms_norm", helper=_NORM_VJP)
def rms_norm_vjp(op: ir.OpView, x: Code, cotangent: Code, *, eps: float) -> str:
    return f"_norm_vjp(mx.fast.rms_norm, {x}, {cotangent}, None, {literal(eps)})"


_PLUS = '''
def _plus(addend, layer, x):
    """`addend + layer(x)`, in one kernel if the layer is just a matrix."""
    if type(layer) in _STATELESS and layer.keys().isdisjoint(["bias", "scales"]):
        return mx.addmm(addend, x, layer.weight.T)
    return addend + layer(x)
'''


@prints("mlx.layer", helper=lambda op: DOT if attr(op, "widens", False) else _PLUS)
def layer(
    op: ir.OpView, x: Code, layer: Code, addend: Code | None, *, kind: str, widens: bool, **_: Any
) -> str:
    if widens:
        return f"_dot({layer}, {x})"
    if addend is not None:
        return f"_plus({addend}, {layer}, {x})"
    return f"{layer}{'.as_linear' * (kind == 'as_linear')}({x})"


@prints("mlx.attend_in_blocks", helper=ATTEND)
def attend_in_blocks(op: ir.OpView, q: Code, k: Code, v: Code, *, scale: float) -> str:
    return f"_attend({q}, {k}, {v}, scale={literal(scale)})"


@prints("mlx.fast.rope")
def rope(
    op: ir.OpView, a: Code, offset: Code, freqs: Code | None, *, dims: int, **named: Any
) -> str:
    """MLX wants `base` even where it is None."""
    keywords = [f"{name}={literal(value)}" for name, value in named.items()]
    keywords += [f"offset={offset}", *[f"freqs={freqs}"] * (freqs is not None)]
    return f"mx.fast.rope({a}, {dims}, {', '.join(keywords)})"


_ATTENTION_FOR_GRADIENT = '''
def _attention_for_gradient(q, k, v, **options):
    """Attention as `mx.vjp` calls it, which `mx.compile` shares with the gradient."""
    attend = mx.fast.scaled_dot_product_attention
    return mx.vjp(lambda *xs: attend(*xs, **options), [q, k, v], [q])[0][0]
'''


@prints("mlx.fast.scaled_dot_product_attention", helper=_ATTENTION_FOR_GRADIENT)
def attention(
    op: ir.OpView, q: Code, k: Code, v: Code, *others: Code | None, for_gradient: bool, **named: Any
) -> str:
    callee = "_attention_for_gradient" if for_gradient else "mx.fast.scaled_dot_product_attention"
    return f"{callee}({q}, {k}, {v}, {attention_keywords(*others, **named)})"


def attention_keywords(
    mask: Code | None = None,
    sinks: Code | None = None,
    *,
    scale: float,
    causal: bool,
    force_fused: bool,
    window_size: int = -1,
) -> str:
    named = {
        "scale": literal(scale),
        "mask": '"causal"' if causal else mask,
        "window_size": window_size if window_size > 0 else None,
        "sinks": sinks,
        "force_fused": "mx.default_device() == mx.gpu" if force_fused else None,
    }
    return ", ".join(f"{name}={value}" for name, value in named.items() if value is not None)
