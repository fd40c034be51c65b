"""Explains the cosines and sines of a rotation as position * frequency."""

import functools
import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from ....ir import dtypes
from ....ir.ops import attr
from ....ir.sizes import is_symbolic
from ....matching.algebra import Factor, Product, product
from ....matching.axes import Axis, Dim, among, extent, leaves
from ....matching.elements import Element, same_element
from ....rewrite.driver import Decline, require
from .rope_tables import Coefficient, Lookup, Table, Wave

NOT_A_ROTATION = "its sine and cosine terms do not form a rotation"
# The furthest position at which a table may start. Beyond it, float32 angles prove too little.
_MAX_START = 1 << 17
_EPSILON = float(np.finfo(np.float32).eps)
# The error of a float32 angle at position 256. Up to there, any table may be computed anew.
_UNNOTICED = 2**-15
_NOT_POSITIONS = "the angles are not whole positions times frequencies"


@dataclass
class Angles:
    """(positions + moving + the row that `lookup` starts at) * frequencies * factors.

    `positions` has one dimension for each axis but the features.
    """

    positions: np.ndarray
    frequencies: np.ndarray
    amplitude: float
    moving: list[Element] = field(default_factory=list)
    lookup: Lookup | None = None
    factors: Product[Element] = field(default_factory=Product)
    # A symbolic axis along which the position also counts up by one.
    counted: Axis | None = None


def is_multiple(a: Coefficient, b: Coefficient, sign: int, axes: Dim) -> bool:
    """Whether a is sign * b."""
    if isinstance(a, Wave) and isinstance(b, Wave):
        if a.function != b.function or a.weight != sign * b.weight:
            return False
        if same_element(a.angle, b.angle):
            return True
        # Frequencies that were repeated before they met the positions.
        first, second = product(a.angle), product(b.angle)
        pairs = zip(first.factors, second.factors, strict=False)
        return (first.coefficient, len(first.factors)) == (
            second.coefficient,
            len(second.factors),
        ) and all(x.power == y.power and _equal(x.term, y.term, axes) for x, y in pairs)
    if isinstance(a, Wave) or isinstance(b, Wave):
        return False
    same_rows = a.lookup.equals(b.lookup) if a.lookup and b.lookup else a.lookup is b.lookup
    left, right = a.over(leaves(axes)), b.over(leaves(axes))
    return same_rows and len(left) == len(right) and bool((left == sign * right).all())


def _equal(a: Element, b: Element, axes: Dim) -> bool:
    if same_element(a, b):
        return True
    left, right = a.reading.known(leaves(axes)), b.reading.known(leaves(axes))
    return left is not None and right is not None and bool((left == right).all())


def explain_angles(
    cos: Coefficient, sin: Coefficient, others: Dim, features: Dim, dtype: np.dtype
) -> Angles:
    """`dtype` is the result's, whose rounding can hide that of the kernel's angles."""
    if isinstance(cos, Wave) and isinstance(sin, Wave):
        unit = Wave("sine", cos.angle, math.copysign(cos.weight, sin.weight))
        require(
            cos.function == "cosine" and is_multiple(unit, sin, 1, others + features),
            NOT_A_ROTATION,
        )
        try:
            return _from_product(
                cos.angle, sin.weight / cos.weight, cos.weight, others, features, dtype
            )
        except Decline:
            # JAX may have multiplied constant positions and frequencies out already.
            cosines, sines = cos.tabulated(others + features), sin.tabulated(others + features)
            if cosines is None or sines is None:
                raise
            cos, sin = cosines, sines
    if isinstance(cos, Wave) or isinstance(sin, Wave):
        raise Decline(NOT_A_ROTATION)
    same_rows = (
        cos.lookup.equals(sin.lookup) if cos.lookup and sin.lookup else cos.lookup is sin.lookup
    )
    require(same_rows, NOT_A_ROTATION)
    return _from_tables(cos, sin, leaves(others), leaves(features), dtype)


def _from_product(
    angle: Element, sign: float, amplitude: float, others: Dim, features: Dim, dtype: np.dtype
) -> Angles:
    factors = product(angle, keep=lambda term: term.dtype != dtypes.F32)
    require(
        angle.dtype == dtypes.F32,
        f"the angles are rounded to {angle.dtype}, which the kernel's are not",
    )
    candidates = [term for term in factors.terms(1) if not among(term.axes, leaves(features))]
    place = max(
        candidates, key=lambda term: (bool(term.axes), term.name == "convert"), default=None
    )
    parts = _integer_parts(place) if place else []
    others, features = leaves(others), leaves(features)
    frequencies = np.full(extent(features), sign * factors.coefficient)
    angles = Angles(np.full([1] * len(others), 0 if place else 1), frequencies, amplitude)
    for term, power in (factors.without(place) if place else factors).factors:
        require(term.varies_only_along(features), _NOT_POSITIONS)
        require(
            term.dtype == dtypes.F32 or dtype != dtypes.F32,
            f"frequencies in {term.dtype} give exact angles, which the kernel would round",
        )
        if (known := term.reading.known(features)) is None:
            require(term.reading.is_slice, _NOT_POSITIONS)
            angles.factors.factors.append(Factor(term, power))
            continue
        with np.errstate(all="ignore"):
            known = known.astype(term.dtype).astype(np.float64) ** power
        angles.frequencies = (
            angles.frequencies * np.broadcast_to(known, [a.size for a in features]).ravel()
        )
    for part in parts:
        if not angles.counted and (count := _symbolic_count(part)):
            angles.counted, angles.positions = count[0], angles.positions + count[1]
        elif (known := part.reading.known(others)) is not None:
            require(
                (known == np.round(known)).all() and np.abs(known).max() < 2**30, _NOT_POSITIONS
            )
            angles.positions = angles.positions + known.astype(np.int64)
        else:
            fits = dtypes.is_integer(part.dtype) and part.reading.is_slice
            require(
                fits and (np.can_cast(part.dtype, dtypes.I32) or part.dtype == dtypes.I64),
                _NOT_POSITIONS,
            )
            angles.moving.append(part)
    require(np.isfinite(angles.frequencies).all(), _NOT_POSITIONS)
    return angles


def _symbolic_count(part: Element) -> tuple[Axis, int] | None:
    """The axis and the start of an iota that has no fixed length."""
    if part.name != "iota" or part.dtype not in (dtypes.F32, dtypes.I32, dtypes.I64):
        return None
    index = part.dims[attr(part.op, "iota_dimension")]
    [(axis, step), *others] = index.steps.items() or [(Axis(1), 0)]
    is_count = not others and step == 1 and is_symbolic([axis.size])
    return (axis, index.offset) if is_count and not is_symbolic([index.offset]) else None


def _integer_parts(term: Element, depth: int = 4) -> list[Element]:
    """The summands of a position, each as an integer where it was converted from one."""
    require(
        term.dtype not in (dtypes.F16, dtypes.BF16), f"the positions are rounded to {term.dtype}"
    )
    if (
        term.name == "convert"
        and term.dtype == dtypes.F32
        and dtypes.is_integer(term.args[0].dtype)
    ):
        return _integer_parts(term.args[0], depth)
    if depth and term.name == "add" and term.dtype in (dtypes.F32, dtypes.I32, dtypes.I64):
        return [part for arg in term.args for part in _integer_parts(arg, depth - 1)]
    return [term]


def _from_tables(cos: Table, sin: Table, others: Dim, features: Dim, dtype: np.dtype) -> Angles:
    """Tables whose rows are consecutive positions."""
    both = np.stack(np.broadcast_arrays(cos.over(others + features), sin.over(others + features)))
    for axis in range(2, 2 + len(others)):
        first = both[(slice(None),) * axis + (slice(1),)]
        both = first if both.shape[axis] == 1 or (both == first).all() else both
    shape = both.shape[2 : 2 + len(others)]
    require(not cos.lookup or math.prod(shape) == 1, _NOT_POSITIONS)
    both = np.broadcast_to(
        both, (*both.shape[: 2 + len(others)], *(axis.size for axis in features))
    )
    precision = max(float(ml_dtypes.finfo(table.dtype).eps) for table in (cos, sin))
    fitted = _fit(both.tobytes(), extent(features), precision)
    if fitted is None:
        raise Decline("the tables do not hold cosines and sines of consecutive positions")
    first_position, frequencies, amplitude, noise = fitted
    # The kernel computes its angles in float32. A table that was built in float64 is better.
    furthest = max(abs(first_position), abs(first_position + both[0].size // extent(features) - 1))
    error = furthest * np.abs(frequencies).max() * _EPSILON
    require(
        error <= max(_UNNOTICED, precision, float(ml_dtypes.finfo(dtype).eps), 32 * noise),
        f"at position {furthest} the tables are more exact than the kernel's float32 angles",
    )
    rows = (
        cos.lookup.within.positions(others)
        if cos.lookup
        else np.arange(math.prod(shape)).reshape(shape)
    )
    return Angles(first_position + rows, frequencies, amplitude, lookup=cos.lookup)


# Every layer of a model reads the same tables.
@functools.lru_cache(maxsize=2)
def _fit(data: bytes, width: int, precision: float) -> tuple[int, np.ndarray, float, float] | None:
    """The first position, frequencies and amplitude that reproduce the tables, and their noise.

    The noise is how far rounding has moved an angle from the line through its neighbours.
    """
    cos, sin = np.frombuffer(data, np.float32).reshape(2, -1, width).astype(np.float64)
    amplitude = float(np.hypot(cos, sin).mean())
    if not 0 < amplitude < math.inf:
        return None
    amplitude = 1 if abs(amplitude - 1) <= precision else amplitude
    phase, rows = np.unwrap(np.arctan2(sin, cos), axis=0), len(cos)
    slope = (phase[-1] - phase[0]) / (rows - 1) if rows > 1 else phase[0]
    slowest = np.argmin(np.where(slope == 0, np.inf, np.abs(slope)))
    guess = round(phase[0, slowest] / slope[slowest]) if slope[slowest] else 0
    guesses = [guess, guess - 1, guess + 1] if abs(guess) <= _MAX_START else []
    for first in dict.fromkeys([0, *guesses]):
        last = first + rows - 1
        turns = np.round((slope * last - phase[-1]) / math.tau)
        measured = (phase[-1] + turns * math.tau) / last if last else slope
        for frequencies in (_tidied(measured), measured):
            angles = np.outer(np.arange(first, last + 1), frequencies)
            # Large angles are rounded coarsely. That excuses no frequency that was merely fitted:
            # some distant start and nearby frequency would explain any phase.
            rounded = angles - angles[0] if frequencies is measured else angles
            error = np.hypot(cos / amplitude - np.cos(angles), sin / amplitude - np.sin(angles))
            if (error <= precision + _EPSILON + 4e-7 * np.abs(rounded)).all():
                noise = np.abs(np.diff(phase, 2, axis=0)).max(initial=0) / 2
                return first, frequencies, amplitude, float(noise)
    return None


def _tidied(frequencies: np.ndarray) -> np.ndarray:
    """The powers of a round base that are nearest to these frequencies."""
    found = _nearest_powers(frequencies)
    return frequencies if found is None else _powers(*found, len(frequencies))


def _nearest_powers(frequencies: np.ndarray) -> tuple[float, float] | None:
    first, last, count = float(frequencies[0]), float(frequencies[-1]), len(frequencies)
    if count < 2 or first * last <= 0 or not 1e-30 < first / last < 1e15:
        return None
    base = (first / last) ** (count / (count - 1))
    return float(f"{base:.2g}"), float(f"{first:.3g}")


def _powers(base: float, scale: float, count: int) -> np.ndarray:
    return scale * base ** (-np.arange(count) / count)


def base_and_scale(frequencies: np.ndarray) -> tuple[float, float] | None:
    """The kernel's own parameters for these frequencies, if they are powers of a base."""
    found = _nearest_powers(frequencies)
    if found is None or not (frequencies * frequencies[0] > 0).all():
        return None
    error = np.abs(_powers(*found, len(frequencies)) - frequencies)
    # What computing the powers in float32 explains. At position 128,000, more would show.
    roundings = 1.5 + np.abs(np.log(frequencies / frequencies[0])) / 2
    return found if (error <= roundings * _EPSILON * np.abs(frequencies)).all() else None
