"""How far each op may round its result. An op that gives integers is exact."""

import math
from typing import Literal, NamedTuple

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ..dialects.hlo import DotDimensions
from ..ir import dtypes
from ..ir.moves import MOVES
from ..ir.ops import attr, producer, walk
from ..ir.types import type_of
from ..passes.lower.ops.elementwise.functions import CUSTOM_CALLS as ELEMENTWISE_CALLS


class Rounding(NamedTuple):
    """An error of `epsilons` of the type that the op computes in, times a size:

    `result`: that of each element. `unit`: that, plus one. `operand`: that, plus the operand's.
    `terms`: the op's result on the magnitudes of its operands.
    `row`, `matrix`: the largest element along the last axis, or the last two (or all
    that an FFT transforms).
    """

    epsilons: float
    size: Literal["result", "unit", "operand", "terms", "row", "matrix"] = "result"


# IEEE 754 defines these to the bit, but compilers fuse and reorder them.
ARITHMETIC = Rounding(1)

_EXACT = """
    abs after_all all_gather all_reduce all_to_all bitcast_convert broadcast broadcast_in_dim case
    ceil clamp collective_broadcast collective_permute complex concatenate conj constant
    constant_like cross-replica-sum dynamic_broadcast_in_dim dynamic_gather dynamic_iota dynamic_pad
    dynamic_reshape dynamic_slice dynamic_update_slice floor gather get_tuple_element if imag iota
    maximum minimum negate next_after optimization_barrier pad real real_dynamic_slice
    reduce_precision reduce_scatter remainder reshape reverse rng_bit_generator round_nearest_afz
    round_nearest_even select set_dimension_size slice sort top_k torch_index_select transpose while
"""
_BY_NAME: dict[str, Rounding | None] = {
    **dict.fromkeys(_EXACT.split()),
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "square", "sqrt"], ARITHMETIC),
    # MLX's CPU kernel for exp is good to 4e-6.
    **dict.fromkeys(["exponential", "exp2", "logistic", "sinh", "cosh", "cbrt"], Rounding(16)),
    **dict.fromkeys(["erfc", "erf_inv", "bessel_i1e", "zeta", "polygamma"], Rounding(32)),
    **dict.fromkeys(["sine", "cosine", "erf"], Rounding(2, "unit")),
    **dict.fromkeys(["lgamma", "digamma"], Rounding(16, "unit")),
    "fma": Rounding(1, "terms"),
    **{f"batch_norm_{use}": Rounding(16, "matrix") for use in ("inference", "training", "grad")},
}
# What a fused op adds to the roundings of its expansion, as MLX keeps some of its intermediate
# values in 16 bits. GELU loses the small values of its tail in every type.
_FUSED = {
    "gelu": Rounding(1, "operand"),
    **dict.fromkeys(["rms_norm", "softmax", "sigmoid", "silu", "softplus"], Rounding(0.5)),
    **dict.fromkeys(["logaddexp", "logsumexp", "cross_entropy"], Rounding(0.5, "unit")),
    **dict.fromkeys(["layer_norm", "log_softmax", "rope"], Rounding(0.5, "row")),
    **dict.fromkeys(["layer_norm_gradient", "rms_norm_gradient"], Rounding(0.5, "row")),
    **dict.fromkeys(["addmm", "quantized_matmul", "fused_attention"], Rounding(0.5, "row")),
}
_FUNCTION = Rounding(4)
_COMPLEX_ARITHMETIC = ("multiply", "divide", "square", "sqrt", "abs", "sign")
_PRODUCTS = ("dot_general", "dot", "convolution", "dynamic_conv", "einsum", "ragged_dot")
_FOLDS = ("reduce", "reduce_window", "scatter", "select_and_scatter", "map")


def rounding_of(op: ir.OpView) -> Rounding | None:
    """None for an op that is exact. Loops and branches round only in their bodies."""
    name = op.operation.name.partition(".")[2]
    if op.operation.name.startswith("chlo."):
        name = name.removeprefix("broadcast_")
    elif function := ELEMENTWISE_CALLS.get(attr(op, "call_target_name")):
        name = function.removeprefix("chlo.")
    if not any(map(is_inexact, op.results)):
        return None
    if op.operation.name.startswith("mps."):
        is_coarse = type_of(op.results[0]).dtype.itemsize < 4
        return _FUSED.get(name) if is_coarse or name == "gelu" else None
    if name == "convert":
        return ARITHMETIC if _narrows(op) else None
    if name in _PRODUCTS:
        return _sum_of(_terms(op, name))
    if name in _FOLDS:
        inner = [found.epsilons for found in map(rounding_of, walk(op)) if found]
        return _sum_of(_terms(op, name), sum(inner)) if inner else None
    if name == "fft":
        return Rounding(2 + math.log2(math.prod(attr(op, "fft_length")) or 1), "matrix")
    if is_factorisation(op):
        return Rounding(4 + max(type_of(op.operands[0]).shape[-2:], default=0), "matrix")
    if name in ("custom_call", "sign") and not _reads_complex(op):
        return None
    known = _BY_NAME.get(name, _FUNCTION)
    if _reads_complex(op) and name in _COMPLEX_ARITHMETIC:
        return _FUNCTION
    if _reads_complex(op) and known not in (None, ARITHMETIC):
        return Rounding(16, "unit")
    return known


def last_rounding(value: ir.Value) -> float:
    """The least relative error that the op which computed `value` may make."""
    while (op := producer(value)) and op.operation.name.removeprefix("stablehlo.") in MOVES:
        value = op.operands[0]
    rounding = op and is_inexact(value) and rounding_of(op)
    if not rounding:
        return 0
    dtype = type_of(value).dtype
    return max(rounding.epsilons * epsilon(dtypes.accumulator(dtype)), epsilon(dtype))


def epsilon(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def is_inexact(value: ir.Value, *, or_empty: bool = False) -> bool:
    if not (isinstance(value.type, ir.RankedTensorType) and value.type.has_static_shape):
        return False
    shape, dtype = type_of(value)
    return (or_empty or 0 not in shape) and dtypes.kind(dtype) in ("float", "complex")


def is_factorisation(op: ir.OpView) -> bool:
    """Whether the op is only backward stable: right for operands that are nearly the given ones."""
    is_lapack = attr(op, "call_target_name", "").startswith("lapack_")
    return is_lapack or op.operation.name in ("stablehlo.cholesky", "stablehlo.triangular_solve")


def _reads_complex(op: ir.OpView) -> bool:
    return any(is_inexact(x) and dtypes.kind(type_of(x).dtype) == "complex" for x in op.operands)


def _narrows(convert: ir.OpView) -> bool:
    """A compiler may skip the rounding to 16 bits of a value that it goes on to compute with."""
    source, result = type_of(convert.operands[0]).dtype, type_of(convert.result).dtype
    returned = all(use.owner.operation.name == "func.return" for use in convert.result.uses)
    return not returned and result in (dtypes.F16, dtypes.BF16) and source != dtypes.BOOL


def _sum_of(terms: float, epsilons_each: float = 1) -> Rounding:
    """Roundings add up like a random walk."""
    return Rounding(epsilons_each * (1 + math.sqrt(terms) / 4), "terms")


def _terms(op: ir.OpView, name: str) -> float:
    """How many terms go into one element of the result; for rare ops, a bound on that."""
    shapes = [type_of(x).shape for x in op.operands]
    sizes, outputs = list(map(math.prod, shapes)), math.prod(type_of(op.results[0]).shape)
    if name == "dot_general":
        return math.prod(shapes[0][axis] for axis in DotDimensions.of(op).lhs_contracting)
    if name == "convolution":
        numbers = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
        return sizes[1] / shapes[1][numbers.kernel_output_feature_dimension]
    if name in ("reduce_window", "select_and_scatter"):
        return math.prod(attr(op, "window_dimensions", ()))
    if name in ("reduce", "map"):
        return sizes[0] / max(outputs, 1)
    # A scatter's terms depend on its indices, so the jitter counts them.
    return 0 if name == "scatter" else max(shapes[0], default=1)
