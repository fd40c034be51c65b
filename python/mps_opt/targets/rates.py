"""How fast each backend is. These are round estimates, good for ranking programs and no more."""

from typing import NamedTuple


class Rates(NamedTuple):
    # To queue one kernel, the Python call that asks for it included.
    launch_seconds: float
    # To drain the queue and read a value on the host.
    wait_seconds: float
    bytes_per_second: float
    flops_per_second: float

    @property
    def bytes_copied_in_a_wait(self) -> float:
        return self.wait_seconds * self.bytes_per_second / 2

    def seconds(
        self, *, launches: int = 0, waits: int = 0, flops: int = 0, bytes: int = 0
    ) -> float:
        """The time of work that is bound by its arithmetic or its traffic, whichever is slower."""
        work = max(flops / self.flops_per_second, bytes / self.bytes_per_second)
        return launches * self.launch_seconds + waits * self.wait_seconds + work


class Link(NamedTuple):
    """A cable between two machines, in one direction."""

    message_seconds: float
    bytes_per_second: float

    def seconds(self, messages: int, bytes: int) -> float:
        return messages * self.message_seconds + bytes / self.bytes_per_second


# MLX's ring, which is TCP, over Thunderbolt 4. Assumed: half of the cable's 40 Gb/s.
THUNDERBOLT = Link(50e-6, 2.5e9)

APPLE_GPU = Rates(8e-6, 200e-6, 200e9, 5e12)
NVIDIA_GPU = Rates(5e-6, 30e-6, 1e12, 30e12)
MLX_ON_CPU = Rates(10e-6, 30e-6, 10e9, 50e9)
# Code that XLA compiled for the CPU. A launch is one of its fused loops, and a wait is one call.
HOST = Rates(0.1e-6, 20e-6, 20e9, 50e9)
