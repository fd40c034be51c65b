"""A cotangent g times the derivative of an activation, for the tensors of either dialect.

Each is the sum that the product rule gives. Far below zero its terms are zeros of opposite signs,
which add up to +0 as the program's do. With g factored out, the zero would take a sign from g.
"""

import math
from collections.abc import Callable
from typing import TypeVar

from .array import Array
from .hlo import Tensor

T = TypeVar("T", Array, Tensor)


def silu(x: T, g: T, sigmoid: Callable[[T], T]) -> T:
    gated = g * sigmoid(x)
    return gated + gated * (x * sigmoid(-x))


def tanh_gelu(x: T, g: T, tanh: Callable[[T], T]) -> T:
    root, square = math.sqrt(2 / math.pi), x * x
    gate = tanh(x * (root + root * 0.044715 * square))
    gated = g * 0.5 * (1 + gate)
    return gated + gated * ((1 - gate) * x) * (root + root * 0.044715 * 3 * square)


def gelu(x: T, g: T, erf: Callable[[T], T], exp: Callable[[T], T]) -> T:
    density = exp(x * x * -0.5) * (2 * math.pi) ** -0.5
    return g * (0.5 + 0.5 * erf(x * math.sqrt(0.5))) + g * (x * density)
