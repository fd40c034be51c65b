"""Reads the custom calls that the jax-mps plugin writes, `@mps.rms_norm` and so on, as our ops.

Each reader takes the operands, and as keywords the call's JSON options with jax-mps's defaults.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ...dialects import hlo, mps
from ...dialects.hlo import DotDimensions, Tensor
from ...dialects.rules import RuleError
from ...errors import UnsupportedError
from ...ir import dtypes
from ...ir.context import blaming_the_module
from ...ir.locations import describe
from ...ir.ops import attr, operations
from ...ir.types import NotAStaticTensorError, Shape, TensorType, to_mlir

Reader = Callable[..., Tensor | Sequence[Tensor]]

_READERS: dict[str, Reader] = {}
_PREFIX = "mps."


def read_custom_calls(module: ir.Module) -> None:
    calls = [op for op in operations(module.operation) if op.name == "stablehlo.custom_call"]
    ours = [op for op in calls if attr(op, "call_target_name").startswith(_PREFIX)]
    for op in ours:
        if (reader := _READERS.get(attr(op, "call_target_name").removeprefix(_PREFIX))) is not None:
            with ir.InsertionPoint(op), op.location:
                _replace(op, reader)
    if ours:
        with blaming_the_module():
            module.operation.verify()


def _replace(op: ir.Operation, reader: Reader) -> None:
    try:
        config = attr(op, "backend_config", "")
        options = json.loads(config or "{}")
        if reader is svd:
            options["has_vectors"] = len(op.results) > 1
        made = reader(*map(Tensor, op.operands), **options)
        values = [x.value for x in ([made] if isinstance(made, Tensor) else made)]
        if [value.type for value in values] != [result.type for result in op.results]:
            raise ValueError(f"it would give {', '.join(str(value.type) for value in values)}")
    except (
        ArithmeticError,
        LookupError,
        NotAStaticTensorError,
        RuleError,
        TypeError,
        ValueError,
    ) as e:
        reason = f"@{attr(op, 'call_target_name')} is not called as jax-mps calls it: {e}"
        raise UnsupportedError(reason, describe(op.location)) from None
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def _reads(reader: Reader) -> Reader:
    _READERS[reader.__name__] = reader
    return reader


def _alike(*tensors: Tensor) -> list[Tensor]:
    """jax-mps declares a result in the type of its first operand, whatever the others have."""
    is_mixed = len({x.dtype for x in tensors}) > 1
    return [x.astype(dtypes.F32) if is_mixed else x for x in tensors]


def _typed_as(results: Sequence[Tensor], *likes: Tensor) -> list[Tensor]:
    return [y.astype(like.dtype) for y, like in zip(results, likes, strict=True)]


@_reads
def rms_norm(x: Tensor, weight: Tensor, *, eps: float = 1e-6) -> Tensor:
    return mps.rms_norm(*_alike(x, weight), eps=eps).astype(x.dtype)


@_reads
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, *, eps: float = 1e-5) -> Tensor:
    return mps.layer_norm(*_alike(x, weight, bias), eps=eps).astype(x.dtype)


def _norm_gradients(x: Tensor, weight: Tensor, g: Tensor, eps: float, *, centred: bool) -> Any:
    x, weight, g = _alike(x, weight, g)
    return mps.scaled_norm_gradient(x, weight, g, eps=eps, centred=centred)


@_reads
def rms_norm_bwd(x: Tensor, weight: Tensor, g: Tensor, *, eps: float = 1e-6) -> list[Tensor]:
    return _typed_as(_norm_gradients(x, weight, g, eps, centred=False), x, weight)


@_reads
def layer_norm_bwd(
    x: Tensor, weight: Tensor, bias: Tensor, g: Tensor, *, eps: float = 1e-5
) -> list[Tensor]:
    of_bias = hlo.reduce("add", g.astype(dtypes.accumulator(g.dtype)), range(g.ndim - 1), 0)
    others = _norm_gradients(x, weight, g, eps, centred=True)
    return _typed_as([*others, of_bias], x, weight, bias)


@_reads
def sdpa(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *, scale: float = 1.0) -> Tensor:
    queries, k, v = _alike(q, k, v)
    attended = mps.fused_attention(queries, k, v, mask, None, scale=scale, causal=mask is None)
    return attended.astype(q.dtype)


@_reads
def sdpa_causal(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Any:
    return sdpa(q, k, v, None, **options)


@_reads
def sdpa_bwd(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, g: Tensor, *, scale: float = 1.0
) -> list[Tensor]:
    queries, keys, values, g = _alike(q, k, v, g)
    gradients = mps.attention_gradient(
        queries, keys, values, g, mask, None, scale=scale, causal=mask is None
    )
    return _typed_as(gradients, q, k, v)


@_reads
def sdpa_causal_bwd(q: Tensor, k: Tensor, v: Tensor, g: Tensor, **options: Any) -> Any:
    return sdpa_bwd(q, k, v, None, g, **options)


@_reads
def rope(
    x: Tensor,
    offset: Tensor,
    *,
    dims: int,
    traditional: bool = False,
    base: float = 10000.0,
    rope_scale: float = 1.0,
) -> Tensor:
    *outer, positions, features = x.shape
    batch = outer[0] if outer else 1
    heads = x.reshape([batch, x.size // (batch * positions * features), positions, features])
    offset = offset.astype(dtypes.I32).reshape([] if offset.size == 1 else offset.shape)
    return mps.rope(
        heads, offset, None, dims=dims, interleaved=traditional, base=base, scale=rope_scale
    ).reshape(x.shape)


@_reads
def rope_bwd(
    x: Tensor, offset: Tensor, g: Tensor, *, rope_scale: float = 1.0, **options: Any
) -> Any:
    """The transpose of a rotation turns the other way."""
    return rope(g.astype(x.dtype), offset, rope_scale=-rope_scale, **options)


@_reads
def gelu(x: Tensor) -> Tensor:
    return mps.gelu(x, approximate=True)


@_reads
def gelu_bwd(x: Tensor, g: Tensor) -> Tensor:
    argument, g = _alike(x, g)
    return mps.gelu_gradient(argument, g, approximate=True).astype(x.dtype)


@_reads
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return mps.softmax(x, range(x.ndim)[axis])


@_reads
def addmm(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    bias, left, right = _alike(bias, a, b)
    return mps.addmm(bias, left, right).astype(a.dtype)


@_reads
def dequantize(
    words: Tensor, scales: Tensor, biases: Tensor, *, group_size: int = 64, bits: int = 4
) -> Tensor:
    return mps.dequantize(
        words, scales, biases, group_size=group_size, bits=bits, mode="affine", dtype=scales.dtype
    )


@_reads
def quantized_matmul(x: Tensor, *packed: Tensor, transpose: int = 1, **options: Any) -> Tensor:
    weights: Any = dequantize(*packed, **options)
    if weights.ndim != 2:
        raise ValueError("the weights are not one matrix")
    dims = DotDimensions([], [], [x.ndim - 1], [int(bool(transpose))])
    left, right = _alike(x, weights)
    return hlo.dot_general(left, right, dims).astype(x.dtype)


@_reads
def threefry2x32(*words: Tensor) -> list[Tensor]:
    shape = np.broadcast_shapes(*(x.shape for x in words))
    whole = [x.broadcast_to(shape) for x in words]
    return _custom_call("cu_threefry2x32_ffi", whole, [whole[0].type] * 2)


@_reads
def eigh(a: Tensor, *, lower: bool = True) -> list[Tensor]:
    gives = [a.type, _real(a, a.shape[:-1]), _status(a)]
    return _lapack(
        "heevd" if a.dtype == dtypes.C64 else "syevd", [a], gives, mode="V", uplo="UL"[lower]
    )[:2]


@_reads
def svd(a: Tensor, *, has_vectors: bool, full_matrices: bool = True) -> list[Tensor]:
    *batch, m, n = a.shape
    rank = min(m, n)
    u, vt = [(m, rank), (rank, n)] if has_vectors and not full_matrices else [(m, m), (n, n)]
    vectors = [TensorType((*batch, *shape), a.dtype) for shape in (u, vt)]
    mode = "SA"[full_matrices] if has_vectors else "N"
    gives = [a.type, _real(a, (*batch, rank)), *vectors, _status(a)]
    return _lapack("gesdd", [a], gives, mode=mode)[1 : 4 if has_vectors else 2]


@_reads
def qr(a: Tensor, *, full_matrices: bool = False) -> list[Tensor]:
    *batch, m, n = a.shape
    packed, taus = _lapack("geqrf", [a], [a.type, TensorType((*batch, min(m, n)), a.dtype)])
    width, last = m if full_matrices else min(m, n), a.ndim - 1
    padded = hlo.concatenate([packed, hlo.full((*batch, m, max(width - n, 0)), 0, a.dtype)], last)
    reflectors = padded.along(last, slice(width))
    (q,) = _lapack(
        "ungqr" if a.dtype == dtypes.C64 else "orgqr", [reflectors, taus], [reflectors.type]
    )
    is_upper = hlo.compare(hlo.iota((m, n), 0), "LE", hlo.iota((m, n), 1))
    return [q, hlo.select(is_upper, packed, 0).along(last - 1, slice(width))]


def _real(a: Tensor, shape: Shape) -> TensorType:
    return TensorType(shape, dtypes.F32 if a.dtype == dtypes.C64 else a.dtype)


def _status(a: Tensor) -> TensorType:
    return TensorType(a.shape[:-2], dtypes.I32)


def _lapack(
    routine: str, takes: list[Tensor], gives: list[TensorType], **letters: str
) -> list[Tensor]:
    """The call that JAX writes for its CPU backend, with each matrix by columns."""
    a = takes[0]

    def layouts(ranks: list[int]) -> ir.Attribute:
        orders = [
            [*range(rank - 2, rank), *reversed(range(rank - 2))]
            if rank == a.ndim
            else [*reversed(range(rank))]
            for rank in ranks
        ]
        listed = (f"dense<{order or ''}> : tensor<{len(order)}xindex>" for order in orders)
        return ir.Attribute.parse(f"[{', '.join(listed)}]")

    config = ", ".join(f"{name} = {ord(letter)} : ui8" for name, letter in letters.items())
    attributes = {
        "mhlo.backend_config": ir.Attribute.parse(f"{{{config}}}"),
        "operand_layouts": layouts([x.ndim for x in takes]),
        "result_layouts": layouts([len(shape) for shape, _ in gives]),
    }
    precision = {dtypes.F32: "s", dtypes.F64: "d", dtypes.C64: "c"}[a.dtype]
    return _custom_call(f"lapack_{precision}{routine}_ffi", takes, gives, attributes)


def _custom_call(
    target: str, takes: list[Tensor], gives: list[TensorType], more: dict[str, Any] | None = None
) -> list[Tensor]:
    attributes = {"call_target_name": ir.StringAttr.get(target), **(more or {})}
    operands, types = [x.value for x in takes], list(map(to_mlir, gives))
    op = ir.Operation.create("stablehlo.custom_call", types, operands, attributes)
    return list(map(Tensor, op.results))
