"""Decides when a function goes through `mx.compile`.

On a GPU that is at once. On the CPU each fused kernel costs a run of the C++ compiler, so a
function runs eagerly until it has been in use for as long as its kernels take to build.
"""

import functools
import io
import itertools
import re
import threading
import time
import types
from collections.abc import Callable
from typing import Any

import mlx.core as mx
from mlx.utils import tree_map

from .. import settings

SECONDS_PER_KERNEL = 1.0
# A longer pause between two calls was spent on something else.
LONGEST_CALL_SECONDS = 0.25

Arguments = tuple[Any, ...]

_serial_numbers = itertools.count()


class _Tracing(threading.local):
    active = False


_tracing = _Tracing()


class CannotTrace(Exception):
    """A generated kernel needs the values of its inputs: for its trial, or to run on the CPU."""


def is_tracing() -> bool:
    return _tracing.active


class Tiered:
    """A function of arrays. `run(arguments)` is always the best way to call it now.

    The function may return None to refuse its arguments. Such a call decides nothing.
    """

    def __init__(self, function: Callable[..., Any], *, may_compile: bool = True) -> None:
        self.function = function
        self.run: Callable[[Arguments], Any] = self._warm_up if may_compile else self._eager
        self._heat = 0.0
        self._last_call: float | None = None
        self._price: float | None = None
        self._compile()

    def _compile(self) -> None:
        function = self.function

        def traced(_: int, arguments: Arguments) -> Any:
            was_active, _tracing.active = _tracing.active, True
            try:
                return function(*arguments)
            finally:
                _tracing.active = was_active

        # MLX knows a function by its address, and forgets a dead one in one thread only. Without a
        # number of its own, a new function could run the graph of the last one at that address.
        self._compiled = functools.partial(mx.compile(traced), next(_serial_numbers))

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments) if _tracing.active else self.run(arguments)

    @property
    def is_compiled(self) -> bool:
        return self.run is self._compiled

    def _eager(self, arguments: Arguments) -> Any:
        return self.function(*arguments)

    def _warm_up(self, arguments: Arguments) -> Any:
        try:
            return self._choose(arguments)
        except CannotTrace:
            pass
        # The next call tries again, since this one holds the trials.
        self._compile()
        self.run = self._warm_up
        return self._eager(arguments)

    def _choose(self, arguments: Arguments) -> Any:
        policy = settings.compile_policy()
        if policy == "never":
            self.run = self._eager
        elif mx.default_device() == mx.gpu:
            self.run = self._compiled
        elif policy == "always" or self._is_hot(arguments):
            return self._promote(arguments)
        else:
            return self._eager(arguments)
        return self.run(arguments)

    def _is_hot(self, arguments: Arguments) -> bool:
        previous, self._last_call = self._last_call, time.monotonic()
        if previous is None:
            return False
        self._heat += min(self._last_call - previous, LONGEST_CALL_SECONDS)
        if self._price is None:
            results = self._compiled(tree_map(_stand_in, arguments))
            if results is None:
                return False
            self._price = SECONDS_PER_KERNEL * _count_kernels(results)
        return self._heat >= self._price

    def _promote(self, arguments: Arguments) -> Any:
        results = self._compiled(arguments)
        if results is None:
            return None
        try:
            # Kernels are built on evaluation. Without this a broken compiler would fail later,
            # in the caller's hands.
            if self._price != 0:
                mx.eval(results)
        except ValueError:
            return results  # The caller is inside its own mx.compile, where nothing is evaluated.
        except RuntimeError:
            self.run = self._eager
            return self._eager(arguments)
        self.run = self._compiled
        return results


class TieredLibrary:
    """Stands in for `mlx.nn`, whose activations would run the C++ compiler at their first call."""

    def __init__(self, library: types.ModuleType) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Tiered:
        compiled = getattr(self._library, name)
        names = compiled.__globals__ | {"mx": types.SimpleNamespace(**vars(mx) | {"tanh": _tanh})}
        plain = types.FunctionType(compiled.__code__, names, name, compiled.__defaults__)
        setattr(self, name, tiered := Tiered(plain))
        return tiered


def _tanh(x: mx.array) -> mx.array:
    """On the CPU, a GELU's power and its tanh take a third longer in one kernel than in two."""
    return mx.tanh(mx.contiguous(x) if mx.default_device() == mx.cpu else x)


def _stand_in(argument: Any) -> Any:
    """An array of the same type, with none of the pending work that would be counted too."""
    is_array = isinstance(argument, mx.array)
    return mx.zeros(argument.shape, argument.dtype, stream=mx.cpu) if is_array else argument


def _count_kernels(results: Any) -> int:
    """The distinct fused kernels in a lazy graph. None has been built yet."""
    graph = io.StringIO()
    mx.export_to_dot(graph, results)
    return len(set(re.findall(r'label ="(Compiled\w*)"', graph.getvalue())))
