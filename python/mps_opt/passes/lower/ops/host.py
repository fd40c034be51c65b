"""Regions that --mps-place gave to the host."""

from collections.abc import Sequence

from ....dialects import mlx
from ....dialects.array import Array
from ..driver import lowers


@lowers("mps.host")
def host(inputs: list[Array], *, program: str, reason: str, seconds: float) -> Sequence[Array]:
    return mlx.host_call(inputs, program, reason, seconds)
