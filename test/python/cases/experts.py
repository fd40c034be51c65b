import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from support.case import Case, in_each_float, integers, normal

X, STACK, CHOSEN = normal(8, 8), normal(8, 8, 8, seed=1), integers(0, 8, 8, 2)
GATHERED = {"fused": {"mps.gather_matmul": 1}, "calls": {"mlx.gather_mm": 1, "mlx.take": 0}}
RAGGED = {"fused": {"mps.ragged_matmul": 1}, "calls": {"mlx.gather_mm": 1, "mlx.matmul": 0}}
WILD = np.array([[-9, -8], [-1, 0], [7, 8], [100, -100]] * 2, np.int32)


def routed(x, stack, chosen):
    return jnp.einsum("td,tkdh->tkh", x, stack[chosen])


def gathered(name, program, chosen=CHOSEN, **options):
    return Case(name, program, (X, STACK, chosen), **(options or GATHERED))


def block(x, stack, chosen, biases):
    """Three products on one routing, with a bias for each expert and one for all."""
    gate, up = routed(x, stack, chosen) + biases[chosen], routed(x, stack.mT, chosen) + biases[0]
    return jnp.einsum("tkh,tkhd->tkd", jax.nn.silu(gate) * up * x[:, None], stack[::-1][chosen])


def also_returned(x, stack, chosen):
    hidden = jnp.tanh(routed(x, stack, chosen))
    return jnp.einsum("tkh,tkhd->tkd", hidden, (-stack)[chosen]), hidden


def rerouted(x, stack, chosen):
    return jnp.einsum("tkh,tkhd->tkd", routed(x, stack, chosen), stack[chosen[:, ::-1]])


def many(name, program, sorts, *others):
    arguments = normal(32, 8), STACK / 4, integers(-2, 9, 32, 2), *others
    return Case(name, program, arguments, calls={"mlx.argsort": 2 * sorts})


def ragged(name, rows, sizes):
    arguments = normal(rows, 4), normal(len(sizes), 4, 6), np.array(sizes, np.int32)
    return Case(name, lax.ragged_dot, arguments, **RAGGED)


CASES = [
    *in_each_float("routed", routed, X, STACK, CHOSEN, **GATHERED),
    *in_each_float("one_token", routed, X[:1], STACK, CHOSEN[:1], **GATHERED),
    gathered("out_of_range", routed, WILD),
    gathered("unsigned", routed, WILD.astype(np.uint32)),
    gathered("long", routed, WILD.astype(np.int64) << 30, x64=True, **GATHERED),
    gathered("transposed", lambda x, w, i: jnp.einsum("tkhd,td->hkt", w[i], x)),
    gathered("shared_rows", lambda x, w, i: jnp.einsum("sd,tkdh->tksh", x, w[i])),
    gathered("with_residual", lambda x, w, i: x + jnp.einsum("td,tdh->th", x, w[i[:, 0]])),
    gathered(
        "filled",
        lambda x, w, i: jnp.einsum("td,tkdh->tkh", x, jnp.take(w, i, 0)),
        WILD,
        fused={"mps.gather_matmul": 0},
    ),
    gathered(
        "shared_columns",
        lambda x, w, i: jnp.einsum("hd,tkdh->tkh", x, w[i]),
        fused={"mps.gather_matmul": 0},
    ),
    many("sorted_once", block, 1, X),
    many("sorted_and_returned", also_returned, 1),
    many("sorted_twice", rerouted, 2),
    many("sorted_by_slot", lambda x, w, i: jnp.einsum("kd,tkdh->tkh", x[:2], w[i]), 1),
    many("sorted_one_row", lambda x, w, i: jnp.einsum("d,tkdh->tkh", x[0], w[i]), 1),
    many("too_few_to_sort", lambda x, w, i: routed(x[1:], w, i[1:]), 0),
    *in_each_float("ragged", lax.ragged_dot, X, STACK[:3], np.int32([3, 0, 5]), **RAGGED),
    ragged("tiles", 40, [1, 0, 23, 16]),
    ragged("tiles_one_group", 41, [0, 41, 0]),
    ragged("tiles_with_rows_left", 40, [7, 7, 7, 7]),
    ragged("tiles_past_the_end", 40, [30, 30, 30]),
]
