"""Small changes to one step of a program. Each takes a random generator and the step's result."""

import jax.numpy as jnp
import numpy as np

from .steps import MOVES, is_float

F32 = np.dtype(np.float32)


def _small(random):
    return random.choice([1, 1, -1]) * 10.0 ** -random.randint(3, 12)


def _maybe_wide(random, y):
    return y.astype(random.choice([y.dtype, F32]))


def add_a_little(random, y):
    return _maybe_wide(random, y) + _small(random)


def scale_a_little(random, y):
    return _maybe_wide(random, y) * (1 + _small(random))


def floor(random, y):
    return jnp.maximum(_maybe_wide(random, y), random.choice([abs(_small(random)), -20, -60]))


def ceiling(random, y):
    limit = random.choice([1 - abs(_small(random)), 20, 60, 1e4])
    return jnp.minimum(_maybe_wide(random, y), limit)


def widen(random, y):
    return y.astype(F32)


def round_to_16_bits(random, y):
    return y.astype(random.choice([jnp.bfloat16, jnp.float16])).astype(y.dtype)


def scale_far(random, y):
    return _maybe_wide(random, y) * 10.0 ** random.choice([-12, -6, -3, 3, 5, 12])


def scale_far_and_back(random, y):
    factor = 10.0 ** random.choice([-12, -6, 6, 12])
    return y.astype(F32) * factor / factor


def scale_by_a_vector(random, y):
    size = 10.0 ** random.choice([-6, 0, 5])
    return y.astype(F32) * (np.linspace(1, 2, y.shape[-1], dtype=F32) * F32.type(size))


def add_a_ramp(random, y):
    return y.astype(F32) + np.linspace(300, 303.3, y.shape[-1], dtype=F32)


CHANGES = [
    *(add_a_little, add_a_little, scale_a_little, floor, ceiling, widen, round_to_16_bits),
    *(scale_far, scale_far_and_back, scale_by_a_vector, add_a_ramp),
]


def changed(steps, random):
    """The program with up to two steps changed, and what was done.

    A step that is given floats of two types computes in float32, as NumPy's promotion would.
    """
    sites = [
        position
        for position, step in enumerate(steps.steps)
        if is_float(step.dtype) and step.shape and step.name not in MOVES
    ]
    count = min(len(sites), random.choice([0, 1, 1, 1, 1, 2]))
    chosen = {position: random.choice(CHANGES) for position in random.sample(sites, count)}

    def apply(position, step, operands):
        types, params = {x.dtype for x in operands if is_float(x.dtype)}, {}
        if len(types) > 1:
            operands = [x.astype(F32) if is_float(x.dtype) else x for x in operands]
        if step.name == "dot_general" and F32 in types:
            params = {"preferred_element_type": F32}
        results = step.bind(operands, **params)
        return [chosen[position](random, results[0])] if position in chosen else results

    def function(*arguments):
        made = steps.run(apply, arguments)[0]
        last = next(step for step in steps.steps if steps.results[0] in step.outputs)
        return made.astype(random.choice([last.dtype, last.dtype, made.dtype]))

    done = [f"{change.__name__} at {steps.steps[at].name}" for at, change in chosen.items()]
    return function, done
