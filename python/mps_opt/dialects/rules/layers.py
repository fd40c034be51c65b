"""The type rule of a call to a layer."""

import numpy as np

from ...ir import dtypes
from ...ir.types import TensorType, Typed
from . import check, type_rule
from .common import check_broadcasts_to


@type_rule
def layer(
    x: Typed, weight: Typed, addend: Typed | None, *, kind: str, features: int, dtype: np.dtype
) -> TensorType:
    is_lookup = kind == "embedding"
    check(dtypes.is_integer(x.dtype) if is_lookup else x.ndim > 0, "cannot take {}", x.type)
    check(features > 0, "needs some features")
    shape = (*(x.shape if is_lookup else x.shape[:-1]), features)
    if addend is not None:
        check(kind == "linear" and addend.dtype == dtype, "adds only to a product of its type")
        check_broadcasts_to(addend, shape, "addend")
    return TensorType(shape, dtype)
