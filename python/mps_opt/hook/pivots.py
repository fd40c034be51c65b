"""LU's row swaps as one permutation, without JAX's loop of about ten launches for each row."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir

from .internals import common_rule


def permutation(swaps: jax.Array, *, permutation_size: int) -> jax.Array:
    """Where each row comes from, after step i has exchanged rows i and `swaps[..., i]`.

    Each step visits two rows, and at the end every row is visited once more. A visit finds what
    the last one to its row put there, which that step had found at its other row. Those links
    form chains, which are followed by doubling.
    """
    *batch, steps = swaps.shape
    size, axis = permutation_size, len(batch)
    own = lax.broadcasted_iota(swaps.dtype, swaps.shape, axis)
    other = jnp.where(swaps < 0, swaps + size, swaps)
    # A step that exchanges nothing visits two rows that no other does.
    is_idle = (other == own) | (other < 0) | (other >= size)
    pairs = jnp.stack(
        [jnp.where(is_idle, -1 - own, own), jnp.where(is_idle, size + own, other)], -1
    )
    last = lax.broadcasted_iota(swaps.dtype, (*batch, size), axis)
    rows = jnp.concatenate([pairs.reshape(*batch, 2 * steps), last], axis)

    def at(table: jax.Array, places: jax.Array) -> jax.Array:
        return jnp.take_along_axis(table, places, axis, mode="clip")

    numbers = lax.broadcasted_iota(swaps.dtype, rows.shape, axis)
    by_row, visits = lax.sort((rows, numbers), axis, is_stable=True, num_keys=1)
    follows = (by_row == jnp.roll(by_row, 1, axis)) & (numbers > 0)
    _, links = lax.sort((visits, jnp.where(follows, jnp.roll(visits, 1, axis) ^ 1, visits)), axis)
    for _ in range(steps.bit_length()):
        links = at(links, links)
    return at(rows, links[..., 2 * steps :])


def lower_permutation(ctx: mlir.LoweringRuleContext, swaps: Any, *, permutation_size: Any) -> Any:
    sizes = (*ctx.avals_in[0].shape, permutation_size)  # type: ignore[attr-defined]
    if all(isinstance(size, int) and size for size in sizes):
        rule = mlir.lower_fun(permutation, multiple_results=False)
    else:
        rule = common_rule(lax.linalg.lu_pivots_to_permutation_p)
    return rule(ctx, swaps, permutation_size=permutation_size)
