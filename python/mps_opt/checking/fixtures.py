"""Recordings: modules, inputs and results, in a zip of JSON and raw little-endian bytes."""

import io
import json
import platform
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from jaxlib.version import __version__ as jaxlib_version

from .. import __version__
from ..errors import MpsOptError
from ..ir import dtypes

FORMAT, VERSION = "mps-opt recording", 1
_MANIFEST, _ARRAYS = "manifest.json", "arrays.bin"
_ARRAY_FIELDS = ("inputs", "results", "tolerances")
# What Python's libraries raise for a broken zip, and for a manifest of the wrong structure.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


class Recorded(NamedTuple):
    """One run of one module. A tolerance has its result's shape, or is one number."""

    name: str
    module: str
    optimize: bool
    inputs: list[np.ndarray]
    results: list[np.ndarray]
    tolerances: list[np.ndarray]
    environment: dict[str, str]
    # Whether it is replayed with generated kernels forced on.
    kernels: bool = False


def environment(target: str) -> dict[str, str]:
    """What a result may depend on, besides the module and its inputs."""
    on_gpu = mx.default_device() == mx.gpu
    return {
        "mps-opt": __version__,
        "mlx": mx.__version__,  # type: ignore[attr-defined]
        "jaxlib": jaxlib_version,
        "system": f"{platform.system()} {platform.mac_ver()[0]}".strip(),
        "device": str(mx.device_info().get("device_name", "gpu")) if on_gpu else "cpu",
        "machine": platform.machine(),
        "target": target,
    }


def to_bytes(cases: Sequence[Recorded]) -> bytes:
    """The same cases always give the same bytes. Equal arrays are stored once."""
    blob, offsets = io.BytesIO(), dict[bytes, int]()

    def store(array: np.ndarray) -> dict[str, Any]:
        data = array.tobytes()
        if data not in offsets:
            offsets[data] = blob.tell()
            blob.write(data)
        return {"offset": offsets[data], "dtype": array.dtype.name, "shape": array.shape}

    described = [
        case._asdict() | {part: list(map(store, getattr(case, part))) for part in _ARRAY_FIELDS}
        for case in cases
    ]
    manifest = json.dumps({"format": FORMAT, "version": VERSION, "cases": described})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in [(_MANIFEST, manifest.encode()), (_ARRAYS, blob.getvalue())]:
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read(path: str | Path) -> list[Recorded]:
    data = Path(path).read_bytes()
    if not data.startswith(b"PK"):
        raise MpsOptError("this is not a recording of mps-run", f"{path}:0:0")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return list(_cases(archive))
    except MpsOptError as error:
        raise MpsOptError(error.message, f"{path}:0:0") from None
    except _DAMAGE as error:
        reason = f"{type(error).__name__}: {error}"
        raise MpsOptError(f"the recording is damaged ({reason})", f"{path}:0:0") from None


def _cases(archive: zipfile.ZipFile) -> Iterator[Recorded]:
    manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else {}
    if manifest.get("format") != FORMAT:
        raise MpsOptError("this is not a recording of mps-run")
    if manifest["version"] != VERSION:
        raise MpsOptError(
            f"the recording has version {manifest['version']}, and this mps-opt reads "
            f"version {VERSION}; upgrade it"
        )
    blob = archive.read(_ARRAYS)
    known = {dtype.name: dtype for dtype in dtypes.MLIR_NAMES}

    def arrays(described: list[dict[str, Any]]) -> list[np.ndarray]:
        return [np.ndarray(x["shape"], known[x["dtype"]], blob, x["offset"]) for x in described]

    if not manifest["cases"]:
        raise ValueError("it holds no case")
    for case in manifest["cases"]:
        results, tolerances = arrays(case["results"]), arrays(case["tolerances"])
        for result, tolerance in zip(results, tolerances, strict=True):
            if tolerance.shape not in ((), result.shape) or not np.all(tolerance >= 0):
                raise ValueError("a tolerance does not fit its result")
        yield Recorded(
            str(case["name"]),
            str(case["module"]),
            bool(case["optimize"]),
            arrays(case["inputs"]),
            results,
            tolerances,
            {key: str(value) for key, value in case["environment"].items()},
            bool(case.get("kernels")),
        )
