"""Dense constants, to and from NumPy."""

import math
import re

import numpy as np
from jaxlib.mlir import ir

from ..errors import InvalidModuleError
from . import dtypes
from .locations import describe
from .types import Shape, TensorType, element_type, pass_cache, to_mlir, type_of

CONSTANT_OPS = frozenset({"stablehlo.constant", "chlo.constant", "mlx.array"})
_HAS_BUFFER = dtypes.MLX_DTYPES - {dtypes.BF16, dtypes.C64}
_splats: dict[ir.Attribute, np.ndarray] = pass_cache()


def dense_attribute(array: np.ndarray) -> ir.Attribute:
    """An attribute that holds `array`. A scalar broadcast by NumPy is never written out."""
    if array.size > 1 and not any(array.strides):
        one = np.array([array.flat[0]], array.dtype)
        return ir.DenseElementsAttr.get(one, type=to_mlir(TensorType(array.shape, array.dtype)))
    data = np.ascontiguousarray(array)
    return ir.DenseElementsAttr.get(data, type=element_type(array.dtype), shape=array.shape)


def read_constant(op: ir.OpView) -> np.ndarray:
    """The read-only value of a constant op. A splat takes no memory, whatever its shape."""
    shape, dtype = type_of(op.result)
    if 0 in shape:
        return np.zeros(shape, dtype)
    if dtypes.kind(dtype) == "complex":
        # The bindings raise, or abort, when they are asked for a complex attribute.
        flat = _parse(op, op.get_asm(use_local_scope=True, assume_verified=True), dtype)
    else:
        attribute = op.attributes["value"]
        if dtype in _HAS_BUFFER and isinstance(attribute, ir.DenseElementsAttr):
            if attribute.is_splat:
                return _splat(attribute, shape, dtype)
            flat = np.asarray(memoryview(attribute))
        else:
            flat = _parse(op, str(attribute), dtype)
    return read_only(flat.reshape(shape if flat.size > 1 else ()), shape)


def _splat(attribute: ir.DenseElementsAttr, shape: Shape, dtype: np.dtype) -> np.ndarray:
    if (known := _splats.get(attribute)) is None:
        data = np.asarray(memoryview(attribute))
        known = _splats[attribute] = read_only(np.array(data[(0,) * data.ndim], dtype), shape)
    return known


def read_only(array: np.ndarray, shape: Shape) -> np.ndarray:
    """`np.broadcast_to`, which takes several microseconds even where nothing is repeated."""
    if array.shape != shape or 1 in shape:
        return np.broadcast_to(array, shape)
    view = array.view()
    view.flags.writeable = False
    return view


def constant_value(value: ir.Value) -> np.ndarray | None:
    """The array that `value` holds, if a constant op with readable data defines it."""
    owner = value.owner
    if isinstance(owner, ir.Block) or owner.name not in CONSTANT_OPS:
        return None
    try:
        return read_constant(owner)
    except ElidedConstantError:
        return None


class ElidedConstantError(InvalidModuleError):
    """A constant whose data was left out when the module was printed."""


def _parse(op: ir.OpView, text: str, dtype: np.dtype) -> np.ndarray:
    """Reads elements from MLIR's printed form, for types that the bindings give no buffer for."""
    start = text.find("dense<")
    if start < 0:
        return _read_resource(op, dtype)
    body = text[start + len("dense<") : text.index(">", start)]
    if body.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(body[3:-1]), dtype)
    part = dtypes.real_part(dtype)
    elements = [_element(token, part) for token in re.findall(r"[^\s,()\[\]]+", body)]
    return np.concatenate(elements).view(dtype)


def _read_resource(op: ir.OpView, dtype: np.dtype) -> np.ndarray:
    """Reads a `dense_resource` blob, which MLIR prints only with an op that has no parent."""
    alone = op.operation.clone(ip=False)
    text = alone.get_asm(assume_verified=True)
    alone.erase()
    # The first four bytes of a blob give its alignment.
    blob = re.search(r': "0x[0-9A-F]{8}([0-9A-F]*)"', text.partition("dialect_resources:")[2])
    if blob is None:
        raise ElidedConstantError(
            "the data of this constant was elided; print the module with its constants",
            describe(op.location),
        )
    data, declared = bytes.fromhex(blob[1]), type_of(op.result)
    if len(data) != math.prod(declared.shape) * dtype.itemsize:
        raise InvalidModuleError(
            f"a resource of {len(data)} bytes does not hold {declared}", describe(op.location)
        )
    return np.frombuffer(data, dtype)


def _element(token: str, dtype: np.dtype) -> np.ndarray:
    if token.startswith("0x"):
        return np.array([int(token, 16)], dtypes.unsigned(dtype)).view(dtype)
    return np.array([float(token)]).astype(dtype)
