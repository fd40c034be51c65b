"""`mps_opt.quantize`: weights that MLX holds packed, and that JAX takes for arrays."""

import functools
import gc
import math
import operator
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
from jax import lax
from jax.tree_util import GetAttrKey, KeyPath

from ..dialects.packing import AFFINE, MICROSCALED, WORD_BITS, Packing
from ..errors import ArgumentError
from ..ir import dtypes
from ..ir.types import Shape
from ..matching.view import FUSED_DTYPES
from ..passes.stablehlo.packed_composites import DEQUANTIZE
from ..runtime.arrays import is_mlx, numpy_dtype, to_mlx, view_as_numpy
from .context import tracing_for_mlx


@dataclass(frozen=True)
class _Part:
    """The key of a part, which no user's key equals."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


# MLX's layers have these names for the parts.
PARTS = tuple(map(_Part, ("weight", "scales", "biases")))

# Stacked over layers or heads, these have two axes as well.
_NOT_A_MATRIX = re.compile(r"(?i)(^|[._])(bias|scale|gamma|beta|mean|var)$|norm[^.]*(\.weight)?$")


class _Format(NamedTuple):
    packing: Packing
    dtype: np.dtype
    # The matrices are stored transposed.
    is_transposed: bool = False
    # The array's own shape, where it is not that of the matrices.
    shape: Shape | None = None


def packing_of(
    bits: int | None = None, group_size: int | None = None, mode: str = AFFINE
) -> Packing:
    """What is not given is MLX's default for the mode."""
    usual = Packing(64, 4)
    if mode in MICROSCALED:
        usual = Packing(MICROSCALED[mode].group_size, dtypes.bit_width(MICROSCALED[mode].codes))
    packing = Packing(
        usual.group_size if group_size is None else operator.index(group_size),
        usual.bits if bits is None else operator.index(bits),
        mode,
    )
    if reason := packing.refusal():
        size, bits, _ = packing
        raise ArgumentError(f"MLX cannot pack {mode!r} groups of {size} at {bits} bits: {reason}")
    return packing


@jax.tree_util.register_pytree_with_keys_class
class Packed:
    """A pytree of packed parts. In a function that is traced for MLX, the array that they hold."""

    __array_priority__ = 1000

    def __init__(self, parts: tuple[Any, ...], format: _Format) -> None:
        self.parts, self._format = parts, format

    @classmethod
    def of(cls, array: Any, packing: Packing, matrices: Shape, *, transposed: bool) -> "Packed":
        """Packs `array`, seen as `matrices`, along their rows or else their columns."""
        x = to_mlx(array).reshape(matrices)
        parts = mx.quantize(x.swapaxes(-1, -2) if transposed else x, *packing)
        mx.eval(parts)
        shape = None if tuple(array.shape) == matrices else tuple(array.shape)
        return cls(tuple(parts), _Format(packing, numpy_dtype(x), transposed, shape))

    @property
    def packing(self) -> Packing:
        return self._format.packing

    @property
    def dtype(self) -> np.dtype:
        return self._format.dtype

    @property
    def shape(self) -> Shape:
        *stack, rows, words = self.parts[0].shape
        matrix = rows, words * WORD_BITS // self.packing.bits
        return self._format.shape or (*stack, *matrix[:: -1 if self._format.is_transposed else 1])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        size, bits, mode = self.packing
        types = f"{self.dtype}{list(self.shape)}" if hasattr(self.parts[0], "shape") else "?"
        return f"<Packed {types}: {mode}, {bits} bits, groups of {size}>"

    @functools.cached_property
    def shared_parts(self) -> tuple[Any, ...]:
        """The parts in a form that JAX can close over, with no copy."""
        return tuple(_read_only_view(x) if is_mlx(x) else x for x in self.parts)

    def __jax_array__(self) -> jax.Array:
        unpack = lax.composite(functools.partial(_unpack, self.dtype), DEQUANTIZE)
        matrices = unpack(*self.shared_parts, **self.packing._asdict())
        return (matrices.mT if self._format.is_transposed else matrices).reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.__jax_array__(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(jax.Array, name):
            raise AttributeError(f"packed weights have no attribute '{name}'")
        return getattr(self.__jax_array__(), name)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], _Format | None]:
        if tracing_for_mlx.value and is_mlx(self.parts[0]):
            # It is closed over. Flax, scans and the like must find one leaf of the right shape.
            return [(GetAttrKey("value"), self.__jax_array__())], None
        return list(zip(PARTS, self.parts, strict=False)), self._format

    @classmethod
    def tree_unflatten(cls, format: _Format | None, parts: Any) -> Any:
        return parts[0] if format is None else cls(tuple(parts), format)


def _as_for_an_array(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.__jax_array__(), name)(*others)


for _name in ("add", "sub", "mul", "truediv", "matmul", "pow"):
    setattr(Packed, f"__{_name}__", _as_for_an_array(f"__{_name}__"))
    setattr(Packed, f"__r{_name}__", _as_for_an_array(f"__r{_name}__"))
for _name in ("getitem", "iter", "neg", "abs"):
    setattr(Packed, f"__{_name}__", _as_for_an_array(f"__{_name}__"))


def is_packed(node: Any) -> bool:
    return isinstance(node, Packed)


def unpacked(tree: Any) -> Any:
    """`tree`, with the array that each packed node stands for. Other trees are left untouched."""
    leaves, structure = jax.tree.flatten(tree, is_leaf=is_packed)
    if not any(map(is_packed, leaves)):
        return tree
    return jax.tree.unflatten(structure, [x.__jax_array__() if is_packed(x) else x for x in leaves])


def _read_only_view(part: mx.array) -> np.ndarray:
    view = view_as_numpy(part)
    view.flags.writeable = False
    return view


def viewed_part(constant: np.ndarray) -> mx.array | None:
    """The MLX array that a constant is a read-only view of, as a packed part is."""
    view = np.asarray(constant)
    base: Any = view
    while isinstance(base, np.ndarray):
        base = base.base
    held = getattr(base, "obj", None)
    if not isinstance(held, mx.array):
        # Once donation has wrapped `__buffer__`, Python puts a holder of the real view between.
        held = next((x.obj for x in gc.get_referents(held) if isinstance(x, memoryview)), None)
    if view.flags.writeable or not view.flags.c_contiguous or not isinstance(held, mx.array):
        return None
    whole = np.asarray(held)
    if (whole.shape, whole.strides, whole.ctypes.data) != (
        view.shape,
        view.strides,
        view.ctypes.data,
    ):
        return None
    part = held.view(mx.bfloat16) if view.dtype == dtypes.BF16 else held
    mx.eval(part)
    return part if numpy_dtype(part) == view.dtype else None


def _unpack(
    dtype: np.dtype,
    words: Any,
    scales: Any,
    biases: Any = 0,
    *,
    group_size: int,
    bits: int,
    mode: str,
) -> jax.Array:
    """What `mps.dequantize` means, for whoever else runs JAX's module."""
    digits = (words[..., None] >> jnp.arange(WORD_BITS, dtype=np.uint32)) & 1
    digits = digits.reshape(*scales.shape, group_size, bits)
    codes = (digits << jnp.arange(bits, dtype=np.uint32)).sum(-1, np.uint32)
    if mode in MICROSCALED:
        codes = lax.bitcast_convert_type(codes.astype(f"uint{bits}"), MICROSCALED[mode].codes)
        scales = lax.bitcast_convert_type(scales, MICROSCALED[mode].scales)
    scales, biases = (jnp.asarray(x).astype(np.float32)[..., None] for x in (scales, biases))
    weights = codes.astype(np.float32) * scales + biases
    return weights.astype(dtype).reshape(*words.shape[:-1], -1)


def quantize(
    params: Any,
    bits: int | None = None,
    group_size: int | None = None,
    mode: str = AFFINE,
    *,
    only: Callable[[str, Any], bool] | None = None,
) -> Any:
    """Returns the pytree `params` with its float matrices packed on MLX's device.

    Under `mps_opt.jit` and `export`, each acts as the array that it stands for. `mode` is affine,
    by default at 4 bits in groups of 64, or mxfp4, mxfp8 or nvfp4. A matrix whose rows do not
    divide into groups stays as it is, and so does one for which `only(name, array)` is false.
    """
    packing, misfits = packing_of(bits, group_size, mode), []

    def pack(path: KeyPath, leaf: Any) -> Any:
        # Flax keeps some arrays in a box with one field.
        keys = path[:-1] if path[-1:] == (GetAttrKey("value"),) else path
        name = jax.tree_util.keystr(keys, simple=True, separator=".")
        if not _is_matrix(leaf) or not (
            only(name, leaf) if only else not _NOT_A_MATRIX.search(name)
        ):
            return leaf
        # A kernel is [inputs, outputs], and MLX's fastest calls have their groups along the inputs.
        transposed = leaf.ndim == 2 and name.endswith("kernel")
        if leaf.shape[0 if transposed else -1] % packing.group_size:
            misfits.append(name)
            return leaf
        return Packed.of(leaf, packing, tuple(leaf.shape), transposed=transposed)

    packed = jax.tree.map_with_path(pack, params, is_leaf=is_packed)
    if misfits and not any(map(is_packed, jax.tree.leaves(packed, is_leaf=is_packed))):
        warnings.warn(
            f"every matrix stays dense: none divides into groups of {packing.group_size}",
            stacklevel=2,
        )
    return packed


def _is_matrix(leaf: Any) -> bool:
    """A float matrix, or a stack of them. Arrays with more axes are the kernels of convolutions."""
    if not isinstance(leaf, jax.Array | np.ndarray | mx.array) or leaf.ndim not in (2, 3):
        return False
    return (
        leaf.size > 0
        and (numpy_dtype(leaf) if isinstance(leaf, mx.array) else leaf.dtype) in FUSED_DTYPES
    )
