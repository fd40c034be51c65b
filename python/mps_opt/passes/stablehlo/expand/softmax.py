"""Definitions of softmax and its relatives."""

import math

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes
from . import expands


@expands("mps.softmax")
def softmax(x: Tensor, *, axis: int) -> Tensor:
    weights = hlo.elementwise("exponential", _shifted(x, axis))
    return (weights / hlo.reduce("add", weights, [axis], 0, keepdims=True)).astype(x.dtype)


@expands("mps.log_softmax")
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    shifted = _shifted(x, axis)
    total = hlo.reduce("add", hlo.elementwise("exponential", shifted), [axis], 0, keepdims=True)
    return (shifted - hlo.elementwise("log", total)).astype(x.dtype)


@expands("mps.logsumexp")
def logsumexp(x: Tensor, *, axis: int) -> Tensor:
    wide = x.astype(dtypes.accumulator(x.dtype))
    peak = hlo.reduce("maximum", wide, [axis], -math.inf, keepdims=True)
    peak = hlo.select(hlo.create("is_finite", (peak.shape, dtypes.BOOL), [peak]), peak, 0)
    total = hlo.reduce("add", hlo.elementwise("exponential", wide - peak), [axis], 0)
    return (hlo.elementwise("log", total) + peak.reshape(total.shape)).astype(x.dtype)


@expands("mps.cross_entropy")
def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    wide, axis = logits.astype(dtypes.accumulator(logits.dtype)), labels.ndim
    labels = hlo.elementwise("clamp", 0, labels, logits.shape[-1] - 1)
    chosen = hlo.compare(hlo.iota(logits.shape, axis), "EQ", labels.reshape([*labels.shape, 1]))
    picked = hlo.reduce("add", hlo.select(chosen, wide, 0), [axis], 0)
    return (logsumexp(wide, axis=axis) - picked).astype(logits.dtype)


def _shifted(x: Tensor, axis: int) -> Tensor:
    wide = x.astype(dtypes.accumulator(x.dtype))
    return wide - hlo.reduce("maximum", wide, [axis], -math.inf, keepdims=True)
