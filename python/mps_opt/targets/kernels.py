"""What each backend offers to generated kernels. The rates are round estimates."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .rates import APPLE_GPU, NVIDIA_GPU, Rates

PRELUDES = Path(__file__).parent / "preludes"


class KernelSupport(NamedTuple):
    # The name of its prelude.
    language: str
    rates: Rates
    # For one operation of a worker that needs the result of the last.
    step_seconds: float
    # How many workers keep the device busy, and the most that can share a lane.
    workers: int
    team: int
    # A kernel has to save this much in each call of the program, to be worth building.
    least_saving: float
    # How fast MLX's own elementwise calls do arithmetic, if that is slower than `rates`.
    plain_flops_per_second: float = float("inf")
    most_buffers: int = 30
    # Workers are the elements of a vector, and not threads.
    has_vectors: bool = False
    passes_scalars_by_reference: bool = False
    # How the language says where a thread is, shares memory and waits.
    words: Mapping[str, str] = {}

    def seconds(self, *, flops: int, depth: int, bytes: int) -> float:
        spread = self.rates.seconds(launches=1, flops=flops, bytes=bytes)
        return max(spread, self.rates.launch_seconds + depth * self.step_seconds)


METAL_KERNELS = KernelSupport(
    "metal",
    APPLE_GPU,
    step_seconds=3e-9,
    workers=1 << 14,
    team=256,
    least_saving=12e-6,
    passes_scalars_by_reference=True,
    words={
        "thread": "thread_position_in_grid.x",
        "team": "threadgroup_position_in_grid.x",
        "worker": "thread_position_in_threadgroup.x",
        "shared": "threadgroup",
        "barrier": "threadgroup_barrier(mem_flags::mem_threadgroup)",
    },
)
CUDA_KERNELS = KernelSupport(
    "cuda",
    NVIDIA_GPU,
    step_seconds=2e-9,
    workers=1 << 15,
    team=256,
    least_saving=7.5e-6,
    words={
        "thread": "blockIdx.x * blockDim.x + threadIdx.x",
        "team": "blockIdx.x",
        "worker": "threadIdx.x",
        "shared": "__shared__",
        "barrier": "__syncthreads()",
    },
)
CPU_KERNELS = KernelSupport(
    "cpu",
    # A launch waits for MLX's stream, since MLX cannot queue foreign code on the CPU.
    Rates(100e-6, 0.0, 20e9, 100e9),
    step_seconds=0.4e-9,
    workers=64,
    team=16,
    least_saving=250e-6,
    plain_flops_per_second=5e9,
    most_buffers=64,
    has_vectors=True,
)


@functools.cache
def prelude(language: str) -> str:
    """The text that comes before a kernel of this language."""
    parts = [language, *(["threads"] * (language != "cpu")), "common"]
    return "\n".join((PRELUDES / f"{part}.h").read_text(encoding="utf-8") for part in parts)
