"""The rules of elementwise calls. They keep MLX's meaning, around which the lowering has worked."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ....ir import dtypes
from ....ir.dtypes import BOOL, F32, F64, I32
from ....rewrite.driver import require
from .frames import Element, Frame, element_of
from .graph import Call, Var
from .indices import Point
from .numbers import fitted, reinterpreted, unsigned
from .scalars import Node

# Chebyshev interpolants in float32, the highest power first. Each is right to 3 parts in 10**7.
# erf(x) / x in x**2 up to 1, and log(erfc(x)) in x - 1 from there to 4.
_ERF = [7.87587487e-5, -8.0168643e-4, 5.18908724e-3, -0.0268542115, 0.112835944]
_ERF += [-0.37612626, 1.12837911]
_LOG_ERFC = [1.6371514e-6, -3.29608301e-5, 3.20239575e-4, -2.05430086e-3, 0.0100778081]
_LOG_ERFC += [-0.041575741, -0.84310472, -2.63896775, -1.84960556]
# erfinv(x) / x with w = -log(1 - x**2): in w - 2.5 up to w = 5, and in sqrt(w) - 3 beyond.
_ERFINV = [2.26059775e-8, 3.42224695e-7, -3.45477952e-6, -4.38034658e-6, 2.18312984e-4]
_ERFINV += [-1.25375891e-3, -4.17734636e-3, 0.246640772, 1.50140929]
_ERFINV_TAIL = [-1.29335691e-4, 4.42850542e-5, 1.26027863e-3, -3.61380889e-3, 5.77652128e-3]
_ERFINV_TAIL += [-7.64005212e-3, 9.43360012e-3, 1.00167537, 2.83297706]


def _polynomial(coefficients: Sequence[float], x: Node) -> Node:
    first, *rest = coefficients
    return functools.reduce(lambda total, term: total * x + term, rest, x.like(first))


def is_nan(x: Node) -> Node:
    return x.differs(x) if x.dtype.kind == "f" else x.pool.constant(False, BOOL)


def absolute(x: Node) -> Node:
    if x.dtype.kind == "f":
        bits = x.bits_as(dtypes.unsigned(x.dtype))
        return (bits & (1 << 8 * x.dtype.itemsize - 1) - 1).bits_as(x.dtype)
    return x if x.dtype.kind == "u" else (x < 0).select(0 - unsigned(x), unsigned(x))


def _erf(x: Node) -> Node:
    if x.dtype == F64:
        return x.call("erf")
    size = absolute(x)
    far = 1 - _polynomial(_LOG_ERFC, size.call("smaller", 4) - 1).call("exp")
    return (size < 1).select(x * _polynomial(_ERF, x * x), (x < 0).select(-far, far))


def _erfinv(x: Node) -> Node:
    require(x.dtype == F32, "a kernel has erfinv in float32 only")
    w = -((1 - x) * (1 + x)).call("log")
    tail = _polynomial(_ERFINV_TAIL, w.call("sqrt") - 3)
    tail = absolute(x).equals(1).select(math.inf, tail)
    return x * (w < 5).select(_polynomial(_ERFINV, w - 2.5), tail)


def _log1p(x: Node) -> Node:
    """The quotient undoes the rounding of 1 + x."""
    total = 1 + x
    is_itself = total.equals(1) | x.equals(math.inf)
    return is_itself.select(x, total.call("log") * (x / (total - 1)))


def _expm1(x: Node) -> Node:
    power = x.call("exp")
    near = (absolute(x) < 1e-18).select(x, (x * 0.5).call("tanh") * (power + 1))
    return (absolute(x) < 1).select(near, power - 1)


def _sigmoid(x: Node) -> Node:
    small = (-absolute(x)).call("exp")
    return (x < 0).select(small, 1) / (1 + small)


def _logaddexp(a: Node, b: Node) -> Node:
    high, low = a.call("larger", b), a.call("smaller", b)
    is_settled = low.equals(-math.inf) | high.equals(math.inf)
    return is_settled.select(high, high + _log1p((low - high).call("exp")))


def _gelu_approx(x: Node) -> Node:
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).call("tanh"))


def _divided(a: Node, b: Node) -> tuple[Node, Node]:
    """The floored quotient and its remainder. Dividing by zero gives 0 and `a`."""
    if a.dtype.kind == "u":
        divisor = b.equals(0).select(1, b)
        return b.equals(0).select(0, a / divisor), b.equals(0).select(a, a % divisor)
    # The least integer over -1 overflows.
    divisor = (b.equals(0) | b.equals(-1)).select(1, b)
    quotient, rest = unsigned(a / divisor), a % divisor
    is_behind = rest.differs(0) & ((rest ^ b) < 0)
    quotient = b.equals(-1).select(0 - quotient, quotient - is_behind.cast(quotient.dtype))
    rest = unsigned(rest) + is_behind.select(unsigned(b), 0)
    return b.equals(0).select(0, quotient), b.equals(0).select(unsigned(a), rest)


def _remainder(a: Node, b: Node) -> Node:
    require(a.dtype != BOOL, "booleans have no remainder")
    if a.dtype.kind != "f":
        return _divided(a, b)[1]
    rest = a.call("fmod", b)
    return (rest.differs(0) & ((rest < 0) ^ (b < 0))).select(rest + b, rest)


def _power(a: Node, b: Node) -> Node:
    if a.dtype.kind == "f":
        return a.call("pow", b)
    require(a.dtype.kind == "u", "a kernel has no power of signed integers")
    result = a.like(1)
    for bit in range(8 * a.dtype.itemsize):
        result, a = ((b >> bit) & 1).equals(0).select(result, result * a), a * a
    return result


def _shift(name: str, a: Node, b: Node, dtype: np.dtype) -> Node:
    """A shift by the width or more is undefined in C."""
    last = 8 * dtype.itemsize - 1
    amount, fits = unsigned(b).call("smaller", last), unsigned(b) <= last
    if name == "right_shift" and dtype.kind == "i":
        return a >> amount.cast(a.dtype)
    return fits.select(unsigned(a) << amount if name == "left_shift" else a >> amount, 0)


def _wrapping(function: Callable[..., Node]) -> Callable[..., Node]:
    return lambda *operands: function(*map(unsigned, operands))


def _ordering(function: Callable[..., Node]) -> Callable[..., Node]:
    return lambda *operands: function(*(x.cast(I32) if x.dtype == BOOL else x for x in operands))


def _of_prelude(name: str) -> Callable[..., Node]:
    return lambda x, *others: x.call(name, *others)


_SAME_NAME = "ceil cos cosh exp floor log log2 rsqrt sin sinh sqrt tan tanh"
_INVERSE = "cos cosh sin sinh tan tanh tan2"
# Their results may need rounding or wrapping.
ARITHMETIC: dict[str, Callable[..., Node]] = {
    **{name: _of_prelude(name) for name in _SAME_NAME.split()},
    **{f"arc{name}": _of_prelude(f"a{name}") for name in _INVERSE.split()},
    "abs": absolute,
    "add": _wrapping(operator.add),
    "bitwise_invert": operator.invert,
    "divide": operator.truediv,
    "erf": _erf,
    "erfinv": _erfinv,
    "expm1": _expm1,
    "floor_divide": lambda a, b: _divided(a, b)[0],
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "multiply": _wrapping(operator.mul),
    "negative": lambda x: -x if x.dtype.kind == "f" else 0 - unsigned(x),
    "nn.gelu": lambda x: x * (1 + _erf(x * math.sqrt(0.5))) * 0.5,
    "nn.gelu_approx": _gelu_approx,
    "nn.silu": lambda x: x * _sigmoid(x),
    "power": _power,
    "remainder": _remainder,
    "round": _of_prelude("rint"),
    "sigmoid": _sigmoid,
    "sign": lambda x: (x > 0).select(1, (x < 0).select(x.like(-1), 0)),
    "square": _wrapping(lambda x: x * x),
    "subtract": _wrapping(operator.sub),
}
EXACT: dict[str, Callable[..., Node]] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "clip": _ordering(lambda x, low, high: x.call("larger", low).call("smaller", high)),
    "contiguous": lambda x: x,
    "equal": _ordering(Node.equals),
    "greater": _ordering(operator.gt),
    "greater_equal": _ordering(operator.ge),
    "isfinite": lambda x: absolute(x) < math.inf,
    "isinf": lambda x: absolute(x).equals(math.inf),
    "isnan": is_nan,
    "less": _ordering(operator.lt),
    "less_equal": _ordering(operator.le),
    "logical_not": operator.invert,
    "maximum": _ordering(_of_prelude("larger")),
    "minimum": _ordering(_of_prelude("smaller")),
    "not_equal": _ordering(Node.differs),
    "where": Node.select,
}
ELEMENTWISE = frozenset({*ARITHMETIC, *EXACT, "astype", "left_shift", "right_shift", "view"})


@element_of(*ELEMENTWISE)
def elementwise(frame: Frame, call: Call, result: Var, point: Point) -> Element:
    name, source, dtype = call.name, call.operands[0].dtype, result.dtype
    require(name != "view" or source.itemsize == dtype.itemsize, "a view changes the width")
    operands = []
    for x in call.operands:
        operands.append((yield frame.broadcast(x, point)))
    if name in ARITHMETIC:
        return fitted(ARITHMETIC[name](*operands), dtype)
    if name in EXACT:
        found = EXACT[name](*operands)
        return found.cast(BOOL) if dtype == BOOL else found
    if name == "view":
        return reinterpreted(operands[0], source, dtype)
    if name == "astype":
        return fitted(operands[0], dtype)
    return fitted(_shift(name, operands[0], operands[1], dtype), dtype)
