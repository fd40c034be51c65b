"""Type rules of the gated delta rule."""

from ...ir import dtypes
from ...ir.types import TensorType, Typed
from . import check, type_rule


@type_rule
def gated_delta_rule(
    q: Typed, k: Typed, v: Typed, gamma: Typed, beta: Typed, state: Typed, **_: object
) -> list[TensorType]:
    arrays = q, k, v, gamma, beta, state
    check(all(x.dtype == dtypes.F32 and x.size for x in arrays), "needs f32 arrays, none empty")
    fits = q.ndim == v.ndim == 4 and q.shape == k.shape and q.shape[:2] == v.shape[:2]
    check(fits, "needs q and k of one shape [B, T, Hk, Dk], and v of [B, T, Hv, Dv]")
    check(v.shape[2] % q.shape[2] == 0, "needs the key heads to divide the value heads")
    gates = v.shape[:3]
    fits = beta.shape == gates and gamma.shape in (gates, (*gates, q.shape[3]))
    check(fits, "needs a beta of shape {}, and a gamma of that or with one for each key", gates)
    shape = (v.shape[0], *v.shape[2:], q.shape[3])
    check(state.shape == shape, "needs a state of shape {}", shape)
    return [v.type, state.type]


@type_rule
def gated_delta_gradient(
    q: Typed,
    k: Typed,
    v: Typed,
    gamma: Typed,
    beta: Typed,
    state: Typed,
    cotangent: Typed,
    state_cotangent: Typed,
    **_: object,
) -> list[TensorType]:
    results = gated_delta_rule(q, k, v, gamma, beta, state)
    check(
        [cotangent.type, state_cotangent.type] == results, "needs cotangents like v and the state"
    )
    check(q.shape[2] == v.shape[2], "needs a key head for each value head")
    return [x.type for x in (q, k, v, gamma, beta, state)]
