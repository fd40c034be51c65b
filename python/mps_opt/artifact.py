"""What compilation leaves: an emitted program, and the facts that running it needs."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from .ir import dtypes
from .ir.types import TensorType
from .passes.mlx.weights import Recipe


class HostProgram(NamedTuple):
    """A region that XLA runs, and the line and the reason that it is there for."""

    text: str
    source: str | None
    reason: str
    # Whether MLX has nothing else to compute.
    is_all: bool


class Artifact(NamedTuple):
    source: str
    constants: dict[str, np.ndarray]
    arguments: tuple[TensorType, ...]
    results: tuple[TensorType, ...]
    # Where each host callback is called, by its index.
    callback_sites: dict[int, str | None]
    # The name of the target.
    target: str
    # If there are any, `main` first takes what `prepare` makes of the fixed arguments.
    recipes: Sequence[Recipe] = ()
    # By the names that the source knows them by.
    host_programs: Mapping[str, HostProgram] = {}
    # Symbolic sizes that must be at least 0.
    constraints: Sequence[int] = ()
    name: str = "main"
    # The bytes that one call allocates, or 0 if it has no large array.
    allocates: int = 0
    # For a program with checkpoints, the most bytes that a call is planned to allocate.
    planned: int = 0

    def write(self, file: IO[bytes], key: str) -> None:
        """Writes a zip of JSON and raw bytes. Its checksums reveal damage."""
        types = {name: TensorType(x.shape, x.dtype) for name, x in self.constants.items()}
        manifest = {
            "key": key,
            "source": self.source,
            "constants": {name: _type_to_json(t) for name, t in types.items()},
            "arguments": list(map(_type_to_json, self.arguments)),
            "results": list(map(_type_to_json, self.results)),
            "callback_sites": list(self.callback_sites.items()),
            "target": self.target,
            "recipes": self.recipes,
            "host_programs": dict(self.host_programs),
            "name": self.name,
            "allocates": self.allocates,
            "planned": self.planned,
        }
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("manifest.json", json.dumps(manifest))
            for name, array in self.constants.items():
                archive.writestr(f"constants/{name}", array.tobytes())

    @classmethod
    def read(cls, file: IO[bytes], key: str) -> "Artifact":
        with zipfile.ZipFile(file) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["key"] != key:
                raise ValueError("the entry belongs to another key")
            types = {name: _type_from_json(t) for name, t in manifest["constants"].items()}
            constants = {
                name: np.frombuffer(archive.read(f"constants/{name}"), dtype).reshape(shape)
                for name, (shape, dtype) in types.items()
            }
        return cls(
            manifest["source"],
            constants,
            tuple(map(_type_from_json, manifest["arguments"])),
            tuple(map(_type_from_json, manifest["results"])),
            dict(manifest["callback_sites"]),
            manifest["target"],
            [Recipe(digest, tuple(sources)) for digest, sources in manifest["recipes"]],
            {name: HostProgram(*fields) for name, fields in manifest["host_programs"].items()},
            name=manifest["name"],
            allocates=manifest["allocates"],
            planned=manifest["planned"],
        )


def _type_to_json(tensor_type: TensorType) -> list[Any]:
    return [dtypes.MLIR_NAMES[tensor_type.dtype], *tensor_type.shape]


def _type_from_json(items: list[Any]) -> TensorType:
    return TensorType(tuple(items[1:]), dtypes.BY_MLIR_NAME[items[0]])
