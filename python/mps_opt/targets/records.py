"""The targets. A pass asks a record what its backend can do, and never compares its name."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    # Calls run on a GPU, and those that it refuses on the CPU stream beside it.
    has_gpu: bool


METAL = Target(name="metal", has_gpu=True)
CUDA = Target(name="cuda", has_gpu=True)
CPU = Target(name="cpu", has_gpu=False)

TARGETS = {target.name: target for target in (METAL, CUDA, CPU)}
