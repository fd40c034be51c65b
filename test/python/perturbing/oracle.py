"""What a program computes in float64, and how far its own roundings could move that."""

import copy

import jax
import jax.numpy as jnp
import numpy as np

from .steps import MOVES, is_float

F64 = np.dtype(np.float64)
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# NumPy is only quicker. Any other primitive runs on JAX, in 64-bit mode.
_NUMPY = {
    **{"abs": np.abs, "add": np.add, "add_any": np.add, "exp": np.exp, "log": np.log},
    **{"max": np.maximum, "mul": np.multiply, "neg": np.negative, "sub": np.subtract},
    **{"cos": np.cos, "div": np.divide, "min": np.minimum, "sin": np.sin, "tanh": np.tanh},
}
_EXACT = MOVES | {"abs", "max", "min", "neg", "reduce_max", "select_n"}
# In epsilons of float32, for MLX's CPU functions. The second group's errors are absolute.
_RELATIVE = {"exp": 16, "exp2": 16, "logistic": 16, "erfc": 16, "pow": 2, "tanh": 2, "log1p": 2}
_ABSOLUTE = {"erf": 2, "sin": 2, "cos": 2}


def _wide(x):
    return x.astype(F64) if is_float(x.dtype) else x


def _compute(step, operands):
    if step.name == "convert_element_type":
        return [operands[0].astype(F64 if is_float(step.dtype) else step.dtype)]
    if step.name == "bitcast_convert_type":
        bits = operands[0].astype(np.float32) if is_float(operands[0].dtype) else operands[0]
        return [bits.view(step.dtype)]
    if step.name == "scatter-add":  # Its parameters hold a sum in the narrower type.
        options = {name: step.params[name] for name in ("dimension_numbers", "mode")}
        return [np.asarray(jax.lax.scatter_add(*operands, **options))]
    if step.name in _NUMPY and is_float(step.dtype):
        return [np.asarray(_NUMPY[step.name](*operands))]
    names = [name for name in ("preferred_element_type", "dtype") if name in step.params]
    params = dict.fromkeys(names, F64) if is_float(step.dtype) else {}
    return list(map(np.asarray, step.bind(operands, **params)))


def _run(steps, finish):
    def apply(position, step, operands):
        operands = list(map(_wide, operands))
        results = _compute(step, operands)
        if not is_float(step.dtype) or step.name in _EXACT:
            return results
        return [finish(position, step, operands, results[0])]

    with jax.enable_x64(), np.errstate(all="ignore"):
        return _wide(steps.run(apply)[0])


def exact(steps, *, underflows=True):
    """In float64, but for the roundings that the program asks for by name. None overflows."""

    def finish(position, step, operands, y):
        is_written = step.name == "convert_element_type" and step.dtype.itemsize < 4
        narrow = y.astype(step.dtype).astype(F64) if is_written else y
        is_spared = is_written and not underflows and narrow == 0
        return np.where(np.isinf(narrow) | is_spared, y, narrow)

    return _run(steps, finish)


def neighbours(steps, count):
    """Results that differ from the exact one by no more than a rounding in each step.

    Random errors seldom get a value past several underflows, and never past an overflow. So the
    last result is that of a kernel which keeps in float32 what the program rounds to zero.
    """
    for seed in range(count):
        yield rounded(steps, seed)
    yield exact(steps, underflows=False)


def rounded(steps, seed):
    """With an error of about one rounding in each step. That of an angle stays as it is written."""
    generator, angles = np.random.default_rng(seed), steps.leading_to("sin", "cos")

    def finish(position, step, operands, y):
        epsilon = float(jnp.finfo(step.dtype).eps)
        error = np.abs(y) * max(epsilon, _RELATIVE.get(step.name, 0) * _FLOAT32_EPSILON)
        error = error + _ABSOLUTE.get(step.name, 0) * _FLOAT32_EPSILON
        if step.name in ("sin", "cos"):  # The kernel's angle is an exponential and two products.
            error = error + 3 * _FLOAT32_EPSILON * np.abs(operands[0])
        if step.name in ("dot_general", "reduce_sum"):
            terms = np.sqrt(_compute(step, [x * x for x in operands])[0])
            walk = np.sqrt(max(operands[0].shape, default=1)) / 2 * _FLOAT32_EPSILON
            # Terms of one sign make partial sums of the result's size, each of which is rounded.
            error = error + (2 * epsilon + walk) * terms + walk / 4 * np.abs(y)
        if step.name == "convert_element_type":
            # An integer may be a zero point, which the kernel multiplies by its scale.
            is_exact = step.dtype.itemsize > 2 and is_float(operands[0].dtype)
            error = 0 if is_exact or position in angles else error
        if step.dtype == np.float16 and position not in angles:
            error = error + (y != 0) * float(np.finfo(np.float16).smallest_subnormal)
        moved = np.asarray(y + error * generator.uniform(-1, 1, y.shape)).astype(step.dtype)
        y = np.where(np.isfinite(moved.astype(F64)), moved, y.astype(step.dtype)).astype(F64)
        return np.where(np.abs(y) < 2.0**-126, y * (seed % 2), y)

    return _run(_with_tables_moved(steps, generator), finish)


def _with_tables_moved(steps, generator):
    """Rope computes a table of sines anew, to within a rounding of the array that it rotates."""
    moved, arguments = copy.copy(steps), steps.values[: steps.arguments]
    error = max(float(jnp.finfo(x.dtype).eps) for x in arguments if is_float(x.dtype)) / 4
    moved.values = arguments + [
        x + error * generator.uniform(-1, 1, x.shape) if _is_table(x) else x
        for x in steps.values[steps.arguments :]
    ]
    return moved


def _is_table(x):
    return x is not None and x.ndim == 2 and is_float(x.dtype) and abs(x).max() <= 1


def distance(a, b):
    with np.errstate(all="ignore"):
        gap = np.abs(a - b)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.where(np.isnan(gap), np.inf, gap))
