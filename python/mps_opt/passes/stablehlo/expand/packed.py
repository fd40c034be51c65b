"""The definition of packed weights."""

import numpy as np

from ....dialects import hlo
from ....dialects.hlo import Tensor
from ....dialects.packing import MICROSCALED, WORD_BITS
from ....ir import dtypes
from . import expands


@expands("mps.dequantize")
def dequantize(
    w: Tensor,
    scales: Tensor,
    biases: Tensor | None,
    *,
    group_size: int,
    bits: int,
    mode: str,
    dtype: np.dtype,
) -> Tensor:
    # A code may straddle two words, so it is put together bit by bit.
    places = hlo.iota([WORD_BITS], 0, dtypes.U32)
    digits = hlo.elementwise("shift_right_logical", w.reshape([*w.shape, 1]), places) & 1
    digits = digits.reshape([*scales.shape, group_size, bits])
    worth = hlo.elementwise("shift_left", digits, hlo.iota([bits], 0, dtypes.U32))
    codes = hlo.reduce("add", worth, [worth.ndim - 1], 0)
    if mode in MICROSCALED:
        codes = _as_float(codes, MICROSCALED[mode].codes)
        scales = _as_float(scales, MICROSCALED[mode].scales)
    per_group = [*scales.shape, 1]
    weights = codes.astype(dtypes.F32) * scales.astype(dtypes.F32).reshape(per_group)
    if biases is not None:
        weights += biases.astype(dtypes.F32).reshape(per_group)
    return weights.astype(dtype).reshape([*w.shape[:-1], scales.shape[-1] * group_size])


def _as_float(bits: Tensor, dtype: np.dtype) -> Tensor:
    narrow = bits.astype(np.dtype(f"uint{dtypes.bit_width(dtype)}"))
    return hlo.create("bitcast_convert", (bits.shape, dtype), [narrow])
