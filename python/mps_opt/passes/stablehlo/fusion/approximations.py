"""Bounds the relative error of a polynomial approximation to erfc.

Samples alone would miss a narrow bump. So the steps must first be shown to be smooth: sums,
products and exponentials of a = |x|, perhaps capped, divided only by a plus a positive number.
"""

import functools

import ml_dtypes
import numpy as np

from ....analysis.arithmetic import COMPOSITE, ELEMENTWISE
from ....ir import dtypes
from .identities import Steps

_SMOOTH = frozenset({"add", "divide", "exponential", "fma", "multiply", "negate", "subtract"})
_FUNCTIONS = ELEMENTWISE | COMPOSITE
_LEAST_TOLERANCE = 8 * float(np.finfo(np.float32).eps)
# erfc underflows in float32 from here on.
_END = 10.1


@functools.lru_cache(maxsize=16)
def approximates_erfc(steps: Steps, dtype: np.dtype) -> bool:
    """Whether the steps, in float32, come within a rounding to `dtype` of erfc(|x|) for all x."""
    if not _is_smooth(steps):
        return False
    x = np.r_[np.linspace(0, _END, 8191), np.geomspace(_END, 3e38, 256), np.inf].astype(dtypes.F32)
    known = [x]
    with np.errstate(all="ignore"):
        for name, *operands in steps[1:]:
            if name == "constant":
                known.append(np.full_like(x, operands[0]))
            else:
                known.append(_FUNCTIONS[name](*(known[i] for i in operands)).astype(dtypes.F32))
    want, limits = COMPOSITE["erfc"](x), ml_dtypes.finfo(dtype)
    allowed = max(float(limits.eps), _LEAST_TOLERANCE) * want + float(limits.smallest_subnormal)
    return bool((np.abs(known[-1] - want) <= allowed).all())


def _is_smooth(steps: Steps) -> bool:
    if len(steps) < 4 or steps[1] != ("abs", 0):
        return False
    is_capped = steps[2][0] == "constant" and steps[3] == ("minimum", 1, 2)
    size = 3 if is_capped else 1
    return all(
        name in _SMOOTH
        and min(operands) >= size
        and (name != "divide" or _is_positive(steps, operands[1], size))
        for name, *operands in steps[size + 1 :]
        if name != "constant"
    )


def _is_positive(steps: Steps, index: int, size: int) -> bool:
    name, *operands = steps[index]
    if name == "constant":
        return operands[0] >= 1
    return name == "add" and operands[0] == size and _is_positive(steps, operands[1], size)
