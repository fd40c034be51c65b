"""The derivatives of activations, for the tensors of either dialect."""

import math
from collections.abc import Callable
from typing import TypeVar

from .array import Array
from .hlo import Tensor

T = TypeVar("T", Array, Tensor)


def silu_slope(x: T, sigmoid: Callable[[T], T]) -> T:
    return sigmoid(x) * (1 + x * sigmoid(-x))


def tanh_gelu_slope(x: T, tanh: Callable[[T], T]) -> T:
    root, square = math.sqrt(2 / math.pi), x * x
    gate = tanh(x * (root + root * 0.044715 * square))
    return (1 + gate) * (0.5 + (1 - gate) * x * (root / 2 + root * 0.044715 * 1.5 * square))


def gelu_slope(x: T, erf: Callable[[T], T], exp: Callable[[T], T]) -> T:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5)) + x * exp(x * x * -0.5) * (2 * math.pi) ** -0.5
