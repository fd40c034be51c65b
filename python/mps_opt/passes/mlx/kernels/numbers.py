"""How each of MLX's types is held in a lane. Narrow ones are widened, and rounded after each op."""

import numpy as np

from ....ir import dtypes
from ....ir.dtypes import BF16, BOOL, F16, F32, I32, U32
from .scalars import Node

_HELD = {dtypes.I8: I32, dtypes.I16: I32, dtypes.U8: U32, dtypes.U16: U32, F16: F32, BF16: F32}
_HALVES = {F16: "f16_bits", BF16: "bf16_bits"}


def held(dtype: np.dtype) -> np.dtype:
    return _HELD.get(dtype, dtype)


def stored(dtype: np.dtype) -> np.dtype:
    """The type that is loaded and stored: a 16-bit float's bits, and a boolean as 0 or 1."""
    return U32 if dtype in _HALVES or dtype == BOOL else held(dtype)


def to_stored(x: Node, dtype: np.dtype) -> Node:
    return x.pool.op(_HALVES[dtype], U32, x) if dtype in _HALVES else x.cast(stored(dtype))


def from_stored(x: Node, dtype: np.dtype) -> Node:
    return x.pool.op(f"of_{_HALVES[dtype]}", F32, x) if dtype in _HALVES else x.cast(held(dtype))


def unsigned(x: Node) -> Node:
    """Signed arithmetic is done on these, whose overflow is defined."""
    return x.cast(dtypes.unsigned(x.dtype)) if x.dtype.kind == "i" else x


def fitted(x: Node, dtype: np.dtype) -> Node:
    """`x` as `mx.astype` converts it."""
    if dtype in _HALVES:
        return from_stored(to_stored(x.cast(F32), dtype), dtype)
    x, spare = x.cast(held(dtype)), 32 - 8 * dtype.itemsize
    if dtype not in _HELD:
        return x
    if dtype.kind == "u":
        return x & (1 << 32 - spare) - 1
    return (unsigned(x) << spare).cast(I32) >> spare


def reinterpreted(x: Node, source: np.dtype, target: np.dtype) -> Node:
    """The same bits as another type of the same width."""
    if source.itemsize >= 4:
        return x.bits_as(target)
    bits = to_stored(x, source)
    if target not in _HALVES:
        return fitted(bits, target)
    return from_stored(bits if source in _HALVES else fitted(bits, dtypes.U16), target)
