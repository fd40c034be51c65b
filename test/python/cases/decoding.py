"""The steps of a language model that a GPU has cheaper calls for."""

import jax.numpy as jnp
import numpy as np
from examples.smollm2 import model
from jax import lax

from support.case import Case, in_each_float, normal


def write(cache, row, position):
    return lax.dynamic_update_slice_in_dim(cache, row, position, axis=2)


def turned_scores(q, k):
    return model.attend(model.rope(q, jnp.arange(3), 1e4), k, k, np.tri(3, dtype=bool))


CACHE, ROW, PUT = normal(2, 2, 5, 4), normal(2, 2, 1, 4), {"mlx.put_along_axis": 1}

CASES = [
    *in_each_float("one_position", write, CACHE, ROW, np.int32(3), calls=PUT),
    Case("position_out_of_range", write, (CACHE, ROW, np.int32(9)), calls=PUT),
    Case("negative_position", write, (CACHE, ROW, np.int32(-2)), calls=PUT),
    Case(
        "bounded_twice",
        lambda at, last: jnp.minimum(last, jnp.minimum(at, last)),
        (np.int32([-3, 2, 9]), np.int32(4)),
        calls={"mlx.minimum": 1},
    ),
    Case(
        "rope_between_casts",
        turned_scores,
        (normal(1, 4, 3, 64, dtype=jnp.bfloat16), normal(1, 2, 3, 64, dtype=jnp.bfloat16)),
        calls={"mlx.fast.rope": 1, "mlx.astype": 0},
    ),
]
