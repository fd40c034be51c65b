"""Arrays on disk, as .npy, .npz or .safetensors, and the arguments that they make."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy

from ..errors import ArgumentError, MpsOptError
from ..ir import dtypes
from ..ir.types import TensorType
from . import cli

_SUFFIXES = (".npy", ".npz", ".safetensors")
_SAFETENSORS_DTYPES = {
    **{name: getattr(dtypes, name) for name in "BOOL F16 BF16 F32 F64 C64".split()},  # noqa: SIM905
    **{f"{k}{n}": getattr(dtypes, f"{k}{n}") for k in "IU" for n in (8, 16, 32, 64)},
    "F8_E4M3": dtypes.BY_MLIR_NAME["f8E4M3FN"],
    "F8_E5M2": dtypes.BY_MLIR_NAME["f8E5M2"],
}


def read_arrays(path: str) -> dict[str, np.ndarray]:
    """By name, as stored. The array of a .npy file has the empty name."""
    try:
        return _read_safetensors(path) if path.endswith(".safetensors") else _read_numpy(path)
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile, safetensors.SafetensorError) as e:
        reason = "it is not a file of plain arrays" if "pickle" in str(e) else e
        raise MpsOptError(f"cannot read {path}: {reason}") from None


def holds_arrays(path: str) -> bool:
    if Path(path).suffix in _SUFFIXES or not Path(path).is_file():
        return Path(path).suffix not in (".mlir", ".mlirbc")
    with open(path, "rb") as file:
        return file.read(6).startswith((np.lib.format.MAGIC_PREFIX, b"PK"))


def _read_numpy(path: str) -> dict[str, np.ndarray]:
    with open(path, "rb") as file:
        loaded = np.load(file, allow_pickle=False)
        named = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if not all(isinstance(x, np.ndarray) for x in named.values()):
        raise ValueError("it holds other files than arrays")
    return named


def _read_safetensors(path: str) -> dict[str, np.ndarray]:
    data = Path(path).read_bytes()
    # The library's NumPy reader has no float8, and its result has no order.
    tensors = dict(safetensors.deserialize(data))
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return {
        name: np.frombuffer(t["data"], _SAFETENSORS_DTYPES[t["dtype"]]).reshape(t["shape"])
        for name in header
        if (t := tensors.get(name))
    }


def as_declared(array: np.ndarray, dtype: np.dtype | None, name: str) -> np.ndarray:
    """NumPy's files lack bfloat16 and narrower types, so they hold raw bytes or a wider type."""
    if dtype is None or _numpy_has(dtype):
        return array
    if array.dtype == np.dtype(f"V{dtype.itemsize}"):
        return array.view(dtype)
    if array.dtype != _stand_in(dtype):
        return array
    narrow = array.astype(dtype)
    back = narrow.astype(array.dtype)
    lost = np.isfinite(array) & ~np.isfinite(back) if dtypes.is_float(dtype) else back != array
    if lost.any():
        raise ArgumentError(f"{name} holds {array[lost].flat[0]}, which does not fit {dtype}")
    return narrow


def check_output_name(path: str, count: int) -> None:
    if Path(path).suffix not in _SUFFIXES:
        raise MpsOptError(f"the name of {path} must end in .npy, .npz or .safetensors")
    if path.endswith(".npy") and count != 1:
        raise MpsOptError(f"a .npy file holds one array, and there are {count} results; use .npz")


def write_arrays(path: str, arrays: Sequence[np.ndarray]) -> None:
    """Names them `result0`, `result1` and so on."""
    is_safetensors = path.endswith(".safetensors")
    named = {
        f"result{index}": x
        if _numpy_has(x.dtype) or (is_safetensors and x.dtype == dtypes.BF16)
        else x.astype(_stand_in(x.dtype))
        for index, x in enumerate(arrays)
    }
    with cli.replacing(path) as draft, draft.open("wb") as file:
        if is_safetensors:
            file.write(
                safetensors.numpy.save({k: np.array(x, order="C") for k, x in named.items()})
            )
        elif path.endswith(".npy"):
            np.save(file, named["result0"])
        else:
            np.savez(file, **named)  # type: ignore[arg-type]


def random_arrays(types: Sequence[TensorType], seed: int) -> list[np.ndarray]:
    """Normal floats, and small integers that make sense as indices and counts."""
    generator, arrays = np.random.default_rng(seed), []
    values: np.ndarray
    for shape, dtype in types:
        if dtypes.is_float(dtype):
            values = generator.standard_normal(shape)
        elif dtypes.kind(dtype) == "complex":
            values = generator.standard_normal(shape) + 1j * generator.standard_normal(shape)
        else:
            largest = 1 if dtype == dtypes.BOOL else min(ml_dtypes.iinfo(dtype).max, 7)
            values = generator.integers(0, largest, shape, endpoint=True)
        arrays.append(np.asarray(values).astype(dtype))
    return arrays


def _numpy_has(dtype: np.dtype) -> bool:
    return dtype.type.__module__ == "numpy"


def _stand_in(dtype: np.dtype) -> np.dtype:
    return dtypes.F32 if dtypes.is_float(dtype) else dtypes.storage(dtype)
