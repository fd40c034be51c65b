"""Perturbs each fusion slightly, and checks that the fused program is as accurate as XLA's.

`python -m perturbing 5000` (from test/python) runs many. It uses only the public interface, so a
copy of this folder judges any other version of the project too.
"""

import contextlib
import random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mps_opt
from respelling import FORMULAS as RESPELLED
from respelling.speller import Speller

from . import oracle
from .changes import changed
from .formulas import FORMULAS
from .metal import as_on_metal
from .steps import Steps

# Those that round. The others only move data, or are checked bit for bit elsewhere.
_RESPELLED = [n for n in RESPELLED if n not in ("gather", "scatter", "cumulative", "argmax")]
_RESPELLED = [name for name in _RESPELLED if name not in ("top_k", "pool", "relu", "gelu")]
_TAILS = {"": lambda y: y, "log": lambda y: jnp.log(abs(y)), "1/x": lambda y: 1 / y}
_SAMPLES, _ROUNDINGS = 16, 4
# Beyond this share, the logarithm or the inverse of a value says nothing about its error.
_UNDETERMINED = 0.05


class Program(NamedTuple):
    description: str
    traced: jax.stages.Traced
    arrays: list
    tail: str


def formula_of(seed):
    """One in five is a random respelling, and the others are as models write them."""
    if seed % 5 == 4:
        name = _RESPELLED[seed // 5 % len(_RESPELLED)]
        return f"respelled {name}", RESPELLED[name]
    make = FORMULAS[(seed - seed // 5) % len(FORMULAS)]
    return make.__name__, make


def perturbed(seed):
    s, chance = Speller(seed, None), random.Random(-seed - 1)
    s.dtype = s.pick(jnp.float32, jnp.bfloat16, jnp.float16)
    name, make = formula_of(seed)
    formula, arrays = make(s)
    arrays = list(map(np.asarray, arrays))
    with np.errstate(over="ignore"):
        function, changes = changed(Steps.of(formula, arrays), chance)
        tail = chance.choice(["", "", "log", "1/x"])
        jitted = jax.jit(lambda *xs: _TAILS[tail](function(*xs)), keep_unused=True)
        traced = jitted.trace(*arrays)
    parts = [f"{name} in {np.dtype(s.dtype)}", *changes, *[f"then {tail}"] * bool(tail)]
    return Program(", ".join(parts), traced, arrays, tail)


def fault(program, target, *, optimize=True):
    """Where the program is further from float64 than XLA is, by more than a few roundings."""
    import mlx.core as mx

    lowered, steps = program.traced.lower(), Steps(program.traced.jaxpr, program.arrays)
    with as_on_metal(mx) if target == "metal" else contextlib.nullcontext():
        (result,) = mps_opt.compile(lowered, target=target, optimize=optimize)(*program.arrays)
        got = np.array(result.astype(mx.float32)).astype(np.float64)
    want = oracle.exact(steps)
    limits = jnp.finfo(lowered.out_info.dtype)
    size = np.nan_to_num(np.abs(want), posinf=0)
    least = 2 * float(limits.eps) * size + max(float(limits.smallest_subnormal), 2.0**-126)
    error, allowed = oracle.distance(got, want), least
    if (error <= allowed).all():
        return None
    for neighbour in oracle.neighbours(steps, _SAMPLES):
        spread = oracle.distance(neighbour, want)
        if program.tail:
            limit = _UNDETERMINED * (size if program.tail == "1/x" else 1)
            spread = np.where(spread > limit, np.inf, spread)
        allowed = np.maximum(allowed, least + _ROUNDINGS * spread)
        if (error <= allowed).all():
            return None
    theirs = np.asarray(lowered.compile()(*program.arrays)).astype(np.float64)
    wrong = error > allowed + 2 * oracle.distance(theirs, want)
    if not wrong.any():
        return None
    at = np.unravel_index(
        np.argmax(np.where(wrong, error / np.minimum(allowed, 1e300), 0)), got.shape
    )
    return (
        f"{wrong.sum()} of {wrong.size} elements; at {list(map(int, at))} it is {got[at]:.8g}, "
        f"not {want[at]:.8g} ± {allowed[at]:.2g}, and XLA gives {theirs[at]:.8g}"
    )
