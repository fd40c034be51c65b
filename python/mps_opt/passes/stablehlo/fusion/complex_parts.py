"""Takes `a + 1j * b` apart, in each of the ways that JAX has written it."""

from ....matching.algebra import both_orders
from ....matching.elements import Element
from ....matching.view import FUSED_DTYPES

_MAX_DEPTH = 6


def part_of(z: Element, part: str, depth: int = _MAX_DEPTH) -> Element | None:
    """The "real" or "imag" part of z, where it was put together from real numbers."""
    if z.name == "complex":
        return _plain(z.args[part == "imag"], depth)
    if _is_real(z):
        return z.args[0] if part == "real" else None
    for first, second in both_orders(z.args) if depth and z.name in ("add", "multiply") else ():
        if z.name == "add" and is_zero(first, part):
            return part_of(second, part, depth - 1)
        if z.name == "multiply" and part == "imag" and _is_i(first):
            return part_of(second, "real", depth - 1)
    return None


def is_zero(z: Element, part: str) -> bool:
    """Whether this part of z is zero by the way that z is written."""
    if z.name == "complex":
        return _vanishes(z.args[part == "imag"])
    if z.name == "multiply":
        return part == "real" and any(_is_i(a) and _is_real(b) for a, b in both_orders(z.args))
    return part == "imag" and _is_real(z)


def _plain(x: Element, depth: int) -> Element:
    """x without the zeros and ones that a product with 1j leaves behind."""
    if depth and x.name in ("real", "imag"):
        return part_of(x.args[0], x.name, depth - 1) or x
    for first, second in both_orders(x.args) if depth and x.name in ("add", "multiply") else ():
        if _vanishes(first) if x.name == "add" else first.scalar == 1:
            return _plain(second, depth - 1)
    return x


def _vanishes(x: Element) -> bool:
    if x.name in ("real", "imag") and x.args[0].name == "complex":
        x = x.args[0].args[x.name == "imag"]
    return x.scalar == 0 or (x.name == "multiply" and any(arg.scalar == 0 for arg in x.args))


def _is_real(z: Element) -> bool:
    return z.name == "convert" and z.args[0].dtype in FUSED_DTYPES


def _is_i(z: Element) -> bool:
    known = z.reading.known(z.reading.axes)
    return known is not None and bool((known == 1j).all())
