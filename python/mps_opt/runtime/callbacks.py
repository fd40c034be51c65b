"""What `mlx.host_callback` does: wait for its inputs, call Python, and check what comes back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mlx.core as mx

from .arrays import to_numpy
from .signature import Signature, type_of_array


class Probe(NamedTuple):
    """A callback of the profiler. It gets the lazy arrays, and gives nothing."""

    visit: Callable[[Sequence[mx.array]], None]


def call_host(
    functions: Any, inputs: Sequence[mx.array], like: Sequence[mx.array], index: int
) -> Any:
    """Calls `functions[index]` on NumPy arrays. Its results must have the types of `like`."""
    if isinstance(probe := functions[index], Probe):
        return probe.visit(inputs)
    mx.eval(inputs)
    returned = functions[index](*map(to_numpy, inputs))
    noun = f"callback {index}'s result"
    results = Signature([type_of_array(x, noun) for x in like], noun).check(returned or ())
    return results[0] if len(results) == 1 else results
