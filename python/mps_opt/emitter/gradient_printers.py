"""How the calls of a backward pass are written."""

from typing import Any

from jaxlib.mlir import ir

from .printers import attention_keywords, prints
from .syntax import Code, list_of, literal

_GRADIENTS = '''
def _gradients(function, primals, cotangents, *others, **options):
    """The gradients of an `mx.fast` call at its first arguments."""
    return mx.vjp(lambda *xs: function(*xs, *others, **options), primals, cotangents)[1]
'''


def _call(function: str, primals: list[Code], cotangents: list[Code], *others: str) -> str:
    arguments = [f"mx.fast.{function}", list_of(primals), list_of(cotangents), *others]
    return f"_gradients({', '.join(arguments)})"


_ATTENTION_GRADIENTS = '''
def _attention_gradients(q, k, v, cotangent, **options):
    """The gradients at q, k and v. Only a GPU computes 16-bit ones in float32."""
    wide = q.dtype if mx.default_device() == mx.gpu else mx.float32

    def attend(*arrays):
        arrays = [x.astype(wide) for x in arrays]
        return mx.fast.scaled_dot_product_attention(*arrays, **options).astype(q.dtype)

    return mx.vjp(attend, [q, k, v], [cotangent])[1]
'''


@prints("mlx.vjp.attention", helper=_ATTENTION_GRADIENTS)
def attention(
    op: ir.OpView, q: Code, k: Code, v: Code, cotangent: Code, output: Code | None, **named: Any
) -> str:
    return f"_attention_gradients({q}, {k}, {v}, {cotangent}, {attention_keywords(**named)})"


@prints("mlx.depends")
def depends(op: ir.OpView, x: Code, dependencies: list[Code]) -> str:
    """It takes no stream."""
    return f"mx.depends({x}, {list_of(dependencies)})"


@prints("mlx.vjp.cross_entropy", helper=_GRADIENTS)
def cross_entropy(op: ir.OpView, logits: Code, targets: Code, cotangent: Code) -> str:
    return _call("cross_entropy", [logits], [cotangent], targets) + "[0]"


@prints("mlx.vjp.scaled_norm", helper=_GRADIENTS)
def scaled_norm(
    op: ir.OpView, x: Code, weight: Code, cotangent: Code, *, eps: float, centred: bool
) -> str:
    if centred:
        return _call("layer_norm", [x, weight], [cotangent], "None", literal(eps))
    return _call("rms_norm", [x, weight], [cotangent], literal(eps))


@prints("mlx.vjp.gated_delta_update", helper=_GRADIENTS)
def gated_delta_update(op: ir.OpView, *operands: Code) -> str:
    return _call("gated_delta_update", list(operands[:6]), list(operands[6:]))
