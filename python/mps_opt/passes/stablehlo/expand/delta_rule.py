"""Definitions of the gated delta rule and of its gradient."""

from collections.abc import Callable, Sequence

from jaxlib.mlir import ir

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....ir import dtypes
from . import expands

# Takes the carried matrices and a row of each stack, and gives the next matrices and some rows.
Step = Callable[..., Sequence[Tensor]]


def _scan(
    step: Step, start: Tensor, stacks: Sequence[Tensor], like: Sequence[Tensor], *, reverse: bool
) -> list[Tensor]:
    """The last matrices, and stacks like these. All stacks have the tokens along axis 1."""
    length = stacks[0].shape[1]

    def advance(count: Tensor, carried: Tensor, *outputs: Tensor) -> list[Tensor]:
        zero = hlo.constant(0, dtypes.I32)
        starts = [zero, length - 1 - count if reverse else count, zero, zero, zero]
        shapes = [(x.shape[0], 1, *x.shape[2:]) for x in stacks]
        rows = [
            hlo.create("dynamic_slice", (shape, x.dtype), [x, *starts], slice_sizes=hlo.ints(shape))
            for x, shape in zip(stacks, shapes, strict=True)
        ]
        carried, *made = step(carried, *rows)
        pairs = zip(outputs, made, strict=True)
        written = [hlo.create("dynamic_update_slice", x.type, [x, y, *starts]) for x, y in pairs]
        return [count + 1, carried, *written]

    initial = [hlo.constant(0, dtypes.I32), start, *(hlo.full(x.shape, 0, x.dtype) for x in like)]
    values, types = [x.value for x in initial], [x.type for x in initial]
    loop = ir.Operation.create("stablehlo.while", [x.type for x in values], values, regions=2)
    hlo.fill_region(loop.regions[0], types, lambda count, *_: [hlo.compare(count, "LT", length)])
    hlo.fill_region(loop.regions[1], types, advance)
    return list(map(Tensor, loop.results))[1:]


def _aligned(q: Tensor, k: Tensor, v: Tensor, gamma: Tensor, beta: Tensor) -> list[Tensor]:
    """Each along [batch, tokens, heads, values, keys], with a size of 1 where it does not vary."""
    *grid, heads, _ = v.shape
    shared = [*grid, q.shape[2], heads // q.shape[2], q.shape[3]]
    q, k = (x.broadcast_in_dim(shared, [0, 1, 2, 4]) for x in (q, k))
    by_key = [
        x.reshape([*grid, heads, 1, (*x.shape, 1)[3 + x.ndim // 5]]) for x in (q, k, gamma, beta)
    ]
    return [*by_key[:2], v.reshape([*v.shape, 1]), *by_key[2:]]


def _sum(x: Tensor, *axes: int) -> Tensor:
    return hlo.reduce("add", x, axes, 0, keepdims=True)


def _updated(state: Tensor, k: Tensor, v: Tensor, gamma: Tensor, beta: Tensor) -> list[Tensor]:
    """The next state, the decayed one, and the error of its value for k."""
    decayed = state * gamma
    error = v - _sum(decayed * k, 4)
    return [decayed + beta * error * k, decayed, error]


def _as_row(state: Tensor) -> Tensor:
    return state.reshape([state.shape[0], 1, *state.shape[1:]])


@expands("mps.gated_delta_rule")
def gated_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, gamma: Tensor, beta: Tensor, state: Tensor, *, decays: bool
) -> list[Tensor]:
    def step(state: Tensor, q: Tensor, *row: Tensor) -> list[Tensor]:
        state = _updated(state, *row)[0]
        return [state, _sum(state * q, 4)]

    stacks = _aligned(q, k, v, gamma, beta)
    last, y = _scan(step, _as_row(state), stacks, stacks[2:3], reverse=False)
    return [y.reshape(v.shape), last.reshape(state.shape)]


@expands("mps.gated_delta_gradient")
def gated_delta_gradient(*operands: Tensor, decays: bool) -> list[Tensor]:
    *inputs, state, cotangent, state_cotangent = operands

    def forward(state: Tensor, *row: Tensor) -> list[Tensor]:
        return [_updated(state, *row)[0], state]

    def backward(later: Tensor, state: Tensor, g: Tensor, q: Tensor, *row: Tensor) -> list[Tensor]:
        (k, _, gamma, beta), (updated, decayed, error) = row, _updated(state, *row)
        later = later + g * q
        of_write = _sum(later * k, 4)
        dv = beta * of_write
        of_decayed = later - dv * k
        dk = _sum(later * beta * error - decayed * dv, 3)
        dgamma = _sum(of_decayed * state, *([3] if gamma.shape == k.shape else [3, 4]))
        return [of_decayed * gamma, _sum(updated * g, 3), dk, dv, dgamma, _sum(of_write * error, 3)]

    stacks, start = _aligned(*inputs), _as_row(state)
    every_state = start.broadcast_to([*cotangent.shape, state.shape[3]])
    _, states = _scan(forward, start, stacks[1:], [every_state], reverse=False)
    read = [states, cotangent.reshape(stacks[2].shape), *stacks]
    first, *found = _scan(backward, _as_row(state_cotangent), read, stacks, reverse=True)
    return [x.reshape(like.shape) for x, like in zip([*found, first], operands, strict=False)]
