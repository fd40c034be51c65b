"""Definitions of the norms."""

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes
from . import expands


def _mean(x: Tensor) -> Tensor:
    return hlo.reduce("add", x, [x.ndim - 1], 0, keepdims=True) / x.shape[-1]


@expands("mps.rms_norm")
def rms_norm(x: Tensor, scale: Tensor | None, *, eps: float) -> Tensor:
    wide = x.astype(dtypes.accumulator(x.dtype))
    unit = wide * hlo.elementwise("rsqrt", _mean(wide * wide) + eps)
    return (unit if scale is None else unit * scale.astype(wide.dtype)).astype(x.dtype)


@expands("mps.layer_norm")
def layer_norm(x: Tensor, scale: Tensor | None, bias: Tensor | None, *, eps: float) -> Tensor:
    wide = x.astype(dtypes.accumulator(x.dtype))
    scaled = rms_norm(wide - _mean(wide), scale, eps=eps)
    return (scaled if bias is None else scaled + bias.astype(wide.dtype)).astype(x.dtype)


@expands("mps.rms_norm_gradient")
def rms_norm_gradient(x: Tensor, cotangent: Tensor, *, eps: float) -> Tensor:
    wide, g = (y.astype(dtypes.accumulator(x.dtype)) for y in (x, cotangent))
    inverse = hlo.elementwise("rsqrt", _mean(wide * wide) + eps)
    unit = wide * inverse
    return ((g - unit * _mean(g * unit)) * inverse).astype(x.dtype)


@expands("mps.layer_norm_gradient")
def layer_norm_gradient(x: Tensor, cotangent: Tensor, *, eps: float) -> Tensor:
    wide, g = (y.astype(dtypes.accumulator(x.dtype)) for y in (x, cotangent))
    of_centred = rms_norm_gradient(wide - _mean(wide), g, eps=eps)
    return (of_centred - _mean(of_centred)).astype(x.dtype)
