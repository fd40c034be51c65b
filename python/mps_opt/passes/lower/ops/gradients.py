"""Lowerings of the gradients of losses, norms and activations."""

import numpy as np

from ....dialects import derivatives, mlx
from ....dialects.array import Array
from ....ir import dtypes
from ..driver import current_op, current_target, lowers, range_of


def _wide(x: Array) -> Array:
    return x.astype(dtypes.accumulator(x.dtype))


@lowers("mps.softmax_gradient")
def softmax_gradient(y: Array, cotangent: Array, *, axis: int, refined: bool = False) -> Array:
    weighed = _wide(y) * _wide(cotangent)
    dx = weighed - _wide(y) * mlx.sum(weighed, [axis], keepdims=True)
    if refined:  # Not a subtraction: a row that sums to zero adds +0, as the program's does.
        dx = dx + _wide(y) * (0 - mlx.sum(dx, [axis], keepdims=True))
    return dx.astype(y.dtype)


@lowers("mps.cross_entropy_gradient")
def cross_entropy_gradient(logits: Array, labels: Array, cotangent: Array) -> Array:
    x = logits if current_target().fused_calls_compute_wide else _wide(logits)
    classes = logits.shape[-1]
    inside = mlx.clip(labels, labels.like(0), labels.like(classes - 1))
    result = mlx.vjp_cross_entropy(x, inside, cotangent)
    if not range_of(current_op().operands[1]).within(0, classes - 1):
        # A stray label was moved to a class, which must get just its probability.
        loss = mlx.fast_cross_entropy(x, inside)
        own = cotangent * mlx.where(inside.equals(labels), mlx.expm1(-loss), mlx.exp(-loss))
        places = [mlx.arange(labels.size, dtypes.I32), inside.reshape([labels.size])]
        rows, own = (
            result.reshape([labels.size, classes]),
            own.astype(x.dtype).reshape([labels.size]),
        )
        result = mlx.setitem(rows, places, own).reshape(logits.shape)
    return result.astype(logits.dtype)


@lowers("mps.scaled_norm_gradient")
def scaled_norm_gradient(
    x: Array, scale: Array, cotangent: Array, *, eps: float, centred: bool
) -> list[Array]:
    """In float32, because the kernel sums the scale's gradient in the type of its inputs."""
    results = mlx.vjp_scaled_norm(_wide(x), _wide(scale), _wide(cotangent), eps, centred)
    return [result.astype(x.dtype) for result in results]


def _afresh(x: Array) -> Array:
    """Keeps `mx.compile` from storing the forward pass's exponentials for the backward one."""
    return _wide(mlx.depends(x, [x]))


@lowers("mps.silu_gradient")
def silu_gradient(x: Array, cotangent: Array) -> Array:
    return derivatives.silu(_afresh(x), _wide(cotangent), mlx.sigmoid).astype(x.dtype)


@lowers("mps.gelu_gradient")
def gelu_gradient(x: Array, cotangent: Array, *, approximate: bool) -> Array:
    wide, g = _afresh(x), _wide(cotangent)
    if approximate:
        return derivatives.tanh_gelu(wide, g, mlx.tanh).astype(x.dtype)
    return derivatives.gelu(wide, g, mlx.erf, mlx.exp).astype(x.dtype)


@lowers("mps.ragged_matmul_gradient")
def ragged_matmul_gradient(a: Array, cotangent: Array, sizes: Array) -> Array:
    column = [sizes.size, 1]
    # Each row is a group's start and its stop.
    bounds = mlx.cumsum(sizes, 0).reshape(column) - sizes.reshape(column) * mlx.constant(
        [1, 0], dtypes.I32
    )
    return _segmented(a, cotangent, mlx.clip(bounds, bounds.like(0), bounds.like(a.shape[0])))


@lowers("mps.gather_matmul_gradient")
def gather_matmul_gradient(a: Array, cotangent: Array, indices: Array, *, count: int) -> Array:
    order = mlx.argsort(indices, 0)
    # A matrix's rows start after all those with a lower index.
    limits = mlx.constant(np.arange(count)[:, None, None] + [[0], [1]], dtypes.I32)
    bounds = mlx.sum(indices < limits, [2])
    return _segmented(mlx.take(a, order, 0), mlx.take(cotangent, order, 0), bounds)


def _segmented(a: Array, cotangent: Array, bounds: Array) -> Array:
    is_wide = a.dtype == dtypes.F16 or not current_target().fused_calls_compute_wide
    x, g = (_wide(y) if is_wide else y for y in (a, cotangent))
    return mlx.segmented_mm(x.transpose([1, 0]), g, bounds.astype(dtypes.U32)).astype(a.dtype)
