"""The type rules of the calls that only an export makes."""

import numpy as np

from ...ir import dtypes
from ...ir.types import TensorType, Typed
from . import check, type_rule
from .common import check_broadcasts_to


@type_rule
def layer(
    x: Typed,
    weight: Typed,
    addend: Typed | None,
    *,
    kind: str,
    features: int,
    dtype: np.dtype,
    widens: bool,
) -> TensorType:
    is_lookup = kind == "embedding"
    check(dtypes.is_integer(x.dtype) if is_lookup else x.ndim > 0, "cannot take {}", x.type)
    check(features > 0, "needs some features")
    shape = (*(x.shape if is_lookup else x.shape[:-1]), features)
    check(not widens or (kind.endswith("linear") and addend is None), "widens only a bare product")
    if addend is not None:
        check(kind == "linear" and addend.dtype == dtype, "adds only to a product of its type")
        check_broadcasts_to(addend, shape, "addend")
    return TensorType(shape, dtype)


@type_rule
def attention_in_blocks(q: Typed, k: Typed, v: Typed, *, scale: float) -> TensorType:
    check(q.ndim == k.ndim == v.ndim == 4, "takes arrays of four axes")
    check(q.shape[2] == k.shape[2] == v.shape[2], "takes a key and a value for each query")
    return TensorType((*q.shape[:3], v.shape[3]), q.dtype)
