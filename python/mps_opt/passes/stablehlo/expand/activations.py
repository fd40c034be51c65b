"""Definitions of the activation functions."""

import math

from ....dialects import hlo
from ....dialects.hlo import Tensor, elementwise
from ....ir import dtypes
from . import expands


@expands("mps.gelu")
def gelu(x: Tensor, *, approximate: bool) -> Tensor:
    wide = x.astype(dtypes.accumulator(x.dtype))
    if approximate:
        inner = math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)
        gate = 1 + elementwise("tanh", inner)
    else:
        gate = elementwise("chlo.erfc", wide * -math.sqrt(0.5))
    return (0.5 * wide * gate).astype(x.dtype)


@expands("mps.sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return elementwise("logistic", x.astype(dtypes.accumulator(x.dtype))).astype(x.dtype)


@expands("mps.silu")
def silu(x: Tensor) -> Tensor:
    wide = x.astype(dtypes.accumulator(x.dtype))
    return (wide * sigmoid(wide)).astype(x.dtype)


@expands("mps.relu")
def relu(x: Tensor) -> Tensor:
    return elementwise("maximum", x, 0)


@expands("mps.logaddexp")
def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = a - b
    correction = elementwise("log_plus_one", elementwise("exponential", -elementwise("abs", gap)))
    return hlo.select(hlo.compare(gap, "NE", gap), a + b, elementwise("maximum", a, b) + correction)


@expands("mps.softplus")
def softplus(x: Tensor) -> Tensor:
    return logaddexp(x, hlo.full(x.shape, 0, x.dtype))
