"""The ways in which MLX packs weights."""

from typing import NamedTuple

import numpy as np

from ..ir import dtypes

AFFINE = "affine"
AFFINE_BITS = (2, 3, 4, 5, 6, 8)
AFFINE_GROUP_SIZES = (32, 64, 128)
WORD_BITS = 32


class Microscaling(NamedTuple):
    """A mode whose codes and scales are narrow floats."""

    codes: np.dtype
    scales: np.dtype
    group_size: int


_FP4, _FP8, _POWER = (dtypes.BY_MLIR_NAME[name] for name in ("f4E2M1FN", "f8E4M3FN", "f8E8M0FNU"))
MICROSCALED = {
    "mxfp4": Microscaling(_FP4, _POWER, 32),
    "mxfp8": Microscaling(_FP8, _POWER, 32),
    "nvfp4": Microscaling(_FP4, _FP8, 16),
}


class Packing(NamedTuple):
    group_size: int
    bits: int
    mode: str = AFFINE

    def refusal(self) -> str | None:
        """Why MLX cannot pack this way, if it cannot."""
        if self.mode in MICROSCALED:
            codes, _, size = MICROSCALED[self.mode]
            if (self.group_size, self.bits) != (size, bits := dtypes.bit_width(codes)):
                return f"{self.mode} has groups of {size} at {bits} bits"
        elif self.mode != AFFINE:
            return f"the mode must be one of {', '.join([AFFINE, *MICROSCALED])}"
        elif self.group_size not in AFFINE_GROUP_SIZES or self.bits not in AFFINE_BITS:
            return f"it takes groups of {AFFINE_GROUP_SIZES}, at {AFFINE_BITS} bits"
        return None
