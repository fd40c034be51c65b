"""Spells each fusion at random, whole or broken in one place, and checks what becomes of it.

`python -m respelling 1000` (from test/python) runs many and prints a table.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import mps_opt
from mps_opt.checking.reference import Reference
from support.engines import assert_agree, count, run_on_mlx, run_on_xla

from .formulas import FORMULAS
from .speller import Speller


class Respelling(NamedTuple):
    op: str
    text: str
    arrays: list


# JAX cannot batch the first. The second then has a gradient for each example: another op.
_NOT_UNDER_VMAP = "ragged_matmul_gradient", "scaled_norm_gradient"


def _wrapped(s, op, function, arrays):
    """`function` as it is, under vmap, or in a scan, with the arguments for that."""
    wrapper = s.pick("plain", "plain", "plain" if op in _NOT_UNDER_VMAP else "vmap", "scan")
    if wrapper == "plain":
        return function, arrays
    axis = 0 if wrapper == "scan" else s.pick(*range(arrays[0].ndim + 1))
    many = np.stack([np.roll(arrays[0], step) for step in range(5)], axis)
    if wrapper == "vmap":
        return jax.vmap(function, (axis, *[None] * len(arrays[1:]))), [many, *arrays[1:]]
    return lambda xs, *rest: lax.map(lambda x: function(x, *rest), xs), [many, *arrays[1:]]


def op_of(seed):
    return list(FORMULAS)[seed % len(FORMULAS)]


def _trace(seed, fault):
    op, s = op_of(seed), Speller(seed, fault)
    # A fault can make a formula too ill-conditioned to compare in 16 bits.
    s.dtype = s.pick(jnp.float32, jnp.bfloat16, jnp.float16) if fault is None else jnp.float32
    function, arrays = _wrapped(s, op, *FORMULAS[op](s))
    text = jax.jit(function, keep_unused=True).lower(*arrays).as_text()
    return Respelling(op, text, arrays), s.sites


def respell(seed):
    return _trace(seed, None)[0]


def break_in_one_place(seed):
    sites = _trace(seed, -1)[1]
    return _trace(seed, np.random.default_rng(seed).integers(sites))[0]


def fuses_and_agrees(respelling):
    """Whether it fuses. Raises unless the optimised program agrees with XLA on the original."""
    op, text, arrays = respelling
    optimized = str(mps_opt.optimize(text))
    results = run_on_mlx(optimized, *arrays, optimize=False, target="metal")
    assert_agree(Reference(text, arrays, run_on_xla(text, *arrays)), results)
    return count(optimized, f"mps.{op}") > 0
