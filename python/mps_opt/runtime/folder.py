"""The folder of an export: written whole, and never over a file of someone else's."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

import mlx.core as mx
import numpy as np

from ..drafts import draft_folder, remove_abandoned
from ..emitter.model import WEIGHTS_FILE
from ..errors import MpsOptError
from ..ir import dtypes
from .arrays import to_mlx

MODEL_FILE = "model.py"
FORMAT = 1

_MARKER = re.compile(rb"# mps-opt export, format (\d{1,9}), checksum (\w+)\r?\n")
_METADATA_KEY = "mps_opt_format"
# The bound that the safetensors format sets.
_MAX_HEADER_BYTES = 100_000_000


def check_replaceable(folder: Path) -> None:
    """Refuses unless what an export would replace in `folder` is an export, unchanged."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise MpsOptError(f"cannot export to {folder}: it is not a folder")
    for name, format_of in ((MODEL_FILE, _model_format), (WEIGHTS_FILE, _weights_format)):
        file = folder / name
        if not os.path.lexists(file):
            continue
        try:
            found = format_of(file) if file.is_file() and not file.is_symlink() else None
        except OSError as error:
            raise MpsOptError(f"cannot read {file}: {error.strerror}") from None
        if found != FORMAT:
            reason = (
                "was edited, or not written by" if found is None else "is from another version of"
            )
            raise MpsOptError(f"{file} {reason} mps-opt; remove it, or export to another folder")


def write_folder(folder: Path, source: str, weights: Mapping[str, np.ndarray]) -> None:
    """Other files in `folder` stay as they are. After a failure, so do these two."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        near = folder if folder.is_dir() else folder.parent
        remove_abandoned(folder.parent)
        with draft_folder(near) as temporary:
            draft = temporary / "draft"
            draft.mkdir()
            marker = f"# mps-opt export, format {FORMAT}, checksum {_checksum(source.encode())}\n"
            (draft / MODEL_FILE).write_bytes((marker + source).encode())
            if weights:
                _save_weights(draft / WEIGHTS_FILE, weights)
            if folder.is_dir():
                check_replaceable(folder)
                _replace_files(folder, draft, temporary)
            else:
                draft.rename(folder)
    except OSError as error:
        raise MpsOptError(f"cannot export to {folder}: {error.strerror or error}") from None


def _save_weights(file: Path, weights: Mapping[str, np.ndarray]) -> None:
    # MLX writes no float64.
    bits = {k: x.view(dtypes.I64) if x.dtype == dtypes.F64 else x for k, x in weights.items()}
    arrays = {key: to_mlx(array) for key, array in bits.items()}
    try:
        mx.save_safetensors(str(file), arrays, {"format": "mlx", _METADATA_KEY: str(FORMAT)})
    except RuntimeError as error:
        raise OSError(str(error)) from None


def _replace_files(folder: Path, draft: Path, aside: Path) -> None:
    """The model leaves first and arrives last, so it is never beside the wrong weights."""
    if (folder / MODEL_FILE).exists():
        # Python trusts cached bytecode while the size and the second of the last change agree.
        changed = max(
            (draft / MODEL_FILE).stat().st_mtime, (folder / MODEL_FILE).stat().st_mtime + 1
        )
        os.utime(draft / MODEL_FILE, (changed, changed))
    moves = [(folder / name, aside / name) for name in (MODEL_FILE, WEIGHTS_FILE)]
    moves += [(draft / name, folder / name) for name in (WEIGHTS_FILE, MODEL_FILE)]
    done = []
    try:
        for source, destination in [move for move in moves if move[0].exists()]:
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        raise


def _checksum(source: bytes) -> str:
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _model_format(file: Path) -> int | None:
    content = file.read_bytes()
    marker = _MARKER.match(content)
    if marker is None or marker[2].decode() != _checksum(content[marker.end() :]):
        return None
    return int(marker[1])


def _weights_format(file: Path) -> int | None:
    with file.open("rb") as stream:
        header = stream.read(min(int.from_bytes(stream.read(8), "little"), _MAX_HEADER_BYTES))
    try:
        return int(json.loads(header)["__metadata__"][_METADATA_KEY])
    except (ValueError, KeyError, TypeError):
        return None
