"""Where a profiler hooks in. Without one, a call pays for one look at `current`."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import mlx.core as mx

if TYPE_CHECKING:
    from .executable import Executable


class Arguments(NamedTuple):
    """What a function was compiled for."""

    # By name, each as it should be printed.
    values: Mapping[str, Any]
    # What else it depends on, which is only compared. None if that cannot be seen.
    others: Mapping[str, Any] | None = None


class WatchedCall(Protocol):
    def run(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        """In place of `Executable.run_lazily`."""

    def finish(self, results: list[mx.array]) -> None:
        """Called once the donated arrays have been given up."""


class Watcher(Protocol):
    def watch(
        self,
        executable: "Executable",
        donated: Collection[int] = (),
        names: Sequence[str] = (),
        moved: Collection[int] = (),
    ) -> WatchedCall:
        """`donated` and `moved`, which came from NumPy or JAX, number the arguments."""

    def compiled(
        self,
        name: str,
        identity: Hashable,
        arguments: Arguments,
        started: float,
        earlier: Sequence[Arguments] = (),
    ) -> None:
        """A function was compiled for these arguments. `started` is a `time.perf_counter()`."""


current: Watcher | None = None


def call_of(executable: "Executable", **details: Any) -> WatchedCall | None:
    watcher = current  # Another thread may end the profile.
    return None if watcher is None else watcher.watch(executable, **details)
