"""Lowerings of the gated delta rule, at shapes for which a GPU has MLX's kernel."""

from collections.abc import Sequence

from ....dialects import mlx
from ....dialects.array import Array
from ....targets.fast_kernels import DELTA_HEAD_SIZE, DELTA_HEADS
from .. import layout
from ..driver import current_target, lowers

_GROUP = 16
# How many times the state may grow when heads are padded, unless one group holds them all.
_MOST_PADDING = 16


@lowers("mps.gated_delta_rule")
def gated_delta_rule(*operands: Array, decays: bool) -> list[Array]:
    fit = _Fit(operands, current_target().has_gpu, decays)
    y, state = mlx.fast_gated_delta_update(*fit.operands)
    return [fit.undo_tokens(y, operands[2]), fit.undo_state(state)]


@lowers("mps.gated_delta_gradient")
def gated_delta_gradient(*operands: Array, decays: bool) -> list[Array]:
    fit = _Fit(operands[:6], current_target().differentiates_delta_rule, decays)
    arrays = [*fit.operands, fit.tokens(operands[6]), fit.state(operands[7])]
    *results, state = mlx.vjp_gated_delta_update(*arrays)
    return [*map(fit.undo_tokens, results, operands), fit.undo_state(state)]


class _Fit:
    """Pads features and heads with zeros, which change no result, and regroups the heads."""

    def __init__(self, operands: Sequence[Array], has_kernel: bool, decays: bool) -> None:
        q, k, v, gamma, beta, self._state = operands
        self._batch, self._heads, values, keys = self._state.shape
        self._groups = -(-self._batch * self._heads // _GROUP)
        is_worth_it = self._groups == 1 or values * keys * _MOST_PADDING >= DELTA_HEAD_SIZE**2
        self._pads = has_kernel and max(values, keys) <= DELTA_HEAD_SIZE and is_worth_it
        self._regroups = self._pads and (q.shape[2], self._heads) not in DELTA_HEADS
        if self._regroups and q.shape[2] < self._heads:
            grouped = [*q.shape[:3], self._heads // q.shape[2], keys]
            q, k = (
                x.reshape([*x.shape[:3], 1, keys])
                .broadcast_to(grouped)
                .reshape([*beta.shape, keys])
                for x in (q, k)
            )
        if has_kernel and not decays and gamma.ndim == 3:
            # With one gamma for each head, the kernel takes its logarithm.
            gamma = gamma.reshape([*gamma.shape, 1]).broadcast_to([*gamma.shape, keys])
        self.operands = [*map(self.tokens, (q, k, v, gamma, beta)), self.state(self._state)]

    def _padded(self, x: Array, features: int, heads_axis: int) -> Array:
        highs = [0] * (x.ndim - features) + [
            DELTA_HEAD_SIZE - n for n in x.shape[x.ndim - features :]
        ]
        highs[heads_axis] = self._groups * _GROUP - x.shape[heads_axis] if self._regroups else 0
        return layout.pad(x, x.like(0), [0] * x.ndim, highs) if self._pads else x

    def tokens(self, x: Array) -> Array:
        if not self._regroups:
            return self._padded(x, x.ndim - 3, 2)
        rest = list(range(3, x.ndim))
        x = self._padded(
            layout.merge_axes(x, [[1], [0, 2], *([axis] for axis in rest)]), len(rest), 1
        )
        x = x.reshape([x.shape[0], self._groups, _GROUP, *x.shape[2:]])
        return x.transpose([1, 0, 2, *rest])

    def undo_tokens(self, x: Array, like: Array) -> Array:
        order = [1, 0, *range(2, x.ndim)]
        if self._regroups:
            x = layout.merge_axes(x, [[1], [0, 2], *([axis] for axis in order[3:])])
            x = x.along(1, slice(self._batch * self._heads))
            x = x.reshape([x.shape[0], self._batch, self._heads, *x.shape[2:]]).transpose(order)
        return mlx.sum(x, [3]) if x.ndim > like.ndim else x[tuple(map(slice, like.shape))]

    def state(self, x: Array) -> Array:
        if not self._regroups:
            return self._padded(x, 2, 1)
        x = self._padded(layout.merge_axes(x, [[0, 1], [2], [3]]), 2, 0)
        return x.reshape([self._groups, _GROUP, *x.shape[1:]])

    def undo_state(self, x: Array) -> Array:
        if self._regroups:
            x = layout.merge_axes(x, [[0, 1], [2], [3]]).along(0, slice(self._batch * self._heads))
            x = x.reshape([self._batch, self._heads, *x.shape[1:]])
        return x[tuple(map(slice, self._state.shape))]
